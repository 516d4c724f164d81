/* Guarded chunks in a correct program, and in the library's own checks. faults_test.py has the
 * rest. */
#include "totals.h"

#if !MCXT_HAS_TOOL

static MemoryContext create_guarded(MemoryContextKind kind) {
    sample_at(0, 1);
    return create_fresh(kind);
}

KIND_TEST(one_in_n_is_guarded_whatever_its_size, ANY_SIZE_KINDS) {
    static const size_t sizes[] = {1, 48, 1000, 20000};
    sample_at(0, 100);
    MemoryContext context = create_fresh(kind);
    for (size_t at = 0; at < LENGTH(sizes); at++) {
        size_t guarded = 0;
        for (size_t i = 0; i < 40000; i++) {
            void *chunk = MemoryContextAlloc(context, sizes[at]);
            guarded += is_guarded(chunk);
            if (kind != MCXT_KIND_BUMP && i % 2 == 0)
                pfree(chunk);
            if (i % 100 == 0)
                MemoryContextReset(context);
        }
        assert_in_range(guarded, 320, 480);
    }
}

KIND_TEST(a_guarded_chunk_is_aligned_zeroed_and_known, ANY_SIZE_KINDS) {
    MemoryContext context = create_guarded(kind);
    for (size_t size = 0; size <= MCXT_LARGEST_GUARDED; size += size / 2 + 1) {
        for (size_t alignment = 8; alignment <= 4096; alignment *= 8) {
            char *chunk = MemoryContextAllocAligned(context, size, alignment, MCXT_ALLOC_ZERO);
            assert_true(is_guarded(chunk) && is_zero(chunk, size));
            ASSERT_ALIGNED(chunk, mcxt_effective_alignment(size, alignment));
            fill(chunk, size, 1);
            assert_ptr_equal(GetPointerContext(chunk + mcxt_max(size, 1) - 1), context);
            if (kind == MCXT_KIND_BUMP)
                continue;
            assert_ptr_equal(GetMemoryChunkContext(chunk), context);
            assert_int_equal(GetMemoryChunkUsableSize(chunk), size);
            assert_ptr_equal(repalloc(chunk, size), chunk);
            assert_true(is_filled(repalloc(chunk, size + alignment), size, 1));
        }
        MemoryContextReset(context);
    }
}

/* Sums up all that a program can learn, apart from addresses, as it runs against a limit. */
static uint64_t run_under_a_limit(MemoryContextKind kind) {
    MemoryContext context = create_from(FROM_MALLOC, kind, 0);
    MemoryContextSetLimit(context, 200 * KB);
    struct {
        char *chunk;
        size_t size;
    } slots[600] = {{0}};
    uint64_t state = 1;
    uint64_t seen = 0;
    size_t refusals = 0;
    for (size_t step = 1; step <= 20000; step++) {
        size_t at = next_random(&state) % LENGTH(slots);
        size_t size = kind == MCXT_KIND_SLAB ? CHUNK : next_random(&state) % (at % 8 ? 200 : 12000);
        char *old = kind != MCXT_KIND_BUMP ? slots[at].chunk : NULL;
        assert_true(is_filled(slots[at].chunk, slots[at].size, at));
        if (old != NULL && step % 3 != 0) {
            seen = mcxt_scramble(seen + GetMemoryChunkSpace(old));
            pfree(old);
            old = slots[at].chunk = NULL;
            slots[at].size = 0;
        }
        char *chunk = old != NULL ? repalloc_extended(old, size, MCXT_ALLOC_NO_OOM)
                                  : MemoryContextAllocExtended(context, size, MCXT_ALLOC_NO_OOM);
        refusals += chunk == NULL;
        if (chunk != NULL)
            slots[at].chunk = fill(chunk, slots[at].size = size, at);
        seen = mcxt_scramble(seen + held(context) + (chunk == NULL));
        if (step % 64 == 0)
            seen += consumed(context).freespace + MemoryContextIsEmpty(context);
        if (step % 5000 == 0) {
            MemoryContextReset(context);
            memset(slots, 0, sizeof slots);
        }
    }
    assert_true(refusals > 0 || kind == MCXT_KIND_SLAB);
    MemoryContextDelete(context);
    return seen;
}

static MemoryContextKind compared_kind;

static void print_what_is_seen(void) {
    (void)fprintf(stderr, "seen %llx", (unsigned long long)run_under_a_limit(compared_kind));
}

/* An AllocSet's choices depend on where its blocks lie, and malloc gives two children the same. */
KIND_TEST(a_correct_program_sees_no_difference, ALL_KINDS) {
    compared_kind = kind;
    MemoryContextSetQuarantine(0);
    sample_at(4 * KB, 20);
    Outcome guarded = run_in_child(print_what_is_seen);
    sample_at(0, 0);
    Outcome plain = run_in_child(print_what_is_seen);
    assert_memory_equal(plain.errors, "seen ", 5);
    assert_string_equal(guarded.errors, plain.errors);
}

