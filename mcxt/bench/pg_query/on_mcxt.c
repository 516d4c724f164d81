/*
 * Stands in for libpg_query's pg_query.c, one function of which reaches into PostgreSQL's
 * allocator. It has what the benchmark needs, so that the package's source is compiled with no
 * edit.
 */
#include <mcxt/mcxt.h>
#include <pg_query.h>
#include <stdlib.h>

/* PostgreSQL's number for UTF-8, which its client library's ABI fixes. */
enum { ENCODING_UTF8 = 6 };

void SetDatabaseEncoding(int encoding);

MemoryContext pg_query_enter_memory_context(void) {
    static _Thread_local bool has_encoding;
    if (!has_encoding)
        SetDatabaseEncoding(ENCODING_UTF8);
    has_encoding = true;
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
