/* Allocating, named structures and offsets, in one process. */
#include "segments.h"

TEST(small_requests_align_to_8_and_buffers_to_the_segments_choice) {
    static const size_t sizes[] = {0, 1, 0, 9, BLCKSZ - 1, 3, BLCKSZ, 8, BLCKSZ + 1, 100000};
    for (size_t chosen = 0; chosen <= 4096; chosen = chosen == 0 ? 64 : chosen * 8) {
        ShmemSegment segment = ShmemCreate(NULL, MB, &(ShmemOptions){.buffer_alignment = chosen});
        char *end = ShmemOffsetToPointer(segment, SEGMENT_HEADER, 0);
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            size_t alignment = sizes[i] < BLCKSZ ? 8 : chosen != 0 ? chosen : ALIGNOF_BUFFER;
            char *chunk = ShmemSegmentAlloc(segment, sizes[i]);
            ASSERT_ALIGNED(chunk, alignment);
            assert_in_range(chunk - end, 0, alignment - 1);
            assert_true(is_zero(chunk, sizes[i]));
            end = (char *)fill(chunk, sizes[i], i) + sizes[i] + (sizes[i] == 0);
        }
        bool found;
        ASSERT_ALIGNED(ShmemSegmentInitStruct(segment, "buffer", BLCKSZ, &found),
                       chosen != 0 ? chosen : ALIGNOF_BUFFER);
        ShmemDetach(segment);
    }
}

TEST(a_segment_serves_its_last_byte_and_no_more) {
    ShmemSetDefault(ShmemCreate(NULL, 1, NULL));
    size_t room = ShmemSegmentFreeSpace(ShmemGetDefault());
    assert_int_equal(ShmemSegmentSize(ShmemGetDefault()), 4096);
    assert_int_equal(room, 4096 - SEGMENT_HEADER);
    bool found;
    assert_null(ShmemAllocNoError(room + 1));
    for (size_t k = 0; k <= 4200; k++) {
        assert_null(ShmemAllocNoError(SIZE_MAX - k));
        ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, "not enough shared memory for data structure \"s\"",
                      ShmemInitStruct("s", k == 0 ? room : SIZE_MAX - k + 1, &found));
    }
    fill(ShmemInitStruct("s", room - SEGMENT_ENTRY, &found), room - SEGMENT_ENTRY, 0);
    assert_int_equal(ShmemSegmentFreeSpace(ShmemGetDefault()), 0);
    ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, "out of shared memory (0 bytes requested)",
                  ShmemAlloc(0));
    ShmemInitStruct("s", room - SEGMENT_ENTRY, &found);
    assert_true(found);
    ShmemDetach(ShmemGetDefault());
}

TEST(the_default_segment_is_chosen_and_ends_with_its_handle) {
    ShmemSegment first = ShmemCreate(NULL, 4096, NULL);
    ShmemSegment second = ShmemCreate(NULL, 4096, NULL);
    assert_null(ShmemSetDefault(first));
    void *in_first = ShmemAlloc(8);
    assert_true(ShmemAddrIsValid(in_first));
    assert_ptr_equal(ShmemSetDefault(second), first);
    assert_false(ShmemAddrIsValid(in_first));
    ShmemDetach(first);
    assert_int_equal(ShmemPointerToOffset(second, ShmemAlloc(8)), SEGMENT_HEADER);
    ShmemDetach(second);
    ShmemDetach(NULL);
    assert_false(ShmemAddrIsValid(in_first));
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "ShmemSetDefault", ShmemAllocNoError(8));
}

static bool stop_at_once(const ShmemStructInfo *info, void *arg) {
    *(ShmemOffset *)arg += info->offset;
    return false;
}

