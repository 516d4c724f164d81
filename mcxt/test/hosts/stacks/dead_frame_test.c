/* A PG_TRY that is left unseen: by cancellation, by pthread_exit, or by a longjmp. */
#include "mcxt/test/support.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* With this flag a cancellation runs PG_TRY's cleanup, and leaves no dead frame. */
#ifdef __EXCEPTIONS
#define CANCELLING_IS_SEEN true
#else
#define CANCELLING_IS_SEEN false
#endif

#define ADVICE "compile that PG_TRY with -fexceptions. After a longjmp, call mcxt_recover"

enum { BY_CANCEL, BY_EXIT, BY_JUMP, WAYS };

static int way;
static size_t gap;
static void (*afterwards)(void *unused);
static jmp_buf landing;

static __attribute__((noinline)) void leave_a_try(void) {
    PG_TRY();
    if (way == BY_JUMP)
        longjmp(landing, 1);
    if (way == BY_EXIT)
        pthread_exit(NULL);
    pthread_cancel(pthread_self());
    pause();
    PG_CATCH();
    _exit(99);
    PG_END_TRY();
}

/* The gap moves the dead frame through all the frames that come after it. */
static __attribute__((noinline)) void leave_a_try_below_the_gap(void) {
    char unused[gap + 1];
    __asm__ volatile("" : : "r"(unused) : "memory");
    leave_a_try();
    __asm__ volatile("" : : "r"(unused) : "memory");
}

static void *leave_then_clean_up(void *unused) {
    MemoryContextInit();
    pthread_cleanup_push(afterwards, NULL);
    if (way != BY_JUMP || setjmp(landing) == 0)
        leave_a_try_below_the_gap();
    pthread_cleanup_pop(1);
    return unused;
}

static void run_scene(void) { run_in_thread(leave_then_clean_up, NULL); }

static void raise_own_error(void *unused) { mcxt_raise(MCXT_ERROR_USER, "own %p", unused); }
static void ask_for_too_much(void *unused) { palloc(MaxAllocSize + 1 + (uintptr_t)unused); }
static void free_a_bad_pointer(void *unused) { pfree((char *)&way + (uintptr_t)unused); }

#define FOR_EACH_GAP for (gap = 0; gap < 6000; gap += 16 + gap / 4)

TEST(an_error_never_jumps_to_a_dead_frame) {
    void (*const errors[])(void *) = {raise_own_error, ask_for_too_much, free_a_bad_pointer};
    for (way = 0; way < WAYS; way++) {
        size_t turn = (size_t)way;
        FOR_EACH_GAP {
            afterwards = errors[turn++ % LENGTH(errors)];
            Outcome outcome = run_in_child(run_scene);
            assert_int_equal(outcome.signal, SIGABRT);
            ASSERT_CONTAINS(outcome.errors, "mcxt: ERROR: ");
            assert_int_equal(strstr(outcome.errors, ADVICE) == NULL,
                             way != BY_JUMP && CANCELLING_IS_SEEN);
        }
    }
}

static size_t clean_ups;

static void delete_and_catch(void *unused) {
    MemoryContextDelete(create(MCXT_KIND_ALLOCSET));
    ASSERT_RAISES(MCXT_ERROR_USER, "own", MemoryContextDelete(create(MCXT_KIND_ALLOCSET));
                  raise_own_error(unused));
    MemoryContextDelete(create(MCXT_KIND_ALLOCSET));
    clean_ups++;
}

TEST(a_cleanup_may_delete_contexts_and_catch_its_own_errors) {
    afterwards = delete_and_catch;
    for (way = 0; way < WAYS; way++) {
        FOR_EACH_GAP {
            size_t before = clean_ups;
            run_scene();
            assert_int_equal(clean_ups, before + 1);
        }
    }
}

static __attribute__((noinline)) void nest_then(void (*body)(void), int levels) {
    PG_TRY();
    if (levels > 1)
        nest_then(body, levels - 1); /* NOLINT(misc-no-recursion) */
    else
        body();
    PG_CATCH();
    PG_END_TRY();
}

static void jump_to_landing(void) { longjmp(landing, 1); }

static void delete_a_context(void) { MemoryContextDelete(create(MCXT_KIND_ALLOCSET)); }

static void reuse_the_place_of_dead_frames(void) {
    alarm(20);
    if (setjmp(landing) == 0)
        nest_then(jump_to_landing, 1);
    nest_then(delete_a_context, 1);
}

TEST(a_try_in_the_place_of_a_dead_one_does_not_loop) {
    Outcome outcome = run_in_child(reuse_the_place_of_dead_frames);
    assert_true(outcome.signal == 0 && outcome.status == 0);
}

static void cancel_self(void *unused) {
    (void)unused;
    pthread_cancel(pthread_self());
    pause();
}

static void delete_it(void *context) {
    MemoryContextDelete(context);
    clean_ups++;
}

static void *be_cancelled_in_a_callback(void *context) {
    static MemoryContextCallback callback = {cancel_self, NULL, NULL};
    MemoryContextRegisterResetCallback(context, &callback);
    pthread_cleanup_push(delete_it, context);
    MemoryContextReset(context);
    pthread_cleanup_pop(0);
    return NULL;
}

TEST(a_cancellation_in_a_callback_frees_its_context_for_the_cleanup) {
    clean_ups = 0;
    run_in_thread(be_cancelled_in_a_callback, create_under(NULL, "detached"));
    assert_int_equal(clean_ups, 1);
}

/* Handlers that jump away, from ever deeper. */

static void jump_from_handler(int code, const char *message) {
    (void)message;
    longjmp(landing, code);
}

static __attribute__((noinline)) int fail_ever_deeper(int levels, bool flushes) {
    char kept[16 * KB];
    if (!flushes)
        memset(kept, 0, sizeof kept);
    __asm__ volatile("" : : "r"(kept) : "memory");
    if (setjmp(landing) == 0)
        raise_own_error(NULL);
    if (flushes)
        FlushErrorState();
    int caught = 1 + (levels > 1 ? fail_ever_deeper(levels - 1, flushes) : 0);
    __asm__ volatile("" : : "r"(kept) : "memory");
    return caught;
}

TEST(a_handler_that_jumps_from_ever_deeper_is_not_failing) {
    mcxt_set_error_handler(jump_from_handler);
    assert_int_equal(fail_ever_deeper(30, true), 30);
    assert_int_equal(fail_ever_deeper(30, false), 30);
}
