/* repalloc: the context's resize method, and where that declines, allocate, copy and free. */
#include "mcxt/entry/entry.h"
#include "mcxt/layout/late_watcher.h"

static char *move_chunk(const mcxt_chunk *chunk, size_t size, size_t alignment, int flags) {
    MemoryContext context = mcxt_owner_of(chunk->block);
    flags = (flags & MCXT_ALLOC_NOFREE) | (size <= chunk->size ? MCXT_ALLOC_SHRINKING : 0);
    if (size > chunk->size && size - chunk->size < chunk->size / 4)
        flags |= MCXT_ALLOC_CREEPING;
    mcxt_offer_context(context);
    char *moved = context->methods->alloc(context, size, alignment, flags);
    if (moved != NULL) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a located chunk is not NULL. */
        memcpy(moved, chunk->pointer, mcxt_min(chunk->size, size));
        chunk->block->context->methods->free(chunk->pointer, chunk->block,
                                             mcxt_value_for_free(chunk->pointer, chunk->block));
    }
    return moved;
}

/* NULL if memory is out. */
MCXT_INLINE char *resize_chunk(const mcxt_chunk *chunk, size_t size, size_t alignment, int flags) {
    MemoryContext context = mcxt_owner_of(chunk->block);
    bool may_stay = alignment <= chunk->alignment && !(flags & MCXT_ALLOC_NOFREE);
    char *resized = may_stay ? context->methods->resize(chunk, size, false) : NULL;
    if (resized == NULL)
        resized = move_chunk(chunk, size, mcxt_max(alignment, chunk->alignment), flags);
    /* Hosts count on a shrink that never fails. */
    if (resized == NULL && may_stay && size <= chunk->size)
        return context->methods->resize(chunk, size, true);
    if (resized != NULL && (flags & MCXT_ALLOC_ZERO) && size > chunk->size)
        memset(resized + chunk->size, 0, size - chunk->size);
    return resized;
}

static MCXT_NOINLINE void *resize_checked(void *pointer, size_t size, size_t alignment, int flags) {
    if (pointer != NULL && !mcxt_size_is_valid(size, flags))
        return mcxt_invalid_size(size, flags);
    /* The chunk is looked up again after a limit callback, which may have freed it by mistake. */
    for (;;) {
        mcxt_chunk chunk = mcxt_locate_quickly(pointer, "repalloc");
        MemoryContext context = mcxt_owner_of(chunk.block);
        if (!mcxt_size_suits(context, size))
            return mcxt_wrong_slab_size(context, size, flags);
        char *resized = resize_chunk(&chunk, size, alignment, flags);
        if (MCXT_LIKELY(resized != NULL))
            return resized;
        if (!mcxt_limit_relents(context, NULL, size))
            return mcxt_out_of_memory(context, size, flags);
    }
}

/* Moves a classed chunk that outgrows its class, if the inline path has a new one for it. */
static MCXT_NOINLINE void *grow_classed(char *chunk, size_t size, size_t alignment, int flags,
                                        mcxt_block *block, uint64_t value) {
    MemoryContext context = block->context;
    char *moved = NULL;
    if (chunk - MCXT_HEADER_SIZE + mcxt_value_stride(value) != context->fast.cursor &&
        size > mcxt_value_size(value))
        moved = mcxt_value_alignment(value) == 16   ? mcxt_fast_alloc16(context, size)
                : size <= context->fast.class_count ? mcxt_fast_classed(&context->fast, size)
                                                    : NULL;
    if (moved == NULL)
        return resize_checked(chunk, size, alignment, flags);
    memcpy(moved, chunk, mcxt_value_size(value));
    mcxt_free_in_block(chunk, block, value);
    return moved;
}

/* The inline path of a resize, for a chunk that has a class. */
MCXT_INLINE void *resize_quickly(void *pointer, size_t size, size_t alignment, int flags) {
    mcxt_block *block;
    uint64_t value = mcxt_value_quickly(pointer, &block);
    if (MCXT_UNLIKELY(!mcxt_value_is_classed(value) || alignment > mcxt_value_alignment(value) ||
                      size - 1 >= block->fast->resize_limit))
        return resize_checked(pointer, size, alignment, flags);
    if (!mcxt_keeps_class(value, size))
        return grow_classed(pointer, size, alignment, flags, block, value);
    return mcxt_header_write(pointer, block->stamp, value - mcxt_value_size(value) + size);
}

/*
 * Before that: the current context's newest chunk moves the cursor, if an earlier
 * resize has made it exact. Only its true header can say that the chunk ends just at the cursor.
 */
MCXT_INLINE bool resize_newest(char *chunk, size_t size) {
    MemoryContext context = mcxt_current_context;
    if (MCXT_FORCED_COLD || context == NULL ||
        (uintptr_t)context->fast.cursor - (uintptr_t)chunk - 1 >= MCXT_BUFFER_SIZE ||
        size - 1 >= context->fast.resize_limit || chunk <= context->current->start)
        return false;
    uint64_t exact = mcxt_exact_value(0, 8);
    uint64_t old_size = mcxt_header_read(chunk, context->fast.stamp) - exact;
    if (((old_size + 7) & ~UINT64_C(7)) != (size_t)(context->fast.cursor - chunk) ||
        MCXT_ROUND8(size) > (size_t)(context->fast.end - chunk))
        return false;
    context->fast.cursor = chunk + MCXT_ROUND8(size);
    mcxt_header_write(chunk, context->fast.stamp, exact + size);
    return true;
}

MCXT_HOT void *repalloc(void *pointer, size_t size) {
    MCXT_NOTE_CALLER();
    return resize_newest(pointer, size) ? pointer : resize_quickly(pointer, size, 8, 0);
}

MCXT_HOT void *MemoryContextRealloc(MemoryContext context, void *pointer, size_t size) {
    MCXT_NOTE_CALLER();
    if (pointer == NULL)
        return mcxt_malloc_in(context, size);
    return resize_quickly(pointer, size, MCXT_MALLOC_ALIGNMENT, MCXT_MALLOC_FLAGS);
}

void *repalloc_huge(void *pointer, size_t size) {
    MCXT_NOTE_CALLER();
    return resize_checked(pointer, size, 8, MCXT_ALLOC_HUGE);
}

void *repalloc_extended(void *pointer, size_t size, int flags) {
    MCXT_NOTE_CALLER();
    mcxt_require_flags(flags);
    return resize_checked(pointer, size, 8, flags);
}

void *repalloc_aligned(void *pointer, size_t size, size_t alignment, int flags) {
    MCXT_NOTE_CALLER();
    mcxt_require_flags(flags);
    return resize_checked(pointer, size, mcxt_require_alignment(alignment), flags);
}

static void *grow_zeroed(void *pointer, size_t old_size, size_t size, size_t alignment) {
    if (old_size > size)
        mcxt_raise(MCXT_ERROR_INVALID_SIZE, "invalid repalloc0 call: oldsize %zu, new size %zu",
                   old_size, size);
    char *grown = resize_checked(pointer, size, alignment, 0);
    memset(grown + old_size, 0, size - old_size);
    return grown;
}

void *repalloc0(void *pointer, size_t old_size, size_t size) {
    MCXT_NOTE_CALLER();
    return grow_zeroed(pointer, old_size, size, 8);
}

void *mcxt_repalloc0_aligned(void *pointer, size_t old_size, size_t size, size_t alignment) {
    MCXT_NOTE_CALLER();
    return grow_zeroed(pointer, old_size, size, mcxt_require_alignment(alignment));
}
