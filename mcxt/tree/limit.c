/* The public side of budgets. Any thread may use these on a Concurrent context. */
#include "mcxt/blocks/budget.h"
#include "mcxt/tree/tree.h"

static bool lock_counts(MemoryContext context, const char *operation) {
    mcxt_require_context(context, operation);
    return mcxt_lock_concurrent_if(context->counts_under_lock);
}

void MemoryContextSetLimit(MemoryContext context, size_t bytes) {
    bool locked = lock_counts(context, "MemoryContextSetLimit");
    if (bytes != 0)
        mcxt_budget_track_peak(context);
    context->limit = bytes;
    mcxt_unlock_concurrent_if(locked);
}

size_t MemoryContextGetLimit(MemoryContext context) {
    bool locked = lock_counts(context, "MemoryContextGetLimit");
    size_t limit = context->limit;
    mcxt_unlock_concurrent_if(locked);
    return limit;
}

void MemoryContextTrackPeak(MemoryContext context) {
    bool locked = lock_counts(context, "MemoryContextTrackPeak");
    mcxt_budget_track_peak(context);
    context->peak_bytes = context->subtree_bytes;
    mcxt_unlock_concurrent_if(locked);
}

size_t MemoryContextMemPeak(MemoryContext context) {
    bool locked = lock_counts(context, "MemoryContextMemPeak");
    size_t peak = mcxt_max(context->peak_bytes, mcxt_subtree_bytes_for_query(context));
    mcxt_unlock_concurrent_if(locked);
    return peak;
}

size_t MemoryContextMemAllocated(MemoryContext context, bool recurse) {
    bool locked = lock_counts(context, "MemoryContextMemAllocated");
    size_t bytes = recurse ? mcxt_subtree_bytes_for_query(context) : mcxt_counted_bytes(context);
    mcxt_unlock_concurrent_if(locked);
    return bytes;
}
