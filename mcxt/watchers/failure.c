/* The watcher that makes an allocation fail on purpose, for a program's tests. */
#include <stdatomic.h>

#include "mcxt/layout/thread.h"
#include "mcxt/source/source.h"
#include "mcxt/tree/tree.h"
#include "mcxt/watchers/watchers.h"

/* A context follows its thread's plan while its failure_plan is the plan's number. */
typedef struct failure_plan {
    size_t until_failure;
    size_t refusals;
    uint32_t number; /* 0 once the plan is over */
    bool persistent;
} failure_plan;

static MCXT_THREAD_LOCAL failure_plan thread_plan;
static _Atomic uint32_t plans_made;

static void follow_plan(MemoryContext context, uint32_t number) {
    /* Another copy of the library keeps its contexts' methods. */
    if (!mcxt_source_is_own(context->source))
        return;
    context->failure_plan = number;
    mcxt_set_watcher(context, MCXT_WATCHER_FAILURE, number != 0);
}

static bool next_one_fails(MemoryContext context) {
    return context->failure_plan == thread_plan.number && thread_plan.until_failure <= 1;
}

bool mcxt_failure_is_due(MemoryContext context) {
    failure_plan *plan = &thread_plan;
    if (context->failure_plan != plan->number) {
        /* The plan may be that of another thread, which is using the context too. */
        if (!context->is_concurrent)
            follow_plan(context, 0);
        return false;
    }
    if (!next_one_fails(context)) {
        plan->until_failure--;
        return false;
    }
    if (!plan->persistent)
        plan->number = 0;
    plan->refusals++;
    mcxt_thread.refusal = MCXT_REFUSED_BY_SOURCE;
    return true;
}

static void *alloc_or_fail(MemoryContext context, size_t size, size_t alignment, int flags) {
    const mcxt_methods *behind = mcxt_methods_behind(context->methods, MCXT_WATCHER_FAILURE);
    if (!(flags & MCXT_ALLOC_SHRINKING) && mcxt_failure_is_due(context))
        return NULL;
    return behind->alloc(context, size, alignment, flags);
}

/* Growth counts once: here if it needs no new chunk, and otherwise when that is allocated. */
static void *resize_or_fail(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    MemoryContext context = mcxt_owner_of(chunk->block);
    const mcxt_methods *behind = mcxt_methods_behind(context->methods, MCXT_WATCHER_FAILURE);
    bool grows = size > chunk->size;
    void *resized =
        grows && next_one_fails(context) ? NULL : behind->resize(chunk, size, must_stay);
    if (grows && resized != NULL)
        mcxt_failure_is_due(context);
    return resized;
}

static void see_every_request(MemoryContext context) { (void)context; }

void mcxt_failure_watch(mcxt_methods *methods) {
    methods->alloc = alloc_or_fail;
    methods->resize = resize_or_fail;
    methods->open_inline_path = see_every_request;
}

size_t MemoryContextFailAllocation(MemoryContext context, size_t nth, bool persistent) {
    mcxt_require_context(context, "MemoryContextFailAllocation");
    size_t refusals = thread_plan.refusals;
    /* Odd, and so never 0. */
    uint32_t number = nth != 0 ? atomic_fetch_add(&plans_made, 2) + 1 : 0;
    thread_plan = (failure_plan){.until_failure = nth, .number = number, .persistent = persistent};
    MCXT_FOR_SUBTREE(each, context) { follow_plan(each, number); }
    return refusals;
}
