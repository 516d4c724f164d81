/*
 * Patterns of use that can make an allocator hold far more memory than its caller has in use. Each
 * needs a new process. The figure is either the peak, or what is still resident once it has
 * settled. A chunk is written in full unless stated, and the workloads' own tables don't count.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>

#include "mcxt/bench/region.h"

enum { KB = 1024, REQUEST_CHUNK = 200, SETTLING_REQUESTS = 25, PIN_EVERY = 500 };

/* The region that stays open, for the workloads that free their chunks one by one. */
static Region region;
static uint64_t random_state = 8;

void bench_setup(void) {
    peer_setup();
    region_open(&region, KIND_ALLOCSET, 0);
}

static size_t random_between(size_t low, size_t high) {
    return low + random_below(&random_state, high - low + 1);
}

static void *written(void *chunk, size_t size) {
    if (chunk == NULL)
        worker_fail("out of memory");
    use_chunk(memset(chunk, 1, size));
    return chunk;
}

static void *new_chunk(size_t size) { return written(region_alloc(&region, size), size); }

/* Writes only to the part that is new. */
static void *resized(void *chunk, size_t old_size, size_t size) {
    char *moved = written(region_resize(&region, chunk, size), 1);
    if (size > old_size)
        written(moved + old_size, size - old_size);
    return moved;
}

static void replace(void **slot, size_t size) {
    if (*slot != NULL)
        region_free(&region, *slot);
    *slot = new_chunk(size);
}

/* Frees the chunks in order, but for one in `pin_every` if that is not 0. */
static void free_chunks(void **chunks, size_t count, size_t pin_every) {
    for (size_t i = 0; i < count; i++)
        if (pin_every == 0 || i % pin_every != 0)
            region_free(&region, chunks[i]);
}

/*
 * Fills a new region and closes it. With `leave_malloc`, a small chunk from the C library outlives
 * the region, as one from a logger or a resolver might.
 */
static void serve_request(size_t bytes, bool leave_malloc) {
    Region request;
    void *first = NULL;
    void **link = &first;
    region_open(&request, KIND_ALLOCSET, 0);
    for (size_t left = bytes / REQUEST_CHUNK; left > 0; left--)
        link = *link = written(region_alloc(&request, REQUEST_CHUNK), REQUEST_CHUNK);
    *link = NULL;
    if (leave_malloc)
        written(malloc(4 * KB), 4 * KB); /* NOLINT(*-unix.Malloc) */
    while (PEER_FREES_ONE_BY_ONE && first != NULL) {
        void *next = *(void **)first;
        region_free(&request, first);
        first = next;
    }
    region_close(&request);
}

/* A server that has gone nearly idle: a 40 KB request every 100 ms, for 2.5 s. */
static void settle(void) {
    for (int i = 0; i < SETTLING_REQUESTS; i++) {
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
        serve_request(40 * KB, false);
    }
    pass_report("settled_bytes", resident_growth_bytes());
}

/* `count` requests of `size` bytes. */
static void big_requests(Pass *pass) {
    for (size_t left = pass->count; left > 0; left--)
        serve_request(pass->size, true);
    settle();
}

static sem_t request_served;
static sem_t may_exit;

static void *serve_then_idle(void *pass) {
    peer_setup();
    serve_request(((Pass *)pass)->size, false);
    sem_post(&request_served);
    sem_wait(&may_exit);
    return NULL;
}

/* `count` threads serve a request of `size` bytes each, one after another, and then wait. */
static void idle_threads(Pass *pass) {
    pthread_t *threads = worker_table(pass->count * sizeof *threads);
    sem_init(&request_served, 0, 0);
    sem_init(&may_exit, 0, 0);
    for (size_t i = 0; i < pass->count; i++) {
        if (pthread_create(&threads[i], NULL, serve_then_idle, pass) != 0)
            worker_fail("can't start a thread");
        sem_wait(&request_served);
    }
    settle();
    for (size_t i = 0; i < pass->count; i++)
        sem_post(&may_exit);
    for (size_t i = 0; i < pass->count; i++)
        pthread_join(threads[i], NULL);
}

/* `count` bytes of one size, freed, then of a size a quarter larger, from 24 up to `size`. */
static void phases_pinning(Pass *pass, size_t pin_every) {
    const size_t first_size = 24;
    void **chunks = worker_table(pass->count / first_size * sizeof *chunks);
    for (size_t size = first_size; size <= pass->size; size += size / 4) {
        size_t count = pass->count / size;
        for (size_t i = 0; i < count; i++)
            chunks[i] = new_chunk(size);
        free_chunks(chunks, count, pin_every);
    }
}

static void phases(Pass *pass) { phases_pinning(pass, 0); }

static void pinned_phases(Pass *pass) { phases_pinning(pass, PIN_EVERY); }

/* `count` bytes of small chunks, nearly all freed, then as many in chunks of 20 to 100 KB. */
static void pinned_then_large(Pass *pass) {
    const size_t min_size = 16;
    void **chunks = worker_table(pass->count / min_size * sizeof *chunks);
    size_t count = 0;
    for (size_t bytes = 0, size; bytes + min_size <= pass->count; bytes += size) {
        size = random_between(min_size, 256);
        chunks[count++] = new_chunk(size);
    }
    free_chunks(chunks, count, PIN_EVERY);
    for (size_t bytes = 0, size; bytes < pass->count; bytes += size) {
        size = random_between(20 * KB, 100 * KB);
        new_chunk(size);
    }
}

