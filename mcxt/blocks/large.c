#include "mcxt/blocks/large.h"

#include "mcxt/blocks/locate.h"

static size_t block_alignment(size_t alignment) { return mcxt_max(alignment, ALIGNOF_BUFFER); }

/*
 * The spare room for a chunk that grows by small steps. Being a share of its size, it makes the
 * total cost of its moves linear. Under a limit it takes at most half of what is left.
 */
static size_t room_to_grow(MemoryContext context, size_t size, size_t spare_allowance) {
    size_t room = mcxt_min(size / (mcxt_is_bounded(context) ? 16 : 4), spare_allowance / 2);
    return mcxt_min(room, MaxAllocHugeSize - size);
}

/* Charges the limits for what a block must grow by, from its old size, to hold a chunk. */
static bool charge_for_chunk(MemoryContext context, size_t size, size_t alignment, size_t old_bytes,
                             size_t *charge) {
    size_t bytes = mcxt_source_large_size(context->source, size, alignment);
    *charge = bytes - mcxt_min(bytes, old_bytes);
    /* No source could give that much, and the counts would take it for a loss. */
    if (*charge > PTRDIFF_MAX) {
        mcxt_allowance(context->accountant, *charge);
        return false;
    }
    return mcxt_accountants_charge(context->accountant, *charge);
}

static mcxt_block *take_exact_block(MemoryContext context, size_t size, size_t alignment,
                                    int flags) {
    size_t charge;
    if (!charge_for_chunk(context, size, alignment, 0, &charge))
        return NULL;
    mcxt_block *block =
        mcxt_source_take_large(context->source, size, alignment, (flags & MCXT_ALLOC_ZERO) != 0);
    if (block == NULL)
        mcxt_accountants_refund(context->accountant, charge);
    return block;
}

static mcxt_block *take_large_block(MemoryContext context, size_t size, size_t alignment,
                                    int flags) {
    mcxt_block *block = NULL;
    if (flags & MCXT_ALLOC_CREEPING) {
        size_t allowance = mcxt_allowance(context->accountant, 0);
        size_t room = room_to_grow(context, size, allowance - mcxt_min(allowance, size));
        block = room != 0 ? take_exact_block(context, size + room, alignment, flags) : NULL;
    }
    return block != NULL ? block : take_exact_block(context, size, alignment, flags);
}

/* Its kind is not in the middle of anything, so the context that asks can be trimmed too. */
static MCXT_COLD bool reclaim_for_large(MemoryContext context) {
    size_t held = context->held_bytes;
    bool freed_any =
        mcxt_blocks_reclaim(context->methods, context->source, context, context->parent);
    mcxt_thread_state refused = mcxt_thread;
    context->methods->trim(context, false);
    mcxt_thread.refusal = refused.refusal;
    mcxt_thread.refused_by = refused.refused_by;
    return freed_any || context->held_bytes != held;
}

void *mcxt_large_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    mcxt_block *block = take_large_block(context, size, block_alignment(alignment), flags);
    if (MCXT_UNLIKELY(block == NULL) &&
        (!reclaim_for_large(context) ||
         !(block = take_large_block(context, size, block_alignment(alignment), flags))))
        return NULL;
    block->is_large = true;
    block->is_queued = false;
    block->is_nofree = (flags & MCXT_ALLOC_NOFREE) != 0;
    block->alignment_log2 = (uint8_t)mcxt_log2(alignment);
    context->large_bytes += block->size;
    mcxt_block_adopt(context, block);
    block->top = block->start + size;
    return block->start;
}

static bool is_large_chunk(const void *pointer, const mcxt_block *block) {
    return block->is_large && pointer == block->start && !block->is_nofree && !block->is_queued;
}

bool mcxt_large_find(mcxt_chunk *chunk) {
    const mcxt_block *block = chunk->block;
    if (!is_large_chunk(chunk->pointer, block))
        return false;
    chunk->size = (size_t)(block->top - block->start);
    chunk->alignment = (size_t)1 << block->alignment_log2;
    chunk->space = block->size;
    return true;
}

void mcxt_large_free(void *pointer, mcxt_block *block, uint64_t value) {
    (void)value;
    if (is_large_chunk(pointer, block))
        mcxt_block_release(block);
    else
        mcxt_free_by_search(pointer);
}

/* Returns the block, which may have moved; or NULL if the limits or the source refuse. */
static mcxt_block *resize_large_block(mcxt_block *block, size_t size) {
    MemoryContext context = block->context;
    size_t alignment = block_alignment((size_t)1 << block->alignment_log2);
    size_t old_bytes = block->size;
    size_t charge;
    if (!charge_for_chunk(context, size, alignment, old_bytes, &charge))
        return NULL;
    block = mcxt_source_resize_large(context->source, block, size, alignment);
    if (block == NULL) {
        mcxt_accountants_refund(context->accountant, charge);
        return NULL;
    }
    mcxt_block_link(context, block);
    context->large_bytes += block->size - old_bytes;
    mcxt_add_held_bytes(context, block->size - old_bytes);
    return block;
}

static mcxt_block *grow_large_block(mcxt_block *block, size_t old_size, size_t size) {
    MemoryContext context = block->context;
    size_t spare = mcxt_allowance(context->accountant, 0);
    size_t roomy = old_size + room_to_grow(context, old_size, spare);
    mcxt_block *grown = roomy > size ? resize_large_block(block, roomy) : NULL;
    return grown != NULL ? grown : resize_large_block(block, size);
}

/* Returns NULL if the chunk had better move. */
static mcxt_block *shrink_large_block(mcxt_block *block, size_t size) {
    size_t capacity = mcxt_block_capacity(block);
    /* Less than a quarter may be room to grow, so a chunk that wavers does not resize each time. */
    if (size >= capacity - capacity / 4)
        return block;
    bool could_share = size < mcxt_min(MCXT_BUFFER_SIZE, mcxt_chunk_limit(block->context)) &&
                       (size_t)1 << block->alignment_log2 < MCXT_LARGE_ALIGNMENT;
    mcxt_block *shrunk = could_share ? NULL : resize_large_block(block, size);
    return shrunk == NULL && size >= capacity / 2 ? block : shrunk;
}

void *mcxt_large_resize(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    mcxt_block *block = chunk->block;
    if (size > mcxt_block_capacity(block))
        block = grow_large_block(block, chunk->size, size);
    else if (size < chunk->size && !must_stay)
        block = shrink_large_block(block, size);
    if (block == NULL)
        return NULL;
    block->top = block->start + size;
    return block->start;
}
