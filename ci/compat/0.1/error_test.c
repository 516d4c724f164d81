/* Error codes, and the frame that PG_TRY keeps on the program's stack. */
#include <errno.h>

#include "harness.h"

TEST(catch_gets_the_error_and_the_context_of_its_try) {
    MemoryContext outer = CurrentMemoryContext;
    volatile bool caught = false;
    PG_TRY();
    {
        MemoryContextSwitchTo(new_context(MCXT_KIND_BUMP));
        mcxt_raise(MCXT_ERROR_USER + 7, "row %d", 12);
    }
    PG_CATCH();
    { caught = true; }
    PG_END_TRY();
    assert_true(caught);
    assert_ptr_equal(CurrentMemoryContext, outer);
    assert_ptr_equal(GetMemoryChunkContext(palloc(8)), outer);
    assert_int_equal(mcxt_error_code(), MCXT_ERROR_USER + 7);
    assert_string_equal(mcxt_error_message(), "row 12");
    FlushErrorState();
    assert_int_equal(mcxt_error_code(), MCXT_ERROR_NONE);
    assert_string_equal(mcxt_error_message(), "");
}

static void delete_current_and_raise(void) {
    MemoryContextDelete(MemoryContextSwitchTo(TopMemoryContext));
    mcxt_raise(MCXT_ERROR_USER, "gone");
}

TEST(catch_falls_back_on_a_surviving_ancestor) {
    MemoryContext outer = MemoryContextSwitchTo(new_context(MCXT_KIND_ALLOCSET));
    ASSERT_RAISES(MCXT_ERROR_USER, delete_current_and_raise());
    assert_ptr_equal(CurrentMemoryContext, outer);
}

static int finally_runs;

static void descend(int depth, bool raise) { /* NOLINT(misc-no-recursion) */
    PG_TRY();
    {
        PG_TRY(2);
        {
            if (depth > 1)
                descend(depth - 1, raise);
            else if (raise)
                mcxt_raise(MCXT_ERROR_USER, "from the depths");
        }
        PG_CATCH(2);
        { PG_RE_THROW(); }
        PG_END_TRY(2);
    }
    PG_FINALLY();
    { finally_runs++; }
    PG_END_TRY();
}

TEST(finally_runs_either_way) {
    finally_runs = 0;
    descend(50, false);
    assert_int_equal(finally_runs, 50);
    ASSERT_RAISES(MCXT_ERROR_USER, descend(50, true));
    assert_int_equal(finally_runs, 100);
    assert_string_equal(mcxt_error_message(), "from the depths");
}

static void return_from_try(void) {
    PG_TRY();
    { return; }
    PG_CATCH();
    { fail_msg("a PG_TRY that was left caught an error"); }
    PG_END_TRY();
}

static void raise_in_finally(void) {
    PG_TRY();
    { return_from_try(); }
    PG_FINALLY();
    { mcxt_raise(MCXT_ERROR_USER + 1, "late"); }
    PG_END_TRY();
}

TEST(a_try_that_was_left_catches_nothing) {
    ASSERT_RAISES(MCXT_ERROR_USER, return_from_try(); mcxt_raise(MCXT_ERROR_USER, "outer"));
    ASSERT_RAISES(MCXT_ERROR_USER + 1, raise_in_finally());
}

/* This spells PG_TRY out in private names, which only a frozen header is bound to keep. */
#ifdef FROZEN_HEADER
TEST(the_try_frame_has_not_grown_or_moved) {
    mcxt_try_frame *frame = at_page_end(sizeof *frame);
    mcxt_try_enter(frame);
    if (setjmp(frame->jump) == 0)
        mcxt_raise(MCXT_ERROR_USER, "to the frame");
    assert_false(frame->must_rethrow);
    mcxt_try_leave(frame);
    mcxt_try_leave(frame);
}
#endif

static jmp_buf out_of_handler;
static int handled_code;

static void jump_out(int code, const char *message) {
    handled_code = strcmp(message, "uncaught") == 0 ? code : -1;
    longjmp(out_of_handler, 1);
}

TEST(the_handler_gets_what_no_try_catches) {
    mcxt_error_handler old = mcxt_set_error_handler(jump_out);
    if (setjmp(out_of_handler) == 0)
        mcxt_raise(MCXT_ERROR_USER + 2, "uncaught");
    assert_true(mcxt_set_error_handler(old) == jump_out);
    assert_int_equal(handled_code, MCXT_ERROR_USER + 2);
}

