/*
 * The 8-byte chunk header, and freelist links.
 *
 * A slot is the memory that a kind hands out. In release it is the program's chunk; the debug hooks
 * and over-alignment place the chunk further inside it. The header before a slot is a tag, with the
 * header's own address mixed into its low half, so it means nothing anywhere else:
 *
 *     bits  0-25  magic    checked before anything is followed
 *     bit     26  free
 *     bits 27-29  type
 *     bits 30-38  key      the block's; it changes at each reset
 *     bits 39-57  block    bits 4 to 22 of the block's address
 *     bits 58-63  value    a size class or an alignment, as the type says
 *
 * Magic, key and block together are the block's stamp, which the block's header must repeat.
 */
#ifndef MCXT_BASE_HEADER_H
#define MCXT_BASE_HEADER_H

#include "mcxt/base/block.h"
#include "mcxt/base/tool.h"

typedef uint64_t mcxt_tag;

typedef enum mcxt_chunk_type {
    MCXT_CHUNK_CLASSED,    /* on a freelist when free; the value is its class */
    MCXT_CHUNK_CLASSED16,  /* the same, aligned to 16, and 8 bytes larger than its class */
    MCXT_CHUNK_COUNTED,    /* added to its block's count when freed; the value is its class, or 0 */
    MCXT_CHUNK_COUNTED16,  /* the same, aligned to 16 */
    MCXT_CHUNK_PLACED,     /* the kind's methods know the rest */
    MCXT_CHUNK_LARGE,      /* alone in its block, aligned to 64 */
    MCXT_CHUNK_REDIRECT,   /* lies inside another slot; the value is log2 of its alignment */
    MCXT_CHUNK_BOGUS_FREE, /* nofree */
} mcxt_chunk_type;

/* Odd, so that zeros and aligned pointers never pass for a header. */
#define MCXT_TAG_MAGIC UINT64_C(0x2b5c9d5)
#define MCXT_TAG_MAGIC_MASK (MCXT_HEADER_FREE - 1)
#define MCXT_TAG_TYPE_SHIFT 27
#define MCXT_TAG_TYPE_MASK (UINT64_C(7) << MCXT_TAG_TYPE_SHIFT)
#define MCXT_TAG_KEY_UNIT (UINT64_C(1) << 30)
#define MCXT_TAG_KEY_MASK (511 * MCXT_TAG_KEY_UNIT)
#define MCXT_TAG_BLOCK_SHIFT 35
#define MCXT_TAG_BLOCK_BITS (MCXT_MAX_BLOCK_SIZE - MCXT_BLOCK_ALIGNMENT)
#define MCXT_TAG_STAMP_MASK                                                                        \
    (((UINT64_C(1) << MCXT_HEADER_VALUE_SHIFT) - 1) & ~(MCXT_TAG_TYPE_MASK | MCXT_HEADER_FREE))

/** The stamp of a block, given a key that is already in its bits. */
static inline uint64_t mcxt_stamp(const mcxt_block *block, uint64_t key) {
    return MCXT_TAG_MAGIC | (key & MCXT_TAG_KEY_MASK) |
           (uint64_t)((uintptr_t)block & MCXT_TAG_BLOCK_BITS) << MCXT_TAG_BLOCK_SHIFT;
}

/** Whether the next key repeats an old one, so that the block's old headers must be wiped. */
static inline bool mcxt_key_is_last(uint64_t stamp) {
    return (stamp & MCXT_TAG_KEY_MASK) == MCXT_TAG_KEY_MASK;
}

static inline uint64_t mcxt_typed(uint64_t stamp, mcxt_chunk_type type) {
    return stamp | (uint64_t)type << MCXT_TAG_TYPE_SHIFT;
}

/** Writes a live header, and returns the slot after it. */
static inline char *mcxt_header_write(char *header, uint64_t typed_stamp, size_t value) {
    mcxt_poke(header, mcxt_header_encode(header, typed_stamp, value));
    return header + MCXT_HEADER_SIZE;
}

