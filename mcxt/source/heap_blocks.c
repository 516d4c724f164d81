#include "mcxt/source/heap_blocks.h"

#include "mcxt/os/lock.h"
#include "mcxt/os/pages.h"
#include "mcxt/os/thread.h"
#include "mcxt/source/clean_memory.h"
#include "mcxt/source/record_pool.h"

/* Small blocks come from the heap several at a time, up to this much. */
#define LARGEST_BATCHED (8 * MCXT_KB)
#define BATCH_SIZE (32 * MCXT_KB)
/* From this size, used memory is zeroed by the system, which spares what is never touched. */
#define DISCARD_TO_ZERO_FROM (4 * MCXT_MB)

_Static_assert(sizeof(mcxt_thread_cache) <= MCXT_GRANULE, "a thread's cache takes one granule");

MCXT_THREAD_LOCAL mcxt_thread_cache *mcxt_own_cache;
static MCXT_THREAD_LOCAL size_t own_cache_limit = SIZE_MAX;

/* These two are under the heap's lock. */
MCXT_HEAP_STATE static mcxt_thread_cache *all_thread_caches;
MCXT_HEAP_STATE static mcxt_record_pool apart_headers = {.record_size = sizeof(mcxt_block)};

/* The thread's limit is shared between its own cache and the process's. */
static size_t thread_share(void) { return mcxt_min(own_cache_limit / 2, MCXT_THREAD_CACHE_SIZE); }

static size_t process_share(void) { return own_cache_limit - thread_share(); }

static mcxt_block *take_apart_header(void) {
    mcxt_thread_cache *cache = mcxt_own_cache;
    if (cache != NULL && cache->spare_header != NULL) {
        mcxt_block *spare = cache->spare_header;
        cache->spare_header = NULL;
        return spare;
    }
    mcxt_lock(MCXT_LOCK_HEAP);
    mcxt_block *block = mcxt_pool_take(&apart_headers);
    mcxt_unlock(MCXT_LOCK_HEAP);
    return block;
}

static void give_apart_header(mcxt_block *block) {
    mcxt_thread_cache *cache = mcxt_own_cache;
    if (cache != NULL && cache->spare_header == NULL) {
        cache->spare_header = block;
        return;
    }
    mcxt_lock(MCXT_LOCK_HEAP);
    mcxt_pool_give(&apart_headers, block);
    mcxt_unlock(MCXT_LOCK_HEAP);
}

/* Turns a block back into a plain range. */
static inline mcxt_heap_range dissolve_block(mcxt_block *block) {
    mcxt_heap_range range = {.start = mcxt_block_memory(block),
                             .size = mcxt_granules(block->size) * MCXT_GRANULE};
    mcxt_heap_map_remove(block);
    if (block->is_apart)
        give_apart_header(block);
    return range;
}

static void give_range(mcxt_heap_range range) {
    if (range.size != 0)
        mcxt_heap_give(range.start, range.size, process_share());
}

/* Blocks that were taken together and freed in order go back as one range. Returns their size. */
static size_t give_list(mcxt_block *block) {
    size_t bytes = 0;
    mcxt_heap_range run = {0};
    for (mcxt_block *next; block != NULL; block = next) {
        next = block->next;
        mcxt_heap_range range = dissolve_block(block);
        if (range.start + range.size == run.start) {
            run.start = range.start;
        } else if ((uintptr_t)range.start != (uintptr_t)run.start + run.size) {
            give_range(run);
            run = (mcxt_heap_range){.start = range.start};
        }
        run.size += range.size;
        bytes += range.size;
    }
    give_range(run);
    return bytes;
}

/* Returns the bytes that it held. */
static size_t empty_thread_cache(void) {
    mcxt_thread_cache *cache = mcxt_own_cache;
    size_t bytes = cache != NULL ? mcxt_thread_cache_bytes(cache) : 0;
    if (bytes == 0)
        return 0;
    atomic_store_explicit(&cache->bytes, 0, memory_order_relaxed);
    for (size_t granules = 1, left = bytes; left != 0; granules++) {
        for (int is_apart = 0; is_apart < 2; is_apart++) {
            if (cache->lists[is_apart][granules] != NULL)
                left -= give_list(cache->lists[is_apart][granules]);
            cache->lists[is_apart][granules] = NULL;
        }
    }
    return bytes;
}

