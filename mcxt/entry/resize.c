/* repalloc: in place where that is possible, and otherwise allocate, copy and free. */
#include "mcxt/entry/resize.h"

/* Whether the chunk could be left just as it is. */
static bool holds_already(const mcxt_chunk *chunk, size_t old_size, size_t size) {
    return size <= old_size &&
           mcxt_padding((uintptr_t)chunk->pointer, mcxt_effective_alignment(size, 8)) == 0;
}

/* Returns the chunk's address if it is best resized without a new slot; if not, NULL. */
static char *resize_slot(const mcxt_chunk *chunk, size_t old_size, size_t size) {
    if (MCXT_HOOKS_SEE_CHUNKS)
        return mcxt_hook_chunk_resized(chunk, size) ? chunk->pointer : NULL;
    bool is_plain = chunk->pointer == chunk->slot;
    if (mcxt_tag_type(chunk->tag) == MCXT_CHUNK_LARGE) {
        char *resized = is_plain ? mcxt_large_resize(chunk->slot, chunk->block, size) : NULL;
        /* A move gives the block back, which is worth a copy once most of it is spare. */
        bool is_mostly_spare = old_size >= MCXT_BUFFER_SIZE && size < old_size / 2;
        if (resized != NULL || is_mostly_spare || size > old_size)
            return resized;
    }
    if (size <= old_size)
        return holds_already(chunk, old_size, size) ? chunk->pointer : NULL;
    const mcxt_methods *methods = chunk->block->context->methods;
    bool extended = is_plain && methods->extend != NULL &&
                    methods->extend(chunk->slot, chunk->tag, chunk->block, size);
    return extended ? chunk->pointer : NULL;
}

static char *move_chunk(const mcxt_chunk *chunk, size_t old_size, mcxt_request *request,
                        int flags) {
    MemoryContext context = chunk->block->context;
    request->slack = mcxt_hook_slack_for_move(old_size, request->size);
    /* The caller has counted this against any failure plan. */
    uint32_t plan = context->failure_plan;
    context->failure_plan = 0;
    char *moved = mcxt_alloc_general(
        context, request, (flags & ~MCXT_ALLOC_ZERO) | MCXT_ALLOC_FREEABLE | MCXT_ALLOC_NO_OOM);
    context->failure_plan = plan;
    if (moved != NULL) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a located chunk is not NULL. */
        memcpy(moved, chunk->pointer, mcxt_min(old_size, request->size));
        mcxt_free_chunk(chunk, request->caller);
    }
    return moved;
}

MCXT_NOINLINE void *mcxt_resize_general(void *pointer, size_t size, size_t alignment, int flags,
                                        const void *caller) {
    if (pointer != NULL && !mcxt_size_is_valid(size, flags))
        return mcxt_invalid_size(NULL, size, flags);
    mcxt_chunk chunk = mcxt_locate(pointer, "repalloc");
    MemoryContext context = chunk.block->context;
    mcxt_request old = mcxt_describe_chunk(&chunk);
    if (!mcxt_size_is_allowed(context, size, flags))
        return mcxt_wrong_slab_size(context, size, flags);
    if (size > old.size && mcxt_must_fail(context))
        return mcxt_out_of_memory(context, size, flags);

    bool may_stay = alignment <= old.alignment && !(flags & MCXT_ALLOC_NOFREE);
    char *resized = may_stay ? resize_slot(&chunk, old.size, size) : NULL;
    if (resized == NULL)
        resized =
            move_chunk(&chunk, old.size,
                       &(mcxt_request){size, mcxt_max(alignment, old.alignment), 0, caller}, flags);
    /* Hosts count on a shrink that never fails. */
    if (resized == NULL && may_stay && holds_already(&chunk, old.size, size))
        return pointer;
    if (resized == NULL)
        return mcxt_out_of_memory(context, size, flags);
    if ((flags & MCXT_ALLOC_ZERO) && size > old.size)
        memset(resized + old.size, 0, size - old.size);
    return resized;
}

static MCXT_NOINLINE void *move_classed(char *slot, size_t size, mcxt_tag tag, mcxt_block *block,
                                        int flags) {
    MemoryContext context = block->context;
    bool aligned16 = mcxt_tag_type(tag) == MCXT_CHUNK_CLASSED16;
    void *moved = (aligned16 ? context->alloc16 : context->alloc)(context, size, flags);
    if (MCXT_LIKELY(moved != NULL)) {
        memcpy(moved, slot, mcxt_allocset_usable_size(mcxt_tag_value(tag), aligned16));
        mcxt_allocset_free(slot, mcxt_tag_value(tag), block, aligned16);
    }
    return moved;
}

MCXT_HOT void *mcxt_grow_classed(char *slot, size_t size, mcxt_tag tag, mcxt_block *block,
                                 int flags) {
    MemoryContext context = block->context;
    bool aligned16 = mcxt_tag_type(tag) == MCXT_CHUNK_CLASSED16;
    /* A context in a special mode has its classed path closed. */
    if (MCXT_UNLIKELY(context->fast.class_count == 0))
        return mcxt_resize_general(slot, size, aligned16 ? 16 : 8, flags, NULL);
    if (mcxt_allocset_extend(slot, tag, block, size))
        return slot;
    return move_classed(slot, size, tag, block, flags);
}

MCXT_HOT void *repalloc(void *pointer, size_t size) {
    return mcxt_resize(pointer, size, MCXT_CHUNK_CLASSED, MCXT_CALLER);
}

void *repalloc_huge(void *pointer, size_t size) {
    return mcxt_resize_general(pointer, size, 8, MCXT_ALLOC_HUGE, MCXT_CALLER);
}

void *repalloc_extended(void *pointer, size_t size, int flags) {
    mcxt_require_flags(flags);
    return mcxt_resize_general(pointer, size, 8, flags, MCXT_CALLER);
}

void *repalloc_aligned(void *pointer, size_t size, size_t alignment, int flags) {
    mcxt_require_flags(flags);
    return mcxt_resize_general(pointer, size, mcxt_require_alignment(alignment), flags,
                               MCXT_CALLER);
}

static void *grow_zeroed(void *pointer, size_t old_size, size_t size, size_t alignment,
                         const void *caller) {
    if (old_size > size)
        mcxt_raise(MCXT_ERROR_INVALID_SIZE, "invalid repalloc0 call: oldsize %zu, new size %zu",
                   old_size, size);
    char *grown = mcxt_resize_general(pointer, size, alignment, 0, caller);
    memset(grown + old_size, 0, size - old_size);
    return grown;
}

void *repalloc0(void *pointer, size_t old_size, size_t size) {
    return grow_zeroed(pointer, old_size, size, 8, MCXT_CALLER);
}

void *mcxt_repalloc0_aligned(void *pointer, size_t old_size, size_t size, size_t alignment) {
    return grow_zeroed(pointer, old_size, size, mcxt_require_alignment(alignment), MCXT_CALLER);
}
