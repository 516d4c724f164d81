/*
 * Chunks that have left the quarantine, and whose slots the kind has back. Each keeps its record
 * and its fill until its memory is reused, so until then a stale use is still found and explained.
 */
#ifndef MCXT_DEBUG_RETURNED_H
#define MCXT_DEBUG_RETURNED_H

#include "mcxt/debug/record.h"

#if MCXT_CHECKING

MCXT_UNCHECKED_INLINE bool mcxt_record_is_returned(const mcxt_record *record) {
    return record->state == MCXT_FREED && record->space == 0;
}

/** Marks a freed chunk whose slot is about to go back to the kind. */
MCXT_UNCHECKED_INLINE void mcxt_returned_add(mcxt_block *block, mcxt_record *record) {
    record->space = 0;
    mcxt_tool_pause();
    mcxt_record_write(block, record);
    mcxt_tool_resume();
    mcxt_tool_written(record->chunk - MCXT_META_BACK, 8);
    block->debug.returned_chunks++;
    /* The kind may now lower the block's top, and walks must still reach this chunk. */
    size_t reach = (size_t)(record->chunk - block->start) + mcxt_record_extent(record);
    block->debug.carved_size = mcxt_max(block->debug.carved_size, reach);
}

/** The part of mcxt_returned_forget that is not inline. Unmarked here, clang would inline it. */
MCXT_UNCHECKED void mcxt_returned_forget_any(mcxt_block *block, char *start, const char *end,
                                             bool has_header);

/**
 * Verifies and forgets those in a range that is being reused. Its first word may be a header, which
 * the kind has already written.
 */
MCXT_UNCHECKED_INLINE void mcxt_returned_forget(mcxt_block *block, char *start, const char *end,
                                                bool has_header) {
    if (block->debug.returned_chunks != 0)
        mcxt_returned_forget_any(block, start, end, has_header);
}

#endif

#endif
