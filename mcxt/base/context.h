/* A context, and the methods by which its kind places chunks. */
#ifndef MCXT_BASE_CONTEXT_H
#define MCXT_BASE_CONTEXT_H

#include "mcxt/base/header.h"

/** An internal flag, for the malloc face: an invalid size gives NULL too. */
#define MCXT_ALLOC_QUIET 0x100

typedef void *(*mcxt_alloc_function)(MemoryContext context, size_t size, int flags);

/** Slots that were freed and are still in the context's blocks, with their headers. */
typedef struct mcxt_freed {
    size_t chunks;
    size_t bytes;
} mcxt_freed;

/*
 * Who checks what, when allocating:
 *
 *   flags    The entry points refuse unknown ones, and act on ZERO and NOFREE. A method only passes
 *            flags down.
 *   size     Nobody, on a fast path: a size that is too large is too large for it. The method sends
 *            such a size to mcxt_large_alloc, which checks it against HUGE before any rounding.
 *   failure  The cold function that finds memory out returns mcxt_out_of_memory, which raises the
 *            error or gives NULL under NO_OOM. So nothing need follow a call to a method.
 *
 * The other methods get slots whose headers have been verified, and can't fail. Large chunks belong
 * to the block manager, and never reach them.
 */
typedef struct mcxt_methods {
    MemoryContextKind kind;
    const char *name;
    /** The size of the kind's context structure, which starts with MemoryContextData. */
    size_t context_size;
    /** The type that the inline path writes into headers. */
    mcxt_chunk_type chunk_type;

    /** Sets up the kind's own fields, for a new context and again after a reset. */
    void (*start)(MemoryContext context);
    /** Opens the size ranges in which the inline path does just what alloc would do. */
    void (*open_fast_path)(MemoryContext context);

    /** Returns a slot aligned to 8, or to 64 if it is a buffer. */
    mcxt_alloc_function alloc;
    /** The same, aligned to 16. */
    mcxt_alloc_function alloc16;
    /** Returns a slot that is never freed. The alignment is a valid one. */
    void *(*alloc_nofree)(MemoryContext context, size_t size, size_t alignment, int flags);
    /** Makes the current block one with this much room. Returns false if memory is out. */
    bool (*make_room)(MemoryContext context, size_t bytes);

    void (*free)(char *slot, mcxt_tag tag, mcxt_block *block);
    size_t (*usable_size)(const char *slot, mcxt_tag tag, const mcxt_block *block);
    /** May be NULL. Grows a slot where it lies, to less than a buffer, if that is cheap. */
    bool (*extend)(char *slot, mcxt_tag tag, mcxt_block *block, size_t size);

    /** Counts freed slots. Damage to the kind's own structures is fatal. */
    mcxt_freed (*audit)(MemoryContext context);
} mcxt_methods;

/** The sizes of chunk that the checking variant's own fast path takes; see mcxt_fast_state. */
typedef struct mcxt_quick_ranges {
    size_t class_from;
    size_t class_count;
    size_t bump_count; /* these two start at 0 */
    size_t nofree_count;
} mcxt_quick_ranges;

/** What the debug hooks keep about a context. */
typedef struct mcxt_context_debug {
    mcxt_quick_ranges quick;
    char *oldest_freed; /* the quarantine of slots */
    char *newest_freed;
    mcxt_freed quarantined;
    uint64_t serial;
    uint64_t first_release; /* the serial number of its first block in quarantine, or 0 */
    uint64_t reset_event;
    uint32_t oldest_space; /* the bytes of oldest_freed's slot */
    bool deleting;
    void *tool;
    const mcxt_block *home; /* so that a leak search finds it */
} mcxt_context_debug;

#define MCXT_CONTEXT_LIVE UINT32_C(0x6d637874)

typedef struct MemoryContextData {
    mcxt_fast_state fast;
    /* Where a request goes when the inline path declines it; see entry/mode.c. */
    mcxt_alloc_function alloc;
    mcxt_alloc_function alloc16;
    const mcxt_methods *methods;
    uint32_t magic;
    bool dirty; /* a reset has more to do than rewind the keeper */
    bool nofree;
    bool is_top;
    bool owns_identifier;

    MemoryContext parent;
    MemoryContext first_child;
    MemoryContext next_sibling;
    MemoryContext previous_sibling;
    MemoryContextCallback *callbacks;
    MemoryContext outer_callback; /* while a callback runs: the context of the enclosing one */
    const char *name;
    const char *identifier;
    uint64_t resets;

    struct mcxt_source *source;
    mcxt_block *blocks;
    mcxt_block *current; /* the block that the cursor is in, or NULL */
    mcxt_block *keeper;  /* the block that survives a reset; a Slab has none */
    char *keeper_used;   /* how far old headers may reach in it */
    uint32_t init_block_size;
    uint32_t max_block_size;
    uint32_t chunk_limit; /* larger slots get blocks of their own */
    uint32_t chunk_size;  /* a Slab's only size, or 0 */
    uint32_t slot_size;   /* that size with its red zones */
    uint32_t failure_plan;

    size_t held_bytes;
    size_t large_bytes;   /* in blocks that are outside the doubling */
    size_t counted_bytes; /* held, less what the quarantine accounts for */
    size_t peak_bytes;
    MemoryContext meter;  /* the nearest context, from this one up, that sums its subtree */
    size_t subtree_bytes; /* in a meter */
    size_t limit;
#if MCXT_CHECKING
    mcxt_context_debug debug;
#endif
} MemoryContextData;

/** The block that the context's own structure lies in. */
static inline mcxt_block *mcxt_home_block(MemoryContext context) {
    return (mcxt_block *)(void *)context - 1;
}

/** Where carving has got to in one of the context's blocks. */
static inline char *mcxt_block_top(const mcxt_block *block) {
    return block == block->context->current ? block->context->fast.cursor : block->top;
}

/** The uncarved bytes of the current block. */
static inline size_t mcxt_room(const MemoryContextData *context) {
    return (uintptr_t)context->fast.end - (uintptr_t)context->fast.cursor;
}

/** The bytes that a verified slot can hold. */
static inline size_t mcxt_slot_usable_size(const char *slot, mcxt_tag tag,
                                           const mcxt_block *block) {
    if (mcxt_tag_type(tag) == MCXT_CHUNK_LARGE)
        return (size_t)(block->top - slot);
    return block->context->methods->usable_size(slot, tag, block);
}

/** The context after this one in a walk of root's subtree, parents first; NULL at the end. */
static inline MemoryContext mcxt_next_in_subtree(MemoryContext context, MemoryContext root) {
    if (context->first_child != NULL)
        return context->first_child;
    while (context != root && context->next_sibling == NULL)
        context = context->parent;
    return context == root ? NULL : context->next_sibling;
}

#define MCXT_FOR_SUBTREE(each, root)                                                               \
    for (MemoryContext each = (root); (each) != NULL; (each) = mcxt_next_in_subtree(each, root))

#define MCXT_FOR_BLOCKS(each, context)                                                             \
    for (mcxt_block * (each) = (context)->blocks; (each) != NULL; (each) = (each)->next)

/** Writes the names from the root down to the context, joined by slashes. */
void mcxt_path_write(mcxt_path *path, const MemoryContextData *context);

static inline const char *mcxt_path_text(const mcxt_path *path) {
    return path->text + path->path_at;
}

static inline const char *mcxt_path_name(const mcxt_path *path) {
    return path->text + path->name_at;
}

#endif
