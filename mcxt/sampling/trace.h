/* The stack of the program's call into the library. */
#ifndef MCXT_SAMPLING_TRACE_H
#define MCXT_SAMPLING_TRACE_H

#include "mcxt/base/arithmetic.h"

/** A deeper stack loses its outermost frames. */
#define MCXT_DEEPEST_TRACE 256

typedef struct mcxt_trace {
    size_t depth;
    void *frames[MCXT_DEEPEST_TRACE]; /* return addresses, innermost first */
} mcxt_trace;

/** Where a trace begins: some frames outside a return address that is on the stack. */
typedef struct mcxt_trace_start {
    const void *return_address;
    size_t skipped;
} mcxt_trace_start;

/** Takes up to some number of frames. If the start is not found, it begins in the library. */
void mcxt_trace_take(mcxt_trace *trace, mcxt_trace_start start, size_t most);

static inline uint64_t mcxt_hash_frames(uint64_t hash, void *const *frames, size_t depth) {
    for (size_t at = 0; at < depth; at++)
        hash = mcxt_scramble(hash ^ (uintptr_t)frames[at]);
    return hash;
}

static inline uint64_t mcxt_hash_text(const char *text) {
    uint64_t hash = 1;
    for (; *text != '\0'; text++)
        hash = (hash ^ (unsigned char)*text) * MCXT_SCRAMBLER;
    return mcxt_scramble(hash);
}

#endif
