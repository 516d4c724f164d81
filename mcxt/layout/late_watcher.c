#include "mcxt/layout/late_watcher.h"

#include "mcxt/base/probe.h"

MCXT_HEAP_STATE _Atomic(const mcxt_late_watcher *) mcxt_the_late_watcher;
atomic_bool mcxt_late_watcher_is_on;
