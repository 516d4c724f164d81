/*
 * Limit callbacks. One runs only after a request has failed whole, with no lock held and nothing
 * half done, so it may use the library freely. The request is then made again from the start.
 */
#include "mcxt/blocks/budget.h"
#include "mcxt/errors/errors.h"
#include "mcxt/os/unwind.h"
#include "mcxt/tree/tree.h"

void MemoryContextSetLimitCallback(MemoryContext context, MemoryContextLimitCallback callback,
                                   void *arg) {
    mcxt_require_context(context, "MemoryContextSetLimitCallback");
    bool locked = mcxt_lock_concurrent_if(context->counts_under_lock);
    if (callback != NULL)
        mcxt_budget_track_peak(context);
    context->limit_callback = callback;
    context->limit_callback_arg = arg;
    mcxt_unlock_concurrent_if(locked);
}

static void leave_limit_callback(void) { mcxt_thread.limit_call = (mcxt_limit_call){0}; }

mcxt_personality mcxt_limit_personality;
MCXT_DEFINE_PERSONALITY(mcxt_limit_personality, leave_limit_callback)

static void ask(MemoryContextLimitCallback callback, MemoryContext limiter, size_t size, void *arg,
                bool *answer) {
    *answer = callback(limiter, size, arg);
}

static MCXT_NOINLINE void ask_leaving_on_throw(MemoryContextLimitCallback callback,
                                               MemoryContext limiter, size_t size, void *arg,
                                               bool *answer) {
    __typeof__(ask) *call = ask;
    MCXT_CALL_WITH_PERSONALITY(mcxt_limit_personality, call, callback, limiter, size, arg, answer);
}

MCXT_COLD bool mcxt_limit_relents(MemoryContext requester, MemoryContext moved, size_t size) {
    if (mcxt_thread.refusal != MCXT_REFUSED_BY_LIMIT || mcxt_thread.limit_call.requester != NULL)
        return false;
    /* If another copy of the library refused, this thread's note is of some earlier request. */
    mcxt_lock_concurrent();
    MemoryContext limiter = requester;
    while (limiter != NULL && limiter != mcxt_thread.refused_by)
        limiter = limiter->parent;
    MemoryContextLimitCallback callback = limiter != NULL ? limiter->limit_callback : NULL;
    void *arg = callback != NULL ? limiter->limit_callback_arg : NULL;
    mcxt_unlock_concurrent();
    if (callback == NULL) {
        mcxt_thread.refusal = limiter != NULL ? MCXT_REFUSED_BY_LIMIT : MCXT_REFUSED_BY_SOURCE;
        return false;
    }

    const void *caller = mcxt_thread.caller;
    bool should_retry = false;
    mcxt_thread.refusal = MCXT_REFUSED_BY_SOURCE;
    mcxt_thread.limit_call = (mcxt_limit_call){requester, moved, mcxt_thread.innermost_try};
    ask_leaving_on_throw(callback, limiter, size, arg, &should_retry);
    leave_limit_callback();
    mcxt_thread.caller = caller;
    mcxt_thread.refusal = should_retry ? MCXT_REFUSED_BY_SOURCE : MCXT_REFUSED_BY_LIMIT;
    mcxt_thread.refused_by = limiter;
    return should_retry;
}

void mcxt_refuse_during_limit_callback(MemoryContext root, int reach, const char *operation) {
    MemoryContext waiting[] = {mcxt_thread.limit_call.requester, mcxt_thread.limit_call.moved};
    for (size_t at = 0; at < 2; at++) {
        if (waiting[at] != NULL && (((reach & MCXT_REACH_SELF) && waiting[at] == root) ||
                                    mcxt_is_below(waiting[at], root)))
            mcxt_raise(MCXT_ERROR_INVALID_OPERATION,
                       "cannot %s memory context \"%s\" while a request of \"%s\" waits for a "
                       "limit callback" MCXT_RECOVERY_ADVICE,
                       operation, root->name, waiting[at]->name);
    }
}
