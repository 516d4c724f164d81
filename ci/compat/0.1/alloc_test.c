/* The inline path, beside the exported functions that share a context's memory with it. */
#include "harness.h"

enum { LARGEST_SIZE = 9000 };

/* The ways to allocate. Those that give a chunk that can be freed come first. */
enum { FREEABLE_WAYS = 14, ALL_WAYS = 22 };

static void *zeroed(void *chunk, size_t size) {
    if (!is_filled(chunk, size, 0))
        fail_msg("the %zu bytes at %p are not all zero", size, chunk);
    return chunk;
}

static void *allocate(size_t way, MemoryContext context, size_t size) {
    MCXT_SCOPED_SWITCH(context);
    /* clang-format off */
    switch (way) {
    case 0: return palloc(size);
    case 1: return zeroed(palloc0(size), size);
    case 2: return palloc_extended(size, MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM);
    case 3: return MemoryContextAlloc(context, size);
    case 4: return zeroed(MemoryContextAllocZero(context, size), size);
    case 5: return zeroed(MemoryContextAllocExtended(context, size, MCXT_ALLOC_ZERO), size);
    case 6: return palloc_array(char, size);
    case 7: return mcxt_palloc(size);
    case 8: return zeroed(mcxt_palloc0(size), size);
    case 9: return mcxt_palloc_extended(size, MCXT_ALLOC_NO_OOM);
    case 10: return mcxt_MemoryContextAlloc(context, size);
    case 11: return zeroed(mcxt_MemoryContextAllocZero(context, size), size);
    case 12: return zeroed(mcxt_MemoryContextAllocExtended(context, size, MCXT_ALLOC_ZERO), size);
    case 13: return MemoryContextAllocHuge(context, size);
    case 14: return palloc_nofree(size);
    case 15: return zeroed(palloc0_nofree(size), size);
    case 16: return palloc_extended(size, MCXT_ALLOC_NOFREE);
    case 17: return MemoryContextAllocExtended(context, size, MCXT_ALLOC_NOFREE | MCXT_ALLOC_HUGE);
    case 18: return zeroed(palloc_extended(size, MCXT_ALLOC_NOFREE | MCXT_ALLOC_ZERO), size);
    case 19: return mcxt_palloc_nofree(size);
    case 20: return zeroed(mcxt_palloc0_nofree(size), size);
    default: return mcxt_MemoryContextAllocExtended(context, size, MCXT_ALLOC_NOFREE);
    }
    /* clang-format on */
}

static void add_freeable(Ledger *ledger, MemoryContext context, size_t size) {
    ledger_add(ledger, allocate(random_below(FREEABLE_WAYS), context, size), size);
}

static void add_nofree(Ledger *ledger, MemoryContext context, size_t size) {
    size_t way = FREEABLE_WAYS + random_below(ALL_WAYS - FREEABLE_WAYS);
    ledger_add(ledger, allocate(way, context, size), size);
}

/* The header that the inline path wrote must mean the same to the library. */
static void check_owner(Chunk chunk, MemoryContext context) {
    assert_ptr_equal(GetMemoryChunkContext(chunk.start), context);
    assert_true(GetMemoryChunkUsableSize(chunk.start) >= chunk.size);
    assert_true(GetMemoryChunkSpace(chunk.start) >= chunk.size);
}

static void free_one(Ledger *ledger, MemoryContext context) {
    Chunk chunk = ledger_take(ledger);
    check_owner(chunk, context);
    pfree(chunk.start);
}

/* Under Valgrind, where no inline path is open, a sample of the sizes will do. */
static size_t size_after(size_t size) { return size + (variant_is("valgrind") ? 97 : 1); }

/* Each chunk comes after a free of its size, which the inline path may find on a freelist. */
static void use_size(MemoryContext context, size_t size, Ledger *ledger) {
    for (size_t way = 0; way < 2; way++) {
        Chunk chunk = filled_chunk(MemoryContextAlloc(context, size), size);
        if (MemoryContextGetKind(context) != MCXT_KIND_BUMP) {
            check_owner(chunk, context);
            pfree(chunk.start);
        }
        ledger_add(ledger, allocate(way, context, size), size);
    }
    add_freeable(ledger, context, size);
    add_nofree(ledger, context, size);
}

TEST(every_size_in_every_kind) {
    FOR_EACH_KIND(kind) {
        if (kind == MCXT_KIND_SLAB)
            continue;
        MemoryContext context = new_context(kind);
        Ledger ledger = {0};
        for (size_t size = 0; size <= LARGEST_SIZE; size = size_after(size)) {
            use_size(context, size, &ledger);
            if (ledger.count >= 400) {
                ledger_settle(&ledger);
                MemoryContextCheck(context);
                MemoryContextReset(context);
            }
        }
        ledger_settle(&ledger);
    }
}

