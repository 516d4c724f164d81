/* repalloc: the context's resize method, and where that declines, allocate, copy and free. */
#include "mcxt/entry/entry.h"

static char *move_chunk(const mcxt_chunk *chunk, size_t size, size_t alignment, int flags) {
    MemoryContext context = chunk->block->context;
    flags = (flags & MCXT_ALLOC_NOFREE) | (size <= chunk->size ? MCXT_ALLOC_SHRINKING : 0);
    if (size > chunk->size && size - chunk->size < chunk->size / 4)
        flags |= MCXT_ALLOC_CREEPING;
    char *moved = context->methods->alloc(context, size, alignment, flags);
    if (moved != NULL) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a located chunk is not NULL. */
        memcpy(moved, chunk->pointer, mcxt_min(chunk->size, size));
        context->methods->free(chunk->pointer, chunk->block);
    }
    return moved;
}

MCXT_NOINLINE void *mcxt_resize_checked(void *pointer, size_t size, size_t alignment, int flags) {
    if (pointer != NULL && !mcxt_size_is_valid(size, flags))
        return mcxt_invalid_size(size, flags);
    mcxt_chunk chunk = mcxt_locate_quickly(pointer, "repalloc");
    MemoryContext context = chunk.block->context;
    if (!mcxt_size_suits(context, size))
        return mcxt_wrong_slab_size(context, size, flags);

    bool may_stay = alignment <= chunk.alignment && !(flags & MCXT_ALLOC_NOFREE);
    char *resized = may_stay ? context->methods->resize(pointer, size, chunk.block, alignment,
                                                        mcxt_decline_resize)
                             : NULL;
    if (resized == NULL)
        resized = move_chunk(&chunk, size, mcxt_max(alignment, chunk.alignment), flags);
    /* Hosts count on a shrink that never fails. */
    if (resized == NULL && may_stay && size <= chunk.size)
        return context->methods->resize(pointer, size, chunk.block, alignment, NULL);
    if (resized == NULL)
        return mcxt_out_of_memory(context, size, flags);
    if ((flags & MCXT_ALLOC_ZERO) && size > chunk.size)
        memset(resized + chunk.size, 0, size - chunk.size);
    return resized;
}

static void *repalloc_checked(void *pointer, size_t size) {
    return mcxt_resize_checked(pointer, size, 8, 0);
}

MCXT_HOT void *repalloc(void *pointer, size_t size) {
    MCXT_NOTE_CALLER();
    return mcxt_resize(pointer, size, 8, repalloc_checked);
}

void *repalloc_huge(void *pointer, size_t size) {
    MCXT_NOTE_CALLER();
    return mcxt_resize_checked(pointer, size, 8, MCXT_ALLOC_HUGE);
}

void *repalloc_extended(void *pointer, size_t size, int flags) {
    MCXT_NOTE_CALLER();
    mcxt_require_flags(flags);
    return mcxt_resize_checked(pointer, size, 8, flags);
}

void *repalloc_aligned(void *pointer, size_t size, size_t alignment, int flags) {
    MCXT_NOTE_CALLER();
    mcxt_require_flags(flags);
    return mcxt_resize_checked(pointer, size, mcxt_require_alignment(alignment), flags);
}

static void *grow_zeroed(void *pointer, size_t old_size, size_t size, size_t alignment) {
    if (old_size > size)
        mcxt_raise(MCXT_ERROR_INVALID_SIZE, "invalid repalloc0 call: oldsize %zu, new size %zu",
                   old_size, size);
    char *grown = mcxt_resize_checked(pointer, size, alignment, 0);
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