/* `count` entries replaced at random, while their size drifts from 16 bytes up to `size`. */
static void drift(Pass *pass) {
    void **entries = worker_table(pass->count * sizeof *entries);
    for (size_t size = 16; size <= pass->size; size++)
        for (size_t left = pass->count / 25; left > 0; left--)
            replace(&entries[random_below(&random_state, pass->count)], size);
}

/* `count` bytes in chunks of `size`, all freed while their region stays. */
static void free_all(Pass *pass, bool shuffled) {
    size_t count = pass->count / pass->size;
    void **chunks = worker_table(count * sizeof *chunks);
    for (size_t i = 0; i < count; i++) {
        size_t place = shuffled ? random_between(0, i) : i;
        chunks[i] = chunks[place];
        chunks[place] = new_chunk(pass->size);
    }
    free_chunks(chunks, count, 0);
    settle();
}

static void free_in_order(Pass *pass) { free_all(pass, false); }

static void free_at_random(Pass *pass) { free_all(pass, true); }

/* `count` chunks of `size` bytes, each shrunk to 40 before the next is allocated. */
static void shrink(Pass *pass) {
    for (size_t left = pass->count; left > 0; left--)
        resized(new_chunk(pass->size), pass->size, 40);
}

/* `count` arrays grow in turn, in 128 equal steps, to `size` bytes. */
static void grow_in_turn(Pass *pass) {
    void **arrays = worker_table(pass->count * sizeof *arrays);
    size_t step = (pass->size + 127) / 128;
    for (size_t size = 0; size < pass->size; size += step)
        for (size_t i = 0; i < pass->count; i++)
            arrays[i] = size == 0 ? new_chunk(step) : resized(arrays[i], size, size + step);
}

/* The oldest of `count` chunks is replaced by one 2% larger than the last, from 64 KB to `size`. */
static void ever_larger(Pass *pass) {
    void **chunks = worker_table(pass->count * sizeof *chunks);
    for (size_t size = 64 * KB, i = 0; size <= pass->size; size += size / 50)
        replace(&chunks[i++ % pass->count], size);
}

/* A zeroed array of `size` bytes, in which only `count` entries are set. */
static void sparse(Pass *pass) {
    char *array = written(region_calloc(&region, pass->size), 1);
    for (size_t left = pass->count; left > 0; left--)
        use_chunk(&array[random_below(&random_state, pass->size)]);
}

/* `count` bytes in chunks of `size`, aligned to their size. */
static void aligned(Pass *pass) {
    for (size_t left = pass->count / pass->size; left > 0; left--)
        written(region_alloc_aligned(&region, pass->size, pass->size), pass->size);
}

/* `count` chunks of up to `size` bytes, aligned to 32 to 4,096, replaced at random. */
static void mixed_alignments(Pass *pass) {
    void **chunks = worker_table(pass->count * sizeof *chunks);
    for (size_t left = 10 * pass->count; left > 0; left--) {
        void **slot = &chunks[random_below(&random_state, pass->count)];
        size_t size = random_between(1, pass->size);
        size_t alignment = (size_t)32 << random_between(0, 7);
        if (*slot != NULL)
            region_free(&region, *slot);
        *slot = written(region_alloc_aligned(&region, size, alignment), size);
    }
}

/*
 * One of `count` slots is picked, over and over. An empty one gets a chunk; a full one is freed, or
 * twice as often resized. Sizes run from 1 byte to 1 MB, each doubling as likely as any other.
 */
static void random_mix(Pass *pass) {
    struct Slot {
        void *chunk;
        size_t size;
    } *slots = worker_table(pass->count * sizeof *slots);
    for (size_t left = 50 * pass->count; left > 0; left--) {
        struct Slot *slot = &slots[random_below(&random_state, pass->count)];
        size_t low = (size_t)1 << random_between(0, 19);
        size_t size = random_between(low, 2 * low);
        if (slot->chunk == NULL) {
            slot->chunk = new_chunk(size);
        } else if (random_between(0, 2) != 0) {
            slot->chunk = resized(slot->chunk, slot->size, size);
        } else {
            region_free(&region, slot->chunk);
            slot->chunk = NULL;
        }
        slot->size = size;
    }
}

const Workload bench_workloads[] = {
    {"big_requests", {big_requests}},
    {"idle_threads", {idle_threads}},
    {"phases", {phases}},
    {"pinned_phases", {pinned_phases}},
    {"pinned_then_large", {pinned_then_large}},
    {"drift", {drift}},
    {"free_in_order", {free_in_order}},
    {"free_at_random", {free_at_random}},
    {"shrink", {shrink}},
    {"grow_in_turn", {grow_in_turn}},
    {"ever_larger", {ever_larger}},
    {"sparse", {sparse}},
    {"aligned", {aligned}},
    {"mixed_alignments", {mixed_alignments}},
    {"random_mix", {random_mix}},
    {NULL, {NULL}},
};
