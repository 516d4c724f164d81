/*
 * Many a context only carves a little of its keeper before its next reset or delete, and a sampler
 * would cost it more than all its work. So when a context starts, the whole of its keeper is drawn
 * for at once. Usually no point lies there, and the context *waits*: it keeps its quick reset, and
 * gets a sampler only if it does anything but carve.
 */
#include "mcxt/kinds/kinds.h"
#include "mcxt/layout/late_watcher.h"
#include "mcxt/watchers/sampler.h"

static mcxt_methods waiting_tables[MCXT_KIND_COUNT];

/* One countdown runs through all the keepers that a thread starts. */
static MCXT_THREAD_LOCAL struct {
    size_t gap;
    size_t until_point;
} keepers;

void mcxt_forget_keepers_countdown(void) { keepers.gap = keepers.until_point = 0; }

/* Returns the bytes at the cursor that are known to hold no point. */
static size_t stop_waiting(MemoryContext context) {
    if (!context->methods->is_waiting)
        return 0;
    mcxt_set_methods(context, mcxt_kind_methods(context->methods->kind));
    return mcxt_room(context);
}

void mcxt_sampler_join(MemoryContext context) {
    size_t gap = atomic_load(&mcxt_rates.gap);
    if (mcxt_may_be_sampled(context))
        mcxt_sampler_attach(context, gap, stop_waiting(context) + mcxt_draw_distance(gap));
}

static MCXT_NOINLINE void start_near_point(MemoryContext context, size_t gap) {
    if (keepers.gap != gap) {
        keepers.gap = gap;
        keepers.until_point = mcxt_draw_distance(gap);
        mcxt_sampler_started(context);
        return;
    }
    stop_waiting(context);
    mcxt_sampler_attach(context, gap, keepers.until_point);
    keepers.until_point = mcxt_draw_distance(gap);
}

void mcxt_sampler_started(MemoryContext context) {
    size_t gap = atomic_load_explicit(&mcxt_rates.gap, memory_order_relaxed);
    size_t room = mcxt_room(context);
    const mcxt_methods *methods = context->methods;
    if (MCXT_UNLIKELY(context->dirty || methods->watchers != 0 || !mcxt_may_be_sampled(context))) {
        mcxt_sampler_join(context);
    } else if (MCXT_UNLIKELY(keepers.gap != gap || keepers.until_point < room)) {
        start_near_point(context, gap);
    } else {
        keepers.until_point -= room;
        mcxt_set_methods(context, &waiting_tables[methods->kind]);
        context->fast.resize_limit = 0;
    }
}

static const mcxt_methods *wake(MemoryContext context) {
    mcxt_offer_context(context);
    /* Sampling may have been switched off meanwhile. */
    if (context->methods->is_waiting) {
        stop_waiting(context);
        mcxt_reopen_inline_path(context);
    }
    return context->methods;
}

static void wake_and_free(void *pointer, mcxt_block *block, uint64_t value) {
    MemoryContext context = block->context;
    /* A stray pointer may lead to another thread's context. */
    (mcxt_value_is_valid(value) ? wake(context) : mcxt_kind_methods(context->methods->kind))
        ->free(pointer, block, value);
}

static void *wake_and_resize(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    return wake(chunk->block->context)->resize(chunk, size, must_stay);
}

static void wake_and_rewind(MemoryContext context, struct mcxt_position *position) {
    wake(context)->rewind(context, position);
}

void mcxt_make_waiting_tables(void) {
    for (int kind = 0; kind < MCXT_KIND_COUNT && !waiting_tables[kind].is_waiting; kind++) {
        mcxt_methods *methods = &waiting_tables[kind];
        *methods = *mcxt_kind_methods((MemoryContextKind)kind);
        methods->is_waiting = true;
        methods->free = wake_and_free;
        methods->resize = methods->resize != NULL ? wake_and_resize : NULL;
        methods->rewind = methods->rewind != NULL ? wake_and_rewind : NULL;
    }
}
