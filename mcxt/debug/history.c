/*
 * A filter with a bit for each span of addresses. A block marks only the spans that lie wholly
 * inside it, so its neighbours do not count. Distant spans share bits, which errs on the safe side.
 */
#include "mcxt/debug/history.h"

#include <stdatomic.h>

#if MCXT_CHECKING

#define HISTORY_SPAN 512
#define HISTORY_WORDS ((size_t)1 << 17)

static _Atomic uint64_t used_spans[HISTORY_WORDS];

/* An allocator's regions tend to start at multiples of a large power of two. */
static _Atomic uint64_t *history_word(uint64_t word) {
    return &used_spans[(word + (mcxt_scramble(word / HISTORY_WORDS) >> 32)) % HISTORY_WORDS];
}

bool mcxt_history_add(const mcxt_block *block) {
    uintptr_t span = ((uintptr_t)mcxt_block_memory(block) + HISTORY_SPAN - 1) / HISTORY_SPAN;
    uintptr_t end = (uintptr_t)mcxt_block_end(block) / HISTORY_SPAN;
    bool was_used = span >= end;
    for (size_t count; span < end; span += count) {
        count = mcxt_min(64 - span % 64, end - span);
        uint64_t bits = ~UINT64_C(0) >> (64 - count) << span % 64;
        _Atomic uint64_t *word = history_word(span / 64);
        uint64_t old = atomic_load_explicit(word, memory_order_relaxed);
        if ((old & bits) != bits)
            atomic_fetch_or_explicit(word, bits, memory_order_relaxed);
        was_used |= (old & bits) != 0;
    }
    return was_used;
}

#endif
