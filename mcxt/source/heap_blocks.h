/*
 * Blocks from the library's own heap. Each thread keeps a few small ones, which it takes and gives
 * with no lock. They stay in the address map meanwhile, with no context.
 *
 * A large block's header lies apart from its memory. So its chunk starts on a granule, a buffer of
 * a round size wastes nothing, and pages that the program does not touch are never touched.
 */
#ifndef MCXT_SOURCE_HEAP_BLOCKS_H
#define MCXT_SOURCE_HEAP_BLOCKS_H

#include "mcxt/source/heap.h"

/** The largest block that a thread keeps, and the most that it keeps in all. */
#define MCXT_THREAD_CACHE_BLOCK (48 * MCXT_KB)
#define MCXT_THREAD_CACHE_SIZE (128 * MCXT_KB)

typedef struct mcxt_thread_cache {
    atomic_size_t bytes; /* only its thread writes this; any may read it */
    size_t limit;
    mcxt_block *spare_header;       /* for the next large block; or NULL */
    struct mcxt_thread_cache *next; /* in the list of every thread's */
    struct mcxt_thread_cache **link;
    /* By whether the header lies apart, and then by size in granules. */
    mcxt_block *lists[2][MCXT_THREAD_CACHE_BLOCK / MCXT_GRANULE + 1];
} mcxt_thread_cache;

/** NULL until the thread first uses the heap. */
extern MCXT_HIDDEN MCXT_THREAD_LOCAL mcxt_thread_cache *mcxt_own_cache;

static inline size_t mcxt_granules(size_t size) { return (size + MCXT_GRANULE - 1) / MCXT_GRANULE; }

static inline size_t mcxt_thread_cache_bytes(mcxt_thread_cache *cache) {
    return atomic_load_explicit(&cache->bytes, memory_order_relaxed);
}

/** The block of just this size that the thread's cache would give next, or NULL. */
static inline mcxt_block *mcxt_thread_cache_peek(size_t size, bool is_apart) {
    mcxt_thread_cache *cache = mcxt_own_cache;
    if (MCXT_UNLIKELY(cache == NULL || size > MCXT_THREAD_CACHE_BLOCK))
        return NULL;
    mcxt_block *block = cache->lists[is_apart][mcxt_granules(size)];
    return MCXT_LIKELY(block != NULL && block->size == size) ? block : NULL;
}

/** Takes that block. */
static inline mcxt_block *mcxt_thread_cache_remove(mcxt_block *block, bool is_apart) {
    mcxt_thread_cache *cache = mcxt_own_cache;
    size_t granules = mcxt_granules(block->size);
    cache->lists[is_apart][granules] = block->next;
    atomic_store_explicit(&cache->bytes, mcxt_thread_cache_bytes(cache) - granules * MCXT_GRANULE,
                          memory_order_relaxed);
    return block;
}

static inline mcxt_block *mcxt_thread_cache_take(size_t size, bool is_apart) {
    mcxt_block *block = mcxt_thread_cache_peek(size, is_apart);
    return MCXT_LIKELY(block != NULL) ? mcxt_thread_cache_remove(block, is_apart) : NULL;
}

/** Keeps a block in the thread's cache, if there is room. */
static inline bool mcxt_thread_cache_keep(mcxt_block *block) {
    mcxt_thread_cache *cache = mcxt_own_cache;
    if (MCXT_UNLIKELY(cache == NULL || block->size > MCXT_THREAD_CACHE_BLOCK))
        return false;
    size_t bytes = mcxt_thread_cache_bytes(cache) + mcxt_granules(block->size) * MCXT_GRANULE;
    if (MCXT_UNLIKELY(bytes > cache->limit))
        return false;
    mcxt_block **list = &cache->lists[block->is_apart][mcxt_granules(block->size)];
    block->next = *list;
    *list = block;
    atomic_store_explicit(&cache->bytes, bytes, memory_order_relaxed);
    return true;
}

/** Returns a block of this size, whose header is at its start; or NULL. */
mcxt_block *mcxt_heap_block_take(size_t size);

/** The size of the large block for a chunk. */
size_t mcxt_heap_large_size(size_t chunk_size);

/** Returns a large block of such a size, with its start set and aligned; or NULL. */
mcxt_block *mcxt_heap_large_take(size_t size, size_t alignment, bool zeroed);

/** Resizes a large block, whose start may move. Returns false for no change. */
bool mcxt_heap_large_resize(mcxt_block *block, size_t size, size_t alignment);

void mcxt_heap_block_give(mcxt_block *block);

/** After the system has refused memory: gives it all that is free. False if there was none. */
bool mcxt_heap_give_up_caches(void);

/** Sets the most that may be cached of what this thread frees. Returns the old limit. */
size_t mcxt_heap_set_cache_limit(size_t bytes);

/** The bytes that are mapped, in blocks that are in use, and cached. */
MemoryProcessTotals mcxt_heap_totals(void);

#endif
