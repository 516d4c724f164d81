#include "mcxt/blocks/budget.h"

static MemoryContext meter_of(MemoryContext context) {
    return context != NULL ? context->meter : NULL;
}

void mcxt_meters_add(MemoryContext meter, size_t bytes) {
    for (; meter != NULL; meter = meter_of(meter->parent)) {
        meter->subtree_bytes += bytes;
        meter->peak_bytes = mcxt_max(meter->peak_bytes, meter->subtree_bytes);
    }
}

size_t mcxt_meters_allowance(MemoryContext meter, size_t needed) {
    size_t allowance = SIZE_MAX;
    for (; meter != NULL; meter = meter_of(meter->parent)) {
        size_t left = meter->limit - mcxt_min(meter->limit, meter->subtree_bytes);
        if (meter->limit == 0 || left >= allowance)
            continue;
        allowance = left;
        if (left < needed)
            mcxt_thread.refused_by = meter;
    }
    return allowance;
}

size_t mcxt_subtree_bytes(MemoryContext root) {
    if (root->meter == root)
        return root->subtree_bytes;
    size_t bytes = 0;
    MCXT_FOR_SUBTREE(each, root) { bytes += each->counted_bytes; }
    return bytes;
}

static void replace_meter(MemoryContext root, MemoryContext meter) {
    MemoryContext old = root->meter;
    MCXT_FOR_SUBTREE(each, root) {
        if (each->meter == old)
            each->meter = meter;
    }
}

bool mcxt_budget_move(MemoryContext root, MemoryContext new_parent) {
    MemoryContext from = meter_of(root->parent);
    MemoryContext to = meter_of(new_parent);
    if (from == to)
        return true;
    /* Meters above both places see no change, so they have no say, even if they are over. */
    size_t bytes = mcxt_subtree_bytes(root);
    for (MemoryContext meter = to; meter != NULL; meter = meter_of(meter->parent)) {
        if (meter->limit == 0 || meter->subtree_bytes + bytes <= meter->limit)
            continue;
        MemoryContext shared = from;
        while (shared != NULL && shared != meter)
            shared = meter_of(shared->parent);
        if (shared != NULL)
            break;
        mcxt_thread.refused_by = meter;
        return false;
    }
    mcxt_meters_add(from, 0 - bytes);
    mcxt_meters_add(to, bytes);
    if (root->meter != root)
        replace_meter(root, to);
    return true;
}

void mcxt_budget_start_meter(MemoryContext context) {
    if (context->meter == context)
        return;
    context->subtree_bytes = mcxt_subtree_bytes(context);
    context->peak_bytes = mcxt_max(context->peak_bytes, context->subtree_bytes);
    replace_meter(context, context);
}
