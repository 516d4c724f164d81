/*
 * The address map of the library's own heap: an entry for each granule of 1 KB, which names the
 * block that the granule is in, or is NULL.
 *
 * Most blocks are never looked up, so a new one gets only a few entries: its first granule's, and
 * then that of the next multiple of each power of two. Clearing the low bits of any granule's
 * number, one by one, leads to one of those. The first lookup then writes the rest.
 */
#ifndef MCXT_SOURCE_HEAP_MAP_H
#define MCXT_SOURCE_HEAP_MAP_H

#include <stdatomic.h>

#include "mcxt/base/probe.h"
#include "mcxt/layout/block.h"

/** The heap's unit. Each of its blocks starts on a multiple of this. */
#define MCXT_GRANULE MCXT_KB

#define MCXT_LEAF_GRANULES ((uintptr_t)1 << 16)
#define MCXT_LEAF_SPAN (MCXT_LEAF_GRANULES * MCXT_GRANULE)
#define MCXT_MAP_ROOTS ((size_t)1 << 14)

/**
 * The tag of an entry for a block whose header lies apart. On 64-bit systems, bit 62 makes
 * mcxt_heap_map_entry_suits fail for every address, even a misaligned one.
 */
#define MCXT_ENTRY_APART ((uintptr_t)(UINT64_C(1) << 62 | 1))

/** A block's address, with those bits if its header lies apart; or 0. */
typedef atomic_uintptr_t mcxt_map_entry;

/** The entries for 64 MB of addresses. Leaves are never freed, so reading one needs no lock. */
typedef struct mcxt_map_leaf {
    mcxt_map_entry entries[MCXT_LEAF_GRANULES];
    uintptr_t number;
    _Atomic(struct mcxt_map_leaf *) next; /* under the same root */
} mcxt_map_leaf;

extern MCXT_HIDDEN _Atomic(mcxt_map_leaf *) mcxt_map_roots[MCXT_MAP_ROOTS];

/**
 * The entry for an address in the first leaf under its root, which may be another address's leaf.
 */
static inline uintptr_t mcxt_heap_map_entry(const void *address) {
    mcxt_map_leaf *leaf =
        atomic_load_explicit(&mcxt_map_roots[(uintptr_t)address / MCXT_LEAF_SPAN % MCXT_MAP_ROOTS],
                             memory_order_acquire);
    if (MCXT_UNLIKELY(leaf == NULL))
        return (uintptr_t)address;
    return atomic_load_explicit(
        &leaf->entries[(uintptr_t)address / MCXT_GRANULE % MCXT_LEAF_GRANULES],
        memory_order_relaxed);
}

/**
 * Whether such an entry is the address's own block, and there is room for a header before the
 * address. One comparison refuses an empty entry, another leaf's, a large block and a misaligned
 * address.
 */
static inline bool mcxt_heap_map_entry_suits(uintptr_t entry, const void *address) {
    uintptr_t distance = (uintptr_t)address - 8 - entry;
    if (MCXT_ENTRY_APART == 1 && (entry & 1))
        return false;
    return (distance >> 3 | distance << (8 * sizeof distance - 3)) < MCXT_MAX_BLOCK_SIZE / 8;
}

/** The block that an address is in, if its own entry says so; if not, NULL. */
static inline mcxt_block *mcxt_heap_map_hint(const void *address) {
    uintptr_t number = (uintptr_t)address / MCXT_LEAF_SPAN;
    mcxt_map_leaf *leaf =
        atomic_load_explicit(&mcxt_map_roots[number % MCXT_MAP_ROOTS], memory_order_acquire);
    if (MCXT_UNLIKELY(leaf == NULL || leaf->number != number))
        return NULL;
    uintptr_t entry =
        atomic_load_explicit(&leaf->entries[(uintptr_t)address / MCXT_GRANULE % MCXT_LEAF_GRANULES],
                             memory_order_relaxed);
    return (mcxt_block *)(entry & ~MCXT_ENTRY_APART);
}

void mcxt_heap_map_add(mcxt_block *block);
/** Comes before any change to the block's place or size. */
void mcxt_heap_map_remove(mcxt_block *block);
/** Writes all of a block's entries. Only the thread that uses its context may ask. */
void mcxt_heap_map_fill(mcxt_block *block);

/** Leaves that were mapped before it was known where they would be needed. */
typedef struct mcxt_spare_leaves {
    char *memory;
    size_t size;
} mcxt_spare_leaves;

/** Maps enough leaves for a range of this size, wherever it lies. */
bool mcxt_spare_leaves_take(mcxt_spare_leaves *spare, size_t size);
void mcxt_spare_leaves_give(const mcxt_spare_leaves *spare);

/* The caller of these holds the heap's lock. */

/** The block that an address is in, or NULL. It may be another thread's. */
mcxt_block *mcxt_heap_map_find(const void *address);

/** Makes entries exist for a range. It can fail only if the spare leaves are NULL. */
bool mcxt_heap_map_cover(const char *start, size_t size, mcxt_spare_leaves *spare);
/** Gives up the memory of the entries for a range that holds no block. */
void mcxt_heap_map_discard(const char *start, size_t size);

#endif
