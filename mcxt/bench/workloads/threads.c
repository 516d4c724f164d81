/*
 * Threads that share one region, timed by the wall clock. A peer's region_enter makes a thread
 * allocate from it. This file is also compiled as C++, for a peer that needs it.
 */
#include <pthread.h>
#include <sched.h>

#include "mcxt/bench/region.h"

#ifndef region_enter
#define region_enter(region) ((void)(region))
#endif

enum { BATCH = 256, RING = 8, LIVE = 1024, FILL_BYTES = 1 << 20, LINE = 128, SPINS = 2000 };

/* Only one thread writes each. */
typedef struct Counter {
    __attribute__((aligned(LINE))) size_t value;
} Counter;

typedef struct Team {
    Region region;
    Pass *pass;
    size_t size;
    void (*work)(struct Team *team, size_t member);
    Counter steps[2];
    void *ring[RING][BATCH];
} Team;

void bench_setup(void) { peer_setup(); }

static void advance(Team *team, size_t member) {
    __atomic_store_n(&team->steps[member].value, team->steps[member].value + 1, __ATOMIC_RELEASE);
}

static void await_step(Team *team, size_t member, size_t step) {
    for (size_t spins = 0; __atomic_load_n(&team->steps[member].value, __ATOMIC_ACQUIRE) < step;) {
        if (++spins % SPINS == 0)
            sched_yield();
    }
}

static void meet(Team *team, size_t member) {
    advance(team, member);
    await_step(team, team->size - 1 - member, team->steps[member].value);
}

static void *second_member(void *argument) {
    Team *team = (Team *)argument;
    region_enter(&team->region);
    team->work(team, 1);
    return NULL;
}

static void run_team(Pass *pass, size_t size, void (*work)(Team *team, size_t member)) {
    static Team team;
    if (size != 1 && size != 2)
        worker_fail("these workloads have one thread or two");
    team.pass = pass;
    team.size = size;
    team.work = work;
    team.steps[0].value = team.steps[1].value = 0;
    pass->wall_clock = true;
    region_open(&team.region, KIND_CONCURRENT, 0);
    pthread_t second;
    if (size == 2 && pthread_create(&second, NULL, second_member, &team) != 0)
        worker_fail("can't start a thread");
    work(&team, 0);
    if (size == 2)
        pthread_join(second, NULL);
    region_close(&team.region);
}

/* The threads start each batch together, and the first keeps the time. */
static bool next_batch(Team *team, size_t member, long *begun) {
    meet(team, member);
    if (member == 0)
        pass_next_batch(team->pass);
    return (*begun)++ <= team->pass->batches;
}

BENCH_INLINE void fill_share(Team *team, size_t member, bool nofree) {
    size_t size = team->pass->size;
    for (long begun = 0; next_batch(team, member, &begun);) {
        for (size_t left = FILL_BYTES / size; left > 0; left--)
            use_chunk(nofree ? region_alloc_nofree(&team->region, size)
                             : region_alloc(&team->region, size));
        meet(team, member);
        if (member == 0)
            region_reset(&team->region);
    }
}

static void fill_freeable(Team *team, size_t member) { fill_share(team, member, false); }
static void fill_nofree(Team *team, size_t member) { fill_share(team, member, true); }

/* Each of `count` threads allocates 1 MB in chunks of `size` bytes, and then one resets. */
static __attribute__((unused)) void shared_fill(Pass *pass) {
    pass->ops_per_batch = FILL_BYTES / pass->size * pass->count;
    run_team(pass, pass->count, kind_of(pass) == KIND_NOFREE ? fill_nofree : fill_freeable);
}

#if !PEER_CANNOT_FREE

enum { CHURN_STEPS = 64 * LIVE, HAND_OFFS = 256 };

BENCH_INLINE void *new_message(Region *region, uint64_t *random) {
    void *chunk = region_alloc(region, 16 + random_below(random, 193));
    use_chunk(chunk);
    return chunk;
}

static void churn_share(Team *team, size_t member) {
    void *live[LIVE];
    uint64_t random = 8 + member;
    for (size_t i = 0; i < LIVE; i++)
        live[i] = new_message(&team->region, &random);
    for (long begun = 0; next_batch(team, member, &begun);) {
        for (size_t left = CHURN_STEPS; left > 0; left--) {
            size_t slot = random_below(&random, LIVE);
            region_free(&team->region, live[slot]);
            live[slot] = new_message(&team->region, &random);
        }
    }
    for (size_t i = 0; i < LIVE; i++)
        region_free(&team->region, live[i]);
}

/* Each of `count` threads frees and replaces at random among chunks of its own. */
static void shared_churn(Pass *pass) {
    pass->ops_per_batch = CHURN_STEPS * pass->count;
    run_team(pass, pass->count, churn_share);
}

static void produce(Team *team) {
    uint64_t random = 10;
    size_t sent = 0;
    while (pass_next_batch(team->pass)) {
        for (size_t end = sent + HAND_OFFS; sent < end; sent++) {
            await_step(team, 1, sent < RING ? 0 : sent - RING + 1);
            for (size_t i = 0; i < BATCH; i++)
                team->ring[sent % RING][i] = new_message(&team->region, &random);
            advance(team, 0);
        }
    }
}

static void consume(Team *team) {
    for (size_t taken = 0; taken < ((size_t)team->pass->batches + 1) * HAND_OFFS; taken++) {
        await_step(team, 0, taken + 1);
        for (size_t i = 0; i < BATCH; i++) {
            void *message = team->ring[taken % RING][i];
            opaque(*(unsigned char *)message);
            region_free(&team->region, message);
        }
        advance(team, 1);
    }
}

static void hand_off_share(Team *team, size_t member) { (member == 0 ? produce : consume)(team); }

/* One thread allocates messages, and passes them in batches to another, which reads and frees. */
static void hand_off(Pass *pass) {
    pass->ops_per_batch = (size_t)HAND_OFFS * BATCH;
    run_team(pass, 2, hand_off_share);
}

#endif

const Workload bench_workloads[] = {
#if !PEER_FREES_ONE_BY_ONE
    {"shared_fill", {shared_fill}},
#endif
#if !PEER_CANNOT_FREE
    {"shared_churn", {shared_churn}},
    {"hand_off", {hand_off}},
#endif
    {NULL, {NULL}},
};
