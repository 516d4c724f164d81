/* Choosing among the error systems that were added. Each function returns its report, or NULL. */
#ifndef MCXT_ERRORS_SYSTEMS_H
#define MCXT_ERRORS_SYSTEMS_H

#include "mcxt/layout/thread.h"

/** The one with a handler that is nearer than this thread's hook, and than any PG_TRY. */
mcxt_error_handler mcxt_nearest_error_system(void);

/** One for an error that nothing else takes. */
mcxt_error_handler mcxt_any_error_system(void);

#endif