KIND_TEST(a_bad_pointer_is_refused_with_its_story, FREEING_KINDS) {
    MemoryContext context = create_guarded(kind);
    char *chunk = MemoryContextAlloc(context, CHUNK);
    char *nofree = MemoryContextAllocExtended(context, CHUNK, MCXT_ALLOC_NOFREE);
    char *reset = MemoryContextAlloc(context, CHUNK);
    assert_true(is_guarded(chunk) && is_guarded(nofree) && is_guarded(reset));
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "interior", pfree(chunk + 8));
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "nofree", pfree(nofree));
    /* A stale pointer may be to where the twin now is. */
    char *twin = mcxt_guard_at(chunk)->sample->chunk.pointer;
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "already freed", pfree(twin));
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "already freed", ignore(repalloc(twin, CHUNK)));
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "already freed", GetMemoryChunkContext(twin));
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "already freed", GetMemoryChunkSpace(twin));
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "already freed", GetMemoryChunkUsableSize(twin));
    pfree(chunk);
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "detected double pfree in fresh", pfree(chunk));
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "already freed", ignore(repalloc(chunk + 8, CHUNK)));
    MemoryContextReset(context);
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, "reset", pfree(reset));
    assert_null(GetPointerContext(reset));
}

/* Each level of the recursion gives the innermost frames another shape. */
__attribute__((noinline)) static size_t leak_from_sites(MemoryContext context, unsigned site) {
    static volatile size_t guarded;
    if (site == 1)
        return is_guarded(MemoryContextAlloc(context, CHUNK));
    if (site % 4 == 0)
        guarded = leak_from_sites(context, site / 4);
    else if (site % 4 == 1)
        guarded = 2 * leak_from_sites(context, site / 4) / 2 + site - site;
    else if (site % 4 == 2)
        guarded = leak_from_sites(context, site / 4) != 0;
    else
        guarded = leak_from_sites(context, site / 4) & 1;
    return guarded;
}

TEST(long_lived_chunks_do_not_starve_the_pool) {
    MemoryContext cache = create_guarded(MCXT_KIND_ALLOCSET);
    MemoryContext request = create_fresh(MCXT_KIND_ALLOCSET);
    size_t held_by_cache = 0;
    for (int i = 0; i < 2000; i++)
        held_by_cache += is_guarded(MemoryContextAlloc(cache, CHUNK));
    assert_int_equal(held_by_cache, 128);
    for (int i = 0; i < 1000; i++) {
        void *brief = MemoryContextAlloc(cache, 8);
        assert_true(is_guarded(brief));
        pfree(brief);
    }
    for (unsigned site = 1024; site < 2048; site++)
        held_by_cache += leak_from_sites(cache, site);
    assert_in_range(held_by_cache, 129, 320);
    for (int i = 0; i < 1000; i++) {
        assert_true(is_guarded(MemoryContextAlloc(request, CHUNK)));
        MemoryContextReset(request);
    }
}

TEST(a_released_chunk_stays_closed_for_long) {
    MemoryContext context = create_guarded(MCXT_KIND_ALLOCSET);
    void *first = MemoryContextAlloc(context, CHUNK);
    pfree(first);
    for (size_t i = 1; i < MCXT_GUARD_SLOTS; i++) {
        void *chunk = MemoryContextAlloc(context, CHUNK);
        assert_ptr_not_equal(mcxt_guard_at(chunk), mcxt_guard_at(first));
        pfree(chunk);
    }
}

TEST(memory_that_the_program_supplies_is_never_left) {
    sample_at(0, 1);
    FOR_EACH_SUPPLY(supply) {
        MemoryContext context = create_from(supply, MCXT_KIND_ALLOCSET, 16 * KB);
        void *chunk = MemoryContextAlloc(context, CHUNK);
        assert_int_equal(is_guarded(chunk), supply == FROM_HEAP || supply == FROM_MALLOC);
        assert_ptr_equal(GetMemoryChunkContext(chunk), context);
        pfree(chunk);
        MemoryContextDelete(context);
    }
}

static void count_call(void *calls) { ++*(int *)calls; }

static void assert_rewind_ends_callback(MemoryContext context) {
    MemoryContextMark mark = MemoryContextSetMark(context);
    int calls = 0;
    MemoryContextCallback *callback = MemoryContextAllocZero(context, sizeof *callback);
    assert_non_null(mcxt_guard_at(callback));
    callback->func = count_call;
    callback->arg = &calls;
    MemoryContextRegisterResetCallback(context, callback);
    MemoryContextSetIdentifier(context, MemoryContextStrdup(context, "attempt"));
    MemoryContextRewind(context, &mark);
    assert_int_equal(calls, 1);
    assert_null(MemoryContextGetIdentifier(context));
}

TEST(a_rewind_knows_a_guarded_callback_and_identifier) {
    assert_rewind_ends_callback(create_guarded(MCXT_KIND_BUMP));
    /* Here it is the buffer that is guarded, as a chunk of another context. */
    assert_rewind_ends_callback(create_from(FROM_BUFFER, MCXT_KIND_BUMP, 16 * KB));
}

#else

TEST(under_a_tool_nothing_is_guarded) {
    sample_at(0, 1);
    assert_false(is_guarded(palloc(CHUNK)));
}

#endif
