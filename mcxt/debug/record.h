/*
 * The debug watcher asks the kind for a larger chunk, called a slot, and lays the program's inside:
 *
 *     padding | origin | meta | note | guard | chunk | sentinel, through any slack
 *
 * The four words before the chunk are its record. The origin is the allocating code's address while
 * the chunk is live, and a link in the quarantine afterwards. The note is the tool's, and is absent
 * without one. A freed chunk, sentinel included, is filled with MCXT_FREED_BYTE.
 *
 * A bitmap in each block marks where chunks with records start, so no stray write can hide one.
 * Functions that touch a slot must follow the rules at the top of bytes.h.
 */
#ifndef MCXT_DEBUG_RECORD_H
#define MCXT_DEBUG_RECORD_H

#include "mcxt/debug/bytes.h"
#include "mcxt/layout/context.h"

#if MCXT_CHECKING

#define MCXT_GUARD_BYTE 0xdb
#define MCXT_SENTINEL_BYTE 0xd9
#define MCXT_FREED_BYTE 0x7f

/* How far before the chunk each part lies. */
#define MCXT_RECORD_SIZE ((size_t)(MCXT_HAS_TOOL ? 32 : 24))
#define MCXT_META_BACK (MCXT_RECORD_SIZE - 8)
#define MCXT_NOTE_BACK 16
#define MCXT_SENTINEL_SIZE ((size_t)8)

/*
 * Meta, from its lowest bit: size 24, state 5, alignment 5, slack 10, nofree 1, buffer 1, space 18.
 */
#define MCXT_META_HUGE ((size_t)0xffffff)
#define MCXT_META_STATE_SHIFT 24
#define MCXT_META_ALIGNMENT_SHIFT 29
#define MCXT_META_SLACK_SHIFT 34
#define MCXT_META_NOFREE_SHIFT 44
#define MCXT_META_BUFFER_SHIFT 45
#define MCXT_META_SPACE_SHIFT 46
#define MCXT_MAX_SLACK ((size_t)1023 * 8)
#define MCXT_MAX_SPACE (((size_t)1 << 21) - 8)

/* Far apart, so that a stray write is unlikely to turn one into another. */
typedef enum mcxt_state {
    MCXT_LIVE = 0x15,
    MCXT_FREED = 0x0b,
    MCXT_PASSED = 0x06 /* by a reset that carried on in the same block; see keeper.c */
} mcxt_state;

typedef struct mcxt_record {
    char *chunk;
    /*
     * Apart from the flags, or gcc tests them all with one load, which then waits for each store.
     */
    mcxt_state state;
    size_t size;
    size_t alignment; /* as requested */
    size_t slack;     /* more sentinel, where the chunk used to reach */
    size_t space;     /* in the quarantine: the bytes that its slot takes */
    bool is_nofree;
    bool is_buffer_aligned; /* it was placed at a multiple of ALIGNOF_BUFFER */
} mcxt_record;

MCXT_UNCHECKED_INLINE mcxt_record mcxt_record_read(const mcxt_block *block, char *chunk) {
    uint64_t meta = mcxt_load(chunk - MCXT_META_BACK);
    size_t size = (size_t)meta & MCXT_META_HUGE;
    return (mcxt_record){
        .chunk = chunk,
        .size = MCXT_UNLIKELY(size == MCXT_META_HUGE) ? block->debug.huge_size : size,
        .state = (mcxt_state)(meta >> MCXT_META_STATE_SHIFT & 31),
        .alignment = (size_t)8 << (meta >> MCXT_META_ALIGNMENT_SHIFT & 31),
        .slack = (size_t)(meta >> MCXT_META_SLACK_SHIFT & 1023) * 8,
        .is_nofree = meta >> MCXT_META_NOFREE_SHIFT & 1,
        .is_buffer_aligned = meta >> MCXT_META_BUFFER_SHIFT & 1,
        .space = (size_t)(meta >> MCXT_META_SPACE_SHIFT) * 8,
    };
}

/**
 * Reads the record of a chunk that is in a given state, is short, and has nothing special; or
 * returns false. Most are such, and code that is inlined after this then has little left to test.
 */
