/*
 * The checking variant's fast path. The inline paths must stay closed, since programs compile them
 * in; this one carves plain chunks in the size ranges that they would have had.
 */
#ifndef MCXT_DEBUG_QUICK_H
#define MCXT_DEBUG_QUICK_H

#include "mcxt/base/probe.h"
#include "mcxt/debug/record.h"

#if MCXT_CHECKING && !MCXT_HAS_TOOL

/** Starts a plain chunk in a slot that came from a freelist, after verifying what that held. */
void *mcxt_quick_reuse(char *slot, size_t size, int flags, const void *caller);

MCXT_INLINE char *mcxt_quick_nofree_slot(MemoryContext context, size_t slot_size) {
    char *header = mcxt_fast_carve(&context->fast, MCXT_HEADER_SIZE + slot_size);
    if (MCXT_UNLIKELY(header == NULL))
        return NULL;
    return mcxt_header_write(header, mcxt_typed(context->current->stamp, MCXT_CHUNK_BOGUS_FREE), 0);
}

/**
 * Returns a chunk, or NULL if the general path must serve the request. Without may_reuse it leaves
 * the freelists alone, and so calls nothing and saves no register.
 */
MCXT_INLINE void *mcxt_hook_alloc_quickly(MemoryContext context, size_t size, int flags,
                                          const void *caller, bool may_reuse) {
    if (MCXT_UNLIKELY(context == NULL || (unsigned)flags >= 2 * MCXT_ALLOC_NOFREE ||
                      mcxt_randomizes() || MCXT_FORCED_COLD))
        return NULL;
    const mcxt_quick_ranges *ranges = &context->debug.quick;
    size_t slot_size = mcxt_slot_size(size, 8); /* it may wrap, but then no range has the size */
    char *slot = NULL;
    if (!(flags & MCXT_ALLOC_NOFREE) && size - ranges->class_from < ranges->class_count) {
        size_t size_class = mcxt_class_table.size_class[(slot_size - 1) / 8];
        bool reuses = context->fast.freelists[size_class] != NULL;
        if (MCXT_UNLIKELY(reuses && !may_reuse))
            return NULL;
        slot = mcxt_fast_classed(&context->fast, slot_size);
        if (may_reuse && reuses && slot != NULL)
            return mcxt_not_null(mcxt_quick_reuse(slot, size, flags, caller));
    } else if (size < ((flags & MCXT_ALLOC_NOFREE) ? ranges->nofree_count : ranges->bump_count)) {
        slot = mcxt_quick_nofree_slot(context, slot_size);
    }
    if (MCXT_UNLIKELY(slot == NULL))
        return NULL;

    __builtin_prefetch(slot + MCXT_PREFETCH_DISTANCE, 1);
    MCXT_TOOK(MCXT_PATH_FAST);
    /* The remainder is the size itself, in a form that lets the compiler drop the other cases. */
    mcxt_record record = mcxt_plain_record(slot, size % MCXT_BUFFER_SIZE, 0, MCXT_LIVE);
    mcxt_record_chain(context->current, slot);
    mcxt_record_start(context->current, &record, caller);
    return mcxt_not_null((flags & MCXT_ALLOC_ZERO) ? memset(record.chunk, 0, size) : record.chunk);
}

#else

MCXT_INLINE void *mcxt_hook_alloc_quickly(MemoryContext context, size_t size, int flags,
                                          const void *caller, bool may_reuse) {
    (void)context, (void)size, (void)flags, (void)caller, (void)may_reuse;
    return NULL;
}

#endif

#endif
