/* The sampler's methods for single chunks. */
#include "mcxt/kinds/chunks.h"
#include "mcxt/layout/thread.h"
#include "mcxt/source/address_map.h"
#include "mcxt/watchers/sampler.h"

/* Flipped in a header, it flips only the same bit of the value, which is then not valid. */
#define SAMPLED_BIT (UINT64_C(1) << 63)

/* A sampled chunk's header is spoiled, so that the inline pfree and repalloc decline it. */
static bool has_spoiled_header(const mcxt_sample *sample) {
    return sample->context->sampler->counts_down && !sample->is_nofree &&
           !sample->chunk.block->is_large;
}

static void flip_sampled_bit(const mcxt_sample *sample) {
    char *header = sample->chunk.pointer - MCXT_HEADER_SIZE;
    if (has_spoiled_header(sample))
        mcxt_poke(header, mcxt_peek(header) ^ SAMPLED_BIT);
}

/* The sample of a chunk that can be freed, by the pointer that the program has for it; or NULL. */
static mcxt_sample *freeable_sample(const void *pointer, const mcxt_block *block) {
    MemoryContext context = block->context;
    const mcxt_guard_slot *slot = mcxt_guard_of_block(block);
    mcxt_sample *sample = slot == NULL              ? mcxt_sample_of(context, pointer)
                          : pointer == block->start ? slot->sample
                                                    : NULL;
    if (sample == NULL || sample->is_nofree)
        return NULL;
    /*
     * If the program has written over the header, the kind will refuse the chunk, as it would any.
     */
    bool is_damaged = !MCXT_CHECKING && !block->is_large &&
                      !mcxt_value_is_valid(mcxt_value_before(pointer, block) ^
                                           (has_spoiled_header(sample) ? SAMPLED_BIT : 0));
    return is_damaged ? NULL : sample;
}

/* Whether the kind must not be asked about a pointer: it is in a guard's pages, or is a twin. */
static bool is_refused(const mcxt_block *block, const mcxt_sample *sample) {
    return mcxt_guard_of_block(block) != (sample != NULL ? sample->guard : NULL);
}

/* ---- Allocating ---- */

static mcxt_chunk describe_new_chunk(MemoryContext context, char *pointer, size_t size, int flags) {
    mcxt_chunk chunk = {
        .pointer = pointer, .block = mcxt_block_of(context, pointer), .size = size, .alignment = 8};
    if (!(flags & MCXT_ALLOC_NOFREE))
        mcxt_behind_sampler(context)->find(&chunk);
    return chunk;
}

/* A program that supplies the memory may count on its chunks lying there. */
static bool may_be_guarded(MemoryContext context, const mcxt_block *block) {
    return (context->source == &mcxt_heap_source || context->source == &mcxt_malloc_source) &&
           !mcxt_is_borrowed(block);
}

/* What has been decided about a new chunk. */
typedef struct sampling_choice {
    double weight; /* 0 if it stays out of the profile */
    bool wants_guard;
    size_t alignment;
    int flags;
} sampling_choice;

/* Returns the pointer for the program. Without memory for a record, the chunk is left alone. */
static MCXT_NOINLINE void *sample_chunk(MemoryContext context, char *pointer, size_t size,
                                        sampling_choice choice, mcxt_trace_start start) {
    mcxt_sample model = {.context = context,
                         .chunk = describe_new_chunk(context, pointer, size, choice.flags),
                         .is_nofree = (choice.flags & MCXT_ALLOC_NOFREE) != 0,
                         .weight = choice.weight};
    bool is_profiled = choice.weight != 0;
    mcxt_trace trace;
    mcxt_trace_take(&trace, start, is_profiled ? MCXT_DEEPEST_TRACE : MCXT_GUARD_FRAMES);
    size_t alignment = mcxt_max(choice.alignment, model.chunk.alignment);
    if (choice.wants_guard && may_be_guarded(context, model.chunk.block))
        model.guard =
            mcxt_guard_take(context, size, mcxt_effective_alignment(size, alignment), &trace);
    if (!is_profiled && model.guard == NULL)
        return pointer;
    mcxt_sample *sample =
        mcxt_sample_add(&context->sampler->samples, &model, is_profiled ? &trace : NULL);
    if (sample == NULL) {
        if (model.guard != NULL)
            mcxt_guard_release(model.guard, MCXT_GUARD_FREED, &trace);
        return pointer;
    }
    flip_sampled_bit(sample);
    if (model.guard == NULL)
        return pointer;
    model.guard->sample = sample;
    return mcxt_zero_if_asked(model.guard->block.start, size, choice.flags);
}

