/*
 * The slow paths of a cursor. A slice is carved from the context as if it were one nofree chunk, so
 * the context is whole whether or not the cursor is ever closed. Where the inline nofree path is
 * closed, a slice is a single chunk, and every request comes here.
 */
#include "mcxt/entry/entry.h"
#include "mcxt/entry/sampling.h"

#define SMALLEST_SLICE ((size_t)1024)
#define LARGEST_SLICE ((size_t)32 * 1024)
/* Added to the end of a slice that a sampler has cut short. No multiple of 8 fits in it. */
#define ENDS_AT_POINT 1

uint64_t mcxt_cursor_begin(MemoryContext context) {
    mcxt_require_context(context, "MemoryCursorOpen");
    return context->resets;
}

void mcxt_cursor_give_back(MemoryContext context, uint64_t resets, char *next, char *end) {
    mcxt_require_context(context, "MemoryCursorClose");
    end = (char *)((uintptr_t)end & ~(uintptr_t)ENDS_AT_POINT);
    if (resets != context->resets || next == end || end != context->fast.cursor)
        return;
    bool was_armed = mcxt_disarm(context);
    context->fast.cursor = next;
    mcxt_arm_if(context, was_armed);
}

/* Returns the end of a slice that begins at the cursor. */
static char *carve_slice(MemoryContext context) {
    bool was_armed = mcxt_disarm(context);
    /* Half the room at most, so that other allocations and cursors are not forced to grow. */
    size_t room = mcxt_room(context);
    size_t more =
        room <= SMALLEST_SLICE ? room : mcxt_min(mcxt_round_down(room / 2, 8), LARGEST_SLICE);
    size_t size = was_armed ? mcxt_min(more, mcxt_countdown_slice(context)) : more;
    char *end = mcxt_carve(context, size) + size;
    mcxt_arm_if(context, was_armed);
    return size < more ? end + ENDS_AT_POINT : end;
}

static bool is_sure_to_fit(MemoryContext context, size_t size) {
    size_t room = mcxt_room(context);
    return context->fast.nofree_limit != 0 && size <= room &&
           MCXT_ROUND8(mcxt_max(size, 1)) + mcxt_effective_alignment(size, 8) - 8 <= room;
}

static mcxt_slice take_slice(MemoryContext context, uint64_t resets, char *next, char *end,
                             size_t size) {
    mcxt_require_context(context, "MemoryCursorAlloc");
    if (resets != context->resets) {
        mcxt_path path;
        mcxt_path_write(&path, context);
        mcxt_raise(MCXT_ERROR_INVALID_OPERATION,
                   "MemoryCursorAlloc called on a cursor after a reset of its context \"%s\"%s",
                   mcxt_path_text(&path), context->methods->rewind != NULL ? ", or a rewind" : "");
    }
    /*
     * The old slice goes back only once nothing can fail: after an error the cursor still has it.
     * So a chunk that will not fit in its place is allocated first.
     */
    size_t rounded = MCXT_ROUND8(mcxt_max(size, 1));
    mcxt_offer_context(context);
    bool was_armed = mcxt_disarm(context);
    if (was_armed && end != NULL)
        mcxt_countdown_after_slice(context, mcxt_round_down((size_t)(end - next), 8),
                                   (uintptr_t)end & ENDS_AT_POINT);
    bool fits = is_sure_to_fit(context, size);
    mcxt_arm_if(context, was_armed);
    if (fits)
        mcxt_cursor_give_back(context, resets, next, end);
    char *chunk = mcxt_alloc_for(context, size, MCXT_ALLOC_NOFREE);
    /* A chunk with a block of its own has left the old slice last in the current block. */
    if (!fits)
        mcxt_cursor_give_back(context, resets, next, end);
    mcxt_slice slice = {chunk, chunk + rounded};
    if (context->fast.nofree_limit != 0 && slice.end == context->fast.cursor)
        slice.end = carve_slice(context);
    return slice;
}

mcxt_slice mcxt_cursor_refill(MemoryContext context, uint64_t resets, char *next, char *end,
                              size_t size) {
    MCXT_NOTE_CALLER();
    return take_slice(context, resets, next, end, size);
}

MemoryCursor mcxt_MemoryCursorOpen(MemoryContext context) { return MemoryCursorOpen(context); }

void *mcxt_MemoryCursorAlloc(MemoryCursor *cursor, size_t size) {
    MCXT_NOTE_CALLER();
    /* A refill through the inline function would put this one on record, as its caller. */
    if (mcxt_cursor_has_room(cursor, size))
        return MemoryCursorAlloc(cursor, size);
    return mcxt_cursor_adopt(
        cursor, take_slice(cursor->context, cursor->resets, cursor->next, cursor->end, size), size);
}

void mcxt_MemoryCursorClose(MemoryCursor *cursor) { MemoryCursorClose(cursor); }
