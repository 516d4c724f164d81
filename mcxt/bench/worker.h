/*
 * The process that runs workloads on one allocator.
 *
 * Allocators that replace malloc can't share a process, so each gets a worker of its own. The
 * driver interleaves them by asking each in turn for one short pass.
 */
#ifndef MCXT_BENCH_WORKER_H
#define MCXT_BENCH_WORKER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BENCH_INLINE static inline __attribute__((always_inline, unused))

/** The number of code addresses that a PLACED workload is compiled at. */
#define PLACEMENTS 4

/** One timed run of a workload. */
typedef struct Pass {
    size_t size;          /* the workload's main parameter, usually a chunk size */
    size_t count;         /* its second parameter, such as the number of live chunks */
    const char *option;   /* a context kind, or a file to read */
    long batches;         /* how many batches to time */
    long batches_begun;   /* the warm-up batch included */
    size_t ops_per_batch; /* set by the workload */
    uint32_t checksum;    /* set by workloads whose result must not depend on the allocator */
    bool wall_clock;      /* otherwise the thread's CPU time */
    uint64_t start_ns;
    uint64_t stop_ns;
} Pass;

/** A workload by name. All but the first placement may be NULL. */
typedef struct Workload {
    const char *name;
    void (*placements[PLACEMENTS])(Pass *pass);
} Workload;

/** The workloads of this worker, ended by a NULL name. Each file in workloads/ defines it. */
extern const Workload bench_workloads[];

/** Prepares the allocator, once per process. Each file in workloads/ defines it. */
void bench_setup(void);

/** Answers requests from standard input until it ends. Returns an exit status. */
int worker_serve(void);

/** Whether to run another batch. The first batch warms the caches and is not timed. */
bool pass_next_batch(Pass *pass);

/** Starts timing, for a workload that runs once with no warm-up. */
void pass_start_clock(Pass *pass);

/** Stops that timing, which covered the given number of operations. */
void pass_stop_once(Pass *pass, size_t operations);

/** Adds a figure to the answer for the pass that is running. */
void pass_report(const char *name, double value);

/** The process's resident memory that no file backs, in bytes. */
size_t resident_bytes(void);

/** How far that has grown since the process started, not counting any worker_table. */
double resident_growth_bytes(void);

/** Zeroed, resident memory for a workload's own records, apart from the allocator under test. */
void *worker_table(size_t bytes);

/** Prints the message and ends the worker. */
__attribute__((noreturn)) void worker_fail(const char *message);

/** Writes to a chunk, and makes the optimiser assume that all memory is then read and changed. */
BENCH_INLINE void use_chunk(void *chunk) {
    *(char *)chunk = 1;
    __asm__ volatile("" : : "r"(chunk) : "memory");
}

/** Returns the value, which the optimiser can then neither fold nor drop. */
BENCH_INLINE size_t opaque(size_t value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

/** Steps a linear congruential generator. Only the upper half of the result is well mixed. */
BENCH_INLINE uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state;
}

/** A random number below a limit of at most 2^32. */
BENCH_INLINE size_t random_below(uint64_t *state, size_t limit) {
    return (size_t)(((next_random(state) >> 32) * limit) >> 32);
}

/** A chunk size typical of a query: under 64 bytes, but one in 16 is up to 1 KB. */
BENCH_INLINE size_t random_small_size(uint64_t *state) {
    return random_below(state, 16) == 0 ? 64 + random_below(state, 961)
                                        : 8 + random_below(state, 56);
}

/** A size typical of a stored row: 1 to 64 bytes, but one time in three up to 256. */
BENCH_INLINE size_t random_row_size(uint64_t *state) {
    return 1 + random_below(state, random_below(state, 3) == 0 ? 256 : 64);
}

/*
 * Where a tight loop falls in a cache line can change its speed by a third. PLACED compiles an
 * inline workload at each 16-byte offset, and the driver cycles through the copies, so that no
 * allocator wins or loses by the luck of the link.
 */
#define PLACED_AT(name, padding)                                                                   \
    static __attribute__((aligned(64), noinline)) void name##_##padding(Pass *pass) {              \
        __asm__ volatile(".rept " #padding "\nnop\n.endr");                                        \
        name(pass);                                                                                \
    }
#define PLACED(name) PLACED_AT(name, 0) PLACED_AT(name, 16) PLACED_AT(name, 32) PLACED_AT(name, 48)
#define PLACED_COPIES(name) name##_0, name##_16, name##_32, name##_48

#ifdef __cplusplus
}
#endif

#endif
