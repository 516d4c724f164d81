/* malloc's contract on a context, for other libraries' allocator hooks. */
#include "mcxt/entry/entry.h"

/* The class whose stride is a multiple of 16, for 0 to 1,023 bytes, at index (size + 7) / 16. */
#define CLASS16(index) MCXT_CLASS_OF_WORDS(2 * (index) + 1)
static const uint8_t classes16[] = {MCXT_TABLE64(CLASS16, 0), CLASS16(64)};

/* The inline path, for a chunk that is aligned to 16. It is never open to a Slab's one size. */
MCXT_INLINE void *malloc_in(MemoryContext context, size_t size) {
    MCXT_TOOK(MCXT_PATH_ENTRY);
    if (MCXT_LIKELY(context != NULL && (size | 1) < context->fast.class_count) &&
        !MCXT_FORCED_COLD) {
        size_t size_class = classes16[(size + 7) / 16];
        void *chunk = mcxt_fast_take(&context->fast, size_class, mcxt_class_strides[size_class],
                                     MCXT_VALUE_ALIGNED16 + size, MCXT_MALLOC_ALIGNMENT - 1);
        if (MCXT_LIKELY(chunk != NULL)) {
            MCXT_TOOK(MCXT_PATH_FAST);
            return chunk;
        }
    }
    return NULL;
}

MCXT_INLINE void *malloc_or_null(MemoryContext context, size_t size) {
    void *chunk = malloc_in(context, size);
    return MCXT_LIKELY(chunk != NULL)
               ? chunk
               : mcxt_alloc_checked(context, size, MCXT_MALLOC_ALIGNMENT, MCXT_MALLOC_FLAGS);
}

MCXT_HOT void *MemoryContextMalloc(MemoryContext context, size_t size) {
    MCXT_NOTE_CALLER();
    return malloc_or_null(context, size);
}

void *MemoryContextCalloc(MemoryContext context, size_t count, size_t size) {
    MCXT_NOTE_CALLER();
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return mcxt_invalid_size(SIZE_MAX, MCXT_MALLOC_FLAGS);
    void *chunk = malloc_in(context, bytes);
    return chunk != NULL ? memset(chunk, 0, bytes)
                         : mcxt_alloc_checked(context, bytes, MCXT_MALLOC_ALIGNMENT,
                                              MCXT_MALLOC_FLAGS | MCXT_ALLOC_ZERO);
}

static void *realloc_checked(void *pointer, size_t size) {
    return mcxt_resize_checked(pointer, size, MCXT_MALLOC_ALIGNMENT, MCXT_MALLOC_FLAGS);
}

MCXT_HOT void *MemoryContextRealloc(MemoryContext context, void *pointer, size_t size) {
    MCXT_NOTE_CALLER();
    if (pointer == NULL)
        return malloc_or_null(context, size);
    return mcxt_resize(pointer, size, MCXT_MALLOC_ALIGNMENT, realloc_checked);
}
