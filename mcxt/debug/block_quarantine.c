#include "mcxt/debug/block_quarantine.h"

#include "mcxt/blocks/locate.h"
#include "mcxt/debug/verify.h"
#include "mcxt/os/lock.h"

#if MCXT_CHECKING

static void refuse_to_free(void *pointer, mcxt_block *block, uint64_t value) {
    (void)block, (void)value;
    mcxt_free_by_search(pointer);
}

static bool find_no_chunk(mcxt_chunk *chunk) {
    (void)chunk;
    return false;
}

static void explain_released(const char *address, const mcxt_block *block, mcxt_finding *finding) {
    mcxt_identify_in_block(block, address, finding);
}

static const mcxt_methods quarantine_methods = {
    .free = refuse_to_free, .find = find_no_chunk, .explain = explain_released};

/* The owner of every block in a quarantine. It is not a live context. */
static MemoryContextData quarantine_context = {.methods = &quarantine_methods,
                                               .methods_seal =
                                                   MCXT_METHODS_SEAL(&quarantine_methods, false),
                                               .name = "quarantine"};

/* Its first word is lost, to malloc's own record. */
bool mcxt_identify_in_freed(const void *memory, size_t size, const char *address,
                            mcxt_finding *finding) {
    const mcxt_block *block = memory;
    if (size < sizeof *block || block->size != size ||
        block->seal != ~((uintptr_t)block ^ (uintptr_t)&quarantine_context))
        return false;
    mcxt_identify_in_block(block, address, finding);
    return true;
}

static bool is_held_by_tool(const mcxt_source *source) {
    return MCXT_TOOL_HOLDS_FREED_BLOCKS && source == &mcxt_malloc_source;
}

bool mcxt_quarantine_would_hold(const mcxt_source *source, const mcxt_block *block) {
    return !is_held_by_tool(source) && block->size <= mcxt_block_quarantine_bound();
}

static void return_to_source(mcxt_source *source, mcxt_block *block) {
    mcxt_tool_block_returned(block, source == &mcxt_malloc_source);
    char *after_header = block->is_apart ? block->start : (char *)(block + 1);
    mcxt_tool_reveal(after_header, (size_t)(mcxt_block_end(block) - after_header));
    mcxt_source_give(source, block);
}

/* Unlocks the quarantine, then verifies and gives back its oldest blocks, down to a bound. */
static bool unlock_and_shrink(mcxt_source *source, size_t bound) {
    mcxt_source_debug *quarantine = &source->debug;
    mcxt_block *expired = quarantine->oldest;
    mcxt_block *kept = expired;
    for (; kept != NULL && quarantine->bytes > bound; kept = kept->next)
        quarantine->bytes -= kept->size;
    bool shrinks = kept != expired;
    quarantine->oldest = kept;
    *(kept != NULL ? &kept->previous : &quarantine->newest) = NULL;
    mcxt_unlock(MCXT_LOCK_QUARANTINES);

    for (mcxt_block *next; expired != kept; expired = next) {
        next = expired->next;
        if (!mcxt_sealed_chunks_are_intact(expired))
            mcxt_block_verify(expired);
        return_to_source(source, expired);
    }
    return shrinks;
}

bool mcxt_quarantine_shrink(mcxt_source *source, size_t bound) {
    mcxt_lock(MCXT_LOCK_QUARANTINES);
    return unlock_and_shrink(source, bound);
}

uint64_t mcxt_quarantine_add(mcxt_source *source, mcxt_block *block) {
    mcxt_source_debug *quarantine = &source->debug;
    size_t bound = mcxt_block_quarantine_bound();
    mcxt_block_set_context(block, &quarantine_context);
    /* A leak search must find a deleted context through its block, but no live one. */
    if (!block->debug.holds_context)
        block->fast = &quarantine_context.fast;
    if (is_held_by_tool(source)) {
        mcxt_source_give(source, block);
        return 0;
    }
    if (block->size > bound) {
        return_to_source(source, block);
        /* The bound may have been lowered since this source was last used. */
        mcxt_quarantine_shrink(source, bound);
        return 0;
    }
    mcxt_lock(MCXT_LOCK_QUARANTINES);
    uint64_t serial = block->debug.serial = ++quarantine->last_serial;
    block->next = NULL;
    block->previous = quarantine->newest;
    *(block->previous != NULL ? &block->previous->next : &quarantine->oldest) = block;
    quarantine->newest = block;
    quarantine->bytes += block->size;
    unlock_and_shrink(source, bound);
    return serial;
}

/* Verifies the blocks not yet rechecked, and between two serials, those of an owner or else all. */
static void recheck_blocks(mcxt_source_debug *quarantine, uint64_t from_serial, uint64_t to_serial,
                           uint64_t owner) {
    const mcxt_block *damaged = NULL;
    mcxt_lock(MCXT_LOCK_QUARANTINES);
    /* Deleting many contexts must not search the quarantine for blocks that have long left it. */
    if (quarantine->oldest != NULL && to_serial < quarantine->oldest->debug.serial)
        from_serial = UINT64_MAX;
    for (const mcxt_block *block = quarantine->newest; block != NULL; block = block->previous) {
        bool is_new = block->debug.serial > quarantine->rechecked_serial;
        if (!is_new && block->debug.serial < from_serial)
            break;
        if ((is_new || owner == 0 || block->debug.owner == owner) &&
            !mcxt_sealed_chunks_are_intact(block) && mcxt_first_damaged_chunk(block) != NULL)
            damaged = block;
    }
    quarantine->rechecked_serial = quarantine->last_serial;
    mcxt_unlock(MCXT_LOCK_QUARANTINES);
    if (damaged != NULL)
        mcxt_block_verify(damaged);
}

void mcxt_quarantine_recheck(MemoryContext context) {
    const mcxt_context_debug *debug = &context->debug;
    if (is_held_by_tool(context->source))
        return;
    recheck_blocks(&context->source->debug, debug->first_release,
                   debug->deleting ? debug->last_release : 0, debug->serial);
}

void mcxt_quarantine_check(mcxt_source *source) {
    recheck_blocks(&source->debug, 0, UINT64_MAX, 0);
}

#endif
