/* The loops that fit in the processor's caches. An operation is one allocation or one resize. */
#include "mcxt/bench/region.h"

enum {
    MEGABYTE = 1 << 20,
    SIZE_TABLE_LENGTH = 6000,
    ROW_CHUNKS = 10,
    REQUEST_CHUNKS = 300,
    CHURN_BATCH = 16384,
    MAX_LIVE_CHUNKS = 1 << 17,
    GROW_STEPS = 100,
    GROW_BATCH = 50,
};

static uint16_t mix_sizes[] = {8, 16, 28, 36, 12, 4, 8, 64, 1024, 8, 24, 12, 8, 64, 16};
static uint16_t small_sizes[SIZE_TABLE_LENGTH];

void bench_setup(void) {
    uint64_t random = 1;
    for (size_t i = 0; i < SIZE_TABLE_LENGTH; i++)
        small_sizes[i] = (uint16_t)random_small_size(&random);
    /* Sizes are run-time values, so the optimiser must not learn that this table is constant. */
    __asm__ volatile("" : : "r"(mix_sizes) : "memory");
    peer_setup();
}

BENCH_INLINE void use_until_reset(Region *region, void *chunk) {
    use_chunk(chunk);
    region_keep(region, chunk);
}

BENCH_INLINE void alloc_each(Region *region, const uint16_t *sizes, size_t count) {
    for (size_t i = 0; i < count; i++)
        use_until_reset(region, region_alloc(region, sizes[i]));
}

typedef enum FillCall { FILL_PLAIN, FILL_NOFREE, FILL_ZERO } FillCall;

/* Chunks of one size, with a reset after each `count` megabytes. */
BENCH_INLINE void fill_by(Pass *pass, FillCall call, size_t size) {
    Region region;
    size_t chunks = pass->count * MEGABYTE / size;
    pass->ops_per_batch = chunks;
    region_open(&region, kind_of(pass), size);
    while (pass_next_batch(pass)) {
        for (size_t left = chunks; left > 0; left--) {
            if (call == FILL_ZERO)
                use_until_reset(&region, region_alloc_zero(&region, size));
            else if (call == FILL_NOFREE)
                use_until_reset(&region, region_alloc_nofree(&region, size));
            else
                use_until_reset(&region, region_alloc(&region, size)); /* NOLINT(*-branch-clone) */
        }
        region_reset(&region);
    }
    region_close(&region);
}

BENCH_INLINE void fill(Pass *pass) { fill_by(pass, FILL_PLAIN, pass->size); }

BENCH_INLINE void fill_nofree(Pass *pass) { fill_by(pass, FILL_NOFREE, pass->size); }

BENCH_INLINE void zero48(Pass *pass) { fill_by(pass, FILL_ZERO, 48); }

BENCH_INLINE void mix(Pass *pass) {
    Region region;
    const size_t length = sizeof mix_sizes / sizeof mix_sizes[0];
    size_t cycle_bytes = 0;
    for (size_t i = 0; i < length; i++)
        cycle_bytes += mix_sizes[i];
    size_t cycles = MEGABYTE / cycle_bytes;
    pass->ops_per_batch = cycles * length;
    region_open(&region, kind_of(pass), 0);
    while (pass_next_batch(pass)) {
        for (size_t left = cycles; left > 0; left--)
            alloc_each(&region, mix_sizes, length);
        region_reset(&region);
    }
    region_close(&region);
}

BENCH_INLINE void per_row(Pass *pass) {
    Region region;
    pass->ops_per_batch = SIZE_TABLE_LENGTH;
    region_open(&region, kind_of(pass), 0);
    while (pass_next_batch(pass)) {
        for (size_t i = 0; i < SIZE_TABLE_LENGTH; i += ROW_CHUNKS) {
            alloc_each(&region, &small_sizes[i], ROW_CHUNKS);
            region_reset(&region);
        }
    }
    region_close(&region);
}

