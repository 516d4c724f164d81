/* A block: one piece of memory from a source, which starts with this header. */
#ifndef MCXT_BASE_BLOCK_H
#define MCXT_BASE_BLOCK_H

#include "mcxt/base/arithmetic.h"

#define MCXT_BLOCK_ALIGNMENT 16
#define MCXT_MIN_BLOCK_SIZE ((size_t)1024)
/** A chunk header can point this far back, so blocks that hold many chunks are no larger. */
#define MCXT_MAX_BLOCK_SIZE ((size_t)8 * 1024 * 1024)
#define MCXT_PATH_SIZE 128

/** A context's ancestry as text, cut from the left if it is long. */
typedef struct mcxt_path {
    char text[MCXT_PATH_SIZE - 2];
    uint8_t path_at;
    uint8_t name_at;
} mcxt_path;

/** What ended the chunks that were live when a block was released. */
typedef enum mcxt_fate { MCXT_BY_RESET, MCXT_BY_DELETE, MCXT_BY_FREE } mcxt_fate;

/** What the debug hooks keep about a block. */
typedef struct mcxt_block_debug {
    char *first_slot; /* the chain of every slot carved so far */
    char *last_slot;
    size_t slot_count;    /* set at release */
    size_t huge_size;     /* the size of a chunk too large for its record */
    size_t header_size;   /* the part that is never hidden from the program */
    uint64_t owner;       /* the context's serial number, which outlives it */
    uint64_t serial;      /* the place in the quarantine */
    uint64_t reset_event; /* the tool's record of the reset or delete that released the block */
    uintptr_t tool_links[2];
    bool holds_context;
    bool is_leak_root; /* the tool was told to search it for pointers */
    mcxt_fate fate;
    mcxt_path path; /* set at release */
} mcxt_block_debug;

typedef struct mcxt_block {
    /* The context's list; later the quarantine's, or the cache's. */
    _Alignas(MCXT_BLOCK_ALIGNMENT) struct mcxt_block *next;
    struct mcxt_block *previous;
    MemoryContext context;
    uint64_t stamp; /* see header.h */
    size_t size;
    char *start; /* where chunks begin */
    char *top;   /* where carving stopped; for the current block, see mcxt_block_top */
    /* For a kind that counts frees by block. */
    uint32_t freed_bytes;
    union {
        uint32_t freed_chunks;
        uint32_t live_chunks; /* in a page; in an AllocSet's other blocks it is 0 */
    };
#if MCXT_CHECKING
    mcxt_block_debug debug;
#endif
} mcxt_block;

static inline char *mcxt_block_end(const mcxt_block *block) { return (char *)block + block->size; }

/** The bytes from start to the block's end. */
static inline size_t mcxt_block_capacity(const mcxt_block *block) {
    return (size_t)(mcxt_block_end(block) - block->start);
}

#endif
