/* Each thread's top and current contexts. */
#include "mcxt/entry/entry.h"
#include "mcxt/os/thread.h"

static void delete_top(void) {
    /* pthread_exit may have left from inside a PG_TRY or a callback. */
    mcxt_thread.innermost_try = NULL;
    mcxt_thread.in_callback = NULL;
    if (mcxt_thread.top == NULL)
        return;
    /* Callbacks run while there is still a context for them to allocate in. */
    mcxt_current_context = mcxt_thread.top;
    MemoryContextReset(mcxt_thread.top);
    MemoryContext top = mcxt_thread.top;
    top->is_top = false;
    mcxt_thread.top = NULL;
    mcxt_current_context = NULL;
    MemoryContextDelete(top);
}

bool MemoryContextInitExtended(const MemoryContextOptions *options) {
    if (mcxt_thread.top != NULL) {
        mcxt_error_record(MCXT_ERROR_INVALID_OPERATION,
                          "this thread already has a TopMemoryContext");
        return false;
    }
    /* The call that needs the top context is the one to record. */
    const void *caller = mcxt_thread.caller;
    MemoryContext top = MemoryContextTryCreate(NULL, "TopMemoryContext", options);
    mcxt_thread.caller = caller;
    if (top == NULL)
        return false;
    top->is_top = true;
    mcxt_thread.top = top;
    mcxt_at_thread_exit(MCXT_EXIT_CONTEXTS, delete_top);
    return true;
}

static MemoryContext top_for(int flags) {
    if (mcxt_thread.top == NULL && !MemoryContextInitExtended(NULL) && !(flags & MCXT_ALLOC_NO_OOM))
        mcxt_rethrow();
    return mcxt_thread.top;
}

MemoryContext mcxt_current_for(int flags) {
    if (mcxt_current_context == NULL)
        mcxt_current_context = top_for(flags);
    return mcxt_current_context;
}

void MemoryContextInit(void) { top_for(0); }

MemoryContext mcxt_GetTopMemoryContext(void) { return top_for(0); }

MemoryContext mcxt_GetCurrentMemoryContext(void) { return mcxt_current_for(0); }

MemoryContext mcxt_MemoryContextSwitchTo(MemoryContext context) {
    if (context != NULL)
        mcxt_require_context(context, "MemoryContextSwitchTo");
    MemoryContext old = mcxt_current_for(0);
    mcxt_current_context = context;
    return old;
}
