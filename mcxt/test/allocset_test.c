/* Where an AllocSet puts its chunks. */
#include "support.h"

TEST(a_freed_chunk_serves_the_next_request_of_its_size) {
    MemoryContextSetQuarantine(0);
    for (size_t size = 0; size < 8000; size = next_size(size)) {
        void *older = palloc(size);
        void *newer = palloc(size);
        pfree(older);
        pfree(newer);
        assert_ptr_equal(palloc(size), newer);
        assert_ptr_equal(palloc(size), older);
    }
}

TEST(a_freed_chunk_serves_its_whole_class_and_no_other) {
    MemoryContextSetQuarantine(0);
    void *chunk = palloc(530);
    pfree(chunk);
    assert_ptr_not_equal(palloc(400), chunk);
    assert_ptr_not_equal(palloc(700), chunk);
    assert_ptr_equal(palloc(544), chunk);
}

TEST(freed_chunks_are_counted_until_reused_or_reset) {
    MemoryContextSetQuarantine(0);
    void *chunks[] = {palloc(8), palloc(100), palloc(100), palloc(2000)};
    size_t expected = consumed(CurrentMemoryContext).freespace;
    for (size_t i = 0; i < LENGTH(chunks); i++) {
        expected += GetMemoryChunkSpace(chunks[i]);
        pfree(chunks[i]);
        assert_int_equal(consumed(CurrentMemoryContext).freechunks, i + 1);
        assert_int_equal(consumed(CurrentMemoryContext).freespace, expected);
    }
    palloc(100);
    assert_int_equal(consumed(CurrentMemoryContext).freechunks, 3);
    MemoryContextReset(CurrentMemoryContext);
    assert_int_equal(consumed(CurrentMemoryContext).freechunks, 0);
}

TEST(a_reset_forgets_the_freelists) {
    for (size_t size = 0; size < 8000; size = next_size(size)) {
        pfree(palloc(size));
        MemoryContextReset(CurrentMemoryContext);
        void *first = fill(palloc_nofree(size + 8), size + 8, 1);
        fill(palloc(size), size, 2);
        assert_true(is_filled(first, size + 8, 1));
    }
}

TEST(repalloc_within_a_class_stays_in_place) {
    void *chunk = fill(palloc(560), 520, 0);
    palloc(520);
    void *grown = repalloc(repalloc(chunk, 520), 560);
    assert_true(is_filled(grown, 520, 0));
    assert_int_equal(grown == chunk, !is_watched());
}

TEST(freeing_the_only_large_chunk_leaves_it_empty) {
    pfree(palloc(100000));
    assert_true(MemoryContextIsEmpty(CurrentMemoryContext));
}

TEST(large_chunks_can_go_in_any_order) {
    void *chunks[7];
    for (size_t i = 0; i < 7; i++)
        chunks[i] = palloc(10000);
    for (size_t i = 0; i < 7; i++) {
        assert_int_equal(consumed(CurrentMemoryContext).nblocks, 8 - i);
        pfree(repalloc(chunks[i * 3 % 7], 50000));
        MemoryContextCheck(CurrentMemoryContext);
    }
}

#if IS_RELEASE
/* Bytes taken per thousand requested. */
static size_t overhead_for_sizes_up_to(size_t largest) {
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    uint64_t state = 1;
    size_t requested = 0;
    while (requested < 40 * MB) {
        size_t size = 1 + (size_t)(next_random(&state) >> 20) % largest;
        MemoryContextAlloc(context, size);
        requested += size;
    }
    return held(context) / (requested / 1000);
}

TEST(rounding_and_headers_waste_little) {
    assert_in_range(overhead_for_sizes_up_to(256), 1000, 1150);
    assert_in_range(overhead_for_sizes_up_to(8192), 1000, 1120);
}
#endif
