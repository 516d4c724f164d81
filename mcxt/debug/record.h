/*
 * What the debug variants keep in each slot:
 *
 *     header | origin | meta | note | guard | chunk | sentinel, through any slack
 *
 * The origin is the allocating code's address while the chunk is live, and a link afterwards. The
 * note is the tool's, and is absent without one. An over-aligned chunk has padding and a redirect
 * before its guard. A freed chunk, sentinel included, is filled with MCXT_FREED_BYTE.
 */
#ifndef MCXT_DEBUG_RECORD_H
#define MCXT_DEBUG_RECORD_H

#include "mcxt/debug/hooks.h"

#if MCXT_CHECKING

#define MCXT_GUARD_BYTE 0xdb
#define MCXT_SENTINEL_BYTE 0xd9
#define MCXT_FREED_BYTE 0x7f
#define MCXT_REPEATED(byte) (UINT64_C(0x0101010101010101) * (byte))

#define MCXT_META_AT 8
#define MCXT_NOTE_AT 16

/* The fields of meta, from the lowest bit: size 24, state 5, alignment 5, slack 10, next 20. */
#define MCXT_META_HUGE ((size_t)0xffffff)
#define MCXT_META_STATE_SHIFT 24
#define MCXT_META_ALIGNMENT_SHIFT 29
#define MCXT_META_SLACK_SHIFT 34
#define MCXT_META_NEXT_SHIFT 44
#define MCXT_MAX_SLACK ((size_t)1023 * 8)

/* Far apart, so that a stray write is unlikely to turn one into another. */
typedef enum mcxt_state { MCXT_LIVE = 0x15, MCXT_FREED = 0x0b, MCXT_RESET = 0x0c } mcxt_state;

typedef struct mcxt_record {
    char *slot;
    char *chunk;
    size_t size;
    size_t alignment; /* as requested */
    size_t slack;
    size_t next; /* the distance to the block's next slot, or 0 */
    mcxt_state state;
} mcxt_record;

static inline mcxt_record mcxt_record_read(const mcxt_block *block, char *slot) {
    uint64_t meta = mcxt_peek(slot + MCXT_META_AT);
    mcxt_record record = {
        .slot = slot,
        .size = (size_t)meta & MCXT_META_HUGE,
        .state = (mcxt_state)(meta >> MCXT_META_STATE_SHIFT & 31),
        .alignment = (size_t)1 << (meta >> MCXT_META_ALIGNMENT_SHIFT & 31),
        .slack = (size_t)(meta >> MCXT_META_SLACK_SHIFT & 1023) * 8,
        .next = (size_t)(meta >> MCXT_META_NEXT_SHIFT) * 8,
    };
    if (MCXT_UNLIKELY(record.size >= MCXT_BUFFER_SIZE || record.alignment > 8)) {
        if (record.size == MCXT_META_HUGE)
            record.size = block->debug.huge_size;
        record.chunk =
            mcxt_chunk_in_slot(slot, mcxt_effective_alignment(record.size, record.alignment));
    } else {
        record.chunk = slot + MCXT_RED_ZONE_BEFORE;
    }
    return record;
}

static inline void mcxt_record_write(mcxt_block *block, const mcxt_record *record) {
    if (MCXT_UNLIKELY(record->size >= MCXT_META_HUGE))
        block->debug.huge_size = record->size;
    mcxt_poke(record->slot + MCXT_META_AT,
              mcxt_min(record->size, MCXT_META_HUGE) |
                  (uint64_t)record->state << MCXT_META_STATE_SHIFT |
                  (uint64_t)__builtin_ctzl(record->alignment) << MCXT_META_ALIGNMENT_SHIFT |
                  (uint64_t)(record->slack / 8) << MCXT_META_SLACK_SHIFT |
                  (uint64_t)(record->next / 8) << MCXT_META_NEXT_SHIFT);
}

/** Ends a live chunk's life. */
static inline void mcxt_record_set_state(char *slot, mcxt_state state) {
    mcxt_poke(slot + MCXT_META_AT, mcxt_peek(slot + MCXT_META_AT) ^ (uint64_t)(MCXT_LIVE ^ state)
                                                                        << MCXT_META_STATE_SHIFT);
}

/** The bytes from the chunk's start to the end of its sentinel; a multiple of 8. */
static inline size_t mcxt_record_extent(const mcxt_record *record) {
    return MCXT_ROUND8(record->size) + record->slack + MCXT_RED_ZONE_AFTER;
}

static inline char *mcxt_record_next(const mcxt_record *record) {
    return record->next != 0 ? record->slot + record->next : NULL;
}

static inline uint64_t mcxt_record_note(const char *slot) {
    return MCXT_HAS_TOOL ? mcxt_peek(slot + MCXT_NOTE_AT) : 0;
}

static inline void mcxt_record_set_note(char *slot, uint64_t note) {
    if (MCXT_HAS_TOOL)
        mcxt_poke(slot + MCXT_NOTE_AT, note);
}

/** Fills whole words that are open to the library. */
static inline void mcxt_fill_freed(char *start, size_t size) {
    if (size > 128) {
        memset(start, MCXT_FREED_BYTE, size);
        return;
    }
    /* The barrier keeps this a loop, which beats a call for a small chunk. */
    for (size_t at = 0; at < size; at += 8) {
        *(mcxt_word *)(start + at) = MCXT_REPEATED(MCXT_FREED_BYTE);
        __asm__("" : "+r"(at));
    }
}

#endif

#endif
