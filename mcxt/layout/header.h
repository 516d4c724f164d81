/*
 * The 8-byte header before a chunk that can be freed, and the link in a chunk that is on a
 * freelist.
 *
 * A header holds a small number, its value, scrambled with the chunk's address and the stamp of its
 * block. A stamp is random, and changes at each reset. So a header that is stale, copied, damaged
 * or no header at all decodes to a random 64-bit number, and one comparison refuses it. Freeing a
 * chunk inverts its header, which then decodes to such a number too.
 *
 * A value has one of two forms:
 *
 *     classed  class << 14 | aligned to 16 << 13 | size     the chunk takes its class's stride
 *     exact    1 << 24 | log2(alignment) << 19 | size       it takes its size, rounded up a little
 *
 * An exact one with 1 << 25 too takes a word more, which was too little to free when it shrank.
 */
#ifndef MCXT_LAYOUT_HEADER_H
#define MCXT_LAYOUT_HEADER_H

#include "mcxt/layout/size_class.h"
#include "mcxt/layout/tool.h"

#define MCXT_VALUE_ALIGNED16 ((uint64_t)MCXT_BUFFER_SIZE)
#define MCXT_VALUE_EXACT (UINT64_C(1) << 24)
#define MCXT_VALUE_SPARE_WORD (UINT64_C(1) << 25)
#define MCXT_VALUE_ALIGNMENT_SHIFT 19
/** One of the many values that are not valid. */
#define MCXT_NO_VALUE UINT64_MAX
/** Sizes in the exact form are below this. */
#define MCXT_EXACT_SIZE_LIMIT ((size_t)1 << MCXT_VALUE_ALIGNMENT_SHIFT)

static inline bool mcxt_value_is_classed(uint64_t value) {
    return value < (uint64_t)MCXT_CLASS_COUNT << MCXT_HEADER_CLASS_SHIFT;
}

static inline bool mcxt_value_is_valid(uint64_t value) {
    return mcxt_value_is_classed(value) ||
           (value & ~MCXT_VALUE_SPARE_WORD) - MCXT_VALUE_EXACT < MCXT_VALUE_EXACT;
}

static inline size_t mcxt_value_class(uint64_t value) {
    return (size_t)value >> MCXT_HEADER_CLASS_SHIFT;
}

/** The size that was asked for. */
static inline size_t mcxt_value_size(uint64_t value) {
    return (size_t)value %
           (mcxt_value_is_classed(value) ? MCXT_BUFFER_SIZE : MCXT_EXACT_SIZE_LIMIT);
}

/** The alignment that was asked for. */
static inline size_t mcxt_value_alignment(uint64_t value) {
    if (mcxt_value_is_classed(value))
        return (value & MCXT_VALUE_ALIGNED16) ? 16 : 8;
    return (size_t)1 << (value >> MCXT_VALUE_ALIGNMENT_SHIFT) % 32;
}

/** The bytes that the chunk takes, with its header. */
static inline size_t mcxt_value_stride(uint64_t value) {
    if (mcxt_value_is_classed(value))
        return mcxt_class_strides[mcxt_value_class(value)];
    return mcxt_round_up(MCXT_HEADER_SIZE + mcxt_max(mcxt_value_size(value), 1),
                         mcxt_min(mcxt_value_alignment(value), 16)) +
           ((value & MCXT_VALUE_SPARE_WORD) ? 8 : 0);
}

static inline uint64_t mcxt_exact_value(size_t size, size_t alignment) {
    return MCXT_VALUE_EXACT | mcxt_log2(alignment) << MCXT_VALUE_ALIGNMENT_SHIFT | size;
}

/** The value for a request: classed, if a class can serve it. */
static inline uint64_t mcxt_value_for(size_t size, size_t alignment) {
    if (size >= MCXT_BUFFER_SIZE || alignment > 16)
        return mcxt_exact_value(size, alignment);
    if (alignment == 16)
        return mcxt_size_class16(size) << MCXT_HEADER_CLASS_SHIFT | MCXT_VALUE_ALIGNED16 | size;
    return mcxt_size_class(size) << MCXT_HEADER_CLASS_SHIFT | size;
}

