/* Runs the registered tests, or those that the argument matches, as in 'cursor*'. */
#include "harness.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_TESTS = 256, PATTERNS = 4093, PATTERN_SIZE = 16384 };

static struct CMUnitTest tests[MAX_TESTS];
static void (*bodies[MAX_TESTS])(void);
static size_t test_count;

/* Each pattern starts at another place in these bytes. None is 0, so that zeroing shows. */
static char pattern_bytes[PATTERNS + PATTERN_SIZE];
static _Thread_local uint64_t random_state;

bool variant_is(const char *variant) { return strcmp(mcxt_variant(), variant) == 0; }

size_t rounds(size_t usual) { return variant_is("valgrind") ? usual / 20 : usual; }

size_t random_below(size_t bound) {
    random_state = random_state * UINT64_C(6364136223846793005) + 1;
    return (size_t)(random_state >> 33) % bound;
}

MemoryContext new_context(MemoryContextKind kind) {
    MemoryContext parent = CurrentMemoryContext;
    switch (kind) {
    case MCXT_KIND_GENERATION:
        return GenerationContextCreate(parent, "generation", ALLOCSET_DEFAULT_SIZES);
    case MCXT_KIND_SLAB:
        return SlabContextCreate(parent, "slab", SLAB_DEFAULT_BLOCK_SIZE, SLAB_CHUNK);
    case MCXT_KIND_BUMP:
        return BumpContextCreate(parent, "bump", ALLOCSET_DEFAULT_SIZES);
    default:
        return AllocSetContextCreate(parent, "allocset", ALLOCSET_DEFAULT_SIZES);
    }
}

size_t random_size(MemoryContextKind kind) {
    static const size_t bounds[] = {17, 65, 65, 129, 129, 257, 1100, 9001};
    if (kind == MCXT_KIND_SLAB)
        return SLAB_CHUNK;
    return random_below(bounds[random_below(LENGTH(bounds))]);
}

void *at_page_end(size_t size) {
    static char *page_end;
    if (page_end == NULL) {
        size_t page = (size_t)sysconf(_SC_PAGESIZE);
        char *pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_int_equal(mprotect(pages, page, PROT_READ | PROT_WRITE), 0);
        page_end = pages + page;
    }
    return memset(page_end - size, 0xff, size);
}

bool is_filled(const void *start, size_t size, int byte) {
    const unsigned char *bytes = start;
    return size == 0 || (bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

Chunk filled_chunk(void *start, size_t size) {
    Chunk chunk = {start, size, random_below(PATTERNS)};
    assert_non_null(start);
    if ((uintptr_t)start % (size < BLCKSZ ? 8 : ALIGNOF_BUFFER) != 0)
        fail_msg("a chunk of %zu bytes is at %p", size, start);
    for (size_t at = 0; at < size; at += PATTERN_SIZE)
        memcpy(chunk.start + at, pattern_bytes + chunk.pattern, smaller(size - at, PATTERN_SIZE));
    return chunk;
}

void check_chunk(Chunk chunk) {
    for (size_t at = 0; at < chunk.size; at += PATTERN_SIZE) {
        size_t length = smaller(chunk.size - at, PATTERN_SIZE);
        if (memcmp(chunk.start + at, pattern_bytes + chunk.pattern, length) != 0)
            fail_msg("the %zu bytes at %p have changed", chunk.size, (void *)chunk.start);
    }
}

Chunk resized_chunk(Chunk old, void *start, size_t size) {
    check_chunk((Chunk){start, smaller(old.size, size), old.pattern});
    return filled_chunk(start, size);
}

void ledger_add(Ledger *ledger, void *start, size_t size) {
    if (ledger->count == ledger->capacity) {
        ledger->capacity = 2 * ledger->capacity + 64;
        Chunk *chunks = realloc(ledger->chunks, ledger->capacity * sizeof *chunks);
        if (chunks == NULL)
            abort();
        ledger->chunks = chunks;
    }
    ledger->chunks[ledger->count++] = filled_chunk(start, size);
}

Chunk ledger_take(Ledger *ledger) {
    Chunk *place = &ledger->chunks[random_below(ledger->count)];
    Chunk chunk = *place;
    *place = ledger->chunks[--ledger->count];
    check_chunk(chunk);
    return chunk;
}

static int by_address(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const Chunk *)left)->start;
    uintptr_t b = (uintptr_t)((const Chunk *)right)->start;
    return (a > b) - (a < b);
}

void ledger_settle(Ledger *ledger) {
    uintptr_t end = 0;
    if (ledger->count > 0)
        qsort(ledger->chunks, ledger->count, sizeof(Chunk), by_address);
    for (size_t i = 0; i < ledger->count; i++) {
        Chunk chunk = ledger->chunks[i];
        if ((uintptr_t)chunk.start < end)
            fail_msg("the %zu bytes at %p overlap another chunk", chunk.size, (void *)chunk.start);
        /* Even a chunk of no bytes has an address of its own. */
        end = (uintptr_t)chunk.start + (chunk.size > 0 ? chunk.size : 1);
        check_chunk(chunk);
    }
    free(ledger->chunks);
    *ledger = (Ledger){0};
}

static void fail_on_error(int code, const char *message) {
    fail_msg("uncaught error %d: %s", code, message);
}

static void run_in_fixture(void **state) {
    void (**body)(void) = *state;
    random_state = 0;
    mcxt_set_error_handler(fail_on_error);
    FlushErrorState();
    MemoryContextSwitchTo(AllocSetContextCreate(TopMemoryContext, "test", ALLOCSET_DEFAULT_SIZES));
    (*body)();
    MemoryContextSwitchTo(TopMemoryContext);
    MemoryContextCheck(TopMemoryContext);
    MemoryContextReset(TopMemoryContext);
}

void register_test(const char *name, void (*body)(void)) {
    if (test_count == MAX_TESTS) {
        (void)fputs("too many tests: raise MAX_TESTS\n", stderr);
        abort();
    }
    bodies[test_count] = body;
    tests[test_count] = (struct CMUnitTest){
        .name = name, .test_func = run_in_fixture, .initial_state = &bodies[test_count]};
    test_count++;
}

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof pattern_bytes; i++)
        pattern_bytes[i] = (char)(1 + random_below(255));
    /* A small quarantine lets memory come round again, and keeps each audit short. */
    MemoryContextSetQuarantine(256 * KB);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failed = _cmocka_run_group_tests("compat", tests, test_count, NULL, NULL);
    printf("header %s, variant %s\n", MCXT_VERSION, mcxt_variant());
    return failed != 0;
}
