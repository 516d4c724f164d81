/*
 * What the debug variants keep in each slot:
 *
 *     header | origin | meta | note | guard | chunk | sentinel, through any slack
 *
 * The origin is the allocating code's address while the chunk is live, and a link afterwards. The
 * note is the tool's, and is absent without one. An over-aligned chunk has padding and a redirect
 * before its guard. A freed chunk, sentinel included, is filled with MCXT_FREED_BYTE.
 *
 * Functions that touch a slot have the terms of bytes.h.
 */
#ifndef MCXT_DEBUG_RECORD_H
#define MCXT_DEBUG_RECORD_H

#include "mcxt/debug/bytes.h"
#include "mcxt/debug/hooks.h"

#if MCXT_CHECKING

#define MCXT_GUARD_BYTE 0xdb
#define MCXT_SENTINEL_BYTE 0xd9
#define MCXT_FREED_BYTE 0x7f

#define MCXT_META_AT 8
#define MCXT_NOTE_AT 16
#define MCXT_GUARD_AT (MCXT_RED_ZONE_BEFORE - 8)

/* The fields of meta, from the lowest bit: size 24, state 5, alignment 5, slack 10, next 20. */
#define MCXT_META_HUGE ((size_t)0xffffff)
#define MCXT_META_STATE_SHIFT 24
#define MCXT_META_ALIGNMENT_SHIFT 29
#define MCXT_META_SLACK_SHIFT 34
#define MCXT_META_NEXT_SHIFT 44
#define MCXT_MAX_SLACK ((size_t)1023 * 8)

/* Far apart, so that a stray write is unlikely to turn one into the other. */
typedef enum mcxt_state { MCXT_LIVE = 0x15, MCXT_FREED = 0x0b } mcxt_state;

typedef struct mcxt_record {
    char *slot;
    char *chunk;
    size_t size;
    size_t alignment; /* as requested */
    size_t slack;
    size_t next; /* the distance to the block's next slot, or 0 */
    mcxt_state state;
} mcxt_record;

/**
 * Most chunks are plain: smaller than a buffer, aligned to 8, and with no slack. Code that is
 * inlined for a plain record folds to a few instructions.
 */
MCXT_UNCHECKED_INLINE mcxt_record mcxt_plain_record(char *slot, size_t size, size_t next,
                                                    mcxt_state state) {
    return (mcxt_record){slot, slot + MCXT_RED_ZONE_BEFORE, size, 8, 0, next, state};
}

/** Reads a record if it is plain and in this state. */
MCXT_UNCHECKED_INLINE bool mcxt_record_read_plain(char *slot, mcxt_state state,
                                                  mcxt_record *record) {
    uint64_t meta = mcxt_load(slot + MCXT_META_AT);
    uint64_t fixed = (UINT64_C(1) << MCXT_META_NEXT_SHIFT) - MCXT_BUFFER_SIZE;
    *record = mcxt_plain_record(slot, (size_t)meta % MCXT_BUFFER_SIZE,
                                (size_t)(meta >> MCXT_META_NEXT_SHIFT) * 8, state);
    return MCXT_LIKELY((meta & fixed) == (uint64_t)state << MCXT_META_STATE_SHIFT);
}

MCXT_UNCHECKED_INLINE mcxt_record mcxt_record_read(const mcxt_block *block, char *slot) {
    uint64_t meta = mcxt_load(slot + MCXT_META_AT);
    mcxt_record record = {
        .slot = slot,
        .chunk = slot + MCXT_RED_ZONE_BEFORE,
        .size = (size_t)meta & MCXT_META_HUGE,
        .state = (mcxt_state)(meta >> MCXT_META_STATE_SHIFT & 31),
        .alignment = (size_t)8 << (meta >> MCXT_META_ALIGNMENT_SHIFT & 31),
        .slack = (size_t)(meta >> MCXT_META_SLACK_SHIFT & 1023) * 8,
        .next = (size_t)(meta >> MCXT_META_NEXT_SHIFT) * 8,
    };
    if (MCXT_UNLIKELY(record.size >= MCXT_BUFFER_SIZE || record.alignment > 8)) {
        if (record.size == MCXT_META_HUGE)
            record.size = block->debug.huge_size;
        record.chunk =
            mcxt_chunk_in_slot(slot, mcxt_effective_alignment(record.size, record.alignment));
    }
    return record;
}

MCXT_UNCHECKED_INLINE void mcxt_record_write(mcxt_block *block, const mcxt_record *record) {
    if (MCXT_UNLIKELY(record->size >= MCXT_META_HUGE))
        block->debug.huge_size = record->size;
    mcxt_store(record->slot + MCXT_META_AT,
               mcxt_min(record->size, MCXT_META_HUGE) |
                   (uint64_t)record->state << MCXT_META_STATE_SHIFT |
                   (uint64_t)__builtin_ctzl(record->alignment / 8) << MCXT_META_ALIGNMENT_SHIFT |
                   (uint64_t)(record->slack / 8) << MCXT_META_SLACK_SHIFT |
                   (uint64_t)(record->next / 8) << MCXT_META_NEXT_SHIFT);
}

