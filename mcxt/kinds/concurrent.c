/*
 * Concurrent: a context that threads share. It holds no chunks itself. It gives each thread that
 * allocates a lane (see lane.h), counts the lanes' bytes as its own, and deletes them at a reset.
 *
 * Each life of the context, from one reset to the next, has a key. A thread remembers its last few
 * lanes by key, so it finds its own with no lock, and never finds one that has been deleted.
 */
#include "mcxt/kinds/lane.h"
#include "mcxt/layout/late_watcher.h"
#include "mcxt/os/thread.h"
#include "mcxt/source/record_pool.h"

#define REMEMBERED_LANES 4
/* No other kind's class_from has this bit. */
#define KEY_BIT (~(SIZE_MAX >> 1))

typedef struct concurrent_context {
    MemoryContextData base;
    size_t key;
    /* These two are under the lock. */
    mcxt_ring lanes;
    mcxt_ring orphans;
} concurrent_context;

static MCXT_THREAD_LOCAL struct {
    size_t key;
    MemoryContext lane;
} remembered_lanes[REMEMBERED_LANES];

/*
 * These are under the lock. The head of a thread's ring is not thread-local, since after a fork the
 * lanes of the threads that vanished still lead to theirs.
 */
static size_t keys_made;
static mcxt_ring first_ring_heads[64];
static mcxt_record_pool ring_heads = {.record_size = sizeof(mcxt_ring),
                                      .unused = (char *)first_ring_heads,
                                      .unused_size = sizeof first_ring_heads};

static concurrent_context *concurrent_of(MemoryContext context) {
    return (concurrent_context *)(void *)context;
}

#define LANE_AT(place, member) ((mcxt_lane *)(void *)((char *)(place)-offsetof(mcxt_lane, member)))

/*
 * The body may delete the lane. Even when no other thread is using the context, one may be exiting.
 */
