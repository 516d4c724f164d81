/*
 * Slab: slots of one size, taken from the fullest block so that the others can drain.
 *
 * Blocks with free slots wait in buckets, by how many they have. Two shortcuts let the inline path
 * serve most requests without touching a bucket, and both keep to the fullest block:
 *   - the cursor holds a block's uncarved slots, once that block is the fullest;
 *   - the stash, a freelist of one, holds a slot freed from a block that had no other free.
 * A block counts the slots in either as allocated. Any other free puts them back first.
 */
#include "mcxt/kinds/kinds.h"

#define BUCKET_COUNT 16
#define EMPTY_BLOCKS_KEPT 2

/* Follows the header of each block that is not a large slot's. */
typedef struct slab_block {
    struct slab_block *next;
    struct slab_block *previous;
    char *freelist;
    uint32_t free_slots; /* uncarved ones too */
    uint32_t capacity;
} slab_block;

typedef struct slab_context {
    MemoryContextData base;
    size_t stride;
    char **stash; /* one of base.fast.freelists: the one that the inline path would look at */
    unsigned bucket_shift;
    unsigned filled_buckets; /* a bit for each */
    unsigned empty_count;
    slab_block *empty_blocks;
    slab_block *buckets[BUCKET_COUNT];
} slab_context;

#define SLAB_BLOCK_HEADER mcxt_round_up(sizeof(slab_block), MCXT_BLOCK_ALIGNMENT)

static slab_block *slab_part(mcxt_block *block) { return (slab_block *)(block + 1); }

static mcxt_block *whole_block(slab_block *part) { return (mcxt_block *)part - 1; }

static size_t slot_alignment(size_t slot_size) { return mcxt_effective_alignment(slot_size, 8); }

static size_t stride_for(size_t slot_size) {
    return mcxt_round_up(MCXT_HEADER_SIZE + slot_size, slot_alignment(slot_size));
}

static size_t smallest_slab_block(size_t slot_size) {
    return sizeof(mcxt_block) + SLAB_BLOCK_HEADER + slot_alignment(slot_size) - 8 +
           stride_for(slot_size);
}

/* The size class whose stride is the Slab's own, or 0. */
static size_t matching_class(const slab_context *slab) {
    size_t size = slab->base.slot_size;
    size_t size_class = size <= MCXT_INLINE_CLASS_LIMIT ? mcxt_size_class(size) : 0;
    return MCXT_HEADER_SIZE + mcxt_class_size(size_class) == slab->stride ? size_class : 0;
}

static void slab_start(MemoryContext context) {
    slab_context *slab = (slab_context *)context;
    memset(&slab->stride, 0, sizeof *slab - offsetof(slab_context, stride));
    slab->stride = stride_for(context->slot_size);
    slab->stash = &context->fast.freelists[matching_class(slab)];
    while ((context->init_block_size / slab->stride) >> slab->bucket_shift >= BUCKET_COUNT)
        slab->bucket_shift++;
}

static void slab_open_fast_path(MemoryContext context) {
    context->fast.class_from = context->slot_size;
    context->fast.class_count = matching_class((slab_context *)context) != 0;
}

static unsigned bucket_for(const slab_context *slab, uint32_t free_slots) {
    return (free_slots - 1) >> slab->bucket_shift;
}

static void enter_bucket(slab_context *slab, slab_block *part) {
    unsigned bucket = bucket_for(slab, part->free_slots);
    part->previous = NULL;
    part->next = slab->buckets[bucket];
    if (part->next != NULL)
        part->next->previous = part;
    slab->buckets[bucket] = part;
    slab->filled_buckets |= 1U << bucket;
}

static void leave_bucket(slab_context *slab, slab_block *part) {
    unsigned bucket = bucket_for(slab, part->free_slots);
    *(part->previous != NULL ? &part->previous->next : &slab->buckets[bucket]) = part->next;
    if (part->next != NULL)
        part->next->previous = part->previous;
    if (slab->buckets[bucket] == NULL)
        slab->filled_buckets &= ~(1U << bucket);
}

