/*
 * Finds the size class of the pass's size, or of each size of the mix in turn when that is 0.
 * An operation is one lookup.
 */
#include "mcxt/base/size_class.h"
#include "mcxt/bench/worker.h"

enum { LOOKUPS = 15000 };

void bench_setup(void) {}

/* The plain way to find a power-of-two class, of which the smallest is 8 bytes. */
BENCH_INLINE size_t class_by_shifting(size_t size) {
    size_t index = 0;
    for (size_t rest = (size - 1) >> 3; rest != 0; rest >>= 1) {
        index++;
        /* Otherwise a compiler may turn the loop into a bit scan. */
        __asm__("" : "+r"(rest));
    }
    return index;
}

BENCH_INLINE void look_up(Pass *pass, bool by_shifting) {
    static const uint16_t mix_sizes[] = {MIX_SIZES};
    uint16_t sizes[LOOKUPS];
    for (size_t i = 0; i < LOOKUPS; i++) {
        size_t in_mix = mix_sizes[i % (sizeof mix_sizes / sizeof mix_sizes[0])];
        sizes[i] = (uint16_t)(pass->size != 0 ? pass->size : in_mix);
    }
    pass->ops_per_batch = LOOKUPS;
    while (pass_next_batch(pass)) {
        for (size_t i = 0; i < LOOKUPS; i++) {
            size_t size = opaque(sizes[i]);
            opaque(by_shifting ? class_by_shifting(size) : (size_t)mcxt_size_class(size));
        }
    }
}

BENCH_INLINE void library(Pass *pass) { look_up(pass, false); }

BENCH_INLINE void shift_loop(Pass *pass) { look_up(pass, true); }

PLACED(library)
PLACED(shift_loop)

const Workload bench_workloads[] = {
    {"library", {PLACED_COPIES(library)}},
    {"shift_loop", {PLACED_COPIES(shift_loop)}},
    {NULL, {NULL}},
};
