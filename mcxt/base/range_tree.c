#include "mcxt/base/range_tree.h"

/* A parent's priority is above its children's. Their being random keeps the tree shallow. */
static uint64_t priority_of(const mcxt_range *node) { return mcxt_scramble((uintptr_t)node); }

static size_t heaviest_in(const mcxt_range *node) { return node != NULL ? node->heaviest : 0; }

/* Returns whether the node's heaviest has changed. */
static bool reweigh(mcxt_range *node) {
    size_t old = node->heaviest;
    node->heaviest = mcxt_max(
        node->weight, mcxt_max(heaviest_in(node->children[0]), heaviest_in(node->children[1])));
    return node->heaviest != old;
}

void mcxt_range_changed(mcxt_range *node) {
    while (node != NULL && reweigh(node))
        node = node->parent;
}

/* Puts a node, or NULL, where another one hangs. */
static void replace_range(mcxt_range **root, const mcxt_range *old, mcxt_range *node) {
    mcxt_range *parent = old->parent;
    *(parent != NULL ? &parent->children[parent->children[1] == old] : root) = node;
    if (node != NULL)
        node->parent = parent;
}

/* Makes a node the parent of its parent, and keeps the order. */
static void rotate_up(mcxt_range **root, mcxt_range *node) {
    mcxt_range *parent = node->parent;
    bool side = parent->children[1] == node;
    mcxt_range *between = node->children[!side];
    replace_range(root, parent, node);
    parent->children[side] = between;
    if (between != NULL)
        between->parent = parent;
    node->children[!side] = parent;
    parent->parent = node;
    node->heaviest = parent->heaviest;
    reweigh(parent);
}

void mcxt_range_insert(mcxt_range **root, mcxt_range *node) {
    mcxt_range *parent = NULL;
    mcxt_range **link = root;
    for (; *link != NULL; link = &parent->children[node->start > parent->start]) {
        parent = *link;
        parent->heaviest = mcxt_max(parent->heaviest, node->weight);
    }
    *link = node;
    node->children[0] = node->children[1] = NULL;
    node->parent = parent;
    node->heaviest = node->weight;
    while (node->parent != NULL && priority_of(node) > priority_of(node->parent))
        rotate_up(root, node);
}

void mcxt_range_remove(mcxt_range **root, mcxt_range *node) {
    mcxt_range **children = node->children;
    while (children[0] != NULL && children[1] != NULL)
        rotate_up(root, children[priority_of(children[1]) > priority_of(children[0])]);
    replace_range(root, node, children[children[0] == NULL]);
    mcxt_range_changed(node->parent);
}

static bool has_heavy_node(const mcxt_range *root, size_t weight) {
    return root != NULL && root->heaviest >= weight;
}

/* The heavy enough node that is farthest to one side, in a subtree that has one. */
static mcxt_range *outermost(mcxt_range *root, bool side, size_t weight) {
    for (;;) {
        if (has_heavy_node(root->children[side], weight))
            root = root->children[side];
        else if (root->weight >= weight)
            return root;
        else
            root = root->children[!side];
    }
}

/* The same among the nodes that do not lie past a bound on that side. */
static inline mcxt_range *outermost_within(mcxt_range *root, bool side, uintptr_t bound,
                                           size_t weight) {
    /* The nearest to the bound that is heavy enough itself, or has such a node on its far side. */
    mcxt_range *nearest = NULL;
    while (has_heavy_node(root, weight)) {
        bool is_past = side ? root->start > bound : root->start < bound;
        if (!is_past && (root->weight >= weight || has_heavy_node(root->children[!side], weight)))
            nearest = root;
        root = root->children[side != is_past];
    }
    return nearest == NULL || nearest->weight >= weight
               ? nearest
               : outermost(nearest->children[!side], side, weight);
}

mcxt_range *mcxt_range_first(mcxt_range *root, uintptr_t from, size_t weight) {
    return outermost_within(root, false, from, weight);
}

mcxt_range *mcxt_range_last(mcxt_range *root, uintptr_t up_to, size_t weight) {
    return outermost_within(root, true, up_to, weight);
}

mcxt_neighbours mcxt_range_neighbours(mcxt_range *root, uintptr_t start, uintptr_t end) {
    mcxt_range *nearest[2] = {NULL, NULL};
    for (; root != NULL; root = root->children[start > root->start])
        nearest[start < root->start] = root;
    return (mcxt_neighbours){nearest[0] != NULL && mcxt_range_end(nearest[0]) == start ? nearest[0]
                                                                                       : NULL,
                             nearest[1] != NULL && nearest[1]->start == end ? nearest[1] : NULL};
}