TEST(every_size_of_slab) {
    for (size_t size = 1; size <= LARGEST_SIZE; size = size_after(size)) {
        MemoryContext slab = SlabContextCreate(CurrentMemoryContext, "slab", 32 * KB, size);
        Ledger ledger = {0};
        use_size(slab, size, &ledger);
        ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, MemoryContextAlloc(slab, size + 1));
        ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, MemoryContextAlloc(slab, size - 1));
        ledger_settle(&ledger);
        MemoryContextDelete(slab);
    }
}

/* The compiler folds the inline path for a constant size, and takes other branches of it. */
#define USE_CONSTANT(size)                                                                         \
    ledger_add(&ledger, palloc(size), size);                                                       \
    ledger_add(&ledger, zeroed(palloc0_nofree(size), size), size)

TEST(constant_sizes) {
    FOR_EACH_KIND(kind) {
        if (kind == MCXT_KIND_SLAB)
            continue;
        MCXT_SCOPED_SWITCH(new_context(kind));
        Ledger ledger = {0};
        for (int round = 0; round < 30; round++) {
            USE_CONSTANT(0);
            USE_CONSTANT(1);
            USE_CONSTANT(129);
            USE_CONSTANT(1024);
            USE_CONSTANT(1025);
            USE_CONSTANT(8191);
            USE_CONSTANT(8192);
            USE_CONSTANT(8193);
        }
        ledger_settle(&ledger);
    }
}

static void resize_one(Ledger *ledger, MemoryContext context, size_t size) {
    Chunk *chunk =
        &ledger->chunks[random_below(2) ? ledger->count - 1 : random_below(ledger->count)];
    *chunk = resized_chunk(*chunk, repalloc(chunk->start, size), size);
    check_owner(*chunk, context);
}

/* Live chunks rise and fall, so that freelists grow long, blocks empty, and both are used again. */
static void churn(MemoryContext context) {
    MemoryContextKind kind = MemoryContextGetKind(context);
    MemoryCursor cursor = MemoryCursorOpen(context);
    Ledger freeable = {0};
    Ledger kept = {0};
    size_t steps = rounds(12000);
    for (size_t step = 0; step < steps; step++) {
        bool rising = step * 4 / steps % 2 == 0;
        size_t size = random_size(kind);
        size_t choice = random_below(100);
        if (choice < 2)
            add_nofree(&kept, context, size);
        else if (choice < 4)
            ledger_add(&kept, MemoryCursorAlloc(&cursor, size), size);
        else if (choice < 8)
            ledger_add(&freeable, MemoryContextMalloc(context, size), size);
        else if (choice < (rising ? 70 : 20) || freeable.count == 0 || kind == MCXT_KIND_BUMP)
            add_freeable(&freeable, context, size);
        else if (choice < 90)
            free_one(&freeable, context);
        else
            resize_one(&freeable, context, size);
    }
    MemoryContextCheck(context);
    ledger_settle(&freeable);
    ledger_settle(&kept);
}

TEST(churn_across_resets) {
    FOR_EACH_KIND(kind) {
        MemoryContext context = new_context(kind);
        churn(context);
        MemoryContextReset(context);
        churn(context);
        MemoryContextResetOnly(context);
        churn(context);
        MemoryContextResetChildren(CurrentMemoryContext);
        churn(context);
        MemoryContextDelete(context);
    }
}

TEST(churn_in_blocks_of_other_sizes) {
    MemoryContext parent = CurrentMemoryContext;
    churn(AllocSetContextCreate(parent, "small", ALLOCSET_SMALL_SIZES));
    churn(AllocSetContextCreate(parent, "start small", ALLOCSET_START_SMALL_SIZES));
    churn(AllocSetContextCreate(parent, "least", 0, KB, KB));
    churn(AllocSetContextCreate(parent, "most", 9 * MB, 16 * MB, 1024 * MB));
    churn(GenerationContextCreate(parent, "small", ALLOCSET_SMALL_SIZES));
    churn(BumpContextCreate(parent, "small", ALLOCSET_SMALL_SIZES));
    churn(SlabContextCreate(parent, "one chunk", SLAB_CHUNK + 104, SLAB_CHUNK));
    churn(SlabContextCreate(parent, "large", SLAB_LARGE_BLOCK_SIZE, SLAB_CHUNK));
}

