/* malloc's contract on a context, for other libraries' allocator hooks. */
#include "mcxt/entry/resize.h"

static MCXT_NOINLINE void *malloc_in_general(MemoryContext context, size_t size,
                                             const void *caller) {
    return mcxt_alloc_general(context, &(mcxt_request){size, MCXT_MALLOC_ALIGNMENT, 0, caller},
                              MCXT_MALLOC_FLAGS);
}

MCXT_INLINE void *malloc_in(MemoryContext context, size_t size, const void *caller) {
    MCXT_TOOK(MCXT_PATH_ENTRY);
    if (MCXT_HOOKS_SEE_CHUNKS || MCXT_UNLIKELY(context == NULL))
        return malloc_in_general(context, size, caller);
    return context->alloc16(context, size, MCXT_MALLOC_FLAGS);
}

MCXT_HOT void *MemoryContextMalloc(MemoryContext context, size_t size) {
    return malloc_in(context, size, MCXT_CALLER);
}

void *MemoryContextCalloc(MemoryContext context, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return mcxt_invalid_size(context, SIZE_MAX, MCXT_MALLOC_FLAGS);
    void *chunk = malloc_in(context, bytes, MCXT_CALLER);
    return chunk != NULL ? memset(chunk, 0, bytes) : NULL;
}

MCXT_HOT void *MemoryContextRealloc(MemoryContext context, void *pointer, size_t size) {
    if (pointer == NULL)
        return malloc_in(context, size, MCXT_CALLER);
    return mcxt_resize(pointer, size, MCXT_CHUNK_CLASSED16, MCXT_CALLER);
}