/* The chance of a trip is divided out, so each gets its own rate whatever the other's is. */
static sampling_choice choose_after_trip(size_t gap, size_t size, size_t alignment, int flags) {
    size_t bytes = mcxt_request_bytes(size, alignment, flags);
    double of_trip = mcxt_chance_of_point(bytes, gap);
    size_t profile_gap = mcxt_max(mcxt_profile_gap(atomic_load(&mcxt_rates.profile)), gap);
    double of_profile = mcxt_chance_of_point(bytes, profile_gap);
    size_t guard = MCXT_HAS_TOOL ? 0 : atomic_load(&mcxt_rates.guard);
    return (sampling_choice){
        .weight = mcxt_draw_fraction() * of_trip < of_profile ? 1 / of_profile : 0,
        .wants_guard = guard != 0 && mcxt_draw_fraction() * of_trip * (double)guard < 1,
        .alignment = alignment,
        .flags = flags};
}

static void *sampler_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    mcxt_trace_start start = MCXT_PROGRAM_FRAMES(1);
    mcxt_disarm(context);
    /* Before any change of rate, since the inline path may have declined at a point of the old. */
    size_t gap = context->sampler->gap;
    bool trips = mcxt_countdown_request(context, size, alignment, flags);
    void *chunk = mcxt_behind_sampler(context)->alloc(context, size, alignment, flags);
    if (MCXT_UNLIKELY(trips) && chunk != NULL) {
        sampling_choice choice = choose_after_trip(gap, size, alignment, flags);
        if (choice.weight != 0 || choice.wants_guard)
            chunk = sample_chunk(context, chunk, size, choice, start);
    }
    if (MCXT_UNLIKELY(gap != atomic_load_explicit(&mcxt_rates.gap, memory_order_relaxed) ||
                      gap == MCXT_NEVER))
        mcxt_sampler_follow_rates(context);
    if (MCXT_LIKELY(context->sampler != NULL))
        mcxt_arm(context);
    return chunk;
}

/* ---- Freeing ---- */

static MCXT_NOINLINE void release_guard(mcxt_guard_slot *slot, mcxt_guard_state fate,
                                        mcxt_trace_start start) {
    mcxt_trace trace;
    mcxt_trace_take(&trace, start, MCXT_GUARD_FRAMES);
    mcxt_guard_release(slot, fate, &trace);
}

static MCXT_NOINLINE void free_disarmed(void *pointer, mcxt_block *block, uint64_t value) {
    MemoryContext context = block->context;
    mcxt_sampler *sampler = context->sampler;
    /* A child's source may free a chunk here, while this context's alloc method is trimming it. */
    bool was_armed = mcxt_disarm(context);
    sampler->plain_free(pointer, block, value);
    bool is_classed = mcxt_value_is_classed(value);
    if (is_classed)
        mcxt_countdown_freed(context, pointer, value);
    mcxt_arm_if(context, was_armed);
    if (was_armed && is_classed && context->fast.freelists == NULL)
        sampler->plain_values = (uint64_t)MCXT_CLASS_COUNT << MCXT_HEADER_CLASS_SHIFT;
}

/* The context is not touched after the last call, in which a lane may be deleted. */
static MCXT_NOINLINE void free_any_chunk(void *pointer, mcxt_block *block, uint64_t value) {
    MemoryContext context = block->context;
    const mcxt_methods *behind = mcxt_behind_sampler(context);
    mcxt_sample *sample = freeable_sample(pointer, block);
    if (MCXT_UNLIKELY(is_refused(block, sample))) {
        mcxt_free_by_search(pointer);
        return;
    }
    if (sample != NULL) {
        mcxt_guard_slot *slot = sample->guard;
        flip_sampled_bit(sample);
        pointer = sample->chunk.pointer;
        block = sample->chunk.block;
        value = mcxt_value_before(pointer, block);
        mcxt_sample_remove(sample);
        if (slot != NULL)
            release_guard(slot, MCXT_GUARD_FREED, MCXT_PROGRAM_FRAMES(0));
    }
    if (!MCXT_CHECKING && !behind->is_lane && mcxt_value_is_valid(value))
        free_disarmed(pointer, block, value);
    else
        behind->free(pointer, block, value);
}

/*
 * A kind that has just freed a classed chunk, and still has no freelists, does not look at the
 * cursor's room to free another in some other block. Long runs of such frees are common.
 */
static MCXT_HOT void sampler_free(void *pointer, mcxt_block *block, uint64_t value) {
    MemoryContext context = block->context;
    if (MCXT_LIKELY(value < context->sampler->plain_values && block != context->current))
        context->sampler->plain_free(pointer, block, value);
    else if (mcxt_value_is_valid(value))
        free_disarmed(pointer, block, value);
    else
        free_any_chunk(pointer, block, value);
}

/* ---- Resizing ---- */

/*
 * Whether a chunk that stays is still the same allocation to the profile. Any rule gives true
 * estimates, if it is blind to which chunks are sampled: so it must allow what the inline path
 * does.
 */
static bool is_same_allocation(const mcxt_chunk *chunk, size_t size) {
    if ((chunk->size ^ size) <= (chunk->size & size))
        return true;
    uint64_t value =
        MCXT_CHECKING ? MCXT_NO_VALUE : mcxt_value_before(chunk->pointer, chunk->block);
    return mcxt_value_is_classed(value) && mcxt_keeps_class(value, size);
}

/*
 * Returns the pointer for the program. A guarded chunk whose size changes moves into its twin, so
 * that a use of the old pointer is caught.
 */
