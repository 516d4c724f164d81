/*
 * The few calls that the parser makes, with one malloc for each chunk: what mcxt is compared with.
 * A context is a list of chunks to free. The top one keeps no list, as a program on malloc would
 * not.
 */
#ifndef MCXT_EXAMPLES_FUZZING_ON_MALLOC_H
#define MCXT_EXAMPLES_FUZZING_ON_MALLOC_H

#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>

typedef struct Region *MemoryContext;
typedef void *MemoryBaseline;

enum { MCXT_ERROR_OUT_OF_MEMORY = 1, MCXT_ERROR_USER, MCXT_ALLOC_NO_OOM };

extern MemoryContext CurrentMemoryContext;
extern jmp_buf on_error;
extern int error_code;

/* Triage passes over functions whose names start with malloc, realloc and free. */
MemoryContext malloc_region(MemoryContext parent);
void *malloc_in_region(MemoryContext region, size_t size, int flags);
void *realloc_in_region(void *chunk, size_t size);
void free_in_region(void *chunk);
void free_all_in_region(MemoryContext region);
void free_region(MemoryContext region);
MemoryContext MemoryContextSwitchTo(MemoryContext region);
void MemoryContextFailAllocation(MemoryContext region, size_t nth, bool persistent);

#define MCXT_NORETURN __attribute__((noreturn))
#define TopMemoryContext NULL
#define AllocSetContextCreate(parent, ...) malloc_region(parent)
#define MemoryContextReset free_all_in_region
#define MemoryContextDelete free_region
#define MemoryContextAlloc(region, size) malloc_in_region(region, size, 0)
#define palloc_extended(size, flags) malloc_in_region(CurrentMemoryContext, size, flags)
#define palloc(size) palloc_extended(size, 0)
#define repalloc realloc_in_region
#define pfree free_in_region

#define mcxt_raise(code, ...) longjmp(on_error, error_code = (code))
#define mcxt_error_code() error_code
#define FlushErrorState() (error_code = 0)
#define PG_TRY() if (setjmp(on_error) == 0) {
#define PG_CATCH()                                                                                 \
    }                                                                                              \
    else {
#define PG_END_TRY() }
#define PG_RE_THROW() abort()

/* LeakSanitizer does this work. */
#define MemoryBaselineCreate(region) NULL
#define MemoryBaselineCheck(baseline) (void)(baseline)

#endif
