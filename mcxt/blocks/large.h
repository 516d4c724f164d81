/*
 * Chunks that have a block to themselves. Such a chunk has no header: it lies from its block's
 * start to the block's top. Each function here does for it what the method of the same name does.
 */
#ifndef MCXT_BLOCKS_LARGE_H
#define MCXT_BLOCKS_LARGE_H

#include "mcxt/blocks/blocks.h"

/** From this much alignment, a chunk may waste less in a block of its own, whatever its size. */
#define MCXT_LARGE_ALIGNMENT MCXT_GRANULE

void *mcxt_large_alloc(MemoryContext context, size_t size, size_t alignment, int flags);
void mcxt_large_free(void *pointer, mcxt_block *block, uint64_t value);
void *mcxt_large_resize(const mcxt_chunk *chunk, size_t size, bool must_stay);
bool mcxt_large_find(mcxt_chunk *chunk);

#endif