/* Whatever the library does with freed memory, the inline path must not still find it. */
TEST(sizes_change_in_phases_and_a_few_chunks_survive) {
    static const size_t sizes[] = {120, 640, 24, 1024, 8, 2000, 120};
    for (MemoryContextKind kind = MCXT_KIND_ALLOCSET; kind <= MCXT_KIND_GENERATION; kind++) {
        MemoryContext context = new_context(kind);
        Ledger ledger = {0};
        for (size_t phase = 0; phase < LENGTH(sizes); phase++) {
            for (size_t bytes = 0; bytes < rounds(2 * MB); bytes += sizes[phase] + 32)
                ledger_add(&ledger, MemoryContextAlloc(context, sizes[phase]), sizes[phase]);
            while (ledger.count > 20 * phase)
                free_one(&ledger, context);
            MemoryContextTrimCache();
        }
        ledger_settle(&ledger);
    }
}

TEST(freed_chunks_are_used_again) {
    for (MemoryContextKind kind = MCXT_KIND_ALLOCSET; kind <= MCXT_KIND_SLAB; kind++) {
        MCXT_SCOPED_SWITCH(new_context(kind));
        MemoryContextSetLimit(CurrentMemoryContext, MB);
        for (size_t round = 0; round < rounds(8 * MB / SLAB_CHUNK); round++)
            pfree(filled_chunk(palloc(SLAB_CHUNK), SLAB_CHUNK).start);
    }
}

/* The library may tell that a context is untouched only from what the inline path changes. */
TEST(a_reset_follows_inline_calls_alone) {
    FOR_EACH_KIND(kind) {
        MemoryContext context = new_context(kind);
        MemoryContextSetLimit(context, MB);
        for (size_t round = 0; round < rounds(20000); round++) {
            assert_true(MemoryContextIsEmpty(context));
            Chunk chunk = filled_chunk(allocate(round % ALL_WAYS, context, SLAB_CHUNK), SLAB_CHUNK);
            assert_false(MemoryContextIsEmpty(context));
            check_chunk(chunk);
            MemoryContextReset(context);
        }
    }
}

TEST(contexts_come_and_go) {
    for (size_t round = 0; round < rounds(2000); round++) {
        MemoryContextKind kind = (MemoryContextKind)random_below(4);
        MemoryContext context = new_context(kind);
        Ledger ledger = {0};
        for (size_t count = random_below(40); count > 0; count--)
            add_freeable(&ledger, context, random_size(kind));
        while (kind != MCXT_KIND_BUMP && ledger.count > 10)
            free_one(&ledger, context);
        ledger_settle(&ledger);
        MemoryContextDelete(context);
    }
}

TEST(nofree_mode_is_turned_on_and_off) {
    for (MemoryContextKind kind = MCXT_KIND_ALLOCSET; kind <= MCXT_KIND_SLAB; kind++) {
        MemoryContext context = new_context(kind);
        Ledger freeable = {0};
        Ledger kept = {0};
        for (size_t round = 0; round < rounds(1000); round++) {
            add_freeable(&freeable, context, random_size(kind));
            add_freeable(&freeable, context, random_size(kind));
            assert_false(MemoryContextSetNoFree(context, true));
            free_one(&freeable, context);
            add_freeable(&kept, context, random_size(kind));
            assert_true(MemoryContextSetNoFree(context, false));
        }
        ledger_settle(&freeable);
        ledger_settle(&kept);
    }
}

TEST(alignment_is_given_and_kept) {
    for (MemoryContextKind kind = MCXT_KIND_ALLOCSET; kind <= MCXT_KIND_GENERATION; kind++) {
        MCXT_SCOPED_SWITCH(new_context(kind));
        Ledger ledger = {0};
        for (size_t round = 0; round < rounds(1000); round++) {
            size_t alignment = (size_t)1 << random_below(15);
            size_t size = random_size(kind);
            void *start = round % 2
                              ? zeroed(palloc_aligned(size, alignment, MCXT_ALLOC_ZERO), size)
                              : MemoryContextAllocAligned(CurrentMemoryContext, size, alignment, 0);
            ASSERT_ALIGNED(start, alignment);
            ledger_add(&ledger, start, size);
            Chunk *chunk = &ledger.chunks[ledger.count - 1];
            size = random_size(kind);
            *chunk = resized_chunk(*chunk, repalloc(start, size), size);
            ASSERT_ALIGNED(chunk->start, alignment);
            add_freeable(&ledger, CurrentMemoryContext, size);
            free_one(&ledger, CurrentMemoryContext);
        }
        ledger_settle(&ledger);
    }
}

