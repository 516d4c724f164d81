/* Where an error goes that no PG_TRY takes. */
#ifndef MCXT_ERRORS_HANDLERS_H
#define MCXT_ERRORS_HANDLERS_H

#include "mcxt/base/compiler.h"

/** What to print after the message, if the program aborts. */
typedef struct mcxt_explanation {
    void (*print)(const void *subject);
    const void *subject;
    bool found_dead_try;
} mcxt_explanation;

/**
 * Gives the last error to the first that there is of: the function given, the thread's hook, the
 * handler, and any error system. If that returns, it aborts.
 */
MCXT_NORETURN void mcxt_call_handler(mcxt_error_handler first, mcxt_explanation explanation);

#endif
