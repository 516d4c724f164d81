/*
 * A small service with two bugs that can be switched on, for the walk-throughs in
 * docs/production.md.
 *
 *     service REQUESTS [leak] [stale] [FILE]
 *
 * With a file, it writes a heap profile there when it is halfway.
 */
#include <stdlib.h>
#include <string.h>

#include <mcxt/mcxt.h>

/* So that each function has a frame of its own to show. */
#define APART __attribute__((noinline))

typedef struct Row {
    long columns[6];
} Row;

typedef struct Session {
    struct Session *next;
    char *token;
    char state[80];
} Session;

static bool leaks, reads_stale_row;
static MemoryContext request_context, session_context;
static Session *sessions;
static volatile long checksum;

APART char *parse_request(long number) {
    char *text = memset(palloc(200), (int)number, 200);
    for (size_t word = 1; word <= 3; word++)
        checksum += *(char *)memcpy(palloc(16 * word), text, 16 * word);
    return text;
}

APART Row *fetch_row(long number) {
    Row *row = palloc0_object(Row);
    row->columns[1] = number;
    return row;
}

APART void issue_token(Session *session) {
    session->token = MemoryContextAllocZero(session_context, 640);
}

APART void open_session(void) {
    Session *session = MemoryContextAllocZero(session_context, sizeof *session);
    issue_token(session);
    session->next = sessions;
    sessions = session;
}

APART void close_session(void) {
    Session *session = sessions;
    sessions = session->next;
    if (!leaks)
        pfree(session->token);
    pfree(session);
}

APART void log_slow_request(const Row *row) { checksum += row->columns[1]; }

APART void serve(long number) {
    checksum += *parse_request(number);
    if (number % 10 == 0) {
        open_session();
        close_session();
    }
    Row *row = fetch_row(number);
    bool is_slow = number % 1000 == 999;
    if (is_slow && !reads_stale_row)
        log_slow_request(row);
    MemoryContextReset(request_context);
    if (is_slow && reads_stale_row)
        log_slow_request(row);
    checksum++;
}

APART void load_catalog(void) {
    MemoryContext catalog = BumpContextCreate(TopMemoryContext, "catalog", ALLOCSET_DEFAULT_SIZES);
    for (int table = 0; table < 16000; table++)
        MemoryContextAllocZero(catalog, 1000);
}

static void write_profile(const char *path) {
    FILE *file = fopen(path, "wb");
    if (file == NULL) {
        perror(path);
        exit(1);
    }
    if (!MemoryContextProfileWrite(NULL, file)) {
        (void)fprintf(stderr, "service: %s\n", mcxt_error_message());
        exit(1);
    }
    (void)fclose(file);
}

int main(int argc, char **argv) {
    long requests = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
    const char *halfway_profile = NULL;
    for (int at = 2; at < argc; at++) {
        if (strcmp(argv[at], "leak") == 0)
            leaks = true;
        else if (strcmp(argv[at], "stale") == 0)
            reads_stale_row = true;
        else
            halfway_profile = argv[at];
    }
    load_catalog();
    session_context = AllocSetContextCreate(TopMemoryContext, "sessions", ALLOCSET_DEFAULT_SIZES);
    request_context = AllocSetContextCreate(TopMemoryContext, "request", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(request_context);
    for (long number = 0; number < requests; number++) {
        if (halfway_profile != NULL && number == requests / 2)
            write_profile(halfway_profile);
        serve(number);
    }
    printf("served %ld requests\n", requests);
    return 0;
}
