/*
 * The allocator's locks. There are few, and all are listed here, so that fork can take every one: a
 * child never starts with a lock that a vanished thread holds.
 */
#ifndef MCXT_OS_LOCK_H
#define MCXT_OS_LOCK_H

#include "mcxt/base/compiler.h"

/** A thread that holds one of these may take only those after it. */
typedef enum mcxt_lock_name {
    MCXT_LOCK_SETUP,
    MCXT_LOCK_QUARANTINES,
    MCXT_LOCK_BUFFERS,
    MCXT_LOCK_HEAP,
    MCXT_LOCK_REGISTRY,
    MCXT_LOCK_COUNT
} mcxt_lock_name;

void mcxt_lock(mcxt_lock_name name);
void mcxt_unlock(mcxt_lock_name name);

#endif
