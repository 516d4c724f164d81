/* What a baseline counts as growth. reports_test.py reads what it prints. */
#include "mcxt/test/support.h"

/* Release has no baselines, and so never finds growth. */
static void assert_growth(MemoryBaseline baseline, size_t bytes, size_t chunks, size_t contexts) {
    bool is_release = strcmp(mcxt_variant(), "release") == 0;
    assert_int_equal(baseline == NULL, is_release);
    MemoryGrowth growth = MemoryBaselineGrowth(baseline, false);
    assert_int_equal(growth.bytes, is_release ? 0 : bytes);
    assert_int_equal(growth.chunks, is_release ? 0 : chunks);
    assert_int_equal(growth.contexts, is_release ? 0 : contexts);
}

KIND_TEST(chunks_and_children_are_growth_until_they_go, ALL_KINDS) {
    MemoryContext context = create(kind);
    MemoryContextAlloc(context, CHUNK);
    MemoryBaseline baseline = MemoryBaselineCreate(context);
    assert_growth(baseline, 0, 0, 0);
    MemoryContext child = create_under(context, "child");
    assert_growth(baseline, 0, 0, 1);
    MemoryContextAlloc(child, 0);
    MemoryContextAllocExtended(child, 100 * KB, MCXT_ALLOC_NOFREE);
    assert_growth(baseline, 100 * KB, 2, 1);
    MemoryContextDelete(child);
    MemoryBaselineCheck(baseline);
    MemoryContextAlloc(context, CHUNK);
    assert_growth(baseline, CHUNK, 1, 0);
    MemoryContextReset(context);
    assert_growth(baseline, 0, 0, 0);
    MemoryBaselineDelete(baseline);
}

KIND_TEST(a_chunk_that_is_replaced_is_no_growth, FREEING_KINDS) {
    MemoryContext context = create(kind);
    void *cached = MemoryContextAlloc(context, CHUNK);
    MemoryBaseline baseline = MemoryBaselineCreate(context);
    pfree(cached);
    MemoryContextAlloc(context, CHUNK);
    assert_growth(baseline, 0, 0, 0);
    MemoryBaselineDelete(baseline);
}

TEST(a_buffer_that_only_ever_lengthens_is_growth) {
    char *log = palloc(100);
    MemoryBaseline baseline = MemoryBaselineCreate(CurrentMemoryContext);
    log = repalloc(log, 101);
    assert_int_equal(MemoryBaselineGrowth(baseline, false).bytes != 0, baseline != NULL);
    assert_non_null(repalloc(log, 100));
    assert_growth(baseline, 0, 0, 0);
    MemoryBaselineDelete(baseline);
}

TEST(a_rewind_takes_growth_back) {
    MemoryContext context = create(MCXT_KIND_BUMP);
    MemoryContextMark mark = MemoryContextSetMark(context);
    MemoryBaseline baseline = MemoryBaselineCreate(context);
    MemoryContextAlloc(context, CHUNK);
    assert_growth(baseline, CHUNK, 1, 0);
    MemoryContextRewind(context, &mark);
    assert_growth(baseline, 0, 0, 0);
    MemoryBaselineDelete(baseline);
}

TEST(a_baseline_needs_a_context) {
    ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, "NULL memory context", MemoryBaselineCreate(NULL));
}

TEST(the_action_for_a_bad_free_is_checked) {
    ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, "action 3",
                  MemoryContextSetBadFree((MemoryBadFree)3));
    assert_int_equal(MemoryContextSetBadFree(MCXT_BAD_FREE_FATAL), MCXT_BAD_FREE_RAISE);
    assert_int_equal(MemoryContextSetBadFree(MCXT_BAD_FREE_RAISE), MCXT_BAD_FREE_FATAL);
}
