/* The sampler's comings and goings, and its methods for whole contexts. */
#include "mcxt/watchers/sampler.h"

#include "mcxt/base/probe.h"
#include "mcxt/layout/late_watcher.h"
#include "mcxt/layout/mark.h"
#include "mcxt/layout/thread.h"
#include "mcxt/os/lock.h"
#include "mcxt/sampling/site_table.h"
#include "mcxt/source/record_pool.h"
#include "mcxt/watchers/watchers.h"

#define SPARE_BITS 6

mcxt_sampling_rates mcxt_rates = {.gap = MCXT_NEVER};

/* A record has its cache lines to itself. */
MCXT_HEAP_STATE static mcxt_record_pool sampler_pool = {.record_size =
                                                            (sizeof(mcxt_sampler) + 63) / 64 * 64};

/* Threads that make a context for each call keep one record each here, to stay off the lock. */
MCXT_HEAP_STATE static struct {
    _Alignas(64) _Atomic(mcxt_sampler *) sampler;
} spare_samplers[1 << SPARE_BITS];

static mcxt_sampler *swap_spare_sampler(mcxt_sampler *sampler) {
    size_t index = (size_t)(mcxt_scramble((uintptr_t)&mcxt_thread) >> (64 - SPARE_BITS));
    return atomic_exchange(&spare_samplers[index].sampler, sampler);
}

static mcxt_sampler *take_sampler(void) {
    mcxt_sampler *sampler = swap_spare_sampler(NULL);
    if (sampler == NULL) {
        mcxt_lock(MCXT_LOCK_SAMPLES);
        sampler = mcxt_pool_take(&sampler_pool);
        mcxt_unlock(MCXT_LOCK_SAMPLES);
    }
    return sampler;
}

static void give_sampler(mcxt_sampler *sampler) {
    if ((sampler = swap_spare_sampler(sampler)) == NULL)
        return;
    mcxt_lock(MCXT_LOCK_SAMPLES);
    mcxt_pool_give(&sampler_pool, sampler);
    mcxt_unlock(MCXT_LOCK_SAMPLES);
}

/* ---- Coming and going ---- */

/*
 * Other threads may be reading these words of a lane, to free its chunks. The old values serve them
 * as well as the new, since a chunk that is sampled can reach them only after this.
 */
__attribute__((no_sanitize("thread"))) static MCXT_NOINLINE void
publish_sampler(MemoryContext context, mcxt_sampler *sampler, const mcxt_methods *methods) {
    /* As mcxt_set_methods does, which ThreadSanitizer would watch. */
    context->sampler = sampler;
    context->methods = methods;
    context->methods_seal = MCXT_METHODS_SEAL(methods, true);
}

static void direct_frees(MemoryContext context, mcxt_fast_state *state) {
    MCXT_FOR_BLOCKS(block, context) { block->fast = state; }
}

void mcxt_sampler_attach(MemoryContext context, size_t gap, size_t until_point) {
    mcxt_sampler *sampler = take_sampler();
    if (sampler == NULL)
        return;
    const mcxt_methods *behind = context->methods;
    *sampler = (mcxt_sampler){.plain_free = behind->free,
                              .counts_down = !MCXT_CHECKING && !behind->is_lane,
                              .gap = gap,
                              .until_carve = until_point};
    const mcxt_methods *methods = mcxt_methods_and(behind, MCXT_WATCHER_SAMPLER);
    if (behind->is_lane) {
        /* A search of the registry would take a table without its seal for a dropped context's. */
        mcxt_lock(MCXT_LOCK_REGISTRY);
        publish_sampler(context, sampler, methods);
        mcxt_unlock(MCXT_LOCK_REGISTRY);
        mcxt_samples_add_lane(&sampler->samples, context->parent);
    } else {
        context->sampler = sampler;
        mcxt_set_methods(context, methods);
    }
    if (sampler->counts_down)
        direct_frees(context, &sampler->for_frees);
    /* A quick reset would pass it by. */
    context->dirty = true;
    mcxt_countdown_restart_pushes(context);
    mcxt_reopen_inline_path(context);
    mcxt_arm(context);
}

