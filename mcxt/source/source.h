/*
 * Where blocks come from: the library's own heap, malloc, a user's functions, or a buffer. A block
 * is in the address map from when it is taken until it is given back.
 */
#ifndef MCXT_SOURCE_SOURCE_H
#define MCXT_SOURCE_SOURCE_H

#include "mcxt/layout/context.h"
#include "mcxt/source/heap_blocks.h"

/** How a copy of the library takes back its blocks, for the other copies in the process. */
typedef struct mcxt_giving {
    void (*give)(struct mcxt_source *source, mcxt_block *block);
    void (*return_borrowed)(mcxt_block *block);
} mcxt_giving;

extern MCXT_HIDDEN const mcxt_giving mcxt_own_giving;

typedef struct mcxt_source {
    MemoryBlockSource supply; /* not used by the heap */
    atomic_size_t users;      /* 0 in the two sources that are never destroyed */
    uint32_t largest_block;   /* that contexts should grow to */
    bool is_buffer;
    const mcxt_giving *giving; /* of the copy of the library whose map has its blocks */
    MCXT_DEBUG_STATE(mcxt_source_debug)
} mcxt_source;

extern MCXT_HIDDEN mcxt_source mcxt_heap_source;
extern MCXT_HIDDEN mcxt_source mcxt_malloc_source;

/** The source of a context that has no parent and names none. */
mcxt_source *mcxt_default_source(void);

/** Makes the source that the options name, with one user. NULL if its memory is refused. */
mcxt_source *mcxt_source_create(const MemoryContextOptions *options);
/** Only a source's own copy of the library may take blocks from it. Any may give them back. */
static inline bool mcxt_source_is_own(const mcxt_source *source) {
    return source->giving == &mcxt_own_giving;
}

/** Makes a source, with one user, that draws on the supply of another copy's. NULL if refused. */
mcxt_source *mcxt_source_adopt(const mcxt_source *other);

/** Frees a source that has no block out. */
void mcxt_source_destroy(mcxt_source *source);

static inline bool mcxt_source_is_counted(mcxt_source *source) {
    return atomic_load_explicit(&source->users, memory_order_relaxed) != 0;
}

static inline void mcxt_source_add_user(mcxt_source *source) {
    if (MCXT_UNLIKELY(mcxt_source_is_counted(source)))
        atomic_fetch_add(&source->users, 1);
}

/** Returns true if that was the last user. */
static inline bool mcxt_source_drop_user(mcxt_source *source) {
    return MCXT_UNLIKELY(mcxt_source_is_counted(source)) &&
           atomic_fetch_sub(&source->users, 1) == 1;
}

/** Returns a block of this size, a multiple of 16, with no context; or NULL. */
mcxt_block *mcxt_source_take(mcxt_source *source, size_t size);

/** The same, but only if the thread has one at hand. */
static inline mcxt_block *mcxt_source_take_cached(const mcxt_source *source, size_t size) {
    return MCXT_LIKELY(source == &mcxt_heap_source) ? mcxt_thread_cache_take(size, false) : NULL;
}

/** The size of the large block for a chunk. The alignment is at least ALIGNOF_BUFFER. */
size_t mcxt_source_large_size(const mcxt_source *source, size_t chunk_size, size_t alignment);

/** Returns the large block for a chunk, with no context and with its start set; or NULL. */
mcxt_block *mcxt_source_take_large(mcxt_source *source, size_t chunk_size, size_t alignment,
                                   bool zeroed);

/**
 * Resizes a large block for a new size of chunk, and keeps the chunk's bytes as far as top. The
 * block and its start may move. Returns NULL, with no change, if the source can't.
 */
mcxt_block *mcxt_source_resize_large(mcxt_source *source, mcxt_block *block, size_t chunk_size,
                                     size_t alignment);

/** The part of mcxt_source_give that is not inline. */
void mcxt_source_give_slowly(mcxt_source *source, mcxt_block *block);

static inline void mcxt_source_give(mcxt_source *source, mcxt_block *block) {
    block->context = NULL;
    block->stamp = 0;
    if (MCXT_UNLIKELY(source != &mcxt_heap_source || !mcxt_thread_cache_keep(block)))
        mcxt_source_give_slowly(source, block);
}

/** Makes a block, with no context, of the program's memory. NULL if the address map can't grow. */
mcxt_block *mcxt_source_borrow(void *memory, size_t size);

/** Ends that. */
void mcxt_source_return_borrowed(mcxt_block *block);

/** Sets supply to one that carves up the buffer. Returns false if the buffer is too small. */
bool mcxt_buffer_supply(void *buffer, size_t size, MemoryBlockSource *supply);

/** Whether a chunk at this address could be on a freelist, whose links have only 48 bits. */
static inline bool mcxt_address_is_usable(const void *start, size_t size) {
    uint64_t bits = (uintptr_t)start | ((uint64_t)(uintptr_t)start + size);
    return (bits & MCXT_LINK_CHECK & ~(uint64_t)7) == 0;
}

/** For the malloc source, which can often skip the zeroing. */
void *mcxt_malloc_zeroed(size_t size);

#endif
