/* How each system tells the library that a thread is exiting. Only thread.c uses this. */
#ifndef MCXT_OS_EXIT_HOOK_H
#define MCXT_OS_EXIT_HOOK_H

#include "mcxt/base/compiler.h"

/**
 * Has this thread call mcxt_run_exit_steps at its exit, as late as its thread-local variables
 * allow. If the thread is already exiting, that happens once more.
 */
void mcxt_hook_thread_exit(void);

void mcxt_run_exit_steps(void);

#endif
