/* Each way of finding a size class, against a plain loop. */
#include "support.h"

#include "mcxt/base/size_class.h"

typedef struct SizeClass {
    size_t number;
    size_t size;
} SizeClass;

/* Steps of 8 up to 128, then four steps to each doubling. */
static SizeClass class_by_loop(size_t size) {
    SizeClass found = {0, 0};
    for (size_t step = 8; found.size < size; found.number++) {
        if (found.size >= 128 && (found.size & (found.size - 1)) == 0)
            step = found.size / 4;
        found.size += step;
    }
    return found;
}

TEST(the_bit_scan_and_the_portable_form_agree_with_a_loop) {
    for (size_t size = 0; size <= MCXT_LARGEST_CLASS_SIZE; size++) {
        SizeClass expected = class_by_loop(size);
        assert_int_equal(mcxt_size_class_scan(size), expected.number);
        assert_int_equal(mcxt_size_class_portable(size), expected.number);
        assert_int_equal(mcxt_size_class(size), expected.number);
        assert_int_equal(mcxt_class_size(expected.number), expected.size);
    }
    assert_int_equal(class_by_loop(MCXT_LARGEST_CLASS_SIZE).number + 1, MCXT_CLASS_COUNT);
}

TEST(the_inline_table_agrees_with_a_loop) {
    for (size_t size = 1; size <= MCXT_INLINE_CLASS_LIMIT; size++) {
        SizeClass expected = class_by_loop(size);
        assert_int_equal(mcxt_class_table.size_class[(size - 1) / 8], expected.number);
        assert_int_equal(mcxt_class_table.stride[(size - 1) / 8], expected.size + 8);
    }
}

TEST(an_allocset_rounds_each_size_to_its_class) {
    for (size_t size = 1; size < BLCKSZ; size = is_release() ? size + 1 : next_size(size)) {
        void *chunks[] = {palloc(size), mcxt_palloc(size)};
        for (size_t i = 0; i < LENGTH(chunks); i++) {
            /* The debug variants allow only what was asked for. */
            assert_int_equal(GetMemoryChunkUsableSize(chunks[i]),
                             is_release() ? class_by_loop(size).size : size);
            pfree(chunks[i]);
        }
    }
}
