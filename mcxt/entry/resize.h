/* Resizing, for repalloc and the malloc face. */
#ifndef MCXT_ENTRY_RESIZE_H
#define MCXT_ENTRY_RESIZE_H

#include "mcxt/entry/entry.h"

/** Resizes any chunk in any variant, to at least the alignment given. */
void *mcxt_resize_general(void *pointer, size_t size, size_t alignment, int flags,
                          const void *caller);

/** Grows a verified AllocSet chunk beyond its class. */
void *mcxt_grow_classed(char *slot, size_t size, mcxt_tag tag, mcxt_block *block, int flags);

/** repalloc, or with CLASSED16 the malloc face's realloc. */
MCXT_INLINE void *mcxt_resize(void *pointer, size_t size, mcxt_chunk_type type,
                              const void *caller) {
    bool aligned16 = type == MCXT_CHUNK_CLASSED16;
    int flags = aligned16 ? MCXT_MALLOC_FLAGS : 0;
    mcxt_glance glance = mcxt_glance_at(pointer);
    if (MCXT_UNLIKELY(!mcxt_glance_shows(glance, type) || size >= MCXT_BUFFER_SIZE))
        return mcxt_resize_general(pointer, size, aligned16 ? 16 : 8, flags, caller);
    if (MCXT_LIKELY(size <= mcxt_allocset_usable_size(glance.value, aligned16)))
        return pointer;
    return mcxt_grow_classed(pointer, size, glance.tag, glance.block, flags);
}

#endif
