/* The public side of budgets. */
#include "mcxt/blocks/budget.h"
#include "mcxt/tree/tree.h"

void MemoryContextSetLimit(MemoryContext context, size_t bytes) {
    mcxt_require_context(context, "MemoryContextSetLimit");
    if (bytes != 0)
        mcxt_budget_track_peak(context);
    context->limit = bytes;
}

size_t MemoryContextGetLimit(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextGetLimit");
    return context->limit;
}

void MemoryContextTrackPeak(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextTrackPeak");
    mcxt_budget_track_peak(context);
    context->peak_bytes = context->subtree_bytes;
}

size_t MemoryContextMemPeak(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextMemPeak");
    return mcxt_max(context->peak_bytes, mcxt_subtree_bytes_for_query(context));
}

size_t MemoryContextMemAllocated(MemoryContext context, bool recurse) {
    mcxt_require_context(context, "MemoryContextMemAllocated");
    return recurse ? mcxt_subtree_bytes_for_query(context) : mcxt_counted_bytes(context);
}
