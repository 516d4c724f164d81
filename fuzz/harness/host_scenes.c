#include "fuzz/harness/host_scenes.h"

#include <pthread.h>

/* ---- Errors that pass through layers ---- */

typedef struct Landing {
    jmp_buf jump;
    mcxt_recovery_point point;
} Landing;

static struct {
    size_t layers, count, rethrowing;
    bool jumps;
    MemoryContext busy[MOST_LAYERS]; /* the context of each layer that has one */
    size_t raised_at;                /* the error is on its way out from this depth */
    Landing *system_handler;
    Landing *innermost_landing;
} nest;

static Layer layer_at(size_t depth) { return (Layer)(nest.layers >> 3 * depth & 7); }

static bool catches(size_t depth) {
    bool is_landing = layer_at(depth) == UNDER_HOOK || layer_at(depth) == UNDER_SYSTEM;
    return nest.jumps ? is_landing : layer_at(depth) <= UNDER_SYSTEM;
}

static void descend(size_t depth);

static void descend_from(void *depth) { descend((size_t)depth); }

static bool can_delete(MemoryContext context) {
    ATTEMPT(MemoryContextDelete(context));
    return raised == 0;
}

/* No nearer layer should have caught it, those inside have ended, and those outside have not. */
static void check_catch(size_t depth) {
    REQUIRE(nest.jumps || (mcxt_error_code() == SCOPE_ERROR && said("from the depths")));
    for (size_t inner = depth + 1; inner < nest.raised_at; inner++)
        REQUIRE(!catches(inner));
    nest.jumps = false;
    for (size_t each = 0; each < nest.count; each++) {
        if (nest.busy[each] != NULL && layer_at(each) != IN_OTHER_CONTEXT)
            REQUIRE(can_delete(nest.busy[each]) == (each > depth));
        if (each > depth && layer_at(each) != IN_OTHER_CONTEXT)
            nest.busy[each] = NULL;
    }
    nest.raised_at = depth;
    if (nest.rethrowing >> depth & 1)
        mcxt_raise(SCOPE_ERROR, "again, from the depths");
}

static void jump_to_landing(int code, const char *message, void *landing) {
    REQUIRE(code == mcxt_error_code() && message == mcxt_error_message());
    longjmp(((Landing *)landing)->jump, 1);
}

static const mcxt_recovery_point *innermost_of_system(void) {
    return nest.system_handler != NULL ? &nest.system_handler->point : NULL;
}

static void report_to_system(int code, const char *message) {
    jump_to_landing(code, message, nest.system_handler);
}

static void descend_under_landing(size_t depth) {
    Landing landing;
    Landing *outer_handler = nest.system_handler;
    Landing *outer_landing = nest.innermost_landing;
    volatile bool has_landed = true;
    mcxt_save_recovery_point(&landing.point);
    nest.innermost_landing = &landing;
    if (layer_at(depth) == UNDER_HOOK)
        mcxt_set_error_hook(jump_to_landing, &landing);
    else
        nest.system_handler = &landing;
    if (setjmp(landing.jump) == 0) {
        descend(depth + 1);
        has_landed = false;
    }
    mcxt_recover(&landing.point);
    nest.system_handler = outer_handler;
    nest.innermost_landing = outer_landing;
    if (has_landed)
        check_catch(depth);
}

static void descend_in_try(size_t depth) {
    MemoryContext current = mcxt_current_context;
    PG_TRY();
    descend(depth + 1);
    PG_CATCH();
    REQUIRE(mcxt_current_context == current);
    check_catch(depth);
    PG_END_TRY();
}

static bool descend_at_limit(MemoryContext limited, size_t size, void *depth) {
    REQUIRE(size == 4096 && limited == nest.busy[(size_t)depth - 1]);
    descend((size_t)depth);
    return false;
}

