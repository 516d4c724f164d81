/* Uses mcxt and libpg_query, which holds PostgreSQL's own palloc, in turn. */
#include <mcxt/mcxt.h>
#include <pg_query.h>
#include <stdio.h>

int main(void) {
    MemoryContext context = AllocSetContextCreate(TopMemoryContext, "sql", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(context);
    for (int i = 0; i < 3; i++) {
        char *query = psprintf("SELECT * FROM t%d WHERE id = 42", i);
        PgQueryNormalizeResult result = pg_query_normalize(query);
        if (result.error != NULL || CurrentMemoryContext != context)
            return 1;
        char *copy = pstrdup(result.normalized_query);
        pg_query_free_normalize_result(result);
        puts(copy);
        MemoryContextReset(context);
    }
    pg_query_exit();
    return 0;
}
