/*
 * Counting the bytes that contexts hold, and holding them to their limits.
 *
 * An accountant is a context that keeps the sum over its subtree. A context becomes one when it
 * gets a limit, when its peak is tracked, or when it is asked for the size of a large subtree. Each
 * block that comes or goes updates the accountants above it, and passes the other ancestors by, so
 * a deep tree stays cheap.
 */
#ifndef MCXT_BLOCKS_BUDGET_H
#define MCXT_BLOCKS_BUDGET_H

#include "mcxt/layout/context.h"
#include "mcxt/layout/thread.h"

/** What a context holds, as limits and statistics see it. */
static inline size_t mcxt_counted_bytes(const MemoryContextData *context) {
    return context->held_bytes - context->exempt_bytes;
}

/** Adds to the sums of an accountant and those above it. A subtraction wraps around. */
void mcxt_accountants_add(MemoryContext accountant, size_t bytes);

/** The bytes that the tightest limit from an accountant up still allows. */
size_t mcxt_accountants_allowance(MemoryContext accountant, size_t needed);

/** The same, or SIZE_MAX if there is no limit. If that is too few, the thread notes whose it is. */
static inline size_t mcxt_allowance(MemoryContext accountant, size_t needed) {
    mcxt_thread.refusal = MCXT_REFUSED_BY_SOURCE;
    return accountant == NULL ? SIZE_MAX : mcxt_accountants_allowance(accountant, needed);
}

static inline void mcxt_count_change(MemoryContext context, size_t change) {
    context->peak_bytes = mcxt_max(context->peak_bytes, mcxt_counted_bytes(context));
    if (context->accountant != NULL)
        mcxt_accountants_add(context->accountant, change);
}

/** Follows a change to the context's blocks. A subtraction wraps around. */
static inline void mcxt_add_held_bytes(MemoryContext context, size_t bytes) {
    context->held_bytes += bytes;
    mcxt_count_change(context, bytes);
}

/** Sets how many of the held bytes do not count. */
static inline void mcxt_set_exempt_bytes(MemoryContext context, size_t bytes) {
    size_t change = context->exempt_bytes - bytes;
    context->exempt_bytes = bytes;
    mcxt_count_change(context, change);
}

/** The counted bytes of a context and its descendants. */
size_t mcxt_subtree_bytes(MemoryContext root);

/** The same for a program, which may well ask again. */
size_t mcxt_subtree_bytes_for_query(MemoryContext root);

/** Moves a subtree's bytes to the accountants above a new parent. False if a limit refuses. */
bool mcxt_budget_move(MemoryContext root, MemoryContext new_parent);

/** Makes the context an accountant that tracks its subtree's peak, if it is not one. */
void mcxt_budget_track_peak(MemoryContext context);

#endif
