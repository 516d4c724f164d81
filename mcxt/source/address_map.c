#include "mcxt/source/address_map.h"

#include "mcxt/os/copies.h"

static mcxt_block *search_own_maps(const void *address, mcxt_block_test test, void *arg) {
    mcxt_block *block = NULL;
    while ((block = mcxt_registry_find(address, block)) != NULL) {
        if (test == NULL || test(block, arg))
            return block;
    }
    block = mcxt_heap_map_find(address);
    return block != NULL && (test == NULL || test(block, arg)) ? block : NULL;
}

typedef struct block_question {
    const void *address;
    mcxt_block_test test;
    void *arg;
} block_question;

static void *answer_other_copy(void *arg) {
    const block_question *question = arg;
    return search_own_maps(question->address, question->test, question->arg);
}

__attribute__((constructor(101))) static void offer_maps_to_other_copies(void) {
    mcxt_os_join_copies(MCXT_CONTEXT_LIVE, answer_other_copy);
}

mcxt_block *mcxt_block_search(const void *address, mcxt_block_test test, void *arg) {
    mcxt_block *block = search_own_maps(address, test, arg);
    return block != NULL ? block : mcxt_os_ask_copies(&(block_question){address, test, arg});
}

void mcxt_block_remember(const void *address, mcxt_block *block) {
    if (MCXT_UNLIKELY(!mcxt_source_is_own(block->context->source)))
        return;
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
