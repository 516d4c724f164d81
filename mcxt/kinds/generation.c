/*
 * Generation: chunks are carved in order, and never reused one by one. A block counts the bytes
 * freed in it, and is empty when they equal the bytes carved, so allocating need count nothing. An
 * empty block is given up, unless it is the current one or the keeper, which start again.
 *
 * Up to 1 KB a chunk has a size class, which lets the inline path serve it. A longer one is exact.
 * Padding counts as freed from the start.
 */
#include "mcxt/kinds/chunks.h"

static void generation_start(MemoryContext context) { (void)context; }

/* Each use of a block has a stamp of its own, so no old header can be taken for a new chunk's. */
static void restamp(mcxt_block *block) {
    block->stamp = mcxt_new_stamp();
    if (block == block->context->current)
        block->context->fast.stamp = block->stamp;
}

static MCXT_NOINLINE void retire_block(mcxt_block *block) {
    MemoryContext context = block->context;
    if (block != context->current && block != context->keeper) {
        mcxt_block_release(block);
        return;
    }
    mcxt_block_rewind(block);
    restamp(block);
}

static inline void count_freed_part(mcxt_block *block, char *start, size_t size) {
    (void)start;
    block->freed_bytes += (uint32_t)size;
    /* The current block's top is still its start. */
    char *end = block->start + block->freed_bytes;
    if (MCXT_UNLIKELY(end == block->top || end == block->context->fast.cursor))
        retire_block(block);
}

static void move_cursor_to(MemoryContext context, mcxt_block *block) {
    mcxt_block *old = context->current;
    mcxt_carve_rest_of(context, block);
    /* A trim may come back to a keeper that is partly carved. The cursor now says how far. */
    block->top = block->start;
    if (mcxt_block_used_bytes(old) == 0)
        retire_block(old);
}

static void generation_trim(MemoryContext context, bool thorough) {
    (void)thorough;
    if (context->current != context->keeper && mcxt_block_used_bytes(context->current) == 0)
        move_cursor_to(context, context->keeper);
}

static MCXT_NOINLINE bool generation_make_room(MemoryContext context, size_t room) {
    mcxt_block *block = context->keeper;
    if (block == context->current || block->top != block->start ||
        mcxt_block_capacity(block) < room) {
        block = mcxt_blocks_grow(context, room);
        /* An empty block that is too small may be what stands in the way. */
        if (block == NULL && mcxt_block_used_bytes(context->current) == 0) {
            generation_trim(context, false);
            block = mcxt_blocks_grow(context, room);
        }
        if (block == NULL)
            return false;
        restamp(block);
    }
    move_cursor_to(context, block);
    return true;
}

static void *generation_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    if ((mcxt_is_large(context, size) || alignment >= MCXT_LARGE_ALIGNMENT) &&
        !mcxt_inline_would_carve(context, size, alignment, flags))
        return mcxt_large_alloc(context, size, alignment, flags);
    mcxt_shape shape = mcxt_shape_of(size, alignment, flags);
    if (shape.header != 0 && size > MCXT_INLINE_CLASS_LIMIT) {
        shape.value = mcxt_exact_value(size, alignment);
        shape.stride = mcxt_value_stride(shape.value);
    }
    if (!mcxt_fits_at_cursor(context, &shape) &&
        !generation_make_room(context, mcxt_shape_most(&shape)))
        return NULL;
    size_t padding = mcxt_shape_padding(&shape, context->fast.cursor);
    char *start = mcxt_carve(context, padding + shape.stride) + padding;
    context->current->freed_bytes += (uint32_t)padding;
    return mcxt_zero_if_asked(mcxt_shape_start(&shape, start, context->fast.stamp), size, flags);
}

static inline void free_counted(char *chunk, mcxt_block *block, uint64_t value) {
    /* With the header's store between them, gcc does not merge the two counts into slow SIMD. */
    block->freed_chunks++;
    mcxt_header_set_freed(chunk);
    count_freed_part(block, chunk, mcxt_value_stride(value));
}

static MCXT_NOINLINE void free_unclassed(char *chunk, mcxt_block *block, uint64_t value) {
    if (mcxt_value_is_valid(value))
        free_counted(chunk, block, value);
    else
        mcxt_large_free(chunk, block, value);
}

static MCXT_HOT void generation_free(void *pointer, mcxt_block *block, uint64_t value) {
    if (MCXT_LIKELY(mcxt_value_is_classed(value)))
        free_counted(pointer, block, value);
    else
        free_unclassed(pointer, block, value);
}

static void *generation_resize(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    return mcxt_resize_by_header(chunk, size, must_stay, count_freed_part);
}

/* Whether some of the bytes in use are in no chunk with a header. */
static bool holds_nofree_chunk(const mcxt_block *block) {
    size_t bytes = 0;
    for (const char *at = block->start; at < mcxt_block_top(block);) {
        uint64_t value = mcxt_header_read(at + MCXT_HEADER_SIZE, block->stamp);
        size_t stride = mcxt_value_is_valid(value) ? mcxt_value_stride(value) : 0;
        bytes += stride;
        at += mcxt_max(stride, 8);
    }
    return bytes != mcxt_block_used_bytes(block);
}

static void generation_explain(const char *address, const mcxt_block *block,
                               mcxt_finding *finding) {
    mcxt_explain_by_headers(address, block, finding, NULL);
    /* A block starts again when its last chunk is freed, which can't be told from a reset. */
    if (finding->what == MCXT_FOUND_RESET)
        finding->what = MCXT_FOUND_GONE;
    /* Padding has no header either, nor has the end of a chunk that shrank. */
    if (finding->what == MCXT_FOUND_NOFREE && !block->is_large && !holds_nofree_chunk(block))
        finding->what = MCXT_FOUND_BETWEEN;
}

static bool generation_is_empty(MemoryContext context) {
    MCXT_FOR_BLOCKS(block, context) {
        if (block->is_large || mcxt_block_used_bytes(block) != 0)
            return false;
    }
    return true;
}

static mcxt_freed generation_count_freed(MemoryContext context) {
    mcxt_freed freed = {0};
    MCXT_FOR_BLOCKS(block, context) {
        if (block->freed_bytes > (size_t)(mcxt_block_top(block) - block->start))
            mcxt_damaged_context(context, "a block has more bytes freed than carved", block);
        freed.chunks += block->freed_chunks;
        freed.bytes += block->freed_bytes;
    }
    return freed;
}

const mcxt_methods mcxt_generation_methods = {
    .alloc = generation_alloc,
    .free = generation_free,
    .resize = generation_resize,
    .find = mcxt_find_by_header,
    .explain = generation_explain,
    .start = generation_start,
    .open_inline_path = mcxt_open_classed_path,
    .trim = generation_trim,
    .is_empty = generation_is_empty,
    .count_freed = generation_count_freed,
    .name = "Generation",
    .kind = MCXT_KIND_GENERATION,
    .context_size = sizeof(MemoryContextData),
    .has_keeper = true,
    .can_free = true,
};
