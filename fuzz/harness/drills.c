#include "fuzz/harness/drills.h"

#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* With every sanitizer's additions, none of the functions that a report must name is longer. */
enum { LONGEST_NAMED_FUNCTION = 256 };

Drill drill;

/* Inlined into a function with a PG_TRY, its variable would draw a warning. */
__attribute__((noinline)) unsigned drill_choose(unsigned count) {
    unsigned choice = drill.how % count;
    drill.how /= count;
    return choice;
}

MemoryContext drill_context(MemoryContext parent, const char *name) {
    size_t size = drill.kind == MCXT_KIND_SLAB ? drill.size : 0;
    return MemoryContextCreateExtended(
        parent, name, &(MemoryContextOptions){.kind = drill.kind, .chunk_size = size});
}

static const char *read_printed(int file, off_t *from) {
    static char text[1 << 16];
    ssize_t length = pread(file, text, sizeof text - 1, *from);
    REQUIRE(length >= 0);
    text[length] = '\0';
    *from += length;
    return text;
}

const char *drill_printed(void) {
    static off_t from;
    return read_printed(STDERR_FILENO, &from);
}

void drill_in_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, function, argument) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
}

__attribute__((noinline)) void *drill_allocate(MemoryContext context, size_t size) {
    void *chunk = mcxt_MemoryContextAlloc(context, size);
    __asm__ volatile("" : "+r"(chunk));
    return chunk;
}

__attribute__((noinline)) void drill_free(void *chunk) {
    pfree(chunk);
    __asm__ volatile("");
}

static int note_first_bias(struct dl_phdr_info *object, size_t size, void *bias) {
    (void)size;
    *(uintptr_t *)bias = object->dlpi_addr;
    return 1;
}

static bool names_code(const char *text, const char *program, void (*function)(void)) {
    uintptr_t bias = 0;
    dl_iterate_phdr(note_first_bias, &bias);
    size_t length = strlen(program);
    return strncmp(text, program, length) == 0 && strncmp(text + length, " 0x", 3) == 0 &&
           strtoull(text + length, NULL, 16) + bias - (uintptr_t)function < LONGEST_NAMED_FUNCTION;
}

bool drill_names_code(const char *text, int lines, void (*function)(void)) {
    char program[4096] = "";
    /* Without /proc the library can't name the file either. */
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return true;
    for (; lines > 0 && (text = strchr(text, '/')) != NULL; lines--) {
        if (names_code(text, program, function))
            return true;
        text += strcspn(text, "\n");
    }
    return false;
}

const char *drill_after(const char *text, const char *part) {
    const char *found = strstr(text, part);
    if (found == NULL)
        (void)fprintf(stderr, "\"%s\" is missing\n", part);
    REQUIRE(found != NULL);
    return found + strlen(part);
}

#ifdef MCXT_PATH_PROBES

void mcxt_chance_seed(uint64_t seed);

#define AS_DRILL_ENTRY(name) drill_##name,

static void *perform_drill(void *number) {
    static void (*const drills[])(void) = {DRILLS(AS_DRILL_ENTRY)};
    mcxt_chance_seed(1 + drill.size + drill.how);
    catch_fatal_reports(true);
    drills[*(int *)number]();
    _exit(0);
}

void drill_run(int number, int kind, size_t size, unsigned how) {
    /* A tool would report the planted bugs itself. */
    if (debug_variant() && strcmp(mcxt_variant(), "checking") != 0)
        return;
    drill = (Drill){(MemoryContextKind)kind, size, how};
    int errors = memfd_create("errors", 0);
    int status = 0;
    (void)fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        dup2(errors, STDERR_FILENO);
        (void)signal(SIGABRT, SIG_DFL);
        REQUIRE(MemoryContextSetProfileRate(0) && MemoryContextSetGuardRate(0));
        MemoryContextSetQuarantine(0);
        machine_restart();
        MemoryContextSetQuarantine(1 << 20);
        MemoryContextSetRandomize(false);
        MemoryContextSetDefaultSource(MCXT_SOURCE_HEAP);
        drill_in_thread(perform_drill, &number);
    }
    REQUIRE(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    if (status != 0)
        (void)fprintf(stderr, "the drill ended with status %d, and printed: %s\n", status,
                      read_printed(errors, &(off_t){0}));
    REQUIRE(status == 0 && close(errors) == 0);
}

#else

void drill_run(int number, int kind, size_t size, unsigned how) {
    (void)number, (void)kind, (void)size, (void)how;
}

#endif
