/*
 * Slab: chunks of one size, in slots, taken from the fullest block so that the others can drain.
 *
 * Blocks with free slots wait in buckets, by how many they have. Two shortcuts let the inline path
 * serve most requests without touching a bucket, and both keep to the fullest block:
 *   - the cursor holds a block's uncarved slots, once that block is the fullest;
 *   - the spare, a freelist of one, holds a slot freed from a block that had no other free.
 * A block counts the slots in either as allocated. Any other free puts them back first.
 *
 * A request that needs more alignment than the slots have, or more room (as a watcher's may),
 * widens them until the next reset. Blocks of the narrower slots then serve only when memory is
 * out, and go as they empty.
 */
#include "mcxt/kinds/chunks.h"

#define BUCKET_COUNT 16
#define EMPTY_BLOCKS_KEPT 2
#define LARGEST_SLOT (MCXT_MAX_BLOCK_SIZE / 2)
/*
 * A block size must leave this much beside one chunk. If that is too little, blocks are enlarged.
 */
#define LEAST_BLOCK_OVERHEAD 104

/* The kind's part of a block. */
typedef struct slab_block {
    _Alignas(8) struct slab_block *next;
    struct slab_block *previous;
    char *freelist;
    uint32_t free_slots; /* uncarved ones too */
    uint32_t capacity;
    uint32_t stride;
    uint32_t alignment;
} slab_block;

typedef struct slab_context {
    MemoryContextData base;
    size_t stride;
    size_t alignment;
    char **lists; /* what the inline path is given, once a chunk has been freed */
    char *spare;
    mcxt_block *spare_block;
    unsigned bucket_shift;
    unsigned filled_buckets; /* a bit for each */
    unsigned empty_count;
    slab_block *empty_blocks;
    slab_block *buckets[BUCKET_COUNT];
} slab_context;

static slab_context *slab_of(MemoryContext context) { return (slab_context *)(void *)context; }

/* No block that holds slots holds the context too. */
static slab_block *slab_part(const mcxt_block *block) { return (slab_block *)(void *)(block + 1); }

static mcxt_block *whole_block(slab_block *part) { return (mcxt_block *)(void *)part - 1; }

static bool slab_sizes_are_valid(const char *name, const MemoryContextOptions *options) {
    if (!mcxt_size_option_is_valid(name, "chunk size", options->chunk_size, 1, MaxAllocSize) ||
        !mcxt_size_option_is_valid(name, "block size", options->init_block_size, 1,
                                   MCXT_LARGEST_BLOCK_OPTION))
        return false;
    if (options->init_block_size >= MCXT_ROUND8(options->chunk_size) + LEAST_BLOCK_OVERHEAD)
        return true;
    mcxt_error_record(MCXT_ERROR_INVALID_ARGUMENT,
                      "block size %zu for slab is too small for %zu-byte chunks, in \"%s\"",
                      options->init_block_size, options->chunk_size, name);
    return false;
}

/* The class of the chunk size, if the inline path has one; or 0. */
static size_t inline_class(MemoryContext context) {
    return context->chunk_size <= MCXT_INLINE_CLASS_LIMIT ? mcxt_size_class(context->chunk_size)
                                                          : 0;
}

static void shape_slots(slab_context *slab, size_t stride, size_t alignment) {
    slab->stride = mcxt_round_up(stride, alignment);
    slab->alignment = alignment;
    slab->bucket_shift = 0;
    while ((mcxt_round_up(slab->base.init_block_size, MCXT_GRANULE) / slab->stride) >>
           slab->bucket_shift >= BUCKET_COUNT)
        slab->bucket_shift++;
}

static void slab_start(MemoryContext context) {
    slab_context *slab = slab_of(context);
    memset(&slab->stride, 0, sizeof *slab - offsetof(slab_context, stride));
    size_t stride = MCXT_HEADER_SIZE + MCXT_ROUND8((size_t)context->chunk_size);
    /* A word of waste is a fair price for the inline path. */
    if (mcxt_class_strides[inline_class(context)] == stride + 8)
        stride += 8;
    shape_slots(slab, stride, mcxt_effective_alignment(context->chunk_size, 8));
    /* The inline path looks at one freelist only, which is thus the spare. */
    slab->lists = (char **)((uintptr_t)&slab->spare - inline_class(context) * sizeof(char *));
    context->fast.freelists = NULL;
}

