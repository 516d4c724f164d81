/* When the library calls malloc, seen by replacing malloc for the whole process. Needs glibc. */
#include "mcxt/test/support.h"

#include <stdatomic.h>
#include <stdlib.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static _Thread_local volatile size_t requests;
static _Thread_local volatile bool refusing;
static atomic_long live_blocks;

static bool admit(void) {
    requests++;
    return !refusing;
}

static void *count_block(void *block) {
    live_blocks += block != NULL;
    return block;
}

void *malloc(size_t size) { return admit() ? count_block(__libc_malloc(size)) : NULL; }

void *calloc(size_t count, size_t size) {
    return admit() ? count_block(__libc_calloc(count, size)) : NULL;
}

void *aligned_alloc(size_t alignment, size_t size) {
    return admit() ? count_block(__libc_memalign(alignment, size)) : NULL;
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    *block = aligned_alloc(alignment, size);
    return *block == NULL;
}

void *realloc(void *block, size_t size) {
    if (block == NULL)
        return malloc(size);
    return admit() ? __libc_realloc(block, size) : NULL;
}

void free(void *block) {
    live_blocks -= block != NULL;
    __libc_free(block);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static void do_nothing(void *arg) { (void)arg; }

static void use_every_feature(void) {
    for (int kind = 0; kind < 4; kind++) {
        MemoryContext context = create((MemoryContextKind)kind);
        MemoryContextCallback callback = {do_nothing, NULL, NULL};
        MemoryContextRegisterResetCallback(context, &callback);
        MemoryContextSetLimit(context, 200 * KB);
        MemoryContextAllocAligned(context, CHUNK, 4096, 0);
        MemoryCursor cursor = MemoryCursorOpen(context);
        ATTEMPT(pfree(MemoryCursorAlloc(&cursor, CHUNK)));
        exhaust(context);
        ASSERT_OUT_OF_MEMORY(MemoryContextAlloc(context, CHUNK));
        MemoryContextCheck(context);
        MemoryContextReset(context);
        MemoryContextDelete(context);
    }
    pfree(repalloc(psprintf("%s %20000d", "text", 1), 100000));
    ASSERT_OUT_OF_MEMORY(palloc(2 * MB));
}

static void *count_requests(void *buffer) {
    size_t before = requests;
    MemoryContextOptions options = {.buffer = buffer, .buffer_size = MB};
    if (buffer != NULL)
        assert_true(MemoryContextInitExtended(&options));
    MemoryContextSetLimit(TopMemoryContext, 2 * MB);
    use_every_feature();
    return (void *)(requests - before);
}

TEST(a_thread_on_a_buffer_never_calls_malloc) {
    static char buffer[MB];
    MemoryContextSetDefaultSource(MCXT_SOURCE_MALLOC);
    assert_null(run_in_thread(count_requests, buffer));
}

TEST(a_thread_calls_malloc_only_if_that_is_its_source) {
    MemoryContextSetDefaultSource(MCXT_SOURCE_HEAP);
    assert_null(run_in_thread(count_requests, NULL));
    MemoryContextSetDefaultSource(MCXT_SOURCE_MALLOC);
    assert_non_null(run_in_thread(count_requests, NULL));
}

static void *count_requests_without_a_top(void *buffer) {
    size_t before = requests;
    MemoryContextOptions options = {.buffer = buffer, .buffer_size = MB};
    MemoryContext root = MemoryContextTryCreate(NULL, "detached", &options);
    exhaust(create_under(root, "child"));
    ASSERT_OUT_OF_MEMORY(MemoryContextAlloc(root, MB));
    MemoryContextDelete(root);
    return (void *)(requests - before);
}

TEST(a_detached_tree_on_a_buffer_never_calls_malloc) {
    MemoryContextSetDefaultSource(MCXT_SOURCE_MALLOC);
    assert_null(run_in_thread(count_requests_without_a_top, palloc(MB)));
}

KIND_TEST(blocks_from_malloc_go_straight_back, ALL_KINDS) {
    MemoryContextSetQuarantine(0);
    long before = live_blocks;
    MemoryContext context = create_from(FROM_MALLOC, kind, 0);
    grow_to(context, MB);
    assert_true(live_blocks > before + 4);
    MemoryContextDelete(context);
    assert_int_equal(live_blocks, before);
}

static void *allocate_and_exit(void *arg) {
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    grow_to(context, 20 * KB);
    MemoryContextReset(context);
    return palloc(20000) != NULL ? arg : NULL;
}

static void *only_delete(void *context) {
    MemoryContextDelete(context);
    return NULL;
}

TEST(short_threads_give_every_block_back) {
    MemoryContextSetQuarantine(0);
    MemoryContextSetDefaultSource(MCXT_SOURCE_MALLOC);
    run_in_thread(allocate_and_exit, NULL); /* libc keeps the first thread's stack and tables */
    long before = live_blocks;
    for (size_t i = 0; i < scaled(5000); i++) {
        if (i % 10 == 0)
            run_in_thread(only_delete, create_under(NULL, "handed over"));
        run_in_thread(allocate_and_exit, NULL);
    }
    assert_int_equal(live_blocks, before);
}

static void *start_without_memory(void *arg) {
    refusing = true;
    void *chunk = palloc_extended(8, MCXT_ALLOC_NO_OOM);
    void *aligned = palloc_aligned(8, 64, MCXT_ALLOC_NO_OOM);
    MemoryContext context = MemoryContextTryCreate(NULL, "refused", NULL);
    bool started = MemoryContextInitExtended(NULL);
    ATTEMPT(palloc(8));
    refusing = false;
    assert_true(chunk == NULL && aligned == NULL && context == NULL && !started);
    assert_int_equal(mcxt_error_code(), MCXT_ERROR_OUT_OF_MEMORY);
    assert_usable(CurrentMemoryContext);
    return arg;
}

TEST(a_thread_can_start_when_malloc_fails) {
    MemoryContextSetDefaultSource(MCXT_SOURCE_MALLOC);
    assert_non_null(run_in_thread(start_without_memory, "done"));
}
