#include "entry_points.h"

static void *through_cursor(size_t size) {
    MemoryCursor cursor = MemoryCursorOpen(CurrentMemoryContext);
    void *chunk = MemoryCursorAlloc(&cursor, size);
    MemoryCursorClose(&cursor);
    return chunk;
}

static void *through_exported_cursor(size_t size) {
    MemoryCursor cursor = mcxt_MemoryCursorOpen(CurrentMemoryContext);
    void *chunk = mcxt_MemoryCursorAlloc(&cursor, size);
    mcxt_MemoryCursorClose(&cursor);
    return chunk;
}

#define HERE CurrentMemoryContext

#define ALLOCATORS(X)                                                                              \
    X(plain, palloc(size), 0)                                                                      \
    X(zero, palloc0(size), MCXT_ALLOC_ZERO)                                                        \
    X(extended, palloc_extended(size, flags), TAKES_FLAGS)                                         \
    X(aligned, palloc_aligned(size, 32, flags), TAKES_FLAGS)                                       \
    X(nofree, palloc_nofree(size), MCXT_ALLOC_NOFREE)                                              \
    X(zero_nofree, palloc0_nofree(size), MCXT_ALLOC_NOFREE | MCXT_ALLOC_ZERO)                      \
    X(array, palloc_array(char, size), 0)                                                          \
    X(zero_array, palloc0_array(char, size), MCXT_ALLOC_ZERO)                                      \
    X(in, MemoryContextAlloc(HERE, size), 0)                                                       \
    X(in_zero, MemoryContextAllocZero(HERE, size), MCXT_ALLOC_ZERO)                                \
    X(in_extended, MemoryContextAllocExtended(HERE, size, flags), TAKES_FLAGS)                     \
    X(in_aligned, MemoryContextAllocAligned(HERE, size, 16, flags), TAKES_FLAGS)                   \
    X(in_huge, MemoryContextAllocHuge(HERE, size), MCXT_ALLOC_HUGE)                                \
    X(cursor, through_cursor(size), MCXT_ALLOC_NOFREE)                                             \
    X(twin, mcxt_palloc(size), 0)                                                                  \
    X(twin_zero, mcxt_palloc0(size), MCXT_ALLOC_ZERO)                                              \
    X(twin_extended, mcxt_palloc_extended(size, flags), TAKES_FLAGS)                               \
    X(twin_nofree, mcxt_palloc_nofree(size), MCXT_ALLOC_NOFREE)                                    \
    X(twin_zero_nofree, mcxt_palloc0_nofree(size), MCXT_ALLOC_NOFREE | MCXT_ALLOC_ZERO)            \
    X(twin_in, mcxt_MemoryContextAlloc(HERE, size), 0)                                             \
    X(twin_in_zero, mcxt_MemoryContextAllocZero(HERE, size), MCXT_ALLOC_ZERO)                      \
    X(twin_in_extended, mcxt_MemoryContextAllocExtended(HERE, size, flags), TAKES_FLAGS)           \
    X(twin_cursor, through_exported_cursor(size), MCXT_ALLOC_NOFREE)

#define RESIZERS(X)                                                                                \
    X(resize, repalloc(chunk, size), 0)                                                            \
    X(resize_zero, repalloc0(chunk, CHUNK, size), MCXT_ALLOC_ZERO)                                 \
    X(resize_extended, repalloc_extended(chunk, size, flags), TAKES_FLAGS)                         \
    X(resize_huge, repalloc_huge(chunk, size), MCXT_ALLOC_HUGE)                                    \
    X(resize_aligned, repalloc_aligned(chunk, size, 32, flags), TAKES_FLAGS)                       \
    X(resize_array, repalloc_array(chunk, char, size), 0)                                          \
    X(resize_zero_array, repalloc0_array(chunk, char, CHUNK, size), MCXT_ALLOC_ZERO)

#define DEFINE(name, expression, implied)                                                          \
    static void *call_##name(void *chunk, size_t size, int flags) {                                \
        (void)chunk;                                                                               \
        (void)flags;                                                                               \
        return expression;                                                                         \
    }
#define LIST(name, expression, implied) {#expression, call_##name, implied},

ALLOCATORS(DEFINE)
RESIZERS(DEFINE)

const EntryPoint allocators[] = {ALLOCATORS(LIST){NULL, NULL, 0}};
const EntryPoint resizers[] = {RESIZERS(LIST){NULL, NULL, 0}};