static void descend_in_limit_callback(size_t depth) {
    bool is_nested = false;
    for (size_t outer = 0; outer < depth; outer++)
        is_nested |= layer_at(outer) == IN_LIMIT_CALLBACK;
    MemoryContextSetLimit(nest.busy[depth], 1);
    MemoryContextSetLimitCallback(nest.busy[depth], descend_at_limit, (void *)(depth + 1));
    REQUIRE(MemoryContextMalloc(nest.busy[depth], 4096) == NULL);
    MemoryContextDelete(nest.busy[depth]);
    nest.busy[depth] = NULL;
    /* A request from inside a limit callback gets no callback. */
    if (is_nested)
        descend(depth + 1);
}

/* No stack is switched, which the library can't tell. */
static void visit_fiber(bool ends) {
    MemoryFiberState home = {0};
    MemoryFiberState other = {0};
    MemoryContext current = CurrentMemoryContext;
    Landing *handler = nest.system_handler;
    raise_and_catch(EARLIER_ERROR);
    MemoryFiberSwitch(&home, ends ? NULL : &other);
    nest.system_handler = NULL;
    REQUIRE(mcxt_error_code() == 0 && CurrentMemoryContext == TopMemoryContext);
    REQUIRE(code_seen_by_handler(CALLBACK_ERROR) == CALLBACK_ERROR);
    MemoryFiberSwitch(&other, &other);
    REQUIRE(mcxt_error_code() == CALLBACK_ERROR);
    MemoryFiberSwitch(ends ? NULL : &other, &home);
    nest.system_handler = handler;
    MemoryFiberDiscard(&other);
    REQUIRE(mcxt_error_code() == EARLIER_ERROR && said("earlier"));
    REQUIRE(CurrentMemoryContext == current);
}

static void descend(size_t depth) {
    static MemoryContextCallback records[MOST_LAYERS];
    if (depth == nest.count) {
        nest.raised_at = depth;
        nest.jumps &= nest.innermost_landing != NULL;
        if (nest.jumps)
            longjmp(nest.innermost_landing->jump, 1);
        mcxt_raise(SCOPE_ERROR, "from the depths");
    }
    Layer layer = layer_at(depth);
    if (layer >= IN_RESET_CALLBACK && layer != AFTER_FIBER)
        nest.busy[depth] = AllocSetContextCreate(NULL, "busy", ALLOCSET_SMALL_SIZES);
    if (layer == IN_TRY) {
        descend_in_try(depth);
    } else if (layer == IN_TRY_CALL) {
        if (!mcxt_try_call((mcxt_any_function)descend_from, 1, &(uintptr_t){depth + 1}, NULL))
            check_catch(depth);
    } else if (layer == UNDER_HOOK || layer == UNDER_SYSTEM) {
        descend_under_landing(depth);
    } else if (layer == IN_RESET_CALLBACK) {
        records[depth] = (MemoryContextCallback){descend_from, (void *)(depth + 1), NULL};
        MemoryContextRegisterResetCallback(nest.busy[depth], &records[depth]);
        MemoryContextDelete(nest.busy[depth]);
        nest.busy[depth] = NULL;
    } else if (layer == IN_LIMIT_CALLBACK) {
        descend_in_limit_callback(depth);
    } else {
        if (layer == AFTER_FIBER)
            visit_fiber(depth % 2);
        else
            MemoryContextSwitchTo(nest.busy[depth]);
        descend(depth + 1);
    }
}

static const mcxt_recovery_point *no_handler(void) { return NULL; }

void host_scene_nest(size_t layers, size_t count, size_t rethrowing, bool jumps) {
    static mcxt_error_system systems[2];
    MemoryContext current = CurrentMemoryContext;
    MemoryContextSwitchTo(current);
    memset(&nest, 0, sizeof nest);
    /* The outermost layer is a PG_TRY that keeps what it catches. */
    nest.layers = layers << 3;
    nest.count = count + 1;
    nest.rethrowing = rethrowing << 1;
    nest.jumps = jumps;
    for (size_t at = 0; at < 3; at++)
        mcxt_add_error_system(&systems[at % 2], at % 2 ? no_handler : innermost_of_system,
                              report_to_system);
    descend(0);
    for (size_t at = 0; at < 3; at++)
        mcxt_remove_error_system(&systems[(at + count) % 2]);
    MemoryContextSwitchTo(current);
    for (size_t depth = 0; depth < nest.count; depth++) {
        REQUIRE(nest.busy[depth] == NULL || layer_at(depth) == IN_OTHER_CONTEXT);
        REQUIRE(nest.busy[depth] == NULL || can_delete(nest.busy[depth]));
    }
}

