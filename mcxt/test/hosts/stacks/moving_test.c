/* A fiber that moves between threads, in code that is compiled as docs/hosts.md says. */
#define MCXT_NO_INLINE
#include "fibers.h"

/* It is one function, so that a compiler which could keep a thread's address would. */
static void work_across_moves(Fiber *self) {
    MemoryContext own = create_under(NULL, "own");
    MemoryContext scratch = create_under(own, "scratch");
    CurrentMemoryContext = own;
    for (int round = 0; round < 2; round++) {
        {
            MCXT_SCOPED_SWITCH(scratch);
            fiber_yield(self);
            assert_ptr_equal(CurrentMemoryContext, scratch);
            assert_ptr_equal(GetMemoryChunkContext(palloc(8)), scratch);
            fiber_yield(self);
        }
        assert_ptr_equal(mcxt_GetCurrentMemoryContext(), own);
    }
    MemoryContextSwitchTo(TopMemoryContext);
    fiber_yield(self);
    assert_ptr_equal(GetMemoryChunkContext(palloc(8)), TopMemoryContext);
    MemoryContextDelete(own);
}

static void fail_across_moves(Fiber *self) {
    MemoryContext own = create_under(NULL, "own");
    MemoryContextSwitchTo(own);
    PG_TRY();
    fiber_yield(self);
    mcxt_raise(MCXT_ERROR_USER, "raised in one thread");
    PG_CATCH();
    fiber_yield(self);
    assert_ptr_equal(CurrentMemoryContext, own);
    PG_END_TRY();
    assert_string_equal(mcxt_error_message(), "raised in one thread");
    MemoryContextDelete(MemoryContextSwitchTo(NULL));
}

TEST(a_fiber_takes_its_state_to_another_thread) {
    MemoryContext start = CurrentMemoryContext;
    for (int scene = 0; scene < 4; scene++) {
        Fiber *fiber = fiber_create(scene < 2 ? work_across_moves : fail_across_moves, 0);
        for (int turn = scene; !fiber->has_ended; turn++) {
            if (turn % 2 == 0)
                fiber_resume(fiber);
            else
                run_in_thread(fiber_resume, fiber);
            assert_ptr_equal(CurrentMemoryContext, start);
        }
    }
}
