/* Fibers that take turns on one thread. */
#include "fibers.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void run_in_turn(void (*body)(Fiber *self)) {
    MemoryContext start = CurrentMemoryContext;
    Fiber *fibers[3];
    for (int i = 0; i < 3; i++)
        fibers[i] = fiber_create(body, i);
    while (!fibers[2]->has_ended) {
        for (int i = 0; i < 3; i++) {
            ASSERT_RAISES(MCXT_ERROR_USER, "the scheduler's", fiber_resume(fibers[i]);
                          assert_int_equal(mcxt_error_code(), MCXT_ERROR_NONE);
                          mcxt_raise(MCXT_ERROR_USER, "the scheduler's"));
            assert_ptr_equal(CurrentMemoryContext, start);
        }
    }
}

static void yield_at_every_step(Fiber *self) {
    assert_ptr_equal(CurrentMemoryContext, TopMemoryContext);
    MemoryContext own = create_under(TopMemoryContext, "fiber");
    MemoryContextSwitchTo(own);
    const char *text = psprintf("fiber %d failed", self->number);
    volatile int steps = 0;
    PG_TRY();
    {
        fiber_yield(self);
        assert_ptr_equal(GetMemoryChunkContext(palloc(8)), own);
        PG_TRY(2);
        MemoryContextSwitchTo(TopMemoryContext);
        fiber_yield(self);
        mcxt_raise(MCXT_ERROR_USER + 1 + self->number, "%s", text);
        PG_FINALLY(2);
        fiber_yield(self);
        steps++;
        PG_END_TRY(2);
    }
    PG_CATCH();
    {
        fiber_yield(self);
        assert_int_equal(mcxt_error_code(), MCXT_ERROR_USER + 1 + self->number);
        assert_string_equal(mcxt_error_message(), text);
        assert_ptr_equal(CurrentMemoryContext, own);
        steps++;
    }
    PG_END_TRY();
    assert_int_equal(steps, 2);
}

TEST(each_fiber_has_its_own_context_try_blocks_and_error) { run_in_turn(yield_at_every_step); }

static void jump_to(int code, const char *message, void *landing) {
    (void)message;
    longjmp(*(jmp_buf *)landing, code);
}

static void yield_under_a_hook(Fiber *self) {
    jmp_buf landing;
    mcxt_set_error_hook(jump_to, &landing);
    if (setjmp(landing) == 0) {
        fiber_yield(self);
        mcxt_raise(MCXT_ERROR_USER + 1 + self->number, "for the hook");
    }
    assert_int_equal(mcxt_error_code(), MCXT_ERROR_USER + 1 + self->number);
}

TEST(each_fiber_has_its_own_hook) { run_in_turn(yield_under_a_hook); }

static MemoryContext resetting[3];

static void yield_in_callback(void *fiber) {
    Fiber *self = fiber;
    fiber_yield(self);
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "callback",
                  MemoryContextDelete(resetting[self->number]));
}

static void reset_and_yield(Fiber *self) {
    MemoryContext own = resetting[self->number] = create_under(NULL, "own");
    MemoryContextCallback callback = {yield_in_callback, self, NULL};
    MemoryContextRegisterResetCallback(own, &callback);
    MemoryContextReset(own);
    MemoryContextDelete(own);
}

TEST(a_fiber_may_yield_in_a_callback) { run_in_turn(reset_and_yield); }

static void move_in_a_callback(void) {
    run_in_thread(fiber_resume, fiber_resume(fiber_create(reset_and_yield, 0)));
}

TEST(but_it_may_not_move_there) {
    Outcome outcome = run_in_child(move_in_a_callback);
    assert_int_equal(outcome.signal, SIGABRT);
    ASSERT_CONTAINS(outcome.errors, "must be resumed by the same thread");
}

static bool yield_at_the_limit(MemoryContext limited, size_t size, void *fiber) {
    (void)size;
    fiber_yield(fiber);
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "limit callback", MemoryContextDelete(limited));
    MemoryContextSetLimit(limited, 0);
    return true;
}

static void overask_and_yield(Fiber *self) {
    MemoryContext own = create_under(NULL, "own");
    MemoryContextSetLimit(own, 16 * KB);
    MemoryContextSetLimitCallback(own, yield_at_the_limit, self);
    fill(MemoryContextAlloc(own, 32 * KB), 32 * KB, 0);
    MemoryContextDelete(own);
}

TEST(a_fiber_that_yields_in_a_limit_callback_keeps_no_other_from_its_own) {
    run_in_turn(overask_and_yield);
}

static bool is_mapped(const char *text) {
    FILE *file = tmpfile();
    bool is_readable = write(fileno(file), text, 1) == 1;
    (void)fclose(file);
    return is_readable;
}

TEST(the_error_of_a_fiber_that_ends_or_is_discarded_is_freed) {
    for (int discards = 0; discards < 2; discards++) {
        MemoryFiberState home = {0};
        MemoryFiberState fiber = {0};
        MemoryFiberSwitch(&home, NULL);
        ATTEMPT(mcxt_raise(MCXT_ERROR_USER, "never flushed"));
        const char *text = mcxt_error_message();
        MemoryFiberSwitch(&fiber, &fiber);
        assert_string_equal(mcxt_error_message(), "never flushed");
        MemoryFiberSwitch(discards ? &fiber : NULL, &home);
        assert_int_equal(is_mapped(text), discards);
        MemoryFiberDiscard(&fiber);
        assert_false(is_mapped(text));
    }
}
