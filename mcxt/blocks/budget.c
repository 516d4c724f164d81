#include "mcxt/blocks/budget.h"

/* A query that has to visit more contexts than this leaves an accountant for the next one. */
#define LONGEST_REPEATED_WALK 32

static MemoryContext accountant_of(MemoryContext context) {
    return context != NULL ? context->accountant : NULL;
}

#define FOR_ACCOUNTANTS(each, first)                                                               \
    for (MemoryContext each = (first); (each) != NULL; (each) = accountant_of((each)->parent))

void mcxt_accountants_add(MemoryContext accountant, size_t bytes) {
    FOR_ACCOUNTANTS(each, accountant) {
        each->subtree_bytes += bytes;
        if (each->tracks_peak)
            each->peak_bytes = mcxt_max(each->peak_bytes, each->subtree_bytes);
    }
}

static void note_refusal(MemoryContext limiter) {
    mcxt_thread.refusal = MCXT_REFUSED_BY_LIMIT;
    mcxt_thread.refused_by = limiter;
}

size_t mcxt_accountants_allowance(MemoryContext accountant, size_t needed) {
    size_t allowance = SIZE_MAX;
    FOR_ACCOUNTANTS(each, accountant) {
        size_t left = each->limit - mcxt_min(each->limit, each->subtree_bytes);
        if (each->limit == 0 || left >= allowance)
            continue;
        allowance = left;
        if (left < needed)
            note_refusal(each);
    }
    return allowance;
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
    if (from == to)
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
    mcxt_accountants_add(from, 0 - bytes);
    mcxt_accountants_add(to, bytes);
    if (root->accountant != root)
        replace_accountant(root, to);
    return true;
}
