/*
 * More of the stage: a second thread, which makes one call at a time while the first one waits. It
 * caches nothing, so the first thread's bound on the cache still holds.
 */
#ifndef FUZZ_HELPER_H
#define FUZZ_HELPER_H

#include "fuzz/harness/crowd.h"

/* Each starts the thread if there is none. A request that is refused gives NULL. */
void *helper_allocate(MemoryContext context, size_t size, size_t alignment, int flags);
void *helper_resize(void *chunk, size_t size);
/* Returns the code of the error that pfree raised, or 0. */
int helper_free(void *pointer);
void helper_thin(size_t slot, size_t kept, int order);

/* Lets the thread exit, if there is one. */
void helper_end(void);

#endif
