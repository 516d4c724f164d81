#include "mcxt/kinds/free_space.h"

/*
 * A search that fails sets a block's weight to its longest run. The weight is raised again only
 * once this share of the block has been freed since, which pays for the next search.
 */
#define REVIEW_SHARE 16

/* The block's freed_chunks holds its free bytes as the last failed search saw them, less those
 * taken. */
#define SEARCHED_BYTES(block) ((block)->freed_chunks)

static size_t end_bit(const mcxt_block *block) { return block->size / 8; }

static void set_weight(mcxt_block_space *part, size_t weight) {
    part->node.weight = weight;
    mcxt_range_changed(&part->node);
}

/* A block is also reviewed at the moment when it is all free. */
static void schedule_review(mcxt_block *block) {
    mcxt_block_space_of(block)->until_review = (int32_t)mcxt_min(
        block->size / REVIEW_SHARE, mcxt_block_capacity(block) - block->freed_bytes);
}

MCXT_NOINLINE void mcxt_space_start_bitmap(mcxt_free_space *space, mcxt_block *block) {
    mcxt_block_space *part = mcxt_block_space_of(block);
    memset(part->bits, 0, mcxt_block_bitmap_size(block->size));
    char *end = mcxt_block_end(block);
    size_t tail = block == block->context->current ? 0 : (size_t)(end - block->top);
    mcxt_bits_flip(part->bits, end_bit(block) - tail / 8, tail / 8);
    block->top = end;
    block->freed_bytes = (uint32_t)tail;
    space->bytes += tail;
    part->search_from = 0;
    part->node.start = (uintptr_t)block;
    part->node.weight = tail;
    mcxt_range_insert(&space->blocks, &part->node);
    schedule_review(block);
    block->context->dirty = true;
}

MCXT_NOINLINE void mcxt_space_review(mcxt_free_space *space, mcxt_block *block) {
    mcxt_block_space *part = mcxt_block_space_of(block);
    MemoryContext context = block->context;
    if (block->freed_bytes == mcxt_block_capacity(block) && block != context->keeper &&
        block != context->current) {
        space->bytes -= block->freed_bytes;
        mcxt_range_remove(&space->blocks, &part->node);
        mcxt_block_release(block);
        return;
    }
    set_weight(part, block->freed_bytes);
    schedule_review(block);
}

void mcxt_space_free(mcxt_free_space *space, mcxt_block *block, const char *start, size_t size) {
    if (MCXT_UNLIKELY(!mcxt_space_has_bitmap(block)))
        mcxt_space_start_bitmap(space, block);
    mcxt_space_mark(space, block, start, size);
}

void mcxt_space_take(mcxt_free_space *space, mcxt_block *block, const char *start, size_t size) {
    mcxt_block_space *part = mcxt_block_space_of(block);
    mcxt_bits_flip(part->bits, mcxt_block_bit(block, start), size / 8);
    block->freed_bytes -= (uint32_t)size;
    SEARCHED_BYTES(block) -= (uint32_t)mcxt_min(size, SEARCHED_BYTES(block));
    space->bytes -= size;
    part->until_review =
        (int32_t)mcxt_min((size_t)part->until_review + size, block->size / REVIEW_SHARE);
}

mcxt_run mcxt_space_next_run(mcxt_block *block, const char *from, size_t least) {
    const uint64_t *bits = mcxt_block_space_of(block)->bits;
    size_t limit = end_bit(block);
    for (size_t end = mcxt_block_bit(block, from); end < limit;) {
        size_t start = mcxt_bits_find(bits, end, limit, true);
        end = mcxt_bits_find(bits, start, limit, false);
        if (8 * (end - start) >= least)
            return (mcxt_run){block, mcxt_block_bit_address(block, start),
                              mcxt_block_bit_address(block, end)};
    }
    return (mcxt_run){0};
}

/* Raises longest to each run that it passes over. */
static mcxt_run search_block(mcxt_block *block, size_t from, const mcxt_shape *shape,
                             size_t *longest) {
    mcxt_block_space *part = mcxt_block_space_of(block);
    size_t limit = end_bit(block);
    for (size_t start; (start = mcxt_bits_find(part->bits, from, limit, true)) < limit;) {
        char *address = mcxt_block_bit_address(block, start);
        size_t enough = start + (mcxt_shape_padding(shape, address) + shape->stride) / 8;
        from = mcxt_bits_find(part->bits, start, mcxt_min(enough, limit), false);
        if (from == enough) {
            part->search_from = (uint32_t)start;
            return (mcxt_run){block, address, mcxt_block_bit_address(block, enough)};
        }
        *longest = mcxt_max(*longest, 8 * (from - start));
    }
    return (mcxt_run){0};
}

mcxt_run mcxt_space_find(mcxt_free_space *space, const mcxt_shape *shape) {
    /* With much alignment, a block is searched only if it may have a run that is sure to serve. */
    size_t least = shape->alignment > 16 ? mcxt_shape_most(shape) : shape->stride;
    for (mcxt_range *node; (node = mcxt_range_first(space->blocks, 0, least)) != NULL;) {
        mcxt_block *block = (mcxt_block *)node->start;
        mcxt_block_space *part = mcxt_block_space_of(block);
        size_t longest = 0;
        if (block->freed_bytes >= shape->stride) {
            mcxt_run run = search_block(block, part->search_from, shape, &longest);
            if (run.block == NULL && part->search_from != 0)
                run = search_block(block, 0, shape, &longest);
            if (run.block != NULL)
                return run;
            part->search_from = 0;
        } else {
            longest = block->freed_bytes;
        }
        /* A run that is long enough but badly aligned is hidden too, until the next review. */
        SEARCHED_BYTES(block) = longest < least ? block->freed_bytes : 0;
        set_weight(part, mcxt_min(longest, least - 8));
    }
    return (mcxt_run){0};
}

void mcxt_space_expose(mcxt_free_space *space, mcxt_block *block) {
    if (!mcxt_space_has_bitmap(block) && block->top != mcxt_block_end(block))
        mcxt_space_start_bitmap(space, block);
    if (mcxt_space_has_bitmap(block) && (block->freed_bytes > SEARCHED_BYTES(block) ||
                                         block->freed_bytes == mcxt_block_capacity(block)))
        mcxt_space_review(space, block);
}

bool mcxt_space_holds(const mcxt_block *block, const char *address) {
    /* A block that holds only a context has no capacity, and no kind's part. */
    return !block->is_large && mcxt_within(address, block->start, mcxt_block_capacity(block)) &&
           mcxt_space_has_bitmap(block) &&
           mcxt_bit_is_set(mcxt_block_space_of(block)->bits, mcxt_block_bit(block, address));
}

mcxt_freed mcxt_space_count(mcxt_block *block) {
    mcxt_freed freed = {0};
    if (block->is_large || !mcxt_space_has_bitmap(block))
        return freed;
    for (mcxt_run run = {.end = (char *)block};
         (run = mcxt_space_next_run(block, run.end, 8)).block != NULL; freed.chunks++)
        freed.bytes += (size_t)(run.end - run.start);
    if (freed.bytes != block->freed_bytes)
        mcxt_damaged_context(block->context, "a block's count of free bytes is wrong", block);
    return freed;
}
