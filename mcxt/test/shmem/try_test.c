/* The Try forms. An error that one of them raised would fail the test, as an uncaught one. */
#include "segments.h"

#define ASSERT_FAILS(code, number, text, call)                                                     \
    do {                                                                                           \
        FlushErrorState();                                                                         \
        errno = 0;                                                                                 \
        bool failed = !(call);                                                                     \
        assert_int_equal(errno, number);                                                           \
        check_error(failed, code, text, __FILE__, __LINE__);                                       \
    } while (0)

static bool fill_if_zeroed(void *structure, size_t size, void *succeeds) {
    assert_true(is_zero(structure, size));
    fill(structure, size, 1);
    return succeeds != NULL;
}

static bool count_and_stop(const ShmemStructInfo *info, void *count) {
    *(size_t *)count += info->size;
    return false;
}

TEST(the_try_forms_do_what_their_namesakes_do) {
    const char *name = fresh_name();
    ShmemSegment segment = ShmemTryCreate(name, 4096, NULL);
    ShmemSetDefault(segment);
    char *first = ShmemTryAlloc(8);
    assert_ptr_equal(ShmemSegmentTryAlloc(segment, 8), first + 8);
    bool found = true;
    void *structure = ShmemTryInitStruct("a", 8, &found);
    assert_false(found);
    assert_ptr_equal(ShmemSegmentTryInitStruct(segment, "a", 8, &found), structure);
    assert_true(found);
    assert_true(
        is_filled(ShmemSegmentTryInitStructWith(segment, "b", 16, fill_if_zeroed, &found), 16, 1));

    ShmemOffset offset;
    void *pointer;
    assert_true(ShmemTryPointerToOffset(segment, first, &offset) && offset == SEGMENT_HEADER);
    assert_true(ShmemTryOffsetToPointer(segment, offset, 8, &pointer) && pointer == first);
    assert_true(ShmemTryPointerToOffset(segment, NULL, &offset) && offset == 0);
    assert_true(ShmemTryOffsetToPointer(segment, 0, 8, &pointer) && pointer == NULL);
    size_t bytes = 0;
    assert_true(ShmemSegmentTryWalk(segment, count_and_stop, &bytes) && bytes == 16);
    assert_true(ShmemSegmentTryFreeSpace(segment, &bytes));
    assert_int_equal(bytes, 4096 - SEGMENT_HEADER - 2 * SEGMENT_ENTRY - 40);

    assert_true(ShmemTryRemove(name, &found) && found);
    assert_true(ShmemTryRemove(name, &found) && !found);
    assert_true(ShmemTryRemove(name, NULL));
    assert_true(ShmemTryDetach(segment) && ShmemTryDetach(NULL) && ShmemGetDefault() == NULL);
}

TEST(the_try_forms_return_each_refusal) {
    bool found;
    ASSERT_FAILS(MCXT_ERROR_INVALID_OPERATION, EINVAL, "no default", ShmemTryAlloc(8));
    ASSERT_FAILS(MCXT_ERROR_INVALID_OPERATION, EINVAL, "no default",
                 ShmemTryInitStruct("a", 8, &found));
    ShmemSegment segment = ShmemCreate(NULL, 4096, NULL);
    ShmemSetDefault(segment);
    ASSERT_FAILS(MCXT_ERROR_OUT_OF_MEMORY, ENOMEM, "out of shared memory", ShmemTryAlloc(4096));
    ASSERT_FAILS(MCXT_ERROR_OUT_OF_MEMORY, ENOMEM, "not enough",
                 ShmemTryInitStruct("a", 4096, &found));
    ShmemInitStruct("a", 8, &found);
    ASSERT_FAILS(MCXT_ERROR_INVALID_SIZE, EINVAL, "size is wrong",
                 ShmemTryInitStruct("a", 9, &found));
    int code = MCXT_ERROR_INVALID_POINTER;
    ASSERT_FAILS(code, EINVAL, "outside",
                 ShmemTryPointerToOffset(segment, &found, &(ShmemOffset){0}));
    ASSERT_FAILS(code, EINVAL, "outside", ShmemTryOffsetToPointer(segment, 4000, 1, &(void *){0}));
    code = MCXT_ERROR_INVALID_ARGUMENT;
    ASSERT_FAILS(code, EINVAL, "NULL offset", ShmemTryPointerToOffset(segment, NULL, NULL));
    ASSERT_FAILS(code, EINVAL, "NULL pointer", ShmemTryOffsetToPointer(segment, 0, 0, NULL));
    ASSERT_FAILS(code, EINVAL, "NULL bytes", ShmemSegmentTryFreeSpace(segment, NULL));
    ASSERT_FAILS(code, EINVAL, "NULL segment",
                 ShmemSegmentTryInitStructWith(NULL, "a", 8, fill_if_zeroed, NULL));
    ASSERT_FAILS(code, EINVAL, "NULL initializer",
                 ShmemSegmentTryInitStructWith(segment, "a", 8, NULL, NULL));
    ASSERT_FAILS(code, EINVAL, "segment name", ShmemTryRemove("a/b", NULL));
    ShmemDetach(segment);

    const char *name = fresh_name();
    assert_int_equal(mkdir(segment_file(), 0700), 0);
    bool removed = ShmemTryRemove(name, NULL);
    assert_int_equal(rmdir(segment_file()), 0);
    check_error(!removed, MCXT_ERROR_SYSTEM, "could not remove", __FILE__, __LINE__);
}

