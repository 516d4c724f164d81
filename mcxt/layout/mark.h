/* Marks. The valid ones form a chain of small chunks in the context, newest first. */
#ifndef MCXT_LAYOUT_MARK_H
#define MCXT_LAYOUT_MARK_H

#include "mcxt/layout/context.h"

/** How far a context has come. It only ever adds blocks in front, and carves the current one. */
typedef struct mcxt_position {
    mcxt_block *newest_block;
    mcxt_block *current;
    char *cursor;
    size_t held_back; /* by a watcher, of what rewinds have freed before the cursor */
} mcxt_position;

typedef struct mcxt_mark_link {
    struct mcxt_mark_link *earlier;
    uint64_t serial; /* random, since a later link may lie where this one did */
} mcxt_mark_link;

/** What a MemoryContextMark holds. */
typedef struct mcxt_mark {
    mcxt_mark_link *link;
    uint64_t serial;
    mcxt_position position;
    uint32_t callback_count;
} mcxt_mark;

/** The context structure of a kind that has a rewind method. Its start method clears the mark. */
typedef struct mcxt_markable_context {
    MemoryContextData base;
    mcxt_mark newest;
} mcxt_markable_context;

static inline mcxt_mark *mcxt_newest_mark(MemoryContext context) {
    return &((mcxt_markable_context *)(void *)context)->newest;
}

/** Whether a rewind to a position would free what is at an address. */
static inline bool mcxt_lies_after(MemoryContext context, const mcxt_position *position,
                                   const void *address) {
    for (const mcxt_block *block = context->blocks; block != position->newest_block;
         block = block->next) {
        if (mcxt_within(address, block->start, mcxt_block_capacity(block)))
            return true;
    }
    return mcxt_within(address, position->cursor,
                       (size_t)(mcxt_block_end(position->current) - position->cursor));
}

#endif
