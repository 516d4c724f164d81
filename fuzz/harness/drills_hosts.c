/* Drills of life in another program: its jumps, its threads, its files and its exit. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "fuzz/harness/drills.h"
#include "fuzz/harness/profile_reader.h"
#include "fuzz/harness/watch_scenes.h"

extern void __sanitizer_print_stack_trace(void) __attribute__((weak));

static jmp_buf hosts_landing;

static void jump_to_host(int code, const char *message) {
    (void)code, (void)message;
    longjmp(hosts_landing, 1);
}

static __attribute__((noinline)) void raise_at_depth(size_t depth) {
    volatile char frame[2048];
    for (size_t at = 0; at < sizeof frame; at++)
        frame[at] = 0x11;
    if (depth == 1)
        mcxt_raise(SCOPE_ERROR, "from deep down");
    if (depth > 1)
        raise_at_depth(depth - 1);
    frame[0] = 0;
}

/* A handler that jumps out is not taken for one that fails, though each error comes from deeper. */
static void raise_ever_deeper(void) {
    mcxt_set_error_handler(jump_to_host);
    for (volatile size_t depth = 1; depth < 20; depth++) {
        if (setjmp(hosts_landing) == 0)
            raise_at_depth(depth);
        REQUIRE(said("from deep down"));
    }
}

static void on_own_stack(void (*function)(void)) {
    enum { STACK_SIZE = 1 << 20 };
    static ucontext_t scheduler, fiber;
    REQUIRE(getcontext(&fiber) == 0);
    fiber.uc_stack.ss_sp =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fiber.uc_stack.ss_size = STACK_SIZE;
    fiber.uc_link = &scheduler;
    makecontext(&fiber, function, 0);
    REQUIRE(swapcontext(&scheduler, &fiber) == 0);
}

static void jump_in_callback(void *unused) {
    (void)unused;
    mcxt_raise(CALLBACK_ERROR, "out of a callback");
}

/* A frame that a jump has passed is written over, in its seal or only in the bytes before that. */
static void raise_past_spoilt_try(void) {
    static mcxt_try_frame frame;
    mcxt_try_enter(&frame);
    if (drill_choose(2))
        frame.seal ^= 2;
    else
        ((char *)(&frame.jump + 1))[-1] ^= 1;
    MemoryContextDelete(drill_context(NULL, "brief"));
    mcxt_set_error_handler(jump_to_host);
    if (setjmp(hosts_landing) == 0)
        mcxt_raise(SCOPE_ERROR, "past a dead frame");
}

/* A PG_TRY lies where one lay that a jump has passed, and so leads to itself. */
static void reuse_place_of_try(void) {
    static mcxt_try_frame frame;
    mcxt_try_enter(&frame);
    mcxt_try_enter(&frame);
    MemoryContextDelete(drill_context(NULL, "brief"));
    if (setjmp(frame.jump) == 0)
        mcxt_raise(SCOPE_ERROR, "to the new frame");
    REQUIRE(code_seen_by_handler(SCOPE_ERROR) == SCOPE_ERROR);
}

static void hook_to_host(int code, const char *message, void *unused) {
    (void)unused;
    jump_to_host(code, message);
}

/* A hook that was set inside a PG_TRY still stands before the outer ones once that has ended. */
static void set_hook_in_try(void) {
    PG_TRY();
    ATTEMPT(mcxt_set_error_hook(hook_to_host, NULL));
    if (setjmp(hosts_landing) == 0)
        mcxt_raise(SCOPE_ERROR, "to the hook");
    PG_CATCH();
    REQUIRE(!"the outer PG_TRY took the error");
    PG_END_TRY();
}

void drill_jumps(void) {
    unsigned how = drill_choose(6);
    if (how < 2) {
        /* A sanitizer would have to be told of the change of stacks. */
        if (how == 0 || __sanitizer_print_stack_trace != NULL)
            raise_ever_deeper();
        else
            on_own_stack(raise_ever_deeper);
    } else if (how == 2) {
        MemoryContext context = drill_context(NULL, "left");
        MemoryContextCallback callback = {jump_in_callback, NULL, NULL};
        MemoryContextRegisterResetCallback(context, &callback);
        mcxt_set_error_handler(jump_to_host);
        if (setjmp(hosts_landing) == 0)
            MemoryContextReset(context);
        MemoryContextDelete(context);
    } else {
        (how == 3 ? raise_past_spoilt_try : how == 4 ? reuse_place_of_try : set_hook_in_try)();
    }
}

static void raise_uncaught(void *code) { mcxt_raise(*(int *)code, "nobody catches this"); }

