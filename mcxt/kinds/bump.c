/* Bump: chunks are carved exactly, have no header, and are freed by a reset or a rewind. */
#include "mcxt/kinds/chunks.h"
#include "mcxt/layout/mark.h"

static void bump_start(MemoryContext context) { *mcxt_newest_mark(context) = (mcxt_mark){0}; }

static void bump_open_inline_path(MemoryContext context) {
    context->fast.bump_limit = MCXT_INLINE_NOFREE_LIMIT;
    context->fast.nofree_limit = MCXT_INLINE_NOFREE_LIMIT;
}

static void *bump_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    mcxt_shape shape = mcxt_shape_of(size, alignment, MCXT_ALLOC_NOFREE);
    if (!mcxt_fits_at_cursor(context, &shape)) {
        /* Half the usual limit, since the end of the block that it does not fit in is lost. */
        if (mcxt_shape_most(&shape) > mcxt_chunk_limit(context) / 2)
            return mcxt_large_alloc(context, size, alignment, flags);
        mcxt_block *block = mcxt_blocks_grow(context, mcxt_shape_most(&shape));
        if (block == NULL)
            return NULL;
        mcxt_carve_rest_of(context, block);
    }
    size_t padding = mcxt_shape_padding(&shape, context->fast.cursor);
    return mcxt_zero_if_asked(mcxt_carve(context, padding + shape.stride) + padding, size, flags);
}

static void bump_explain(const char *address, const mcxt_block *block, mcxt_finding *finding) {
    mcxt_explain_by_headers(address, block, finding, NULL);
    if ((finding->what == MCXT_FOUND_RESET || finding->what == MCXT_FOUND_GONE) &&
        mcxt_newest_mark(block->context)->link != NULL)
        finding->what = MCXT_FOUND_RESET_OR_REWOUND;
}

static void bump_rewind(MemoryContext context, mcxt_position *position) {
    context->current = NULL;
    position->current->top = position->cursor;
    mcxt_carve_rest_of(context, position->current);
    while (context->blocks != position->newest_block)
        mcxt_block_release(context->blocks);
}

static void bump_trim(MemoryContext context, bool thorough) { (void)context, (void)thorough; }

static bool bump_is_empty(MemoryContext context) {
    return context->blocks->next == NULL && mcxt_block_used_bytes(context->keeper) == 0;
}

static mcxt_freed bump_count_freed(MemoryContext context) {
    (void)context;
    return (mcxt_freed){0};
}

/* Its large chunks are nofree too, so the functions for those refuse every pointer. */
const mcxt_methods mcxt_bump_methods = {
    .alloc = bump_alloc,
    .free = mcxt_large_free,
    .find = mcxt_large_find,
    .explain = bump_explain,
    .start = bump_start,
    .open_inline_path = bump_open_inline_path,
    .rewind = bump_rewind,
    .trim = bump_trim,
    .is_empty = bump_is_empty,
    .count_freed = bump_count_freed,
    .name = "Bump",
    .kind = MCXT_KIND_BUMP,
    .context_size = sizeof(mcxt_markable_context),
    .has_keeper = true,
};
