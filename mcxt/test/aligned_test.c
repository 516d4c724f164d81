/* Aligned chunks, and the alignment that buffers get without asking. */
#include "support.h"

KIND_TEST(every_power_of_two_is_honoured, ALL_KINDS) {
    MemoryContext context = create(kind);
    const size_t sizes[] = {CHUNK, 0, 1, 1000, 8191, 8192, 20000};
    for (size_t alignment = 1; alignment <= 64 * KB; alignment *= 2) {
        void *chunks[LENGTH(sizes)];
        size_t count = kind == MCXT_KIND_SLAB ? 1 : LENGTH(sizes);
        for (size_t i = 0; i < count; i++) {
            chunks[i] = MemoryContextAllocAligned(context, sizes[i], alignment, MCXT_ALLOC_ZERO);
            ASSERT_ALIGNED(chunks[i], alignment < 8 ? 8 : alignment);
            assert_true(is_zero(chunks[i], sizes[i]));
            fill(chunks[i], sizes[i], i);
            ASSERT_ALIGNED(
                MemoryContextAllocAligned(context, sizes[i], alignment, MCXT_ALLOC_NOFREE),
                alignment);
        }
        for (size_t i = 0; i < count; i++) {
            assert_true(is_filled(chunks[i], sizes[i], i));
            if (kind != MCXT_KIND_BUMP) {
                assert_ptr_equal(GetMemoryChunkContext(chunks[i]), context);
                pfree(chunks[i]);
            }
        }
    }
}

KIND_TEST(alignments_past_a_block_are_honoured, ANY_SIZE_KINDS) {
    MemoryContextSwitchTo(create(kind));
    for (size_t alignment = MB; alignment <= (is_fast() ? 128 * MB : MB); alignment *= 2) {
        void *chunk = fill(palloc_aligned(100, alignment, 0), 100, 0);
        ASSERT_ALIGNED(chunk, alignment);
        if (kind != MCXT_KIND_BUMP) {
            chunk = repalloc(chunk, 10000);
            ASSERT_ALIGNED(chunk, alignment);
            assert_true(is_filled(chunk, 100, 0));
            pfree(chunk);
        }
    }
}

KIND_TEST(any_other_alignment_is_an_error, ALL_KINDS) {
    MemoryContext context = create(kind);
    void *chunk = fill(MemoryContextAlloc(context, CHUNK), CHUNK, 0);
    const size_t bad[] = {0, 3, 6, 7, 12, 24, 48, 4097, 256 * MB, SIZE_MAX / 2 + 1, SIZE_MAX};
    for (size_t i = 0; i < 2 * LENGTH(bad); i++) {
        int flags = i % 2 ? MCXT_ALLOC_NO_OOM : 0;
        ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, "alignment",
                      MemoryContextAllocAligned(context, CHUNK, bad[i / 2], flags));
        if (kind != MCXT_KIND_BUMP)
            ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, "alignment",
                          ignore(repalloc_aligned(chunk, CHUNK, bad[i / 2], flags)));
    }
    assert_true(is_filled(chunk, CHUNK, 0));
}

KIND_TEST(repalloc_keeps_the_alignment, RESIZING_KINDS) {
    MemoryContext context = create(kind);
    const size_t sizes[] = {10, 100, 3000, 9000, 70000, 20000, 500, 10, 9000, 11, 300};
    for (size_t alignment = 16; alignment <= 16 * KB; alignment *= 2) {
        for (size_t start = 0; start < 4; start++) {
            void *chunk = MemoryContextAllocAligned(context, sizes[start], alignment, 0);
            for (size_t i = start + 1; i < LENGTH(sizes); i++) {
                MemoryContextAlloc(context, 8 * i);
                chunk = repalloc(fill(chunk, sizes[i - 1], i), sizes[i]);
                ASSERT_ALIGNED(chunk, alignment);
                assert_true(is_filled(chunk, sizes[i] < sizes[i - 1] ? sizes[i] : sizes[i - 1], i));
            }
            pfree(chunk);
        }
    }
}

KIND_TEST(repalloc_aligned_only_raises_the_alignment, RESIZING_KINDS) {
    MemoryContextSwitchTo(create(kind));
    for (size_t alignment = 16; alignment <= 4096; alignment *= 2) {
        void *chunk = repalloc_aligned(fill(palloc(100), 100, 0), 100, alignment, 0);
        ASSERT_ALIGNED(chunk, alignment);
        for (size_t size = 300; size < 3000; size *= 2) {
            palloc(size % 7 * 8);
            chunk = repalloc_aligned(chunk, size, 8, 0);
            ASSERT_ALIGNED(chunk, alignment);
        }
        assert_true(is_filled(chunk, 100, 0));
    }
}

