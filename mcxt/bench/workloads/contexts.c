/* Workloads on the number of contexts and on their memory, for mcxt and PostgreSQL only. */
#include "mcxt/bench/region.h"

enum { LIVE_CHUNKS = 10000, STEPS_PER_SAMPLE = 10000, GROUP_CHUNKS = 6, GROUP_ROUNDS = 5 };

void bench_setup(void) { peer_setup(); }

static MemoryContext create_small_context(MemoryContext parent) {
    MemoryContext context = AllocSetContextCreate(parent, "small", ALLOCSET_SMALL_SIZES);
    use_chunk(MemoryContextAlloc(context, 32));
    return context;
}

/* Creates `count` small contexts with a chunk in each, then deletes them all. */
static void many_contexts(Pass *pass) {
    Region region;
    pass->ops_per_batch = pass->count;
    region_open(&region, KIND_ALLOCSET, 0);
    while (pass_next_batch(pass)) {
        for (size_t left = pass->count; left > 0; left--)
            create_small_context(region.context);
        region_reset(&region);
    }
    region_close(&region);
}

/* The rest need a fresh process, where no memory is left over from an earlier pass. */

/* As a hash aggregate keeps `count` groups, a small context each. An operation is one group. */
static void groups(Pass *pass) {
    uint64_t random = 9;
    pass_start_clock(pass);
    for (int round = 0; round < GROUP_ROUNDS; round++) {
        Region region;
        region_open(&region, KIND_ALLOCSET, 0);
        for (size_t left = pass->count; left > 0; left--) {
            MemoryContextSwitchTo(
                AllocSetContextCreate(region.context, "group", ALLOCSET_SMALL_SIZES));
            for (int i = 0; i < GROUP_CHUNKS; i++)
                use_chunk(palloc(random_row_size(&random)));
        }
        region_close(&region);
    }
    pass_stop_once(pass, GROUP_ROUNDS * pass->count);
}

static void small_context_cost(Pass *pass) {
    MemoryContext context = NULL;
    size_t before = resident_bytes();
    for (size_t left = pass->count; left > 0; left--)
        context = create_small_context(TopMemoryContext);
    pass_report("resident", (double)(resident_bytes() - before) / (double)pass->count);
    pass_report("allocated", (double)MemoryContextMemAllocated(context, false));
}

/* Requests `count` bytes in sizes uniform from 1 to `size`, and writes to every byte. */
static void resident_per_byte(Pass *pass) {
    Region region;
    uint64_t random = 4;
    size_t requested = 0;
    size_t before = resident_bytes();
    region_open(&region, KIND_ALLOCSET, 0);
    while (requested < pass->count) {
        size_t size = 1 + random_below(&random, pass->size);
        use_chunk(memset(region_alloc(&region, size), 1, size));
        requested += size;
    }
    pass_report("resident", (double)(resident_bytes() - before) / (double)requested);
    region_close(&region);
}

/*
 * Frees and replaces `count` times: oldest first in a Generation, otherwise at random. Reports the
 * most that the context held in the first tenth of the run and in all of it, and the process's
 * resident memory at those two points.
 */
static void long_churn(Pass *pass) {
    static void *live[LIVE_CHUNKS];
    Region region;
    Kind kind = kind_of(pass);
    uint64_t random = 5;
    size_t most = 0;
    size_t before = resident_bytes();
    region_open(&region, kind, 0);
    for (size_t i = 0; i < LIVE_CHUNKS; i++)
        live[i] = region_alloc(&region, random_small_size(&random));
    for (size_t step = 1; step <= pass->count; step++) {
        size_t slot =
            kind == KIND_GENERATION ? (step - 1) % LIVE_CHUNKS : random_below(&random, LIVE_CHUNKS);
        region_free(&region, live[slot]);
        use_chunk(live[slot] = region_alloc(&region, random_small_size(&random)));
        if (step % STEPS_PER_SAMPLE != 0)
            continue;
        size_t held = MemoryContextMemAllocated(region.context, false);
        most = held > most ? held : most;
        if (step == pass->count / 10) {
            pass_report("early_allocated", (double)most);
            pass_report("early_resident", (double)(resident_bytes() - before));
        }
    }
    pass_report("allocated", (double)most);
    pass_report("resident", (double)(resident_bytes() - before));
    region_close(&region);
}

const Workload bench_workloads[] = {
    {"many_contexts", {many_contexts}},
    {"groups", {groups}},
    {"small_context_cost", {small_context_cost}},
    {"resident_per_byte", {resident_per_byte}},
    {"long_churn", {long_churn}},
    {NULL, {NULL}},
};
