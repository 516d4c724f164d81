#include "fuzz/harness/watch_scenes.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fuzz/harness/profile_reader.h"

/* ---- The setting ---- */

static struct {
    MemoryContext outer, own, subject;
    size_t profile_rate, guard_rate;
    int errors, real_errors;
    char text[1 << 15]; /* what was written to descriptor 2 */
} watch;

/* A change of rate applies to the current context, so that is the scene's own. */
static void begin_watching(size_t profile_rate, size_t guard_rate) {
    watch.own = AllocSetContextCreate(NULL, "watch", ALLOCSET_SMALL_SIZES);
    watch.outer = MemoryContextSwitchTo(watch.own);
    watch.profile_rate = MemoryContextGetProfileRate();
    watch.guard_rate = MemoryContextGetGuardRate();
    REQUIRE(MemoryContextSetProfileRate(profile_rate) && MemoryContextSetGuardRate(guard_rate));
    REQUIRE(MemoryContextGetGuardRate() == guard_rate);
}

static void end_watching(void) {
    MemoryContextSetProfileRate(watch.profile_rate);
    MemoryContextSetGuardRate(watch.guard_rate);
    MemoryContextSwitchTo(watch.outer);
    MemoryContextDelete(watch.own);
}

static MemoryContext create_subject(int kind, const char *name, size_t size) {
    MemoryContextOptions wanted = {.kind = kind, .chunk_size = kind == MCXT_KIND_SLAB ? size : 0};
    return watch.subject = MemoryContextCreateExtended(watch.own, name, &wanted);
}

static void capture_errors(void) {
    watch.errors = memfd_create("errors", 0);
    watch.real_errors = dup(STDERR_FILENO);
    REQUIRE(dup2(watch.errors, STDERR_FILENO) >= 0);
}

static void read_captured_errors(void) {
    dup2(watch.real_errors, STDERR_FILENO);
    ssize_t size = pread(watch.errors, watch.text, sizeof watch.text - 1, 0);
    REQUIRE(size >= 0 && close(watch.errors) == 0 && close(watch.real_errors) == 0);
    watch.text[size] = '\0';
}

MCXT_PRINTF(1, 2) static bool was_printed(const char *format, ...) {
    char part[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(part, sizeof part, format, arguments);
    va_end(arguments);
    return strstr(watch.text, part) != NULL;
}

static bool is_for_memcheck(void) { return strcmp(mcxt_variant(), "valgrind") == 0; }

/* ---- Guarded chunks ---- */

static struct sigaction engines_fault_action;
static sigjmp_buf *out_of_fault;

sigset_t watch_scene_mask;

static void leave_fault(int number) {
    sigprocmask(SIG_BLOCK, NULL, &watch_scene_mask);
    if (out_of_fault != NULL)
        siglongjmp(*out_of_fault, 1);
    /* It faults again, for the engine to see. */
    sigaction(number, &engines_fault_action, NULL);
}

void watch_scene_prepare(void) {
    static bool is_prepared;
    if (!is_prepared)
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = leave_fault}, &engines_fault_action);
    is_prepared = true;
}

UNTRACED static void touch_byte(volatile char *address, bool writes) {
    if (writes)
        *address = 1;
    else
        (void)*address;
}

static bool survive_touch(char *address, bool writes) {
    sigjmp_buf landing;
    volatile bool has_faulted = true;
    out_of_fault = &landing;
    if (sigsetjmp(landing, 1) == 0) {
        touch_byte(address, writes);
        has_faulted = false;
    }
    out_of_fault = NULL;
    return has_faulted;
}

static bool faults_at(char *address, bool writes) {
    capture_errors();
    bool has_faulted = survive_touch(address, writes);
    read_captured_errors();
    return has_faulted;
}

bool watch_scene_fault_unheard(char *address) {
    capture_errors();
    close(STDERR_FILENO);
    bool has_faulted = survive_touch(address, false);
    read_captured_errors();
    return has_faulted;
}

const char *watch_scene_fault(char *address, bool writes) {
    REQUIRE(faults_at(address, writes));
    return watch.text;
}

/* Memcheck would report the question, and under it no chunk is guarded. */
static bool can_be_read(uintptr_t address) {
    return is_for_memcheck() || syscall(SYS_faccessat, -1, address, 0) == 0 || errno != EFAULT;
}

static const struct {
    const char *bug;
    const char *release;
} stories[FATES] = {
    [LIVES] = {"buffer ", "allocated:"},
    [IS_FREED] = {"use after free", "freed by pfree"},
    [IS_MOVED] = {"use after free", "repalloc:"},
    [IS_RESET] = {"use after reset", "freed by a reset"},
    [IS_DELETED] = {"delete", "delete"},
    [IS_REWOUND] = {"use after rewind", "freed by a rewind"},
};

