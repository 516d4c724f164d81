/* Resizing, for repalloc and the malloc face. */
#ifndef MCXT_ENTRY_RESIZE_H
#define MCXT_ENTRY_RESIZE_H

#include "mcxt/entry/entry.h"

/** Resizes any chunk in any variant, to at least the alignment given. */
void *mcxt_resize_general(void *pointer, size_t size, size_t alignment, int flags,
                          const void *caller);

/** Whether the pointer is a live AllocSet chunk of this type whose class already holds the size. */
static inline bool mcxt_fits_its_class(const void *pointer, size_t size, mcxt_chunk_type type) {
    mcxt_tag tag = mcxt_fast_tag(pointer);
    size_t spare = type == MCXT_CHUNK_CLASSED16 ? 8 : 0;
    return mcxt_tag_is_live(tag, type) && mcxt_tag_is_from(tag, mcxt_tag_block(pointer, tag)) &&
           size <= mcxt_class_size(mcxt_tag_value(tag)) + spare && size < MCXT_BUFFER_SIZE;
}

#endif
