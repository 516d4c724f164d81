/* The settings that change a context's paths: nofree, and injected failure. */
#include "mcxt/entry/entry.h"

/* A context follows its thread's plan while its failure_plan is the plan's number. */
typedef struct failure_plan {
    size_t until_failure;
    size_t refusals;
    uint32_t number; /* 0 once the plan is over */
    bool persistent;
} failure_plan;

static MCXT_THREAD_LOCAL failure_plan thread_plan;
static _Atomic uint32_t plans_made;

static void *alloc_in_general(MemoryContext context, size_t size, int flags) {
    return mcxt_alloc_general(context, &(mcxt_request){.size = size, .alignment = 8}, flags);
}

static void *alloc16_in_general(MemoryContext context, size_t size, int flags) {
    return mcxt_alloc_general(context, &(mcxt_request){.size = size, .alignment = 16}, flags);
}

void mcxt_choose_paths(MemoryContext context) {
    const mcxt_methods *methods = context->methods;
    bool carves_any_size = methods->make_room != NULL;
    if (context->failure_plan != 0 || (context->nofree && !carves_any_size)) {
        mcxt_route_requests(context, alloc_in_general, alloc16_in_general);
        mcxt_hook_paths_chosen(context);
        return;
    }
    if (context->nofree)
        methods = &mcxt_bump_methods;
    mcxt_route_requests(context, methods->alloc, methods->alloc16);
    methods->open_fast_path(context);
    if (carves_any_size)
        context->fast.nofree_limit = MCXT_INLINE_NOFREE_LIMIT;
    mcxt_hook_paths_chosen(context);
    if (MCXT_HOOKS_SEE_CHUNKS)
        mcxt_route_requests(context, alloc_in_general, alloc16_in_general);
}

bool MemoryContextSetNoFree(MemoryContext context, bool nofree) {
    mcxt_require_context(context, "MemoryContextSetNoFree");
    bool old = context->nofree;
    context->nofree = nofree;
    mcxt_choose_paths(context);
    return old;
}

bool mcxt_failure_is_due(MemoryContext context) {
    failure_plan *plan = &thread_plan;
    if (context->failure_plan != plan->number) {
        context->failure_plan = 0;
        mcxt_choose_paths(context);
        return false;
    }
    if (plan->until_failure > 1) {
        plan->until_failure--;
        return false;
    }
    if (!plan->persistent)
        plan->number = 0;
    plan->refusals++;
    mcxt_thread.refused_by = NULL;
    return true;
}

size_t MemoryContextFailAllocation(MemoryContext context, size_t nth, bool persistent) {
    mcxt_require_context(context, "MemoryContextFailAllocation");
    size_t refusals = thread_plan.refusals;
    /* Odd, and so never 0. */
    uint32_t number = nth != 0 ? atomic_fetch_add(&plans_made, 2) + 1 : 0;
    thread_plan = (failure_plan){.until_failure = nth, .number = number, .persistent = persistent};
    MCXT_FOR_SUBTREE(each, context) {
        each->failure_plan = number;
        mcxt_choose_paths(each);
    }
    return refusals;
}
