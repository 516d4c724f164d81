/* The quarantine of blocks. Each source has one, which any thread may use. */
#ifndef MCXT_DEBUG_QUARANTINE_H
#define MCXT_DEBUG_QUARANTINE_H

#include "mcxt/debug/hooks.h"

#if MCXT_CHECKING

/** Holds a clobbered block back, or gives it to the source. Returns its serial number, or 0. */
uint64_t mcxt_quarantine_add(mcxt_source *source, mcxt_block *block);

/** Verifies and gives back the oldest blocks, down to a bound. Returns true if there were any. */
bool mcxt_quarantine_shrink(mcxt_source *source, size_t bound);

/** Remembers the chunk of a block that is being released, if it has one and won't be held back. */
void mcxt_quarantine_note_lone_chunk(const mcxt_block *block);

/** Verifies the blocks released since the last call, and for a delete all the context's own. */
void mcxt_quarantine_recheck(MemoryContext context);

#endif

#endif
