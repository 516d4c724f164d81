/*
 * Generation: slots are carved in order and never reused one by one. A block counts the bytes freed
 * in it, and is empty when they equal the bytes carved, so allocating need count nothing. An empty
 * block is given up, unless it is the current one or the keeper, which start again.
 *
 * Up to 1 KB a slot has a size class, which lets the inline path serve it. A longer one is exact:
 * its header's value is 0, and its size is in the word before the header. That word, like any
 * padding, counts as freed from the start.
 */
#include "mcxt/kinds/generation.h"

#define LARGEST_SHORT_SLOT MCXT_INLINE_CLASS_LIMIT

static void generation_start(MemoryContext context) { (void)context; }

MCXT_NOINLINE void mcxt_generation_retire(mcxt_block *block) {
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
    if (mcxt_block_is_spent(old))
        mcxt_generation_retire(old);
    return true;
}

static MCXT_NOINLINE void *generation_alloc_cold(MemoryContext context, size_t size, int flags,
                                                 mcxt_chunk_type type) {
    MCXT_TOOK(MCXT_PATH_COLD);
    if (size > context->chunk_limit)
        return mcxt_large_alloc(context, size, flags);
    size_t size_class = size > LARGEST_SHORT_SLOT ? 0 : mcxt_size_class(mcxt_max(size, 1));
    size_t size_word = size_class == 0 ? 8 : 0;
    size_t rounded = size_class == 0 ? MCXT_ROUND8(size) : mcxt_class_size(size_class);
    size_t alignment = type == MCXT_CHUNK_COUNTED16 ? 16 : 8;
    size_t most = size_word + alignment + rounded;
    if (mcxt_room(context) < most && !generation_make_room(context, most))
        return mcxt_out_of_memory(context, size, flags);

    size_t lead =
        size_word + mcxt_padding((uintptr_t)context->fast.cursor + size_word + 8, alignment);
    char *header = mcxt_carve(context, lead + MCXT_HEADER_SIZE + rounded) + lead;
    context->current->freed_bytes += (uint32_t)lead;
    if (size_word != 0)
        mcxt_poke(header - 8, rounded ^ (uintptr_t)header);
    return mcxt_header_write(header, mcxt_typed(context->current->stamp, type), size_class);
}

MCXT_HOT void *mcxt_GenerationAlloc(MemoryContext context, size_t size, int flags) {
    if (MCXT_UNLIKELY(size - 1 >= LARGEST_SHORT_SLOT || size > context->chunk_limit ||
                      MCXT_FORCED_COLD))
        return generation_alloc_cold(context, size, flags, MCXT_CHUNK_COUNTED);
    size_t size_class = mcxt_size_class(size);
    size_t stride = MCXT_HEADER_SIZE + mcxt_class_size(size_class);
    if (MCXT_UNLIKELY(mcxt_room(context) < stride))
        return generation_alloc_cold(context, size, flags, MCXT_CHUNK_COUNTED);
    MCXT_TOOK(MCXT_PATH_FAST);
    return mcxt_header_write(mcxt_carve(context, stride), context->fast.stamp, size_class);
}

static void *generation_alloc16(MemoryContext context, size_t size, int flags) {
    return generation_alloc_cold(context, size, flags, MCXT_CHUNK_COUNTED16);
}

size_t mcxt_generation_stored_size(const char *slot) {
    const char *header = slot - MCXT_HEADER_SIZE;
    uint64_t size = mcxt_peek(header - 8) ^ (uintptr_t)header;
    return size > LARGEST_SHORT_SLOT && size <= MCXT_BUFFER_SIZE && size % 8 == 0 ? (size_t)size
                                                                                  : 0;
}

static MCXT_NOINLINE size_t long_slot_size(const char *slot, const mcxt_block *block) {
    size_t size = mcxt_generation_stored_size(slot);
    if (size == 0) {
        mcxt_hook_check_context(block->context);
        mcxt_damaged_context(block->context, "the size before a chunk's header is corrupt", slot);
    }
    return size;
}

static size_t generation_usable_size(const char *slot, mcxt_tag tag, const mcxt_block *block) {
    return mcxt_tag_value(tag) != 0 ? mcxt_class_size(mcxt_tag_value(tag))
                                    : long_slot_size(slot, block);
}

static void generation_free(char *slot, mcxt_tag tag, mcxt_block *block) {
    mcxt_generation_free(slot, generation_usable_size(slot, tag, block), block);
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
    .chunk_type = MCXT_CHUNK_COUNTED,
    .start = generation_start,
    .open_fast_path = mcxt_open_classed_path,
    .alloc = mcxt_GenerationAlloc,
    .alloc16 = generation_alloc16,
    .alloc_nofree = mcxt_bump_alloc_aligned,
    .make_room = generation_make_room,
    .free = generation_free,
    .usable_size = generation_usable_size,
    .audit = generation_audit,
};
