/* The tree of contexts. */
#ifndef MCXT_TREE_TREE_H
#define MCXT_TREE_TREE_H

#include "mcxt/layout/context.h"
#include "mcxt/os/lock.h"

/** Raises an error for NULL. Anything else that is not a live context is fatal. */
MCXT_NORETURN void mcxt_refuse_context(MemoryContext context, const char *operation);

/** Each public function that takes a context starts with this, unless it is a hot path. */
static inline void mcxt_require_context(MemoryContext context, const char *operation) {
    if (MCXT_UNLIKELY(context == NULL || context->magic != MCXT_CONTEXT_LIVE))
        mcxt_refuse_context(context, operation);
}

/** Makes an unlinked context the parent's first child. The parent may be NULL. */
static inline void mcxt_tree_link_unlocked(MemoryContext context, MemoryContext parent) {
    context->parent = parent;
    context->previous_sibling = NULL;
    context->next_sibling = parent != NULL ? parent->first_child : NULL;
    if (context->next_sibling != NULL)
        context->next_sibling->previous_sibling = context;
    if (parent != NULL)
        parent->first_child = context;
}

/** Takes a context out of its parent's children. It still knows its parent, for reports. */
static inline void mcxt_tree_unlink_unlocked(MemoryContext context) {
    if (context->previous_sibling != NULL)
        context->previous_sibling->next_sibling = context->next_sibling;
    else if (context->parent != NULL)
        context->parent->first_child = context->next_sibling;
    if (context->next_sibling != NULL)
        context->next_sibling->previous_sibling = context->previous_sibling;
}

/** The same two, with the lock that a Concurrent parent needs. */
static inline void mcxt_tree_link(MemoryContext context, MemoryContext parent) {
    bool locked = mcxt_lock_concurrent_if(parent != NULL && parent->is_concurrent);
    mcxt_tree_link_unlocked(context, parent);
    mcxt_unlock_concurrent_if(locked);
}

static inline void mcxt_tree_unlink(MemoryContext context) {
    bool locked =
        mcxt_lock_concurrent_if(context->parent != NULL && context->parent->is_concurrent);
    mcxt_tree_unlink_unlocked(context);
    mcxt_unlock_concurrent_if(locked);
}

/** Whether a context, which may be NULL, is one of root's descendants. */
static inline bool mcxt_is_below(MemoryContext context, MemoryContext root) {
    if (root->first_child == NULL)
        return false;
    while (context != NULL && context->parent != root)
        context = context->parent;
    return context != NULL;
}

/** Which contexts an operation disturbs. */
enum { MCXT_REACH_SELF = 1, MCXT_REACH_BELOW = 2, MCXT_REACH_ALL = 3 };

/** Raises an error if a callback is running for a context within reach. */
void mcxt_refuse_during_callback(MemoryContext root, int reach, const char *operation);

/** Raises an error if a context within reach has a request that waits for a limit callback. */
void mcxt_refuse_during_limit_callback(MemoryContext root, int reach, const char *operation);

/**
 * For a request that has just failed. If a limit refused it, runs that limit's callback, and
 * returns whether to try again. `moved` is NULL unless the request is to adopt that context.
 */
bool mcxt_limit_relents(MemoryContext requester, MemoryContext moved, size_t size);

/** Runs and removes the callback that a link of the context's list leads to. */
void mcxt_run_callback(MemoryContext context, MemoryContextCallback **link);

/** Runs and removes the context's callbacks, those that they register too. */
void mcxt_run_callbacks(MemoryContext context);

#endif
