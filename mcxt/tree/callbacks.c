/* Reset callbacks. They are the program's code, so they may do anything to the tree. */
#include "mcxt/errors/errors.h"
#include "mcxt/tree/tree.h"

static MemoryContextCallback **link_to(MemoryContext context,
                                       const MemoryContextCallback *callback) {
    MemoryContextCallback **link = &context->callbacks;
    while (*link != NULL && *link != callback)
        link = &(*link)->next;
    return link;
}

void MemoryContextRegisterResetCallback(MemoryContext context, MemoryContextCallback *callback) {
    mcxt_require_context(context, "MemoryContextRegisterResetCallback");
    if (callback == NULL || callback->func == NULL)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT,
                   "MemoryContextRegisterResetCallback called with no function, for \"%s\"",
                   context->name);
    /* Searching the whole list would make many callbacks quadratic; this is the usual slip. */
    if (callback == context->callbacks)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT,
                   "this reset callback is already registered with memory context \"%s\"",
                   context->name);
    callback->next = context->callbacks;
    context->callbacks = callback;
    context->callback_count++;
    context->dirty = true;
}

void MemoryContextUnregisterResetCallback(MemoryContext context, MemoryContextCallback *callback) {
    mcxt_require_context(context, "MemoryContextUnregisterResetCallback");
    MemoryContextCallback **link = link_to(context, callback);
    if (*link != NULL)
        *link = callback->next;
}

void mcxt_run_callback(MemoryContext context, MemoryContextCallback **link) {
    const void *caller = mcxt_thread.caller;
    context->outer_callback = mcxt_thread.in_callback;
    mcxt_thread.in_callback = context;
    /* Removed first, so that it runs once even if it raises an error. */
    MemoryContextCallback *callback = *link;
    *link = callback->next;
    callback->func(callback->arg);
    mcxt_thread.in_callback = context->outer_callback;
    mcxt_thread.caller = caller;
}

void mcxt_run_callbacks(MemoryContext context) {
    while (context->callbacks != NULL)
        mcxt_run_callback(context, &context->callbacks);
}

void mcxt_refuse_during_callback(MemoryContext root, int reach, const char *operation) {
    for (MemoryContext busy = mcxt_thread.in_callback; busy != NULL; busy = busy->outer_callback) {
        if (((reach & MCXT_REACH_SELF) && busy == root) ||
            ((reach & MCXT_REACH_BELOW) && mcxt_is_below(busy, root)))
            mcxt_raise(
                MCXT_ERROR_INVALID_OPERATION,
                "cannot %s memory context \"%s\" while a reset callback of \"%s\" is running",
                operation, root->name, busy->name);
    }
}
