#include "mcxt/source/address_map.h"

mcxt_block *mcxt_block_search(const void *address, mcxt_block_test test, void *arg) {
    mcxt_block *block = NULL;
    while ((block = mcxt_registry_find(address, block)) != NULL) {
        if (test == NULL || test(block, arg))
            return block;
    }
    block = mcxt_heap_map_find(address);
    return block != NULL && (test == NULL || test(block, arg)) ? block : NULL;
}

void mcxt_block_remember(const void *address, mcxt_block *block) {
    if (block->context->source == &mcxt_heap_source && !mcxt_is_borrowed(block))
        mcxt_heap_map_fill(block);
    else
        mcxt_registry_remember(address, block);
}

static bool belongs_to(mcxt_block *block, void *context) { return block->context == context; }

mcxt_block *mcxt_block_of_slowly(MemoryContext context, const void *address) {
    mcxt_block *block = context->source == &mcxt_heap_source ? mcxt_heap_map_hint(address) : NULL;
    if (MCXT_LIKELY(block != NULL && block->context == context))
        return block;
    block = mcxt_registry_hint(address);
    if (block != NULL && block->context == context)
        return block;
    block = mcxt_block_search(address, belongs_to, context);
    if (block != NULL)
        mcxt_block_remember(address, block);
    return block;
}