/** The bytes from the chunk's start to the end of its sentinel; a multiple of 8. */
MCXT_UNCHECKED_INLINE size_t mcxt_record_extent(const mcxt_record *record) {
    return MCXT_ROUND8(record->size) + record->slack + MCXT_RED_ZONE_AFTER;
}

MCXT_UNCHECKED_INLINE char *mcxt_record_next(const mcxt_record *record) {
    return record->next != 0 ? record->slot + record->next : NULL;
}

/** Where the next slot's header starts; or for the last slot, the limit given. */
MCXT_UNCHECKED_INLINE char *mcxt_record_end(const mcxt_record *record, char *limit) {
    return record->next != 0 ? record->slot + record->next - MCXT_HEADER_SIZE : limit;
}

MCXT_UNCHECKED_INLINE uint64_t mcxt_record_note(const char *slot) {
    return MCXT_HAS_TOOL ? mcxt_load(slot + MCXT_NOTE_AT) : 0;
}

MCXT_UNCHECKED_INLINE void mcxt_record_set_note(char *slot, uint64_t note) {
    if (MCXT_HAS_TOOL)
        mcxt_store(slot + MCXT_NOTE_AT, note);
}

/** Puts a slot that has just been carved at the end of its block's chain. */
MCXT_UNCHECKED_INLINE void mcxt_record_chain(mcxt_block *block, char *slot) {
    char *last = block->debug.last_slot;
    block->debug.last_slot = slot;
    if (MCXT_UNLIKELY(last == NULL)) {
        block->debug.first_slot = slot;
        return;
    }
    uint64_t next = (uint64_t)(slot - last) << (MCXT_META_NEXT_SHIFT - 3);
    mcxt_store(last + MCXT_META_AT, mcxt_load(last + MCXT_META_AT) | next);
    mcxt_tool_written(last + MCXT_META_AT, 8);
}

/** Writes everything about a new chunk but its note. */
MCXT_UNCHECKED_INLINE void mcxt_record_start(mcxt_block *block, const mcxt_record *record,
                                             const void *caller) {
    mcxt_store(record->slot, (uintptr_t)caller);
    mcxt_record_write(block, record);
    mcxt_store(record->chunk - 8, MCXT_REPEATED(MCXT_GUARD_BYTE));
    mcxt_store(record->chunk + record->size, MCXT_REPEATED(MCXT_SENTINEL_BYTE));
    mcxt_fill(record->chunk + MCXT_ROUND8(record->size), record->slack + MCXT_RED_ZONE_AFTER,
              MCXT_SENTINEL_BYTE);
}

/** Whether a record can be trusted enough to look at the memory that it describes. */
MCXT_UNCHECKED_INLINE bool mcxt_record_is_sane(const mcxt_block *block, const mcxt_record *record) {
    if (record->state != MCXT_LIVE && record->state != MCXT_FREED)
        return false;
    size_t to_last = (size_t)(block->debug.last_slot - record->slot);
    size_t needed = (size_t)(record->chunk - record->slot) + mcxt_record_extent(record);
    if (MCXT_UNLIKELY(record->next == 0))
        return to_last == 0 && needed <= (size_t)(mcxt_block_end(block) - record->slot);
    return record->next <= to_last && needed < record->next;
}

MCXT_UNCHECKED_INLINE bool mcxt_record_has_header(const mcxt_record *record) {
    return mcxt_tag_has_magic(
        mcxt_tag_decode(record->slot, mcxt_load(record->slot - MCXT_HEADER_SIZE)));
}

/** Whether a sane record's chunk has its guard, and its sentinel or its fill. */
MCXT_UNCHECKED_INLINE bool mcxt_record_has_red_zones(const mcxt_record *record) {
    if (MCXT_UNLIKELY(mcxt_load(record->chunk - 8) != MCXT_REPEATED(MCXT_GUARD_BYTE)))
        return false;
    if (record->state == MCXT_FREED)
        return mcxt_is_filled(record->chunk, mcxt_record_extent(record), MCXT_FREED_BYTE);
    return mcxt_load(record->chunk + record->size) == MCXT_REPEATED(MCXT_SENTINEL_BYTE) &&
           mcxt_is_filled(record->chunk + MCXT_ROUND8(record->size),
                          record->slack + MCXT_RED_ZONE_AFTER, MCXT_SENTINEL_BYTE);
}

/** Whether a slot of a live block is as the hooks left it. */
MCXT_UNCHECKED_INLINE bool mcxt_record_is_intact(const mcxt_block *block,
                                                 const mcxt_record *record) {
    return MCXT_LIKELY(mcxt_record_is_sane(block, record)) && mcxt_record_has_red_zones(record);
}

/** Reads a record, and says whether it is intact. This is quickest for one in the state expected.
 */
MCXT_UNCHECKED_INLINE bool mcxt_record_verify(const mcxt_block *block, char *slot,
                                              mcxt_state expected, mcxt_record *record) {
    if (mcxt_record_read_plain(slot, expected, record))
        return mcxt_record_is_intact(block, record);
    *record = mcxt_record_read(block, slot);
    return mcxt_record_is_intact(block, record);
}

#endif

#endif
