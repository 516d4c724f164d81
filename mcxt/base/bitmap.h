/* Arrays of bits. */
#ifndef MCXT_BASE_BITMAP_H
#define MCXT_BASE_BITMAP_H

#include "mcxt/base/arithmetic.h"

/** The bytes of a bitmap. There is always a spare word, which lets a short write skip a test. */
static inline size_t mcxt_bitmap_size(size_t bit_count) { return (bit_count / 64 + 2) * 8; }

static inline bool mcxt_bit_is_set(const uint64_t *bits, size_t at) {
    return bits[at / 64] >> at % 64 & 1;
}

static inline void mcxt_bit_flip(uint64_t *bits, size_t at) {
    bits[at / 64] ^= UINT64_C(1) << at % 64;
}

/** Flips fewer than 64 bits, with no branch. */
static inline void mcxt_bits_flip_few(uint64_t *bits, size_t from, size_t count) {
    uint64_t ones = (UINT64_C(1) << count) - 1;
    bits[from / 64] ^= ones << from % 64;
    bits[from / 64 + 1] ^= ones >> 1 >> (63 - from % 64);
}

static inline void mcxt_bits_flip(uint64_t *bits, size_t from, size_t count) {
    if (count >= 64) {
        size_t end = from + count;
        bits[from / 64] ^= ~UINT64_C(0) << from % 64;
        for (size_t word = from / 64 + 1; word < end / 64; word++)
            bits[word] = ~bits[word];
        from = mcxt_round_down(end, 64);
        count = end - from;
    }
    mcxt_bits_flip_few(bits, from, count);
}

/** The first bit at or after from that has a value; or limit, if there is none before that. */
static inline size_t mcxt_bits_find(const uint64_t *bits, size_t from, size_t limit, bool value) {
    uint64_t invert = value ? 0 : ~UINT64_C(0);
    size_t word = from / 64;
    uint64_t matches = (bits[word] ^ invert) & ~UINT64_C(0) << from % 64;
    while (matches == 0) {
        if (++word * 64 >= limit)
            return limit;
        matches = bits[word] ^ invert;
    }
    return mcxt_min(word * 64 + (size_t)__builtin_ctzll(matches), limit);
}

#endif
