/*
 * How the lower layers reach a watcher that is switched on while contexts exist. No other thread
 * may touch a context, so each context comes to the watcher by itself, from a cold path.
 */
#ifndef MCXT_LAYOUT_LATE_WATCHER_H
#define MCXT_LAYOUT_LATE_WATCHER_H

#include <stdatomic.h>

#include "mcxt/layout/context.h"

typedef struct mcxt_late_watcher {
    /** Stands in front of a context that has no sampler, if it can. */
    void (*join)(MemoryContext context);
    /** The same, for one that has just been made or reset. It may put that off. */
    void (*started)(MemoryContext context);
    /** A subtree has a new parent. */
    void (*moved)(MemoryContext root);
    /** As the explain method, for a block that has no context. It may be none of the watcher's. */
    void (*explain_released)(const char *address, const mcxt_block *block, mcxt_finding *finding);
} mcxt_late_watcher;

/** NULL until the watcher has first been switched on. */
extern MCXT_HIDDEN _Atomic(const mcxt_late_watcher *) mcxt_the_late_watcher;
/** Whether it is on now. */
extern MCXT_HIDDEN atomic_bool mcxt_late_watcher_is_on;

/* The first load is the cheap one, and the second orders what follows. */
static inline bool mcxt_is_wanted(MemoryContext context) {
    return MCXT_UNLIKELY(atomic_load_explicit(&mcxt_late_watcher_is_on, memory_order_relaxed)) &&
           context->sampler == NULL && atomic_load(&mcxt_late_watcher_is_on);
}

/** For a context that this thread is using, while none of its methods is running. */
static inline void mcxt_offer_context(MemoryContext context) {
    if (mcxt_is_wanted(context))
        atomic_load(&mcxt_the_late_watcher)->join(context);
}

/** The same, for one that has just been made or reset. */
static inline void mcxt_offer_started_context(MemoryContext context) {
    if (mcxt_is_wanted(context))
        atomic_load(&mcxt_the_late_watcher)->started(context);
}

#endif
