#include "mcxt/source/source.h"

#include "mcxt/errors/errors.h"
#include "mcxt/source/registry.h"

#define SOURCE_RECORD_SIZE mcxt_round_up(sizeof(mcxt_source), MCXT_BLOCK_ALIGNMENT)
/* A context in a buffer grows by blocks of at most this share of it. */
#define BLOCKS_PER_BUFFER 16

/* Takes what a supply returned. */
static void *usable_memory(const MemoryBlockSource *supply, void *memory, size_t size) {
    if ((uintptr_t)memory % MCXT_BLOCK_ALIGNMENT != 0)
        mcxt_fatal("a block source returned %p, which is not aligned to 16 bytes", memory);
    if (memory == NULL || MCXT_LIKELY(mcxt_address_is_usable(memory, size)))
        return memory;
    supply->free(supply->arg, memory, size);
    mcxt_thread.refusal = MCXT_REFUSED_ADDRESS;
    return NULL;
}

mcxt_block *mcxt_source_borrow(void *memory, size_t size) {
    mcxt_block *block = memory;
    mcxt_block_set_context(block, NULL);
    block->size = size;
    block->is_apart = false;
    return mcxt_registry_add(block) || (mcxt_heap_give_up_caches() && mcxt_registry_add(block))
               ? block
               : NULL;
}

void mcxt_source_return_borrowed(mcxt_block *block) {
    if (MCXT_UNLIKELY(!mcxt_source_is_own(block->context->source))) {
        block->context->source->giving->return_borrowed(block);
        return;
    }
    block->context = NULL;
    block->stamp = 0;
    mcxt_registry_remove(block);
}

static mcxt_block *register_block(mcxt_source *source, void *memory, size_t size) {
    if (usable_memory(&source->supply, memory, size) == NULL)
        return NULL;
    mcxt_block *block = mcxt_source_borrow(memory, size);
    if (block == NULL)
        source->supply.free(source->supply.arg, memory, size);
    return block;
}

mcxt_block *mcxt_source_take(mcxt_source *source, size_t size) {
    if (source != &mcxt_heap_source)
        return register_block(source, source->supply.allocate(source->supply.arg, size), size);
    mcxt_block *block = mcxt_thread_cache_take(size, false);
    return block != NULL ? block : mcxt_heap_block_take(size);
}

void mcxt_source_give_slowly(mcxt_source *source, mcxt_block *block) {
    if (source == &mcxt_heap_source) {
        mcxt_heap_block_give(block);
        return;
    }
    if (MCXT_UNLIKELY(!mcxt_source_is_own(source))) {
        source->giving->give(source, block);
        return;
    }
    mcxt_registry_remove(block);
    source->supply.free(source->supply.arg, block, block->size);
}

const mcxt_giving mcxt_own_giving = {mcxt_source_give_slowly, mcxt_source_return_borrowed};

/* The gap after the header keeps a short underrun away from it. */
static char *large_start(mcxt_block *block, size_t alignment) {
    return mcxt_align_up((char *)(block + 1) + MCXT_BLOCK_ALIGNMENT, alignment);
}

size_t mcxt_source_large_size(const mcxt_source *source, size_t chunk_size, size_t alignment) {
    if (source == &mcxt_heap_source)
        return mcxt_heap_large_size(chunk_size);
    return sizeof(mcxt_block) + alignment +
           mcxt_round_up(mcxt_max(chunk_size, 1), MCXT_BLOCK_ALIGNMENT);
}

mcxt_block *mcxt_source_take_large(mcxt_source *source, size_t chunk_size, size_t alignment,
                                   bool zeroed) {
    size_t size = mcxt_source_large_size(source, chunk_size, alignment);
    if (source == &mcxt_heap_source)
        return mcxt_heap_large_take(size, alignment, zeroed);
    bool comes_zeroed = zeroed && source == &mcxt_malloc_source;
    mcxt_block *block = comes_zeroed ? register_block(source, mcxt_malloc_zeroed(size), size)
                                     : mcxt_source_take(source, size);
    if (block == NULL)
        return NULL;
    block->start = large_start(block, alignment);
    if (zeroed && !comes_zeroed)
        memset(block->start, 0, chunk_size);
    return block;
}

mcxt_block *mcxt_source_resize_large(mcxt_source *source, mcxt_block *block, size_t chunk_size,
                                     size_t alignment) {
    size_t size = mcxt_source_large_size(source, chunk_size, alignment);
    if (size == block->size)
        return block;
    if (source == &mcxt_heap_source)
        return mcxt_heap_large_resize(block, size, alignment) ? block : NULL;
    if (source->supply.resize == NULL)
        return NULL;
    size_t old_size = block->size;
    size_t offset = (size_t)(block->start - (char *)block);
    size_t used = mcxt_min(chunk_size, (size_t)(block->top - block->start));
    uintptr_t old_address = (uintptr_t)block;
    void *lifted = mcxt_registry_lift(block);
    mcxt_block *resized = source->supply.resize(source->supply.arg, block, old_size, size);
    if (resized == NULL) {
        mcxt_registry_put_back(lifted, block, old_size);
        return NULL;
    }
    if ((uintptr_t)resized % MCXT_BLOCK_ALIGNMENT != 0)
        usable_memory(&source->supply, resized, size);
    resized->size = size;
    mcxt_block_set_context(resized, resized->context);
    resized->start = large_start(resized, alignment);
    /* A source keeps only 16 bytes of alignment when it moves a block. */
    if (resized->start != (char *)resized + offset)
        memmove(resized->start, (char *)resized + offset, used);
    mcxt_registry_put_back(lifted, resized, (uintptr_t)resized == old_address ? old_size : 0);
    return resized;
}

mcxt_source *mcxt_source_create(const MemoryContextOptions *options) {
    MemoryBlockSource supply;
    if (options->buffer != NULL)
        mcxt_tool_memory_lent(options->buffer, options->buffer_size);
    if (options->source != NULL)
        supply = *options->source;
    else if (!mcxt_buffer_supply(options->buffer, options->buffer_size, &supply))
        return NULL;
    /* The blocks of a context that was dropped there would lead to the one that takes its place. */
    if (options->source == NULL)
        mcxt_registry_forget_within(options->buffer, options->buffer_size);
    mcxt_source *source =
        usable_memory(&supply, supply.allocate(supply.arg, SOURCE_RECORD_SIZE), SOURCE_RECORD_SIZE);
    if (source == NULL)
        return NULL;
    mcxt_tool_header_created(source, sizeof *source);
    memset(source, 0, sizeof *source);
    source->supply = supply;
    source->giving = &mcxt_own_giving;
    atomic_init(&source->users, 1);
    source->is_buffer = options->source == NULL;
    source->largest_block =
        (uint32_t)mcxt_min(MCXT_MAX_BLOCK_SIZE,
                           source->is_buffer ? options->buffer_size / BLOCKS_PER_BUFFER : SIZE_MAX);
    return source;
}

mcxt_source *mcxt_source_adopt(const mcxt_source *other) {
    mcxt_source *source = mcxt_source_create(&(MemoryContextOptions){.source = &other->supply});
    if (source != NULL) {
        source->is_buffer = other->is_buffer;
        source->largest_block = other->largest_block;
    }
    return source;
}

void mcxt_source_destroy(mcxt_source *source) {
    MemoryBlockSource supply = source->supply;
    mcxt_tool_header_destroyed(source);
    mcxt_tool_reveal(source, SOURCE_RECORD_SIZE);
    supply.free(supply.arg, source, SOURCE_RECORD_SIZE);
}
