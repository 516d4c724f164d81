/*
 * Workloads that outgrow the processor's caches. Each runs once, in a new process and with no
 * warm-up, so that the time includes getting memory from the system.
 */
#include "mcxt/bench/region.h"

enum { PAGE = 4096, LOADS = 3, CHURN_STEPS = 4000000, BUFFER_STEPS = 200000, MIN_BUFFER = 8192 };

void bench_setup(void) { peer_setup(); }

/*
 * Fills a new region with `count` chunks of `size` bytes, and closes it. An operation is a chunk.
 */
static void load(Pass *pass) {
    size_t size = pass->size;
    pass_start_clock(pass);
    for (int round = 0; round < LOADS; round++) {
        Region region;
        region_open(&region, KIND_ALLOCSET, 0);
        for (size_t left = pass->count; left > 0; left--) {
            void *chunk = region_alloc(&region, size);
            use_chunk(chunk);
            region_keep(&region, chunk);
        }
        region_close(&region);
    }
    pass_stop_once(pass, LOADS * pass->count);
}

typedef struct JoinRow {
    struct JoinRow *next;
    uint64_t key;
    uint32_t value;
} JoinRow;

BENCH_INLINE size_t bucket_of(uint64_t key, size_t bucket_count) {
    return (size_t)(((key >> 32) * bucket_count) >> 32);
}

/* A hash join of `count` rows of `size` bytes. An operation is one row, added and later found. */
static void join(Pass *pass) {
    Region region;
    size_t count = pass->count;
    size_t size = pass->size;
    if (size < sizeof(JoinRow))
        worker_fail("the join's rows are too small");
    pass_start_clock(pass);
    region_open(&region, KIND_ALLOCSET, 0);
    JoinRow **buckets = region_calloc(&region, count * sizeof(JoinRow *));
    region_keep(&region, buckets);

    uint64_t random = 6;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = next_random(&random);
        JoinRow **bucket = &buckets[bucket_of(key, count)];
        JoinRow *row = region_alloc(&region, size);
        *row = (JoinRow){*bucket, key, (uint32_t)i};
        *bucket = row;
        region_keep(&region, row);
    }

    uint32_t sum = 0;
    random = 6;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = next_random(&random);
        for (JoinRow *row = buckets[bucket_of(key, count)]; row != NULL; row = row->next)
            if (row->key == key)
                sum += row->value;
    }
    region_close(&region);
    pass_stop_once(pass, count);
    pass->checksum = sum;
}

#if !PEER_CANNOT_FREE

/* Returns a small chunk, or else a buffer of up to max_buffer bytes with every page touched. */
BENCH_INLINE void *new_chunk(Region *region, uint64_t *random, size_t max_buffer) {
    if (max_buffer == 0) {
        void *chunk = region_alloc(region, random_row_size(random));
        use_chunk(chunk);
        return chunk;
    }
    size_t size = MIN_BUFFER + random_below(random, max_buffer - MIN_BUFFER + 1);
    char *buffer = region_alloc(region, size);
    for (size_t offset = 0; offset < size; offset += PAGE)
        use_chunk(buffer + offset);
    return buffer;
}

/* Frees and replaces at random among `count` chunks. Only the replacements are timed. */
BENCH_INLINE void replace_at_random(Pass *pass, size_t steps, size_t max_buffer) {
    Region region;
    size_t count = pass->count;
    void **live = worker_table(count * sizeof *live);
    uint64_t random = 7;
    region_open(&region, KIND_ALLOCSET, 0);
    for (size_t i = 0; i < count; i++)
        live[i] = new_chunk(&region, &random, max_buffer);
    pass_start_clock(pass);
    for (size_t left = steps; left > 0; left--) {
        size_t slot = random_below(&random, count);
        region_free(&region, live[slot]);
        live[slot] = new_chunk(&region, &random, max_buffer);
    }
    pass_stop_once(pass, steps);
    region_close(&region);
}

static void churn(Pass *pass) { replace_at_random(pass, CHURN_STEPS, 0); }

static void buffers(Pass *pass) {
    if (pass->size < MIN_BUFFER)
        worker_fail("the buffers are too small");
    replace_at_random(pass, BUFFER_STEPS, pass->size);
}

#endif

const Workload bench_workloads[] = {
    {"load", {load}},   {"join", {join}},
#if !PEER_CANNOT_FREE
    {"churn", {churn}}, {"buffers", {buffers}},
#endif
    {NULL, {NULL}},
};