BENCH_INLINE void per_request(Pass *pass) {
    Kind kind = kind_of(pass);
    pass->ops_per_batch = SIZE_TABLE_LENGTH;
    while (pass_next_batch(pass)) {
        for (size_t i = 0; i < SIZE_TABLE_LENGTH; i += REQUEST_CHUNKS) {
            Region region;
            region_open(&region, kind, 0);
            alloc_each(&region, &small_sizes[i], REQUEST_CHUNKS);
            region_close(&region);
        }
    }
}

/* A region for each call of a library, which allocates once. An operation is one call. */
static void per_call(Pass *pass) {
    Kind kind = kind_of(pass);
    pass->ops_per_batch = pass->count;
    while (pass_next_batch(pass)) {
        for (size_t left = pass->count; left > 0; left--) {
            Region region;
            region_open(&region, kind, 0);
            use_until_reset(&region, region_alloc(&region, pass->size));
            region_close(&region);
        }
    }
}

PLACED(fill)
PLACED(fill_nofree)
PLACED(zero48)
PLACED(mix)
PLACED(per_row)
PLACED(per_request)

#if !PEER_CANNOT_FREE

/* Frees and replaces among `count` live chunks, of the pass's size or else of small sizes. */
BENCH_INLINE void churn_by(Pass *pass, bool oldest_first) {
    Region region;
    size_t live_count = pass->count;
    if (live_count == 0 || live_count > MAX_LIVE_CHUNKS)
        worker_fail("the number of live chunks is out of range");
    void *live[live_count];
    uint16_t sizes[CHURN_BATCH];
    uint64_t random = 2;
    size_t slot = 0;
    for (size_t i = 0; i < CHURN_BATCH; i++)
        sizes[i] = pass->size != 0 ? (uint16_t)pass->size : small_sizes[i % SIZE_TABLE_LENGTH];

    pass->ops_per_batch = CHURN_BATCH;
    region_open(&region, kind_of(pass), pass->size);
    for (size_t i = 0; i < live_count; i++)
        use_chunk(live[i] = region_alloc(&region, sizes[i % CHURN_BATCH]));
    while (pass_next_batch(pass)) {
        for (size_t i = 0; i < CHURN_BATCH; i++) {
            if (!oldest_first)
                slot = random_below(&random, live_count);
            region_free(&region, live[slot]);
            use_chunk(live[slot] = region_alloc(&region, sizes[i]));
            if (oldest_first && ++slot == live_count)
                slot = 0;
        }
    }
    for (size_t i = 0; i < live_count; i++)
        region_keep(&region, live[i]);
    region_close(&region);
}

BENCH_INLINE void churn(Pass *pass) { churn_by(pass, false); }

BENCH_INLINE void queue(Pass *pass) { churn_by(pass, true); }

/* Grows one chunk by the pass's size at a time, writing to each new part, then resets. */
BENCH_INLINE void grow(Pass *pass) {
    Region region;
    size_t step = pass->size;
    pass->ops_per_batch = (size_t)GROW_BATCH * GROW_STEPS;
    region_open(&region, kind_of(pass), 0);
    while (pass_next_batch(pass)) {
        for (size_t left = GROW_BATCH; left > 0; left--) {
            char *chunk = region_alloc(&region, step);
            use_chunk(chunk);
            for (size_t size = step; size < step * GROW_STEPS; size += step) {
                chunk = region_resize(&region, chunk, size + step);
                use_chunk(chunk + size);
            }
            region_keep(&region, chunk);
            region_reset(&region);
        }
    }
    region_close(&region);
}

PLACED(churn)
PLACED(queue)
PLACED(grow)

#endif

const Workload bench_workloads[] = {
    {"fill", {PLACED_COPIES(fill)}},
    {"fill_nofree", {PLACED_COPIES(fill_nofree)}},
    {"zero48", {PLACED_COPIES(zero48)}},
    {"mix", {PLACED_COPIES(mix)}},
    {"per_row", {PLACED_COPIES(per_row)}},
    {"per_request", {PLACED_COPIES(per_request)}},
    {"per_call", {per_call}},
#if !PEER_CANNOT_FREE
    {"churn", {PLACED_COPIES(churn)}},
    {"queue", {PLACED_COPIES(queue)}},
    {"grow", {PLACED_COPIES(grow)}},
#endif
    {NULL, {NULL}},
};
