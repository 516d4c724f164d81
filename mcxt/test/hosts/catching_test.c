/* The calls that return failure, and releasing a thread's contexts. */
#include "mcxt/test/support.h"

#include <string.h>

static uintptr_t result;

#define WORDS(...) ((const uintptr_t[]){__VA_ARGS__})
#define TRY(function, ...)                                                                         \
    mcxt_try_call((mcxt_any_function)(function), LENGTH(WORDS(__VA_ARGS__)), WORDS(__VA_ARGS__),   \
                  &result)
#define ASSERT_FAILS(code, text, call) check_error(!(call), code, text, __FILE__, __LINE__)

static uintptr_t digits(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
                        uintptr_t f) {
    return ((((a * 10 + b) * 10 + c) * 10 + d) * 10 + e) * 10 + f;
}

TEST(a_call_gets_its_arguments_and_gives_its_result) {
    uintptr_t context = (uintptr_t)CurrentMemoryContext;
    assert_true(mcxt_try_call((mcxt_any_function)mcxt_GetCurrentMemoryContext, 0, NULL, &result));
    assert_int_equal(result, context);
    assert_true(TRY(pstrdup, (uintptr_t) "text"));
    assert_true(TRY(pnstrdup, result, 2));
    assert_string_equal((char *)result, "te");
    assert_true(TRY(repalloc0, result, 2, 100));
    assert_true(is_zero((char *)result + 2, 98));
    assert_true(TRY(MemoryContextAllocAligned, context, 64, 512, MCXT_ALLOC_ZERO));
    assert_true(result % 512 == 0 && is_zero((char *)result, 64));
    assert_true(TRY(BumpContextCreate, context, (uintptr_t) "bump", 0, 2 * KB, 4 * KB));
    assert_int_equal(held((MemoryContext)result), 2 * KB);
    assert_true(mcxt_try_call((mcxt_any_function)MemoryContextDelete, 1, &result, NULL));
    assert_true(TRY(digits, 1, 2, 3, 4, 5, 6));
    assert_int_equal(result, 123456);
}

TEST(a_bad_call_is_itself_a_failure) {
    const int code = MCXT_ERROR_INVALID_ARGUMENT;
    ASSERT_FAILS(code, "NULL function", mcxt_try_call(NULL, 0, NULL, &result));
    ASSERT_FAILS(code, "NULL arguments", mcxt_try_call((mcxt_any_function)pfree, 1, NULL, NULL));
    ASSERT_FAILS(code, "at most 6", TRY(digits, 1, 2, 3, 4, 5, 6, 7));
}

TEST(strings_and_cursors_fail_without_a_jump) {
    char *text = memset(palloc0(100 * KB), 'x', 100 * KB - 1);
    MemoryContext full = create(MCXT_KIND_ALLOCSET);
    MemoryContextSetLimit(full, 1);
    MemoryCursor cursor = MemoryCursorOpen(full);
    MCXT_SCOPED_SWITCH(full);
    const int code = MCXT_ERROR_OUT_OF_MEMORY;
    result = 1;
    ASSERT_FAILS(code, "limit", TRY(pstrdup, (uintptr_t)text));
    assert_int_equal(result, 0);
    ASSERT_FAILS(code, "limit", TRY(pchomp, (uintptr_t)text));
    ASSERT_FAILS(code, "limit", TRY(MemoryContextStrdup, (uintptr_t)full, (uintptr_t)text));
    ASSERT_FAILS(code, "limit", TRY(mcxt_MemoryCursorAlloc, (uintptr_t)&cursor, MB));
    assert_true(TRY(mcxt_MemoryCursorAlloc, (uintptr_t)&cursor, 8));
}

