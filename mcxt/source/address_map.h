/*
 * From any address to the blocks that hold it, without touching the memory there. The library's own
 * heap has one map, and all other blocks another. A block that is found may have no context.
 */
#ifndef MCXT_SOURCE_ADDRESS_MAP_H
#define MCXT_SOURCE_ADDRESS_MAP_H

#include "mcxt/source/heap_map.h"
#include "mcxt/source/registry.h"
#include "mcxt/source/source.h"

/** Usually the block that holds a chunk, with no lock. It may be NULL, or an outer block. */
static inline mcxt_block *mcxt_block_hint(const void *address) {
    mcxt_block *block = mcxt_heap_map_hint(address);
    return MCXT_LIKELY(block != NULL) ? block : mcxt_registry_hint(address);
}

/** Decides whether a block is the one that a search wants. */
typedef bool (*mcxt_block_test)(mcxt_block *block, void *arg);

/**
 * The innermost block that holds an address and passes the test, which may be NULL. A buffer may be
 * a chunk of another context, so there can be several. The block may belong to another copy of the
 * library in the process.
 */
mcxt_block *mcxt_block_search(const void *address, mcxt_block_test test, void *arg);

/** Makes the next hint for this address find this block. Only the block's thread may ask. */
void mcxt_block_remember(const void *address, mcxt_block *block);

/** The part of mcxt_block_of that is not inline. */
mcxt_block *mcxt_block_of_slowly(MemoryContext context, const void *address);

/** The block of one context that holds an address, or NULL. */
static inline mcxt_block *mcxt_block_of(MemoryContext context, const void *address) {
    uintptr_t entry = mcxt_heap_map_entry(address);
    if (MCXT_LIKELY(context->source == &mcxt_heap_source &&
                    mcxt_heap_map_entry_suits(entry, address) &&
                    ((mcxt_block *)entry)->context == context))
        return (mcxt_block *)entry;
    return mcxt_block_of_slowly(context, address);
}

#endif
