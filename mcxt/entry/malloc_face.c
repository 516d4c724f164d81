/* malloc's contract on a context, for other libraries' allocator hooks. */
#include "mcxt/entry/entry.h"

/* A class has a stride that is a multiple of 16 if it holds an odd number of words. */
#define ENTRY16(index)                                                                             \
    {                                                                                              \
        (MCXT_CLASS_OF_WORDS(2 * (index) + 1) << MCXT_HEADER_CLASS_SHIFT) + MCXT_VALUE_ALIGNED16,  \
            MCXT_CLASS_OF_WORDS(2 * (index) + 1), MCXT_STRIDE_OF_WORDS(2 * (index) + 1)            \
    }
const mcxt_class_entry mcxt_class_table16[] = {MCXT_TABLE64(ENTRY16, 0), ENTRY16(64)};

MCXT_NOINLINE void *mcxt_malloc_slowly(MemoryContext context, size_t size) {
    bool has_lane = !MCXT_FORCED_COLD && context != NULL && mcxt_has_lane(&context->fast);
    void *chunk = has_lane ? mcxt_fast_alloc16((MemoryContext)mcxt_last_lane.lane, size) : NULL;
    if (chunk != NULL)
        MCXT_TOOK(MCXT_PATH_FAST);
    return chunk != NULL
               ? chunk
               : mcxt_alloc_checked(context, size, MCXT_MALLOC_ALIGNMENT, MCXT_MALLOC_FLAGS);
}

MCXT_HOT void *MemoryContextMalloc(MemoryContext context, size_t size) {
    MCXT_NOTE_CALLER();
    return mcxt_malloc_in(context, size);
}

void *MemoryContextCalloc(MemoryContext context, size_t count, size_t size) {
    MCXT_NOTE_CALLER();
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return mcxt_invalid_size(SIZE_MAX, MCXT_MALLOC_FLAGS);
    void *chunk = mcxt_malloc_quickly(context, bytes);
    return chunk != NULL ? memset(chunk, 0, bytes)
                         : mcxt_alloc_checked(context, bytes, MCXT_MALLOC_ALIGNMENT,
                                              MCXT_MALLOC_FLAGS | MCXT_ALLOC_ZERO);
}
