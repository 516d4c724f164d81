/*
 * Stands in for libpg_query's pg_query.c, which reaches into PostgreSQL's allocator. It has what
 * the benchmark needs: an error in mcxt ends the process, and does not become PostgreSQL's error.
 */
#include <mcxt/mcxt.h>
#include <pg_query.h>
#include <stdlib.h>

/* PostgreSQL's number for UTF-8, which its client library's ABI fixes. */
enum { ENCODING_UTF8 = 6 };

void SetDatabaseEncoding(int encoding);

_Thread_local MemoryContext ErrorContext;

MemoryContext pg_query_enter_memory_context(void) {
    if (ErrorContext == NULL) {
        ErrorContext = AllocSetContextCreate(TopMemoryContext, "ErrorContext", 8192, 8192, 8192);
        SetDatabaseEncoding(ENCODING_UTF8);
    }
    MemoryContext call =
        AllocSetContextCreate(TopMemoryContext, "pg_query", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(call);
    return call;
}

void pg_query_exit_memory_context(MemoryContext call) {
    MemoryContextSwitchTo(TopMemoryContext);
    MemoryContextDelete(call);
}

void pg_query_free_error(PgQueryError *error) {
    void *parts[] = {error->message, error->funcname, error->filename, error->context, error};
    for (size_t i = 0; i < sizeof parts / sizeof parts[0]; i++)
        free(parts[i]);
}
