/*
 * What the kinds share: carving chunks, and finding, resizing and explaining them by their headers.
 */
#ifndef MCXT_KINDS_CHUNKS_H
#define MCXT_KINDS_CHUNKS_H

#include "mcxt/blocks/large.h"
#include "mcxt/blocks/locate.h"
#include "mcxt/errors/errors.h"
#include "mcxt/kinds/kinds.h"

/** The largest chunk with no header that the inline path may carve: just under a buffer. */
#define MCXT_INLINE_NOFREE_LIMIT (MCXT_BUFFER_SIZE - 1)

/** The space that a chunk takes in a block that it shares. */
typedef struct mcxt_shape {
    size_t header;    /* 0 for a nofree chunk */
    size_t stride;    /* with the header */
    size_t alignment; /* of the chunk, which follows the header */
    uint64_t value;   /* for the header */
} mcxt_shape;

static inline mcxt_shape mcxt_shape_of(size_t size, size_t alignment, int flags) {
    size_t effective = mcxt_effective_alignment(size, alignment);
    if (flags & MCXT_ALLOC_NOFREE)
        return (mcxt_shape){0, MCXT_ROUND8(mcxt_max(size, 1)), effective, 0};
    uint64_t value = mcxt_value_for(size, alignment);
    return (mcxt_shape){MCXT_HEADER_SIZE, mcxt_value_stride(value), effective, value};
}

/** The bytes to skip, from the start of some free space, so that the chunk is aligned. */
static inline size_t mcxt_shape_padding(const mcxt_shape *shape, const char *start) {
    return mcxt_padding((uintptr_t)start + shape->header, shape->alignment);
}

/** The room that is enough wherever it lies. */
static inline size_t mcxt_shape_most(const mcxt_shape *shape) {
    return shape->stride + shape->alignment - 8;
}

static inline bool mcxt_shape_fits(const mcxt_shape *shape, const char *start, const char *end) {
    return mcxt_shape_padding(shape, start) + shape->stride <= (uintptr_t)end - (uintptr_t)start;
}

static inline bool mcxt_fits_at_cursor(MemoryContext context, const mcxt_shape *shape) {
    return mcxt_shape_fits(shape, context->fast.cursor, context->fast.end);
}

/** Makes a chunk of the space that starts here, after any padding. */
static inline char *mcxt_shape_start(const mcxt_shape *shape, char *start, uint64_t stamp) {
    return shape->header == 0 ? start
                              : mcxt_header_write(start + shape->header, stamp, shape->value);
}

/** Ends an alloc method. The chunk may be NULL. */
static inline void *mcxt_zero_if_asked(void *chunk, size_t size, int flags) {
    return (flags & MCXT_ALLOC_ZERO) && chunk != NULL ? memset(chunk, 0, size) : chunk;
}

/** Whether a request is too large for a context to grow by a shared block. */
static inline bool mcxt_is_large(MemoryContext context, size_t size) {
    return size >= MCXT_BUFFER_SIZE || size > mcxt_chunk_limit(context);
}

/** Whether the inline path would have carved this nofree request, large or not. */
static inline bool mcxt_inline_would_carve(MemoryContext context, size_t size, size_t alignment,
                                           int flags) {
    return (flags & MCXT_ALLOC_NOFREE) && alignment == 8 && size <= MCXT_INLINE_NOFREE_LIMIT &&
           MCXT_ROUND8(size) <= mcxt_room(context);
}

/** The chunk after one on a list. A damaged link is fatal. */
static inline char *mcxt_freelist_next(MemoryContext context, const char *chunk) {
    char *next;
    if (MCXT_UNLIKELY(!mcxt_link_read(chunk, &next)))
        mcxt_damaged_link(context, chunk);
    return next;
}

/** Counts the chunks on a list, which must be freed ones of this context. Damage is fatal. */
size_t mcxt_freelist_count(MemoryContext context, const char *first);

/** An open_inline_path method for a kind that gives every small request its class. */
void mcxt_open_classed_path(MemoryContext context);

/** A find method. */
bool mcxt_find_by_header(mcxt_chunk *chunk);

/**
 * The body of an explain method. A header that says its chunk was freed may lie in memory that has
 * since been handed out; is_still_free, if not NULL, tells those from the true ones.
 */
void mcxt_explain_by_headers(const char *address, const mcxt_block *block, mcxt_finding *finding,
                             bool (*is_still_free)(MemoryContext context, const char *chunk,
                                                   uint64_t value));

/** Says what is at an address near a live chunk, which may be nofree. */
void mcxt_explain_live_chunk(const char *address, const mcxt_chunk *chunk, bool is_nofree,
                             mcxt_finding *finding);

/**
 * Says what is at an address of a block that has held no chunk since it was taken or reset. Only
 * the keeper is known to have been this context's before.
 */
static inline void mcxt_explain_unused(const mcxt_block *block, mcxt_finding *finding) {
    bool was_reset = block == block->context->keeper && block->context->resets != 0;
    finding->what = was_reset ? MCXT_FOUND_RESET : MCXT_FOUND_GONE;
}

/** The bytes of a block that have been carved and are not counted as freed. */
static inline size_t mcxt_block_used_bytes(const mcxt_block *block) {
    return (size_t)(mcxt_block_top(block) - block->start) - block->freed_bytes;
}

/** Takes the end of a chunk that has shrunk. */
typedef void (*mcxt_tail_taker)(mcxt_block *block, char *start, size_t size);

/** The body of a resize method. A chunk grows within its class, or into the room at the cursor. */
void *mcxt_resize_by_header(const mcxt_chunk *chunk, size_t size, bool must_stay,
                            mcxt_tail_taker take_tail);

#endif
