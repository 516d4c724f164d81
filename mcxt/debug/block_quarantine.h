/*
 * The quarantine of blocks. Each source has one, which any thread may use. A block in it stays in
 * the address map, so that a stale pointer into it can be explained. Under ASan, blocks from malloc
 * wait in ASan's own quarantine instead.
 */
#ifndef MCXT_DEBUG_BLOCK_QUARANTINE_H
#define MCXT_DEBUG_BLOCK_QUARANTINE_H

#include "mcxt/debug/settings.h"
#include "mcxt/source/source.h"

#if MCXT_CHECKING

bool mcxt_quarantine_would_hold(const mcxt_source *source, const mcxt_block *block);

/** For mcxt_tool_client. */
bool mcxt_identify_in_freed(const void *memory, size_t size, const char *address,
                            mcxt_finding *finding);

/** Holds a released block back, or gives it to the source. Returns its serial number, or 0. */
uint64_t mcxt_quarantine_add(mcxt_source *source, mcxt_block *block);

/** Verifies and gives back the oldest blocks, down to a bound. Returns true if there were any. */
bool mcxt_quarantine_shrink(mcxt_source *source, size_t bound);

/** Verifies the blocks released since the last call, and for a delete all the context's own. */
void mcxt_quarantine_recheck(MemoryContext context);

/** Verifies every block. */
void mcxt_quarantine_check(mcxt_source *source);

#endif

#endif