/* Each thread starts the next, so that all have an error at once. */
static void *starve_threads(void *depth) {
    raise_and_catch(EARLIER_ERROR);
    REQUIRE(raised == EARLIER_ERROR && (said("earlier") || said("out of memory")));
    REQUIRE(MemoryContextMalloc(contexts[SPARE_CONTEXT], SIZE_MAX) == NULL);
    REQUIRE(mcxt_error_code() == MCXT_ERROR_INVALID_SIZE);
    if (++*(int *)depth < 10) {
        drill_in_thread(starve_threads, depth);
        return NULL;
    }
    REQUIRE(said("out of memory"));
    REQUIRE(report_of_abort_in(raise_uncaught, &(int){MCXT_ERROR_OUT_OF_MEMORY}));
    REQUIRE(report_count(0, "ERROR: out of memory") == 1);
    return NULL;
}

/* An error keeps its code when there is no memory for its message, and when its fiber waits. */
void drill_starved_errors(void) {
    contexts[SPARE_CONTEXT] = drill_context(NULL, "asked");
    MemoryFiberState waiting = {{0}};
    REQUIRE(MemoryContextMalloc(contexts[SPARE_CONTEXT], SIZE_MAX) == NULL);
    MemoryFiberSwitch(&waiting, NULL);
    MemoryFiberSwitch(NULL, NULL);
    REQUIRE(mcxt_error_code() == MCXT_ERROR_NONE);
    MemoryFiberSwitch(NULL, &waiting);
    REQUIRE(mcxt_error_code() == MCXT_ERROR_INVALID_SIZE && said("invalid memory alloc"));
    machine_fail(MAPS, 1, true);
    drill_in_thread(starve_threads, &(int){0});
}

static void exit_past_the_engine(void) { _exit(0); }

/* Exits in a new child of this process, or of a child's. */
static void exit_in_child(const char *path, bool samples, bool forks_again) {
    pid_t child = fork();
    if (child == 0) {
        REQUIRE(atexit(exit_past_the_engine) == 0 && MemoryContextSetProfileRate(samples));
        REQUIRE(MemoryContextSetProfileFile("/dev/null") && MemoryContextSetProfileFile(path));
        if (forks_again && fork() != 0) {
            wait(NULL);
            _exit(0);
        }
        exit(0);
    }
    int status = -1;
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
}

/*
 * A profile is written at exit only if there is one, and by a child only under a name of its own.
 */
void drill_exit_file(void) {
    unsigned how = drill_choose(4);
    if (access("/dev/full", W_OK) != 0)
        return;
    exit_in_child(how == 2 ? "/dev/full/%p" : "/dev/full", how != 3, how == 1 || how == 2);
    const char *text = drill_printed();
    if (how == 0)
        drill_after(text, "could not write the heap profile to \"/dev/full\": No space");
    else if (how == 2)
        drill_after(text, "could not write the heap profile to \"/dev/full/");
    else
        REQUIRE(text[0] == '\0');
}

static ssize_t fail_without_errno(void *unused, const char *bytes, size_t size) {
    (void)unused, (void)bytes, (void)size;
    errno = 0;
    return 0;
}

/* A profile of a subtree has its dead children and no namesake, and a failed write has a cause. */
void drill_profile_files(void) {
    static char buffer[1 << 16];
    MemoryContextSetProfileRate(1);
    MemoryContext root = drill_context(NULL, "root");
    MemoryContext children[] = {drill_context(root, "child"), drill_context(NULL, "rootless")};
    for (size_t at = 0; at < 2; at++) {
        MemoryContextAlloc(children[at], drill.size);
        MemoryContextDelete(children[at]);
    }
    REQUIRE(MemoryContextProfileWrite(root, report_file(SIZE_MAX)));
    REQUIRE(profile_in_report(NULL).allocated_chunks == 1);

    static const int bufferings[] = {_IONBF, _IOLBF, _IOFBF};
    FILE *file = fopencookie(NULL, "w", (cookie_io_functions_t){.write = fail_without_errno});
    REQUIRE(setvbuf(file, buffer, bufferings[drill_choose(3)], sizeof buffer) == 0);
    REQUIRE(!MemoryContextProfileWrite(root, file) && errno == EIO);

    /* A fault's report has nowhere to go, and the earlier handler must still hear of it. */
    REQUIRE(MemoryContextSetGuardRate(1));
    char *chunk = MemoryContextAlloc(AllocSetContextCreate(NULL, "mute", ALLOCSET_SMALL_SIZES), 8);
    pfree(chunk);
    REQUIRE(watch_scene_fault_unheard(chunk));
}
