/*
 * Cursors: nofree allocation for tight loops. A cursor is a local variable that holds a slice of a
 * context, so the compiler can keep it in registers as long as its address does not escape.
 */
#ifndef MCXT_API_CURSOR_H
#define MCXT_API_CURSOR_H

#include "fast_path.h"

/** A cursor. Its fields are private. Don't use two copies of one. */
typedef struct MemoryCursor {
    char *next;
    char *end;
    MemoryContext context;
    uint64_t resets;
} MemoryCursor;

/** The exported twins of the inline functions below, for other languages. */
MCXT_API MemoryCursor mcxt_MemoryCursorOpen(MemoryContext context);
MCXT_API void *mcxt_MemoryCursorAlloc(MemoryCursor *cursor, size_t size);
MCXT_API void mcxt_MemoryCursorClose(MemoryCursor *cursor);

/** Private: a chunk, and the end of the slice that it starts. */
typedef struct mcxt_slice {
    char *chunk;
    char *end;
} mcxt_slice;

/** Private: the slow paths. They take the fields by value, so that the cursor does not escape. */
MCXT_API uint64_t mcxt_cursor_begin(MemoryContext context);
MCXT_API mcxt_slice mcxt_cursor_refill(MemoryContext context, uint64_t resets, char *next,
                                       char *end, size_t size);
MCXT_API void mcxt_cursor_give_back(MemoryContext context, uint64_t resets, char *next, char *end);

/** Opens a cursor. It is valid until a reset, rewind or delete of the context. */
MCXT_INLINE MemoryCursor MemoryCursorOpen(MemoryContext context) {
    MemoryCursor cursor = {NULL, NULL, context, mcxt_cursor_begin(context)};
    return cursor;
}

/* Private: moves the cursor to a new slice, past its first chunk. */
MCXT_INLINE void *mcxt_cursor_adopt(MemoryCursor *cursor, mcxt_slice slice, size_t size) {
    cursor->next = slice.chunk + (size == 0 ? 8 : MCXT_ROUND8(size));
    cursor->end = slice.end;
    return slice.chunk;
}

/** Allocates a nofree chunk in the cursor's context, on the terms of palloc_nofree. */
MCXT_INLINE void *MemoryCursorAlloc(MemoryCursor *cursor, size_t size) {
    mcxt_result carved = {cursor->next};
    if (MCXT_UNLIKELY(size - 1 >= MCXT_BUFFER_SIZE - 1 ||
                      (uintptr_t)carved.chunk + MCXT_ROUND8(size) > (uintptr_t)cursor->end))
        return mcxt_cursor_adopt(
            cursor,
            mcxt_cursor_refill(cursor->context, cursor->resets, carved.chunk, cursor->end, size),
            size);
    cursor->next = carved.chunk + MCXT_ROUND8(size);
    return carved.chunk;
}

/**
 * Gives the rest of the slice back, if the context has carved nothing since. The chunks live on.
 * Closing is optional: it saves at most 32 KB until the next reset. It is harmless after a reset,
 * and not allowed after a delete.
 */
MCXT_INLINE void MemoryCursorClose(MemoryCursor *cursor) {
    mcxt_cursor_give_back(cursor->context, cursor->resets, cursor->next, cursor->end);
    cursor->next = NULL;
    cursor->end = NULL;
}

#endif
