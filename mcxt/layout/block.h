/*
 * A block: one piece of memory from a source. Most hold many chunks, and look like this:
 *
 *     header | the context, in its first block | the kind's part | bitmaps | chunks ...
 *
 * A large block holds one chunk, which needs no header of its own.
 */
#ifndef MCXT_LAYOUT_BLOCK_H
#define MCXT_LAYOUT_BLOCK_H

#include "mcxt/base/bitmap.h"
#include "mcxt/layout/debug_state.h"

#define MCXT_BLOCK_ALIGNMENT 16
#define MCXT_MIN_BLOCK_SIZE MCXT_KB
/** No block that holds many chunks is larger, so 32 bits count anything in one. */
#define MCXT_MAX_BLOCK_SIZE (8 * MCXT_MB)

typedef struct mcxt_block {
    _Alignas(MCXT_BLOCK_ALIGNMENT) MemoryContext context; /* NULL once it has been released */
    /* What the inline paths use for its chunks: the context's, or one that is closed. */
    mcxt_fast_state *fast;
    char *start;    /* where chunks begin; in a large block, the chunk */
    uint64_t stamp; /* see header.h */
    char *top;      /* where carving stopped, or the large chunk ends; see mcxt_block_top */
    /* The kind's own counters. An AllocSet keeps bytes in both; see kinds/free_space.c. */
    uint32_t freed_bytes;
    uint32_t freed_chunks;
    uint16_t kind_offset; /* of the kind's part */
    bool is_large;
    bool is_nofree;         /* of a large chunk */
    uint8_t alignment_log2; /* that a large chunk was asked for with */
    bool is_apart;          /* this header is not in the block's memory, which begins at start */
    bool has_all_entries;   /* in the address map; see source/heap_map.h */
    bool is_queued;         /* of a large chunk: another thread has freed it */
    bool has_idle_context;  /* see mcxt_blocks_revive_context */
    size_t size;
    /* The context's list; later the quarantine's, or the cache's. */
    struct mcxt_block *next;
    struct mcxt_block *previous;
    uintptr_t seal; /* see mcxt_block_is_sealed */
    MCXT_DEBUG_STATE(mcxt_block_debug)
} mcxt_block;

static inline bool mcxt_is_queued(const mcxt_block *block) {
    return block->is_large && block->is_queued;
}

/** Where the block's memory begins. */
static inline char *mcxt_block_memory(const mcxt_block *block) {
    return block->is_apart ? block->start : (char *)block;
}

static inline char *mcxt_block_end(const mcxt_block *block) {
    return mcxt_block_memory(block) + block->size;
}

/** The bytes from start to the block's end. */
static inline size_t mcxt_block_capacity(const mcxt_block *block) {
    return (size_t)(mcxt_block_end(block) - block->start);
}

static inline void *mcxt_block_kind_part(const mcxt_block *block) {
    return (char *)block + block->kind_offset;
}

/** The bytes of a bitmap that has a bit for each 8 bytes of a block. */
static inline size_t mcxt_block_bitmap_size(size_t block_size) {
    return mcxt_bitmap_size(block_size / 8);
}

/** An address's bit in such a bitmap. */
static inline size_t mcxt_block_bit(const mcxt_block *block, const char *address) {
    return (size_t)(address - (const char *)block) / 8;
}

static inline char *mcxt_block_bit_address(const mcxt_block *block, size_t bit) {
    return (char *)block + 8 * bit;
}

static inline uintptr_t mcxt_block_seal(const mcxt_block *block) {
    return ~((uintptr_t)block ^ (uintptr_t)block->context);
}

static inline void mcxt_block_set_context(mcxt_block *block, MemoryContext context) {
    block->context = context;
    block->seal = mcxt_block_seal(block);
}

/**
 * Whether this is still a block's header. A program may drop a buffer without deleting the context
 * in it, and then use the memory for something else.
 */
static inline bool mcxt_block_is_sealed(const mcxt_block *block) {
    return block->seal == mcxt_block_seal(block);
}

#endif
