/* MemoryContextOptions, and contexts in memory that the program supplies. */
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"

/* Allocates, frees and resizes about this many bytes, in chunks that must lie from low to high. */
static void work_between(MemoryContext context, size_t bytes, uintptr_t low, uintptr_t high) {
    MemoryContextKind kind = MemoryContextGetKind(context);
    Ledger ledger = {0};
    for (size_t done = 0, count = 0; done < bytes; count++) {
        size_t size = random_size(kind);
        void *start =
            count % 8 ? MemoryContextAlloc(context, size) : MemoryContextMalloc(context, size);
        assert_in_range(start, low, high - size);
        ledger_add(&ledger, start, size);
        done += size + 64;
        if (kind != MCXT_KIND_BUMP && count % 3 == 0) {
            Chunk chunk = ledger_take(&ledger);
            assert_ptr_equal(GetMemoryChunkContext(chunk.start), context);
            chunk = resized_chunk(chunk, repalloc(chunk.start, size), size);
            assert_in_range(chunk.start, low, high - size);
            pfree(chunk.start);
        }
    }
    MemoryContextCheck(context);
    ledger_settle(&ledger);
}

static void work(MemoryContext context, size_t bytes) {
    work_between(context, bytes, 1, UINTPTR_MAX);
}

static void work_in_buffer(MemoryContext context, char *buffer, size_t size) {
    work_between(context, size / 16, (uintptr_t)buffer, (uintptr_t)buffer + size);
}

static MemoryContextOptions options_for(MemoryContextKind kind) {
    return (MemoryContextOptions){.kind = kind,
                                  .chunk_size = kind == MCXT_KIND_SLAB ? SLAB_CHUNK : 0};
}

static MemoryContext in_buffer(MemoryContextKind kind, void *buffer, size_t size) {
    MemoryContextOptions options = options_for(kind);
    options.buffer = buffer;
    options.buffer_size = size;
    return MemoryContextCreateExtended(NULL, "in a buffer", &options);
}

TEST(the_options_have_not_grown_and_their_padding_means_nothing) {
    FOR_EACH_KIND(kind) {
        MemoryContextOptions *options = at_page_end(sizeof *options);
        options->kind = kind;
        options->min_context_size = kind == MCXT_KIND_SLAB ? 0 : 64 * KB;
        options->init_block_size = 2 * KB;
        options->max_block_size = kind == MCXT_KIND_SLAB ? 0 : 128 * KB;
        options->chunk_size = options_for(kind).chunk_size;
        options->source = NULL;
        options->buffer = NULL;
        options->buffer_size = 0;
        MemoryContext context = MemoryContextTryCreate(CurrentMemoryContext, "options", options);
        assert_non_null(context);
        at_page_end(sizeof *options);
        assert_int_equal(MemoryContextGetKind(context), kind);
        work(context, 300 * KB);
    }
    MemoryContext plain = MemoryContextCreateExtended(CurrentMemoryContext, "defaults", NULL);
    assert_int_equal(MemoryContextGetKind(plain), MCXT_KIND_ALLOCSET);
}

TEST(bad_options_are_refused) {
    static const MemoryContextOptions bad[] = {
        {.kind = (MemoryContextKind)99},
        {.kind = MCXT_KIND_SLAB},
        {.init_block_size = 64 * KB, .max_block_size = 2 * KB},
    };
    for (size_t i = 0; i < LENGTH(bad); i++) {
        FlushErrorState();
        assert_null(MemoryContextTryCreate(CurrentMemoryContext, "bad", &bad[i]));
        assert_int_equal(mcxt_error_code(), MCXT_ERROR_INVALID_ARGUMENT);
        ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT,
                      MemoryContextCreateExtended(CurrentMemoryContext, "bad", &bad[i]));
    }
}

/* A source that checks what it is told. Its blocks are dirty, and aligned to 16 but not to 32. */
typedef struct Pool {
    size_t blocks;
    size_t bytes;
    bool refuses;
} Pool;

enum { POOL_HEADER = 16 };

