/* A program with an error system of its own: the hook, recovery, and a handler that fails. */
#include "mcxt/test/support.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

static void overask(void) { palloc(MaxAllocSize + 1); }

/* The program's own try. Returns the code that it caught, or 0. */
static void jump_to(int code, const char *message, void *landing) {
    ASSERT_CONTAINS(message, mcxt_error_message());
    longjmp(*(jmp_buf *)landing, code);
}

static jmp_buf *innermost_landing;

static int foreign_try(void (*body)(void)) {
    jmp_buf landing;
    jmp_buf *outer = innermost_landing;
    mcxt_recovery_point point;
    mcxt_save_recovery_point(&point);
    mcxt_set_error_hook(jump_to, innermost_landing = &landing);
    volatile int code = 0;
    if (setjmp(landing) == 0)
        body();
    else
        code = mcxt_error_code();
    mcxt_recover(&point);
    innermost_landing = outer;
    return code;
}

static void foreign_throw(void) {
    FlushErrorState();
    longjmp(*innermost_landing, 1);
}

/* Each bit of the pattern says which sort of try opens next. Every level fails once, last. */
static unsigned pattern;
static int depth;
static int caught_at[8];

static void nest(void);

static void nest_and_fail(void) {
    nest();
    mcxt_raise(MCXT_ERROR_USER + depth, "at depth %d", depth);
}

static void nest(void) {
    if (depth == 6)
        return;
    int level = ++depth;
    if (pattern >> (level - 1) & 1) {
        caught_at[level] = foreign_try(nest_and_fail);
    } else {
        ATTEMPT(nest_and_fail());
        caught_at[level] = mcxt_error_code();
    }
    depth = level - 1;
}

TEST(an_error_goes_to_the_innermost_of_hooks_and_try_blocks) {
    for (pattern = 0; pattern < 64; pattern++) {
        memset(caught_at, 0, sizeof caught_at);
        nest();
        for (int level = 1; level <= 6; level++)
            assert_int_equal(caught_at[level], MCXT_ERROR_USER + level);
    }
}

static void rethrow_to_the_hook(void) {
    ATTEMPT(overask());
    PG_RE_THROW();
}

TEST(a_rethrow_reaches_the_hook) {
    assert_int_equal(foreign_try(rethrow_to_the_hook), MCXT_ERROR_INVALID_SIZE);
}

static void *fail_with_no_hook(void *unused) {
    ATTEMPT(overask());
    return mcxt_error_code() == MCXT_ERROR_INVALID_SIZE ? &pattern : unused;
}

static void fail_in_another_thread(void) {
    assert_non_null(run_in_thread(fail_with_no_hook, NULL));
}

TEST(a_hook_belongs_to_its_thread) { assert_int_equal(foreign_try(fail_in_another_thread), 0); }

static void set_hook_inside_a_try(jmp_buf *landing) {
    ATTEMPT(mcxt_set_error_hook(jump_to, landing));
}

TEST(a_hook_outlasts_the_try_that_it_was_set_in) {
    jmp_buf landing;
    volatile int hooked = 0;
    PG_TRY();
    set_hook_inside_a_try(&landing);
    if (setjmp(landing) == 0)
        overask();
    hooked++;
    mcxt_set_error_hook(NULL, NULL);
    overask();
    PG_CATCH();
    hooked += 10;
    PG_END_TRY();
    assert_int_equal(hooked, 11);
}

static MemoryContext target;
static MemoryContextCallback records[2];

static void call(void *function) { ((void (*)(void))function)(); }

static void reset_with_callback(void (*function)(void)) {
    target = create_under(CurrentMemoryContext, "target");
    records[0] = (MemoryContextCallback){call, (void *)function, NULL};
    MemoryContextRegisterResetCallback(target, &records[0]);
    MemoryContextReset(target);
}

static void throw_through_a_try(void) { ATTEMPT(foreign_throw()); }

static void throw_out_of_a_callback(void) { reset_with_callback(throw_through_a_try); }

static void throw_recover_and_fail(void) {
    assert_int_equal(foreign_try(throw_out_of_a_callback), 0);
    MemoryContextDelete(target);
    overask();
}

