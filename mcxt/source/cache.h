/* The thread's bounded cache of blocks from malloc. */
#ifndef MCXT_SOURCE_CACHE_H
#define MCXT_SOURCE_CACHE_H

#include "mcxt/base/block.h"

/** Returns a block of just this size, with its header as it was left, or NULL. */
mcxt_block *mcxt_cache_take(size_t size);

/** Keeps the block, or frees it. */
void mcxt_cache_give(mcxt_block *block);

#endif