/* ---- Calls that return failure ---- */

typedef uintptr_t Word;

static Word take0(void) { return 0; }
static Word take1(Word a) { return a; }
static Word take2(Word a, Word b) { return 10 * a + b; }
static Word take3(Word a, Word b, Word c) { return 10 * take2(a, b) + c; }
static Word take4(Word a, Word b, Word c, Word d) { return 10 * take3(a, b, c) + d; }
static Word take5(Word a, Word b, Word c, Word d, Word e) { return 10 * take4(a, b, c, d) + e; }
static Word take6(Word a, Word b, Word c, Word d, Word e, Word f) {
    return 10 * take5(a, b, c, d, e) + f;
}

void host_scene_try_call(size_t count, size_t size) {
#define ANY(function) (mcxt_any_function)(function)
    const mcxt_any_function takers[] = {ANY(take0), ANY(take1), ANY(take2), ANY(take3),
                                        ANY(take4), ANY(take5), ANY(take6), ANY(take0)};
    static const Word digits[] = {1, 2, 3, 4, 5, 6, 7};
    static const Word numbers[] = {0, 1, 12, 123, 1234, 12345, 123456, 0};
    Word answer = 99;
    REQUIRE(mcxt_try_call(takers[count], count, digits, &answer) == (count < 7));
    REQUIRE(answer == numbers[count] && (count < 7 || said("at most 6")));
    REQUIRE(!mcxt_try_call(NULL, 0, NULL, NULL) && said("NULL function"));
    REQUIRE(mcxt_try_call(takers[count % 2], count % 2, NULL, NULL) == (count % 2 == 0));
    REQUIRE(pg_memory_is_all_zeros(numbers, size % 24) == (size % 24 <= sizeof(Word)));
    ATTEMPT(mcxt_save_recovery_point(NULL));
    REQUIRE(raised == MCXT_ERROR_INVALID_ARGUMENT);

    MemoryContext parent = AllocSetContextCreate(NULL, "parent", ALLOCSET_SMALL_SIZES);
    MemoryContext child = AllocSetContextCreate(NULL, "child", ALLOCSET_SMALL_SIZES);
    size_t both = MemoryContextMemAllocated(parent, true) + MemoryContextMemAllocated(child, true);
    MemoryContextSetLimit(parent, both - 1 + size % 3);
    REQUIRE(MemoryContextTrySetParent(child, parent) == (size % 3 != 0));
    REQUIRE(MemoryContextGetParent(child) == (size % 3 != 0 ? parent : NULL));
    MemoryContextDelete(child);
    MemoryContextDelete(parent);
}

/* ---- Threads ---- */

static void release_in_callback(void *count) {
    ATTEMPT(MemoryContextReleaseThread());
    REQUIRE(raised == MCXT_ERROR_INVALID_OPERATION);
    ++*(int *)count;
}

static void exit_thread(void) { pthread_exit(NULL); }

static bool exit_at_limit(MemoryContext limited, size_t size, void *unused) {
    (void)limited, (void)size;
    return mcxt_try_call(exit_thread, 0, NULL, unused);
}

static void overask(void *context) { MemoryContextAlloc(context, 1 << 20); }

/* The unwinder passes three of the library's frames, and each must end what it began. */
static void exit_in_callbacks(void) {
    static MemoryContextCallback record;
    MemoryContextInitExtended(&(MemoryContextOptions){.source = &plain_source});
    MemoryContext context = AllocSetContextCreate(TopMemoryContext, "last", ALLOCSET_SMALL_SIZES);
    MemoryContextSetLimit(context, 1);
    MemoryContextSetLimitCallback(context, exit_at_limit, NULL);
    record = (MemoryContextCallback){overask, context, NULL};
    MemoryContextRegisterResetCallback(context, &record);
    MemoryContextReset(context);
}

