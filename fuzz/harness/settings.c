/* The operations that change settings: budgets, failures, the cache and the debug variants'. */
#include "fuzz/harness/run.h"

void op_set_nofree(Operation *op) {
    ModelContext *context = &model.contexts[arg.context = model_pick_context(op->subject)];
    arg.flags = context->nofree;
    arg.choice = context->nofree = !context->nofree || op->form % 4 == 3;
    EXPECT(MemoryContextSetNoFree(contexts[arg.context], arg.choice) == arg.flags);
}

void op_set_limit(Operation *op) {
    ModelContext *context = &model.contexts[arg.context = model_pick_context(op->subject)];
    /* Mostly a little above or below what the subtree holds now. */
    arg.size = op->form % 4 == 3 ? op->size : context->bytes + op->size;
    STEP(MemoryContextSetLimit(contexts[arg.context], arg.size));
    context->limit = arg.size;
    context->metered |= arg.size != 0;
    run.was_tight = true;
}

void op_track_peak(Operation *op) {
    ModelContext *context = &model.contexts[arg.context = model_pick_context(op->subject)];
    STEP(MemoryContextTrackPeak(contexts[arg.context]));
    context->metered = true;
    context->peak = context->bytes;
}

void restore_cache_limit(void) {
    arg.size = run.cache_limit;
    EXPECT(MemoryContextSetCacheLimit(arg.size) == arg.size);
}

void op_cache(Operation *op) {
    arg.old_size = run.cache_limit;
    if (op->form % 2 == 0) {
        arg.size = run.cache_limit = op->size;
        EXPECT(MemoryContextSetCacheLimit(arg.size) == arg.old_size);
    } else {
        EXPECT(MemoryContextTrimCache() <= arg.old_size);
        EXPECT(MemoryContextTrimCache() == 0);
        VERIFY(MemoryContextProcessTotals().cached == 0);
    }
}

void op_inject_failure(Operation *op) {
    size_t root = arg.context = model_pick_context(op->subject);
    arg.value = model.injected;
    arg.count = model.until_failure = (op->extra + 1) % 12;
    arg.choice = model.keeps_failing = op->form % 4 == 3;
    EXPECT(MemoryContextFailAllocation(contexts[arg.context], arg.count, arg.choice) == arg.value);
    model.injected = 0;
    for (size_t slot = TOP; slot < CONTEXT_SLOTS; slot++) {
        ModelContext *context = &model.contexts[slot];
        context->planned = context->live && model_is_within(slot, root);
        context->was_ever_planned |= context->planned;
    }
}

void op_fail_source(Operation *op) {
    arg.count = (op->extra + 1) % 8;
    arg.choice = op->form % 2;
    STEP(source_fail(arg.count, arg.choice));
}

void op_debug_settings(Operation *op) {
    if (op->form % 4 == 3) {
        arg.flags = run.randomizes;
        arg.choice = !run.randomizes;
        EXPECT(MemoryContextSetRandomize(arg.choice) == arg.flags);
        run.randomizes = debug_variant() && arg.choice;
        return;
    }
    arg.old_size = run.quarantine;
    arg.size = op->form % 4 == 0 ? 0 : op->size;
    EXPECT(MemoryContextSetQuarantine(arg.size) == arg.old_size);
    run.quarantine = debug_variant() ? arg.size : 0;
    run.quarantine_was_set = true;
}
