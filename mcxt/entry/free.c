/* pfree. */
#include "mcxt/entry/entry.h"

static void free_slot(char *slot, mcxt_tag tag, mcxt_block *block) {
    if (mcxt_tag_type(tag) == MCXT_CHUNK_LARGE)
        mcxt_large_free(block);
    else
        block->context->methods->free(slot, tag, block);
}

/* A slot starts to count when it leaves the quarantine, so a limit bounds how many may leave. */
static size_t drainable_bytes(MemoryContext context) {
    size_t excused = context->held_bytes - context->counted_bytes;
    size_t counted_already = mcxt_hook_quarantined(context).bytes - excused;
    return counted_already + mcxt_min(mcxt_allowance(context->meter, 0), excused);
}

/*
 * Held slots are excused, but not the headers and tails of the blocks that they take up. So under a
 * limit the quarantine stops growing while there is still plenty of room.
 */
static bool quarantine_crowds_a_limit(MemoryContext context) {
    return MCXT_HOOKS_SEE_CHUNKS && context->meter != NULL &&
           mcxt_hook_quarantined(context).bytes > mcxt_allowance(context->meter, 0) / 4;
}

bool mcxt_recycle_quarantined(MemoryContext context, bool drain) {
    for (bool recycled = false;; recycled = true) {
        mcxt_account(context);
        bool early = drain || (!recycled && quarantine_crowds_a_limit(context));
        if (!mcxt_hook_slot_is_due(context, early ? drainable_bytes(context) : 0))
            return recycled;
        char *slot = mcxt_hook_take_oldest_slot(context);
        mcxt_tag tag = mcxt_tag_of(slot);
        free_slot(slot, tag, mcxt_tag_block(slot, tag));
    }
}

void mcxt_free_chunk(const mcxt_chunk *chunk, const void *caller) {
    MemoryContext context = chunk->block->context;
    char *inner = chunk->pointer - MCXT_RED_ZONE_BEFORE;
    if (inner != chunk->slot)
        mcxt_header_flip(inner, MCXT_HEADER_FREE);
    if (!mcxt_hook_chunk_freed(chunk, caller))
        free_slot(chunk->slot, chunk->tag, chunk->block);
    if (mcxt_hook_quarantined(context).chunks != 0)
        mcxt_recycle_quarantined(context, false);
}

static MCXT_NOINLINE void free_in_general(void *pointer, const void *caller) {
    if (pointer == NULL)
        return;
    mcxt_chunk chunk = mcxt_locate(pointer, "pfree");
    mcxt_free_chunk(&chunk, caller);
}

MCXT_HOT void pfree(void *pointer) {
    mcxt_glance glance = mcxt_glance_at(pointer);
    if (MCXT_LIKELY(mcxt_glance_shows(glance, MCXT_CHUNK_CLASSED)))
        mcxt_allocset_free(pointer, glance.value, glance.block, false);
    else if (mcxt_glance_shows(glance, MCXT_CHUNK_CLASSED16))
        mcxt_allocset_free(pointer, glance.value, glance.block, true);
    else if (mcxt_glance_shows(glance, MCXT_CHUNK_COUNTED) && MCXT_LIKELY(glance.value != 0))
        mcxt_generation_free(pointer, mcxt_class_size(glance.value), glance.block);
    else if (mcxt_glance_shows(glance, MCXT_CHUNK_PLACED))
        glance.block->context->methods->free(pointer, glance.tag, glance.block);
    else
        free_in_general(pointer, MCXT_CALLER);
}