KIND_TEST(no_oom_gives_null_at_every_alignment, ALL_KINDS) {
    WatchedSource watched;
    MemoryContext context = create_watched(kind, &watched);
    watched.refuse_above = 0;
    exhaust(context);
    for (size_t alignment = 1; alignment <= 128 * MB; alignment *= 2) {
        assert_null(MemoryContextAllocAligned(context, CHUNK, alignment, MCXT_ALLOC_NO_OOM));
        assert_null(MemoryContextAllocAligned(context, CHUNK, alignment,
                                              MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO));
        ASSERT_OUT_OF_MEMORY(MemoryContextAllocAligned(context, CHUNK, alignment, 0));
    }
    delete_watched(context, &watched);
}

KIND_TEST(freeing_an_aligned_chunk_frees_its_padding, FREEING_KINDS) {
    MemoryContext context = create(kind);
    for (size_t i = 0; i < scaled(100000); i++)
        pfree(MemoryContextAllocAligned(context, CHUNK, 16U << i % 9, 0));
    assert_true(held(context) <= (is_release() ? 128 * KB : 8 * MB));
}

KIND_TEST(an_empty_aligned_chunk_is_distinct_from_the_next, ANY_SIZE_KINDS) {
    MemoryContextSwitchTo(create(kind));
    for (size_t i = 0; i < 64; i++) {
        palloc_nofree(8 * (i % 16));
        void *empty = palloc_aligned(0, 16U << i / 16, 0);
        assert_ptr_not_equal(palloc_nofree(1), empty);
    }
}

TEST(an_aligned_chunk_can_reuse_a_plain_ones_place) {
    MemoryContextSetQuarantine(0);
    void *chunks[1000];
    for (size_t i = 0; i < LENGTH(chunks); i++)
        chunks[i] = fill(palloc(500), 500, i);
    size_t before = held(CurrentMemoryContext);
    for (size_t i = 0; i < LENGTH(chunks); i++)
        pfree(i % 100 != 0 ? chunks[i] : NULL);
    for (size_t i = 0; i < LENGTH(chunks); i++)
        assert_true(is_zero(palloc_aligned(200, 32, MCXT_ALLOC_ZERO), 200));
    assert_in_range(held(CurrentMemoryContext), 0, before);
}

TEST(bufferalign_rounds_up_to_a_cache_line) {
    assert_int_equal(BLCKSZ, 8192);
    assert_int_equal(ALIGNOF_BUFFER, 64);
    for (size_t size = 0; size < 200; size++)
        assert_int_equal(BUFFERALIGN(size), (size + 63) / 64 * 64);
}

KIND_TEST(buffers_are_aligned_wherever_their_block_lies, ANY_SIZE_KINDS) {
    WatchedSource watched;
    MemoryContext context = create_watched(kind, &watched);
    grow_to(context, 200 * KB);
    for (size_t i = 0; i < 24; i++) {
        size_t size = BLCKSZ + i / 4 * 1001;
        MemoryContextAlloc(context, 8 * i);
        ASSERT_ALIGNED(MemoryContextAlloc(context, size), 64);
        ASSERT_ALIGNED(MemoryContextAllocExtended(context, size, MCXT_ALLOC_NOFREE), 64);
        ASSERT_ALIGNED(MemoryContextAllocAligned(context, size, 16, 0), 64);
        ASSERT_ALIGNED(MemoryContextAllocAligned(context, size, 32, MCXT_ALLOC_NOFREE), 64);
        ASSERT_ALIGNED(MemoryContextMalloc(context, size), 64);
    }
    delete_watched(context, &watched);
}

/* The source moves each resized block to another alignment, so the contents must shift too. */
KIND_TEST(buffers_are_aligned_after_repalloc, RESIZING_KINDS) {
    WatchedSource watched;
    MemoryContext context = create_watched(kind, &watched);
    const size_t sizes[] = {8191, 8192, 8193, 9000, 50000, 200000, 30000, 8192, 100, 8192};
    for (size_t round = 0; round < 8; round++) {
        void *chunk = MemoryContextAllocAligned(context, sizes[0], round % 2 ? 8 : 16, 0);
        for (size_t i = 1; i < LENGTH(sizes); i++) {
            chunk = repalloc(fill(chunk, sizes[i - 1], i), sizes[i]);
            ASSERT_ALIGNED(chunk, sizes[i] >= BLCKSZ ? 64 : 8);
            assert_true(is_filled(chunk, sizes[i] < sizes[i - 1] ? sizes[i] : sizes[i - 1], i));
        }
    }
    delete_watched(context, &watched);
}

TEST(a_slab_of_buffers_aligns_each) {
    for (size_t size = BLCKSZ; size < BLCKSZ + 70; size += 23) {
        MemoryContext slab = SlabContextCreate(CurrentMemoryContext, "pages", 64 * KB, size);
        for (size_t i = 0; i < 20; i++) {
            ASSERT_ALIGNED(fill(MemoryContextAlloc(slab, size), size, i), 64);
            ASSERT_ALIGNED(MemoryContextAllocExtended(slab, size, MCXT_ALLOC_NOFREE), 64);
        }
    }
}
