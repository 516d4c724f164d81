#include "cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_CASES = 64 };

static struct {
    const char *name;
    void (*body)(void);
} cases[MAX_CASES];
static size_t case_count;
static const char *argument;

static MCXT_NORETURN void give_up(const char *reason) {
    (void)fprintf(stderr, "cases: %s\n", reason);
    _exit(2);
}

void register_case(const char *name, void (*body)(void)) {
    if (case_count == MAX_CASES)
        give_up("too many cases: raise MAX_CASES");
    cases[case_count].name = name;
    cases[case_count++].body = body;
}

static bool starts_with_word(const char *text, const char *word) {
    size_t length = strcspn(text, " ");
    return length == strlen(word) && strncmp(text, word, length) == 0;
}

bool has_word(const char *word) {
    for (const char *at = strchr(argument, ' '); at != NULL; at = strchr(at + 1, ' ')) {
        if (starts_with_word(at + 1, word))
            return true;
    }
    return false;
}

size_t case_number(void) {
    const char *last = strrchr(argument, ' ');
    if (last == NULL)
        give_up("this case needs a number");
    return strtoul(last + 1, NULL, 10);
}

MemoryContext create_victim(void) {
    return AllocSetContextCreate(CurrentMemoryContext, "victim", ALLOCSET_DEFAULT_SIZES);
}

char *announce(void *address) {
    (void)fprintf(stderr, "@@address %p\n", address);
    return address;
}

NAMED_FRAME void write_byte(char *address) { *(volatile char *)address = 1; }

NAMED_FRAME void read_byte(const char *address) {
    static volatile int matches;
    if (*(const volatile char *)address == 1) /* NOLINT(clang-analyzer-*) */
        matches++;
}

void stop_here(void) {
    (void)fputs("survived\n", stderr);
    _exit(0);
}

static void run_case(void) {
    size_t i = 0;
    while (i < case_count && !starts_with_word(argument, cases[i].name))
        i++;
    if (i == case_count)
        give_up("no such case");
    MemoryContext outer = AllocSetContextCreate(TopMemoryContext, "outer", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(outer);
    cases[i].body();
    MemoryContextSwitchTo(TopMemoryContext);
    MemoryContextDelete(outer);
}

int main(int argc, char **argv) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int i = 1; i < argc; i++) {
        /* "+CASE" runs a clean case here, so that every child inherits Valgrind's translations. */
        argument = argv[i] + (argv[i][0] == '+');
        if (argument != argv[i]) {
            run_case();
            MemoryContextSetQuarantine(MemoryContextSetQuarantine(0));
            continue;
        }
        (void)fprintf(stderr, "@@begin %s\n", argument);
        pid_t child = fork();
        if (child == 0) {
            run_case();
            return 0;
        }
        int status = 0;
        if (child < 0 || waitpid(child, &status, 0) != child)
            give_up("can't run a child process");
        (void)fprintf(stderr, "@@end %d\n",
                      WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    }
    return 0;
}
