/* Parses a JSON file with jansson inside contexts, shows the tree, and times it beside malloc. */
#include <mcxt/mcxt.h>

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "input.h"

#define DEFAULT_FILE "/usr/share/iso-codes/json/iso_639-3.json"
#define USAGE                                                                                      \
    "Usage: demo [FILE]\n"                                                                         \
    "Parses a JSON file inside memory contexts, and times that beside malloc.\n"                   \
    "FILE is - for standard input, and by default " DEFAULT_FILE ".\n"

enum { MIN_ROUNDS = 3, MAX_ROUNDS = 101, ALLOCATORS = 3 };
#define SECONDS_TO_SPEND 1.0

/* One way to give jansson its memory. */
typedef struct Allocator {
    const char *description;
    json_malloc_t allocate;
    json_free_t release;
    MemoryContext context; /* NULL for malloc */
    double seconds[MAX_ROUNDS];
} Allocator;

/* jansson needs only 8-byte alignment, and expects NULL when memory is out. */
static void *allocate_in_context(size_t size) {
    return palloc_extended(size, MCXT_ALLOC_NO_OOM | MCXT_ALLOC_HUGE);
}

static void leave_to_the_reset(void *chunk) { (void)chunk; }

static const char *advice_for(const json_error_t *error) {
    switch (json_error_code(error)) {
    case json_error_invalid_utf8:
        return " (save the file as UTF-8)";
    case json_error_end_of_input_expected:
        return " (the file must hold one JSON value)";
    default:
        return "";
    }
}

static json_t *parse(Text text, const Allocator *allocator) {
    static size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    MCXT_SCOPED_SWITCH(allocator->context != NULL ? allocator->context : CurrentMemoryContext);
    json_set_alloc_funcs(allocator->allocate, allocator->release);
    json_error_t error;
    json_t *document = json_loadb(text.bytes, text.length, flags, &error);
    if (document == NULL && json_error_code(&error) == json_error_numeric_overflow) {
        flags |= JSON_DECODE_INT_AS_REAL; /* JSON allows integers past 64 bits */
        document = json_loadb(text.bytes, text.length, flags, &error);
    }
    if (document == NULL && (error.text[0] == '\0' || error.line < 0))
        mcxt_raise(MCXT_ERROR_OUT_OF_MEMORY, "out of memory");
    if (document == NULL)
        mcxt_raise(MCXT_ERROR_USER, "line %d, column %d: can't parse as JSON: %s%s", error.line,
                   error.column, error.text, advice_for(&error));
    return document;
}

static void release(json_t *document, const Allocator *allocator) {
    json_set_alloc_funcs(allocator->allocate, allocator->release);
    if (allocator->context != NULL)
        MemoryContextReset(allocator->context);
    else
        json_decref(document);
}

/* jansson bounds the depth. */
static size_t count_values(json_t *value) {
    size_t count = 1;
    for (size_t i = 0; i < json_array_size(value); i++)
        count += count_values(json_array_get(value, i));
    for (void *at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at))
        count += count_values(json_object_iter_value(at));
    return count;
}

static void show_tree(const char *path, Text text, const Allocator *allocators) {
    json_t *documents[ALLOCATORS];
    for (int i = 0; i < ALLOCATORS; i++) {
        documents[i] = parse(text, &allocators[i]);
        if (!json_equal(documents[i], documents[0]))
            mcxt_raise(MCXT_ERROR_USER, "%s gave another document", allocators[i].description);
    }
    size_t values = count_values(documents[0]);
    printf("%s: %zu bytes, %zu JSON value%s\n\nThe context tree, with the document parsed twice:\n",
           path, text.length, values, values == 1 ? "" : "s");
    (void)fflush(stdout);
    MemoryContextStats(TopMemoryContext);
    for (int i = 0; i < ALLOCATORS; i++)
        release(documents[i], &allocators[i]);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int compare_seconds(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The allocators take turns, so that a busy moment slows them all. */
static void show_times(Text text, Allocator *allocators) {
    size_t rounds = 0;
    double deadline = now() + SECONDS_TO_SPEND;
    for (; rounds < MIN_ROUNDS || (rounds < MAX_ROUNDS && now() < deadline); rounds++) {
        for (int i = 0; i < ALLOCATORS; i++) {
            double start = now();
            release(parse(text, &allocators[i]), &allocators[i]);
            allocators[i].seconds[rounds] = now() - start;
        }
    }
    printf("\nTime to parse and release (median of %zu rounds, %s variant):\n", rounds,
           mcxt_variant());
    for (int i = 0; i < ALLOCATORS; i++) {
        qsort(allocators[i].seconds, rounds, sizeof(double), compare_seconds);
        double median = allocators[i].seconds[rounds / 2];
        printf("  %-26s %10.4f ms  %5.2f times malloc's speed\n", allocators[i].description,
               median * 1e3, allocators[0].seconds[rounds / 2] / median);
    }
}

static void run(const char *path) {
    MemoryContext demo = AllocSetContextCreate(TopMemoryContext, "demo", ALLOCSET_SMALL_SIZES);
    MemoryContextSetIdentifier(demo, path);
    MemoryContextSwitchTo(AllocSetContextCreate(demo, "file text", ALLOCSET_SMALL_SIZES));
    Text text = read_text(path);
    Allocator allocators[ALLOCATORS] = {
        {"malloc, then json_decref", malloc, free, NULL, {0}},
        {"AllocSet, then one reset",
         allocate_in_context,
         pfree,
         AllocSetContextCreate(demo, "document in an AllocSet", ALLOCSET_DEFAULT_SIZES),
         {0}},
        {"Bump, then one reset",
         allocate_in_context,
         leave_to_the_reset,
         BumpContextCreate(demo, "document in a Bump", ALLOCSET_DEFAULT_SIZES),
         {0}}};
    show_tree(path, text, allocators);
    show_times(text, allocators);
}

int main(int argc, char **argv) {
    const char *volatile path = argc > 1 ? argv[1] : DEFAULT_FILE;
    bool wants_help = strcmp(path, "--help") == 0 || strcmp(path, "-h") == 0;
    if (wants_help || argc > 2 || (path[0] == '-' && path[1] != '\0')) {
        (void)fputs(USAGE, wants_help ? stdout : stderr);
        return wants_help ? 0 : 2;
    }
    /* `bazel run` starts us in another folder than the user's. */
    const char *users_folder = getenv("BUILD_WORKING_DIRECTORY");
    if (users_folder != NULL && chdir(users_folder) != 0) {
        perror(users_folder);
        return 1;
    }

    PG_TRY();
    run(path);
    PG_CATCH();
    (void)fprintf(stderr, "demo: %s: %s\n", path, mcxt_error_message());
    if (argc < 2)
        (void)fputs("Install Debian's iso-codes, or name a JSON file.\n", stderr);
    PG_END_TRY();
    MemoryContextSwitchTo(TopMemoryContext);
    MemoryContextReset(TopMemoryContext);
    return mcxt_error_code() != MCXT_ERROR_NONE;
}