static void *release_early(void *how) {
    int calls = 0;
    MemoryContextCallback record = {release_in_callback, &calls, NULL};
    for (int round = 0; round <= *(int *)how % 2; round++) {
        MemoryContextInitExtended(&(MemoryContextOptions){.source = &plain_source});
        MemoryContext errors = *mcxt_error_context_slot();
        REQUIRE(MemoryContextGetParent(errors) == TopMemoryContext);
        REQUIRE(*mcxt_error_context_slot() == errors);
        MemoryContextSwitchTo(errors);
        REQUIRE(*mcxt_current_address() == errors);
        MemoryContextRegisterResetCallback(errors, &record);
        MemoryContextReleaseThread();
        REQUIRE(calls == round + 1 && mcxt_error_code() == 0 && mcxt_current_context == NULL);
    }
    if (*(int *)how & 2) {
        mcxt_set_error_hook(jump_to_landing, NULL);
        mcxt_recover(NULL);
        REQUIRE(code_seen_by_handler(CALLBACK_ERROR) == CALLBACK_ERROR);
    }
    if (*(int *)how & 4)
        exit_in_callbacks();
    return NULL;
}

static void run_in_new_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, function, argument) == 0);
    pthread_join(thread, NULL);
}

void host_scene_release(int how) {
    size_t bytes = source.bytes;
    run_in_new_thread(release_early, &how);
    REQUIRE(source.bytes == bytes);
}

/* ---- Long lists of callbacks ---- */

enum { MOST_RECORDS = 1200 };

static MemoryContextCallback many_records[MOST_RECORDS];
static MemoryContextCallback *last_to_run;
static size_t records_run;

static void run_newest_first(void *record) {
    REQUIRE(last_to_run == NULL || (MemoryContextCallback *)record < last_to_run);
    last_to_run = record;
    records_run++;
}

static MemoryContext create_with_callbacks(size_t count, size_t refused_call) {
    MemoryContext context = AllocSetContextCreate(NULL, "called", ALLOCSET_SMALL_SIZES);
    last_to_run = NULL;
    records_run = 0;
    Machine before = machine;
    machine.is_reliable = refused_call == 0;
    machine_fail(MAPS, refused_call, refused_call % 2);
    for (size_t at = 0; at < count; at++) {
        many_records[at] = (MemoryContextCallback){run_newest_first, &many_records[at], NULL};
        MemoryContextRegisterResetCallback(context, &many_records[at]);
    }
    machine.is_reliable = before.is_reliable;
    machine_fail(before.failing_calls, before.until_failure, before.keeps_failing);
    return context;
}

void host_scene_callbacks(size_t count, size_t nth, size_t refused_call) {
    count %= MOST_RECORDS;
    MemoryContext context = create_with_callbacks(count, refused_call);
    size_t left = count;
    for (size_t at = 0; at < count; at += nth, left--) {
        ATTEMPT(MemoryContextRegisterResetCallback(context, &many_records[at]));
        REQUIRE(raised == MCXT_ERROR_INVALID_ARGUMENT && said("already registered"));
        MemoryContextUnregisterResetCallback(context, &many_records[at]);
        MemoryContextUnregisterResetCallback(context, &many_records[at]);
    }
    MemoryContextDelete(context);
    REQUIRE(records_run == left);
}

/* ---- Mistakes that end the program ---- */

static void fail_again(int code, const char *message, void *arg) {
    (void)message, (void)arg;
    mcxt_raise(code, "the hook fails too");
}

static void raise_under_failing_hook(void *unused) {
    mcxt_set_error_hook(fail_again, unused);
    mcxt_raise(SCOPE_ERROR, "the first error");
}

static __attribute__((noinline)) void jump_out_of_try(jmp_buf *landing) {
    PG_TRY();
    longjmp(*landing, 1);
    PG_END_TRY();
}

/* The frame is overwritten, wherever the compiler has put it. */
static __attribute__((noinline)) void scribble_on_stack(void) {
    char depth[12288];
    memset(depth, 1, sizeof depth);
    __asm__ volatile("" : : "r"(depth) : "memory");
}