TEST(the_try_forms_return_failure_for_a_damaged_segment) {
    ShmemSegment segment = ShmemCreate(NULL, 4096, NULL);
    char *chunk = ShmemSegmentAlloc(segment, 8);
    chunk[64 - SEGMENT_HEADER] ^= 2;
    int code = MCXT_ERROR_INVALID_SEGMENT;
    size_t bytes = 0;
    ASSERT_FAILS(code, EINVAL, "corrupt", ShmemSegmentTryAlloc(segment, 8));
    ASSERT_FAILS(code, EINVAL, "corrupt", ShmemSegmentTryInitStruct(segment, "a", 8, &(bool){0}));
    ASSERT_FAILS(code, EINVAL, "corrupt",
                 ShmemSegmentTryInitStructWith(segment, "a", 8, fill_if_zeroed, NULL));
    ASSERT_FAILS(code, EINVAL, "corrupt",
                 ShmemTryPointerToOffset(segment, chunk, &(ShmemOffset){0}));
    ASSERT_FAILS(code, EINVAL, "corrupt", ShmemTryOffsetToPointer(segment, 128, 0, &(void *){0}));
    ASSERT_FAILS(code, EINVAL, "corrupt", ShmemSegmentTryFreeSpace(segment, &bytes));
    ASSERT_FAILS(code, EINVAL, "corrupt", ShmemSegmentTryWalk(segment, count_and_stop, &bytes));
    ShmemDetach(segment);
}

static bool misbehave_then_raise(void *structure, size_t size, void *segment) {
    fill(structure, size, 2);
    int code = MCXT_ERROR_INVALID_OPERATION;
    ASSERT_FAILS(code, EINVAL, "ShmemDetach called from the initializer", ShmemTryDetach(segment));
    ASSERT_FAILS(code, EINVAL, "needed by its own",
                 ShmemSegmentTryInitStructWith(segment, "a", size, fill_if_zeroed, NULL));
    mcxt_raise(MCXT_ERROR_USER + 1, "no luck");
}

TEST(an_initializer_fails_by_returning_false_or_by_raising) {
    ShmemSegment segment = ShmemCreate(NULL, 4096, NULL);
    ASSERT_FAILS(MCXT_ERROR_USER, ECANCELED, "initializer of data structure \"a\" failed",
                 ShmemSegmentTryInitStructWith(segment, "a", 8, fill_if_zeroed, NULL));
    ASSERT_FAILS(MCXT_ERROR_USER + 1, ECANCELED, "no luck",
                 ShmemSegmentTryInitStructWith(segment, "a", 8, misbehave_then_raise, segment));
    assert_string_equal(listing(segment), "a:8? ");
    assert_non_null(ShmemSegmentTryInitStructWith(segment, "a", 8, fill_if_zeroed, segment));
    ShmemDetach(segment);
}