TEST(bad_requests_keep_their_codes) {
    volatile size_t most = SIZE_MAX;
    FOR_EACH_KIND(kind) {
        MCXT_SCOPED_SWITCH(new_context(kind));
        ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, palloc(MaxAllocSize + 1));
        ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, palloc(most));
        ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, palloc_nofree(most - 7));
        ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, palloc_extended(most, MCXT_ALLOC_NO_OOM));
        ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, palloc_extended(SLAB_CHUNK, 1 << 30));
        ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, palloc_aligned(SLAB_CHUNK, 24, 0));
        errno = 0;
        assert_null(MemoryContextMalloc(CurrentMemoryContext, most));
        assert_int_equal(errno, ENOMEM);
    }
    ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, ignore(palloc_array(double, most / 4)));
    ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, add_size(most, 1));
    ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, MemoryContextAlloc(NULL, 8));
    assert_int_equal(mcxt_add_size(2, 3) + mcxt_mul_size(2, 3), 11);
}

/* Release judges a pointer by the bytes before it, and is sure of its answer if they are zeros. */
static void *after_zeros(MemoryContext context, int flags) {
    MemoryContextAllocExtended(context, 64, flags | MCXT_ALLOC_ZERO);
    return MemoryContextAllocExtended(context, 64, flags | MCXT_ALLOC_ZERO);
}

TEST(bad_pointers_are_refused) {
    for (MemoryContextKind kind = MCXT_KIND_ALLOCSET; kind <= MCXT_KIND_SLAB; kind++) {
        MemoryContext context = new_context(kind);
        char *live = MemoryContextAllocZero(context, SLAB_CHUNK);
        char *freed = MemoryContextAlloc(context, SLAB_CHUNK);
        pfree(freed);
        ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, pfree(freed));
        ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, ignore(repalloc(freed, SLAB_CHUNK)));
        ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, pfree(live + 16));
        char *reused = MemoryContextAlloc(context, SLAB_CHUNK);
        pfree(reused);
        ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, pfree(reused));
        MemoryContextReset(context);
        ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, pfree(live));
    }
    MemoryContext context = new_context(MCXT_KIND_ALLOCSET);
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, pfree(after_zeros(context, MCXT_ALLOC_NOFREE)));
    MemoryContextSetNoFree(context, true);
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, pfree(after_zeros(context, 0)));
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, pfree(after_zeros(new_context(MCXT_KIND_BUMP), 0)));
}

TEST(a_limit_stops_the_inline_path) {
    FOR_EACH_KIND(kind) {
        MemoryContext context = new_context(kind);
        MemoryContextSetLimit(context, 256 * KB);
        assert_int_equal(MemoryContextGetLimit(context), 256 * KB);
        Ledger ledger = {0};
        void *chunk;
        while ((chunk = MemoryContextAllocExtended(context, SLAB_CHUNK, MCXT_ALLOC_NO_OOM))) {
            ledger_add(&ledger, chunk, SLAB_CHUNK);
            assert_true(ledger.count * SLAB_CHUNK <= 256 * KB);
        }
        assert_true(ledger.count * SLAB_CHUNK >= 64 * KB);
        ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, MemoryContextAlloc(context, SLAB_CHUNK));
        assert_in_range(MemoryContextMemPeak(context), ledger.count * SLAB_CHUNK, 256 * KB);
        MemoryContextSetLimit(context, 0);
        ledger_add(&ledger, MemoryContextAlloc(context, SLAB_CHUNK), SLAB_CHUNK);
        ledger_settle(&ledger);
    }
}

TEST(an_injected_failure_counts_inline_allocations) {
    FOR_EACH_KIND(kind) {
        MCXT_SCOPED_SWITCH(new_context(kind));
        void *first = palloc(SLAB_CHUNK);
        if (kind != MCXT_KIND_BUMP)
            pfree(first);
        MemoryContextFailAllocation(CurrentMemoryContext, 3, false);
        palloc(SLAB_CHUNK);
        palloc_nofree(SLAB_CHUNK);
        ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, palloc(SLAB_CHUNK));
        filled_chunk(palloc(SLAB_CHUNK), SLAB_CHUNK);
        assert_int_equal(MemoryContextFailAllocation(CurrentMemoryContext, 0, false), 1);
    }
}
