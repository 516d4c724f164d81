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
    struct mcxt_range *children[2]; /* the lower, then the higher */
    struct mcxt_range *parent;
    uintptr_t start; /* no two in a tree are equal */
    size_t weight;
    size_t heaviest; /* in this subtree */
} mcxt_range;

/** Adds a node whose start and weight are set. */
void mcxt_range_insert(mcxt_range **root, mcxt_range *node);

void mcxt_range_remove(mcxt_range **root, mcxt_range *node);

/** Follows a change to a node's weight, or to its start that leaves the order as it was. */
void mcxt_range_changed(mcxt_range *node);

/** The lowest node that starts at or after from, and has at least this weight; or NULL. */
mcxt_range *mcxt_range_first(mcxt_range *root, uintptr_t from, size_t weight);

/** The highest node that starts at or before up_to, and has at least this weight; or NULL. */
mcxt_range *mcxt_range_last(mcxt_range *root, uintptr_t up_to, size_t weight);

/** Where a node ends, if its weight is its size. */
static inline uintptr_t mcxt_range_end(const mcxt_range *node) {
    return node->start + node->weight;
}

static inline mcxt_range *mcxt_range_starting_at(mcxt_range *root, uintptr_t address) {
    while (root != NULL && root->start != address)
        root = root->children[address > root->start];
    return root;
}

typedef struct mcxt_neighbours {
    mcxt_range *before;
    mcxt_range *after;
} mcxt_neighbours;

/**
 * If weights are sizes: the nodes that touch each end of a range that is not in the tree, or NULL.
 */
mcxt_neighbours mcxt_range_neighbours(mcxt_range *root, uintptr_t start, uintptr_t end);

#endif
