/*
 * Accounting. A context with a limit, or whose peak is tracked, is a meter: it keeps the sum over
 * its subtree. Other contexts cost nothing to pass, so a deep tree stays cheap.
 */
#ifndef MCXT_BLOCKS_BUDGET_H
#define MCXT_BLOCKS_BUDGET_H

#include "mcxt/base/thread.h"
#include "mcxt/debug/hooks.h"

/** Adds to the sums of a meter and those above it. A subtraction wraps around. */
void mcxt_meters_add(MemoryContext meter, size_t bytes);

/** The bytes that the tightest limit from a meter up still allows. Notes it if that is too few. */
size_t mcxt_meters_allowance(MemoryContext meter, size_t needed);

static inline size_t mcxt_allowance(MemoryContext meter, size_t needed) {
    mcxt_thread.refused_by = NULL;
    return meter == NULL ? SIZE_MAX : mcxt_meters_allowance(meter, needed);
}

/** Brings the counts up to date after a change to held_bytes, or to the quarantine. */
static inline void mcxt_account(MemoryContext context) {
    size_t counted = context->held_bytes;
    size_t excused = mcxt_hook_excused_bytes(context);
    /* The first block is there with or without a quarantine. */
    if (excused != 0)
        counted -= mcxt_min(excused, counted - (context->keeper ? context->keeper->size : 0));
    size_t change = counted - context->counted_bytes;
    context->counted_bytes = counted;
    context->peak_bytes = mcxt_max(context->peak_bytes, counted);
    if (context->meter != NULL)
        mcxt_meters_add(context->meter, change);
}

/** The counted bytes of a context and its descendants. */
size_t mcxt_subtree_bytes(MemoryContext root);

/** Moves a subtree's bytes to the meters above a new parent. Returns false if a limit refuses. */
bool mcxt_budget_move(MemoryContext root, MemoryContext new_parent);

/** Makes the context a meter, if it is not one. */
void mcxt_budget_start_meter(MemoryContext context);

#endif
