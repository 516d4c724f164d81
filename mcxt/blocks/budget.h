/*
 * Counting the bytes that contexts hold, and holding them to their limits.
 *
 * An accountant is a context that keeps the sum over its subtree. A context becomes one when it
 * gets a limit, when its peak is tracked, or when it is asked for the size of a large subtree. Each
 * block that comes or goes updates the accountants above it, and passes the other ancestors by, so
 * a deep tree stays cheap.
 *
 * At and above a Concurrent context, many threads update the same accountants. Those contexts are
 * marked counts_under_lock, and their sums, limits and links to accountants are under that lock.
 */
#ifndef MCXT_BLOCKS_BUDGET_H
#define MCXT_BLOCKS_BUDGET_H

#include "mcxt/layout/context.h"
#include "mcxt/layout/thread.h"
#include "mcxt/os/lock.h"

/** What a context holds, as limits and statistics see it. */
static inline size_t mcxt_counted_bytes(const MemoryContextData *context) {
    return context->held_bytes - context->exempt_bytes;
}

/** Adds to the sums of the accountants of a context. A subtraction wraps around. */
void mcxt_accountants_add(MemoryContext context, size_t bytes, size_t charged);

/**
 * Adds to the sums from an accountant up, if every limit allows that. This is done before a block
 * is taken, so that two threads can't both spend the last of a budget.
 */
bool mcxt_accountants_charge(MemoryContext accountant, size_t bytes);

/** Undoes a charge, for a block that was not taken after all. */
void mcxt_accountants_refund(MemoryContext accountant, size_t bytes);

/** The bytes that the tightest limit from an accountant up still allows. */
size_t mcxt_accountants_allowance(MemoryContext accountant, size_t needed);

/** The same, or SIZE_MAX if there is no limit. If that is too few, the thread notes whose it is. */
static inline size_t mcxt_allowance(MemoryContext accountant, size_t needed) {
    mcxt_thread.refusal = MCXT_REFUSED_BY_SOURCE;
    return accountant == NULL ? SIZE_MAX : mcxt_accountants_allowance(accountant, needed);
}

/** Follows a change to the counted bytes, of which some may have been charged already. */
static inline void mcxt_count_change(MemoryContext context, size_t change, size_t charged) {
    if (context->accountant != NULL)
        mcxt_accountants_add(context, change, charged);
    else
        context->peak_bytes = mcxt_max(context->peak_bytes, mcxt_counted_bytes(context));
}

/** Follows a change to the context's blocks. Growth has been charged; a loss wraps around. */
static inline void mcxt_add_held_bytes(MemoryContext context, size_t bytes) {
    context->held_bytes += bytes;
    mcxt_count_change(context, bytes, bytes <= PTRDIFF_MAX ? bytes : 0);
}

/** Sets how many of the held bytes do not count. */
static inline void mcxt_set_exempt_bytes(MemoryContext context, size_t bytes) {
    size_t change = context->exempt_bytes - bytes;
    context->exempt_bytes = bytes;
    mcxt_count_change(context, change, 0);
}

/** Marks a context, which may be NULL, and its ancestors as having a Concurrent one below. */
void mcxt_budget_share(MemoryContext context);

/* The caller of the rest holds the lock, if a context that it passes counts under it. */

/** The counted bytes of a context and its descendants. */
size_t mcxt_subtree_bytes(MemoryContext root);

/** The same for a program, which may well ask again. */
size_t mcxt_subtree_bytes_for_query(MemoryContext root);

/** Moves a subtree's bytes to the accountants above a new parent. False if a limit refuses. */
bool mcxt_budget_move(MemoryContext root, MemoryContext new_parent);

/** Makes the context an accountant that tracks its subtree's peak, if it is not one. */
void mcxt_budget_track_peak(MemoryContext context);

#endif
