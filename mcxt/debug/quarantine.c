#include "mcxt/debug/quarantine.h"

#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

static void return_to_source(mcxt_source *source, mcxt_block *block) {
    /* In the cache, a stale link would keep a block's next owner reachable in a leak search. */
    block->next = block->previous = NULL;
    mcxt_tool_block_returned(block, source == &mcxt_malloc_source);
    mcxt_tool_reveal(block + 1, block->size - sizeof *block);
    mcxt_source_give(source, block);
}

/* Unlocks the quarantine, then verifies and gives back its oldest blocks, down to a bound. */
static bool unlock_and_shrink(mcxt_source *source, size_t bound) {
    mcxt_quarantine *quarantine = &source->quarantine;
    mcxt_block *expired = quarantine->oldest;
    mcxt_block *kept = expired;
    for (; quarantine->bytes > bound; kept = kept->next)
        quarantine->bytes -= kept->size;
    bool shrinks = kept != expired;
    quarantine->oldest = kept;
    *(kept != NULL ? &kept->previous : &quarantine->newest) = NULL;
    pthread_mutex_unlock(&quarantine->lock);

    for (mcxt_block *next; expired != kept; expired = next) {
        next = expired->next;
        if (!mcxt_clobbered_block_is_intact(expired))
            mcxt_report_damage(expired);
        return_to_source(source, expired);
    }
    return shrinks;
}

bool mcxt_quarantine_shrink(mcxt_source *source, size_t bound) {
    pthread_mutex_lock(&source->quarantine.lock);
    return unlock_and_shrink(source, bound);
}

uint64_t mcxt_quarantine_add(mcxt_source *source, mcxt_block *block) {
    mcxt_quarantine *quarantine = &source->quarantine;
    size_t bound = mcxt_block_quarantine_bound();
    if (block->size > bound) {
        return_to_source(source, block);
        /* The bound may have been lowered since this source was last used. */
        mcxt_quarantine_shrink(source, bound);
        return 0;
    }
    pthread_mutex_lock(&quarantine->lock);
    uint64_t serial = block->debug.serial = ++quarantine->last_serial;
    block->next = NULL;
    block->previous = quarantine->newest;
    *(block->previous != NULL ? &block->previous->next : &quarantine->oldest) = block;
    quarantine->newest = block;
    quarantine->bytes += block->size;
    unlock_and_shrink(source, bound);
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
            !mcxt_clobbered_block_is_intact(block))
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

#define GIVEN_BACK_BITS 10

/* Recent chunks, by hash. Complemented, so that they keep nothing reachable in a leak search. */
static atomic_uintptr_t given_back_complements[1 << GIVEN_BACK_BITS];

static atomic_uintptr_t *given_back_place(const void *chunk) {
    return &given_back_complements[(uintptr_t)chunk * MCXT_LINK_DECODER >> (64 - GIVEN_BACK_BITS)];
}

void mcxt_quarantine_note_lone_chunk(const mcxt_block *block) {
    const char *slot = block->debug.first_slot;
    if (slot == NULL || slot != block->debug.last_slot || mcxt_hook_would_hold_block(block->size))
        return;
    mcxt_finding finding;
    mcxt_identify_in_block(block, slot, &finding);
    atomic_store_explicit(given_back_place(finding.chunk), ~(uintptr_t)finding.chunk,
                          memory_order_relaxed);
}

bool mcxt_hook_was_given_back(const void *pointer) {
    return atomic_load_explicit(given_back_place(pointer), memory_order_relaxed) ==
           ~(uintptr_t)pointer;
}

bool mcxt_hook_identify(const char *address, const mcxt_block *block, mcxt_source *source,
                        mcxt_finding *finding) {
    if (block != NULL) {
        /* The pointer may be a good one, whose header a neighbour has overrun. */
        mcxt_block_verify(block);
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
