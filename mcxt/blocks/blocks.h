/* The block manager that every kind uses: growth, the keeper, large chunks and accounting. */
#ifndef MCXT_BLOCKS_BLOCKS_H
#define MCXT_BLOCKS_BLOCKS_H

#include "mcxt/blocks/budget.h"

/** Sizes with headers. Under a limit, or from a source that is short, a block may be smaller. */
typedef struct mcxt_block_size {
    size_t wanted;
    size_t needed;
} mcxt_block_size;

/**
 * Makes a zeroed context with its methods, name, source and first block set; or returns NULL if
 * memory is out. With a first_size of 0 it has no keeper. It is not yet linked to its parent.
 */
MemoryContext mcxt_blocks_create_context(const mcxt_methods *methods, const char *name,
                                         MemoryContext parent, mcxt_source *source,
                                         size_t first_size);

/** Releases every block but the keeper, and rewinds that. */
void mcxt_blocks_reset(MemoryContext context);

/** Releases every block, and the context itself. */
void mcxt_blocks_destroy_context(MemoryContext context);

/** Frees a source once its last user has gone. */
void mcxt_blocks_drop_source(mcxt_source *source);

/** Adds a block, with kind_header bytes for the kind between its header and its start. */
mcxt_block *mcxt_block_add(MemoryContext context, mcxt_block_size size, size_t kind_header);

/** Makes a new block, the next in the doubling, current. Returns false if memory is out. */
bool mcxt_blocks_grow(MemoryContext context, size_t bytes);

/** Gives up a block that is not the keeper or the current one. */
void mcxt_block_release(mcxt_block *block);

/** Starts carving a block whose chunks are all free from its start again. */
void mcxt_block_rewind(mcxt_block *block);

/** Leaves the current block, and carves this one from its top; or, for NULL, none. */
static inline void mcxt_carve_from(MemoryContext context, mcxt_block *block) {
    if (context->current != NULL)
        context->current->top = context->fast.cursor;
    context->current = block;
    context->fast.cursor = block != NULL ? block->top : NULL;
    context->fast.end = block != NULL ? mcxt_block_end(block) : NULL;
    if (block != NULL)
        context->fast.stamp = mcxt_typed(block->stamp, context->methods->chunk_type);
}

/** Takes bytes from the current block, which has room for them. */
static inline char *mcxt_carve(MemoryContext context, size_t bytes) {
    char *start = context->fast.cursor;
    context->fast.cursor = start + bytes;
    return start;
}

/**
 * The whole of a reset, for a context that is not dirty: the keeper is its only block, and its
 * freelists are empty. Returns false if there is more to do after all.
 */
static inline bool mcxt_blocks_reset_quickly(MemoryContext context) {
    mcxt_block *keeper = context->keeper;
    if (MCXT_UNLIKELY(mcxt_key_is_last(keeper->stamp)))
        return false;
    if (MCXT_UNLIKELY(context->fast.cursor > context->keeper_used))
        context->keeper_used = context->fast.cursor;
    context->fast.cursor = keeper->start;
    context->fast.stamp += MCXT_TAG_KEY_UNIT;
    keeper->stamp += MCXT_TAG_KEY_UNIT;
    keeper->freed_bytes = 0;
    keeper->freed_chunks = 0;
    context->resets++;
    return true;
}

/** Allocates a slot in a block of its own. This is where a request's size is checked. */
void *mcxt_large_alloc(MemoryContext context, size_t size, int flags);

/** The same for a slot that is never freed, at any alignment. The size has been checked. */
void *mcxt_large_alloc_nofree(MemoryContext context, size_t size, size_t alignment, int flags);

void mcxt_large_free(mcxt_block *block);

/** Resizes a large slot through its source. Returns NULL, with no change, if that can't be done. */
char *mcxt_large_resize(char *slot, mcxt_block *block, size_t size);

/** The bytes that carving has covered, in all the context's blocks. */
size_t mcxt_blocks_carved_bytes(MemoryContext context);

/** Audits the list of blocks against the counts. Damage is fatal. */
void mcxt_blocks_audit(MemoryContext context);

#endif