static void check_fault(char *chunk, size_t size, Fate fate, bool writes, size_t page) {
    size_t offset = (uintptr_t)chunk % page;
    char *address = fate != LIVES ? chunk + size / 2
                    : offset == 0 ? chunk - 3
                                  : chunk - offset + page;
    REQUIRE(faults_at(address, writes));
    REQUIRE(was_printed("mcxt: FATAL: detected ") && was_printed("%s", stories[fate].bug));
    REQUIRE(was_printed(" at %p, ", (void *)address) && was_printed("\nused:\n    #0 "));
    REQUIRE(was_printed(" chunk %p of %zu byte", (void *)chunk, size) && was_printed("\"watch/"));
    REQUIRE(was_printed("%s", stories[fate].release) && was_printed("\nallocated:\n    #0 "));
#ifdef __x86_64__
    REQUIRE(was_printed(writes ? ": write at" : ": read at"));
#endif
    if (fate != LIVES)
        REQUIRE(was_printed(", %zu byte%s into", size / 2, size / 2 == 1 ? "" : "s"));
    else if (offset == 0)
        REQUIRE(was_printed("underflow") && was_printed(", 3 bytes before"));
    else
        REQUIRE(was_printed("overflow") && was_printed(", %zu byte", page - offset - size));
    REQUIRE(faults_at(address, writes) && watch.text[0] == '\0');
}

static void check_bad_free(char *pointer, Fate fate, bool is_fatal) {
    MemoryBadFree usual =
        MemoryContextSetBadFree(is_fatal ? MCXT_BAD_FREE_FATAL : MCXT_BAD_FREE_RAISE);
    capture_errors();
    if (is_fatal)
        raised = report_of_abort(pointer) ? mcxt_error_code() : 0;
    else
        ATTEMPT(pfree(pointer));
    read_captured_errors();
    MemoryContextSetBadFree(usual);
    REQUIRE(raised == MCXT_ERROR_INVALID_POINTER && said("already freed") == (fate != LIVES));
    REQUIRE(is_fatal ? was_printed("%s", stories[fate].release) : watch.text[0] == '\0');
    ATTEMPT(MemoryContextSetBadFree((MemoryBadFree)(MCXT_BAD_FREE_FATAL + 1)));
    REQUIRE(raised == MCXT_ERROR_INVALID_ARGUMENT);
}

static Fate meet_fate(char *chunk, size_t size, int kind, Fate fate, MemoryContextMark *mark) {
    if (fate == IS_REWOUND && kind == MCXT_KIND_BUMP) {
        MemoryContextRewind(watch.subject, mark);
    } else if (fate == IS_DELETED) {
        MemoryContextDelete(watch.subject);
    } else if (fate == IS_MOVED && kind != MCXT_KIND_BUMP && kind != MCXT_KIND_SLAB) {
        REQUIRE(holds(repalloc(chunk, 2 * size + 100), size, size, 3));
    } else if (fate == IS_FREED && kind != MCXT_KIND_BUMP) {
        pfree(chunk);
    } else if (fate != LIVES) {
        MemoryContextReset(watch.subject);
        return IS_RESET;
    }
    return fate;
}

void watch_scene_guard(int kind, int fate, int misuse, size_t size, size_t name) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    watch_scene_prepare();
    begin_watching(0, 1);
    create_subject(kind, names[name % (NAME_COUNT - 1)], size);
    MemoryContextMark mark = {{0}};
    if (kind == MCXT_KIND_BUMP)
        mark = MemoryContextSetMark(watch.subject);
    char *chunk = MemoryContextAlloc(watch.subject, size);
    fill(chunk, size, 3);
    char *start = chunk - (uintptr_t)chunk % page;
    /* The pool may be full, or frozen by an earlier fault; and under a tool there is none. */
    if (!can_be_read((uintptr_t)start - 1) && !can_be_read((uintptr_t)start + page)) {
        fate = meet_fate(chunk, size, kind, (Fate)fate, &mark);
        if (misuse == STRAYS)
            REQUIRE(faults_at(page_after_a_hole(0) - 1, false) && watch.text[0] == '\0');
        else if (misuse >= FREES_BADLY)
            check_bad_free(fate == LIVES ? chunk + 8 : chunk, fate, misuse == FREES_FATALLY);
        else
            check_fault(chunk, size, fate, misuse == WRITES, page);
    }
    end_watching();
}

/* ---- Profiles ---- */

static __attribute__((noinline)) void allocate_in_both(size_t count, size_t size) {
    for (volatile size_t made = 0; made < count; made++)
        fill(mcxt_MemoryContextAlloc(made % 2 ? watch.subject : watch.own, size), size, 0);
    __asm__ volatile("");
}

