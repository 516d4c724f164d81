#include "mcxt/source/address_map.h"

#include "mcxt/os/copies.h"
#include "mcxt/os/lock.h"

static mcxt_block *find_in_registry(const void *address, const mcxt_block *inner) {
    if (!mcxt_registry_was_used())
        return NULL;
    mcxt_lock(MCXT_LOCK_REGISTRY);
    mcxt_block *block = mcxt_registry_find(address, inner);
    mcxt_unlock(MCXT_LOCK_REGISTRY);
    return block;
}

/* The test runs with no lock held, since it may call a context's methods. */
static mcxt_block *search_own_maps(const void *address, mcxt_block_test test, void *arg) {
    mcxt_block *block = NULL;
    while ((block = find_in_registry(address, block)) != NULL) {
        if (test == NULL || test(block, arg))
            return block;
    }
    mcxt_lock(MCXT_LOCK_HEAP);
    block = mcxt_heap_map_find(address);
    mcxt_unlock(MCXT_LOCK_HEAP);
    return block != NULL && (test == NULL || test(block, arg)) ? block : NULL;
}

/* Another thread may be deleting the context, or making a new one in its place. */
static MemoryContext live_owner(const mcxt_block *block) {
    MemoryContext context = block != NULL ? MCXT_READ_ONCE(block->context) : NULL;
    if (context == NULL || context->magic != MCXT_CONTEXT_LIVE)
        return NULL;
    const mcxt_methods *methods = MCXT_READ_ONCE(context->methods);
    if ((uintptr_t)context->methods_seal - (uintptr_t)methods != 1)
        return NULL;
    return methods->is_lane ? context->parent : context;
}

/* While both locks are held, no block goes back to its source or to the system. */
static MemoryContext owner_in_own_maps(const void *address) {
    MemoryContext owner = NULL;
    mcxt_lock(MCXT_LOCK_HEAP);
    mcxt_lock(MCXT_LOCK_REGISTRY);
    for (mcxt_block *block = NULL; owner == NULL && (block = mcxt_registry_find(address, block));)
        owner = live_owner(block);
    if (owner == NULL)
        owner = live_owner(mcxt_heap_map_find(address));
    mcxt_unlock(MCXT_LOCK_REGISTRY);
    mcxt_unlock(MCXT_LOCK_HEAP);
    return owner;
}

typedef struct block_question {
    const void *address;
    bool wants_owner;
    mcxt_block_test test;
    void *arg;
} block_question;

static void *answer_other_copy(void *arg) {
    const block_question *question = arg;
    if (question->wants_owner)
        return owner_in_own_maps(question->address);
    return search_own_maps(question->address, question->test, question->arg);
}

__attribute__((constructor(101))) static void offer_maps_to_other_copies(void) {
    mcxt_os_join_copies(MCXT_CONTEXT_LIVE, answer_other_copy);
}

mcxt_block *mcxt_block_search(const void *address, mcxt_block_test test, void *arg) {
    mcxt_block *block = search_own_maps(address, test, arg);
    return block != NULL ? block : mcxt_os_ask_copies(&(block_question){address, false, test, arg});
}

MemoryContext GetPointerContext(const void *address) {
    MemoryContext owner = owner_in_own_maps(address);
    return owner != NULL ? owner : mcxt_os_ask_copies(&(block_question){address, true, NULL, NULL});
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
