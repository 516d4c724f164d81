/* Putting watchers in front of a context's kind; layout/methods.h says how that works. */
#ifndef MCXT_WATCHERS_WATCHERS_H
#define MCXT_WATCHERS_WATCHERS_H

#include "mcxt/kinds/kinds.h"
#include "mcxt/layout/context.h"

/** The watchers that every context has in this variant. */
#define MCXT_ALWAYS_WATCHING (MCXT_CHECKING ? MCXT_WATCHER_DEBUG : 0)

/** A kind's table with at least one watcher in front. */
const mcxt_methods *mcxt_watched_methods(MemoryContextKind kind, unsigned watchers);

/** A kind's table with a set of watchers in front. */
static inline const mcxt_methods *mcxt_methods_with(MemoryContextKind kind, unsigned watchers) {
    return MCXT_LIKELY(watchers == 0) ? mcxt_kind_methods(kind)
                                      : mcxt_watched_methods(kind, watchers);
}

/** A kind's table, or a lane's, with one more watcher. */
const mcxt_methods *mcxt_methods_and(const mcxt_methods *methods, mcxt_watcher watcher);

/** Adds a watcher to a context, or removes it. */
void mcxt_set_watcher(MemoryContext context, mcxt_watcher watcher, bool watches);

/* failure.c */

void mcxt_failure_watch(mcxt_methods *methods);

/** Counts an allocation in a context that has a plan of failure. Returns true if it is to fail. */
bool mcxt_failure_is_due(MemoryContext context);

/** Whether the watchers let a context, which may be NULL, have another child. */
static inline bool mcxt_watchers_allow_child(MemoryContext parent) {
    return parent == NULL || MCXT_LIKELY(parent->failure_plan == 0) || !mcxt_failure_is_due(parent);
}

/** Gives a new context what its parent's watchers know. */
static inline void mcxt_watchers_inherit(MemoryContext context, MemoryContext parent) {
    context->failure_plan = parent != NULL ? parent->failure_plan : 0;
}

/** A new context has its parent's watchers, but for the sampler, which joins each by itself. */
static inline unsigned mcxt_watchers_for_child(MemoryContext parent) {
    return parent != NULL ? parent->methods->watchers & ~(unsigned)MCXT_WATCHER_SAMPLER
                          : MCXT_ALWAYS_WATCHING;
}

static inline const mcxt_methods *mcxt_methods_for_child(MemoryContextKind kind,
                                                         MemoryContext parent) {
    return mcxt_methods_with(kind, mcxt_watchers_for_child(parent));
}

#endif
