/* Recording and raising errors, and one reporter for each error that many places can find. */
#ifndef MCXT_ERRORS_ERRORS_H
#define MCXT_ERRORS_ERRORS_H

#include "mcxt/base/context.h"

/** Sets this thread's last error without raising it. */
void mcxt_error_record(int code, const char *format, ...) MCXT_PRINTF(2, 3);

/** Raises the recorded error. If the default handler gets it, explain may print more about it. */
MCXT_NORETURN void mcxt_error_throw(void (*explain)(const void *subject), const void *subject);

/** Keeps an enclosing PG_TRY from restoring a context that is being deleted. */
void mcxt_try_forget(MemoryContext context);

/** Reports corruption and aborts. No PG_TRY or handler sees it. */
MCXT_NORETURN void mcxt_fatal(const char *format, ...) MCXT_PRINTF(1, 2);

/** The two halves of mcxt_fatal, for a report that prints more between them. */
void mcxt_fatal_begin(const char *report);
MCXT_NORETURN void mcxt_fatal_end(void);

/** Records that memory is out, naming the limit that refused the last block if one did. */
void mcxt_record_out_of_memory(const char *context_name, size_t size);

/*
 * These return NULL, with errno set, when the flags ask for that. They are typed as allocation
 * functions so that one can end with a jump to them.
 */
void *mcxt_out_of_memory(MemoryContext context, size_t size, int flags);
void *mcxt_invalid_size(MemoryContext context, size_t size, int flags);
void *mcxt_wrong_slab_size(MemoryContext context, size_t size, int flags);

/** Reports a freelist link that the program wrote over. It does not return. */
void *mcxt_damaged_link(MemoryContext context, const char *slot);

/** Reports a flaw that an audit found in the context's own structures. */
MCXT_NORETURN void mcxt_damaged_context(MemoryContext context, const char *flaw, const void *where);

#endif
