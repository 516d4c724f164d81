/* Moving contexts, and asking about their place. */
#include "mcxt/tree/tree.h"

#include "mcxt/blocks/budget.h"
#include "mcxt/errors/errors.h"
#include "mcxt/layout/late_watcher.h"
#include "mcxt/source/address_map.h"

void mcxt_refuse_context(MemoryContext context, const char *operation) {
    if (context == NULL)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT, "%s called with a NULL memory context", operation);
    /* A watcher that still holds the context's block may know what it was. */
    mcxt_finding finding = {0};
    const mcxt_block *block = mcxt_block_search(context, NULL, NULL);
    if (block == mcxt_own_block(context) && block->context != NULL && block->context != context)
        block->context->methods->explain((const char *)context, block, &finding);
    else if (block == NULL)
        mcxt_tool_identify((const char *)context, &finding);
    if (finding.has_path)
        mcxt_fatal("detected use of deleted memory context \"%s\" %p by %s",
                   mcxt_path_text(&finding.path), (void *)context, operation);
    mcxt_fatal("detected use of deleted memory context %p by %s, or it never was a context, "
               "or it belongs to a copy of mcxt of another version or variant",
               (void *)context, operation);
}

static bool move_within_budget(MemoryContext context, MemoryContext parent) {
    /* A context with a Concurrent one above it, or below it, has an accountant or is marked. */
    bool locked =
        mcxt_lock_concurrent_if(context->accountant != NULL || context->counts_under_lock ||
                                (parent != NULL && parent->accountant != NULL));
    bool is_allowed = mcxt_budget_move(context, parent);
    if (is_allowed) {
        mcxt_tree_unlink_unlocked(context);
        mcxt_tree_link_unlocked(context, parent);
    }
    mcxt_unlock_concurrent_if(locked);
    return is_allowed;
}

void MemoryContextSetParent(MemoryContext context, MemoryContext parent) {
    mcxt_require_context(context, "MemoryContextSetParent");
    if (parent == context->parent)
        return;
    if (parent != NULL)
        mcxt_require_context(parent, "MemoryContextSetParent");
    if (parent == context || mcxt_is_below(parent, context))
        mcxt_raise(
            MCXT_ERROR_INVALID_OPERATION,
            "cannot make \"%s\" the parent of memory context \"%s\": that would make a cycle",
            parent->name, context->name);
    if (context->is_top)
        mcxt_raise(MCXT_ERROR_INVALID_OPERATION, "cannot give TopMemoryContext a parent");
    mcxt_refuse_during_callback(context, MCXT_REACH_ALL, "move");
    mcxt_refuse_during_limit_callback(context, MCXT_REACH_ALL, "move");
    while (!move_within_budget(context, parent)) {
        size_t size = MemoryContextMemAllocated(context, true);
        if (!mcxt_limit_relents(parent, context, size))
            mcxt_out_of_memory(parent, size, 0);
    }
    const mcxt_late_watcher *watcher = atomic_load(&mcxt_the_late_watcher);
    if (MCXT_UNLIKELY(watcher != NULL))
        watcher->moved(context);
}

MemoryContext MemoryContextGetParent(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextGetParent");
    return context->parent;
}

const char *MemoryContextGetName(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextGetName");
    return context->name;
}

MemoryContextKind MemoryContextGetKind(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextGetKind");
    return context->methods->kind;
}

static bool is_block_of(mcxt_block *block, void *context) {
    return block->context != NULL && mcxt_owner_of(block) == context;
}

void MemoryContextSetIdentifier(MemoryContext context, const char *identifier) {
    mcxt_require_context(context, "MemoryContextSetIdentifier");
    context->identifier = identifier;
    context->owns_identifier =
        identifier != NULL && mcxt_block_search(identifier, is_block_of, context) != NULL;
    context->dirty |= context->owns_identifier;
}

const char *MemoryContextGetIdentifier(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextGetIdentifier");
    return context->identifier;
}