static void destroy_thread_cache(void) {
    mcxt_thread_cache *cache = mcxt_own_cache;
    if (cache == NULL)
        return;
    empty_thread_cache();
    mcxt_own_cache = NULL;
    if (cache->spare_header != NULL)
        give_apart_header(cache->spare_header);
    mcxt_lock(MCXT_LOCK_HEAP);
    *cache->link = cache->next;
    if (cache->next != NULL)
        cache->next->link = cache->link;
    mcxt_unlock(MCXT_LOCK_HEAP);
    give_range((mcxt_heap_range){.start = (char *)cache, .size = MCXT_GRANULE});
}

/* A thread that can't have one does without. */
static void ensure_thread_cache(void) {
    if (MCXT_LIKELY(mcxt_own_cache != NULL) || own_cache_limit == 0)
        return;
    mcxt_thread_cache *cache = (void *)mcxt_heap_take(MCXT_GRANULE, MCXT_GRANULE, 1).start;
    if (cache == NULL)
        return;
    memset(cache, 0, sizeof *cache);
    cache->limit = thread_share();
    mcxt_lock(MCXT_LOCK_HEAP);
    cache->next = all_thread_caches;
    cache->link = &all_thread_caches;
    if (cache->next != NULL)
        cache->next->link = &cache->next;
    all_thread_caches = cache;
    mcxt_unlock(MCXT_LOCK_HEAP);
    mcxt_own_cache = cache;
    mcxt_at_thread_exit(MCXT_EXIT_CACHE, destroy_thread_cache);
}

bool mcxt_heap_give_up_caches(void) {
    bool had_blocks = empty_thread_cache() != 0;
    return mcxt_heap_give_up_all() || had_blocks;
}

static mcxt_heap_range take_range(size_t size, size_t alignment, size_t most) {
    mcxt_heap_range range = mcxt_heap_take(size, alignment, most);
    if (MCXT_UNLIKELY(range.start == NULL) && mcxt_heap_give_up_caches())
        range = mcxt_heap_take(size, alignment, 1);
    return range;
}

static mcxt_block *make_block(mcxt_block *block, size_t size, bool is_apart) {
    block->context = NULL;
    block->stamp = 0;
    block->size = size;
    block->is_apart = is_apart;
    block->has_idle_context = false;
    mcxt_heap_map_add(block);
    return block;
}

mcxt_block *mcxt_heap_block_take(size_t size) {
    ensure_thread_cache();
    mcxt_thread_cache *cache = mcxt_own_cache;
    size_t space = mcxt_granules(size) * MCXT_GRANULE;
    size_t most = 1;
    if (cache != NULL && size == space && size <= LARGEST_BATCHED)
        most += mcxt_min(BATCH_SIZE - size, cache->limit - mcxt_thread_cache_bytes(cache)) / size;
    mcxt_heap_range range = take_range(space, MCXT_GRANULE, most);
    if (range.start == NULL)
        return NULL;
    /* From the last down, so that they are used in the order of their addresses. */
    for (char *extra = range.start + range.size - space; extra != range.start; extra -= space)
        mcxt_thread_cache_keep(make_block((mcxt_block *)(void *)extra, size, false));
    return make_block((mcxt_block *)(void *)range.start, size, false);
}

/* A block that may be remapped is made of whole pages. */
static size_t large_unit(size_t size) {
    return size >= MCXT_SMALLEST_REMAPPED ? mcxt_os_page_size() : MCXT_GRANULE;
}

size_t mcxt_heap_large_size(size_t chunk_size) {
    return mcxt_round_up(mcxt_max(chunk_size, 1), large_unit(chunk_size));
}

