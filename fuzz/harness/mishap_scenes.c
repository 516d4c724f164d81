#include "fuzz/harness/mishap_scenes.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fuzz/harness/profile_reader.h"

/* How a child ends. NOT_PLAYED is for a mishap that this build or this run can't have. */
enum { PLAYED = 80, ABORTED, NOT_PLAYED };

static struct {
    MemoryContextOptions options;
    MemoryContext context;
    size_t size;
    int how;
} victim;

static void create_victim(void) {
    victim.context = MemoryContextCreateExtended(NULL, "victim", &victim.options);
}

static char *victims_chunk(void) { return MemoryContextAlloc(victim.context, victim.size); }

static void *use_victim(void *unused) {
    victims_chunk();
    return unused;
}

/* The first thread is inside the context for as long as this takes. */
static void *allocate_and_let_intrude(void *unused, size_t size) {
    (void)unused;
    pthread_t intruder;
    if (victim.context != NULL)
        REQUIRE(pthread_create(&intruder, NULL, use_victim, NULL) == 0 &&
                pthread_join(intruder, NULL) == 0);
    return aligned_alloc(16, (size + 15) / 16 * 16);
}

static void free_victims_block(void *unused, void *block, size_t size) {
    (void)unused, (void)size;
    free(block);
}

static int play_two_threads(void) {
    if (!debug_variant() || victim.options.kind == MCXT_KIND_CONCURRENT)
        return NOT_PLAYED;
    MemoryBlockSource supply = {.allocate = allocate_and_let_intrude, .free = free_victims_block};
    victim.options.source = &supply;
    create_victim();
    for (size_t count = 0; count < 1000; count++)
        victims_chunk();
    return PLAYED;
}

static bool is_inaccessible(const char *address) {
    return syscall(SYS_faccessat, -1, address, 0) != 0 && errno == EFAULT;
}

static int play_write_beside_guarded(void) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    REQUIRE(MemoryContextSetGuardRate(1));
    create_victim();
    char *chunk = victims_chunk();
    size_t offset = (uintptr_t)chunk % page;
    /* The pool may be full, or frozen by an earlier fault. */
    if (!is_inaccessible(chunk - offset - 1) || !is_inaccessible(chunk - offset + page))
        return NOT_PLAYED;
    flip(chunk, offset == 0 ? (int)victim.size + victim.how : -1 - victim.how, 0x10);
    MemoryContextReset(victim.context);
    return PLAYED;
}

/* An engine ends the process as soon as exit is called, before the library's last check. */
static int exit_past_engine(void) {
    extern void LLVMFuzzerTestOneInput(void) __attribute__((weak));
    if (LLVMFuzzerTestOneInput != NULL)
        return NOT_PLAYED;
    MemoryContextSetLimit(TopMemoryContext, 0);
    MemoryContextSetParent(victim.context, TopMemoryContext);
    exit(PLAYED);
}

static int play_write_after_reset(void) {
    if (!debug_variant())
        return NOT_PLAYED;
    create_victim();
    char *chunk = victims_chunk();
    MemoryContextReset(victim.context);
    flip(chunk, (int)victim.size / 2, 0x10);
    if (victim.how == 0) {
        MemoryContextCheck(victim.context);
    } else if (victim.how == 1) {
        MemoryContextDelete(victim.context);
    } else if (victim.how == 2) {
        victims_chunk();
        MemoryContextReset(victim.context);
    } else {
        return exit_past_engine();
    }
    return PLAYED;
}

static int play_describe_address(void) {
    create_victim();
    char *chunk = victims_chunk();
    if (victim.how == 1)
        MemoryContextReset(victim.context);
    else if (victim.how == 2)
        MemoryContextDelete(victim.context);
    REQUIRE(!MemoryContextDescribeAddress(&victim));
    REQUIRE(MemoryContextDescribeAddress(chunk + 5) == debug_variant());
    return debug_variant() ? PLAYED : NOT_PLAYED;
}

