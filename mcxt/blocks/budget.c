#include "mcxt/blocks/budget.h"

#include "mcxt/base/probe.h"

/* A query that has to visit more contexts than this leaves an accountant for the next one. */
#define LONGEST_REPEATED_WALK 32

static MemoryContext accountant_of(MemoryContext context) {
    return context != NULL ? context->accountant : NULL;
}

#define FOR_ACCOUNTANTS(each, first)                                                               \
    for (MemoryContext each = (first); (each) != NULL; (each) = accountant_of((each)->parent))

/* The way up is safe to follow as far as the first accountant that needs the lock. */
static bool lock_accountants(MemoryContext accountant) {
    FOR_ACCOUNTANTS(each, accountant) {
        if (mcxt_lock_concurrent_if(each->counts_under_lock))
            return true;
    }
    return false;
}

static void add_to_sums(MemoryContext accountant, size_t bytes) {
    FOR_ACCOUNTANTS(each, accountant) { each->subtree_bytes += bytes; }
}

static void note_peaks(MemoryContext accountant) {
    FOR_ACCOUNTANTS(each, accountant) {
        if (each->tracks_peak)
            each->peak_bytes = mcxt_max(each->peak_bytes, each->subtree_bytes);
    }
}

void mcxt_accountants_add(MemoryContext context, size_t bytes, size_t charged) {
    bool locked = lock_accountants(context->accountant);
    /* A lane's accountant is the context that it is a part of. */
    if (context->methods->is_lane)
        context->accountant->held_bytes += bytes;
    context->peak_bytes = mcxt_max(context->peak_bytes, mcxt_counted_bytes(context));
    add_to_sums(context->accountant, bytes - charged);
    note_peaks(context->accountant);
    mcxt_unlock_concurrent_if(locked);
}

void mcxt_accountants_refund(MemoryContext accountant, size_t bytes) {
    bool locked = lock_accountants(accountant);
    add_to_sums(accountant, 0 - bytes);
    mcxt_unlock_concurrent_if(locked);
}

static void note_refusal(MemoryContext limiter) {
    mcxt_thread.refusal = MCXT_REFUSED_BY_LIMIT;
    mcxt_thread.refused_by = limiter;
}

size_t mcxt_accountants_allowance(MemoryContext accountant, size_t needed) {
    size_t allowance = SIZE_MAX;
    bool locked = lock_accountants(accountant);
    FOR_ACCOUNTANTS(each, accountant) {
        size_t left = each->limit - mcxt_min(each->limit, each->subtree_bytes);
        if (each->limit == 0 || left >= allowance)
            continue;
        allowance = left;
        if (left < needed)
            note_refusal(each);
    }
    mcxt_unlock_concurrent_if(locked);
    return allowance;
}

bool mcxt_accountants_charge(MemoryContext accountant, size_t bytes) {
    bool locked = lock_accountants(accountant);
    bool is_allowed = mcxt_allowance(accountant, bytes) >= bytes;
    MCXT_PROBE_YIELD();
    if (is_allowed)
        add_to_sums(accountant, bytes);
    mcxt_unlock_concurrent_if(locked);
    return is_allowed;
}

void mcxt_budget_share(MemoryContext context) {
    for (; context != NULL && !context->counts_under_lock; context = context->parent)
        context->counts_under_lock = true;
}

/* The next step of a walk that does not go below an accountant. */
static MemoryContext next_to_count(MemoryContext context, MemoryContext root) {
    return context->accountant == context ? mcxt_next_after_subtree(context, root)
                                          : mcxt_next_in_subtree(context, root);
}

static size_t sum_subtree(MemoryContext root, size_t *visits) {
    size_t bytes = 0;
    for (MemoryContext each = root; each != NULL; each = next_to_count(each, root), ++*visits)
        bytes += each->accountant == each ? each->subtree_bytes : mcxt_counted_bytes(each);
    return bytes;
}

size_t mcxt_subtree_bytes(MemoryContext root) { return sum_subtree(root, &(size_t){0}); }

/* For a root that is not an accountant. */
static void replace_accountant(MemoryContext root, MemoryContext accountant) {
    for (MemoryContext each = root, next; each != NULL; each = next) {
        next = next_to_count(each, root);
        if (each->accountant != each)
            each->accountant = accountant;
    }
}

static void make_accountant(MemoryContext context, size_t subtree_bytes) {
    context->subtree_bytes = subtree_bytes;
    replace_accountant(context, context);
}

size_t mcxt_subtree_bytes_for_query(MemoryContext root) {
    size_t visits = 0;
    size_t bytes = sum_subtree(root, &visits);
    if (visits > LONGEST_REPEATED_WALK)
        make_accountant(root, bytes);
    return bytes;
}

void mcxt_budget_track_peak(MemoryContext context) {
    if (context->accountant != context)
        make_accountant(context, mcxt_subtree_bytes(context));
    context->tracks_peak = true;
    context->peak_bytes = mcxt_max(context->peak_bytes, context->subtree_bytes);
}

static bool is_accountant_above(MemoryContext accountant, MemoryContext first) {
    FOR_ACCOUNTANTS(each, first) {
        if (each == accountant)
            return true;
    }
    return false;
}

bool mcxt_budget_move(MemoryContext root, MemoryContext new_parent) {
    MemoryContext from = accountant_of(root->parent);
    MemoryContext to = accountant_of(new_parent);
    if (from == to && !root->counts_under_lock)
        return true;
    size_t bytes = mcxt_subtree_bytes(root);
    FOR_ACCOUNTANTS(each, to) {
        if (each->limit == 0 || each->subtree_bytes + bytes <= each->limit)
            continue;
        /* Those above both places see no change, so they have no say, even if they are over. */
        if (is_accountant_above(each, from))
            break;
        note_refusal(each);
        return false;
    }
    if (root->counts_under_lock)
        mcxt_budget_share(new_parent);
    add_to_sums(from, 0 - bytes);
    add_to_sums(to, bytes);
    note_peaks(to);
    if (root->accountant != root)
        replace_accountant(root, to);
    return true;
}
