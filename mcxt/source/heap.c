#include "mcxt/source/heap.h"

#include "mcxt/os/clock.h"
#include "mcxt/os/lock.h"
#include "mcxt/os/pages.h"
#include "mcxt/source/clean_memory.h"

/*
 * The most that goes to the system at a time, so that other threads do not wait long for the lock.
 */
#define SHRINK_SLICE (16 * MCXT_MB)
/* While the heap grows, the cache may keep this much, or a quarter of what is in use. */
#define CACHE_WHILE_GROWING (4 * MCXT_MB)
#define PERIOD_MS 500
#define LEAST_DECAY_WHILE_BUSY (64 * MCXT_KB)

MCXT_HEAP_STATE static mcxt_free_ranges cache;
MCXT_HEAP_STATE atomic_size_t mcxt_heap_cached_bytes;

/*
 * Ranges merge and split, so they have no age. Instead the least that the cache held during the
 * last two periods is taken as the amount that nobody needed. Only the clock's low bits are kept.
 */
MCXT_HEAP_STATE static atomic_uint period_start;
MCXT_HEAP_STATE static size_t least_this_period;
MCXT_HEAP_STATE static size_t least_last_period;

static void note_cache_size(void) {
    atomic_store_explicit(&mcxt_heap_cached_bytes, cache.bytes, memory_order_relaxed);
    least_this_period = mcxt_min(least_this_period, cache.bytes);
}

size_t mcxt_heap_used_bytes(void) { return mcxt_mapped_bytes() - mcxt_clean.bytes - cache.bytes; }

/* Requests take the lowest range that fits, so the highest is the one least missed. */
static size_t uncache(size_t bytes) {
    size_t done = 0;
    while (done < bytes && cache.root != NULL) {
        mcxt_range *node = mcxt_range_last(cache.root, UINTPTR_MAX, 0);
        size_t size = mcxt_min(node->weight,
                               mcxt_round_up(mcxt_min(bytes - done, SHRINK_SLICE), MCXT_GRANULE));
        uintptr_t start = mcxt_range_end(node) - size;
        mcxt_free_ranges_remove(&cache, node, start, size);
        note_cache_size();
        mcxt_clean_add(start, size);
        done += size;
        mcxt_unlock(MCXT_LOCK_HEAP);
        mcxt_lock(MCXT_LOCK_HEAP);
    }
    return done;
}

static unsigned period_age(unsigned now) {
    return now - atomic_load_explicit(&period_start, memory_order_relaxed);
}

void mcxt_heap_decay(void) {
    if (MCXT_LIKELY(period_age((unsigned)mcxt_os_milliseconds()) < PERIOD_MS))
        return;
    mcxt_lock(MCXT_LOCK_HEAP);
    unsigned now = (unsigned)mcxt_os_milliseconds();
    unsigned age = period_age(now);
    if (age >= PERIOD_MS) {
        /* Any call would have started a new period, so the heap was idle after the first. */
        size_t unused = age >= 3 * PERIOD_MS   ? cache.bytes
                        : age >= 2 * PERIOD_MS ? least_this_period
                                               : mcxt_min(least_this_period, least_last_period);
        /* Threads take blocks in batches, so a busy cache has a little over, which soon serves. */
        if (unused < LEAST_DECAY_WHILE_BUSY && unused < cache.bytes / 8)
            unused = 0;
        least_last_period = least_this_period - mcxt_min(unused, least_this_period);
        least_this_period = cache.bytes;
        atomic_store_explicit(&period_start, now, memory_order_relaxed);
        uncache(unused);
    }
    mcxt_unlock(MCXT_LOCK_HEAP);
}

/* Memory that is cached, but in pieces too small to serve, must not pile up beside the new. */
static void offset_growth(size_t bytes) {
    if (cache.bytes > mcxt_max(CACHE_WHILE_GROWING, mcxt_heap_used_bytes() / 4))
        uncache(bytes);
}