void watch_scene_sites(int kind, size_t first_count, size_t second_count, size_t size,
                       size_t rate) {
    begin_watching(rate, 0);
    create_subject(kind, "subject", size);
    allocate_in_both(first_count, size);
    allocate_in_both(second_count, size);
    pfree(mcxt_MemoryContextAlloc(watch.own, size));
    REQUIRE(MemoryContextSitesWrite(watch.own, report_file(SIZE_MAX)));
    size_t last = report_lines() - 1;
    size_t count = first_count + second_count;
    size_t most = first_count > second_count ? first_count : second_count;
    REQUIRE(report_count(last, "estimated from a sample in %zu bytes", rate) == (rate != 1));
    if (rate == 1)
        REQUIRE(report_count(last, "Grand total: %zu bytes in %zu chunks", count * size, count));
    /* Without tail calls, a lane's stacks start with one more frame of the library. */
    if (rate == 1 && kind != MCXT_KIND_CONCURRENT) {
        REQUIRE(report_count(last, " from %d sites", (first_count != 0) + (second_count != 0)));
        REQUIRE(count == 0 || (report_count(0, "%zu bytes in %zu chunks: ", most * size, most) &&
                               report_count(1, "    from ")));
    }
    ATTEMPT(MemoryContextProfileWrite(watch.own, NULL));
    REQUIRE(raised == MCXT_ERROR_INVALID_ARGUMENT);
    REQUIRE(MemoryContextProfileWrite(watch.own, report_file(SIZE_MAX)));
    ProfileTotals all = profile_in_report(NULL);
    ProfileTotals subjects = profile_in_report("watch/subject");
    REQUIRE(all.period == rate && all.live_bytes <= all.allocated_bytes);
    if (rate == 1) {
        REQUIRE(all.live_chunks == count && all.live_bytes == count * size);
        REQUIRE(all.allocated_chunks > count && all.allocated_bytes > count * size);
        REQUIRE(subjects.live_chunks == first_count / 2 + second_count / 2);
    }
    end_watching();
}

static void skip_engines_exit(void) { _exit(0); }

static void profile_and_exit(int file, int how) {
    char name[32];
    snprintf(name, sizeof name, how == 1 ? "%d" : "/proc/self/fd/%d", file);
    REQUIRE(atexit(skip_engines_exit) == 0 && chdir("/proc/self/fd") == 0);
    REQUIRE(!MemoryContextSetProfileFile("") && !MemoryContextSetProfileFile(text_of(9000, 0)));
    REQUIRE(MemoryContextSetProfileFile(how == 2 ? "/proc/absent/%p%" : name) && chdir("/") == 0);
    if (how == 3)
        REQUIRE(MemoryContextSetProfileFile(NULL));
    fill(palloc(100), 100, 0);
    exit(0);
}

void watch_scene_exit_file(int how) {
    int file = memfd_create("profile", 0);
    int status = -1;
    begin_watching(1, 0);
    (void)fflush(NULL);
    capture_errors();
    /* At a child's exit, Memcheck reports the memory of the threads that fork left behind. */
    pid_t child = access("/proc/self/fd", X_OK) == 0 && !is_for_memcheck() ? fork() : -1;
    if (child == 0)
        profile_and_exit(file, how);
    bool has_run = child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
    read_captured_errors();
    unsigned char magic[2] = {0};
    REQUIRE(pread(file, magic, sizeof magic, 0) >= 0 && close(file) == 0);
    REQUIRE(!has_run || (status == 0 && (magic[0] == 0x1f && magic[1] == 0x8b) == (how < 2)));
    REQUIRE(!has_run || was_printed("profile to \"/proc/absent/%d%%\"", (int)child) == (how == 2));
    end_watching();
}

void watch_scene_waiting(int kind, int how, size_t size) {
    begin_watching((size_t)1 << 30, 0);
    create_subject(kind, "subject", size);
    char *chunk = MemoryContextAlloc(watch.subject, size);
    fill(chunk, size, 5);
    if (how & 1)
        MemoryContextSetProfileRate(0);
    if (kind == MCXT_KIND_BUMP) {
        MemoryContextMark mark = MemoryContextSetMark(watch.subject);
        fill(MemoryContextAlloc(watch.subject, size), size, 6);
        MemoryContextRewind(watch.subject, &mark);
        REQUIRE(holds(chunk, size, size, 5));
    } else {
        if ((how & 2) && kind != MCXT_KIND_SLAB)
            REQUIRE(holds(chunk = repalloc(chunk, 2 * size), size, size, 5));
        ATTEMPT(pfree(chunk + 8));
        REQUIRE(raised == MCXT_ERROR_INVALID_POINTER);
        pfree(chunk);
        ATTEMPT(pfree(chunk));
        REQUIRE(raised == MCXT_ERROR_INVALID_POINTER);
    }
    MemoryContextCheck(watch.own);
    end_watching();
}
