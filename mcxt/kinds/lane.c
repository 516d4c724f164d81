#include "mcxt/kinds/lane.h"

#include "mcxt/base/probe.h"
#include "mcxt/source/address_map.h"

/* In place of a first chunk: the queue is closed. */
#define CLOSED_QUEUE ((char *)1)

MCXT_THREAD_LOCAL mcxt_ring *mcxt_own_lanes;

static mcxt_lane *lane_of(MemoryContext context) { return (mcxt_lane *)(void *)context; }

/* Only this thread can make the answer change, unless it is an orphan, and then it is no. */
static bool is_own_lane(MemoryContext context) {
    mcxt_ring *owner = atomic_load_explicit(&lane_of(context)->owner, memory_order_relaxed);
    return owner == mcxt_own_lanes && owner != NULL;
}

/* A queued chunk looks freed, so that a second free is refused. */
static void flip_queued(char *chunk, mcxt_block *block) {
    if (block->is_large)
        block->is_queued = !block->is_queued;
    else
        mcxt_header_set_freed(chunk);
}

static inline void free_as_owner(char *chunk, mcxt_block *block, uint64_t value) {
    if (MCXT_UNLIKELY(!mcxt_value_is_classed(value) ||
                      !mcxt_fast_free(&block->context->fast, chunk, value)))
        mcxt_allocset_methods.free(chunk, block, value);
}

static inline mcxt_block *queued_block(MemoryContext context, const char *chunk) {
    mcxt_block *block = mcxt_block_of(context, chunk);
    if (MCXT_UNLIKELY(block == NULL))
        mcxt_damaged_context(context, "a freelist leads out of its context", chunk);
    return block;
}

static void free_queued(MemoryContext context, char *first) {
    for (char *chunk = first, *next; chunk != NULL; chunk = next) {
        next = mcxt_freelist_next(context, chunk);
        __builtin_prefetch(next, 1);
        mcxt_block *block = queued_block(context, chunk);
        flip_queued(chunk, block);
        uint64_t value = mcxt_value_before(chunk, block);
        if (MCXT_LIKELY(mcxt_value_is_classed(value) &&
                        mcxt_fast_free(&context->fast, chunk, value)))
            continue;
        if (MCXT_UNLIKELY(!block->is_large && !mcxt_value_is_valid(value)))
            mcxt_damaged_context(context, "a chunk on a freelist has a corrupt header", chunk);
        mcxt_allocset_methods.free(chunk, block, value);
    }
}

/* For the owner, or for any thread once the others are done with the context. */
static void empty_queue(MemoryContext context) {
    mcxt_lane *lane = lane_of(context);
    if ((uintptr_t)atomic_load_explicit(&lane->queue, memory_order_relaxed) >
        (uintptr_t)CLOSED_QUEUE) {
        MCXT_PROBE_YIELD();
        free_queued(context, atomic_exchange_explicit(&lane->queue, NULL, memory_order_acquire));
    }
}

/* Returns false if the queue is closed. After a push, the lane may be gone at any moment. */
static inline bool push_on_queue(mcxt_lane *lane, char *chunk) {
    char *first = atomic_load_explicit(&lane->queue, memory_order_relaxed);
    do {
        if (MCXT_UNLIKELY(first == CLOSED_QUEUE))
            return false;
        mcxt_link_write(chunk, first);
        MCXT_PROBE_YIELD();
    } while (!atomic_compare_exchange_weak_explicit(&lane->queue, &first, chunk,
                                                    memory_order_release, memory_order_relaxed));
    return true;
}

static MCXT_NOINLINE void free_in_orphan(mcxt_lane *lane, char *chunk) {
    MemoryContext context = mcxt_lane_context(lane);
    mcxt_lock_concurrent();
    /* Another thread may have adopted it meanwhile. */
    if (!push_on_queue(lane, chunk)) {
        mcxt_link_write(chunk, NULL);
        free_queued(context, chunk);
        /* The debug watcher, which has called this method, will go on to use the lane. */
        if (!(context->methods->watchers & MCXT_WATCHER_DEBUG) &&
            mcxt_allocset_has_only_free_space(context))
            mcxt_lane_delete(lane);
    }
    mcxt_unlock_concurrent();
}

static MCXT_NOINLINE void free_from_afar(char *chunk, mcxt_block *block, uint64_t value) {
    if (MCXT_UNLIKELY(!mcxt_value_is_valid(value)) &&
        !mcxt_large_find(&(mcxt_chunk){.pointer = chunk, .block = block})) {
        mcxt_free_by_search(chunk);
        return;
    }
    mcxt_lane *lane = lane_of(block->context);
    flip_queued(chunk, block);
    if (MCXT_UNLIKELY(!push_on_queue(lane, chunk)))
        free_in_orphan(lane, chunk);
}

static MCXT_HOT void lane_free(void *pointer, mcxt_block *block, uint64_t value) {
    if (MCXT_LIKELY(is_own_lane(block->context)))
        free_as_owner(pointer, block, value);
    else
        free_from_afar(pointer, block, value);
}

static void *lane_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    empty_queue(context);
    return mcxt_allocset_methods.alloc(context, size, alignment, flags);
}