#define FOR_LANES(each, context)                                                                   \
    for (mcxt_lane * (each),                                                                       \
         *each##_next = LANE_AT(concurrent_of(context)->lanes.next, in_context);                   \
         &((each) = each##_next)->in_context != &concurrent_of(context)->lanes &&                  \
         (each##_next = LANE_AT((each)->in_context.next, in_context), true);)

/* ---- Finding a thread's lane ---- */

static bool lane_holds_nothing(mcxt_lane *lane) {
    MemoryContext context = mcxt_lane_context(lane);
    return context->methods->is_empty(context);
}

static void leave_all_lanes(void) {
    mcxt_ring *head = mcxt_own_lanes;
    if (head == NULL)
        return;
    memset(remembered_lanes, 0, sizeof remembered_lanes);
    mcxt_last_lane = (mcxt_lane_hint){0};
    mcxt_lock_concurrent();
    while (head->next != head) {
        mcxt_lane *lane = LANE_AT(head->next, in_thread);
        mcxt_lane_abandon(lane);
        if (lane_holds_nothing(lane))
            mcxt_lane_delete(lane);
        else
            mcxt_ring_add(&concurrent_of(mcxt_lane_context(lane)->parent)->orphans,
                          &lane->in_thread);
    }
    mcxt_own_lanes = NULL;
    mcxt_pool_give(&ring_heads, head);
    mcxt_unlock_concurrent();
}

static mcxt_lane *create_lane(MemoryContext context) {
    MemoryContext made =
        mcxt_blocks_create_context(context->methods->lane_methods, context->name, context,
                                   context->source, context->first_block_size, NULL);
    if (made == NULL)
        return NULL;
    made->nofree = context->nofree;
    mcxt_start_kind(made, context->first_block_size, context->init_block_size,
                    context->max_block_size);
    mcxt_lane *lane = (mcxt_lane *)(void *)made;
    mcxt_ring_clear(&lane->in_thread);
    mcxt_ring_add(&concurrent_of(context)->lanes, &lane->in_context);
    return lane;
}

/* The caller holds the lock. */
static mcxt_lane *find_or_make_lane(MemoryContext context) {
    mcxt_thread.refusal = MCXT_REFUSED_BY_SOURCE;
    if (mcxt_own_lanes == NULL) {
        if ((mcxt_own_lanes = mcxt_pool_take(&ring_heads)) == NULL)
            return NULL;
        mcxt_ring_clear(mcxt_own_lanes);
        mcxt_at_thread_exit(MCXT_EXIT_LANES, leave_all_lanes);
    }
    for (mcxt_ring *place = mcxt_own_lanes->next; place != mcxt_own_lanes; place = place->next) {
        if (mcxt_lane_context(LANE_AT(place, in_thread))->parent == context)
            return LANE_AT(place, in_thread);
    }
    mcxt_ring *orphans = &concurrent_of(context)->orphans;
    mcxt_lane *lane =
        orphans->next != orphans ? LANE_AT(orphans->next, in_thread) : create_lane(context);
    if (lane != NULL)
        mcxt_lane_adopt(lane);
    return lane;
}

static MemoryContext own_lane_in(MemoryContext context) {
    size_t key = concurrent_of(context)->key;
    for (size_t at = 0; at < REMEMBERED_LANES; at++) {
        if (remembered_lanes[at].key == key)
            return remembered_lanes[at].lane;
    }
    mcxt_lock_concurrent();
    mcxt_lane *lane = find_or_make_lane(context);
    mcxt_unlock_concurrent();
    if (lane == NULL)
        return NULL;
    memmove(&remembered_lanes[1], &remembered_lanes[0],
            sizeof remembered_lanes - sizeof remembered_lanes[0]);
    remembered_lanes[0].key = key;
    return remembered_lanes[0].lane = mcxt_lane_context(lane);
}

/* ---- Methods ---- */

static void *concurrent_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    MemoryContext lane = own_lane_in(context);
    if (lane == NULL)
        return NULL;
    mcxt_last_lane = (mcxt_lane_hint){&lane->fast, ~concurrent_of(context)->key};
    mcxt_offer_context(lane);
    return lane->methods->alloc(lane, size, alignment, flags);
}

static void *concurrent_resize(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    return chunk->block->context->methods->resize(chunk, size, must_stay);
}

static void concurrent_explain(const char *address, const mcxt_block *block,
                               mcxt_finding *finding) {
    (void)address, (void)block;
    finding->what = MCXT_FOUND_BETWEEN;
}

static void concurrent_start(MemoryContext context) {
    concurrent_context *concurrent = concurrent_of(context);
    mcxt_ring_clear(&concurrent->lanes);
    mcxt_ring_clear(&concurrent->orphans);
    mcxt_lock_concurrent();
    /* Each copy of the library counts from a place of its own. */
    concurrent->key = (++keys_made + (size_t)mcxt_scramble((uintptr_t)&keys_made)) | KEY_BIT;
    context->is_concurrent = true;
    mcxt_budget_share(context);
    mcxt_budget_track_peak(context);
    mcxt_unlock_concurrent();
}

/*
 * Its own ranges stay closed. The key lets the inline path use the thread's lane in their place.
 */
static void concurrent_open_inline_path(MemoryContext context) {
    context->fast.class_from = concurrent_of(context)->key;
    mcxt_lock_concurrent();
    FOR_LANES(lane, context) {
        mcxt_lane_context(lane)->nofree = context->nofree;
        mcxt_reopen_inline_path(mcxt_lane_context(lane));
    }
    mcxt_unlock_concurrent();
}

static void concurrent_before_reset(MemoryContext context, bool deleting) {
    (void)deleting;
    mcxt_lock_concurrent();
    FOR_LANES(lane, context) { mcxt_lane_delete(lane); }
    mcxt_unlock_concurrent();
}

static void concurrent_trim(MemoryContext context, bool thorough) {
    mcxt_lock_concurrent();
    FOR_LANES(lane, context) {
        MemoryContext part = mcxt_lane_context(lane);
        part->methods->trim(part, thorough);
        if (atomic_load(&lane->owner) == NULL && lane_holds_nothing(lane))
            mcxt_lane_delete(lane);
    }
    mcxt_unlock_concurrent();
}

static bool concurrent_is_empty(MemoryContext context) {
    bool is_empty = true;
    mcxt_lock_concurrent();
    FOR_LANES(lane, context) { is_empty = is_empty && lane_holds_nothing(lane); }
    mcxt_unlock_concurrent();
    return is_empty;
}

static mcxt_freed concurrent_count_freed(MemoryContext context) {
    mcxt_freed freed = {0};
    mcxt_lock_concurrent();
    FOR_LANES(lane, context) {
        MemoryContextCounters counters = mcxt_blocks_measure(mcxt_lane_context(lane));
        freed.chunks += counters.freechunks;
        freed.bytes += counters.freespace;
        freed.lane_blocks += counters.nblocks;
    }
    mcxt_unlock_concurrent();
    return freed;
}

static void concurrent_check(MemoryContext context, bool with_source) {
    (void)with_source;
    size_t held = mcxt_own_block(context)->size;
    mcxt_lock_concurrent();
    FOR_LANES(lane, context) {
        MemoryContext part = mcxt_lane_context(lane);
        mcxt_blocks_audit(part);
        if (part->methods->check != NULL)
            part->methods->check(part, false);
        held += mcxt_counted_bytes(part);
    }
    bool adds_up = held == context->held_bytes;
    mcxt_unlock_concurrent();
    if (!adds_up)
        mcxt_damaged_context(context, "its lanes do not add up to its size", context);
}

static bool concurrent_visit_chunks(MemoryContext context, mcxt_chunk_visitor visit, void *arg) {
    if (context->methods->lane_methods->visit_chunks == NULL)
        return false;
    mcxt_lock_concurrent();
    FOR_LANES(lane, context) {
        mcxt_lane_context(lane)->methods->visit_chunks(mcxt_lane_context(lane), visit, arg);
    }
    mcxt_unlock_concurrent();
    return true;
}

/* Its own block holds no chunk, so the functions for large ones refuse every pointer into that. */
const mcxt_methods mcxt_concurrent_methods = {
    .alloc = concurrent_alloc,
    .free = mcxt_large_free,
    .resize = concurrent_resize,
    .find = mcxt_large_find,
    .explain = concurrent_explain,
    .start = concurrent_start,
    .open_inline_path = concurrent_open_inline_path,
    .before_reset = concurrent_before_reset,
    .trim = concurrent_trim,
    .is_empty = concurrent_is_empty,
    .count_freed = concurrent_count_freed,
    .check = concurrent_check,
    .visit_chunks = concurrent_visit_chunks,
    .lane_methods = &mcxt_lane_methods,
    .name = "Concurrent",
    .kind = MCXT_KIND_CONCURRENT,
    .context_size = sizeof(concurrent_context),
    .can_free = true,
};
