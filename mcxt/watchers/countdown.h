/*
 * How a sampler gets to see a few requests of an inline path that counts nothing.
 *
 * A request *trips*, and so comes to the sampler, if its bytes cover a random point (see
 * sampling/chance.h). The inline path has two ways to serve one, and each has a countdown:
 *
 *   It carves.   The end of the room at the cursor is moved up to the next point.
 *   It pops.     Every chunk that is popped was pushed once, so the bytes are counted at the push.
 *                The inline pfree is given a state of its own, whose list_room runs out at the next
 *                point. That chunk gets a link that the inline path refuses and the kinds accept.
 *
 * While the context's fields are bent like this, it is *armed*. It is disarmed around each call to
 * its kind, which therefore puts every chunk just where it would have.
 */
#ifndef MCXT_WATCHERS_COUNTDOWN_H
#define MCXT_WATCHERS_COUNTDOWN_H

#include "mcxt/sampling/chance.h"
#include "mcxt/sampling/samples.h"

/** What the sampler keeps for one context. */
typedef struct mcxt_sampler {
    mcxt_fast_state
        for_frees; /* what the inline pfree and repalloc use in place of the context's */
    /* A free whose header's value is below this needs no disarming; see sampler_chunks.c. */
    uint64_t plain_values;
    void (*plain_free)(void *pointer, mcxt_block *block, uint64_t value);
    /* If not, the inline path is closed, and each request is drawn for by itself. */
    bool counts_down;
    bool is_armed;
    size_t gap; /* between points */
    size_t until_carve;
    size_t until_push;
    /* While it is armed. */
    char *true_end;
    char *armed_cursor;
    ptrdiff_t lent_room;
    mcxt_sample_list samples;
} mcxt_sampler;

/** For a context that has a sampler, and is not armed. */
static inline void mcxt_arm(MemoryContext context) {
    mcxt_sampler *sampler = context->sampler;
    mcxt_fast_state *fast = &context->fast;
    if (!sampler->counts_down)
        return;
    sampler->is_armed = true;
    sampler->true_end = fast->end;
    sampler->armed_cursor = fast->cursor;
    if (sampler->until_carve < mcxt_room(context))
        fast->end = fast->cursor + sampler->until_carve;
    ptrdiff_t lent =
        fast->list_room > 0 ? (ptrdiff_t)mcxt_min((size_t)fast->list_room, sampler->until_push) : 0;
    sampler->for_frees.freelists = fast->freelists;
    sampler->for_frees.list_room = sampler->lent_room = lent;
    fast->list_room -= lent;
}

/** For any context. Returns whether it was armed. */
static inline bool mcxt_disarm(MemoryContext context) {
    mcxt_sampler *sampler = context->sampler;
    if (sampler == NULL || !sampler->is_armed)
        return false;
    sampler->is_armed = false;
    sampler->plain_values = 0;
    sampler->until_carve -= (uintptr_t)context->fast.cursor - (uintptr_t)sampler->armed_cursor;
    sampler->until_push -= (size_t)(sampler->lent_room - sampler->for_frees.list_room);
    context->fast.end = sampler->true_end;
    context->fast.list_room += sampler->for_frees.list_room;
    sampler->for_frees.list_room = 0;
    return true;
}

static inline void mcxt_arm_if(MemoryContext context, bool was_armed) {
    if (MCXT_UNLIKELY(was_armed))
        mcxt_arm(context);
}

/** The bytes that a request counts as: those that the inline path would take for it. */
static inline size_t mcxt_request_bytes(size_t size, size_t alignment, int flags) {
    if ((flags & MCXT_ALLOC_NOFREE) || size >= MCXT_BUFFER_SIZE)
        return MCXT_ROUND8(mcxt_max(size, 1));
    return mcxt_value_stride(mcxt_value_for(size, alignment));
}

/* The rest are for a context that has a sampler, and is not armed. */

/** Starts the countdown of pushes anew, also for the chunks that are on freelists already. */
void mcxt_countdown_restart_pushes(MemoryContext context);

/** Starts both countdowns anew. */
static inline void mcxt_countdown_restart(MemoryContext context, size_t gap) {
    context->sampler->gap = gap;
    context->sampler->until_carve = mcxt_draw_distance(gap);
    mcxt_countdown_restart_pushes(context);
}

/** Counts a request that is about to go to the kind. Returns true if it trips. */
bool mcxt_countdown_request(MemoryContext context, size_t size, size_t alignment, int flags);

/** Counts a chunk with a classed value that the kind has just freed, if that has pushed it. */
void mcxt_countdown_freed(MemoryContext context, char *chunk, uint64_t value);

/**
 * How many bytes a cursor's slice may have before a point. A slice has its own, to be fair to all.
 */
static inline size_t mcxt_countdown_slice(MemoryContext context) {
    return mcxt_draw_distance(context->sampler->gap);
}

/**
 * The next request starts with the bytes that a slice had left, which may have ended at a point.
 */
static inline void mcxt_countdown_after_slice(MemoryContext context, size_t left, bool at_point) {
    context->sampler->until_carve = left + (at_point ? 0 : mcxt_countdown_slice(context));
}

#endif
