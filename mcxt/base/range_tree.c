#include "mcxt/base/range_tree.h"

/* A parent's priority is above its children's. Their being random keeps the tree shallow. */
static uint64_t priority_of(const mcxt_range *node) { return mcxt_scramble((uintptr_t)node); }

static size_t heaviest_in(const mcxt_range *node) { return node != NULL ? node->heaviest : 0; }

static mcxt_range *reweigh(mcxt_range *node) {
    node->heaviest =
        mcxt_max(node->weight, mcxt_max(heaviest_in(node->lower), heaviest_in(node->higher)));
    return node;
}

static mcxt_range **toward(mcxt_range *node, uintptr_t start) {
    return start < node->start ? &node->lower : &node->higher;
}

static void split_ranges(mcxt_range *root, uintptr_t at, mcxt_range **lower, mcxt_range **higher) {
    if (root == NULL) {
        *lower = *higher = NULL;
    } else if (root->start < at) {
        split_ranges(root->higher, at, &root->higher, higher);
        *lower = reweigh(root);
    } else {
        split_ranges(root->lower, at, lower, &root->lower);
        *higher = reweigh(root);
    }
}

static mcxt_range *join_ranges(mcxt_range *lower, mcxt_range *higher) {
    if (lower == NULL || higher == NULL)
        return lower != NULL ? lower : higher;
    if (priority_of(lower) > priority_of(higher)) {
        lower->higher = join_ranges(lower->higher, higher);
        return reweigh(lower);
    }
    higher->lower = join_ranges(lower, higher->lower);
    return reweigh(higher);
}

void mcxt_range_insert(mcxt_range **root, mcxt_range *node) {
    uint64_t priority = priority_of(node);
    for (; *root != NULL && priority_of(*root) > priority; root = toward(*root, node->start))
        (*root)->heaviest = mcxt_max((*root)->heaviest, node->weight);
    split_ranges(*root, node->start, &node->lower, &node->higher);
    *root = reweigh(node);
}

void mcxt_range_remove(mcxt_range **root, const mcxt_range *node) {
    if (*root == node) {
        *root = join_ranges(node->lower, node->higher);
        return;
    }
    mcxt_range_remove(toward(*root, node->start), node);
    reweigh(*root);
}

void mcxt_range_changed(mcxt_range *root, const mcxt_range *node) {
    if (root != node)
        mcxt_range_changed(*toward(root, node->start), node);
    reweigh(root);
}

mcxt_range *mcxt_range_first(mcxt_range *root, uintptr_t from, size_t weight) {
    for (; root != NULL && root->heaviest >= weight; root = root->higher) {
        if (root->start < from)
            continue;
        mcxt_range *lower = mcxt_range_first(root->lower, from, weight);
        if (lower != NULL)
            return lower;
        if (root->weight >= weight)
            return root;
    }
    return NULL;
}

mcxt_range *mcxt_range_last(mcxt_range *root, uintptr_t up_to, size_t weight) {
    for (; root != NULL && root->heaviest >= weight; root = root->lower) {
        if (root->start > up_to)
            continue;
        mcxt_range *higher = mcxt_range_last(root->higher, up_to, weight);
        if (higher != NULL)
            return higher;
        if (root->weight >= weight)
            return root;
    }
    return NULL;
}
