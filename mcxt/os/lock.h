/*
 * The allocator's locks. There are few, and all are listed here, so that fork can take every one: a
 * child never starts with a lock that a vanished thread holds.
 */
#ifndef MCXT_OS_LOCK_H
#define MCXT_OS_LOCK_H

#include "mcxt/base/compiler.h"

/** A thread that holds one of these may take only those after it. */
typedef enum mcxt_lock_name {
    MCXT_LOCK_LOADER, /* around a call that takes the loader's lock, and may allocate */
    MCXT_LOCK_CONCURRENT,
    MCXT_LOCK_ERROR_SYSTEMS,
    MCXT_LOCK_SETUP,
    MCXT_LOCK_SAMPLES,
    MCXT_LOCK_QUARANTINES,
    MCXT_LOCK_BUFFERS,
    MCXT_LOCK_HEAP,
    MCXT_LOCK_REGISTRY,
    MCXT_LOCK_TOOL,
    MCXT_LOCK_MAPPINGS,
    MCXT_LOCK_COUNT
} mcxt_lock_name;

void mcxt_lock(mcxt_lock_name name);
void mcxt_unlock(mcxt_lock_name name);

/**
 * Between these two, fork waits. They go around a call that takes a lock of the system's which fork
 * does not know, such as the unwinder's. The call may not use the library. Any number of threads
 * can be between them, holding any lock, and so can a signal handler.
 */
void mcxt_delay_fork(void);
void mcxt_allow_fork(void);

/**
 * The lock on what the users of Concurrent contexts share: lanes, children and budgets. A thread
 * that holds it may take it again, since a block source may itself allocate in a context.
 */
void mcxt_lock_concurrent(void);
void mcxt_unlock_concurrent(void);

/** Takes that lock if it is needed, and returns whether it was. */
static inline bool mcxt_lock_concurrent_if(bool is_needed) {
    if (MCXT_UNLIKELY(is_needed))
        mcxt_lock_concurrent();
    return is_needed;
}

static inline void mcxt_unlock_concurrent_if(bool was_needed) {
    if (MCXT_UNLIKELY(was_needed))
        mcxt_unlock_concurrent();
}

#endif