TEST(recovery_ends_the_callbacks_and_try_blocks_that_a_jump_left) {
    ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, "invalid memory", throw_recover_and_fail());
}

static void fail_and_stay_in_the_callback(void) {
    assert_int_equal(foreign_try(overask), MCXT_ERROR_INVALID_SIZE);
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "callback", MemoryContextDelete(target));
}

TEST(recovery_inside_a_callback_keeps_its_context_safe) {
    reset_with_callback(fail_and_stay_in_the_callback);
    MemoryContextDelete(target);
}

TEST(a_jump_with_no_recovery_gets_an_error_that_names_it) {
    jmp_buf landing;
    innermost_landing = &landing;
    if (setjmp(landing) == 0)
        reset_with_callback(foreign_throw);
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "call mcxt_recover", MemoryContextDelete(target));
    mcxt_recover(NULL);
    MemoryContextDelete(target);
}

static ShmemSegment segment;

static void throw_from_initializer(void *structure, size_t size, void *arg) {
    (void)structure, (void)size, (void)arg;
    foreign_throw();
}

static void obtain_inner(void) {
    ShmemSegmentInitStructWith(segment, "inner", 8, throw_from_initializer, NULL);
}

static bool succeed(void *structure, size_t size, void *arg) {
    (void)arg;
    return is_zero(structure, size);
}

static void recover_in_initializer(void *structure, size_t size, void *arg) {
    (void)structure, (void)size, (void)arg;
    foreign_try(obtain_inner);
    assert_non_null(ShmemSegmentTryInitStructWith(segment, "inner", 8, succeed, NULL));
}

TEST(recovery_unlocks_just_the_shared_structures_that_the_jump_left) {
    segment = ShmemCreate(NULL, MB, NULL);
    ShmemSegmentInitStructWith(segment, "outer", 8, recover_in_initializer, NULL);
    ShmemDetach(segment);
}

static void failing_handler(int code, const char *message) {
    (void)code, (void)message;
    FlushErrorState();
    pfree(&depth);
}

static void failing_hook(int code, const char *message, void *arg) {
    (void)arg;
    failing_handler(code, message);
}

static void returning_hook(int code, const char *message, void *arg) {
    (void)code, (void)message, (void)arg;
}

static void fail_to_failing_handler(void) {
    mcxt_set_error_handler(failing_handler);
    overask();
}

static void fail_to_failing_hook(void) {
    mcxt_set_error_hook(failing_hook, NULL);
    overask();
}

static void fail_to_returning_hook(void) {
    ATTEMPT(mcxt_set_error_hook(returning_hook, NULL); overask());
}

TEST(a_handler_that_keeps_failing_aborts_with_both_messages) {
    void (*const bodies[])(void) = {fail_to_failing_handler, fail_to_failing_hook};
    for (size_t i = 0; i < LENGTH(bodies); i++) {
        Outcome outcome = run_in_child(bodies[i]);
        assert_int_equal(outcome.signal, SIGABRT);
        ASSERT_CONTAINS(outcome.errors, "mcxt: ERROR: invalid memory alloc request size");
        ASSERT_CONTAINS(outcome.errors, "keeps failing, after the errors above: pfree called with");
    }
}

TEST(a_hook_that_returns_ends_in_abort) {
    Outcome outcome = run_in_child(fail_to_returning_hook);
    assert_int_equal(outcome.signal, SIGABRT);
    ASSERT_CONTAINS(outcome.errors, "invalid memory alloc request size");
}

static void fail_once_then_jump(int code, const char *message) {
    (void)message;
    if (code != MCXT_ERROR_USER)
        mcxt_raise(MCXT_ERROR_USER, "the log is full");
    longjmp(*innermost_landing, 1);
}

TEST(a_handler_may_deal_with_an_error_of_its_own) {
    jmp_buf landing;
    innermost_landing = &landing;
    mcxt_set_error_handler(fail_once_then_jump);
    for (volatile int round = 0; round < 20; round++) {
        if (setjmp(landing) == 0)
            overask();
        assert_string_equal(mcxt_error_message(), "the log is full");
    }
}