MCXT_UNCHECKED_INLINE bool mcxt_record_read_plain(char *chunk, mcxt_state state,
                                                  mcxt_record *record) {
    uint64_t meta = mcxt_load(chunk - MCXT_META_BACK);
    uint64_t varying = (MCXT_BUFFER_SIZE - 1) | UINT64_C(1) << MCXT_META_NOFREE_SHIFT |
                       (state == MCXT_FREED ? UINT64_MAX << MCXT_META_SPACE_SHIFT : 0);
    *record = (mcxt_record){.chunk = chunk,
                            .size = (size_t)meta % MCXT_BUFFER_SIZE,
                            .state = state,
                            .alignment = 8,
                            .space = (size_t)((meta & varying) >> MCXT_META_SPACE_SHIFT) * 8,
                            .is_nofree = meta >> MCXT_META_NOFREE_SHIFT & 1};
    return MCXT_LIKELY((meta & ~varying) == (uint64_t)state << MCXT_META_STATE_SHIFT);
}

MCXT_UNCHECKED_INLINE void mcxt_record_write(mcxt_block *block, const mcxt_record *record) {
    if (MCXT_UNLIKELY(record->size >= MCXT_META_HUGE))
        block->debug.huge_size = record->size;
    mcxt_store(record->chunk - MCXT_META_BACK,
               mcxt_min(record->size, MCXT_META_HUGE) |
                   (uint64_t)record->state << MCXT_META_STATE_SHIFT |
                   (uint64_t)mcxt_log2(record->alignment / 8) << MCXT_META_ALIGNMENT_SHIFT |
                   (uint64_t)(record->slack / 8) << MCXT_META_SLACK_SHIFT |
                   (record->is_nofree ? UINT64_C(1) << MCXT_META_NOFREE_SHIFT : 0) |
                   (record->is_buffer_aligned ? UINT64_C(1) << MCXT_META_BUFFER_SHIFT : 0) |
                   (uint64_t)(record->space / 8) << MCXT_META_SPACE_SHIFT);
}

/** The alignment of the slot, and so of the chunk. */
MCXT_UNCHECKED_INLINE size_t mcxt_record_slot_alignment(const mcxt_record *record) {
    return record->is_buffer_aligned ? mcxt_max(record->alignment, ALIGNOF_BUFFER)
                                     : record->alignment;
}

/** The bytes from the slot's start to the chunk's. */
MCXT_UNCHECKED_INLINE size_t mcxt_record_lead(const mcxt_record *record) {
    return mcxt_round_up(MCXT_RECORD_SIZE, mcxt_record_slot_alignment(record));
}

MCXT_UNCHECKED_INLINE char *mcxt_record_slot(const mcxt_record *record) {
    return record->chunk - mcxt_record_lead(record);
}

/** The bytes from the chunk's start to the end of its sentinel; a multiple of 8. */
MCXT_UNCHECKED_INLINE size_t mcxt_record_extent(const mcxt_record *record) {
    return MCXT_ROUND8(record->size) + record->slack + MCXT_SENTINEL_SIZE;
}

MCXT_UNCHECKED_INLINE void mcxt_record_write_sentinel(const mcxt_record *record) {
    mcxt_store(record->chunk + record->size, MCXT_REPEATED(MCXT_SENTINEL_BYTE));
    mcxt_fill(record->chunk + MCXT_ROUND8(record->size), record->slack + MCXT_SENTINEL_SIZE,
              MCXT_SENTINEL_BYTE);
}

/** Where a block's chunks began when it was taken. A keeper's start may have moved on since. */
MCXT_UNCHECKED_INLINE char *mcxt_first_start(const mcxt_block *block) {
    return block->is_apart ? block->start : (char *)block + block->debug.header_size;
}

/** Whether a record can be trusted enough to look at the memory that it describes. */
MCXT_UNCHECKED_INLINE bool mcxt_record_is_sane(const mcxt_block *block, const mcxt_record *record) {
    return (record->state == MCXT_FREED ||
            (record->space == 0 && (record->state == MCXT_LIVE || record->state == MCXT_PASSED))) &&
           (mcxt_record_lead(record) == MCXT_RECORD_SIZE ||
            mcxt_record_lead(record) <= (size_t)(record->chunk - mcxt_first_start(block))) &&
           mcxt_record_extent(record) <= (size_t)(mcxt_block_end(block) - record->chunk);
}

