#include "mcxt/kinds/chunks.h"

#include "mcxt/source/address_map.h"

/* No chunk with a header is longer, apart from a Slab's. */
#define LONGEST_SHARED_CHUNK (256 * MCXT_KB)

size_t mcxt_freelist_count(MemoryContext context, const char *first) {
    size_t count = 0;
    for (const char *chunk = first; chunk != NULL; chunk = mcxt_freelist_next(context, chunk)) {
        const mcxt_block *block = mcxt_block_of(context, chunk);
        /* The bound on the count ends a list that has become a loop. */
        if (block == NULL || !mcxt_may_have_header(chunk, block) ||
            !mcxt_value_is_valid(mcxt_header_read_freed(chunk, block->stamp)) ||
            ++count > context->held_bytes / 16)
            mcxt_damaged_context(context, "a chunk on a freelist has a corrupt header", chunk);
    }
    return count;
}

void mcxt_open_classed_path(MemoryContext context) {
    context->fast.nofree_limit = MCXT_INLINE_NOFREE_LIMIT;
    context->fast.class_from = 1;
    context->fast.resize_limit = mcxt_min(mcxt_chunk_limit(context), MCXT_BUFFER_SIZE - 1);
    if (context->nofree)
        context->fast.bump_limit = MCXT_INLINE_NOFREE_LIMIT;
    else
        context->fast.class_count = mcxt_min(mcxt_chunk_limit(context), MCXT_INLINE_CLASS_LIMIT);
}

bool mcxt_find_by_header(mcxt_chunk *chunk) {
    if (chunk->block->is_large)
        return mcxt_large_find(chunk);
    uint64_t value = mcxt_value_before(chunk->pointer, chunk->block);
    if (!mcxt_value_is_valid(value))
        return false;
    chunk->size = mcxt_value_size(value);
    chunk->alignment = mcxt_value_alignment(value);
    chunk->space = mcxt_value_stride(value);
    return true;
}

void *mcxt_resize_by_header(const mcxt_chunk *chunk, size_t size, bool must_stay,
                            mcxt_tail_taker take_tail) {
    char *pointer = chunk->pointer;
    mcxt_block *block = chunk->block;
    MemoryContext context = block->context;
    if (block->is_large)
        return mcxt_large_resize(chunk, size, must_stay);
    if (size > chunk->size && mcxt_is_large(context, size))
        return NULL;
    uint64_t old_value = mcxt_header_read(pointer, block->stamp);
    if (mcxt_value_is_classed(old_value) && mcxt_keeps_class(old_value, size))
        return mcxt_header_write(pointer, block->stamp, old_value - chunk->size + size);

    /* The newest chunk takes just what it needs, since it can always take more. */
    char *old_end = pointer - MCXT_HEADER_SIZE + mcxt_value_stride(old_value);
    uint64_t value = old_end != context->fast.cursor && mcxt_value_is_classed(old_value)
                         ? mcxt_value_for(size, chunk->alignment)
                         : mcxt_exact_value(size, chunk->alignment);
    char *end = pointer - MCXT_HEADER_SIZE + mcxt_value_stride(value);
    if (MCXT_LIKELY(end > old_end)) {
        if (old_end != context->fast.cursor || end > context->fast.end)
            return NULL;
        context->fast.cursor = end;
    } else if (old_end == context->fast.cursor) {
        context->fast.cursor = end;
    } else if (end < old_end) {
        take_tail(block, end, (size_t)(old_end - end));
    }
    return mcxt_header_write(pointer, block->stamp, value);
}

static bool chunk_covers(const char *chunk, uint64_t value, const char *address) {
    return mcxt_value_is_valid(value) &&
           address < chunk - MCXT_HEADER_SIZE + mcxt_value_stride(value);
}

static void explain_nofree(const mcxt_block *block, mcxt_finding *finding) {
    finding->what = block->context->methods->can_free ? MCXT_FOUND_NOFREE : MCXT_FOUND_BUMP;
}

void mcxt_explain_live_chunk(const char *address, const mcxt_chunk *chunk, bool is_nofree,
                             mcxt_finding *finding) {
    if (!mcxt_within(address, chunk->pointer, mcxt_max(chunk->size, 1)))
        finding->what = MCXT_FOUND_BETWEEN;
    else if (is_nofree)
        explain_nofree(chunk->block, finding);
    else
        finding->what = MCXT_FOUND_INTERIOR;
}

void mcxt_explain_by_headers(const char *address, const mcxt_block *block, mcxt_finding *finding,
                             bool (*is_still_free)(MemoryContext context, const char *chunk,
                                                   uint64_t value)) {
    MemoryContext context = block->context;
    mcxt_chunk near = {.pointer = block->start, .block = (mcxt_block *)block};
    if (address < block->start) {
        finding->what = MCXT_FOUND_BETWEEN;
        return;
    }
    if (block->is_large) {
        near.size = (size_t)(block->top - block->start);
        mcxt_explain_live_chunk(address, &near, block->is_nofree, finding);
        return;
    }
    char *aligned = block->start + mcxt_round_down((size_t)(address - block->start), 8);
    if (address >= mcxt_block_top(block)) {
        mcxt_explain_unused(block, finding);
        if (mcxt_may_have_header(aligned, block) &&
            mcxt_value_is_valid(mcxt_header_read_freed(aligned, block->stamp)))
            finding->what = MCXT_FOUND_FREED;
        return;
    }
    /* The nearest header that covers the address decides. With none, it is in a nofree chunk. */
    explain_nofree(block, finding);
    size_t reach = context->methods->can_free ? LONGEST_SHARED_CHUNK : 0;
    for (size_t back = 0; back < reach && aligned - back >= block->start; back += 8) {
        char *chunk = aligned - back + MCXT_HEADER_SIZE;
        uint64_t live = mcxt_header_read(chunk, block->stamp);
        uint64_t freed = mcxt_header_read_freed(chunk, block->stamp);
        if (mcxt_value_is_valid(live)) {
            near.pointer = chunk;
            near.size = mcxt_value_size(live);
            if (chunk_covers(chunk, live, address))
                mcxt_explain_live_chunk(address, &near, false, finding);
            return;
        }
        if (chunk_covers(chunk, freed, address) &&
            (is_still_free == NULL || is_still_free(context, chunk, freed))) {
            finding->what = MCXT_FOUND_FREED;
            return;
        }
    }
}
