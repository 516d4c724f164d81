/* pfree, and questions about a pointer. */
#include "mcxt/entry/entry.h"

static MCXT_NOINLINE void free_outside_heap(void *pointer) {
    mcxt_block *block = mcxt_block_for_methods(pointer, mcxt_registry_hint(pointer));
    if (block != NULL)
        block->context->methods->free(pointer, block);
    else if (pointer != NULL)
        mcxt_free_by_search(pointer);
}

MCXT_HOT void pfree(void *pointer) {
    MCXT_NOTE_CALLER();
    mcxt_block *block = mcxt_block_for_methods(pointer, mcxt_heap_map_hint(pointer));
    if (MCXT_LIKELY(block != NULL))
        block->context->methods->free(pointer, block);
    else
        free_outside_heap(pointer);
}

MemoryContext GetMemoryChunkContext(void *pointer) {
    return mcxt_locate_quickly(pointer, "GetMemoryChunkContext").block->context;
}

size_t GetMemoryChunkSpace(void *pointer) {
    return mcxt_locate_quickly(pointer, "GetMemoryChunkSpace").space;
}

MCXT_HOT size_t GetMemoryChunkUsableSize(void *pointer) {
    return pointer != NULL ? mcxt_locate_quickly(pointer, "GetMemoryChunkUsableSize").size : 0;
}

static bool has_live_context(mcxt_block *block, void *unused) {
    (void)unused;
    return block->context != NULL && block->context->magic == MCXT_CONTEXT_LIVE;
}

MemoryContext GetPointerContext(const void *address) {
    const mcxt_block *block = mcxt_block_search(address, has_live_context, NULL);
    return block != NULL ? block->context : NULL;
}
