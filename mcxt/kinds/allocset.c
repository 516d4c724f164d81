/*
 * AllocSet: the general-purpose kind. A request is rounded up to a size class, and a freed slot
 * waits on its class's freelist. Blocks are given up only by a reset.
 */
#include "mcxt/kinds/allocset.h"

static void allocset_start(MemoryContext context) {
    ((mcxt_allocset *)context)->freelists16 = NULL;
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

static MCXT_NOINLINE void *allocset_alloc16_cold(MemoryContext context, size_t size, int flags) {
    MCXT_TOOK(MCXT_PATH_COLD);
    if (size > context->chunk_limit)
        return mcxt_large_alloc(context, size, flags);
    mcxt_allocset *set = (mcxt_allocset *)context;
    size_t size_class = mcxt_size_class16(size);
    char *slot = set->freelists16 != NULL ? set->freelists16[size_class] : NULL;
    if (slot != NULL)
        return mcxt_freelist_pop(&set->freelists16[size_class]) ? slot
                                                                : mcxt_damaged_link(context, slot);
    /* The lists are made now, because pfree must not fail for want of them. */
    size_t lists_size = set->freelists16 != NULL ? 0 : MCXT_ROUND8(sizeof context->fast.freelists);
    size_t bytes = lists_size + 8 + stride16(size_class);
    if (mcxt_room(context) < bytes && !mcxt_blocks_grow(context, bytes))
        return mcxt_out_of_memory(context, size, flags);
    if (lists_size != 0) {
        set->freelists16 = memset(mcxt_carve(context, lists_size), 0, lists_size);
        context->dirty = true;
    }
    return carve16(context, size_class);
}

static MCXT_HOT void *allocset_alloc16(MemoryContext context, size_t size, int flags) {
    char **lists = ((mcxt_allocset *)context)->freelists16;
    if (MCXT_UNLIKELY(size > context->chunk_limit || lists == NULL || MCXT_FORCED_COLD))
        return allocset_alloc16_cold(context, size, flags);
    size_t size_class = mcxt_size_class16(size);
    char *slot = lists[size_class];
    if (slot != NULL) {
        if (MCXT_UNLIKELY(!mcxt_freelist_pop(&lists[size_class])))
            return allocset_alloc16_cold(context, size, flags);
        MCXT_TOOK(MCXT_PATH_FAST);
        return slot;
    }
    if (MCXT_UNLIKELY(mcxt_room(context) < 8 + stride16(size_class)))
        return allocset_alloc16_cold(context, size, flags);
    MCXT_TOOK(MCXT_PATH_FAST);
    return carve16(context, size_class);
}

static bool is_aligned16(mcxt_tag tag) { return mcxt_tag_type(tag) == MCXT_CHUNK_CLASSED16; }

static void allocset_free(char *slot, mcxt_tag tag, mcxt_block *block) {
    mcxt_allocset_free(slot, mcxt_tag_value(tag), block->context, is_aligned16(tag));
}

static size_t allocset_usable_size(const char *slot, mcxt_tag tag, const mcxt_block *block) {
    (void)slot;
    (void)block;
    return mcxt_allocset_usable_size(mcxt_tag_value(tag), is_aligned16(tag));
}

static mcxt_freed allocset_audit(MemoryContext context) {
    char **lists16 = ((mcxt_allocset *)context)->freelists16;
    mcxt_freed freed = {0};
    for (size_t size_class = 0; size_class < MCXT_CLASS_COUNT; size_class++) {
        size_t plain = mcxt_freelist_audit(context, context->fast.freelists[size_class]);
        size_t aligned = lists16 != NULL ? mcxt_freelist_audit(context, lists16[size_class]) : 0;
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
