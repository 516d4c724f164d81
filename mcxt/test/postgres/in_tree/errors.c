/* mcxt's errors under libpg_query's real elog.c. It is compiled as one of the tree's files. */
#include "postgres.h"

#include "utils/memutils.h"

#define CHECK(condition)                                                                           \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : ((void)fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

void pg_query_init(void);
void pg_query_exit(void);

static ErrorData *caught(void (*body)(void)) {
    ErrorData *volatile error = NULL;
    PG_TRY();
    body();
    PG_CATCH();
    MemoryContextSwitchTo(TopMemoryContext);
    error = CopyErrorData();
    FlushErrorState();
    PG_END_TRY();
    return error;
}

static void check_error(void (*body)(void), int sqlstate, const char *start) {
    const ErrorData *error = caught(body);
    CHECK(error != NULL && error->elevel == ERROR && error->sqlerrcode == sqlstate);
    CHECK(strncmp(error->message, start, strlen(start)) == 0);
}

static MemoryContext small;
static volatile size_t most = SIZE_MAX;

static void exceed_limit(void) { MemoryContextAlloc(small, 1000000); }
static void ask_for_too_much(void) { palloc(MaxAllocSize + 1); }
static void overflow_sum(void) { add_size(most, 1); }
static void overflow_array(void) { (void)palloc_array(double, most / 2); }
static void free_a_bad_pointer(void) { pfree(&small); }

static void errors_have_their_sqlstates(void) {
    const ErrorData *error = caught(exceed_limit);
    CHECK(error->sqlerrcode == ERRCODE_OUT_OF_MEMORY);
    CHECK(strcmp(error->message, "out of memory") == 0);
    CHECK(strstr(error->detail, "Failed on request of size 1000000 in memory context") ==
          error->detail);
    check_error(ask_for_too_much, ERRCODE_INTERNAL_ERROR, "invalid memory alloc request size");
    check_error(overflow_sum, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "invalid memory alloc");
    check_error(overflow_array, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "invalid memory alloc");
    check_error(free_a_bad_pointer, ERRCODE_INTERNAL_ERROR, "pfree called with invalid pointer");
}

static void report_in_callback(void *unused) {
    (void)unused;
    ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("in a callback"));
}

static void reset_small(void) { MemoryContextReset(small); }

static void ereport_may_leave_a_callback(void) {
    MemoryContextCallback callback = {report_in_callback, NULL, NULL};
    MemoryContextRegisterResetCallback(small, &callback);
    check_error(reset_small, ERRCODE_IO_ERROR, "in a callback");
    CHECK(caught(reset_small) == NULL);
}

/* mcxt_try_call is a PG_TRY of mcxt's own. */
static bool mcxt_catches(void (*body)(void)) { return !mcxt_try_call(body, 0, NULL, NULL); }

static void postgres_catches(void) { CHECK(caught(exceed_limit) != NULL); }

static void each_catches_in_turn(void) {
    CHECK(mcxt_catches(exceed_limit));
    CHECK(!mcxt_catches(postgres_catches));
}

static void catch_then_fail(void) {
    postgres_catches();
    exceed_limit();
}

static void report_past_mcxt(void) {
    uintptr_t argument = 0;
    mcxt_try_call((mcxt_any_function)report_in_callback, 1, &argument, NULL);
}

static void report_past_mcxt_then_fail(void) {
    check_error(report_past_mcxt, ERRCODE_IO_ERROR, "in a callback");
    exceed_limit();
}

static void the_nearer_handler_wins(void) {
    each_catches_in_turn();
    CHECK(caught(each_catches_in_turn) == NULL);
    CHECK(mcxt_catches(catch_then_fail));
    CHECK(mcxt_catches(report_past_mcxt_then_fail));
}

int main(int argc, char **argv) {
    (void)argv;
    for (int round = 0; round < 2; round++) {
        pg_query_init();
        small = AllocSetContextCreate(TopMemoryContext, "small", ALLOCSET_SMALL_SIZES);
        MemoryContextSetLimit(small, 10000);
        if (argc > 1)
            exceed_limit();
        errors_have_their_sqlstates();
        ereport_may_leave_a_callback();
        the_nearer_handler_wins();
        CHECK(MemoryContextIsValid(ErrorContext) && BUFFERALIGN(1) == 32);
        pg_query_exit();
        CHECK(!MemoryContextIsValid(small));
    }
    return 0;
}
