/* Walks over a block's slots. */
#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

static inline bool slots_are_intact(const mcxt_block *block, bool block_is_open) {
    for (char *slot = block->debug.first_slot; slot != NULL;) {
        mcxt_record record = mcxt_record_read(block, slot);
        if (!mcxt_record_is_intact(block, &record, block_is_open))
            return false;
        slot = mcxt_record_next(&record);
    }
    return true;
}

/* The part of a block that its slots cover. Opening no more keeps a near-empty block cheap. */
static size_t carved_size(const mcxt_block *block) { return (size_t)(block->top - block->start); }

bool mcxt_live_block_is_intact(const mcxt_block *block) { return slots_are_intact(block, false); }

bool mcxt_held_block_is_intact(const mcxt_block *block) {
    mcxt_tool_open(block->start, carved_size(block));
    bool intact = slots_are_intact(block, true);
    mcxt_tool_hide(block->start, carved_size(block));
    return intact;
}

void mcxt_block_clobber(mcxt_block *block) {
    mcxt_tool_open(block->start, carved_size(block));
    for (char *slot = block->debug.first_slot; slot != NULL;) {
        mcxt_record record = mcxt_record_read(block, slot);
        if (!mcxt_record_is_intact(block, &record, true)) {
            mcxt_tool_hide(block->start, carved_size(block));
            mcxt_report_damage(block);
        }
        if (record.state == MCXT_LIVE) {
            mcxt_fill_freed(record.chunk, mcxt_record_extent(&record));
            mcxt_record_set_state(slot, MCXT_RESET);
        }
        slot = mcxt_record_next(&record);
    }
    mcxt_tool_hide(block->start, carved_size(block));
}

void mcxt_hook_check_context(MemoryContext context) {
    MCXT_FOR_BLOCKS(block, context) {
        if (!mcxt_live_block_is_intact(block))
            mcxt_report_damage(block);
    }
}

bool mcxt_hook_for_each_chunk(MemoryContext context, mcxt_chunk_visitor visit, void *arg) {
    MCXT_FOR_BLOCKS(block, context) {
        for (char *slot = block->debug.first_slot; slot != NULL;) {
            mcxt_record record = mcxt_record_read(block, slot);
            if (!mcxt_record_is_sane(block, &record))
                mcxt_report_damage(block);
            if (record.state == MCXT_LIVE)
                visit(arg, record.chunk, record.size, (const void *)(uintptr_t)mcxt_peek(slot));
            slot = mcxt_record_next(&record);
        }
    }
    return true;
}

#endif