/** Whether a chunk is as the watcher left it: with its guard, and with its sentinel or its fill. */
MCXT_UNCHECKED_INLINE bool mcxt_record_is_intact(const mcxt_block *block,
                                                 const mcxt_record *record) {
    if (MCXT_UNLIKELY(!mcxt_record_is_sane(block, record) ||
                      mcxt_load(record->chunk - 8) != MCXT_REPEATED(MCXT_GUARD_BYTE)))
        return false;
    if (record->state != MCXT_LIVE || block->debug.is_released)
        return mcxt_is_filled(record->chunk, mcxt_record_extent(record), MCXT_FREED_BYTE);
    return mcxt_load(record->chunk + record->size) == MCXT_REPEATED(MCXT_SENTINEL_BYTE) &&
           mcxt_is_filled(record->chunk + MCXT_ROUND8(record->size),
                          record->slack + MCXT_SENTINEL_SIZE, MCXT_SENTINEL_BYTE);
}

/** Whether a chunk with a record starts at an aligned address of a block. */
MCXT_UNCHECKED_INLINE bool mcxt_is_recorded(const mcxt_block *block, const char *chunk) {
    if (block->debug.chunk_starts == NULL)
        return chunk == block->debug.lone_chunk;
    return chunk < mcxt_block_end(block) &&
           mcxt_bit_is_set(block->debug.chunk_starts, mcxt_block_bit(block, chunk));
}

/** Marks a chunk as having a record, or, in a block that it shares, as no longer having one. */
MCXT_UNCHECKED_INLINE void mcxt_flip_recorded(mcxt_block *block, char *chunk) {
    if (block->debug.chunk_starts == NULL)
        block->debug.lone_chunk = chunk;
    else
        mcxt_bit_flip(block->debug.chunk_starts, mcxt_block_bit(block, chunk));
}

/** The bytes from a block's start that may hold chunks. */
MCXT_UNCHECKED_INLINE size_t mcxt_carved_size(const mcxt_block *block) {
    if (block->debug.is_released)
        return block->debug.carved_size;
    return mcxt_max(block->debug.carved_size, (size_t)(mcxt_block_top(block) - block->start));
}

/** A walk over a block's chunks that have records, in the order of their addresses. */
typedef struct mcxt_chunk_walk {
    const uint64_t *word;
    const uint64_t *last_word;
    uint64_t bits; /* those of the word that are still to come */
    char *base;    /* the address of the word's first bit */
} mcxt_chunk_walk;

/** Starts at an address that is not past the block's start. */
MCXT_UNCHECKED_INLINE mcxt_chunk_walk mcxt_walk_chunks(const mcxt_block *block, const char *from) {
    const uint64_t *bits = block->debug.chunk_starts;
    if (bits == NULL)
        return (mcxt_chunk_walk){NULL, NULL, block->debug.lone_chunk != NULL,
                                 block->debug.lone_chunk};
    size_t last = mcxt_block_bit(block, block->start + mcxt_carved_size(block)) / 64;
    size_t first = mcxt_block_bit(block, from);
    return (mcxt_chunk_walk){bits + first / 64, bits + last,
                             bits[first / 64] & ~UINT64_C(0) << first % 64,
                             mcxt_block_bit_address(block, first - first % 64)};
}

/** Returns the next chunk, or NULL. */
MCXT_UNCHECKED_INLINE char *mcxt_next_chunk(mcxt_chunk_walk *walk) {
    for (; walk->bits == 0; walk->base += 64 * 8) {
        if (walk->word == walk->last_word)
            return NULL;
        walk->bits = *++walk->word;
    }
    char *chunk = walk->base + 8 * __builtin_ctzll(walk->bits);
    walk->bits &= walk->bits - 1;
    return chunk;
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares each
#define MCXT_FOR_RECORDED_CHUNKS(each, block, from)                                                \
    mcxt_chunk_walk each##_walk = mcxt_walk_chunks(block, from);                                   \
    for (char *each; (each = mcxt_next_chunk(&each##_walk)) != NULL;)
// NOLINTEND(bugprone-macro-parentheses)

#endif

#endif
