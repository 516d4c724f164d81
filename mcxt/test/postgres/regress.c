/*
 * Usage: regress LIBRARY FILE... It loads libpg_query with dlopen, and prints a line for each
 * statement in the files, with a hash of what each of the library's functions makes of it.
 */
#include <dlfcn.h>
#include <pg_query.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *library;

#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

static void print_bytes(const char *bytes, size_t length, const PgQueryError *error) {
    uint64_t hash = 0;
    if (error != NULL) {
        printf(" !%d", error->cursorpos);
        bytes = error->message;
        length = strlen(bytes);
    }
    for (size_t at = 0; at < length; at++)
        hash = (hash + (unsigned char)bytes[at]) * UINT64_C(0x100000001b3);
    printf(" %llx", (unsigned long long)hash);
}

static void print_text(const char *text, const PgQueryError *error) {
    print_bytes(text, error == NULL ? strlen(text) : 0, error);
}

static void print_statement(const char *statement) {
    PgQueryParseResult json = CALL(pg_query_parse, statement);
    print_text(json.parse_tree, json.error);
    CALL(pg_query_free_parse_result, json);

    PgQueryProtobufParseResult tree = CALL(pg_query_parse_protobuf, statement);
    print_bytes(tree.parse_tree.data, tree.parse_tree.len, tree.error);
    if (tree.error == NULL) {
        PgQueryDeparseResult deparsed = CALL(pg_query_deparse_protobuf, tree.parse_tree);
        print_text(deparsed.query, deparsed.error);
        CALL(pg_query_free_deparse_result, deparsed);
    }
    CALL(pg_query_free_protobuf_parse_result, tree);

    PgQueryFingerprintResult fingerprint = CALL(pg_query_fingerprint, statement);
    print_text(fingerprint.fingerprint_str, fingerprint.error);
    CALL(pg_query_free_fingerprint_result, fingerprint);

    PgQueryNormalizeResult normal = CALL(pg_query_normalize, statement);
    print_text(normal.normalized_query, normal.error);
    CALL(pg_query_free_normalize_result, normal);
    putchar('\n');
}

/* Lines that start with a backslash are psql's commands, not SQL. */
static char *read_sql(const char *path) {
    char *text = NULL;
    char *line = NULL;
    size_t text_length = 0;
    size_t line_room = 0;
    FILE *file = fopen(path, "re");
    FILE *copy = open_memstream(&text, &text_length);
    if (file == NULL || copy == NULL)
        abort();
    while (getline(&line, &line_room, file) > 0) {
        if (line[0] != '\\')
            (void)fputs(line, copy);
    }
    free(line);
    if (fclose(file) != 0 || fclose(copy) != 0)
        abort();
    return text;
}

/* A file that tests the scanner's errors can't be split, and gives that error's line. */
static void print_file(const char *path) {
    char *text = read_sql(path);
    PgQuerySplitResult split = CALL(pg_query_split_with_scanner, text);
    if (split.error != NULL)
        printf("%s: %s\n", strrchr(path, '/'), split.error->message);
    for (int i = 0; split.error == NULL && i < split.n_stmts; i++) {
        const PgQuerySplitStmt *place = split.stmts[i];
        char *statement = strndup(text + place->stmt_location, (size_t)place->stmt_len);
        printf("statement %s:%d", strrchr(path, '/'), i);
        print_statement(statement);
        free(statement);
    }
    if (split.error != NULL)
        split.n_stmts = 0;
    CALL(pg_query_free_split_result, split);
    free(text);
}

int main(int argc, char **argv) {
    library = dlopen(argv[1], RTLD_NOW);
    if (library == NULL) {
        (void)fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    for (int i = 2; i < argc; i++)
        print_file(argv[i]);
    return 0;
}