static void *pool_allocate(void *arg, size_t size) {
    Pool *pool = arg;
    void *header = NULL;
    if (pool->refuses || posix_memalign(&header, 32, POOL_HEADER + size) != 0)
        return NULL;
    pool->blocks++;
    pool->bytes += size;
    *(size_t *)header = size;
    return memset((char *)header + POOL_HEADER, 0xd1, size);
}

static void pool_free(void *arg, void *block, size_t size) {
    Pool *pool = arg;
    void *header = (char *)block - POOL_HEADER;
    assert_int_equal(*(size_t *)header, size);
    pool->blocks--;
    pool->bytes -= size;
    explicit_bzero(block, size);
    free(header);
}

static void *pool_resize(void *arg, void *block, size_t old_size, size_t size) {
    void *moved = pool_allocate(arg, size);
    if (moved != NULL) {
        memcpy(moved, block, old_size < size ? old_size : size);
        pool_free(arg, block, old_size);
    }
    return moved;
}

static MemoryContext on_source(MemoryContextKind kind, MemoryBlockSource source) {
    MemoryBlockSource *last_in_page = at_page_end(sizeof source);
    *last_in_page = source;
    MemoryContextOptions options = options_for(kind);
    options.source = last_in_page;
    MemoryContext context = MemoryContextCreateExtended(NULL, "on a source", &options);
    at_page_end(sizeof source);
    return context;
}

TEST(a_source_serves_a_subtree_and_gets_everything_back) {
    for (int resizes = 0; resizes <= 1; resizes++) {
        FOR_EACH_KIND(kind) {
            Pool pool = {0};
            MemoryContext root =
                on_source(kind, (MemoryBlockSource){pool_allocate, pool_free,
                                                    resizes ? pool_resize : NULL, &pool});
            work(root, rounds(MB));
            MemoryContext child = AllocSetContextCreate(root, "child", ALLOCSET_SMALL_SIZES);
            Chunk chunk = filled_chunk(MemoryContextAlloc(child, 10), 10);
            for (size_t size = 100; size < MB; size *= 3)
                chunk = resized_chunk(chunk, repalloc(chunk.start, size), size);
            assert_true(pool.bytes >= MemoryContextMemAllocated(root, true));

            pool.refuses = true;
            ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, ignore(repalloc(chunk.start, 64 * MB)));
            pool.refuses = false;
            MemoryContextSetParent(child, CurrentMemoryContext);
            MemoryContextDelete(root);
            check_chunk(chunk);
            MemoryContextDelete(child);
            assert_int_equal(pool.blocks, 0);
        }
    }
}

TEST(a_buffer_holds_a_subtree_at_any_alignment_and_then_comes_back) {
    static char memory[512 * KB];
    for (size_t offset = 1; offset <= 16; offset += 5) {
        FOR_EACH_KIND(kind) {
            char *buffer = (char *)memset(memory, 0xd1, sizeof memory) + offset;
            size_t size = sizeof memory - 32;
            MemoryContext root = in_buffer(kind, buffer, size);
            MemoryContext child = GenerationContextCreate(root, "child", ALLOCSET_SMALL_SIZES);
            work_in_buffer(root, buffer, size);
            work_in_buffer(child, buffer, size);
            ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, MemoryContextAlloc(child, size));
            MemoryContextReset(root);
            work_in_buffer(root, buffer, size);
            MemoryContextDelete(root);
            assert_true(is_filled(memory, offset, 0xd1));
            assert_true(is_filled(buffer + size, 32 - offset, 0xd1));
        }
    }
}

TEST(a_buffer_of_four_kilobytes_is_enough) {
    char buffer[4 * KB];
    MemoryContext context = in_buffer(MCXT_KIND_ALLOCSET, buffer, sizeof buffer);
    for (int count = 0; count < 8; count++)
        assert_in_range(MemoryContextAlloc(context, 100), buffer, buffer + sizeof buffer - 100);
    MemoryContextDelete(context);
}

static void *outer_allocate(void *outer, size_t size) { return MemoryContextMalloc(outer, size); }

static void outer_free(void *outer, void *block, size_t size) {
    (void)outer, (void)size;
    pfree(block);
}