mcxt_block *mcxt_heap_large_take(size_t size, size_t alignment, bool zeroed) {
    mcxt_block *block = mcxt_thread_cache_take(size, true);
    if (block != NULL && mcxt_padding((uintptr_t)block->start, alignment) != 0) {
        mcxt_thread_cache_keep(block);
        block = NULL;
    }
    mcxt_heap_range range = {0};
    if (block == NULL) {
        range = take_range(size, mcxt_max(alignment, large_unit(size)), 1);
        if (range.start == NULL)
            return NULL;
        block = take_apart_header();
        if (block == NULL && (!mcxt_heap_give_up_caches() || !(block = take_apart_header()))) {
            give_range(range);
            return NULL;
        }
        block->start = range.start;
        make_block(block, size, true);
    }
    if (zeroed && !range.is_zero &&
        !(size >= DISCARD_TO_ZERO_FROM && mcxt_os_discard(block->start, size)))
        memset(block->start, 0, size);
    return block;
}

/* As realloc would. A limit thus counts only the new size, where a move by repalloc counts both. */
static char *copy_to_new_range(const mcxt_block *block, size_t size, size_t alignment) {
    char *start = take_range(size, mcxt_max(alignment, large_unit(size)), 1).start;
    /* The caches have been given up by now, which may have made room to remap it. */
    if (start == NULL)
        return mcxt_heap_grow(block->start, block->size, size, alignment);
    memcpy(start, block->start, (size_t)(block->top - block->start));
    give_range((mcxt_heap_range){.start = block->start, .size = block->size});
    return start;
}

bool mcxt_heap_large_resize(mcxt_block *block, size_t size, size_t alignment) {
    mcxt_heap_map_remove(block);
    char *start = block->start;
    if (size < block->size)
        give_range((mcxt_heap_range){.start = start + size, .size = block->size - size});
    else if ((start = mcxt_heap_grow(start, block->size, size, alignment)) == NULL)
        start = copy_to_new_range(block, size, alignment);
    if (start != NULL) {
        block->start = start;
        block->size = size;
    }
    mcxt_heap_map_add(block);
    return start != NULL;
}

void mcxt_heap_block_give(mcxt_block *block) {
    if (block->size <= mcxt_min(thread_share(), MCXT_THREAD_CACHE_BLOCK)) {
        ensure_thread_cache();
        if (mcxt_thread_cache_keep(block))
            return;
        empty_thread_cache();
        if (mcxt_thread_cache_keep(block))
            return;
    }
    give_range(dissolve_block(block));
}

size_t mcxt_heap_set_cache_limit(size_t bytes) {
    size_t old = own_cache_limit;
    own_cache_limit = bytes;
    mcxt_thread_cache *cache = mcxt_own_cache;
    if (cache != NULL) {
        cache->limit = thread_share();
        if (mcxt_thread_cache_bytes(cache) > cache->limit)
            empty_thread_cache();
    }
    return old;
}

size_t MemoryContextSetCacheLimit(size_t bytes) {
    size_t old = mcxt_heap_set_cache_limit(bytes);
    mcxt_heap_shrink_cache(process_share());
    return old;
}

size_t MemoryContextTrimCache(void) {
    size_t limit = own_cache_limit;
    own_cache_limit = 0;
    size_t bytes = empty_thread_cache();
    own_cache_limit = limit;
    return bytes + mcxt_heap_shrink_cache(0);
}

MemoryProcessTotals mcxt_heap_totals(void) {
    mcxt_lock(MCXT_LOCK_HEAP);
    size_t in_threads = 0;
    size_t used = mcxt_heap_used_bytes();
    for (mcxt_thread_cache *cache = all_thread_caches; cache != NULL; cache = cache->next) {
        in_threads += mcxt_thread_cache_bytes(cache);
        used -= MCXT_GRANULE;
    }
    MemoryProcessTotals totals = {.mapped = mcxt_mapped_bytes(),
                                  .in_contexts = used - mcxt_min(used, in_threads),
                                  .cached = atomic_load(&mcxt_heap_cached_bytes) + in_threads};
    mcxt_unlock(MCXT_LOCK_HEAP);
    return totals;
}
