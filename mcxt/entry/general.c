/* The general path of an allocation: alignment, nofree, zeroing, injected failure and the hooks. */
#include "mcxt/entry/entry.h"

/* The size has been checked, and this path reports failure itself, with the size that was asked. */
#define KIND_FLAGS (MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM | MCXT_ALLOC_QUIET)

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

/* Takes a slot with room to spare, and puts the chunk inside it. */
static inline char *place_within_slot(MemoryContext context, const mcxt_request *request,
                                      bool nofree) {
    size_t alignment = mcxt_effective_alignment(request->size, request->alignment);
    size_t size = mcxt_slot_size(request->size, alignment) + request->slack;
    char *slot;
    if (nofree && size <= MaxAllocHugeSize)
        slot = context->methods->alloc_nofree(context, size, 8, KIND_FLAGS);
    else if (context->slot_size != 0 && context->slot_size != size)
        slot = mcxt_large_alloc(context, size, KIND_FLAGS);
    else
        slot = context->methods->alloc(context, size, KIND_FLAGS);
    if (slot == NULL)
        return NULL;

    /* The hook verifies what a reused slot held, so it comes before any write. */
    mcxt_hook_chunk_allocated(slot, request);
    char *chunk = mcxt_chunk_in_slot(slot, alignment);
    if (alignment > 8) {
        char *redirect = chunk - MCXT_RED_ZONE_BEFORE - MCXT_REDIRECT_SIZE;
        mcxt_poke(redirect, (uint64_t)(chunk - slot));
        mcxt_header_write(redirect + 8,
                          mcxt_typed(mcxt_tag_of(slot) & MCXT_TAG_STAMP_MASK, MCXT_CHUNK_REDIRECT),
                          (size_t)__builtin_ctzl(request->alignment));
    }
    return chunk;
}

static inline char *place(MemoryContext context, const mcxt_request *request, bool nofree) {
    const mcxt_methods *methods = context->methods;
    size_t size = request->size;
    if (MCXT_HOOKS_SEE_CHUNKS)
        return place_within_slot(context, request, nofree);
    if (nofree)
        return methods->alloc_nofree(context, size, request->alignment, KIND_FLAGS);
    if (request->alignment == 8)
        return methods->alloc(context, size, KIND_FLAGS);
    if (request->alignment == 16)
        return methods->alloc16(context, size, KIND_FLAGS);
    return place_within_slot(context, request, false);
}

/* Memory is not out while a quarantine holds slots that could serve, or that pin whole blocks. */
static MCXT_COLD char *place_after_draining(MemoryContext context, const mcxt_request *request,
                                            bool nofree) {
    MemoryContext refused_by = mcxt_thread.refused_by;
    bool drained = mcxt_recycle_quarantined(context, true);
    mcxt_thread.refused_by = refused_by;
    if (!drained && request->slack == 0)
        return NULL;
    mcxt_request tight = *request;
    tight.slack = 0;
    return place(context, &tight, nofree);
}

void *mcxt_alloc_general(MemoryContext context, const mcxt_request *request, int flags) {
    mcxt_require_context(context, "an allocation");
    size_t size = request->size;
    if (MCXT_UNLIKELY(!mcxt_size_is_allowed(context, size, flags)))
        return mcxt_wrong_slab_size(context, size, flags);
    if (mcxt_must_fail(context))
        return mcxt_out_of_memory(context, size, flags);

    bool nofree = (flags & MCXT_ALLOC_NOFREE) ||
                  (context->nofree && !(flags & MCXT_ALLOC_FREEABLE)) ||
                  context->methods->free == NULL;
    char *chunk = place(context, request, nofree);
    if (MCXT_UNLIKELY(chunk == NULL) &&
        (chunk = place_after_draining(context, request, nofree)) == NULL)
        return mcxt_out_of_memory(context, size, flags);
    return (flags & MCXT_ALLOC_ZERO) ? memset(chunk, 0, size) : chunk;
}
