/*
 * Generation: slots are carved exactly and never reused one by one. A block counts the bytes freed
 * in it, and is empty when they equal the bytes carved, so allocating need count nothing. An empty
 * block is given up, unless it is the current one or the keeper, which start again.
 *
 * A header's value is the slot's size in words. If that is too large, the value is 0 and the size
 * is in the word before the header. That word, like any padding, counts as freed from the start.
 */
#include "mcxt/kinds/kinds.h"

#define LARGEST_SHORT_SLOT ((size_t)(MCXT_TAG_VALUE_LIMIT - 1) * 8)

static void generation_start(MemoryContext context) { (void)context; }

static void generation_open_fast_path(MemoryContext context) {
    /* Up to here a size class is the size in words. */
    context->fast.class_from = 1;
    context->fast.class_count = MCXT_EXACT_CLASS_LIMIT;
}

static bool block_is_spent(const mcxt_block *block) {
    return block->start + block->freed_bytes == mcxt_block_top(block);
}

static MCXT_NOINLINE void generation_retire(mcxt_block *block) {
    MemoryContext context = block->context;
    if (block == context->current || block == context->keeper)
        mcxt_block_rewind(block);
    else
        mcxt_block_release(block);
}

static bool generation_make_room(MemoryContext context, size_t bytes) {
    mcxt_block *old = context->current;
    mcxt_block *keeper = context->keeper;
    if (old != keeper && keeper->top == keeper->start && mcxt_block_capacity(keeper) >= bytes)
        mcxt_carve_from(context, keeper);
    else if (!mcxt_blocks_grow(context, bytes))
        return false;
    /* It was empty, but too small. */
    if (block_is_spent(old))
        generation_retire(old);
    return true;
}

static MCXT_NOINLINE void *generation_alloc_cold(MemoryContext context, size_t size, int flags,
                                                 mcxt_chunk_type type) {
    MCXT_TOOK(MCXT_PATH_COLD);
    if (size > context->chunk_limit)
        return mcxt_large_alloc(context, size, flags);
    size_t rounded = MCXT_ROUND8(mcxt_max(size, 1));
    size_t size_word = rounded > LARGEST_SHORT_SLOT ? 8 : 0;
    size_t alignment = type == MCXT_CHUNK_PLACED16 ? 16 : 8;
    size_t most = size_word + alignment + rounded;
    if (mcxt_room(context) < most && !generation_make_room(context, most))
        return mcxt_out_of_memory(context, size, flags);

    size_t lead =
        size_word + mcxt_padding((uintptr_t)context->fast.cursor + size_word + 8, alignment);
    char *header = mcxt_carve(context, lead + MCXT_HEADER_SIZE + rounded) + lead;
    context->current->freed_bytes += (uint32_t)lead;
    context->dirty = true;
    if (size_word != 0)
        mcxt_poke(header - 8, rounded ^ (uintptr_t)header);
    return mcxt_header_write(header, mcxt_typed(context->current->stamp, type),
                             size_word != 0 ? 0 : rounded / 8);
}

MCXT_HOT void *mcxt_GenerationAlloc(MemoryContext context, size_t size, int flags) {
    size_t rounded = MCXT_ROUND8(size);
    if (MCXT_UNLIKELY(size - 1 >= LARGEST_SHORT_SLOT || size > context->chunk_limit ||
                      mcxt_room(context) < MCXT_HEADER_SIZE + rounded || MCXT_FORCED_COLD))
        return generation_alloc_cold(context, size, flags, MCXT_CHUNK_PLACED);
    MCXT_TOOK(MCXT_PATH_FAST);
    return mcxt_header_write(mcxt_carve(context, MCXT_HEADER_SIZE + rounded), context->fast.stamp,
                             rounded / 8);
}

static void *generation_alloc16(MemoryContext context, size_t size, int flags) {
    return generation_alloc_cold(context, size, flags, MCXT_CHUNK_PLACED16);
}

static MCXT_NOINLINE size_t long_slot_size(const char *slot, const mcxt_block *block) {
    const char *header = slot - MCXT_HEADER_SIZE;
    uint64_t size = mcxt_peek(header - 8) ^ (uintptr_t)header;
    if (size <= LARGEST_SHORT_SLOT || size > MCXT_BUFFER_SIZE || size % 8 != 0) {
        mcxt_hook_check_context(block->context);
        mcxt_damaged_context(block->context, "the size before a chunk's header is corrupt", slot);
    }
    return (size_t)size;
}

static size_t generation_usable_size(const char *slot, mcxt_tag tag, const mcxt_block *block) {
    return mcxt_tag_value(tag) != 0 ? mcxt_tag_value(tag) * 8 : long_slot_size(slot, block);
}

static inline void generation_count_free(char *slot, size_t size, mcxt_block *block) {
    block->freed_bytes += (uint32_t)(MCXT_HEADER_SIZE + size);
    block->freed_chunks++;
    block->context->dirty = true;
    bool spent = block_is_spent(block);
    mcxt_header_add(slot, MCXT_HEADER_FREE);
    if (MCXT_UNLIKELY(spent))
        generation_retire(block);
}

static MCXT_NOINLINE void generation_free_long(char *slot, mcxt_block *block) {
    generation_count_free(slot, long_slot_size(slot, block), block);
}

static MCXT_HOT void generation_free(char *slot, mcxt_tag tag, mcxt_block *block) {
    if (MCXT_UNLIKELY(mcxt_tag_value(tag) == 0))
        generation_free_long(slot, block);
    else
        generation_count_free(slot, mcxt_tag_value(tag) * 8, block);
}

static mcxt_freed generation_audit(MemoryContext context) {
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
    .kind = MCXT_KIND_GENERATION,
    .name = "Generation",
    .context_size = sizeof(MemoryContextData),
    .chunk_type = MCXT_CHUNK_PLACED,
    .start = generation_start,
    .open_fast_path = generation_open_fast_path,
    .alloc = mcxt_GenerationAlloc,
    .alloc16 = generation_alloc16,
    .alloc_nofree = mcxt_bump_alloc_aligned,
    .make_room = generation_make_room,
    .free = generation_free,
    .usable_size = generation_usable_size,
    .audit = generation_audit,
};
