/*
 * The numbers that debugger/mcxt_layout.py needs. Debug information has no macros, so they are kept
 * in a variable, in every variant. One file of the library includes this.
 */
#ifndef MCXT_DEBUG_FOR_DEBUGGER_H
#define MCXT_DEBUG_FOR_DEBUGGER_H

#include "mcxt/debug/record.h"

__attribute__((used)) static const struct {
    uint64_t context_live;
    uint64_t max_block_size;
    uint64_t class_count;
    /* Of layout/header.h. */
    uint64_t header_multiplier;
    uint64_t link_multiplier;
    uint64_t link_tripwire;
    uint64_t class_shift;
    uint64_t classed_size_limit;
    uint64_t exact;
    uint64_t exact_size_limit;
    /* Of record.h; 0 in release. */
    uint64_t record_size;
    uint64_t meta_back;
    uint64_t meta_huge;
    uint64_t meta_state;
    uint64_t meta_live;
    uint64_t meta_freed;
    uint64_t meta_passed;
    uint64_t meta_nofree;
} mcxt_debugger_numbers = {
    .context_live = MCXT_CONTEXT_LIVE,
    .max_block_size = MCXT_MAX_BLOCK_SIZE,
    .class_count = MCXT_CLASS_COUNT,
    .header_multiplier = MCXT_SCRAMBLER,
    .link_multiplier = MCXT_UNSCRAMBLER,
    .link_tripwire = MCXT_LINK_TRIPWIRE,
    .class_shift = MCXT_HEADER_CLASS_SHIFT,
    .classed_size_limit = MCXT_BUFFER_SIZE,
    .exact = MCXT_VALUE_EXACT,
    .exact_size_limit = MCXT_EXACT_SIZE_LIMIT,
#if MCXT_CHECKING
    .record_size = MCXT_RECORD_SIZE,
    .meta_back = MCXT_META_BACK,
    .meta_huge = MCXT_META_HUGE,
    .meta_state =
        (UINT64_C(1) << MCXT_META_ALIGNMENT_SHIFT) - (UINT64_C(1) << MCXT_META_STATE_SHIFT),
    .meta_live = (uint64_t)MCXT_LIVE << MCXT_META_STATE_SHIFT,
    .meta_freed = (uint64_t)MCXT_FREED << MCXT_META_STATE_SHIFT,
    .meta_passed = (uint64_t)MCXT_PASSED << MCXT_META_STATE_SHIFT,
    .meta_nofree = UINT64_C(1) << MCXT_META_NOFREE_SHIFT,
#endif
};

#endif