static inline mcxt_tag mcxt_tag_decode(const char *slot, uint64_t word) {
    return word ^ mcxt_header_mask(slot - MCXT_HEADER_SIZE, word >> MCXT_HEADER_VALUE_SHIFT);
}

static inline mcxt_tag mcxt_tag_of(const char *slot) {
    return mcxt_tag_decode(slot, mcxt_peek(slot - MCXT_HEADER_SIZE));
}

/** Flips bits of a slot's tag, other than those of its value. */
static inline void mcxt_header_flip(char *slot, uint64_t bits) {
    mcxt_poke(slot - MCXT_HEADER_SIZE, mcxt_peek(slot - MCXT_HEADER_SIZE) ^ bits);
}

static inline bool mcxt_tag_has_magic(mcxt_tag tag) {
    return (tag & MCXT_TAG_MAGIC_MASK) == MCXT_TAG_MAGIC;
}

/** Tests the magic, the free bit and the type at once. */
static inline bool mcxt_tag_is_live(mcxt_tag tag, mcxt_chunk_type type) {
    return (tag & (MCXT_TAG_KEY_UNIT - 1)) == mcxt_typed(MCXT_TAG_MAGIC, type);
}

static inline bool mcxt_tag_is_free(mcxt_tag tag) { return (tag & MCXT_HEADER_FREE) != 0; }

static inline mcxt_chunk_type mcxt_tag_type(mcxt_tag tag) {
    return (mcxt_chunk_type)((tag & MCXT_TAG_TYPE_MASK) >> MCXT_TAG_TYPE_SHIFT);
}

static inline size_t mcxt_tag_value(mcxt_tag tag) {
    return (size_t)(tag >> MCXT_HEADER_VALUE_SHIFT);
}

/** The block that a tag with the right magic points to. */
static inline mcxt_block *mcxt_tag_block(const char *slot, mcxt_tag tag) {
    /* Setting the low bits keeps the key, which the shift leaves there, from borrowing. */
    uintptr_t ceiling = (uintptr_t)slot | (MCXT_BLOCK_ALIGNMENT - 1);
    uintptr_t distance = (ceiling - (uintptr_t)(tag >> MCXT_TAG_BLOCK_SHIFT)) & MCXT_TAG_BLOCK_BITS;
    return (mcxt_block *)(ceiling - (MCXT_BLOCK_ALIGNMENT - 1) - distance);
}

/** Whether the tag was made in this block since its last reset. The block may be gone. */
static inline bool mcxt_tag_is_from(mcxt_tag tag, const mcxt_block *block) {
    return (tag & MCXT_TAG_STAMP_MASK) ==
           mcxt_peek((const char *)block + offsetof(mcxt_block, stamp));
}

/* The inverse of MCXT_LINK_DECODER, modulo 2 to the 64. */
#define MCXT_LINK_ENCODER UINT64_C(0xf1de83e19937733d)

static inline void mcxt_link_write(char *slot, const char *next) {
    mcxt_poke(slot, ((uintptr_t)next * MCXT_LINK_ENCODER) ^ (uintptr_t)slot);
}

/** Reads the link in a free slot. Returns false if the program has written over it. */
static inline bool mcxt_link_read(const char *slot, char **next) {
    uint64_t address = mcxt_link_decode(slot, mcxt_peek(slot));
    *next = (char *)(uintptr_t)address;
    return (address & MCXT_LINK_CHECK) == 0;
}

static inline void mcxt_freelist_push(char **list, char *slot) {
    char *next = *list;
    *list = slot;
    mcxt_header_flip(slot, MCXT_HEADER_FREE);
    mcxt_link_write(slot, next);
}

/** Makes the first slot of a list live. Returns false, with no change, if its link is damaged. */
static inline bool mcxt_freelist_pop(char **list) {
    char *slot = *list;
    char *next;
    if (MCXT_UNLIKELY(!mcxt_link_read(slot, &next)))
        return false;
    *list = next;
    mcxt_header_flip(slot, MCXT_HEADER_FREE);
    return true;
}

#endif