static void slab_open_inline_path(MemoryContext context) {
    context->fast.class_from = context->chunk_size;
    context->fast.class_count =
        !context->nofree && mcxt_class_strides[inline_class(context)] == slab_of(context)->stride;
}

/* ---- Buckets ---- */

static unsigned bucket_for(const slab_context *slab, uint32_t free_slots) {
    return (unsigned)mcxt_min((free_slots - 1) >> slab->bucket_shift, BUCKET_COUNT - 1);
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

static bool is_narrow(const slab_context *slab, const slab_block *part) {
    return part->stride != slab->stride || part->alignment != slab->alignment;
}

static MCXT_NOINLINE void retire_empty_block(slab_context *slab, slab_block *part) {
    if (slab->empty_count == EMPTY_BLOCKS_KEPT || is_narrow(slab, part)) {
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
    bool serves = !is_narrow(slab, part);
    bool was_listed = serves && part->free_slots != 0 && part->free_slots != part->capacity;
    bool is_listed = serves && free_slots != 0 && free_slots != part->capacity;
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

static void return_slot(slab_context *slab, char *chunk, mcxt_block *block) {
    slab_block *part = slab_part(block);
    mcxt_freelist_push(&part->freelist, chunk);
    set_free_slots(slab, part, part->free_slots + 1);
}

static char *take_spare(slab_context *slab) {
    char *chunk = slab->spare;
    slab->spare = mcxt_freelist_next(&slab->base, chunk);
    return chunk;
}

static void close_shortcuts(slab_context *slab) {
    mcxt_block *block = slab->base.current;
    size_t room = mcxt_room(&slab->base);
    mcxt_stop_carving(&slab->base);
    if (room >= slab->stride)
        set_free_slots(slab, slab_part(block), (uint32_t)room / (uint32_t)slab->stride);
    if (slab->spare != NULL)
        return_slot(slab, take_spare(slab), slab->spare_block);
}

static void slab_trim(MemoryContext context, bool thorough) {
    (void)thorough;
    slab_context *slab = slab_of(context);
    close_shortcuts(slab);
    for (; slab->empty_count != 0; slab->empty_count--) {
        slab_block *part = slab->empty_blocks;
        slab->empty_blocks = part->next;
        mcxt_block_release(whole_block(part));
    }
}

/* ---- Allocating ---- */

static MCXT_COLD void widen_slots(slab_context *slab, size_t stride, size_t alignment) {
    slab_trim(&slab->base, false);
    memset(slab->buckets, 0, sizeof slab->buckets);
    slab->filled_buckets = 0;
    shape_slots(slab, mcxt_max(stride, slab->stride), mcxt_max(alignment, slab->alignment));
    mcxt_reopen_inline_path(&slab->base);
}

static slab_block *take_empty_block(slab_context *slab) {
    slab_block *part = slab->empty_blocks;
    if (part != NULL) {
        slab->empty_blocks = part->next;
        slab->empty_count--;
        return part;
    }
    mcxt_block *block =
        mcxt_block_add(&slab->base, slab->base.init_block_size, slab->stride + slab->alignment - 8);
    if (block == NULL)
        return NULL;
    block->start += mcxt_padding((uintptr_t)block->start + MCXT_HEADER_SIZE, slab->alignment);
    block->top = block->start;
    uint32_t capacity = (uint32_t)mcxt_block_capacity(block) / (uint32_t)slab->stride;
    *slab_part(block) = (slab_block){.free_slots = capacity,
                                     .capacity = capacity,
                                     .stride = (uint32_t)slab->stride,
                                     .alignment = (uint32_t)slab->alignment};
    return slab_part(block);
}

static char *carve_slot(slab_context *slab) {
    return mcxt_carve(&slab->base, slab->stride) + MCXT_HEADER_SIZE;
}

static MCXT_NOINLINE char *take_from_fullest_block(slab_context *slab) {
    MemoryContext context = &slab->base;
    mcxt_stop_carving(context);
    slab_block *part = slab->filled_buckets != 0
                           ? slab->buckets[__builtin_ctz(slab->filled_buckets)]
                           : take_empty_block(slab);
    if (part == NULL)
        return NULL;
    char *chunk = part->freelist;
    if (chunk != NULL) {
        part->freelist = mcxt_freelist_next(context, chunk);
        set_free_slots(slab, part, part->free_slots - 1);
        return chunk;
    }
    set_free_slots(slab, part, 0);
    mcxt_carve_rest_of(context, whole_block(part));
    return carve_slot(slab);
}

/* Returns where the chunk goes, or NULL. */
static char *take_slot(slab_context *slab) {
    if (slab->spare != NULL)
        return take_spare(slab);
    return mcxt_room(&slab->base) >= slab->stride ? carve_slot(slab)
                                                  : take_from_fullest_block(slab);
}

/* The same from a block of narrower slots, if one is free and wide enough. */
static MCXT_COLD char *take_narrow_slot(slab_context *slab, size_t stride, size_t alignment) {
    MCXT_FOR_BLOCKS(block, &slab->base) {
        slab_block *part = slab_part(block);
        if (block->is_large || part->free_slots == 0 || part->stride < stride ||
            part->alignment < alignment)
            continue;
        char *chunk = part->freelist;
        if (chunk != NULL) {
            part->freelist = mcxt_freelist_next(&slab->base, chunk);
        } else {
            chunk = block->top + MCXT_HEADER_SIZE;
            block->top += part->stride;
        }
        set_free_slots(slab, part, part->free_slots - 1);
        return chunk;
    }
    return NULL;
}

static void *slab_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    slab_context *slab = slab_of(context);
    size_t stride = MCXT_HEADER_SIZE + size;
    size_t effective = mcxt_effective_alignment(size, alignment);
    if (MCXT_UNLIKELY(stride > slab->stride || effective > slab->alignment ||
                      size > LARGEST_SLOT)) {
        /* One request with a great alignment should not make every later chunk pay for it. */
        if (size > LARGEST_SLOT || alignment >= MCXT_LARGE_ALIGNMENT ||
            alignment > mcxt_max(ALIGNOF_BUFFER, 2 * size))
            return mcxt_large_alloc(context, size, alignment, flags);
        widen_slots(slab, stride, effective);
    }
    char *chunk = take_slot(slab);
    if (MCXT_UNLIKELY(chunk == NULL) && !(chunk = take_narrow_slot(slab, stride, effective)))
        return NULL;
    /* The block knows the stride and the alignment. A nofree chunk's header is not valid at all. */
    uint64_t value = size < MCXT_BUFFER_SIZE ? mcxt_value_for(size, 8) : mcxt_exact_value(0, 8);
    mcxt_header_write(chunk, context->fast.stamp,
                      (flags & MCXT_ALLOC_NOFREE) ? MCXT_NO_VALUE : value);
    return mcxt_zero_if_asked(chunk, size, flags);
}

/* ---- Freeing, and asking ---- */

static MCXT_NOINLINE void free_to_block(slab_context *slab, char *chunk, mcxt_block *block) {
    close_shortcuts(slab);
    return_slot(slab, chunk, block);
}

static MCXT_HOT void slab_free(void *pointer, mcxt_block *block, uint64_t value) {
    if (MCXT_UNLIKELY(!mcxt_value_is_classed(value)) && !mcxt_value_is_valid(value)) {
        mcxt_large_free(pointer, block, value);
        return;
    }
    slab_context *slab = slab_of(block->context);
    const slab_block *part = slab_part(block);
    mcxt_header_set_freed(pointer);
    slab->base.fast.freelists = slab->lists;
    if (MCXT_UNLIKELY(part->free_slots != 0 || slab->spare != NULL || is_narrow(slab, part))) {
        free_to_block(slab, pointer, block);
        return;
    }
    slab->spare = pointer;
    slab->spare_block = block;
    /* The inline path adds this back as it takes the spare, so it never finds room to free to. */
    slab->base.fast.list_room = -(ptrdiff_t)slab->stride;
    mcxt_link_write(pointer, NULL);
}

static bool slab_find(mcxt_chunk *chunk) {
    const mcxt_block *block = chunk->block;
    if (!mcxt_value_is_valid(mcxt_value_before(chunk->pointer, block)))
        return mcxt_large_find(chunk);
    chunk->size = block->context->chunk_size;
    chunk->alignment = slab_part(block)->alignment;
    chunk->space = slab_part(block)->stride;
    return true;
}

/* The size is always the one that the chunk has. */
static void *slab_resize(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    (void)size, (void)must_stay;
    return chunk->pointer;
}

static void slab_explain(const char *address, const mcxt_block *block, mcxt_finding *finding) {
    if (block->is_large || address < block->start || address >= mcxt_block_top(block)) {
        mcxt_explain_by_headers(address, block, finding, NULL);
        return;
    }
    size_t offset = (size_t)(address - block->start);
    mcxt_chunk chunk = {.pointer = block->start + offset - offset % slab_part(block)->stride +
                                   MCXT_HEADER_SIZE,
                        .block = (mcxt_block *)block,
                        .size = block->context->chunk_size};
    if (mcxt_value_is_valid(mcxt_header_read_freed(chunk.pointer, block->stamp)))
        finding->what = MCXT_FOUND_FREED;
    else
        mcxt_explain_live_chunk(address, &chunk,
                                !mcxt_value_is_valid(mcxt_header_read(chunk.pointer, block->stamp)),
                                finding);
}

/* The free slots that a block counts as allocated. */
static size_t slots_in_shortcuts(slab_context *slab, const mcxt_block *block) {
    return (block == slab->base.current ? mcxt_room(&slab->base) / slab->stride : 0) +
           (slab->spare != NULL && block == slab->spare_block);
}

static bool slab_is_empty(MemoryContext context) {
    MCXT_FOR_BLOCKS(block, context) {
        const slab_block *part = slab_part(block);
        if (block->is_large ||
            part->free_slots + slots_in_shortcuts(slab_of(context), block) != part->capacity)
            return false;
    }
    return true;
}

static mcxt_freed slab_count_freed(MemoryContext context) {
    slab_context *slab = slab_of(context);
    size_t spares = mcxt_freelist_count(context, slab->spare);
    mcxt_freed freed = {.chunks = spares, .bytes = spares * slab->stride};
    MCXT_FOR_BLOCKS(block, context) {
        if (block->is_large)
            continue;
        const slab_block *part = slab_part(block);
        size_t listed = mcxt_freelist_count(context, part->freelist);
        size_t uncarved = (size_t)(mcxt_block_end(block) - block->top) / part->stride;
        if (part->free_slots != listed + (block == context->current ? 0 : uncarved))
            mcxt_damaged_context(context, "a block's count of free chunks is wrong", block);
        freed.chunks += listed;
        freed.bytes += listed * part->stride;
    }
    return freed;
}

static void slab_check(MemoryContext context, bool with_source) {
    (void)with_source;
    slab_context *slab = slab_of(context);
    for (unsigned bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        const slab_block *previous = NULL;
        for (slab_block *part = slab->buckets[bucket]; part != NULL; part = part->next) {
            if (part->previous != previous || bucket_for(slab, part->free_slots) != bucket)
                mcxt_damaged_context(context, "a block is in the wrong list", whole_block(part));
            previous = part;
        }
    }
}

const mcxt_methods mcxt_slab_methods = {
    .alloc = slab_alloc,
    .free = slab_free,
    .resize = slab_resize,
    .find = slab_find,
    .explain = slab_explain,
    .start = slab_start,
    .open_inline_path = slab_open_inline_path,
    .trim = slab_trim,
    .is_empty = slab_is_empty,
    .count_freed = slab_count_freed,
    .check = slab_check,
    .sizes_are_valid = slab_sizes_are_valid,
    .name = "Slab",
    .kind = MCXT_KIND_SLAB,
    .context_size = sizeof(slab_context),
    .kind_part_size = sizeof(slab_block),
    .can_free = true,
};
