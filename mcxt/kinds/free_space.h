/*
 * An AllocSet's free space: memory that is in no chunk, on no freelist, and not under the cursor.
 *
 * Each block has a bitmap with a bit for every 8 bytes, set where they are free. So freed
 * neighbours merge into a run with no work at all, and a run serves any size. A tree of the blocks,
 * weighed by the longest run that each may have, finds the first in which a request could fit. A
 * block that is all free is released.
 *
 * The bitmap takes 1/64 of its block. It is first written when some of the block becomes free
 * space, so a context that never frees seldom spends time on it.
 */
#ifndef MCXT_KINDS_FREE_SPACE_H
#define MCXT_KINDS_FREE_SPACE_H

#include "mcxt/base/range_tree.h"
#include "mcxt/kinds/chunks.h"

typedef struct mcxt_free_space {
    mcxt_range *blocks;
    size_t bytes;
} mcxt_free_space;

/** The kind's part of a block. The block's freed_bytes counts the bits that are set. */
typedef struct mcxt_block_space {
    mcxt_range node;      /* its start is 0 until the bitmap has been started */
    int32_t until_review; /* the bytes to be freed before the node's weight is raised */
    uint32_t search_from; /* the bit at which the last search succeeded */
    _Alignas(8) uint64_t bits[];
} mcxt_block_space;

/** A part of a run. */
typedef struct mcxt_run {
    mcxt_block *block; /* NULL if none was found */
    char *start;
    char *end;
} mcxt_run;

static inline mcxt_block_space *mcxt_block_space_of(const mcxt_block *block) {
    return mcxt_block_kind_part(block);
}

/** For a new block, and the keeper after a reset. */
static inline void mcxt_space_clear_block(mcxt_block *block) {
    mcxt_block_space_of(block)->node.start = 0;
}

static inline bool mcxt_space_has_bitmap(const mcxt_block *block) {
    return mcxt_block_space_of(block)->node.start != 0;
}

/**
 * Starts a block's bitmap. What was never carved of it becomes free, unless the cursor is there.
 */
void mcxt_space_start_bitmap(mcxt_free_space *space, mcxt_block *block);

/**
 * Releases a block if it is all free, and may be; otherwise lets searches see what it has gained.
 */
void mcxt_space_review(mcxt_free_space *space, mcxt_block *block);

/** Frees a part of a block that has a bitmap. This may release the block. */
MCXT_INLINE void mcxt_space_mark(mcxt_free_space *space, mcxt_block *block, const char *start,
                                 size_t size) {
    mcxt_block_space *part = mcxt_block_space_of(block);
    block->freed_bytes += (uint32_t)size;
    space->bytes += size;
    mcxt_bits_flip(part->bits, mcxt_block_bit(block, start), size / 8);
    if (MCXT_UNLIKELY((part->until_review -= (int32_t)size) <= 0))
        mcxt_space_review(space, block);
}

/** The same in any block. */
void mcxt_space_free(mcxt_free_space *space, mcxt_block *block, const char *start, size_t size);

/** Takes a part of a run. */
void mcxt_space_take(mcxt_free_space *space, mcxt_block *block, const char *start, size_t size);

/** The start of a run that a chunk fits in. Its end is where the chunk's would be. */
mcxt_run mcxt_space_find(mcxt_free_space *space, const mcxt_shape *shape);

/**
 * The first whole run, at or after an address of a block with a bitmap, that has this many bytes.
 */
mcxt_run mcxt_space_next_run(mcxt_block *block, const char *from, size_t least);

/** Lets the next search see every free byte of a block. This may release it. */
void mcxt_space_expose(mcxt_free_space *space, mcxt_block *block);

/** Whether an address of a block is in a run. */
bool mcxt_space_holds(const mcxt_block *block, const char *address);

/** Counts a block's runs and their bytes. A wrong count in its header is fatal. */
mcxt_freed mcxt_space_count(mcxt_block *block);

#endif