TEST(typed_forms) {
    typedef struct Line {
        _Alignas(64) char bytes[64];
    } Line;
    Ledger ledger = {0};
    ledger_add(&ledger, palloc_object(double), sizeof(double));
    ledger_add(&ledger, zeroed(palloc0_array(int, 9), 9 * sizeof(int)), 9 * sizeof(int));
    Line *lines = zeroed(palloc0_object(Line), sizeof(Line));
    ASSERT_ALIGNED(lines, 64);
    Chunk chunk = filled_chunk(lines, sizeof(Line));
    lines = repalloc0_array(lines, Line, 1, 5);
    ASSERT_ALIGNED(zeroed(lines + 1, 4 * sizeof(Line)), 64);
    lines = repalloc_array(lines, Line, 50);
    ASSERT_ALIGNED(resized_chunk(chunk, lines, 50 * sizeof(Line)).start, 64);
    ledger_settle(&ledger);
}

TEST(inline_chunks_are_resized_in_every_way) {
    for (size_t round = 0; round < rounds(2000); round++) {
        size_t old_size = random_size(MCXT_KIND_ALLOCSET);
        size_t size = old_size + random_size(MCXT_KIND_ALLOCSET);
        Chunk chunk = filled_chunk(palloc(old_size), old_size);
        char *start = repalloc0(chunk.start, old_size, size);
        zeroed(start + old_size, size - old_size);
        chunk = resized_chunk(chunk, start, size);
        chunk = resized_chunk(chunk, repalloc_huge(chunk.start, old_size), old_size);
        size_t usable = GetMemoryChunkUsableSize(chunk.start);
        start = repalloc_extended(chunk.start, usable + size, MCXT_ALLOC_ZERO);
        chunk = resized_chunk(chunk, (char *)zeroed(start + usable, size) - usable, usable + size);
        chunk = resized_chunk(chunk, repalloc_aligned(chunk.start, size, 256, 0), size);
        ASSERT_ALIGNED(chunk.start, 256);
        resized_chunk(chunk, repalloc_extended(chunk.start, 40, MCXT_ALLOC_NOFREE), 40);
    }
}

TEST(a_chunk_grows_to_megabytes_and_shrinks) {
    Chunk chunk = filled_chunk(palloc(1), 1);
    for (size_t size = 3; size < rounds(20 * MB); size *= 3)
        chunk = resized_chunk(chunk, repalloc(chunk.start, size), size);
    for (size_t size = chunk.size; size > 0; size /= 5)
        chunk = resized_chunk(chunk, repalloc(chunk.start, size / 5), size / 5);
    pfree(chunk.start);
    pfree(NULL);
}

TEST(all_the_usable_size_may_be_written) {
    Ledger ledger = {0};
    for (size_t size = 0; size <= 1100; size++) {
        void *start = palloc(size);
        ledger_add(&ledger, start, GetMemoryChunkUsableSize(start));
    }
    ledger_settle(&ledger);
    assert_int_equal(GetMemoryChunkUsableSize(NULL), 0);
}

TEST(the_malloc_face_aligns_to_16_among_inline_chunks) {
    MemoryContext context = CurrentMemoryContext;
    Ledger ledger = {0};
    for (size_t round = 0; round < rounds(4000); round++) {
        size_t size = random_size(MCXT_KIND_ALLOCSET);
        pfree(palloc(size));
        Chunk chunk = filled_chunk(zeroed(MemoryContextCalloc(context, size, 1), size), size);
        ASSERT_ALIGNED(chunk.start, 16);
        size = random_size(MCXT_KIND_ALLOCSET);
        chunk = resized_chunk(chunk, MemoryContextRealloc(context, chunk.start, size), size);
        ASSERT_ALIGNED(chunk.start, 16);
        ledger_add(&ledger, chunk.start, size);
        ledger_add(&ledger, palloc(size), size);
        free_one(&ledger, context);
    }
    ledger_settle(&ledger);
}

static size_t format_into(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t result = pvsnprintf(buffer, size, format, arguments);
    va_end(arguments);
    return result;
}

TEST(strings) {
    MCXT_SCOPED_SWITCH(new_context(MCXT_KIND_BUMP));
    assert_string_equal(pstrdup("one"), "one");
    assert_string_equal(pnstrdup("two three", 3), "two");
    assert_string_equal(pchomp("three\n\n"), "three");
    assert_string_equal(psprintf("%s %d", "four", 4), "four 4");
    assert_string_equal(MemoryContextStrdup(TopMemoryContext, "five"), "five");
    char buffer[4];
    assert_int_equal(format_into(buffer, sizeof buffer, "%d", 123456), 7);
    assert_int_equal(format_into(buffer, sizeof buffer, "%d", 123), 3);
    assert_string_equal(buffer, "123");
}
