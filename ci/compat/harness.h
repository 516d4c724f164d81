/*
 * What the compatibility tests share. It uses only the API of 0.1, so that it compiles against the
 * header of every release.
 *
 * A test starts in an empty AllocSet under TopMemoryContext. Afterwards that tree is audited and
 * deleted, so a test need only clean up detached contexts and those that use its locals.
 */
#ifndef MCXT_COMPAT_HARNESS_H
#define MCXT_COMPAT_HARNESS_H

#include <mcxt/mcxt.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <cmocka.h>

/* gcc warns of any local that lives across setjmp; those in ASSERT_RAISES never change there. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

void register_test(const char *name, void (*body)(void));

/** Defines a test. */
#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void) { register_test(#name, name); } \
    static void name(void)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define KB ((size_t)1024)
#define MB (KB * KB)

#define ASSERT_ALIGNED(pointer, alignment) assert_int_equal((uintptr_t)(pointer) % (alignment), 0)

/** Asserts that a statement raises an error with this code. */
#define ASSERT_RAISES(code, statement)                                                             \
    do {                                                                                           \
        volatile int raised = MCXT_ERROR_NONE;                                                     \
        PG_TRY(_expected);                                                                         \
        statement;                                                                                 \
        PG_CATCH(_expected);                                                                       \
        raised = mcxt_error_code();                                                                \
        PG_END_TRY(_expected);                                                                     \
        assert_int_equal(raised, code);                                                            \
    } while (0)

/** Discards a result that the compiler insists on. */
static inline void ignore(const void *result) { (void)result; }

/** Whether the library that is loaded is this variant. */
bool variant_is(const char *variant);

/** The number of rounds for a long loop, which is cut short under Valgrind. */
size_t rounds(size_t usual);

/** A number below the bound. Each test, and each thread, gets the same series in every run. */
size_t random_below(size_t bound);

/** Loops over the four kinds of 0.1. */
#define FOR_EACH_KIND(kind)                                                                        \
    for (MemoryContextKind kind = MCXT_KIND_ALLOCSET; (kind) <= MCXT_KIND_BUMP; (kind)++)

/** The chunk size of the Slabs that new_context makes. */
enum { SLAB_CHUNK = 72 };

/** Creates a context with default sizes, under the current one. */
MemoryContext new_context(MemoryContextKind kind);

/** A size that a context of this kind from new_context accepts; most are small. */
size_t random_size(MemoryContextKind kind);

/**
 * Returns room for a struct, with an inaccessible page right after it, so that a library which
 * takes the struct to have grown faults. The room holds 0xff, as padding may. Each call reuses it.
 */
void *at_page_end(size_t size);

/** Whether all the bytes have this value. */
bool is_filled(const void *start, size_t size, int byte);

/** Memory that has been filled with a pattern of its own. */
typedef struct Chunk {
    char *start;
    size_t size;
    size_t pattern;
} Chunk;

/** Checks the alignment that every chunk is promised, and fills the chunk. */
Chunk filled_chunk(void *start, size_t size);

/** Asserts that a chunk still has its pattern. */
void check_chunk(Chunk chunk);

/** Asserts that the result of a resize has kept the chunk's bytes, and fills it afresh. */
Chunk resized_chunk(Chunk old, void *start, size_t size);

/** A list of live chunks. It starts as {0}, and lies outside every context. */
typedef struct Ledger {
    Chunk *chunks;
    size_t count;
    size_t capacity;
} Ledger;

/** Fills a new chunk, and lists it. */
void ledger_add(Ledger *ledger, void *start, size_t size);

/** Checks a random chunk, and takes it off the list. */
Chunk ledger_take(Ledger *ledger);

/** Asserts that the chunks are intact and that no two overlap, and empties the list. */
void ledger_settle(Ledger *ledger);

#ifdef __cplusplus
}
#endif

#endif
