/*
 * SQLite in a context: a workload of 100,000 rows, ending in an integrity check, gives the rows
 * that it gives on malloc. Exits with 1 if it does not.
 */
#include <mcxt/mcxt.h>

#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

static const char workload[] =
    "CREATE TABLE item (id INTEGER PRIMARY KEY, shelf INTEGER, label TEXT);"
    "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)"
    "  INSERT INTO item SELECT NULL, b.i * 7919 % 1000, 'item ' || a.i FROM n a, n b"
    "  WHERE a.i < 100;"
    "CREATE INDEX by_shelf ON item (shelf) WHERE shelf < 100;"
    "UPDATE item SET label = label || hex(zeroblob(id % 900)) WHERE shelf < 20;"
    "DELETE FROM item WHERE shelf = 50;"
    "SELECT count(*), sum(shelf), sum(length(label)) FROM item;"
    "SELECT shelf, length(group_concat(label)) FROM item WHERE shelf < 3 GROUP BY shelf;"
    "PRAGMA integrity_check;";

/* SQLite's hooks take no argument. With its memory statistics on, it calls them under a mutex. */
static MemoryContext sqlite_context;

static void *allocate(int size) { return MemoryContextMalloc(sqlite_context, (size_t)size); }

static void *resize(void *chunk, int size) {
    return MemoryContextRealloc(sqlite_context, chunk, (size_t)size);
}

static int usable_size(void *chunk) { return (int)GetMemoryChunkUsableSize(chunk); }

static int round_up(int size) { return (size + 7) & ~7; }

static int start_up(void *unused) {
    (void)unused;
    sqlite_context = MemoryContextTryCreate(NULL, "SQLite", NULL);
    return sqlite_context != NULL ? SQLITE_OK : SQLITE_NOMEM;
}

static void shut_down(void *unused) {
    (void)unused;
    MemoryContextDelete(sqlite_context);
}

static const sqlite3_mem_methods on_a_context = {allocate, pfree,    resize,    usable_size,
                                                 round_up, start_up, shut_down, NULL};

static int append_row(void *rows, int count, char **values, char **names) {
    (void)names;
    char **text = rows;
    for (int i = 0; i < count; i++)
        *text = psprintf("%s%s%s", *text, values[i], i + 1 < count ? " " : "\n");
    return 0;
}

/* Returns the workload's rows, as text in the current context. */
static const char *run_workload(void) {
    sqlite3 *database = NULL;
    char *rows = "";
    if (sqlite3_open(":memory:", &database) != SQLITE_OK ||
        sqlite3_exec(database, workload, append_row, &rows, NULL) != SQLITE_OK)
        rows = psprintf("error: %s\n", sqlite3_errmsg(database));
    sqlite3_close(database);
    return rows;
}

int main(void) {
    const char *on_malloc = run_workload();
    sqlite3_shutdown();

    if (sqlite3_config(SQLITE_CONFIG_MALLOC, &on_a_context) != SQLITE_OK ||
        sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 1) != SQLITE_OK)
        return 1;
    const char *on_mcxt = run_workload();
    size_t peak = MemoryContextMemPeak(sqlite_context);
    sqlite3_shutdown();

    printf("on malloc:\n%s\non mcxt, at a peak of %zu bytes:\n%s", on_malloc, peak, on_mcxt);
    bool held_the_rows = peak > (size_t)100000 * 10;
    return strcmp(on_malloc, on_mcxt) == 0 && strstr(on_mcxt, "\nok\n") && held_the_rows ? 0 : 1;
}
