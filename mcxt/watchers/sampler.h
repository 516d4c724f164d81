/*
 * The sampler: the watcher that picks allocations for the heap profile, and to be guarded.
 *
 * One countdown serves both (see countdown.h). It trips as often as the keener of the two needs,
 * and each then keeps a share of the requests that trip: the profile by their bytes, and the guard
 * by their number.
 *
 * A guarded chunk is also allocated from the kind, and that *twin* lies unused. So limits,
 * statistics and the places of other chunks are the same as with no guard.
 */
#ifndef MCXT_WATCHERS_SAMPLER_H
#define MCXT_WATCHERS_SAMPLER_H

#include "mcxt/sampling/guard.h"
#include "mcxt/source/source.h"
#include "mcxt/watchers/countdown.h"

typedef struct mcxt_sampling_rates {
    atomic_size_t profile; /* as the public functions take them */
    atomic_size_t guard;
    atomic_size_t gap; /* of the countdowns */
} mcxt_sampling_rates;

extern MCXT_HIDDEN mcxt_sampling_rates mcxt_rates;

/** Sets the profile's rate or the guard's. What a rate other than 0 needs has been prepared. */
void mcxt_set_sampling_rate(atomic_size_t *which, size_t rate);

/** The gap between points that a rate of the profile stands for. */
static inline size_t mcxt_profile_gap(size_t rate) { return rate != 0 ? rate - 1 : MCXT_NEVER; }

/** A mcxt_list_finder. */
mcxt_sample_list *mcxt_samples_of(MemoryContext context);

/** The address that stands for this one in a context's blocks: for a guarded chunk, its twin's. */
static inline const void *mcxt_unguarded(MemoryContext context, const void *address) {
    const mcxt_guard_slot *slot = context->sampler != NULL ? mcxt_guard_at(address) : NULL;
    return slot != NULL && slot->block.context == context ? slot->sample->chunk.pointer : address;
}

/** Puts its methods in a copy of the table behind it. */
void mcxt_sampler_watch(mcxt_methods *methods);

/** Makes this thread draw anew for the next context that it starts. */
void mcxt_forget_keepers_countdown(void);

/* Among sampler.c, sampler_chunks.c and waiting.c. */

/** A program may drop a buffer without a word, and its samples would then never end. */
static inline bool mcxt_may_be_sampled(MemoryContext context) {
    return !context->is_concurrent && !context->source->is_buffer;
}

/** Gives such a context a sampler, unless memory is out. Its first point is this far off. */
void mcxt_sampler_attach(MemoryContext context, size_t gap, size_t until_point);

/* As layout/late_watcher.h has them. */
void mcxt_sampler_join(MemoryContext context);
void mcxt_sampler_started(MemoryContext context);

/** The caller holds the lock on samples. */
void mcxt_make_waiting_tables(void);

void mcxt_sampler_watch_chunks(mcxt_methods *methods);

/** For a context that is not armed, after the rates have changed. It may then have no sampler. */
void mcxt_sampler_follow_rates(MemoryContext context);

static inline const mcxt_methods *mcxt_behind_sampler(MemoryContext context) {
    return mcxt_methods_behind(context->methods, MCXT_WATCHER_SAMPLER);
}

/**
 * In a method: where the program's part of the stack begins, some frames past the method's caller.
 */
#define MCXT_PROGRAM_FRAMES(skipped)                                                               \
    (MCXT_CHECKING ? (mcxt_trace_start){mcxt_thread.caller, 0}                                     \
                   : (mcxt_trace_start){__builtin_return_address(0), skipped})

#endif
