/* Slots that have a block to themselves. Such a block's top is the end of its slot. */
#include "mcxt/base/probe.h"
#include "mcxt/blocks/blocks.h"
#include "mcxt/errors/errors.h"

/* The header and the padding before the slot take at most ALIGNOF_BUFFER bytes. */
static size_t large_block_size(size_t size) {
    return sizeof(mcxt_block) + ALIGNOF_BUFFER + mcxt_round_up(size, MCXT_BLOCK_ALIGNMENT);
}

static char *large_slot(mcxt_block *block) {
    return mcxt_align_up((char *)(block + 1) + MCXT_HEADER_SIZE, ALIGNOF_BUFFER);
}

static char *mark_large_slot(mcxt_block *block, size_t size, mcxt_chunk_type type) {
    char *slot = large_slot(block);
    block->start = slot - MCXT_HEADER_SIZE;
    block->top = slot + MCXT_ROUND8(size);
    return mcxt_header_write(block->start, mcxt_typed(block->stamp, type), 0);
}

static char *add_large_slot(MemoryContext context, size_t size, mcxt_chunk_type type) {
    MCXT_TOOK(MCXT_PATH_COLD);
    size_t bytes = large_block_size(size);
    mcxt_block *block = mcxt_block_add(context, (mcxt_block_size){bytes, bytes}, 0);
    if (block == NULL)
        return NULL;
    context->large_bytes += bytes;
    return mark_large_slot(block, size, type);
}

MCXT_NOINLINE void *mcxt_large_alloc(MemoryContext context, size_t size, int flags) {
    if (!mcxt_size_is_valid(size, flags))
        return mcxt_invalid_size(context, size, flags);
    char *slot = add_large_slot(context, size, MCXT_CHUNK_LARGE);
    return slot != NULL ? slot : mcxt_out_of_memory(context, size, flags);
}

void *mcxt_large_alloc_nofree(MemoryContext context, size_t size, size_t alignment, int flags) {
    size_t spare = alignment > ALIGNOF_BUFFER ? alignment : 0;
    char *slot = add_large_slot(context, size + spare, MCXT_CHUNK_BOGUS_FREE);
    return slot != NULL ? mcxt_align_up(slot, alignment) : mcxt_out_of_memory(context, size, flags);
}

void mcxt_large_free(mcxt_block *block) {
    mcxt_header_flip(block->start + MCXT_HEADER_SIZE, MCXT_HEADER_FREE);
    block->context->large_bytes -= block->size;
    mcxt_block_release(block);
}

char *mcxt_large_resize(char *slot, mcxt_block *block, size_t size) {
    MemoryContext context = block->context;
    size_t old_bytes = block->size;
    size_t bytes = large_block_size(size);
    size_t kept = mcxt_min(size, (size_t)(block->top - slot));
    size_t offset = (size_t)(slot - (char *)block);
    if (bytes != old_bytes) {
        size_t growth = bytes - mcxt_min(bytes, old_bytes);
        if (!mcxt_source_can_resize(context->source) ||
            mcxt_allowance(context->meter, growth) < growth)
            return NULL;
        block = mcxt_source_resize(context->source, block, bytes);
        if (block == NULL)
            return NULL;
        *(block->previous != NULL ? &block->previous->next : &context->blocks) = block;
        if (block->next != NULL)
            block->next->previous = block;
        context->held_bytes += bytes - old_bytes;
        context->large_bytes += bytes - old_bytes;
        mcxt_account(context);
        /* A source keeps only 16 bytes of alignment when it moves a block. */
        if (large_slot(block) != (char *)block + offset)
            memmove(large_slot(block), (char *)block + offset, kept);
    }
    return mark_large_slot(block, size, MCXT_CHUNK_LARGE);
}
