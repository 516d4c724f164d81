/* The exported allocation functions: the inline path, and then the context's alloc method. */
#include "mcxt/entry/entry.h"
#include "mcxt/entry/sampling.h"

void mcxt_require_flags(int flags) {
    if (flags & ~MCXT_PUBLIC_FLAGS)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT, "invalid memory alloc flags 0x%x", (unsigned)flags);
}

size_t mcxt_require_alignment(size_t alignment) {
    if (!mcxt_is_power_of_two(alignment) || alignment > MCXT_MAX_ALIGNMENT)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT,
                   "invalid memory alloc alignment %zu: it must be a power of two, at most %zu",
                   alignment, MCXT_MAX_ALIGNMENT);
    return mcxt_max(alignment, 8);
}

static MCXT_COLD void *alloc_after_refusal(MemoryContext context, size_t size, size_t alignment,
                                           int flags) {
    while (mcxt_limit_relents(context, NULL, size)) {
        mcxt_offer_context(context);
        void *chunk = context->methods->alloc(context, size, alignment, flags);
        if (chunk != NULL)
            return chunk;
    }
    return mcxt_out_of_memory(context, size, flags);
}

static MCXT_SLOW_PATH void *alloc_checked(MemoryContext context, size_t size, size_t alignment,
                                          int flags) {
    MCXT_TOOK(MCXT_PATH_COLD);
    mcxt_require_context(context, "an allocation");
    if (MCXT_UNLIKELY(!mcxt_size_is_valid(size, flags)))
        return mcxt_invalid_size(size, flags);
    if (MCXT_UNLIKELY(!mcxt_size_suits(context, size)))
        return mcxt_wrong_slab_size(context, size, flags);
    if (context->nofree || !context->methods->can_free)
        flags |= MCXT_ALLOC_NOFREE;
    mcxt_offer_context(context);
    void *chunk = context->methods->alloc(context, size, alignment, flags);
    return MCXT_LIKELY(chunk != NULL) ? chunk
                                      : alloc_after_refusal(context, size, alignment, flags);
}

void *mcxt_alloc_checked(MemoryContext context, size_t size, size_t alignment, int flags) {
    return alloc_checked(context, size, alignment, flags);
}

static MCXT_COLD void *refuse_flags(size_t size, int flags) {
    /* An invalid size outranks invalid flags. */
    if (mcxt_size_is_valid(size, flags))
        mcxt_require_flags(flags);
    return mcxt_invalid_size(size, 0);
}

MCXT_INLINE void *alloc_slowly(MemoryContext context, size_t size, int flags) {
    if (MCXT_UNLIKELY(flags & ~MCXT_PUBLIC_FLAGS))
        return refuse_flags(size, flags);
    return alloc_checked(context, size, 8, flags);
}

static MCXT_NOINLINE void *alloc_in_new_top(size_t size, int flags) {
    MemoryContext context = mcxt_current_for(flags);
    return context != NULL ? alloc_slowly(context, size, flags) : NULL;
}

MCXT_INLINE void *allocate(MemoryContext context, size_t size, int flags) {
    MCXT_TOOK(MCXT_PATH_ENTRY);
    void *chunk = MCXT_TRIES_INLINE_PATH ? mcxt_fast_alloc(context, size, flags) : NULL;
    if (MCXT_UNLIKELY(chunk == NULL))
        return alloc_slowly(context, size, flags);
    MCXT_TOOK(MCXT_PATH_FAST);
    return chunk;
}

MCXT_INLINE void *allocate_in_current(size_t size, int flags) {
    MemoryContext context = mcxt_current_context;
    if (MCXT_UNLIKELY(context == NULL)) {
        MCXT_TOOK(MCXT_PATH_ENTRY);
        return alloc_in_new_top(size, flags);
    }
    return allocate(context, size, flags);
}

MCXT_HOT void *mcxt_palloc(size_t size) {
    MCXT_NOTE_CALLER();
    return allocate_in_current(size, 0);
}

MCXT_HOT void *mcxt_palloc0(size_t size) {
    MCXT_NOTE_CALLER();
    return allocate_in_current(size, MCXT_ALLOC_ZERO);
}

MCXT_HOT void *mcxt_palloc_extended(size_t size, int flags) {
    MCXT_NOTE_CALLER();
    return allocate_in_current(size, flags);
}

MCXT_HOT void *mcxt_palloc_nofree(size_t size) {
    MCXT_NOTE_CALLER();
    return allocate_in_current(size, MCXT_ALLOC_NOFREE);
}

MCXT_HOT void *mcxt_palloc0_nofree(size_t size) {
    MCXT_NOTE_CALLER();
    return allocate_in_current(size, MCXT_ALLOC_NOFREE | MCXT_ALLOC_ZERO);
}

MCXT_HOT void *mcxt_MemoryContextAlloc(MemoryContext context, size_t size) {
    MCXT_NOTE_CALLER();
    return allocate(context, size, 0);
}

MCXT_HOT void *mcxt_MemoryContextAllocZero(MemoryContext context, size_t size) {
    MCXT_NOTE_CALLER();
    return allocate(context, size, MCXT_ALLOC_ZERO);
}

MCXT_HOT void *mcxt_MemoryContextAllocExtended(MemoryContext context, size_t size, int flags) {
    MCXT_NOTE_CALLER();
    return mcxt_alloc_for(context, size, flags);
}

void *MemoryContextAllocHuge(MemoryContext context, size_t size) {
    MCXT_NOTE_CALLER();
    return mcxt_alloc_for(context, size, MCXT_ALLOC_HUGE);
}

void *mcxt_alloc_for(MemoryContext context, size_t size, int flags) {
    return allocate(context, size, flags);
}

static void *allocate_aligned(MemoryContext context, size_t size, size_t alignment, int flags) {
    MCXT_TOOK(MCXT_PATH_ENTRY);
    if (!mcxt_size_is_valid(size, flags) || (flags & ~MCXT_PUBLIC_FLAGS))
        return refuse_flags(size, flags);
    return mcxt_alloc_checked(context, size, mcxt_require_alignment(alignment), flags);
}

void *palloc_aligned(size_t size, size_t alignment, int flags) {
    MCXT_NOTE_CALLER();
    MemoryContext context = mcxt_current_for(flags);
    return context != NULL ? allocate_aligned(context, size, alignment, flags) : NULL;
}

void *MemoryContextAllocAligned(MemoryContext context, size_t size, size_t alignment, int flags) {
    MCXT_NOTE_CALLER();
    return allocate_aligned(context, size, alignment, flags);
}

bool MemoryContextSetNoFree(MemoryContext context, bool nofree) {
    mcxt_require_context(context, "MemoryContextSetNoFree");
    bool old = context->nofree;
    context->nofree = nofree;
    mcxt_reopen_inline_path(context);
    return old;
}

bool MemoryContextGetNoFree(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextGetNoFree");
    return context->nofree;
}

size_t mcxt_add_size(size_t a, size_t b) {
    if (a > SIZE_MAX - b)
        mcxt_raise(MCXT_ERROR_INVALID_SIZE,
                   "invalid memory alloc request size %zu + %zu: the sum overflows", a, b);
    return a + b;
}

size_t mcxt_mul_size(size_t a, size_t b) {
    if (b != 0 && a > SIZE_MAX / b)
        mcxt_raise(MCXT_ERROR_INVALID_SIZE,
                   "invalid memory alloc request size %zu * %zu: the product overflows", a, b);
    return a * b;
}
