/* Counting and auditing what a subtree holds. */
#include "mcxt/entry/entry.h"

/* Slots in quarantine count as freed. */
static mcxt_freed count_freed(MemoryContext context) {
    mcxt_freed freed = context->methods->audit(context);
    mcxt_freed quarantined = mcxt_hook_quarantined(context);
    return (mcxt_freed){freed.chunks + quarantined.chunks, freed.bytes + quarantined.bytes};
}

MemoryContextCounters mcxt_measure(MemoryContext context) {
    mcxt_freed freed = count_freed(context);
    MemoryContextCounters counters = {
        .freechunks = freed.chunks, .totalspace = context->counted_bytes, .freespace = freed.bytes};
    MCXT_FOR_BLOCKS(block, context) {
        counters.nblocks++;
        counters.freespace += (size_t)(mcxt_block_end(block) - mcxt_block_top(block));
    }
    counters.freespace -= context->held_bytes - context->counted_bytes;
    return counters;
}

void MemoryContextMemConsumed(MemoryContext context, MemoryContextCounters *consumed) {
    mcxt_require_context(context, "MemoryContextMemConsumed");
    if (consumed == NULL)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT,
                   "MemoryContextMemConsumed called with NULL counters");
    *consumed = (MemoryContextCounters){0};
    MCXT_FOR_SUBTREE(each, context) { mcxt_add_counters(consumed, mcxt_measure(each)); }
}

bool MemoryContextIsEmpty(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextIsEmpty");
    if (context->first_child != NULL)
        return false;
    size_t carved = mcxt_blocks_carved_bytes(context);
    /* An AllocSet does not count its padding, so its freed bytes need not add up. */
    return carved == 0 ||
           (context->methods->kind != MCXT_KIND_ALLOCSET && carved == count_freed(context).bytes);
}

static void audit_links(MemoryContext context) {
    MemoryContext previous = NULL;
    for (MemoryContext child = context->first_child; child != NULL; child = child->next_sibling) {
        if (child->magic != MCXT_CONTEXT_LIVE || child->parent != context ||
            child->previous_sibling != previous ||
            (child->meter != child && child->meter != context->meter))
            mcxt_damaged_context(context, "a child's links are corrupt", child);
        previous = child;
    }
}

void MemoryContextCheck(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextCheck");
    size_t bytes = 0;
    MCXT_FOR_SUBTREE(each, context) {
        audit_links(each);
        mcxt_blocks_audit(each);
        mcxt_hook_check_context(each);
        each->methods->audit(each);
        if (each == context || each->source != each->parent->source)
            mcxt_hook_check_source(each->source);
        bytes += each->counted_bytes;
    }
    if (bytes != mcxt_subtree_bytes(context))
        mcxt_damaged_context(context, "its subtree does not add up to its size", context);
}