static MCXT_NOINLINE void retire_empty_block(slab_context *slab, slab_block *part) {
    if (slab->empty_count == EMPTY_BLOCKS_KEPT) {
        mcxt_block_release(whole_block(part));
        return;
    }
    mcxt_block_rewind(whole_block(part));
    part->freelist = NULL;
    part->next = slab->empty_blocks;
    slab->empty_blocks = part;
    slab->empty_count++;
}

/* A block is in a bucket when some of its slots are free, but not all. */
static inline void set_free_slots(slab_context *slab, slab_block *part, uint32_t free_slots) {
    bool was_listed = part->free_slots != 0 && part->free_slots != part->capacity;
    bool is_listed = free_slots != 0 && free_slots != part->capacity;
    bool stays = was_listed && is_listed &&
                 bucket_for(slab, part->free_slots) == bucket_for(slab, free_slots);
    if (was_listed && !stays)
        leave_bucket(slab, part);
    part->free_slots = free_slots;
    if (is_listed && !stays)
        enter_bucket(slab, part);
    else if (free_slots == part->capacity)
        retire_empty_block(slab, part);
}

static void return_slot(slab_context *slab, char *slot, mcxt_block *block) {
    slab_block *part = slab_part(block);
    mcxt_freelist_push(&part->freelist, slot);
    set_free_slots(slab, part, part->free_slots + 1);
}

static void close_cursor(slab_context *slab) {
    mcxt_block *block = slab->base.current;
    if (block == NULL)
        return;
    size_t room = mcxt_room(&slab->base);
    mcxt_carve_from(&slab->base, NULL);
    if (room >= slab->stride)
        set_free_slots(slab, slab_part(block), (uint32_t)room / (uint32_t)slab->stride);
}

static slab_block *take_empty_block(slab_context *slab) {
    slab_block *part = slab->empty_blocks;
    if (part != NULL) {
        slab->empty_blocks = part->next;
        slab->empty_count--;
        return part;
    }
    size_t slot_size = slab->base.slot_size;
    mcxt_block_size size = {slab->base.init_block_size, smallest_slab_block(slot_size)};
    mcxt_block *block = mcxt_block_add(&slab->base, size, SLAB_BLOCK_HEADER);
    if (block == NULL)
        return NULL;
    block->start +=
        mcxt_padding((uintptr_t)block->start + MCXT_HEADER_SIZE, slot_alignment(slot_size));
    block->top = block->start;
    uint32_t capacity = (uint32_t)mcxt_block_capacity(block) / (uint32_t)slab->stride;
    *slab_part(block) = (slab_block){.free_slots = capacity, .capacity = capacity};
    return slab_part(block);
}

static char *slab_carve(slab_context *slab) {
    return mcxt_header_write(mcxt_carve(&slab->base, slab->stride), slab->base.fast.stamp, 0);
}

static MCXT_NOINLINE void *slab_alloc_cold(MemoryContext context, size_t size, int flags) {
    MCXT_TOOK(MCXT_PATH_COLD);
    slab_context *slab = (slab_context *)context;
    if (size != context->slot_size)
        return mcxt_wrong_slab_size(context, size, flags);
    char *slot = *slab->stash;
    if (slot != NULL)
        return mcxt_freelist_pop(slab->stash) ? slot : mcxt_damaged_link(context, slot);
    if (mcxt_room(context) >= slab->stride)
        return slab_carve(slab);
    if (size > context->chunk_limit)
        return mcxt_large_alloc(context, size, flags);

    close_cursor(slab);
    slab_block *part = slab->filled_buckets != 0
                           ? slab->buckets[__builtin_ctz(slab->filled_buckets)]
                           : take_empty_block(slab);
    if (part == NULL)
        return mcxt_out_of_memory(context, size, flags);
    slot = part->freelist;
    if (slot == NULL) {
        set_free_slots(slab, part, 0);
        mcxt_carve_from(context, whole_block(part));
        return slab_carve(slab);
    }
    if (!mcxt_freelist_pop(&part->freelist))
        return mcxt_damaged_link(context, slot);
    set_free_slots(slab, part, part->free_slots - 1);
    return slot;
}