static void raise_past_dead_try(void *unused) {
    (void)unused;
    jmp_buf landing;
    if (setjmp(landing) == 0)
        jump_out_of_try(&landing);
    scribble_on_stack();
    mcxt_raise(SCOPE_ERROR, "the first error");
}

static void raise_to_system_that_returns(void *code) {
    mcxt_raise((int)(size_t)code, "the first error");
}

static void count_report(int code, const char *message) {
    REQUIRE(code == mcxt_error_code() && strcmp(message, "the first error") == 0);
    records_run++;
}

static void reset_it(void *context) { MemoryContextReset(context); }

/* The search before the first callback finds the damage, so it can be mended. */
static void break_list(size_t count, bool cuts) {
    static MemoryContextCallback stranger = {run_newest_first, NULL, NULL};
    MemoryContext context = create_with_callbacks(count, 0);
    MemoryContextCallback *damaged = &many_records[1];
    damaged->next = cuts ? NULL : &stranger;
    REQUIRE(report_of_abort_in(reset_it, context));
    REQUIRE(report_count(0, "list of reset callbacks is broken") == 1 && records_run == 0);
    damaged->next = &many_records[0];
    MemoryContextDelete(context);
    REQUIRE(records_run == count);
}

static void resume_here(void *state) { MemoryFiberSwitch(NULL, state); }

static void *resume_elsewhere(void *state) {
    REQUIRE(report_of_abort_in(resume_here, state) && report_count(0, "by the same thread") == 1);
    return NULL;
}

static void move_while_suspended(void *unused) {
    MemoryFiberState suspended = {0};
    FlushErrorState();
    MemoryFiberSwitch(&suspended, unused);
    MemoryFiberState copy = suspended;
    run_in_new_thread(resume_elsewhere, &copy);
    MemoryFiberSwitch(NULL, &suspended);
}

static void move_fiber_in_callback(void) {
    MemoryContextCallback record = {move_while_suspended, NULL, NULL};
    MemoryContext context = AllocSetContextCreate(NULL, "busy", ALLOCSET_SMALL_SIZES);
    MemoryContextRegisterResetCallback(context, &record);
    MemoryContextDelete(context);
}

static void raise_with_no_handler(int code) {
    static mcxt_error_system system;
    records_run = 0;
    mcxt_add_error_system(&system, no_handler, count_report);
    REQUIRE(report_of_abort_in(raise_to_system_that_returns, (void *)(size_t)code));
    mcxt_remove_error_system(&system);
    REQUIRE(records_run == 1 && report_count(0, "ERROR: the first error") == 1);
}

void host_scene_mistake(int which, size_t count) {
    mcxt_recovery_point point;
    mcxt_save_recovery_point(&point);
    if (which == 0) {
        /* Or the report would start with errors whose handler has jumped away. */
        mcxt_recover(NULL);
        REQUIRE(report_of_abort_in(raise_under_failing_hook, NULL));
        REQUIRE(report_count(0, "the first error") == 1 && report_count(7, "fails too") == 1);
        REQUIRE(report_count(8, "the error handler keeps failing") == 1);
    } else if (which == 1) {
        REQUIRE(report_of_abort_in(raise_past_dead_try, NULL));
        REQUIRE(report_count(0, "the first error") == 1 && report_count(1, "no PG_TRY can") == 1);
    } else if (which <= 3) {
        break_list(2 + count % 63, which == 2);
    } else if (which == 4) {
        move_fiber_in_callback();
    } else {
        /* With an error, the fiber that waits keeps the thread's page for messages. */
        MemoryFiberState home = {0};
        raise_and_catch(EARLIER_ERROR);
        MemoryFiberSwitch(&home, NULL);
        raise_with_no_handler(which == 5 ? MCXT_ERROR_INVALID_SIZE : MCXT_ERROR_OUT_OF_MEMORY);
        MemoryFiberSwitch(NULL, &home);
    }
    mcxt_recover(&point);
}