/* The end that a chunk no longer needs becomes a chunk of its own, which can then be queued. */
static MCXT_COLD void *shrink_from_afar(const mcxt_chunk *chunk, size_t size) {
    mcxt_block *block = chunk->block;
    if (block->is_large)
        return mcxt_large_resize(chunk, size, true);
    uint64_t value = mcxt_exact_value(size, chunk->alignment);
    char *tail = chunk->pointer + mcxt_value_stride(value);
    size_t spare = chunk->space - mcxt_value_stride(value);
    mcxt_header_write(chunk->pointer, block->stamp,
                      value | (spare == 8 ? MCXT_VALUE_SPARE_WORD : 0));
    if (spare > 8) {
        value = mcxt_exact_value(spare - MCXT_HEADER_SIZE, 8);
        free_from_afar(mcxt_header_write(tail, block->stamp, value), block, value);
    }
    return chunk->pointer;
}

/* Another thread can't give a chunk more room where it lies. */
static void *lane_resize(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    if (is_own_lane(chunk->block->context))
        return mcxt_allocset_methods.resize(chunk, size, must_stay);
    uint64_t value = mcxt_value_before(chunk->pointer, chunk->block);
    if (mcxt_value_is_classed(value) &&
        (must_stay || (size < MCXT_BUFFER_SIZE && mcxt_keeps_class(value, size))))
        return mcxt_header_write(chunk->pointer, chunk->block->stamp, value - chunk->size + size);
    if (size == chunk->size)
        return chunk->pointer;
    return must_stay ? shrink_from_afar(chunk, size) : NULL;
}

/* Other threads only add to the front of the queue, so its owner may search it. */
static bool is_in_queue(MemoryContext context, const char *address) {
    const char *chunk = atomic_load(&lane_of(context)->queue);
    for (; (uintptr_t)chunk > (uintptr_t)CLOSED_QUEUE; chunk = mcxt_freelist_next(context, chunk)) {
        const mcxt_block *block = queued_block(context, chunk);
        if (!block->is_large &&
            mcxt_within(address, chunk - MCXT_HEADER_SIZE,
                        mcxt_value_stride(mcxt_header_read_freed(chunk, block->stamp))))
            return true;
    }
    return false;
}

/* A header that says its chunk was freed proves nothing, since a nofree chunk may cover it now. */
static void lane_explain(const char *address, const mcxt_block *block, mcxt_finding *finding) {
    bool is_own = is_own_lane(block->context);
    if (mcxt_is_queued(block) || (is_own && is_in_queue(block->context, address)))
        finding->what = MCXT_FOUND_FREED;
    else if (!is_own)
        finding->what = MCXT_FOUND_UNKNOWN;
    else
        mcxt_allocset_methods.explain(address, block, finding);
}

static void lane_start(MemoryContext context) { mcxt_allocset_methods.start(context); }

static void lane_trim(MemoryContext context, bool thorough) {
    empty_queue(context);
    mcxt_allocset_methods.trim(context, thorough);
}

static bool lane_is_empty(MemoryContext context) {
    lane_trim(context, false);
    return mcxt_allocset_has_only_free_space(context);
}

/* It leaves the queue as it is, since to empty that might change the size of the context. */
static mcxt_freed lane_count_freed(MemoryContext context) {
    mcxt_freed freed = mcxt_allocset_methods.count_freed(context);
    const char *chunk = atomic_load(&lane_of(context)->queue);
    for (; (uintptr_t)chunk > (uintptr_t)CLOSED_QUEUE; chunk = mcxt_freelist_next(context, chunk)) {
        const mcxt_block *block = queued_block(context, chunk);
        freed.chunks++;
        freed.bytes += block->is_large
                           ? block->size
                           : mcxt_value_stride(mcxt_header_read_freed(chunk, block->stamp));
    }
    return freed;
}

void mcxt_lane_adopt(mcxt_lane *lane) {
    mcxt_ring_remove(&lane->in_thread);
    mcxt_ring_add(mcxt_own_lanes, &lane->in_thread);
    atomic_store_explicit(&lane->owner, mcxt_own_lanes, memory_order_relaxed);
    atomic_store(&lane->queue, NULL);
}

void mcxt_lane_abandon(mcxt_lane *lane) {
    MemoryContext context = mcxt_lane_context(lane);
    mcxt_ring_remove(&lane->in_thread);
    atomic_store_explicit(&lane->owner, NULL, memory_order_relaxed);
    free_queued(context, atomic_exchange(&lane->queue, CLOSED_QUEUE));
    /* With its freelists closed, a block goes back as soon as its last chunk is freed. */
    context->methods->trim(context, false);
}

void mcxt_lane_delete(mcxt_lane *lane) {
    mcxt_ring_remove(&lane->in_context);
    mcxt_ring_remove(&lane->in_thread);
    mcxt_blocks_destroy_in_full(mcxt_lane_context(lane));
}

const mcxt_methods mcxt_lane_methods = {
    .alloc = lane_alloc,
    .free = lane_free,
    .resize = lane_resize,
    .find = mcxt_find_by_header,
    .explain = lane_explain,
    .start = lane_start,
    .open_inline_path = mcxt_open_classed_path,
    .trim = lane_trim,
    .is_empty = lane_is_empty,
    .count_freed = lane_count_freed,
    .name = "Concurrent",
    .kind = MCXT_KIND_CONCURRENT,
    .context_size = sizeof(mcxt_lane),
    .kind_part_size = sizeof(mcxt_block_space),
    .bitmap_count = 1,
    .has_keeper = true,
    .can_free = true,
    .is_lane = true,
};
