/*
 * Allocating. Every chunk is aligned to 8 bytes, and a request for 0 bytes gives a distinct chunk.
 * Unless a function says otherwise, it raises an error rather than return NULL.
 */
#ifndef MCXT_API_ALLOC_H
#define MCXT_API_ALLOC_H

#include "fast_path.h"

/** The exported twins of the inline functions below, for other languages. */
MCXT_API void *mcxt_palloc(size_t size);
MCXT_API void *mcxt_palloc0(size_t size);
MCXT_API void *mcxt_palloc_extended(size_t size, int flags);
MCXT_API void *mcxt_palloc_nofree(size_t size);
MCXT_API void *mcxt_palloc0_nofree(size_t size);
MCXT_API void *mcxt_MemoryContextAlloc(MemoryContext context, size_t size);
MCXT_API void *mcxt_MemoryContextAllocZero(MemoryContext context, size_t size);
MCXT_API void *mcxt_MemoryContextAllocExtended(MemoryContext context, size_t size, int flags);
MCXT_API size_t mcxt_add_size(size_t a, size_t b);
MCXT_API size_t mcxt_mul_size(size_t a, size_t b);

/** Allocates in the current context. */
MCXT_INLINE void *palloc(size_t size) {
    MCXT_FAST_OR(mcxt_current_context, size, 0, mcxt_palloc(size));
}

/** Allocates zeroed memory in the current context. */
MCXT_INLINE void *palloc0(size_t size) {
    MCXT_FAST_OR(mcxt_current_context, size, MCXT_ALLOC_ZERO, mcxt_palloc0(size));
}

/** Allocates in the current context, with MCXT_ALLOC_ flags. */
MCXT_INLINE void *palloc_extended(size_t size, int flags) {
    MCXT_FAST_OR(mcxt_current_context, size, flags, mcxt_palloc_extended(size, flags));
}

/** Allocates a chunk that lives until reset. It has no header, and can't be freed or resized. */
MCXT_INLINE void *palloc_nofree(size_t size) {
    MCXT_FAST_OR(mcxt_current_context, size, MCXT_ALLOC_NOFREE, mcxt_palloc_nofree(size));
}

/** As palloc_nofree, zeroed. */
MCXT_INLINE void *palloc0_nofree(size_t size) {
    MCXT_FAST_OR(mcxt_current_context, size, MCXT_ALLOC_NOFREE | MCXT_ALLOC_ZERO,
                 mcxt_palloc0_nofree(size));
}

/** Allocates in the given context. */
MCXT_INLINE void *MemoryContextAlloc(MemoryContext context, size_t size) {
    MCXT_FAST_OR(context, size, 0, mcxt_MemoryContextAlloc(context, size));
}

/** Allocates zeroed memory in the given context. */
MCXT_INLINE void *MemoryContextAllocZero(MemoryContext context, size_t size) {
    MCXT_FAST_OR(context, size, MCXT_ALLOC_ZERO, mcxt_MemoryContextAllocZero(context, size));
}

/** Allocates in the given context, with MCXT_ALLOC_ flags. */
MCXT_INLINE void *MemoryContextAllocExtended(MemoryContext context, size_t size, int flags) {
    MCXT_FAST_OR(context, size, flags, mcxt_MemoryContextAllocExtended(context, size, flags));
}

/** Allocates up to MaxAllocHugeSize bytes in the given context. */
MCXT_API void *MemoryContextAllocHuge(MemoryContext context, size_t size);

/** Allocates in the current context at a multiple of alignment, a power of two up to 128 MB. */
MCXT_API void *palloc_aligned(size_t size, size_t alignment, int flags);

/** As palloc_aligned, in the given context. */
MCXT_API void *MemoryContextAllocAligned(MemoryContext context, size_t size, size_t alignment,
                                         int flags);

/**
 * malloc for another library's allocator hook: aligned to 16, with no 1 GB limit. On any failure it
 * returns NULL and sets errno to ENOMEM. Free the chunk with pfree.
 */
MCXT_API void *MemoryContextMalloc(MemoryContext context, size_t size);

/** calloc, on the terms of MemoryContextMalloc. */
MCXT_API void *MemoryContextCalloc(MemoryContext context, size_t count, size_t size);

/** Makes every allocation in the context nofree, or stops doing so. Returns the old setting. */
MCXT_API bool MemoryContextSetNoFree(MemoryContext context, bool nofree);

/** Returns a + b, or raises an error if that overflows. */
MCXT_INLINE size_t add_size(size_t a, size_t b) {
    size_t sum;
    return MCXT_UNLIKELY(__builtin_add_overflow(a, b, &sum)) ? mcxt_add_size(a, b) : sum;
}

/** Returns a * b, or raises an error if that overflows. */
MCXT_INLINE size_t mul_size(size_t a, size_t b) {
    size_t product;
    return MCXT_UNLIKELY(__builtin_mul_overflow(a, b, &product)) ? mcxt_mul_size(a, b) : product;
}

/* Private: mul_size for a count that may be wider than size_t, and must not be cut down to one. */
MCXT_INLINE size_t mcxt_array_size(size_t element_size, uintmax_t count) {
    return mul_size(element_size, count == (size_t)count ? (size_t)count : SIZE_MAX);
}

/* Private: the body of the typed forms. */
MCXT_INLINE void *mcxt_alloc_typed(size_t size, size_t alignment, int flags) {
    return alignment <= 8 ? palloc_extended(size, flags) : palloc_aligned(size, alignment, flags);
}

/** Allocates one object of a type, with the type's alignment. */
#define palloc_object(type) ((type *)mcxt_alloc_typed(sizeof(type), MCXT_ALIGNOF(type), 0))
/** As palloc_object, zeroed. */
#define palloc0_object(type)                                                                       \
    ((type *)mcxt_alloc_typed(sizeof(type), MCXT_ALIGNOF(type), MCXT_ALLOC_ZERO))
/** Allocates an array with the type's alignment. A count that overflows is an error. */
#define palloc_array(type, count)                                                                  \
    ((type *)mcxt_alloc_typed(mcxt_array_size(sizeof(type), count), MCXT_ALIGNOF(type), 0))
/** As palloc_array, zeroed. */
#define palloc0_array(type, count)                                                                 \
    ((type *)mcxt_alloc_typed(mcxt_array_size(sizeof(type), count), MCXT_ALIGNOF(type),            \
                              MCXT_ALLOC_ZERO))

#endif
