#include "mcxt/watchers/watchers.h"

#include <stdatomic.h>

#include "mcxt/debug/debug.h"
#include "mcxt/os/lock.h"
#include "mcxt/watchers/sampler.h"

static mcxt_methods watched_tables[MCXT_KIND_COUNT][MCXT_WATCHER_SETS];
static mcxt_methods watched_lane_tables[MCXT_KIND_COUNT][MCXT_WATCHER_SETS];
static atomic_bool has_tables;

static void put_in_front(mcxt_methods *methods, mcxt_watcher watcher) {
    methods->watchers |= watcher;
    if (watcher == MCXT_WATCHER_DEBUG)
        mcxt_debug_watch(methods);
    else if (watcher == MCXT_WATCHER_FAILURE)
        mcxt_failure_watch(methods);
    else
        mcxt_sampler_watch(methods);
}

static void make_tables_for(const mcxt_methods *kind, mcxt_methods *tables) {
    tables[0] = *kind;
    for (unsigned watcher = 1; watcher < MCXT_WATCHER_SETS; watcher *= 2) {
        for (unsigned behind = 0; behind < watcher; behind++) {
            tables[watcher | behind] = tables[behind];
            put_in_front(&tables[watcher | behind], (mcxt_watcher)watcher);
        }
    }
}

static MCXT_COLD void make_tables(void) {
    mcxt_lock(MCXT_LOCK_SETUP);
    for (int kind = 0; kind < MCXT_KIND_COUNT && !atomic_load(&has_tables); kind++) {
        const mcxt_methods *methods = mcxt_kind_methods((MemoryContextKind)kind);
        make_tables_for(methods, watched_tables[kind]);
        if (methods->lane_methods == NULL)
            continue;
        make_tables_for(methods->lane_methods, watched_lane_tables[kind]);
        /* A failure is injected before a request reaches a lane. */
        for (unsigned watchers = 0; watchers < MCXT_WATCHER_SETS; watchers++)
            watched_tables[kind][watchers].lane_methods =
                &watched_lane_tables[kind][watchers & ~MCXT_WATCHER_FAILURE];
    }
    atomic_store(&has_tables, true);
    mcxt_unlock(MCXT_LOCK_SETUP);
}

const mcxt_methods *mcxt_watched_methods(MemoryContextKind kind, unsigned watchers) {
    if (MCXT_UNLIKELY(!atomic_load(&has_tables)))
        make_tables();
    return &watched_tables[kind][watchers];
}

const mcxt_methods *mcxt_methods_and(const mcxt_methods *methods, mcxt_watcher watcher) {
    const mcxt_methods *table = mcxt_watched_methods(methods->kind, methods->watchers | watcher);
    return methods->is_lane ? table->lane_methods : table;
}

void mcxt_set_watcher(MemoryContext context, mcxt_watcher watcher, bool watches) {
    unsigned others = context->methods->watchers & ~(unsigned)watcher;
    mcxt_set_methods(context,
                     mcxt_methods_with(context->methods->kind, others | (watches ? watcher : 0)));
    mcxt_reopen_inline_path(context);
}
