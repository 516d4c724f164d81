/* What every system has of shared memory, with no use of fork. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "mcxt/test/support.h"

static ShmemSegment segment;
static atomic_int runs;

static void count_slowly(void *structure, size_t size, void *arg) {
    (void)arg;
    runs++;
    for (int i = 0; i < 100; i++)
        sched_yield();
    fill(structure, size, 7);
}

static void *obtain(ShmemInitializer initializer) {
    return ShmemSegmentInitStructWith(segment, "table", 1000, initializer, NULL);
}

static void *obtain_filled(void *unused) {
    (void)unused;
    void *structure = obtain(count_slowly);
    return is_filled(structure, 1000, 7) ? structure : NULL;
}

TEST(threads_initialize_a_structure_once) {
    segment = ShmemCreate(NULL, MB, NULL);
    runs = 0;
    pthread_t threads[8];
    for (size_t i = 0; i < LENGTH(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, obtain_filled, NULL), 0);
    for (size_t i = 0; i < LENGTH(threads); i++) {
        void *structure = NULL;
        pthread_join(threads[i], &structure);
        assert_ptr_equal(structure, obtain(count_slowly));
    }
    assert_int_equal(runs, 1);
    assert_true(is_zero(ShmemSegmentAlloc(segment, MB / 2), MB / 2));
    ShmemDetach(segment);
}

static void leave_thread(void *structure, size_t size, void *arg) {
    fill(structure, size, 1);
    pthread_exit(arg);
}

static void *obtain_and_exit(void *unused) {
    (void)unused;
    return obtain(leave_thread);
}

static void need_itself(void *structure, size_t size, void *arg) {
    (void)structure, (void)size, (void)arg;
    obtain(count_slowly);
}

TEST(an_initializer_that_does_not_finish_leaves_no_lock) {
    segment = ShmemCreate(NULL, MB, NULL);
    assert_null(run_in_thread(obtain_and_exit, NULL));
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "its own initializer", obtain(need_itself));
    assert_non_null(run_in_thread(obtain_filled, NULL));
    ShmemDetach(segment);
}

#ifdef _WIN32
TEST(named_segments_are_refused_clearly) {
    const char *text = "\"/a\": named segments are not supported on this system";
    ASSERT_RAISES(MCXT_ERROR_SYSTEM, text, ShmemCreate("/a", MB, NULL));
    ASSERT_RAISES(MCXT_ERROR_SYSTEM, text, ShmemAttach("/a", NULL));
    ASSERT_RAISES(MCXT_ERROR_SYSTEM, text, ShmemRemove("/a"));
    assert_null(ShmemTryAttach("/a", NULL));
    assert_int_equal(errno, ENOTSUP);
}
#endif
