/*
 * An ordered set of nodes, each with a start and a weight, that finds the first or last node that
 * is heavy enough. With a free range's size as its weight, that is a first fit.
 *
 * It is a treap: every operation takes logarithmic time on average, and none allocates.
 */
#ifndef MCXT_BASE_RANGE_TREE_H
#define MCXT_BASE_RANGE_TREE_H

#include "mcxt/base/arithmetic.h"

typedef struct mcxt_range {
    struct mcxt_range *lower;
    struct mcxt_range *higher;
    uintptr_t start; /* no two in a tree are equal */
    size_t weight;
    size_t heaviest; /* in this subtree */
} mcxt_range;

/** Adds a node whose start and weight are set. */
void mcxt_range_insert(mcxt_range **root, mcxt_range *node);

void mcxt_range_remove(mcxt_range **root, const mcxt_range *node);

/** Follows a change to a node's weight, or to its start that leaves the order as it was. */
void mcxt_range_changed(mcxt_range *root, const mcxt_range *node);

/** The lowest node that starts at or after from, and has at least this weight; or NULL. */
mcxt_range *mcxt_range_first(mcxt_range *root, uintptr_t from, size_t weight);

/** The highest node that starts at or before up_to, and has at least this weight; or NULL. */
mcxt_range *mcxt_range_last(mcxt_range *root, uintptr_t up_to, size_t weight);

/** Where a node ends, if its weight is its size. */
static inline uintptr_t mcxt_range_end(const mcxt_range *node) {
    return node->start + node->weight;
}

/** The node that ends just at an address, if weights are sizes; or NULL. */
static inline mcxt_range *mcxt_range_ending_at(mcxt_range *root, uintptr_t address) {
    mcxt_range *node = mcxt_range_last(root, address - 1, 0);
    return node != NULL && mcxt_range_end(node) == address ? node : NULL;
}

static inline mcxt_range *mcxt_range_starting_at(mcxt_range *root, uintptr_t address) {
    while (root != NULL && root->start != address)
        root = address < root->start ? root->lower : root->higher;
    return root;
}

#endif
