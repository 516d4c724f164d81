/* MCXT_SCOPED_SWITCH beside PG_TRY. The first check is that this compiles with no warning. */
#include "mcxt/test/support.h"

static __attribute__((noinline)) void fail_if_odd(int number) {
    if (number % 2 != 0)
        mcxt_raise(MCXT_ERROR_USER, "odd");
}

static __attribute__((noinline)) void switch_in_a_loop(MemoryContext context) {
    for (volatile int round = 0; round < 10; round++) {
        MCXT_SCOPED_SWITCH(context);
        fail_if_odd(0);
        PG_TRY();
        MemoryContextSwitchTo(TopMemoryContext);
        fail_if_odd(round);
        PG_CATCH();
        assert_ptr_equal(CurrentMemoryContext, context);
        PG_END_TRY();
    }
}

TEST(a_scoped_switch_and_a_try_share_a_loop) {
    MemoryContext start = CurrentMemoryContext;
    switch_in_a_loop(create(MCXT_KIND_ALLOCSET));
    assert_ptr_equal(CurrentMemoryContext, start);
}
