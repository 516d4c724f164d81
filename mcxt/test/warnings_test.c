/* The header compiles under warnings that programs written for PostgreSQL turn on. */
#pragma GCC diagnostic error "-Wdeclaration-after-statement"
#include <mcxt/mcxt.h>
#pragma GCC diagnostic ignored "-Wdeclaration-after-statement"

static void *volatile last_seen;

/* No variable here changes after the setjmp, so gcc must have nothing to say of a longjmp. */
__attribute__((noinline)) static void hold_chunks_across_a_try(size_t size, int flags) {
    MemoryCursor cursor = MemoryCursorOpen(CurrentMemoryContext);
    void *plain = palloc(size);
    void *flagged = palloc_extended(size, flags);
    void *nofree = palloc0_nofree(size);
    void *sliced = MemoryCursorAlloc(&cursor, size);
    PG_TRY();
    { pfree(nofree); }
    PG_CATCH();
    {
        pfree(plain);
        pfree(flagged);
        last_seen = sliced;
    }
    PG_END_TRY();
}

/* This turns -Wclobbered off for the rest of the file. */
#include "harness.h"

TEST(chunks_live_across_a_try) {
    volatile size_t size = 24;
    volatile int flags = MCXT_ALLOC_ZERO;
    hold_chunks_across_a_try(size, flags);
    assert_int_equal(mcxt_error_code(), MCXT_ERROR_INVALID_POINTER);
    assert_non_null(last_seen);
}