/* A context holds back a sixteenth of the bound, though that is more than it gets unasked. */
static int play_deep_quarantine(void) {
    if (!debug_variant() || victim.options.kind == MCXT_KIND_BUMP || victim.size < 500)
        return NOT_PLAYED;
    MemoryContextSetQuarantine(32 << 20);
    create_victim();
    for (int round = 0; round < 2; round++) {
        char *first = victims_chunk();
        pfree(first);
        for (size_t count = (3 << 19) / (victim.size + 200); count > 0; count--) {
            char *chunk = victims_chunk();
            REQUIRE(are_apart(chunk, victim.size, first, victim.size));
            pfree(chunk);
        }
        MemoryContextReset(victim.context);
    }
    return PLAYED;
}

/* The table of sites forgets idle ones, but none that a live chunk has. */
static int play_many_sites(void) {
    static char labels[200][8];
    REQUIRE(MemoryContextSetProfileRate(1));
    create_victim();
    for (size_t at = 0; at < sizeof labels / sizeof *labels; at++) {
        (void)snprintf(labels[at], sizeof labels[at], "c%zu", at);
        MemoryContext child =
            MemoryContextCreateExtended(victim.context, labels[at], &victim.options);
        MemoryContextAlloc(child, victim.size);
        if (at % 50 != 0)
            MemoryContextDelete(child);
    }
    REQUIRE(MemoryContextSitesWrite(victim.context, report_file(SIZE_MAX)));
    REQUIRE(
        report_count(report_lines() - 1, "Grand total: %zu bytes in 4 chunks", 4 * victim.size));
    REQUIRE(MemoryContextProfileWrite(NULL, report_file(SIZE_MAX)));
    ProfileTotals all = profile_in_report(NULL);
    REQUIRE(all.allocated_chunks >= 200 && all.allocated_bytes >= 200 * victim.size);
    REQUIRE(profile_in_report("victim/c50").live_bytes == victim.size);
    return PLAYED;
}

/* Whichever call comes first reads the settings. Only the probes' build can be made to forget. */
static int play_environment(void) {
#ifdef MCXT_PATH_PROBES
    extern _Atomic bool mcxt_has_read_sampling_settings;
    bool has_rate = victim.size % 2 != 0;
    setenv("MCXT_GUARD", "70", 1);
    setenv("MCXT_PROFILE", victim.size % 3 == 0 ? text_of(9000, 0) : "/dev/null", 1);
    REQUIRE(has_rate ? !setenv("MCXT_PROFILE_RATE", " 2 KB", 1) : !unsetenv("MCXT_PROFILE_RATE"));
    size_t rate = has_rate ? 2048 : victim.size % 3 == 0 ? 0 : 512 * 1024;
    size_t guard = 70;
    mcxt_has_read_sampling_settings = false;
    errno = EDOM;
    if (victim.how == 0)
        REQUIRE(MemoryContextGetGuardRate() == guard);
    else if (victim.how == 1)
        REQUIRE(MemoryContextGetProfileRate() == rate);
    else if (victim.how == 2)
        REQUIRE(MemoryContextSetProfileRate(rate = 300));
    else
        REQUIRE(MemoryContextSetGuardRate(guard = 300));
    REQUIRE(errno == EDOM || victim.how >= 2);
    REQUIRE(MemoryContextGetGuardRate() == guard && MemoryContextGetProfileRate() == rate);
    return PLAYED;
#else
    return NOT_PLAYED;
#endif
}

static void end_as_aborted(int signal_number) {
    (void)signal_number;
    _exit(ABORTED);
}

static int play_in_child(Mishap mishap, int errors) {
    static int (*const scripts[MISHAPS])(void) = {play_two_threads,       play_write_beside_guarded,
                                                  play_write_after_reset, play_describe_address,
                                                  play_deep_quarantine,   play_many_sites,
                                                  play_environment};
    dup2(errors, STDERR_FILENO);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = end_as_aborted}, NULL);
    machine.is_reliable = true;
    REQUIRE(MemoryContextSetProfileRate(0) && MemoryContextSetGuardRate(0));
    MemoryContextSetQuarantine(1 << 20);
    return scripts[mishap]();
}

