/*
 * AllocSet: the general-purpose kind. A request is rounded up to a size class, and a freed slot
 * waits on its class's freelist. Blocks are given up only by a reset, apart from pages.h's.
 */
#include "mcxt/kinds/allocset.h"

_Static_assert(sizeof(mcxt_block) + sizeof(mcxt_allocset) <= MCXT_MIN_BLOCK_SIZE,
               "a context must fit in the smallest block, in the debug variants too");

static void allocset_start(MemoryContext context) {
    ((mcxt_allocset *)context)->freelists16 = NULL;
    ((mcxt_allocset *)context)->pages = NULL;
}

static MCXT_NOINLINE void *allocset_alloc_cold(MemoryContext context, size_t size, int flags) {
    MCXT_TOOK(MCXT_PATH_COLD);
    if (size > context->chunk_limit)
        return mcxt_large_alloc(context, size, flags);
    size_t size_class = mcxt_size_class(mcxt_max(size, 1));
    char *slot = context->fast.freelists[size_class];
    if (slot != NULL)
        return mcxt_freelist_pop(&context->fast.freelists[size_class])
                   ? slot
                   : mcxt_damaged_link(context, slot);
    size_t stride = MCXT_HEADER_SIZE + mcxt_class_size(size_class);
    if (mcxt_room(context) < stride && !mcxt_blocks_grow(context, stride))
        return mcxt_out_of_memory(context, size, flags);
    return mcxt_header_write(mcxt_carve(context, stride), context->fast.stamp, size_class);
}

MCXT_HOT void *mcxt_AllocSetAlloc(MemoryContext context, size_t size, int flags) {
    if (MCXT_UNLIKELY(size - 1 >= context->chunk_limit || MCXT_FORCED_COLD))
        return allocset_alloc_cold(context, size, flags);
    size_t size_class = mcxt_size_class(size);
    char *slot = context->fast.freelists[size_class];
    if (slot != NULL) {
        if (MCXT_UNLIKELY(!mcxt_freelist_pop(&context->fast.freelists[size_class])))
            return allocset_alloc_cold(context, size, flags);
        MCXT_TOOK(MCXT_PATH_FAST);
        return slot;
    }
    size_t stride = MCXT_HEADER_SIZE + mcxt_class_size(size_class);
    if (MCXT_UNLIKELY(mcxt_room(context) < stride))
        return allocset_alloc_cold(context, size, flags);
    MCXT_TOOK(MCXT_PATH_FAST);
    return mcxt_header_write(mcxt_carve(context, stride), context->fast.stamp, size_class);
}

/* A 16-aligned slot's stride is a multiple of 16, so only a change of type costs any padding. */
static size_t stride16(size_t size_class) {
    return 2 * MCXT_HEADER_SIZE + mcxt_class_size(size_class);
}

static char *carve16(MemoryContext context, size_t size_class) {
    char *header = context->fast.cursor + (~(uintptr_t)context->fast.cursor & 8);
    context->fast.cursor = header + stride16(size_class);
    return mcxt_header_write(header, mcxt_typed(context->fast.stamp, MCXT_CHUNK_CLASSED16),
                             size_class);
}

static void *carve_zeroed(MemoryContext context, size_t size) {
    size = MCXT_ROUND8(size);
    if (mcxt_room(context) < size && !mcxt_blocks_grow(context, size))
        return NULL;
    context->dirty = true;
    return memset(mcxt_carve(context, size), 0, size);
}

