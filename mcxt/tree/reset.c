/*
 * Resetting and deleting. The walks use constant stack, and read the tree afresh after each
 * callback, which may have changed it anywhere but on the way from the root to its own context.
 */
#include "mcxt/blocks/blocks.h"
#include "mcxt/errors/errors.h"
#include "mcxt/layout/late_watcher.h"
#include "mcxt/tree/tree.h"

static MCXT_NORETURN void refuse_to_delete_current(MemoryContext root, const char *operation) {
    MemoryContext current = mcxt_current_or_top();
    if (root == current)
        mcxt_raise(MCXT_ERROR_INVALID_OPERATION, "cannot delete the current memory context \"%s\"",
                   current->name);
    mcxt_raise(
        MCXT_ERROR_INVALID_OPERATION,
        "cannot %s memory context \"%s\": that would delete the current memory context \"%s\"",
        operation, root->name, current->name);
}

static inline void destroy_leaf(MemoryContext context) {
    if (context->is_top)
        mcxt_thread.top = NULL;
    if (mcxt_thread.innermost_try != NULL)
        mcxt_try_forget(context);
    mcxt_tree_unlink(context);
    /* While its memory is not reused, any use of the context now gets a report. */
    mcxt_close_inline_path(context);
    bool was_dirty = context->dirty;
    context->dirty = true;
    mcxt_blocks_destroy_context(context, was_dirty);
}

static MemoryContext first_leaf(MemoryContext context) {
    while (context->first_child != NULL)
        context = context->first_child;
    return context;
}

static void delete_within(MemoryContext root, int reach, const char *operation) {
    MemoryContext context = root;
    for (;;) {
        context = first_leaf(context);
        if (context == root && !(reach & MCXT_REACH_SELF))
            return;
        if (context->callbacks != NULL) {
            mcxt_run_callbacks(context);
            continue;
        }
        /* A callback may have switched to it. */
        if (context == mcxt_current_or_top())
            refuse_to_delete_current(root, operation);
        MemoryContext parent = context->parent;
        bool was_root = context == root;
        destroy_leaf(context);
        if (was_root)
            return;
        context = parent;
    }
}

/* Everything that can refuse a deletion is asked before it starts. */
static inline void require_deletable(MemoryContext root, int reach, const char *operation) {
    MemoryContext current = mcxt_current_or_top();
    if (((reach & MCXT_REACH_SELF) && current == root) || mcxt_is_below(current, root))
        refuse_to_delete_current(root, operation);
    if (mcxt_thread.in_callback != NULL)
        mcxt_refuse_during_callback(root, reach, operation);
    if (mcxt_thread.limit_call.requester != NULL)
        mcxt_refuse_during_limit_callback(root, reach, operation);
}

void MemoryContextDelete(MemoryContext context) {
    MCXT_NOTE_CALLER();
    mcxt_require_context(context, "MemoryContextDelete");
    if (context->is_top && context != mcxt_thread.top)
        mcxt_raise(MCXT_ERROR_INVALID_OPERATION, "cannot delete another thread's TopMemoryContext");
    require_deletable(context, MCXT_REACH_ALL, "delete");
    if (context->first_child == NULL && context->callbacks == NULL)
        destroy_leaf(context);
    else
        delete_within(context, MCXT_REACH_ALL, "delete");
    mcxt_heap_poll();
}

void MemoryContextDeleteChildren(MemoryContext context) {
    MCXT_NOTE_CALLER();
    mcxt_require_context(context, "MemoryContextDeleteChildren");
    require_deletable(context, MCXT_REACH_BELOW, "delete the children of");
    delete_within(context, MCXT_REACH_BELOW, "delete the children of");
    mcxt_heap_poll();
}

static void free_all_chunks(MemoryContext context) {
    if (context->owns_identifier)
        context->identifier = NULL;
    context->owns_identifier = false;
    mcxt_blocks_reset(context);
    context->methods->start(context);
    mcxt_reopen_inline_path(context);
    mcxt_offer_started_context(context);
    mcxt_heap_poll();
}

static inline void reset_quickly(MemoryContext context) {
    mcxt_blocks_reset_quickly(context);
    mcxt_offer_started_context(context);
}

static void reset_only(MemoryContext context) {
    mcxt_run_callbacks(context);
    free_all_chunks(context);
}

static MCXT_NOINLINE void reset_in_full(MemoryContext context) {
    mcxt_require_context(context, "MemoryContextReset");
    mcxt_refuse_during_callback(context, MCXT_REACH_SELF, "reset");
    require_deletable(context, MCXT_REACH_BELOW, "reset");
    /* The context's own callbacks may give it new children. */
    do {
        delete_within(context, MCXT_REACH_BELOW, "reset");
        mcxt_run_callbacks(context);
    } while (context->first_child != NULL);
    free_all_chunks(context);
}

MCXT_HOT void MemoryContextReset(MemoryContext context) {
    MCXT_NOTE_CALLER();
    if (MCXT_UNLIKELY(context == NULL || context->dirty || context->first_child != NULL))
        reset_in_full(context);
    else
        reset_quickly(context);
}

void MemoryContextResetOnly(MemoryContext context) {
    MCXT_NOTE_CALLER();
    mcxt_require_context(context, "MemoryContextResetOnly");
    if (!context->dirty) {
        reset_quickly(context);
        return;
    }
    mcxt_refuse_during_callback(context, MCXT_REACH_SELF, "reset");
    reset_only(context);
}

void MemoryContextResetChildren(MemoryContext context) {
    MCXT_NOTE_CALLER();
    mcxt_require_context(context, "MemoryContextResetChildren");
    mcxt_refuse_during_callback(context, MCXT_REACH_BELOW, "reset the children of");
    for (MemoryContext each = first_leaf(context); each != context;) {
        reset_only(each);
        each = each->next_sibling != NULL ? first_leaf(each->next_sibling) : each->parent;
    }
}