/* It has no samples, and is not armed. */
static void sampler_leave(MemoryContext context) {
    mcxt_sampler *sampler = context->sampler;
    if (context->methods->is_lane)
        mcxt_samples_remove_lane(&sampler->samples);
    if (sampler->counts_down)
        direct_frees(context, &context->fast);
    context->sampler = NULL;
    mcxt_set_methods(context, mcxt_behind_sampler(context));
    give_sampler(sampler);
}

void mcxt_sampler_follow_rates(MemoryContext context) {
    size_t gap = atomic_load(&mcxt_rates.gap);
    /* Another thread may be in a lane's sampler at any time. */
    bool leaves =
        gap == MCXT_NEVER && !context->methods->is_lane && context->sampler->samples.newest == NULL;
    if (gap == context->sampler->gap && !leaves)
        return;
    mcxt_countdown_restart(context, gap);
    if (leaves)
        sampler_leave(context);
    mcxt_reopen_inline_path(context);
}

mcxt_sample_list *mcxt_samples_of(MemoryContext context) {
    return context->sampler != NULL ? &context->sampler->samples : NULL;
}

static void renew_sample_path(mcxt_sample *sample) {
    mcxt_path path;
    mcxt_path_write(&path, sample->context);
    if (sample->guard != NULL)
        sample->guard->path = path;
    mcxt_site *old = sample->site;
    mcxt_site *site = old != NULL ? mcxt_site_hold(old->frames, old->depth, &path) : NULL;
    if (site != NULL) {
        old->holders--;
        sample->site = site;
    }
}

static void sampler_moved(MemoryContext root) {
    bool locked = mcxt_lock_concurrent_if(root->counts_under_lock);
    mcxt_lock(MCXT_LOCK_SAMPLES);
    mcxt_samples_visit(root, mcxt_samples_of, renew_sample_path);
    mcxt_unlock(MCXT_LOCK_SAMPLES);
    mcxt_unlock_concurrent_if(locked);
}

static void sampler_explain_released(const char *address, const mcxt_block *block,
                                     mcxt_finding *finding) {
    const mcxt_guard_slot *slot = mcxt_guard_of_block(block);
    if (slot != NULL)
        mcxt_guard_explain(slot, address, finding);
}

void mcxt_set_sampling_rate(atomic_size_t *which, size_t rate) {
    static const mcxt_late_watcher sampler = {mcxt_sampler_join, mcxt_sampler_started,
                                              sampler_moved, sampler_explain_released};
    mcxt_lock(MCXT_LOCK_SAMPLES);
    mcxt_make_waiting_tables();
    atomic_store(which, rate);
    size_t gap = mcxt_profile_gap(atomic_load(&mcxt_rates.profile));
    /* A tool sees every chunk already, and would not see a guarded one. */
    size_t guard = MCXT_HAS_TOOL ? 0 : atomic_load(&mcxt_rates.guard);
    /* Even the smallest requests, of 8 bytes, must trip as often as they are to be guarded. */
    if (guard != 0)
        gap = mcxt_min(gap, 8 * mcxt_min(guard - 1, SIZE_MAX / 16));
    atomic_store(&mcxt_rates.gap, gap);
    if (gap != MCXT_NEVER)
        atomic_store(&mcxt_the_late_watcher, &sampler);
    atomic_store(&mcxt_late_watcher_is_on, gap != MCXT_NEVER);
    mcxt_unlock(MCXT_LOCK_SAMPLES);
}

/* ---- Methods ---- */

/* Ends the samples that lie after a position; or for NULL, all. */
static MCXT_NOINLINE void end_samples(MemoryContext context, const mcxt_position *position,
                                      mcxt_guard_state fate, mcxt_trace_start start) {
    mcxt_trace trace;
    trace.depth = 0;
    for (mcxt_sample *sample;
         (sample = context->sampler->samples.newest) != NULL &&
         (position == NULL || mcxt_lies_after(context, position, sample->chunk.pointer));) {
        mcxt_guard_slot *slot = sample->guard;
        mcxt_sample_remove(sample);
        if (slot != NULL && trace.depth == 0)
            mcxt_trace_take(&trace, start, MCXT_GUARD_FRAMES);
        if (slot != NULL)
            mcxt_guard_release(slot, fate, &trace);
    }
}