/* Each address then lies in two contexts, and a chunk belongs to the inner one. */
TEST(one_context_supplies_the_memory_of_another) {
    MemoryContext outer = CurrentMemoryContext;
    FOR_EACH_KIND(kind) {
        char *buffer = palloc(MB);
        MemoryContext inner = in_buffer(kind, buffer, MB);
        work_in_buffer(inner, buffer, MB);
        assert_ptr_equal(GetMemoryChunkContext(buffer), outer);
        MemoryContextDelete(inner);
        pfree(buffer);

        inner = on_source(kind, (MemoryBlockSource){outer_allocate, outer_free, NULL, outer});
        work(inner, 200 * KB);
        work(outer, 200 * KB);
        MemoryContextDelete(inner);
    }
}

/*
 * In release, a detached tree in a buffer is nothing but bytes of that buffer, so a program may
 * drop it without a delete. The debug variants ask for the delete.
 */
static void skip_unless_release(void) {
    if (!variant_is("release"))
        skip();
}

static void abandon_tree_in(char *buffer, size_t size) {
    MemoryContext root = in_buffer((MemoryContextKind)random_below(4), buffer, size);
    work_in_buffer(root, buffer, size);
    work_in_buffer(AllocSetContextCreate(root, "child", ALLOCSET_SMALL_SIZES), buffer, size);
}

/* Gives the library every cause to look at what it remembers, and to tidy up. */
static void work_elsewhere(void) {
    static _Alignas(64) char foreign[128];
    MemoryContext context = new_context(MCXT_KIND_ALLOCSET);
    work(context, 300 * KB);
    ASSERT_RAISES(MCXT_ERROR_INVALID_POINTER, pfree(foreign + 64));
    MemoryContextDelete(context);
    MemoryContextTrimCache();
    MemoryContextCheck(TopMemoryContext);
}

TEST(abandoned_in_a_static_buffer) {
    skip_unless_release();
    static char memory[512 * KB];
    for (int round = 0; round < 100; round++) {
        /* Buffers start where earlier ones did, inside them, and before them. */
        abandon_tree_in(memory + random_below(8) * 24 * KB, 256 * KB + random_below(64 * KB));
        if (round % 4 == 3) {
            memset(memory, round, sizeof memory);
            work_elsewhere();
            assert_true(is_filled(memory, sizeof memory, round));
        }
    }
}

static __attribute__((noinline)) void abandon_on_the_stack(int depth) {
    char buffer[256 * KB + (size_t)depth * 1000];
    abandon_tree_in(buffer, sizeof buffer);
    if (depth % 2)
        explicit_bzero(buffer, sizeof buffer);
}

TEST(abandoned_in_a_stack_buffer) {
    skip_unless_release();
    for (int round = 0; round < 40; round++) {
        abandon_on_the_stack(round % 7);
        work_elsewhere();
    }
}

/* The library may next get the same addresses from the system, for its own use. */
TEST(abandoned_in_memory_that_is_then_unmapped) {
    skip_unless_release();
    for (size_t size = MB; size <= 16 * MB; size *= 2) {
        char *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_true(buffer != MAP_FAILED);
        abandon_tree_in(buffer, size);
        assert_int_equal(munmap(buffer, size), 0);
        work_elsewhere();
        work(new_context(MCXT_KIND_ALLOCSET), size);
    }
}

TEST(abandoned_in_a_chunk_of_a_context_that_is_then_reset) {
    skip_unless_release();
    for (int round = 0; round < 20; round++) {
        abandon_tree_in(palloc(256 * KB), 256 * KB);
        MemoryContextReset(CurrentMemoryContext);
        work(CurrentMemoryContext, MB);
    }
}

static size_t resident_bytes(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof line, file));
    (void)fclose(file);
    return strtoul(strchr(line, ' '), NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

TEST(abandoned_again_and_again_without_a_leak) {
    skip_unless_release();
    char buffer[16 * KB];
    /* Or a leak could hide in the memory that earlier tests freed. */
    MemoryContextTrimCache();
    malloc_trim(0);
    size_t before = resident_bytes();
    for (int round = 0; round < 300000; round++)
        MemoryContextAlloc(in_buffer(MCXT_KIND_ALLOCSET, buffer + round % 4096, 12 * KB), 100);
    /* Even 16 bytes left behind in each round would show. */
    assert_true(resident_bytes() < before + 4 * MB);
}