static bool is_the_report_of(Mishap mishap, const char *text) {
    static const char *const fates[] = {"is live", "by a reset", "by the deletion", "is live"};
    if (strstr(text, "check failed") != NULL)
        return false;
    switch (mishap) {
    case TWO_THREADS:
        return strstr(text, "two threads in memory context \"victim\"") != NULL;
    case WRITE_BESIDE_GUARDED:
        return strstr(text, "flow: an earlier write at ") && strstr(text, "\nallocated:\n");
    case WRITE_AFTER_RESET:
        return strstr(text, "FATAL: detected write") && strstr(text, "victim\", chunk");
    case DESCRIBE_ADDRESS:
        return strstr(text, "\"victim\", at offset 5 of chunk ") && strstr(text, fates[victim.how]);
    case ENVIRONMENT:
        return (strstr(text, "mcxt: ignoring MCXT_PROFILE: ") != NULL) == (victim.size % 3 == 0);
    default:
        return text[0] == '\0';
    }
}

void mishap_scene(int mishap, int kind, size_t size, int how) {
    static char text[1 << 14];
    /* A tool would report each of these itself, and the threads that fork leaves behind. */
    if (strcmp(mcxt_variant(), "release") != 0 && strcmp(mcxt_variant(), "checking") != 0)
        return;
    victim.options =
        (MemoryContextOptions){.kind = kind, .chunk_size = kind == MCXT_KIND_SLAB ? size : 0};
    victim.size = size;
    victim.how = how;
    int errors = memfd_create("errors", 0);
    int status = 0;
    (void)fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        _exit(play_in_child((Mishap)mishap, errors));
    REQUIRE(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    ssize_t length = pread(errors, text, sizeof text - 1, 0);
    REQUIRE(length >= 0 && close(errors) == 0);
    text[length] = '\0';
    int ending = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    bool is_right =
        ending == NOT_PLAYED || (ending == (mishap < DESCRIBE_ADDRESS ? ABORTED : PLAYED) &&
                                 is_the_report_of((Mishap)mishap, text));
    if (!is_right)
        (void)fprintf(stderr, "the child ended with status %d, and printed: %s\n", status, text);
    REQUIRE(is_right);
}

/* Returns whether the call succeeded. */
static bool make_tables(int call, MemoryContext context) {
    if (call == 0)
        return MemoryContextProfileWrite(context, report_file(SIZE_MAX));
    if (call == 1)
        return MemoryContextSitesWrite(context, report_file(SIZE_MAX));
    ATTEMPT(result = MemoryBaselineCreate(context));
    MemoryBaselineDelete(result);
    return raised == 0;
}

void mishap_scene_tables(int call, size_t nth, size_t size) {
    Machine before = machine;
    size_t rate = MemoryContextGetProfileRate();
    MemoryContext context = AllocSetContextCreate(NULL, "tables", ALLOCSET_SMALL_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(context);
    REQUIRE(MemoryContextSetProfileRate(1));
    /* A debug variant lists its sites from its own records, unless there is a profile. */
    if (call == 1 && debug_variant() && size % 2 != 0)
        MemoryContextSetProfileRate(0);
    fill(palloc(size), size, 0);
    machine.is_reliable = false;
    machine.address_limit = 0;
    machine.ever_refused = 0;
    machine_fail(TABLES, nth, true);
    bool is_made = make_tables(call, context);
    /* A profile can do without a function's name. */
    if (is_made)
        REQUIRE(!(machine.ever_refused & TABLES) || call == 0);
    else
        REQUIRE(machine.ever_refused != 0 && mcxt_error_code() == MCXT_ERROR_OUT_OF_MEMORY);
    machine_fail(before.failing_calls, before.until_failure, before.keeps_failing);
    machine.is_reliable = before.is_reliable;
    machine.address_limit = before.address_limit;
    machine.ever_refused |= before.ever_refused;
    machine.ever_refused &= ~TABLES;
    MemoryContextSetProfileRate(rate);
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(context);
}