MCXT_HOT void *mcxt_SlabAlloc(MemoryContext context, size_t size, int flags) {
    slab_context *slab = (slab_context *)context;
    if (MCXT_UNLIKELY(size != context->slot_size || MCXT_FORCED_COLD))
        return slab_alloc_cold(context, size, flags);
    char *slot = *slab->stash;
    if (slot != NULL ? !mcxt_freelist_pop(slab->stash) : mcxt_room(context) < slab->stride)
        return slab_alloc_cold(context, size, flags);
    MCXT_TOOK(MCXT_PATH_FAST);
    return slot != NULL ? slot : slab_carve(slab);
}

/* The stride gives no more alignment than a plain request has, so more takes a block of its own. */
static void *slab_alloc16(MemoryContext context, size_t size, int flags) {
    if (size != context->slot_size)
        return mcxt_wrong_slab_size(context, size, flags);
    return mcxt_large_alloc(context, size, flags);
}

static void *slab_alloc_nofree(MemoryContext context, size_t size, size_t alignment, int flags) {
    if (size != context->slot_size || alignment > slot_alignment(size) ||
        size > context->chunk_limit)
        return mcxt_large_alloc_nofree(context, size, alignment, flags);
    char *slot = mcxt_SlabAlloc(context, size, flags);
    if (slot != NULL)
        mcxt_header_flip(slot, mcxt_typed(0, MCXT_CHUNK_BOGUS_FREE ^ MCXT_CHUNK_PLACED));
    return slot;
}

static MCXT_NOINLINE void slab_free_to_block(slab_context *slab, char *slot, mcxt_block *block) {
    close_cursor(slab);
    char *stashed = *slab->stash;
    if (stashed != NULL) {
        mcxt_tag tag = mcxt_tag_of(stashed);
        if (!mcxt_tag_has_magic(tag) || !mcxt_freelist_pop(slab->stash))
            mcxt_damaged_link(&slab->base, stashed);
        return_slot(slab, stashed, mcxt_tag_block(stashed, tag));
    }
    return_slot(slab, slot, block);
}

static MCXT_HOT void slab_free(char *slot, mcxt_tag tag, mcxt_block *block) {
    (void)tag;
    slab_context *slab = (slab_context *)block->context;
    if (slab_part(block)->free_slots == 0 && *slab->stash == NULL)
        mcxt_freelist_push(slab->stash, slot);
    else
        slab_free_to_block(slab, slot, block);
}

static size_t slab_usable_size(const char *slot, mcxt_tag tag, const mcxt_block *block) {
    (void)slot;
    (void)tag;
    return ((const slab_context *)block->context)->stride - MCXT_HEADER_SIZE;
}

static mcxt_freed slab_audit(MemoryContext context) {
    slab_context *slab = (slab_context *)context;
    size_t freed = mcxt_freelist_audit(context, *slab->stash);
    for (unsigned bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        const slab_block *previous = NULL;
        for (slab_block *part = slab->buckets[bucket]; part != NULL; part = part->next) {
            const mcxt_block *block = whole_block(part);
            size_t listed = mcxt_freelist_audit(context, part->freelist);
            size_t uncarved = (size_t)(mcxt_block_end(block) - block->top) / slab->stride;
            if (part->previous != previous || listed + uncarved != part->free_slots ||
                bucket_for(slab, part->free_slots) != bucket)
                mcxt_damaged_context(context, "a block's count of free chunks is wrong", block);
            freed += listed;
            previous = part;
        }
    }
    return (mcxt_freed){freed, freed * slab->stride};
}

/* A Slab's cursor moves only by whole strides, so it has no make_room. */
const mcxt_methods mcxt_slab_methods = {
    .kind = MCXT_KIND_SLAB,
    .name = "Slab",
    .context_size = sizeof(slab_context),
    .chunk_type = MCXT_CHUNK_PLACED,
    .start = slab_start,
    .open_fast_path = slab_open_fast_path,
    .alloc = mcxt_SlabAlloc,
    .alloc16 = slab_alloc16,
    .alloc_nofree = slab_alloc_nofree,
    .free = slab_free,
    .usable_size = slab_usable_size,
    .audit = slab_audit,
};
