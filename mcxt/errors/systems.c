/* The error systems that <mcxt/postgres.h> announces: one for each tree of PostgreSQL's code. */
#include "mcxt/errors/systems.h"

#include <stdatomic.h>

#include "mcxt/os/lock.h"

/* Changed only under the lock, which also keeps a plug-in's system from going while it is asked. */
static _Atomic(mcxt_error_system *) error_systems;

void mcxt_add_error_system(mcxt_error_system *system,
                           const mcxt_recovery_point *(*innermost_handler)(void),
                           mcxt_error_handler report) {
    mcxt_lock(MCXT_LOCK_ERROR_SYSTEMS);
    if (system->report == NULL) {
        *system = (mcxt_error_system){innermost_handler, report, atomic_load(&error_systems)};
        atomic_store(&error_systems, system);
    }
    mcxt_unlock(MCXT_LOCK_ERROR_SYSTEMS);
}

void mcxt_remove_error_system(mcxt_error_system *system) {
    mcxt_lock(MCXT_LOCK_ERROR_SYSTEMS);
    if (atomic_load(&error_systems) == system)
        atomic_store(&error_systems, system->next);
    for (mcxt_error_system *each = atomic_load(&error_systems); each != NULL; each = each->next) {
        if (each->next == system)
            each->next = system->next;
    }
    system->report = NULL;
    mcxt_unlock(MCXT_LOCK_ERROR_SYSTEMS);
}

static bool nothing_opened_since(const mcxt_recovery_point *point) {
    mcxt_stack_state then;
    memcpy(&then, point, sizeof then);
    return then.innermost_try == mcxt_thread.innermost_try &&
           then.hook.function == mcxt_thread.hook.function && then.hook.arg == mcxt_thread.hook.arg;
}

mcxt_error_handler mcxt_nearest_error_system(void) {
    if (atomic_load_explicit(&error_systems, memory_order_relaxed) == NULL)
        return NULL;
    mcxt_error_handler report = NULL;
    uintptr_t deepest = UINTPTR_MAX;
    mcxt_lock(MCXT_LOCK_ERROR_SYSTEMS);
    for (mcxt_error_system *each = atomic_load(&error_systems); each != NULL; each = each->next) {
        const mcxt_recovery_point *point = each->innermost_handler();
        if (point != NULL && (uintptr_t)point < deepest && nothing_opened_since(point)) {
            deepest = (uintptr_t)point;
            report = each->report;
        }
    }
    mcxt_unlock(MCXT_LOCK_ERROR_SYSTEMS);
    return report;
}

mcxt_error_handler mcxt_any_error_system(void) {
    if (atomic_load_explicit(&error_systems, memory_order_relaxed) == NULL)
        return NULL;
    mcxt_lock(MCXT_LOCK_ERROR_SYSTEMS);
    const mcxt_error_system *newest = atomic_load(&error_systems);
    mcxt_error_handler report = newest != NULL ? newest->report : NULL;
    mcxt_unlock(MCXT_LOCK_ERROR_SYSTEMS);
    return report;
}
