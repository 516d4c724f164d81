/* pfree, and questions about a pointer. */
#include "mcxt/entry/entry.h"

/* For a large chunk, and for blocks that are not from the heap. */
static MCXT_SLOW_PATH void free_by_other_hint(void *pointer) {
    mcxt_block *block = mcxt_block_for_methods(pointer, mcxt_block_hint(pointer));
    if (block != NULL)
        mcxt_free_in_block(pointer, block, mcxt_value_for_free(pointer, block));
    else if (pointer != NULL)
        mcxt_free_by_search(pointer);
}

MCXT_HOT void pfree(void *pointer) {
    MCXT_NOTE_CALLER();
    mcxt_block *block;
    if (MCXT_LIKELY(mcxt_find_shared_block(pointer, &block)))
        mcxt_free_in_block(pointer, block, mcxt_header_read(pointer, block->stamp));
    else
        free_by_other_hint(pointer);
}

MemoryContext GetMemoryChunkContext(void *pointer) {
    MCXT_NOTE_CALLER();
    return mcxt_owner_of(mcxt_locate_quickly(pointer, "GetMemoryChunkContext").block);
}

size_t GetMemoryChunkSpace(void *pointer) {
    MCXT_NOTE_CALLER();
    return mcxt_locate_quickly(pointer, "GetMemoryChunkSpace").space;
}

static MCXT_NOINLINE size_t located_size(void *pointer) {
    return pointer != NULL ? mcxt_locate_quickly(pointer, "GetMemoryChunkUsableSize").size : 0;
}

/* SQLite asks this twice for each chunk. */
MCXT_HOT size_t GetMemoryChunkUsableSize(void *pointer) {
    MCXT_NOTE_CALLER();
    mcxt_block *block;
    uint64_t value = mcxt_value_quickly(pointer, &block);
    /* Where the inline path is closed, a watcher may know better than the header. */
    return MCXT_LIKELY(mcxt_value_is_classed(value) && block->fast->resize_limit != 0)
               ? mcxt_value_size(value)
               : located_size(pointer);
}
