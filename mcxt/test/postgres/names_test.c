/* The names that came with PostgreSQL 18. */
#include "mcxt/test/support.h"

#include <string.h>

static volatile size_t half = SIZE_MAX / 2 + 1;

TEST(a_product_is_the_size_of_the_chunk) {
    pfree(fill(palloc_mul(12, 10), 120, 1));
    char *chunk = palloc0_mul(12, 10);
    assert_true(GetMemoryChunkUsableSize(chunk) == 120 && is_zero(chunk, 120));
    chunk = repalloc_mul(fill(chunk, 120, 2), 100, 10);
    assert_true(GetMemoryChunkUsableSize(chunk) == 1000 && is_filled(chunk, 120, 2));
    chunk = repalloc_mul_extended(chunk, 300, 10, MCXT_ALLOC_ZERO);
    assert_true(is_filled(chunk, 120, 2) && is_zero(chunk + 1000, 2000));
    assert_int_equal(GetMemoryChunkUsableSize(palloc_mul_extended(7, 3, 0)), 21);
}

TEST(a_product_that_overflows_is_an_error_whatever_the_flags) {
    const int code = MCXT_ERROR_INVALID_SIZE;
    const int flags = MCXT_ALLOC_NO_OOM | MCXT_ALLOC_HUGE;
    void *chunk = palloc(8);
    ASSERT_RAISES(code, "overflows", palloc_mul(half, 2));
    ASSERT_RAISES(code, "overflows", palloc0_mul(half, 2));
    ASSERT_RAISES(code, "overflows", palloc_mul_extended(half, 2, flags));
    ASSERT_RAISES(code, "overflows", ignore(repalloc_mul(chunk, half, 2)));
    ASSERT_RAISES(code, "overflows", ignore(repalloc_mul_extended(chunk, half, 2, flags)));
    ASSERT_RAISES(code, "overflows", ignore(palloc_array_extended(short, half, flags)));
    ASSERT_RAISES(code, "overflows", ignore(repalloc_array_extended(chunk, short, half, flags)));
    assert_false(AllocHugeSizeIsValid(InvalidAllocSize));
}

typedef struct Line {
    _Alignas(128) char bytes[128];
} Line;

TEST(the_extended_forms_keep_the_flags_and_the_alignment) {
    Line *lines = palloc_array_extended(Line, 3, MCXT_ALLOC_ZERO);
    ASSERT_ALIGNED(lines, 128);
    assert_true(is_zero(lines, 3 * sizeof *lines));
    for (size_t count = 1; count < 5; count++)
        ASSERT_ALIGNED(repalloc_array_extended(palloc(8), Line, count, 0), 128);
    MemoryContextSetLimit(CurrentMemoryContext, 1);
    assert_null(palloc_mul_extended(KB, KB, MCXT_ALLOC_NO_OOM));
    assert_null(palloc_array_extended(int, MB, MCXT_ALLOC_NO_OOM));
    assert_null(repalloc_array_extended(lines, Line, KB, MCXT_ALLOC_NO_OOM));
}

TEST(the_internal_name_makes_an_allocset) {
    MemoryContext context =
        AllocSetContextCreateInternal(CurrentMemoryContext, "internal", ALLOCSET_DEFAULT_SIZES);
    assert_int_equal(MemoryContextGetKind(context), MCXT_KIND_ALLOCSET);
    ASSERT_ALIGNED(MemoryContextAlloc(context, ALLOCSET_SEPARATE_THRESHOLD), ALIGNOF_BUFFER);
}

TEST(any_byte_that_is_set_is_seen) {
    assert_true(pg_memory_is_all_zeros(NULL, 0));
    for (size_t size = 1; size < 80; size++) {
        char *bytes = palloc0(size);
        assert_true(pg_memory_is_all_zeros(bytes, size));
        for (size_t at = 0; at < size; bytes[at++] = 0) {
            bytes[at] = 1;
            assert_false(pg_memory_is_all_zeros(bytes, size));
            assert_true(pg_memory_is_all_zeros(bytes, at));
        }
        assert_false(pg_memory_is_all_zeros(memset(bytes, 7, size), size));
    }
}
