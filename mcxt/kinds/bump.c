/* Bump: slots are carved exactly, have no header in release, and are freed only by a reset. */
#include "mcxt/kinds/kinds.h"

/* A larger slot would waste too much of the block that it does not fit in. */
#define SLOTS_PER_LARGEST_BLOCK 8

static void bump_start(MemoryContext context) { (void)context; }

static void bump_open_fast_path(MemoryContext context) {
    context->fast.bump_limit = MCXT_INLINE_NOFREE_LIMIT;
}

/* The bytes from the cursor to a slot with this alignment. */
static inline size_t bump_lead(MemoryContext context, size_t alignment) {
    if (alignment <= 8)
        return MCXT_NOFREE_HEADER_SIZE;
    return MCXT_NOFREE_HEADER_SIZE +
           mcxt_padding((uintptr_t)context->fast.cursor + MCXT_NOFREE_HEADER_SIZE, alignment);
}

static inline char *bump_carve(MemoryContext context, size_t lead, size_t size) {
    char *slot = mcxt_carve(context, lead + size) + lead;
    if (MCXT_NOFREE_HEADER_SIZE != 0)
        mcxt_header_write(slot - MCXT_HEADER_SIZE,
                          mcxt_typed(context->current->stamp, MCXT_CHUNK_BOGUS_FREE), 0);
    return slot;
}

MCXT_NOINLINE void *mcxt_bump_alloc_aligned(MemoryContext context, size_t size, size_t alignment,
                                            int flags) {
    MCXT_TOOK(MCXT_PATH_COLD);
    if (!mcxt_size_is_valid(size, flags))
        return mcxt_invalid_size(context, size, flags);
    alignment = mcxt_effective_alignment(size, alignment);
    size_t rounded = MCXT_ROUND8(mcxt_max(size, 1));
    if (bump_lead(context, alignment) + rounded > mcxt_room(context)) {
        size_t most = MCXT_NOFREE_HEADER_SIZE + alignment - 8 + rounded;
        if (most > context->max_block_size / SLOTS_PER_LARGEST_BLOCK)
            return mcxt_large_alloc_nofree(context, size, alignment, flags);
        if (!context->methods->make_room(context, most))
            return mcxt_out_of_memory(context, size, flags);
    }
    return bump_carve(context, bump_lead(context, alignment), rounded);
}

static inline void *bump_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    size_t lead = bump_lead(context, alignment);
    if (MCXT_UNLIKELY(size - 1 >= MCXT_INLINE_NOFREE_LIMIT ||
                      lead + MCXT_ROUND8(size) > mcxt_room(context) || MCXT_FORCED_COLD))
        return mcxt_bump_alloc_aligned(context, size, alignment, flags);
    MCXT_TOOK(MCXT_PATH_FAST);
    return bump_carve(context, lead, MCXT_ROUND8(size));
}

MCXT_HOT void *mcxt_BumpAlloc(MemoryContext context, size_t size, int flags) {
    return bump_alloc(context, size, 8, flags);
}

MCXT_HOT void *mcxt_bump_alloc16(MemoryContext context, size_t size, int flags) {
    return bump_alloc(context, size, 16, flags);
}

static mcxt_freed bump_audit(MemoryContext context) {
    (void)context;
    return (mcxt_freed){0};
}

/* No slot of a Bump has a header that passes for a freeable one, so it needs no more methods. */
const mcxt_methods mcxt_bump_methods = {
    .kind = MCXT_KIND_BUMP,
    .name = "Bump",
    .context_size = sizeof(MemoryContextData),
    .chunk_type = MCXT_CHUNK_BOGUS_FREE,
    .start = bump_start,
    .open_fast_path = bump_open_fast_path,
    .alloc = mcxt_BumpAlloc,
    .alloc16 = mcxt_bump_alloc16,
    .alloc_nofree = mcxt_bump_alloc_aligned,
    .make_room = mcxt_blocks_grow,
    .audit = bump_audit,
};