TEST(a_structure_is_found_by_its_whole_name_and_size) {
    ShmemSegment segment = ShmemCreate(NULL, MB, NULL);
    bool found = true;
    void *first = ShmemSegmentInitStruct(segment, "queue", 100, &found);
    assert_false(found);
    const char *longest = psprintf("%0*d", MCXT_SHMEM_NAME_MAX, 0);
    ShmemSegmentInitStruct(segment, longest, 0, &found);
    void *last = ShmemSegmentInitStruct(segment, "queu", 5, &found);
    assert_false(found);
    size_t room = ShmemSegmentFreeSpace(segment);
    assert_ptr_equal(ShmemSegmentInitStruct(segment, "queue", 100, &found), first);
    assert_true(found);
    ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE,
                  "size is wrong for data structure \"queue\": expected 101, actual 100",
                  ShmemSegmentInitStruct(segment, "queue", 101, &found));
    const char *bad_names[] = {NULL, "", psprintf("%sx", longest)};
    for (size_t i = 0; i < LENGTH(bad_names); i++)
        ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, "1 to 63 bytes",
                      ShmemSegmentInitStruct(segment, bad_names[i], 1, &found));
    assert_int_equal(ShmemSegmentFreeSpace(segment), room);
    assert_string_equal(listing(segment), psprintf("queu:5 %s:0 queue:100 ", longest));
    ShmemOffset offset = 0;
    assert_false(ShmemSegmentWalk(segment, stop_at_once, &offset));
    assert_int_equal(offset, ShmemPointerToOffset(segment, last));
    ShmemDetach(segment);
}

TEST(offsets_must_lie_in_the_allocated_part) {
    ShmemSegment segment = ShmemCreate(NULL, 4096, NULL);
    char *chunk = ShmemSegmentAlloc(segment, 16);
    ShmemOffset offset = ShmemPointerToOffset(segment, chunk);
    assert_ptr_equal(ShmemOffsetToPointer(segment, offset + 1, 15), chunk + 1);
    assert_int_equal(ShmemPointerToOffset(segment, NULL), 0);
    assert_null(ShmemOffsetToPointer(segment, 0, 16));
    const struct {
        ShmemOffset offset;
        size_t size;
    } bad[] = {{offset, 17},    {offset - 1, 1},    {offset + 17, 0},
               {UINT64_MAX, 2}, {offset, SIZE_MAX}, {offset + (UINT64_C(1) << 32), 1}};
    for (size_t i = 0; i < LENGTH(bad); i++)
        ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "outside the allocated part",
                      ShmemOffsetToPointer(segment, bad[i].offset, bad[i].size));
    const void *foreign[] = {chunk - 1, chunk + 17, &offset};
    for (size_t i = 0; i < LENGTH(foreign); i++)
        ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "outside the allocated part",
                      ShmemPointerToOffset(segment, foreign[i]));
    ShmemDetach(segment);
}

TEST(null_arguments_are_errors) {
    ShmemSegment segment = ShmemCreate(NULL, 4096, NULL);
    int code = MCXT_ERROR_INVALID_ARGUMENT;
    bool found;
    ASSERT_RAISES(code, "NULL segment", ShmemSegmentAlloc(NULL, 1));
    ASSERT_RAISES(code, "NULL segment", ShmemSegmentAllocNoError(NULL, 1));
    ASSERT_RAISES(code, "NULL segment", ShmemSegmentInitStruct(NULL, "a", 1, &found));
    ASSERT_RAISES(code, "NULL segment", ShmemSegmentInitStructWith(NULL, "a", 1, NULL, NULL));
    ASSERT_RAISES(code, "NULL segment", ShmemPointerToOffset(NULL, NULL));
    ASSERT_RAISES(code, "NULL segment", ShmemOffsetToPointer(NULL, 0, 0));
    ASSERT_RAISES(code, "NULL segment", ShmemSegmentSize(NULL));
    ASSERT_RAISES(code, "NULL segment", ShmemSegmentFreeSpace(NULL));
    ASSERT_RAISES(code, "NULL segment", ShmemSegmentWalk(NULL, stop_at_once, NULL));
    ASSERT_RAISES(code, "NULL visitor", ShmemSegmentWalk(segment, NULL, NULL));
    ASSERT_RAISES(code, "NULL found", ShmemSegmentInitStruct(segment, "a", 1, NULL));
    ASSERT_RAISES(code, "NULL initializer",
                  ShmemSegmentInitStructWith(segment, "a", 1, NULL, NULL));
    ASSERT_RAISES(code, "NULL name", ShmemAttach(NULL, NULL));
    ASSERT_RAISES(code, "NULL name", ShmemRemove(NULL));
    ShmemDetach(segment);
}
