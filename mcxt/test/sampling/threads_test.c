/* Sampling while threads share chunks, change the rates, write profiles and fork. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "totals.h"

enum { WORKERS = 3 };

typedef struct Scene {
    MemoryContext shared;
    _Atomic(void *) passed[64];
    atomic_int working;
    atomic_bool is_sound;
} Scene;

static void *work(void *arg) {
    Scene *scene = arg;
    MemoryContext own = AllocSetContextCreate(scene->shared, "own", ALLOCSET_DEFAULT_SIZES);
    uint64_t state = (uintptr_t)&own;
    for (size_t i = 0; i < (is_fast() ? 60000U : 6000U); i++) {
        void *made = fill(MemoryContextAlloc(scene->shared, CHUNK), CHUNK, 7);
        void *taken = atomic_exchange(&scene->passed[next_random(&state) % 64], made);
        if (taken != NULL && i % 4 == 0)
            taken = repalloc(taken, CHUNK + next_random(&state) % 16 * 9);
        if (taken != NULL && !is_filled(taken, CHUNK, 7))
            scene->is_sound = false;
        pfree(taken);
        pfree(MemoryContextAlloc(own, 100));
        if (i % 50 == 0)
            MemoryContextReset(own);
    }
    MemoryContextDelete(own);
    scene->working--;
    return NULL;
}

static void run_scene(void (*meanwhile)(size_t round)) {
    sample_at(KB, 30);
    Scene scene = {
        .shared = create_fresh(MCXT_KIND_CONCURRENT), .working = WORKERS, .is_sound = true};
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &scene), 0);
    for (size_t round = 0; scene.working > 0; round++)
        meanwhile(round);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    assert_true(scene.is_sound);
    for (size_t at = 0; at < LENGTH(scene.passed); at++)
        pfree(scene.passed[at]);
    assert_true(totals_at(scene.shared, NULL).allocated.chunks > 0);
    ASSERT_LIVE(scene.shared, 0, 0);
}

static void switch_and_write(size_t round) {
    FILE *file = fopen("/dev/null", "w");
    assert_true(MemoryContextProfileWrite(NULL, file));
    assert_int_equal(fclose(file), 0);
    usleep(2000);
    sample_at(round % 3 * KB, round % 2 * 30);
}

TEST(threads_work_while_another_switches_and_writes) { run_scene(switch_and_write); }

#if !MCXT_HAS_TOOL

static void fork_and_allocate(size_t round) {
    (void)round;
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        bool has_guarded = false;
        for (int i = 0; i < 2000; i++) {
            void *chunk = palloc(CHUNK);
            has_guarded |= is_guarded(chunk);
            pfree(chunk);
        }
        _exit(!has_guarded);
    }
    int status = 1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_child_goes_on_sampling_whenever_it_is_forked) {
    /* A sanitizer's own locks may be held at the fork. */
    if (!is_sanitized())
        run_scene(fork_and_allocate);
}

static void print_first_guarded(void) {
    MemoryContext context = create(MCXT_KIND_BUMP);
    for (size_t i = 0, found = 0; found < 4; i++) {
        if (is_guarded(MemoryContextAlloc(context, 8)) && ++found)
            (void)fprintf(stderr, "%zu ", i);
    }
}

TEST(two_children_pick_different_allocations) {
    sample_at(0, 1000);
    assert_string_not_equal(run_in_child(print_first_guarded).errors,
                            run_in_child(print_first_guarded).errors);
}

#endif
