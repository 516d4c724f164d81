/* Force-included in libpg_query's files, so that they compile against mcxt with no edit. */
#ifndef MCXT_BENCH_PG_QUERY_ON_MCXT_H
#define MCXT_BENCH_PG_QUERY_ON_MCXT_H

#include "c.h"

/* The include guards of the three headers that mcxt replaces. */
#define PALLOC_H
#define MEMUTILS_H
#define MEMNODES_H

/* Both sides define these, and the parser uses neither. */
#undef BUFFERALIGN
#undef ALIGNOF_BUFFER

#include <mcxt/mcxt.h>

/* Errors, formatting and shared memory stay PostgreSQL's own. */
#undef PG_TRY
#undef PG_CATCH
#undef PG_FINALLY
#undef PG_END_TRY
#undef PG_RE_THROW
#undef FlushErrorState
#undef psprintf
#undef pvsnprintf
#undef ShmemAlloc
#undef ShmemAllocNoError
#undef ShmemInitStruct
#undef ShmemAddrIsValid
char *psprintf(const char *format, ...);
size_t pvsnprintf(char *buffer, size_t size, const char *format, va_list arguments);

/* What the replaced headers have and mcxt lacks. */
typedef struct MemoryContextData MemoryContextData;
extern _Thread_local MemoryContext ErrorContext;
#define MemoryContextIsValid(context) ((context) != NULL)
#define ALLOCSET_SEPARATE_THRESHOLD 8192

#endif
