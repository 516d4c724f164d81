/* Walks over a block's chunks. */
#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

MCXT_UNCHECKED mcxt_record mcxt_record_of(const mcxt_block *block, char *chunk) {
    mcxt_tool_pause();
    mcxt_record record = mcxt_record_read(block, chunk);
    mcxt_tool_resume();
    return record;
}

MCXT_UNCHECKED char *mcxt_first_damaged_chunk(const mcxt_block *block) {
    char *damaged = NULL;
    mcxt_tool_pause();
    MCXT_FOR_RECORDED_CHUNKS(chunk, block, mcxt_first_start(block)) {
        mcxt_record record;
        if (!mcxt_record_read_plain(chunk, MCXT_LIVE, &record))
            record = mcxt_record_read(block, chunk);
        if (MCXT_UNLIKELY(!mcxt_record_is_intact(block, &record))) {
            damaged = chunk;
            break;
        }
    }
    mcxt_tool_resume();
    return damaged;
}

void mcxt_block_verify(const mcxt_block *block) {
    char *damaged = mcxt_first_damaged_chunk(block);
    if (damaged != NULL)
        mcxt_report_damage(block, damaged);
}

/* Memcheck is much quicker on open memory than when it is paused. A sanitizer needs neither. */
static void open_for_pass(const char *start, size_t size) {
    if (!MCXT_HAS_SANITIZER)
        mcxt_tool_open(start, size);
}

MCXT_UNCHECKED static uint64_t checksum_of_sealed(const mcxt_block *block) {
    return mcxt_checksum(block->debug.sealed, block->debug.sealed_size);
}

/* One sum over the memory is much quicker than a visit to each chunk. */
bool mcxt_sealed_chunks_are_intact(const mcxt_block *block) {
    if (block->debug.sealed == NULL)
        return mcxt_first_damaged_chunk(block) == NULL;
    open_for_pass(block->debug.sealed, block->debug.sealed_size);
    bool is_unchanged = checksum_of_sealed(block) == block->debug.checksum;
    if (!MCXT_HAS_SANITIZER)
        mcxt_tool_hide_freed(block->debug.sealed, block->debug.sealed_size);
    return is_unchanged;
}

/* A reset does not ask the kind about each slot, as a free does. */
MCXT_UNCHECKED_INLINE bool has_lost_header(const mcxt_block *block, const mcxt_record *record) {
    if (record->state != MCXT_LIVE || record->is_nofree || block->is_large)
        return false;
    const char *slot = mcxt_record_slot(record);
    uint64_t value = mcxt_header_decode(slot, mcxt_load(slot - MCXT_HEADER_SIZE), block->stamp);
    return MCXT_UNLIKELY(!mcxt_value_is_classed(value)) && !mcxt_value_is_valid(value);
}

MCXT_UNCHECKED_INLINE void mark_passed(char *chunk, uint64_t event) {
    mcxt_store(chunk - MCXT_META_BACK,
               mcxt_load(chunk - MCXT_META_BACK) ^ (uint64_t)(MCXT_LIVE ^ MCXT_PASSED)
                                                       << MCXT_META_STATE_SHIFT);
    if (MCXT_HAS_TOOL)
        mcxt_store(chunk - MCXT_NOTE_BACK, mcxt_load(chunk - MCXT_NOTE_BACK) | event << 32);
}

/* Returns false, with no change, if the chunk is damaged. */
MCXT_UNCHECKED_INLINE bool clobber_record(const mcxt_block *block, const mcxt_record *record,
                                          bool passes) {
    if (MCXT_UNLIKELY(!mcxt_record_is_intact(block, record) || has_lost_header(block, record)))
        return false;
    if (record->state != MCXT_LIVE)
        return true;
    mcxt_fill(record->chunk, mcxt_record_extent(record), MCXT_FREED_BYTE);
    if (passes)
        mark_passed(record->chunk, block->context->debug.reset_event);
    return true;
}

MCXT_UNCHECKED_APART static bool clobber_any_chunk(const mcxt_block *block, char *chunk,
                                                   bool passes) {
    mcxt_record record = mcxt_record_read(block, chunk);
    return clobber_record(block, &record, passes);
}

MCXT_UNCHECKED_INLINE bool clobber_chunk(const mcxt_block *block, char *chunk, bool passes) {
    mcxt_record record;
    if (mcxt_record_read_plain(chunk, MCXT_LIVE, &record))
        return clobber_record(block, &record, passes);
    if (mcxt_record_read_plain(chunk, MCXT_PASSED, &record))
        return clobber_record(block, &record, passes);
    return clobber_any_chunk(block, chunk, passes);
}

/* Returns NULL, or the damaged chunk at which it stopped. */
MCXT_UNCHECKED_APART static char *clobber_chunks(const mcxt_block *block, bool passes) {
    MCXT_FOR_RECORDED_CHUNKS(chunk, block, block->start) {
        __builtin_prefetch(chunk + MCXT_PREFETCH_DISTANCE);
        if (MCXT_UNLIKELY(!clobber_chunk(block, chunk, passes)))
            return chunk;
    }
    return NULL;
}

void mcxt_block_clobber(mcxt_block *block, mcxt_afterlife afterlife) {
    size_t size = MCXT_ROUND8(mcxt_carved_size(block));
    open_for_pass(block->start, size);
    char *damaged = clobber_chunks(block, afterlife == MCXT_PASSED_BY);
    block->debug.sealed = afterlife != MCXT_LET_GO ? block->start : NULL;
    block->debug.sealed_size = size;
    if (afterlife != MCXT_LET_GO)
        block->debug.checksum = checksum_of_sealed(block);
    mcxt_tool_hide_freed(block->start, size);
    if (damaged == NULL)
        return;
    /* The chunks before it have been filled, and must not be blamed for that. */
    MCXT_FOR_RECORDED_CHUNKS(chunk, block, block->start) {
        if (chunk < damaged)
            mcxt_flip_recorded(block, chunk);
    }
    mcxt_report_damage(block, damaged);
}

#endif
