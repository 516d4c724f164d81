/* The exported allocation functions: the inline path, then a jump to the context's own function. */
#include "mcxt/debug/quick.h"
#include "mcxt/entry/entry.h"

static MCXT_NOINLINE void *alloc_unusual(MemoryContext context, size_t size, int flags,
                                         const void *caller) {
    void *reused = mcxt_hook_alloc_quickly(context, size, flags, caller, true);
    if (reused != NULL)
        return reused;
    /* An invalid size outranks invalid flags. */
    if (mcxt_size_is_valid(size, flags))
        mcxt_require_flags(flags);
    return mcxt_alloc_general(context, &(mcxt_request){size, 8, 0, caller},
                              flags & MCXT_PUBLIC_FLAGS);
}

static MCXT_NOINLINE void *alloc_in_new_top(size_t size, int flags, const void *caller) {
    MemoryContext context = mcxt_current_for(flags);
    return context != NULL ? alloc_unusual(context, size, flags, caller) : NULL;
}

MCXT_INLINE void *allocate(MemoryContext context, size_t size, int flags, const void *caller) {
    MCXT_TOOK(MCXT_PATH_ENTRY);
    if (MCXT_HOOKS_SEE_CHUNKS) {
        void *fresh = mcxt_hook_alloc_quickly(context, size, flags, caller, false);
        return MCXT_LIKELY(fresh != NULL) ? fresh : alloc_unusual(context, size, flags, caller);
    }
    void *chunk = MCXT_FORCED_COLD ? NULL : mcxt_fast_alloc(context, size, flags);
    if (MCXT_LIKELY(chunk != NULL)) {
        MCXT_TOOK(MCXT_PATH_FAST);
        return chunk;
    }
    if (MCXT_UNLIKELY(context == NULL || (flags & ~(MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM))))
        return alloc_unusual(context, size, flags, caller);
    return context->alloc(context, size, flags);
}

MCXT_INLINE void *allocate_in_current(size_t size, int flags, const void *caller) {
    MemoryContext context = mcxt_current_context;
    if (MCXT_UNLIKELY(context == NULL)) {
        MCXT_TOOK(MCXT_PATH_ENTRY);
        return alloc_in_new_top(size, flags, caller);
    }
    return allocate(context, size, flags, caller);
}

MCXT_HOT void *mcxt_palloc(size_t size) { return allocate_in_current(size, 0, MCXT_CALLER); }

MCXT_HOT void *mcxt_palloc0(size_t size) {
    return allocate_in_current(size, MCXT_ALLOC_ZERO, MCXT_CALLER);
}

MCXT_HOT void *mcxt_palloc_extended(size_t size, int flags) {
    return allocate_in_current(size, flags, MCXT_CALLER);
}

MCXT_HOT void *mcxt_palloc_nofree(size_t size) {
    return allocate_in_current(size, MCXT_ALLOC_NOFREE, MCXT_CALLER);
}

MCXT_HOT void *mcxt_palloc0_nofree(size_t size) {
    return allocate_in_current(size, MCXT_ALLOC_NOFREE | MCXT_ALLOC_ZERO, MCXT_CALLER);
}

MCXT_HOT void *mcxt_MemoryContextAlloc(MemoryContext context, size_t size) {
    return allocate(context, size, 0, MCXT_CALLER);
}

MCXT_HOT void *mcxt_MemoryContextAllocZero(MemoryContext context, size_t size) {
    return allocate(context, size, MCXT_ALLOC_ZERO, MCXT_CALLER);
}

MCXT_HOT void *mcxt_MemoryContextAllocExtended(MemoryContext context, size_t size, int flags) {
    return mcxt_alloc_for(context, size, flags, MCXT_CALLER);
}

void *MemoryContextAllocHuge(MemoryContext context, size_t size) {
    return mcxt_alloc_for(context, size, MCXT_ALLOC_HUGE, MCXT_CALLER);
}

void *mcxt_alloc_for(MemoryContext context, size_t size, int flags, const void *caller) {
    return allocate(context, size, flags, caller);
}

static void *allocate_aligned(MemoryContext context, size_t size, size_t alignment, int flags,
                              const void *caller) {
    MCXT_TOOK(MCXT_PATH_ENTRY);
    if (!mcxt_size_is_valid(size, flags))
        return mcxt_invalid_size(context, size, 0);
    mcxt_require_flags(flags);
    return mcxt_alloc_general(
        context, &(mcxt_request){size, mcxt_require_alignment(alignment), 0, caller}, flags);
}

void *palloc_aligned(size_t size, size_t alignment, int flags) {
    MemoryContext context = mcxt_current_for(flags);
    return context != NULL ? allocate_aligned(context, size, alignment, flags, MCXT_CALLER) : NULL;
}

void *MemoryContextAllocAligned(MemoryContext context, size_t size, size_t alignment, int flags) {
    return allocate_aligned(context, size, alignment, flags, MCXT_CALLER);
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