/* The next life is likely to resemble this one. The answer must not depend on where points lay. */
static bool had_better_wait(MemoryContext context) {
    const mcxt_block *keeper = context->keeper;
    return keeper != NULL && context->blocks == keeper && context->fast.freelists == NULL &&
           keeper->size < context->sampler->gap / 4;
}

static void sampler_before_reset(MemoryContext context, bool deleting) {
    const mcxt_methods *behind = mcxt_behind_sampler(context);
    mcxt_disarm(context);
    if (context->sampler->samples.newest != NULL)
        end_samples(context, NULL,
                    behind->is_lane ? MCXT_GUARD_GONE
                    : deleting      ? MCXT_GUARD_DELETED
                                    : MCXT_GUARD_RESET,
                    MCXT_PROGRAM_FRAMES(1));
    if (deleting || (!MCXT_CHECKING && had_better_wait(context)))
        sampler_leave(context);
    if (behind->before_reset != NULL)
        behind->before_reset(context, deleting);
}

/* This ends a reset. A sampler joins a new context only once that has been started. */
static void sampler_start(MemoryContext context) {
    mcxt_behind_sampler(context)->start(context);
    context->dirty = true;
    mcxt_sampler_follow_rates(context);
    if (context->sampler != NULL)
        mcxt_arm(context);
}

static void sampler_rewind(MemoryContext context, mcxt_position *position) {
    bool was_armed = mcxt_disarm(context);
    if (context->sampler->samples.newest != NULL)
        end_samples(context, position, MCXT_GUARD_REWOUND, MCXT_PROGRAM_FRAMES(1));
    mcxt_behind_sampler(context)->rewind(context, position);
    mcxt_arm_if(context, was_armed);
}

static void sampler_open_inline_path(MemoryContext context) {
    mcxt_sampler *sampler = context->sampler;
    if (sampler->counts_down || sampler->gap == MCXT_NEVER)
        mcxt_behind_sampler(context)->open_inline_path(context);
    /* A chunk may change its size within its class unseen, but not grow at the cursor. */
    sampler->for_frees.resize_limit = context->fast.resize_limit;
    context->fast.resize_limit = 0;
}

static void sampler_block_taken(mcxt_block *block) {
    block->fast = &block->context->sampler->for_frees;
}

static void sampler_trim(MemoryContext context, bool thorough) {
    bool was_armed = mcxt_disarm(context);
    mcxt_behind_sampler(context)->trim(context, thorough);
    mcxt_arm_if(context, was_armed);
}

static bool sampler_is_empty(MemoryContext context) {
    bool was_armed = mcxt_disarm(context);
    bool is_empty = mcxt_behind_sampler(context)->is_empty(context);
    mcxt_arm_if(context, was_armed);
    return is_empty;
}

static mcxt_freed sampler_count_freed(MemoryContext context) {
    bool was_armed = mcxt_disarm(context);
    mcxt_freed freed = mcxt_behind_sampler(context)->count_freed(context);
    mcxt_arm_if(context, was_armed);
    return freed;
}

void mcxt_sampler_watch(mcxt_methods *methods) {
    if (methods->lane_methods != NULL)
        return;
    mcxt_sampler_watch_chunks(methods);
    methods->start = sampler_start;
    methods->before_reset = sampler_before_reset;
    methods->open_inline_path = sampler_open_inline_path;
    if (methods->rewind != NULL)
        methods->rewind = sampler_rewind;
    if (MCXT_CHECKING || methods->is_lane)
        return;
    methods->block_taken = sampler_block_taken;
    methods->trim = sampler_trim;
    methods->is_empty = sampler_is_empty;
    methods->count_freed = sampler_count_freed;
}
