/* The block manager that every kind uses: growth, the keeper, and the cursor. */
#ifndef MCXT_BLOCKS_BLOCKS_H
#define MCXT_BLOCKS_BLOCKS_H

#include "mcxt/blocks/budget.h"
#include "mcxt/source/source.h"

/**
 * Makes a zeroed context with its methods, source and first block set; or returns NULL if memory is
 * out. The first size is the keeper's, if the kind has one; its memory, unless NULL, is the
 * program's. The context is not yet linked to its parent.
 */
MemoryContext mcxt_blocks_create_context(const mcxt_methods *methods, const char *name,
                                         MemoryContext parent, mcxt_source *source,
                                         size_t first_size, void *first_memory);

/** Sets the sizes of a context that has just been made, and starts its kind. */
static inline void mcxt_start_kind(MemoryContext context, uint32_t first_block_size,
                                   uint32_t init_block_size, uint32_t max_block_size) {
    context->first_block_size = first_block_size;
    context->init_block_size = init_block_size;
    context->max_block_size = max_block_size;
    context->methods->start(context);
    context->methods->open_inline_path(context);
}

/** Releases every block but the keeper, and rewinds that. */
void mcxt_blocks_reset(MemoryContext context);

/** The part of mcxt_blocks_destroy_context that is not inline. */
void mcxt_blocks_destroy_in_full(MemoryContext context);

/** Ends one use of a source, and frees it if that was the last. */
void mcxt_blocks_drop_source(const mcxt_methods *methods, mcxt_source *source);

/**
 * For a watcher, before a reset: puts a new keeper in place, so that the reset releases the old.
 */
bool mcxt_blocks_replace_keeper(MemoryContext context);

/**
 * Adds a block with room for this many bytes of chunks, or returns NULL if memory is out. It is of
 * the wanted size, unless that is too small, or more than a limit or the source allows.
 */
mcxt_block *mcxt_block_add(MemoryContext context, size_t wanted, size_t room);

/** The same, with the size that comes next as the context grows. */
mcxt_block *mcxt_blocks_grow(MemoryContext context, size_t room);

/** Gives up a block that is not the keeper or the current one. */
void mcxt_block_release(mcxt_block *block);

/** Larger chunks get blocks of their own, since they would waste too much of a shared one. */
static inline size_t mcxt_chunk_limit(const MemoryContextData *context) {
    return context->max_block_size / 4;
}

/** Whether the context lives under a limit or in a buffer, where spare room is dear. */
static inline bool mcxt_is_bounded(MemoryContext context) {
    return context->source->is_buffer || mcxt_allowance(context->accountant, 0) != SIZE_MAX;
}

/** Moves the cursor to a part of a block; or, for NULL, out of any. */
static inline void mcxt_carve_from(MemoryContext context, mcxt_block *block, char *start,
                                   char *end) {
    if (context->current != NULL)
        context->current->top = mcxt_block_top(context->current);
    context->current = block;
    context->fast.cursor = start;
    context->fast.end = end;
    if (block != NULL)
        context->fast.stamp = block->stamp;
}

/** Moves the cursor to all that has not been carved of a block. */
static inline void mcxt_carve_rest_of(MemoryContext context, mcxt_block *block) {
    mcxt_carve_from(context, block, block->top, mcxt_block_end(block));
}

static inline void mcxt_stop_carving(MemoryContext context) {
    mcxt_carve_from(context, NULL, NULL, NULL);
}

/** Takes bytes at the cursor, which has room for them. */
static inline char *mcxt_carve(MemoryContext context, size_t bytes) {
    char *start = context->fast.cursor;
    context->fast.cursor = start + bytes;
    return start;
}

/** Makes a block whose chunks are all free as if it had never been carved. */
static inline void mcxt_block_rewind(mcxt_block *block) {
    block->top = block->start;
    block->freed_bytes = 0;
    block->freed_chunks = 0;
    if (block == block->context->current)
        block->context->fast.cursor = block->start;
}

/** The whole of a reset, for a context that is not dirty: it has only carved its keeper. */
static inline void mcxt_blocks_reset_quickly(MemoryContext context) {
    mcxt_block *keeper = context->keeper;
    context->fast.cursor = keeper->start;
    keeper->stamp = context->fast.stamp += MCXT_SCRAMBLER;
    keeper->freed_bytes = 0;
    keeper->freed_chunks = 0;
    context->resets++;
}

/**
 * Releases every block, and the context itself. Many a context lives for one call, and only carves
 * its keeper. That goes to the thread's cache with the context still laid out in it.
 */
static inline void mcxt_blocks_destroy_context(MemoryContext context, bool was_dirty) {
    mcxt_block *keeper = context->keeper;
    if (was_dirty || context->borrows_keeper || context->accountant != NULL ||
        context->source != &mcxt_heap_source || !mcxt_thread_cache_keep(keeper)) {
        mcxt_blocks_destroy_in_full(context);
        return;
    }
    context->magic = ~MCXT_CONTEXT_LIVE;
    keeper->context = NULL;
    keeper->stamp = 0;
    keeper->has_idle_context = true;
}

/** The idle context in the block of this size that the thread's cache would give next; or NULL. */
static inline MemoryContext mcxt_blocks_idle_context(size_t size) {
    mcxt_block *keeper = mcxt_thread_cache_peek(size, false);
    return keeper != NULL && keeper->has_idle_context ? (MemoryContext)(void *)(keeper + 1) : NULL;
}

/** Makes that context as it was when it was new, apart from its name and its place in the tree. */
static inline void mcxt_blocks_revive_context(MemoryContext context) {
    mcxt_block *keeper = mcxt_own_block(context);
    mcxt_thread_cache_remove(keeper, false);
    keeper->context = context;
    keeper->next = NULL;
    keeper->has_idle_context = false;
    mcxt_blocks_reset_quickly(context);
    context->magic = MCXT_CONTEXT_LIVE;
    context->dirty = context->nofree = context->is_top = context->owns_identifier = false;
    context->counts_under_lock = false;
    context->identifier = NULL;
    context->peak_bytes = keeper->size;
}

/** The counters of one context, without its descendants. */
MemoryContextCounters mcxt_blocks_measure(MemoryContext context);

/** Audits the list of blocks against the counts and the address map. Damage is fatal. */
void mcxt_blocks_audit(MemoryContext context);

/* For large.c. */

/** Enters a block in the context's list and counts. Its start is set. */
void mcxt_block_adopt(MemoryContext context, mcxt_block *block);

/** Makes the context's list lead to a block, given the block's own links. */
static inline void mcxt_block_link(MemoryContext context, mcxt_block *block) {
    *(block->previous != NULL ? &block->previous->next : &context->blocks) = block;
    if (block->next != NULL)
        block->next->previous = block;
}

/**
 * After a refusal: has the contexts that share the limit or the buffer give up what they hold free,
 * apart from the one that asks. Returns true if it is worth asking again.
 */
bool mcxt_blocks_reclaim(const mcxt_methods *methods, mcxt_source *source, MemoryContext asker,
                         MemoryContext parent);

#endif