TEST(bad_pointers_fail_without_a_jump) {
    void *freed = palloc(CHUNK);
    pfree(freed);
    const uintptr_t pointers[] = {(uintptr_t)freed, (uintptr_t)&result, 8, 12345, UINTPTR_MAX - 7};
    for (size_t i = 0; i < LENGTH(pointers); i++) {
        ASSERT_FAILS(MCXT_ERROR_INVALID_POINTER, "pfree", TRY(pfree, pointers[i]));
        ASSERT_FAILS(MCXT_ERROR_INVALID_POINTER, "repalloc", TRY(repalloc, pointers[i], 8));
        ASSERT_FAILS(MCXT_ERROR_INVALID_POINTER, "Space", TRY(GetMemoryChunkSpace, pointers[i]));
    }
}

KIND_TEST(a_handle_is_live_just_if_it_lies_in_itself, ALL_KINDS) {
    FOR_EACH_SUPPLY(supply) {
        MemoryContext context = create_from(supply, kind, MB);
        assert_ptr_equal(GetPointerContext(context), context);
        MemoryContextDelete(context);
        assert_ptr_not_equal(GetPointerContext(context), context);
    }
}

static void raise_in_callback(void *unused) {
    (void)unused;
    MemoryContextSwitchTo(TopMemoryContext);
    mcxt_raise(MCXT_ERROR_USER, "in a callback");
}

TEST(a_reset_whose_callback_raises_fails_without_a_jump) {
    MemoryContext start = CurrentMemoryContext;
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    MemoryContextCallback callback = {raise_in_callback, NULL, NULL};
    MemoryContextRegisterResetCallback(context, &callback);
    ASSERT_FAILS(MCXT_ERROR_USER, "in a callback", TRY(MemoryContextReset, (uintptr_t)context));
    assert_ptr_equal(CurrentMemoryContext, start);
    assert_true(TRY(MemoryContextDelete, (uintptr_t)context));
}

TEST(a_move_that_fails_returns_false_and_moves_nothing) {
    MemoryContext start = CurrentMemoryContext;
    MemoryContext small = create(MCXT_KIND_ALLOCSET);
    MemoryContext large = create(MCXT_KIND_ALLOCSET);
    MemoryContextSetLimit(small, 64 * KB);
    MemoryContextAlloc(large, MB);
    ASSERT_FAILS(MCXT_ERROR_OUT_OF_MEMORY, "limit", MemoryContextTrySetParent(large, small));
    ASSERT_FAILS(MCXT_ERROR_INVALID_OPERATION, "cycle", MemoryContextTrySetParent(start, large));
    ASSERT_FAILS(MCXT_ERROR_INVALID_ARGUMENT, "NULL", MemoryContextTrySetParent(NULL, small));
    assert_ptr_equal(MemoryContextGetParent(large), start);
    assert_true(MemoryContextTrySetParent(small, large));
    assert_ptr_equal(MemoryContextGetParent(small), large);
}

static void release_thread(void *unused) {
    (void)unused;
    MemoryContextReleaseThread();
}

static void *use_and_release(void *shared) {
    MemoryContextReleaseThread();
    for (int round = 0; round < 3; round++) {
        WatchedSource watched;
        watch_source(&watched, true);
        assert_true(MemoryContextInitExtended(&(MemoryContextOptions){.source = &watched.source}));
        MemoryContext child = create_under(TopMemoryContext, "child");
        MemoryContextSwitchTo(child);
        pfree(MemoryContextAlloc(shared, CHUNK));
        MemoryContextCallback callback = {release_thread, NULL, NULL};
        MemoryContextRegisterResetCallback(child, &callback);
        ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "callback", MemoryContextReleaseThread());
        ASSERT_RAISES(MCXT_ERROR_USER, "after", MemoryContextReleaseThread();
                      mcxt_raise(MCXT_ERROR_USER, "after"));
        MemoryContextReleaseThread();
        assert_int_equal(watched.live_blocks, 0);
        assert_int_equal(mcxt_error_code(), MCXT_ERROR_NONE);
    }
    assert_ptr_equal(GetMemoryChunkContext(palloc(8)), TopMemoryContext);
    return NULL;
}

TEST(a_thread_can_release_its_contexts_and_go_on) {
    run_in_thread(use_and_release, create(MCXT_KIND_CONCURRENT));
}
