/* Leaving an initialiser without returning: by a thread's end, or by a jump. */
#include <pthread.h>

#include "segments.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { SIZE = 100, OUTER = SEGMENT_HEADER, INNER = OUTER + SEGMENT_ENTRY + 104 };

static ShmemSegment segment;
static int descriptors;

static void *obtain(const char *name, ShmemInitializer initialize) {
    return ShmemSegmentInitStructWith(segment, name, SIZE, initialize, NULL);
}

static void fill_if_zeroed(void *structure, size_t size, void *arg) {
    (void)arg;
    if (is_zero(structure, size))
        fill(structure, size, 1);
}

static void *obtain_outer(void *initialize) {
    return obtain("outer", *(ShmemInitializer *)initialize);
}

static void open_scene(void) {
    descriptors = open_descriptors();
    segment = ShmemCreate(fresh_name(), MB, NULL);
}

/* Nothing is locked, another thread can start afresh, and nothing has leaked. */
static void close_scene(void) {
    assert_false(is_locked(OUTER));
    assert_false(is_locked(INNER));
    assert_true(
        is_filled(run_in_thread(obtain_outer, &(ShmemInitializer){fill_if_zeroed}), SIZE, 1));
    ShmemDetach(segment);
    assert_int_equal(open_descriptors(), descriptors);
}

static void exit_thread(void *structure, size_t size, void *arg) {
    fill(structure, size, 2);
    pthread_exit(arg);
}

static void exit_thread_within(void *structure, size_t size, void *arg) {
    (void)arg;
    fill(structure, size, 2);
    obtain("inner", exit_thread);
}

TEST(a_thread_that_exits_in_an_initializer_unlocks_it) {
    open_scene();
    assert_null(run_in_thread(obtain_outer, &(ShmemInitializer){exit_thread_within}));
    assert_string_equal(listing(segment), "inner:100? outer:100? ");
    close_scene();
}

static void cancel_self(void *structure, size_t size, void *arg) {
#ifdef __SANITIZE_ADDRESS__
    /* ASan does not see cancellation unwind the stack, and would keep its red zones. */
    __asan_handle_no_return();
#endif
    pthread_cancel(pthread_self());
    pthread_testcancel();
    fill_if_zeroed(structure, size, arg);
}

static void allow_cancel_then_cancel_self(void *structure, size_t size, void *arg) {
    fill(structure, size, 2);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &(int){0});
    cancel_self(structure, size, arg);
}

static void *obtain_then_test_cancel(void *initialize) {
    obtain_outer(initialize);
    pthread_testcancel();
    return NULL;
}

TEST(cancellation_waits_for_an_initializer_unless_that_allows_it) {
    const ShmemInitializer initializers[] = {cancel_self, allow_cancel_then_cancel_self};
    for (int allows = 0; allows < 2; allows++) {
        open_scene();
        assert_ptr_equal(run_in_thread(obtain_then_test_cancel, (void *)&initializers[allows]),
                         PTHREAD_CANCELED);
        assert_string_equal(listing(segment), allows ? "outer:100? " : "outer:100 ");
        close_scene();
    }
}

static atomic_bool finished_calls;

static void *make_calls_while_cancelled(void *name) {
    pthread_cancel(pthread_self());
    ShmemSegment created = ShmemCreate(name, MB, NULL);
    ShmemDetach(ShmemAttach(name, NULL));
    ShmemDetach(created);
    finished_calls = ShmemRemove(name) && ShmemTryAttach(name, NULL) == NULL;
    pthread_testcancel();
    return NULL;
}

TEST(no_function_is_a_cancellation_point) {
    assert_ptr_equal(run_in_thread(make_calls_while_cancelled, (void *)fresh_name()),
                     PTHREAD_CANCELED);
    assert_true(finished_calls);
}

static jmp_buf landing;

static void jump_out(void *structure, size_t size, void *arg) {
    (void)arg;
    fill(structure, size, 2);
    longjmp(landing, 1);
}

static void jump_out_of_both(void *structure, size_t size, void *arg) {
    (void)arg;
    fill(structure, size, 2);
    obtain("inner", jump_out);
}

static void jump_abandon_and_raise(void) {
    if (setjmp(landing) == 0)
        obtain("outer", jump_out_of_both);
    assert_int_equal(ShmemAbandonInitializers(0), 2);
    assert_int_equal(ShmemAbandonInitializers(0), 0);
    mcxt_raise(MCXT_ERROR_USER, "for the outer PG_TRY");
}

TEST(abandoning_unlocks_and_lets_errors_reach_the_right_pg_try) {
    open_scene();
    ASSERT_RAISES(MCXT_ERROR_USER, "for the outer PG_TRY", jump_abandon_and_raise());
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &cancel_state);
    assert_int_equal(cancel_state, PTHREAD_CANCEL_ENABLE);
    close_scene();
}

static void jump_then_call(int call) {
    if (setjmp(landing) == 0)
        obtain("outer", jump_out_of_both);
    if (call == 0)
        obtain("outer", fill_if_zeroed);
    else if (call == 1)
        ShmemDetach(segment);
    else
        ShmemCreate(NULL, 1, NULL);
}

TEST(a_jump_that_is_not_abandoned_is_reported_with_the_remedy) {
    for (int call = 0; call < 3; call++) {
        open_scene();
        ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION,
                      "which is still locked: call ShmemAbandonInitializers", jump_then_call(call));
        assert_true(is_locked(OUTER));
        assert_int_equal(ShmemAbandonInitializers(0), 2);
        close_scene();
    }
}

static bool abandons_inner;

static void survive_inner_jump(void *structure, size_t size, void *arg) {
    if (setjmp(landing) == 0)
        obtain("inner", jump_out);
    if (abandons_inner) {
        assert_int_equal(ShmemAbandonInitializers(1), 1);
        assert_false(is_locked(INNER));
        assert_true(is_locked(OUTER));
    }
    fill_if_zeroed(structure, size, arg);
}

TEST(an_outer_initializer_goes_on_after_a_jump_out_of_an_inner_one) {
    for (int abandons = 0; abandons < 2; abandons++) {
        open_scene();
        abandons_inner = abandons;
        obtain("outer", survive_inner_jump);
        assert_string_equal(listing(segment), "inner:100? outer:100 ");
        close_scene();
    }
}

static void abandon_itself(void *structure, size_t size, void *arg) {
    (void)arg;
    fill(structure, size, 2);
    ShmemAbandonInitializers(0);
}

TEST(an_initializer_that_abandons_itself_fails) {
    open_scene();
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "returned without its lock",
                  obtain("outer", abandon_itself));
    close_scene();
}
