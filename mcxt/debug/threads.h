/*
 * Keeping the debug watcher to one thread at a time in each context. In an ordinary context a
 * second thread is a bug of the program's, and is reported. In a lane it is allowed, and waits its
 * turn.
 */
#ifndef MCXT_DEBUG_THREADS_H
#define MCXT_DEBUG_THREADS_H

#include <stdatomic.h>

#include "mcxt/base/probe.h"
#include "mcxt/layout/context.h"
#include "mcxt/layout/thread.h"
#include "mcxt/os/lock.h"

#if MCXT_CHECKING

MCXT_NORETURN void mcxt_report_two_threads(MemoryContext context);

/** Comes before any change to a context. Returns what mcxt_leave_context needs. */
MCXT_UNCHECKED_INLINE const void *mcxt_enter_context(MemoryContext context) {
    if (mcxt_lock_concurrent_if(context->methods->is_lane))
        return NULL;
    /* Relaxed, so that TSan does not take this for the synchronisation that the program lacks. */
    const void *earlier = atomic_load_explicit(&context->debug.thread_inside, memory_order_relaxed);
    atomic_store_explicit(&context->debug.thread_inside, &mcxt_thread, memory_order_relaxed);
    if (MCXT_UNLIKELY(earlier != NULL && earlier != &mcxt_thread))
        mcxt_report_two_threads(context);
    MCXT_PROBE_YIELD();
    return earlier;
}

MCXT_UNCHECKED_INLINE void mcxt_leave_context(MemoryContext context, const void *earlier) {
    if (context->methods->is_lane) {
        mcxt_unlock_concurrent();
        return;
    }
    /* Two threads that entered at the same instant both found it free. */
    if (MCXT_UNLIKELY(atomic_load_explicit(&context->debug.thread_inside, memory_order_relaxed) !=
                      &mcxt_thread))
        mcxt_report_two_threads(context);
    atomic_store_explicit(&context->debug.thread_inside, earlier, memory_order_relaxed);
}

#endif

#endif
