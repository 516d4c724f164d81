/* ShmemSegmentInitStructWith: one initialiser finishes, whatever becomes of the others. */
#include <pthread.h>

#include "segments.h"

enum { SIZE = 100, CALLERS = 4 };

/** It lies in the segment, so every process sees it. */
typedef struct Scene {
    ShmemSegment segment;
    atomic_int arrived, runs, released, dirty_starts;
} Scene;

static Scene *new_scene(const char *name) {
    ShmemSegment segment = ShmemCreate(name, MB, NULL);
    Scene *scene = ShmemSegmentAlloc(segment, sizeof *scene);
    scene->segment = segment;
    return scene;
}

static void *obtain(Scene *scene, ShmemInitializer initialize) {
    return ShmemSegmentInitStructWith(scene->segment, "table", SIZE, initialize, scene);
}

static void fill_when_released(void *structure, size_t size, void *arg) {
    Scene *scene = arg;
    scene->dirty_starts += !is_zero(structure, size);
    fill(structure, size / 2, 1);
    scene->runs++;
    wait_for(&scene->released, 1);
    fill(structure, size, 1);
}

static bool obtain_filled(void *arg) {
    Scene *scene = arg;
    scene->arrived++;
    return is_filled(obtain(scene, fill_when_released), SIZE, 1);
}

static void *obtain_in_thread(void *scene) { return obtain_filled(scene) ? scene : NULL; }

/* Gives callers that ought to be waiting the time to go wrong. */
static void wait_for_arrivals(Scene *scene, int count) {
    wait_for(&scene->arrived, count);
    wait_for(&scene->runs, 1);
    usleep(30000);
    assert_int_equal(scene->runs, 1);
}

TEST(processes_and_threads_wait_for_the_one_initializer) {
    Scene *scene = new_scene(NULL);
    pid_t children[CALLERS];
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        children[i] = spawn(obtain_filled, scene);
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, obtain_in_thread, scene), 0);
    wait_for_arrivals(scene, 2 * CALLERS);
    assert_string_equal(listing(scene->segment), "table:100? ");
    scene->released = 1;
    for (int i = 0; i < CALLERS; i++) {
        void *result = NULL;
        join(children[i]);
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    assert_int_equal(scene->runs, 1);
    assert_string_equal(listing(scene->segment), "table:100 ");
    ShmemDetach(scene->segment);
}

static bool outlive_parent(void *arg) {
    wait_for(&((Scene *)arg)->released, 2);
    return true;
}

static void fork_then_fill(void *structure, size_t size, void *scene) {
    spawn(outlive_parent, scene);
    fill_when_released(structure, size, scene);
}

static bool obtain_and_fork(void *scene) { return obtain(scene, fork_then_fill) != NULL; }

TEST(a_waiter_takes_over_from_a_killed_initializer_whose_child_lives_on) {
    Scene *scene = new_scene(fresh_name());
    pid_t victim = spawn(obtain_and_fork, scene);
    wait_for(&scene->runs, 1);
    pid_t heir = spawn(obtain_filled, scene);
    wait_for_arrivals(scene, 1);
    size_t room = ShmemSegmentFreeSpace(scene->segment);
    kill_child(victim);
    scene->released = 1;
    join(heir);
    scene->released = 2;
    assert_int_equal(scene->runs, 2);
    assert_int_equal(scene->dirty_starts, 0);
    assert_int_equal(ShmemSegmentFreeSpace(scene->segment), room);
    ShmemDetach(scene->segment);
}

static void *detach_in_thread(void *segment) {
    ShmemDetach(segment);
    return NULL;
}

TEST(another_threads_detach_does_not_drop_the_lock) {
    const char *name = fresh_name();
    Scene *scene = new_scene(name);
    ShmemSegment second = ShmemAttach(name, NULL);
    pthread_t initializing;
    pthread_t detaching;
    pthread_create(&initializing, NULL, obtain_in_thread, scene);
    wait_for(&scene->runs, 1);
    /* The child is born while a thread that it does not inherit is in an initialiser. */
    pid_t waiter = spawn(obtain_filled, scene);
    pthread_create(&detaching, NULL, detach_in_thread, second);
    wait_for_arrivals(scene, 2);
    scene->released = 1;
    join(waiter);
    pthread_join(initializing, NULL);
    pthread_join(detaching, NULL);
    assert_int_equal(scene->runs, 1);
    ShmemDetach(scene->segment);
}

static void fill_then_raise(void *structure, size_t size, void *arg) {
    (void)arg;
    fill(structure, size, 2);
    mcxt_raise(MCXT_ERROR_USER, "no luck");
}

static void need_itself(void *structure, size_t size, void *scene) {
    fill(structure, size, 2);
    obtain(scene, need_itself);
}

static void detach_inside(void *structure, size_t size, void *scene) {
    fill(structure, size, 2);
    ShmemDetach(((Scene *)scene)->segment);
}

TEST(after_an_error_the_next_caller_starts_afresh) {
    Scene *scene = new_scene(NULL);
    int code = MCXT_ERROR_INVALID_OPERATION;
    ASSERT_RAISES(MCXT_ERROR_USER, "no luck", obtain(scene, fill_then_raise));
    ASSERT_RAISES(code, "\"table\" is needed by its own initializer", obtain(scene, need_itself));
    ASSERT_RAISES(code, "ShmemDetach called from the initializer", obtain(scene, detach_inside));
    scene->released = 1;
    join(spawn(obtain_filled, scene));
    assert_true(is_filled(obtain(scene, fill_then_raise), SIZE, 1));
    assert_int_equal(scene->dirty_starts, 0);
    ShmemDetach(scene->segment);
}

static void need_table(void *structure, size_t size, void *scene) {
    memcpy(structure, obtain(scene, fill_when_released), size);
}

TEST(an_initializer_may_obtain_other_structures) {
    Scene *scene = new_scene(NULL);
    scene->released = 1;
    void *copy = ShmemSegmentInitStructWith(scene->segment, "copy", SIZE, need_table, scene);
    assert_true(is_filled(copy, SIZE, 1));
    assert_string_equal(listing(scene->segment), "table:100 copy:100 ");
    ShmemDetach(scene->segment);
}
