/* A context. */
#ifndef MCXT_LAYOUT_CONTEXT_H
#define MCXT_LAYOUT_CONTEXT_H

#include "mcxt/layout/header.h"
#include "mcxt/layout/methods.h"

/**
 * A live context's magic. Its low half differs between copies of the library that lay memory out
 * differently, so that each takes only the contexts that it can work on.
 */
#define MCXT_CONTEXT_LIVE                                                                          \
    (UINT32_C(0x6d630000) |                                                                        \
     (uint16_t)(((MCXT_VERSION_MAJOR * 29 + MCXT_VERSION_MINOR) * 29 + MCXT_VERSION_PATCH) * 8 +   \
                MCXT_VARIANT_NUMBER))

/** What a context knows of its callbacks without following their links; see tree/callbacks.c. */
typedef struct mcxt_callback_list {
    uint32_t length;
    uint32_t checksum;
    struct mcxt_pointer_set *records; /* NULL while there are few */
} mcxt_callback_list;

typedef struct MemoryContextData {
    mcxt_fast_state fast;
    uint32_t magic;
    bool dirty; /* a reset has more to do than rewind the keeper */
    bool nofree;
    bool is_top;
    bool owns_identifier;
    mcxt_block *blocks;
    mcxt_block *current; /* the block that the cursor is in, or NULL */
    mcxt_block *keeper;  /* the block that survives a reset, or NULL */
    uint64_t resets;     /* and rewinds */

    MemoryContext first_child;
    MemoryContext next_sibling;
    MemoryContext previous_sibling;
    MemoryContextCallback *callbacks;
    MemoryContext outer_callback; /* while a callback runs: the context of the enclosing one */

    /* Other threads read these in a lane, so they lie away from what changes often. */
    const mcxt_methods *methods;
    const char *methods_seal; /* see mcxt_context_is_sealed */
    MemoryContext parent;
    struct mcxt_source *source;
    struct mcxt_sampler *sampler; /* see watchers/sampler.h; usually NULL */
    const char *name;
    const char *identifier;
    uint32_t first_block_size;
    uint32_t init_block_size;
    uint32_t max_block_size;
    uint32_t max_block_option; /* as it was asked for */
    uint32_t chunk_size;       /* a Slab's only size, or 0 */
    uint32_t failure_plan;     /* see watchers/failure.c */
    uint32_t callback_count;   /* at least how many were registered since any earlier value */
    bool is_concurrent;        /* any thread may link and unlink its children, under a lock */
    bool counts_under_lock;    /* it is such a context, or has had one below it */
    bool tracks_peak;
    bool borrows_keeper; /* that block is the program's memory, and not the source's */

    /* See blocks/budget.h. */
    size_t held_bytes;
    size_t large_bytes;  /* the part of them that is in large blocks */
    size_t exempt_bytes; /* the part that does not count, since a watcher keeps it from reuse */
    size_t peak_bytes;
    MemoryContext accountant; /* the nearest ancestor, or this context, that sums its subtree */
    size_t subtree_bytes;     /* in an accountant */
    size_t limit;
    MemoryContextLimitCallback limit_callback; /* only an accountant has one */
    void *limit_callback_arg;
    mcxt_callback_list callback_list;
    MCXT_DEBUG_STATE(mcxt_context_debug)
} MemoryContextData;

#define MCXT_METHODS_SEAL(methods, is_live) ((const char *)(methods) + ((is_live) ? 1 : 2))

/** For a live context. */
static inline void mcxt_set_methods(MemoryContext context, const mcxt_methods *methods) {
    context->methods = methods;
    context->methods_seal = MCXT_METHODS_SEAL(methods, true);
}

/**
 * Whether the context's methods may be called. In a buffer that was dropped, a block's header may
 * survive while the program writes over the context that it names.
 */
static inline bool mcxt_context_is_sealed(const MemoryContextData *context) {
    return (uintptr_t)context->methods_seal - (uintptr_t)context->methods ==
           (context->magic == MCXT_CONTEXT_LIVE ? 1 : 2);
}

/** The block that the context's own structure lies in. */
static inline mcxt_block *mcxt_own_block(MemoryContext context) {
    return (mcxt_block *)(void *)context - 1;
}

/** The context that the program knows: for a lane, the one that it is a part of. */
static inline MemoryContext mcxt_public_context(MemoryContext context) {
    return MCXT_UNLIKELY(context->methods->is_lane) ? context->parent : context;
}

static inline MemoryContext mcxt_owner_of(const mcxt_block *block) {
    return mcxt_public_context(block->context);
}

/** Whether a context's block is memory that the program lent it. */
static inline bool mcxt_is_borrowed(const mcxt_block *block) {
    return block->context->borrows_keeper && block == block->context->keeper;
}

/** The end of a block's carved part. In an AllocSet's block with free space, the block's end. */
static inline char *mcxt_block_top(const mcxt_block *block) {
    const MemoryContextData *context = block->context;
    return block == context->current && context->fast.cursor > block->top ? context->fast.cursor
                                                                          : block->top;
}

/** The bytes from the cursor to its end. */
static inline size_t mcxt_room(const MemoryContextData *context) {
    return (uintptr_t)context->fast.end - (uintptr_t)context->fast.cursor;
}

/** Calls a table's free method. */
static inline void mcxt_call_free(const mcxt_methods *methods, void *pointer, mcxt_block *block) {
    methods->free(pointer, block, mcxt_value_before(pointer, block));
}

/** Makes the inline path decline every request. */
static inline void mcxt_close_inline_path(MemoryContext context) {
    context->fast.class_count = 0;
    context->fast.bump_limit = 0;
    context->fast.nofree_limit = 0;
    context->fast.resize_limit = 0;
    context->fast.class_from = 0;
}

/** Follows a change to the context's methods or settings. */
static inline void mcxt_reopen_inline_path(MemoryContext context) {
    mcxt_close_inline_path(context);
    context->methods->open_inline_path(context);
}

/** The context after this one's subtree in a walk of root's, parents first; NULL at the end. */
static inline MemoryContext mcxt_next_after_subtree(MemoryContext context, MemoryContext root) {
    while (context != root && context->next_sibling == NULL)
        context = context->parent;
    return context == root ? NULL : context->next_sibling;
}

/** The context after this one in such a walk. */
static inline MemoryContext mcxt_next_in_subtree(MemoryContext context, MemoryContext root) {
    return context->first_child != NULL ? context->first_child
                                        : mcxt_next_after_subtree(context, root);
}

#define MCXT_FOR_SUBTREE(each, root)                                                               \
    for (MemoryContext each = (root); (each) != NULL; (each) = mcxt_next_in_subtree(each, root))

#define MCXT_FOR_BLOCKS(each, context)                                                             \
    for (mcxt_block * (each) = (context)->blocks; (each) != NULL; (each) = (each)->next)

#endif
