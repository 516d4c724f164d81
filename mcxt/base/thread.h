/* What each thread knows about contexts, and its clean-up. Thread-local data stays a few words. */
#ifndef MCXT_BASE_THREAD_H
#define MCXT_BASE_THREAD_H

#include "mcxt/base/compiler.h"

typedef struct mcxt_thread_state {
    MemoryContext top;
    mcxt_try_frame *innermost_try;
    MemoryContext in_callback; /* the context whose callback is running */
    MemoryContext refused_by;  /* the limit that refused the last block, if one did */
} mcxt_thread_state;

extern MCXT_HIDDEN MCXT_THREAD_LOCAL mcxt_thread_state mcxt_thread;

/** The current context, without making a top one. */
static inline MemoryContext mcxt_current_or_top(void) {
    return mcxt_current_context != NULL ? mcxt_current_context : mcxt_thread.top;
}

/** The steps of a thread's exit, in order. */
typedef enum mcxt_exit_step {
    MCXT_EXIT_CONTEXTS,
    MCXT_EXIT_CACHE,
    MCXT_EXIT_ERROR,
    MCXT_EXIT_STEPS
} mcxt_exit_step;

/** Has this thread run the function at its exit. It must cope with having nothing to do. */
void mcxt_at_thread_exit(mcxt_exit_step step, void (*function)(void));

#endif