mcxt_heap_range mcxt_heap_take(size_t size, size_t alignment, size_t most) {
    mcxt_heap_range taken = {0};
    mcxt_lock(MCXT_LOCK_HEAP);
    mcxt_range *node = mcxt_free_ranges_find(&cache, size, alignment);
    if (node == NULL) {
        taken.is_zero = true;
        node = mcxt_free_ranges_find(&mcxt_clean, size, alignment);
        node = node != NULL ? node : mcxt_clean_grow(size, alignment);
    }
    size_t padding = node != NULL ? mcxt_padding(node->start, alignment) : 0;
    if (node != NULL && (padding == 0 || mcxt_free_ranges_prepare())) {
        taken.start = (char *)node->start + padding;
        taken.size = most == 1 ? size : size * mcxt_min(most, (node->weight - padding) / size);
        mcxt_free_ranges_remove(taken.is_zero ? &mcxt_clean : &cache, node, (uintptr_t)taken.start,
                                taken.size);
        note_cache_size();
        if (taken.is_zero)
            offset_growth(taken.size);
    }
    mcxt_unlock(MCXT_LOCK_HEAP);
    mcxt_heap_poll();
    return taken;
}

void mcxt_heap_give(char *start, size_t size, size_t cache_limit) {
    mcxt_heap_decay();
    uintptr_t address = (uintptr_t)start;
    mcxt_lock(MCXT_LOCK_HEAP);
    mcxt_prepare_to_free(&address, &size);
    if (size != 0 && cache.bytes + size > cache_limit)
        mcxt_clean_add(address, size);
    else if (size != 0)
        mcxt_free_ranges_add(&cache, address, size);
    note_cache_size();
    mcxt_unlock(MCXT_LOCK_HEAP);
}

static mcxt_range *free_range_at(uintptr_t address, mcxt_free_ranges **set) {
    mcxt_range *node = mcxt_range_starting_at(cache.root, address);
    *set = node != NULL ? &cache : &mcxt_clean;
    return node != NULL ? node : mcxt_range_starting_at(mcxt_clean.root, address);
}

/* Takes the bytes from one address to another, if all are free. */
static bool take_between(uintptr_t from, uintptr_t to) {
    mcxt_free_ranges *set;
    for (uintptr_t at = from; at < to;) {
        const mcxt_range *node = free_range_at(at, &set);
        if (node == NULL)
            return false;
        at = mcxt_range_end(node);
    }
    for (size_t size; from < to; from += size) {
        mcxt_range *node = free_range_at(from, &set);
        size = mcxt_min(node->weight, to - from);
        mcxt_free_ranges_remove(set, node, from, size);
    }
    note_cache_size();
    return true;
}

static bool can_remap(const char *start, size_t old_size, size_t size, size_t alignment) {
    size_t page = mcxt_os_page_size();
    return MCXT_OS_CAN_REMAP && old_size >= MCXT_SMALLEST_REMAPPED && alignment <= page &&
           ((uintptr_t)start | old_size | size) % page == 0;
}

char *mcxt_heap_grow(char *start, size_t old_size, size_t size, size_t alignment) {
    mcxt_lock(MCXT_LOCK_HEAP);
    char *grown = NULL;
    if (size <= UINTPTR_MAX - (uintptr_t)start &&
        take_between((uintptr_t)start + old_size, (uintptr_t)start + size))
        grown = start;
    /* Copying to memory that is already there is cheaper than the faults of new pages. */
    else if (can_remap(start, old_size, size, alignment) &&
             mcxt_range_first(cache.root, 0, size) == NULL &&
             (grown = mcxt_remap_range(start, old_size, size)) != NULL)
        offset_growth(size - old_size);
    mcxt_unlock(MCXT_LOCK_HEAP);
    mcxt_heap_poll();
    return grown;
}

size_t mcxt_heap_shrink_cache(size_t bytes) {
    mcxt_lock(MCXT_LOCK_HEAP);
    size_t done = uncache(cache.bytes - mcxt_min(cache.bytes, bytes));
    mcxt_unlock(MCXT_LOCK_HEAP);
    return done;
}

bool mcxt_heap_give_up_all(void) {
    mcxt_lock(MCXT_LOCK_HEAP);
    size_t mapped = mcxt_mapped_bytes();
    size_t uncached = uncache(cache.bytes);
    mcxt_clean_unmap_all();
    bool gave_any = uncached != 0 || mcxt_mapped_bytes() != mapped;
    mcxt_unlock(MCXT_LOCK_HEAP);
    return gave_any;
}
