/* The parts of AllocSet that pfree and repalloc have inline. */
#ifndef MCXT_KINDS_ALLOCSET_H
#define MCXT_KINDS_ALLOCSET_H

#include "mcxt/kinds/pages.h"

/** An AllocSet's freelists of 16-aligned slots: NULL until the first such request after a reset. */
typedef struct mcxt_allocset {
    MemoryContextData base;
    char **freelists16;
    mcxt_page **pages; /* for each class; NULL until the context is large enough */
} mcxt_allocset;

static inline char **mcxt_allocset_lists(MemoryContext context, bool aligned16) {
    return aligned16 ? ((mcxt_allocset *)context)->freelists16 : context->fast.freelists;
}

static inline size_t mcxt_allocset_usable_size(size_t size_class, bool aligned16) {
    return mcxt_class_size(size_class) + (aligned16 ? 8 : 0);
}

/** The whole of freeing a CLASSED or CLASSED16 slot. */
static inline void mcxt_allocset_free(char *slot, size_t size_class, mcxt_block *block,
                                      bool aligned16) {
    if (aligned16 && block->live_chunks != 0) {
        mcxt_page_free(slot, block);
        return;
    }
    MemoryContext context = block->context;
    context->dirty = true;
    mcxt_freelist_push(&mcxt_allocset_lists(context, aligned16)[size_class], slot);
}

/** The class of a 16-aligned slot, which holds 8 bytes more than the class and so fills its stride.
 */
static inline size_t mcxt_size_class16(size_t size) {
    size_t rounded = (size + 7) & ~(size_t)15;
    if (MCXT_LIKELY(rounded - 1 < MCXT_INLINE_CLASS_LIMIT))
        return mcxt_class_table.size_class[(rounded - 1) / 8];
    return mcxt_size_class(rounded);
}

/**
 * The extend method. The last slot carved can grow into the room after it. It does so only if its
 * new class has no free slot, or a loop that grows and frees would pile slots up there for ever.
 */
MCXT_INLINE bool mcxt_allocset_extend(char *slot, mcxt_tag tag, mcxt_block *block, size_t size) {
    MemoryContext context = block->context;
    bool aligned16 = mcxt_tag_type(tag) == MCXT_CHUNK_CLASSED16;
    if (slot + mcxt_allocset_usable_size(mcxt_tag_value(tag), aligned16) != context->fast.cursor ||
        size > context->chunk_limit)
        return false;
    size_t size_class = aligned16 ? mcxt_size_class16(size) : mcxt_size_class(size);
    size_t usable = mcxt_allocset_usable_size(size_class, aligned16);
    if (mcxt_allocset_lists(context, aligned16)[size_class] != NULL ||
        usable > (size_t)(context->fast.end - slot))
        return false;
    context->fast.cursor = slot + usable;
    mcxt_header_write(slot - MCXT_HEADER_SIZE, mcxt_typed(block->stamp, mcxt_tag_type(tag)),
                      size_class);
    return true;
}

#endif
