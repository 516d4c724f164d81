/*
 * Reading and writing memory that is hidden from the program, at full speed. Each function here,
 * and each inline function that uses one, may be called only from an MCXT_UNCHECKED function, and
 * there only while the tool is paused or the memory is open. Sizes are multiples of 8.
 */
#ifndef MCXT_DEBUG_BYTES_H
#define MCXT_DEBUG_BYTES_H

#include "mcxt/layout/tool.h"

#define MCXT_REPEATED(byte) (UINT64_C(0x0101010101010101) * (byte))

/** How far ahead a pass over a block asks for memory, which by then has left the nearer caches. */
#define MCXT_PREFETCH_DISTANCE 1024

typedef uint64_t mcxt_loose_word __attribute__((aligned(1), may_alias));
typedef uint64_t mcxt_word_pair __attribute__((vector_size(16), aligned(1), may_alias));
/* The processor can add one of these straight from memory, where it would load the other first. */
typedef uint64_t mcxt_aligned_pair __attribute__((vector_size(16), may_alias));

MCXT_UNCHECKED_INLINE uint64_t mcxt_load(const char *address) {
    return *(const mcxt_loose_word *)address;
}

MCXT_UNCHECKED_INLINE void mcxt_store(char *address, uint64_t word) {
    *(mcxt_loose_word *)address = word;
}

/** Fills at least one word with a byte. */
MCXT_UNCHECKED_INLINE void mcxt_fill(char *start, size_t size, unsigned char byte) {
    if (size == 8) {
        mcxt_store(start, MCXT_REPEATED(byte));
        return;
    }
    mcxt_word_pair pair = {MCXT_REPEATED(byte), MCXT_REPEATED(byte)};
    mcxt_word_pair *at = (mcxt_word_pair *)start;
    mcxt_word_pair *end = (mcxt_word_pair *)(start + size);
    /* Stores overlap where they must, so that no size needs a tail. */
    end[-1] = pair;
    if (size <= 2 * sizeof pair) {
        at[0] = pair;
        return;
    }
    end[-2] = pair;
    do {
        at[0] = at[1] = pair;
        at += 2;
        /* Keeps this from becoming a call to memset, which is slower here and which tools check. */
        __asm__("" : "+r"(at));
    } while (at < end - 2);
}

/** Whether at least one word is all one byte. */
MCXT_UNCHECKED_INLINE bool mcxt_is_filled(const char *start, size_t size, unsigned char byte) {
    if (size == 8)
        return mcxt_load(start) == MCXT_REPEATED(byte);
    mcxt_word_pair pair = {MCXT_REPEATED(byte), MCXT_REPEATED(byte)};
    const char *last = start + size - sizeof pair;
    mcxt_word_pair changed = *(const mcxt_word_pair *)last ^ pair;
    for (; start + 3 * sizeof pair < last; start += 4 * sizeof pair) {
        const mcxt_word_pair *at = (const mcxt_word_pair *)start;
        changed |= ((at[0] ^ pair) | (at[1] ^ pair)) | ((at[2] ^ pair) | (at[3] ^ pair));
    }
    for (; start < last; start += sizeof pair)
        changed |= *(const mcxt_word_pair *)start ^ pair;
    return (changed[0] | changed[1]) == 0;
}

/** Fletcher's sums, in lanes of a word: changes that cancel out in the first show in the second. */
MCXT_UNCHECKED_INLINE uint64_t mcxt_checksum(const char *start, size_t size) {
    mcxt_aligned_pair low = {0}, high = {0}, lows = {0}, highs = {0};
    const char *end = start + size;
    if ((uintptr_t)start % sizeof low != 0 && size != 0) {
        low[0] = lows[0] = mcxt_load(start);
        start += 8;
    }
    for (const char *last = start + mcxt_round_down((size_t)(end - start), 4 * sizeof low);
         start != last; start += 4 * sizeof low) {
        const mcxt_aligned_pair *at = (const mcxt_aligned_pair *)(const void *)start;
        __builtin_prefetch(start + MCXT_PREFETCH_DISTANCE);
        lows += low += at[0];
        highs += high += at[1];
        lows += low += at[2];
        highs += high += at[3];
    }
    mcxt_aligned_pair sums = low + 3 * high, weighted = lows + 3 * highs;
    uint64_t sum = sums[0] + 5 * sums[1] + (weighted[0] + 5 * weighted[1]) * 2 * MCXT_SCRAMBLER;
    for (; start < end; start += 8)
        sum = sum * MCXT_SCRAMBLER + mcxt_load(start);
    return sum;
}

#endif
