/*
 * libpg_query's raw parse of each statement in the .sql files of the folder that the pass's option
 * names. As in the library's own entry points, each parse has a context to itself. The allocator is
 * whichever the library was compiled with. An operation is one run through all the statements.
 */
#include <glob.h>
#include <pg_query.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mcxt/bench/worker.h"

/*
 * The public functions go on to write the tree out, which takes longer than parsing. These are the
 * library's private ones, declared here because their header needs all of PostgreSQL's.
 */
typedef struct RawParse {
    void *tree;
    char *warnings;
    PgQueryError *error;
} RawParse;

struct MemoryContextData *pg_query_enter_memory_context(void);
void pg_query_exit_memory_context(struct MemoryContextData *context);
RawParse pg_query_raw_parse(const char *input, int options);
void pg_query_free_error(PgQueryError *error);

enum { MAX_STATEMENTS = 200000 };

static char *statements[MAX_STATEMENTS];
static size_t statement_count;

void bench_setup(void) {}

/* Lines that start with a backslash are psql's commands, not SQL. */
static char *read_sql(const char *path) {
    char *text = NULL;
    char *line = NULL;
    size_t text_length = 0;
    size_t line_room = 0;
    FILE *file = fopen(path, "re");
    FILE *copy = open_memstream(&text, &text_length);
    if (file == NULL || copy == NULL)
        worker_fail("can't read an SQL file");
    while (getline(&line, &line_room, file) > 0)
        if (line[0] != '\\')
            (void)fputs(line, copy);
    free(line);
    if (fclose(file) != 0 || fclose(copy) != 0)
        worker_fail("can't read an SQL file");
    return text;
}

/* A file that tests the scanner's errors can't be split, and adds no statement. */
static void add_statements(const char *text) {
    PgQuerySplitResult split = pg_query_split_with_scanner(text);
    if (split.error != NULL)
        return;
    for (int i = 0; i < split.n_stmts; i++) {
        const PgQuerySplitStmt *place = split.stmts[i];
        char *statement = strndup(text + place->stmt_location, (size_t)place->stmt_len);
        if (statement == NULL || statement_count == MAX_STATEMENTS)
            worker_fail("there are too many statements");
        statements[statement_count++] = statement;
    }
    pg_query_free_split_result(split);
}

static void load_statements(const char *folder) {
    char pattern[8192];
    glob_t found;
    (void)snprintf(pattern, sizeof pattern, "%s/*.sql", folder);
    if (glob(pattern, 0, NULL, &found) != 0)
        worker_fail("the folder has no .sql files");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *text = read_sql(found.gl_pathv[i]);
        add_statements(text);
        free(text);
    }
    globfree(&found);
}

static void raw_parse(Pass *pass) {
    size_t errors = 0;
    if (statement_count == 0)
        load_statements(pass->option);
    pass->ops_per_batch = 1;
    while (pass_next_batch(pass)) {
        errors = 0;
        pass->checksum = 0;
        for (size_t i = 0; i < statement_count; i++) {
            struct MemoryContextData *context = pg_query_enter_memory_context();
            RawParse parse = pg_query_raw_parse(statements[i], 0);
            pass->checksum = pass->checksum * 31 + (parse.tree != NULL);
            pg_query_exit_memory_context(context);
            free(parse.warnings);
            if (parse.error != NULL) {
                errors++;
                pass->checksum += (uint32_t)parse.error->cursorpos;
                pg_query_free_error(parse.error);
            }
        }
    }
    pass_report("statements", (double)statement_count);
    pass_report("syntax_errors", (double)errors);
}

const Workload bench_workloads[] = {
    {"raw_parse", {raw_parse}},
    {NULL, {NULL}},
};
