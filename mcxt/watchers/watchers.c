#include "mcxt/watchers/watchers.h"

#include <stdatomic.h>

#include "mcxt/debug/debug.h"
#include "mcxt/os/lock.h"

static mcxt_methods watched_tables[MCXT_KIND_COUNT][MCXT_WATCHER_SETS];
static atomic_bool has_tables;

static void put_in_front(mcxt_methods *methods, mcxt_watcher watcher) {
    methods->watchers |= watcher;
    if (watcher == MCXT_WATCHER_DEBUG)
        mcxt_debug_watch(methods);
    else
        mcxt_failure_watch(methods);
}

static MCXT_COLD void make_tables(void) {
    mcxt_lock(MCXT_LOCK_SETUP);
    for (int kind = 0; kind < MCXT_KIND_COUNT && !atomic_load(&has_tables); kind++) {
        mcxt_methods *tables = watched_tables[kind];
        tables[0] = *mcxt_kind_methods((MemoryContextKind)kind);
        for (unsigned watcher = 1; watcher < MCXT_WATCHER_SETS; watcher *= 2) {
            for (unsigned behind = 0; behind < watcher; behind++) {
                tables[watcher | behind] = tables[behind];
                put_in_front(&tables[watcher | behind], (mcxt_watcher)watcher);
            }
        }
    }
    atomic_store(&has_tables, true);
    mcxt_unlock(MCXT_LOCK_SETUP);
}

const mcxt_methods *mcxt_watched_methods(MemoryContextKind kind, unsigned watchers) {
    if (MCXT_UNLIKELY(!atomic_load(&has_tables)))
        make_tables();
    return &watched_tables[kind][watchers];
}

void mcxt_set_watcher(MemoryContext context, mcxt_watcher watcher, bool watches) {
    unsigned others = context->methods->watchers & ~(unsigned)watcher;
    context->methods = mcxt_methods_with(context->methods->kind, others | (watches ? watcher : 0));
    mcxt_reopen_inline_path(context);
}
