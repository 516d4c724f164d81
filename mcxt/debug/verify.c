/* Walks over a block's chunks. */
#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

MCXT_UNCHECKED mcxt_record mcxt_record_of(const mcxt_block *block, char *chunk) {
    mcxt_tool_pause();
    mcxt_record record = mcxt_record_read(block, chunk);
    mcxt_tool_resume();
    return record;
}

/* A reset does not ask the kind about each slot, as a free does. */
MCXT_UNCHECKED_INLINE bool has_lost_header(const mcxt_block *block, const mcxt_record *record) {
    return record->state == MCXT_LIVE && !record->is_nofree && !block->is_large &&
           !mcxt_value_is_valid(mcxt_header_read(mcxt_record_slot(record), block->stamp));
}

/* Returns NULL, or the damaged chunk at which it stopped. */
MCXT_UNCHECKED_INLINE char *verify_chunks(const mcxt_block *block, bool fills) {
    MCXT_FOR_RECORDED_CHUNKS(chunk, block) {
        __builtin_prefetch(chunk + MCXT_PREFETCH_DISTANCE);
        mcxt_record record = mcxt_record_read(block, chunk);
        if (MCXT_UNLIKELY(!mcxt_record_is_intact(block, &record) ||
                          (fills && has_lost_header(block, &record))))
            return chunk;
        if (fills)
            mcxt_fill(chunk, mcxt_record_extent(&record), MCXT_FREED_BYTE);
    }
    return NULL;
}

MCXT_UNCHECKED char *mcxt_first_damaged_chunk(const mcxt_block *block) {
    mcxt_tool_pause();
    char *damaged = verify_chunks(block, false);
    mcxt_tool_resume();
    return damaged;
}

void mcxt_block_verify(const mcxt_block *block) {
    char *damaged = mcxt_first_damaged_chunk(block);
    if (damaged != NULL)
        mcxt_report_damage(block, damaged);
}

/* Under Memcheck it is much quicker to open the memory than to pause the tool. */
bool mcxt_released_block_is_intact(const mcxt_block *block) {
    mcxt_tool_open(block->start, mcxt_carved_size(block));
    bool is_intact = mcxt_first_damaged_chunk(block) == NULL;
    mcxt_tool_hide(block->start, mcxt_carved_size(block));
    return is_intact;
}

MCXT_UNCHECKED static char *clobber_chunks(const mcxt_block *block) {
    return verify_chunks(block, true);
}

void mcxt_block_clobber(mcxt_block *block) {
    size_t size = MCXT_ROUND8(mcxt_carved_size(block));
    mcxt_tool_open(block->start, size);
    char *damaged = clobber_chunks(block);
    mcxt_tool_hide(block->start, size);
    if (damaged == NULL)
        return;
    /* The chunks before it have been filled, and must not be blamed for that. */
    MCXT_FOR_RECORDED_CHUNKS(chunk, block) {
        if (chunk < damaged)
            mcxt_flip_recorded(block, chunk);
    }
    mcxt_report_damage(block, damaged);
}

#endif
