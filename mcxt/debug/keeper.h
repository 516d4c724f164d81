/* What a reset does with the block that survives it. */
#ifndef MCXT_DEBUG_KEEPER_H
#define MCXT_DEBUG_KEEPER_H

#include "mcxt/layout/context.h"

#if MCXT_CHECKING

/** Ends the keeper's chunks, and keeps the next ones from taking their place. */
void mcxt_keeper_retire(MemoryContext context);

/** Moves any block's start back over the chunks that resets have passed. */
void mcxt_keeper_take_back(mcxt_block *block);

/** Verifies the chunks that resets have passed, in the part of a tree that is this thread's own. */
void mcxt_keepers_check(MemoryContext root);

#endif

#endif
