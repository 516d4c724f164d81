/*
 * Each context's quarantine of freed chunks. Their slots go back to the kind only once later frees
 * have pushed them out, so until then a stale pointer finds memory that nothing else uses.
 *
 * Quarantined bytes don't count toward a limit. Keeping a full quarantine full keeps that amount
 * steady.
 */
#ifndef MCXT_DEBUG_CHUNK_QUARANTINE_H
#define MCXT_DEBUG_CHUNK_QUARANTINE_H

#include "mcxt/debug/record.h"

#if MCXT_CHECKING

/** The methods that the debug watcher stands in front of. */
MCXT_UNCHECKED_INLINE const mcxt_methods *mcxt_behind_debug(MemoryContext context) {
    return mcxt_methods_behind(context->methods, MCXT_WATCHER_DEBUG);
}

/** Adds a chunk that has been filled, and whose record says that it is freed. */
MCXT_UNCHECKED_INLINE void mcxt_chunk_quarantine_add(MemoryContext context, char *chunk,
                                                     size_t space) {
    mcxt_context_debug *debug = &context->debug;
    mcxt_link_write(chunk - MCXT_RECORD_SIZE, NULL);
    if (debug->newest_freed != NULL)
        mcxt_link_write(debug->newest_freed - MCXT_RECORD_SIZE, chunk);
    else
        debug->oldest_freed = chunk;
    debug->newest_freed = chunk;
    debug->quarantined_chunks++;
    debug->quarantined_bytes += space;
}

/**
 * Frees the slots whose time is up; or to drain, all that the limits allow. True if there were any.
 */
bool mcxt_chunk_quarantine_release(MemoryContext context, bool drain);

/** For a reset or delete: the chunks go with their blocks, where their fill is verified. */
void mcxt_chunk_quarantine_forget(MemoryContext context);

/** Brings the bytes that do not count up to date. */
void mcxt_chunk_quarantine_recount(MemoryContext context);

#endif

#endif