/** Whether a classed chunk that is resized keeps its class: if it fits, and wastes little. */
static inline bool mcxt_keeps_class(uint64_t value, size_t size) {
    size_t stride = mcxt_value_stride(value);
    return stride - MCXT_HEADER_SIZE - size <= stride / 4 + 16;
}

/** Writes a live header, and returns the chunk. */
static inline char *mcxt_header_write(char *chunk, uint64_t stamp, uint64_t value) {
    mcxt_poke(chunk - MCXT_HEADER_SIZE, mcxt_header_encode(chunk, stamp, value));
    return chunk;
}

MCXT_UNCHECKED_INLINE uint64_t mcxt_header_decode(const char *chunk, uint64_t header,
                                                  uint64_t stamp) {
    return (header ^ (uintptr_t)chunk ^ stamp) * MCXT_SCRAMBLER;
}

/** The value of a live header. Anything else gives a value that is not valid. */
static inline uint64_t mcxt_header_read(const char *chunk, uint64_t stamp) {
    return mcxt_header_decode(chunk, mcxt_peek(chunk - MCXT_HEADER_SIZE), stamp);
}

/** The value that a freed chunk's header had. */
static inline uint64_t mcxt_header_read_freed(const char *chunk, uint64_t stamp) {
    return mcxt_header_read(chunk, ~stamp);
}

static inline void mcxt_header_set_freed(char *chunk) {
    mcxt_poke(chunk - MCXT_HEADER_SIZE, ~mcxt_peek(chunk - MCXT_HEADER_SIZE));
}

/** Whether a header may be read before an aligned pointer into a block. */
static inline bool mcxt_may_have_header(const char *pointer, const mcxt_block *block) {
    return pointer > block->start;
}

/** The value of the header before an aligned pointer into a block, if there can be one. */
static inline uint64_t mcxt_value_before(const char *pointer, const mcxt_block *block) {
    return MCXT_LIKELY(mcxt_may_have_header(pointer, block))
               ? mcxt_header_read(pointer, block->stamp)
               : MCXT_NO_VALUE;
}

static inline void mcxt_link_write(char *chunk, const char *next) {
    mcxt_poke(chunk, ((uintptr_t)next * MCXT_SCRAMBLER) ^ (uintptr_t)chunk);
}

/** Puts a chunk whose header says that it is freed at the head of a list. */
static inline void mcxt_freelist_push(char **list, char *chunk) {
    char *next = *list;
    *list = chunk;
    mcxt_link_write(chunk, next);
}

/**
 * The inline path of a free: puts a live chunk with a classed value on its context's freelist. It
 * returns false, with no change, if the lists have no room, as they never have when they are
 * closed.
 */
MCXT_INLINE bool mcxt_fast_free(mcxt_fast_state *state, char *chunk, uint64_t value) {
    ptrdiff_t room = state->list_room - (ptrdiff_t)mcxt_value_stride(value);
    if (MCXT_UNLIKELY(room < 0))
        return false;
    mcxt_header_set_freed(chunk);
    state->list_room = room;
    mcxt_freelist_push(&state->freelists[mcxt_value_class(value)], chunk);
    return true;
}

/**
 * Set in a link's address, it makes the inline path decline the chunk; see watchers/countdown.h.
 */
#define MCXT_LINK_TRIPWIRE 4

/** Reads the link in a freed chunk. Returns false if the program has written over it. */
static inline bool mcxt_link_read(const char *chunk, char **next) {
    uint64_t address = mcxt_link_decode(chunk, mcxt_peek(chunk)) & ~(uint64_t)MCXT_LINK_TRIPWIRE;
    *next = (char *)(uintptr_t)address;
    return (address & MCXT_LINK_CHECK) == 0;
}

#endif
