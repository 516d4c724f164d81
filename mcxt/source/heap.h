/*
 * The library's own heap: ranges of bytes, for any thread. A freed range waits in the process's
 * cache, where it merges with its neighbours and serves any size. What stays unused there for about
 * a second goes back to the system. There is no background thread: calls to the heap look at the
 * clock.
 *
 * Sizes and addresses are multiples of MCXT_GRANULE.
 */
#ifndef MCXT_SOURCE_HEAP_H
#define MCXT_SOURCE_HEAP_H

#include "mcxt/source/heap_map.h"

/** Below this size, copying is cheaper than remapping. */
#define MCXT_SMALLEST_REMAPPED MCXT_MB

typedef struct mcxt_heap_range {
    char *start; /* NULL if the system refused */
    size_t size;
    bool is_zero;
} mcxt_heap_range;

/** Takes from 1 to `most` adjacent pieces of a size: as many as the range that it finds holds. */
mcxt_heap_range mcxt_heap_take(size_t size, size_t alignment, size_t most);

/** Frees a range. If that would make the cache larger than the limit, it goes to the system. */
void mcxt_heap_give(char *start, size_t size, size_t cache_limit);

/** Grows a range where it lies, or by remapping it. Returns its start, or NULL for no change. */
char *mcxt_heap_grow(char *start, size_t old_size, size_t size, size_t alignment);

/** Gives cached memory to the system until at most this much is left. Returns how much went. */
size_t mcxt_heap_shrink_cache(size_t bytes);

/** After the system has refused memory: gives it all that is free. False if there was none. */
bool mcxt_heap_give_up_all(void);

/** The bytes in the process's cache. */
extern MCXT_HIDDEN atomic_size_t mcxt_heap_cached_bytes;

/** Gives the system what has been unused for long enough. */
void mcxt_heap_decay(void);

/** The same, but quicker when the cache is empty. */
static inline void mcxt_heap_poll(void) {
    if (atomic_load_explicit(&mcxt_heap_cached_bytes, memory_order_relaxed) != 0)
        mcxt_heap_decay();
}

/** The bytes that are neither cached nor clean. The caller holds the heap's lock. */
size_t mcxt_heap_used_bytes(void);

#endif
