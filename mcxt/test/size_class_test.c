/* Each way of finding a size class, against a plain loop. */
#include "support.h"

#include "mcxt/layout/size_class.h"

typedef struct SizeClass {
    size_t number;
    size_t stride;
} SizeClass;

/* Strides step by 8 up to 144. After that they are 16 more than eight steps to each doubling. */
static SizeClass class_by_loop(size_t size, size_t alignment) {
    SizeClass found = {1, 16};
    for (size_t step = 8; found.stride - 8 < size || found.stride % alignment != 0;
         found.number++) {
        size_t round = found.stride - 16;
        if (round >= 128 && (round & (round - 1)) == 0)
            step = round / 8;
        found.stride += step;
    }
    return found;
}

TEST(the_library_agrees_with_a_loop) {
    for (size_t size = 0; size < BLCKSZ; size++) {
        SizeClass expected = class_by_loop(size, 8);
        assert_int_equal(mcxt_size_class(size), expected.number);
        assert_int_equal(mcxt_class_strides[expected.number], expected.stride);
        assert_int_equal(mcxt_size_class16(size), class_by_loop(size, 16).number);
    }
    assert_int_equal(class_by_loop(BLCKSZ - 1, 8).number + 1, MCXT_CLASS_COUNT);
}

TEST(the_inline_table_agrees_with_a_loop) {
    for (size_t size = 1; size <= MCXT_INLINE_CLASS_LIMIT; size++) {
        SizeClass expected = class_by_loop(size, 8);
        assert_int_equal(mcxt_class_table[(size - 1) / 8].size_class, expected.number);
        assert_int_equal(mcxt_class_table[(size - 1) / 8].stride, expected.stride);
    }
}

TEST(an_allocset_rounds_each_size_to_its_class) {
    for (size_t size = 1; size < BLCKSZ; size = is_release() ? size + 1 : next_size(size)) {
        void *chunks[] = {palloc(size), mcxt_palloc(size),
                          MemoryContextMalloc(CurrentMemoryContext, size)};
        for (size_t i = 0; i < LENGTH(chunks); i++) {
            assert_int_equal(GetMemoryChunkUsableSize(chunks[i]), size);
            if (is_release())
                assert_int_equal(GetMemoryChunkSpace(chunks[i]),
                                 class_by_loop(size, i == 2 ? 16 : 8).stride);
            pfree(chunks[i]);
        }
    }
}
