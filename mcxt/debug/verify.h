/* Finding and reporting damage to red zones and freed memory. */
#ifndef MCXT_DEBUG_VERIFY_H
#define MCXT_DEBUG_VERIFY_H

#include "mcxt/debug/record.h"

#if MCXT_CHECKING

/** Whether a record can be trusted enough to look at the memory that it describes. */
static inline bool mcxt_record_is_sane(const mcxt_block *block, const mcxt_record *record) {
    uintptr_t end = (uintptr_t)mcxt_block_end(block);
    return (record->state == MCXT_LIVE || record->state == MCXT_FREED ||
            record->state == MCXT_RESET) &&
           (uintptr_t)record->chunk < end &&
           mcxt_record_extent(record) <= end - (uintptr_t)record->chunk &&
           record->slot + record->next <= block->debug.last_slot &&
           mcxt_tag_has_magic(mcxt_tag_of(record->slot));
}

static inline bool mcxt_sentinel_is_intact(const mcxt_record *record) {
    uint64_t changed = mcxt_peek(record->chunk + record->size) ^ MCXT_REPEATED(MCXT_SENTINEL_BYTE);
    const char *end = record->chunk + mcxt_record_extent(record);
    for (const char *word = record->chunk + MCXT_ROUND8(record->size); word < end; word += 8)
        changed |= mcxt_peek(word) ^ MCXT_REPEATED(MCXT_SENTINEL_BYTE);
    return changed == 0;
}

/** Whether a freed chunk holds its fill. Unless its block is open, it is hidden again after. */
static inline bool mcxt_fill_is_intact(const mcxt_record *record, bool block_is_open) {
    size_t extent = mcxt_record_extent(record);
    uint64_t changed = 0;
    if (!block_is_open)
        mcxt_tool_open(record->chunk, extent);
    if (extent > 128) {
        /* Every word equals the next, and so the first. */
        changed = (*(mcxt_word *)record->chunk ^ MCXT_REPEATED(MCXT_FREED_BYTE)) |
                  (memcmp(record->chunk, record->chunk + 8, extent - 8) != 0);
    } else {
        for (size_t at = 0; at < extent; at += 8)
            changed |= *(mcxt_word *)(record->chunk + at) ^ MCXT_REPEATED(MCXT_FREED_BYTE);
    }
    if (!block_is_open)
        mcxt_tool_hide(record->chunk, extent);
    return changed == 0;
}

static inline bool mcxt_record_is_intact(const mcxt_block *block, const mcxt_record *record,
                                         bool block_is_open) {
    if (!mcxt_record_is_sane(block, record) ||
        mcxt_peek(record->chunk - 8) != MCXT_REPEATED(MCXT_GUARD_BYTE))
        return false;
    return record->state == MCXT_LIVE ? mcxt_sentinel_is_intact(record)
                                      : mcxt_fill_is_intact(record, block_is_open);
}

/** Whether every slot of a live block is intact. */
bool mcxt_live_block_is_intact(const mcxt_block *block);

/** The same for a block in quarantine. */
bool mcxt_held_block_is_intact(const mcxt_block *block);

/** Verifies a block whose chunks all die now, fills them, and hides it. */
void mcxt_block_clobber(mcxt_block *block);

/** Reports the first damage in a block that has some, and aborts. */
MCXT_NORETURN void mcxt_report_damage(const mcxt_block *block);

/** Fills in a finding for the slot in which an address lies. */
void mcxt_identify_in_block(const mcxt_block *block, const char *address, mcxt_finding *finding);

/** An mcxt_describer. */
void mcxt_describe_address(const mcxt_block *block, const char *address);

#endif

#endif