static char *follow_resize(mcxt_sample *sample, char *resized, size_t size, bool is_same,
                           mcxt_trace_start start) {
    mcxt_guard_slot *slot = sample->guard;
    bool keeps_guard = slot != NULL && size == slot->size;
    if (keeps_guard || (is_same && sample->site != NULL)) {
        mcxt_chunk chunk = describe_new_chunk(sample->context, resized, size, 0);
        mcxt_sample_resized(sample, &chunk, keeps_guard ? slot : NULL);
        flip_sampled_bit(sample);
    } else {
        mcxt_sample_remove(sample);
    }
    if (slot != NULL && !keeps_guard) {
        memcpy(resized, slot->block.start, mcxt_min(slot->size, size));
        release_guard(slot, MCXT_GUARD_RESIZED, start);
    }
    return keeps_guard ? slot->block.start : resized;
}

static void *sampler_resize(const mcxt_chunk *given, size_t size, bool must_stay) {
    mcxt_trace_start start = MCXT_PROGRAM_FRAMES(1);
    MemoryContext context = given->block->context;
    const mcxt_methods *behind = mcxt_behind_sampler(context);
    mcxt_sample *sample = freeable_sample(given->pointer, given->block);
    mcxt_chunk chunk = sample != NULL && sample->guard != NULL ? sample->chunk : *given;
    if (sample != NULL)
        flip_sampled_bit(sample);
    bool is_same = is_same_allocation(&chunk, size);
    bool was_armed = !behind->is_lane && mcxt_disarm(context);
    char *resized = behind->resize(&chunk, size, must_stay);
    mcxt_arm_if(context, was_armed);
    if (resized == NULL) {
        if (sample != NULL)
            flip_sampled_bit(sample);
        return NULL;
    }
    if (sample != NULL)
        resized = follow_resize(sample, resized, size, is_same, start);
    size_t gap = mcxt_profile_gap(atomic_load_explicit(&mcxt_rates.profile, memory_order_relaxed));
    size_t bytes = MCXT_ROUND8(mcxt_max(size, 1));
    if (is_same || !mcxt_draw_point(bytes, gap) || context->sampler == NULL)
        return resized;
    sampling_choice choice = {.weight = 1 / mcxt_chance_of_point(bytes, gap)};
    return sample_chunk(context, resized, size, choice, start);
}

/* ---- Asking ---- */

static bool sampler_find(mcxt_chunk *chunk) {
    const mcxt_sample *sample = freeable_sample(chunk->pointer, chunk->block);
    if (MCXT_UNLIKELY(is_refused(chunk->block, sample)))
        return false;
    if (MCXT_LIKELY(sample == NULL) || (sample->guard == NULL && !has_spoiled_header(sample)))
        return mcxt_behind_sampler(chunk->block->context)->find(chunk);
    chunk->size = sample->chunk.size;
    chunk->alignment = sample->chunk.alignment;
    chunk->space = sample->chunk.space;
    return true;
}

static void flip_all_sampled_bits(MemoryContext context) {
    for (const mcxt_sample *sample = context->sampler->samples.newest; sample != NULL;
         sample = sample->older)
        flip_sampled_bit(sample);
}

/* The program never had a twin's address from this chunk, so the pointer is an earlier one's. */
static bool is_in_twin(const char *address, const mcxt_block *block) {
    for (const mcxt_sample *sample = block->context->sampler->samples.newest; sample != NULL;
         sample = sample->older) {
        if (sample->guard != NULL && sample->chunk.block == block &&
            mcxt_within(address, sample->chunk.pointer, mcxt_max(sample->chunk.size, 1)))
            return true;
    }
    return false;
}

static void sampler_explain(const char *address, const mcxt_block *block, mcxt_finding *finding) {
    MemoryContext context = block->context;
    const mcxt_guard_slot *slot = mcxt_guard_of_block(block);
    if (slot != NULL) {
        mcxt_guard_explain(slot, address, finding);
        return;
    }
    /* Other threads change a lane's list. */
    mcxt_lock(MCXT_LOCK_SAMPLES);
    bool is_stale = context->sampler != NULL && is_in_twin(address, block);
    mcxt_unlock(MCXT_LOCK_SAMPLES);
    if (is_stale) {
        finding->what = MCXT_FOUND_GONE;
        return;
    }
    bool was_armed = !context->methods->is_lane && mcxt_disarm(context);
    if (was_armed)
        flip_all_sampled_bits(context);
    mcxt_behind_sampler(context)->explain(address, block, finding);
    if (was_armed)
        flip_all_sampled_bits(context);
    mcxt_arm_if(context, was_armed);
}

void mcxt_sampler_watch_chunks(mcxt_methods *methods) {
    methods->alloc = sampler_alloc;
    methods->free = MCXT_CHECKING || methods->is_lane ? free_any_chunk : sampler_free;
    methods->resize = methods->resize != NULL ? sampler_resize : NULL;
    methods->find = sampler_find;
    methods->explain = sampler_explain;
}
