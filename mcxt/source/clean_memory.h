/*
 * The heap's dealings with the system. Clean memory is mapped, holds zeros and, as far as it covers
 * whole pages, takes no physical memory. It is either new, or has been given back.
 *
 * Sizes and addresses are multiples of MCXT_GRANULE. The caller holds the heap's lock.
 */
#ifndef MCXT_SOURCE_CLEAN_MEMORY_H
#define MCXT_SOURCE_CLEAN_MEMORY_H

#include "mcxt/source/free_ranges.h"

extern MCXT_HIDDEN mcxt_free_ranges mcxt_clean;

/** The bytes that the heap has mapped, whatever they are used for. */
size_t mcxt_mapped_bytes(void);

/** Maps more clean memory, with room for size bytes at an alignment. NULL if it is refused. */
mcxt_range *mcxt_clean_grow(size_t size, size_t alignment);

/**
 * Makes sure that there is a tree node for a free range. If none can be had, it takes the range's
 * first granule for nodes, for good, and shortens the range.
 */
void mcxt_prepare_to_free(uintptr_t *start, size_t *size);

/** Gives a range's memory back to the system. It becomes clean, or is unmapped. */
void mcxt_clean_add(uintptr_t start, size_t size);

/** Unmaps all the clean memory that can be. */
void mcxt_clean_unmap_all(void);

/**
 * Grows a range of whole pages that is in use, perhaps at another address. NULL means no change.
 */
char *mcxt_remap_range(char *start, size_t old_size, size_t size);

#endif
