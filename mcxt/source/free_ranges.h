/*
 * A set of the heap's free ranges, in which neighbours are merged. The nodes lie elsewhere, so that
 * a free range is never touched and a stale write can't reach them. The caller holds the heap's
 * lock.
 */
#ifndef MCXT_SOURCE_FREE_RANGES_H
#define MCXT_SOURCE_FREE_RANGES_H

#include "mcxt/base/range_tree.h"

typedef struct mcxt_free_ranges {
    mcxt_range *root; /* a node's weight is its size */
    size_t bytes;
} mcxt_free_ranges;

/** Makes sure of the node that the next addition or removal may need. False if there is none. */
bool mcxt_free_ranges_prepare(void);

/** Gives the sets memory for nodes, for good, after the system has refused them any. */
void mcxt_free_ranges_supply(void *memory, size_t size);

/** Adds a range, once prepared. Returns the node that it became a part of. */
mcxt_range *mcxt_free_ranges_add(mcxt_free_ranges *set, uintptr_t start, size_t size);

/** Removes a part of a node. Unless that is at one of its ends, the caller has prepared. */
void mcxt_free_ranges_remove(mcxt_free_ranges *set, mcxt_range *node, uintptr_t start, size_t size);

/** The lowest node, or nearly, that has room for size bytes at an alignment; or NULL. */
mcxt_range *mcxt_free_ranges_find(const mcxt_free_ranges *set, size_t size, size_t alignment);

#endif
