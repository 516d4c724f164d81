#include "mcxt/debug/quarantine.h"

#include "mcxt/debug/settings.h"
#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

static void return_to_source(mcxt_source *source, mcxt_block *block) {
    mcxt_tool_block_returned(block, source == &mcxt_malloc_source);
    mcxt_tool_reveal(block + 1, block->size - sizeof *block);
    mcxt_source_give(source, block);
}

static mcxt_block *take_oldest_beyond(mcxt_quarantine *quarantine, size_t bound) {
    pthread_mutex_lock(&quarantine->lock);
    mcxt_block *block = quarantine->bytes > bound ? quarantine->oldest : NULL;
    if (block != NULL) {
        quarantine->bytes -= block->size;
        quarantine->oldest = block->next;
        *(block->next != NULL ? &block->next->previous : &quarantine->newest) = NULL;
    }
    pthread_mutex_unlock(&quarantine->lock);
    return block;
}

bool mcxt_quarantine_shrink(mcxt_source *source, size_t bound) {
    bool shrank = false;
    for (mcxt_block *block; (block = take_oldest_beyond(&source->quarantine, bound)) != NULL;) {
        if (!mcxt_held_block_is_intact(block))
            mcxt_report_damage(block);
        return_to_source(source, block);
        shrank = true;
    }
    return shrank;
}

uint64_t mcxt_quarantine_add(mcxt_source *source, mcxt_block *block) {
    mcxt_quarantine *quarantine = &source->quarantine;
    if (!mcxt_hook_would_hold_block(block->size)) {
        return_to_source(source, block);
        return 0;
    }
    pthread_mutex_lock(&quarantine->lock);
    uint64_t serial = block->debug.serial = ++quarantine->last_serial;
    block->next = NULL;
    block->previous = quarantine->newest;
    *(block->previous != NULL ? &block->previous->next : &quarantine->oldest) = block;
    quarantine->newest = block;
    quarantine->bytes += block->size;
    pthread_mutex_unlock(&quarantine->lock);
    mcxt_quarantine_shrink(source, mcxt_block_quarantine_bound());
    return serial;
}

/* Verifies the blocks that are not yet rechecked, and from a serial on those of an owner, or all.
 */
static void recheck_blocks(mcxt_quarantine *quarantine, uint64_t from_serial, uint64_t owner) {
    const mcxt_block *damaged = NULL;
    pthread_mutex_lock(&quarantine->lock);
    for (const mcxt_block *block = quarantine->newest; block != NULL; block = block->previous) {
        bool is_new = block->debug.serial > quarantine->rechecked_serial;
        if (!is_new && block->debug.serial < from_serial)
            break;
        if ((is_new || owner == 0 || block->debug.owner == owner) &&
            !mcxt_held_block_is_intact(block))
            damaged = block;
    }
    quarantine->rechecked_serial = quarantine->last_serial;
    pthread_mutex_unlock(&quarantine->lock);
    if (damaged != NULL)
        mcxt_report_damage(damaged);
}

void mcxt_quarantine_recheck(MemoryContext context) {
    const mcxt_context_debug *debug = &context->debug;
    bool own_too = debug->deleting && debug->first_release != 0;
    recheck_blocks(&context->source->quarantine, own_too ? debug->first_release : UINT64_MAX,
                   debug->serial);
}

void mcxt_hook_check_source(mcxt_source *source) { recheck_blocks(&source->quarantine, 0, 0); }

bool mcxt_hook_would_hold_block(size_t size) { return size <= mcxt_block_quarantine_bound(); }

bool mcxt_hook_drain_blocks(mcxt_source *source) { return mcxt_quarantine_shrink(source, 0); }

bool mcxt_hook_identify(const char *address, const mcxt_block *block, mcxt_source *source,
                        mcxt_finding *finding) {
    if (block != NULL) {
        /* The pointer may be a good one, whose header a neighbour has overrun. */
        if (!mcxt_live_block_is_intact(block))
            mcxt_report_damage(block);
        mcxt_identify_in_block(block, address, finding);
        return true;
    }
    pthread_mutex_lock(&source->quarantine.lock);
    block = source->quarantine.newest;
    while (block != NULL && !mcxt_within(address, block, block->size))
        block = block->previous;
    if (block != NULL)
        mcxt_identify_in_block(block, address, finding);
    pthread_mutex_unlock(&source->quarantine.lock);
    return block != NULL;
}

#endif