static MCXT_NOINLINE void *allocset_alloc16_cold(MemoryContext context, size_t size, int flags) {
    MCXT_TOOK(MCXT_PATH_COLD);
    if (size > context->chunk_limit)
        return mcxt_large_alloc(context, size, flags);
    mcxt_allocset *set = (mcxt_allocset *)context;
    size_t size_class = mcxt_size_class16(size);
    size_t stride = stride16(size_class);
    /* The lists come with the first chunk, because pfree must not fail for want of them. */
    bool is_first = set->freelists16 == NULL;
    if (is_first) {
        size_t both = MCXT_ROUND8(sizeof context->fast.freelists) + 8 + stride;
        if (mcxt_room(context) < both && !mcxt_blocks_grow(context, both))
            return mcxt_out_of_memory(context, size, flags);
        set->freelists16 = carve_zeroed(context, sizeof context->fast.freelists);
    }
    char *slot = set->freelists16[size_class];
    if (slot != NULL)
        return mcxt_freelist_pop(&set->freelists16[size_class]) ? slot
                                                                : mcxt_damaged_link(context, slot);
    if (set->pages != NULL && size_class < MCXT_PAGED_CLASSES) {
        slot = mcxt_pages_take(context, &set->pages[size_class], size_class, stride);
        if (slot != NULL)
            return slot;
    }
    bool fits = mcxt_room(context) >= 8 + stride;
    if (!fits && !mcxt_blocks_grow(context, 8 + stride))
        return mcxt_out_of_memory(context, size, flags);
    slot = carve16(context, size_class);
    /* Only where the fast path would have declined, so that both turn to pages together. */
    if ((is_first || !fits) && set->pages == NULL && context->held_bytes >= MCXT_PAGES_FROM)
        set->pages = carve_zeroed(context, MCXT_PAGED_CLASSES * sizeof(mcxt_page *));
    return slot;
}

static MCXT_HOT void *allocset_alloc16(MemoryContext context, size_t size, int flags) {
    mcxt_allocset *set = (mcxt_allocset *)context;
    char **lists = set->freelists16;
    if (MCXT_UNLIKELY(size > context->chunk_limit || lists == NULL || MCXT_FORCED_COLD))
        return allocset_alloc16_cold(context, size, flags);
    size_t size_class = mcxt_size_class16(size);
    char *slot = lists[size_class];
    if (slot != NULL) {
        slot = mcxt_freelist_pop(&lists[size_class]) ? slot : NULL;
    } else if (set->pages != NULL && size_class < MCXT_PAGED_CLASSES) {
        if (MCXT_LIKELY(set->pages[size_class] != NULL))
            slot = mcxt_page_take(set->pages[size_class], size_class, stride16(size_class));
    } else if (MCXT_LIKELY(mcxt_room(context) >= 8 + stride16(size_class))) {
        slot = carve16(context, size_class);
    }
    if (MCXT_UNLIKELY(slot == NULL))
        return allocset_alloc16_cold(context, size, flags);
    MCXT_TOOK(MCXT_PATH_FAST);
    return slot;
}

static bool is_aligned16(mcxt_tag tag) { return mcxt_tag_type(tag) == MCXT_CHUNK_CLASSED16; }

static void allocset_free(char *slot, mcxt_tag tag, mcxt_block *block) {
    mcxt_allocset_free(slot, mcxt_tag_value(tag), block, is_aligned16(tag));
}

static size_t allocset_usable_size(const char *slot, mcxt_tag tag, const mcxt_block *block) {
    (void)slot;
    (void)block;
    return mcxt_allocset_usable_size(mcxt_tag_value(tag), is_aligned16(tag));
}

static mcxt_freed allocset_audit(MemoryContext context) {
    char **lists16 = ((mcxt_allocset *)context)->freelists16;
    mcxt_page **pages = ((mcxt_allocset *)context)->pages;
    mcxt_freed freed = {0};
    for (size_t size_class = 0; size_class < MCXT_CLASS_COUNT; size_class++) {
        size_t plain = mcxt_freelist_audit(context, context->fast.freelists[size_class]);
        size_t aligned = lists16 != NULL ? mcxt_freelist_audit(context, lists16[size_class]) : 0;
        if (pages != NULL && size_class < MCXT_PAGED_CLASSES)
            aligned += mcxt_pages_audit(context, &pages[size_class], stride16(size_class));
        freed.chunks += plain + aligned;
        freed.bytes += plain * (MCXT_HEADER_SIZE + mcxt_class_size(size_class)) +
                       aligned * stride16(size_class);
    }
    return freed;
}

const mcxt_methods mcxt_allocset_methods = {
    .kind = MCXT_KIND_ALLOCSET,
    .name = "AllocSet",
    .context_size = sizeof(mcxt_allocset),
    .chunk_type = MCXT_CHUNK_CLASSED,
    .start = allocset_start,
    .open_fast_path = mcxt_open_classed_path,
    .alloc = mcxt_AllocSetAlloc,
    .alloc16 = allocset_alloc16,
    .alloc_nofree = mcxt_bump_alloc_aligned,
    .make_room = mcxt_blocks_grow,
    .free = allocset_free,
    .usable_size = allocset_usable_size,
    .extend = mcxt_allocset_extend,
    .audit = allocset_audit,
};
