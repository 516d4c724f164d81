/* run_in_child by fork. Windows has its own, in ci/systems/windows. */
#include "support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void become_child(void (*body)(void), int errors) {
    const struct rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(errors, STDERR_FILENO);
    /* cmocka would catch these, and go on to run the other tests in the child. */
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (size_t i = 0; i < LENGTH(signals); i++)
        (void)signal(signals[i], SIG_DFL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    mcxt_set_error_handler(NULL);
    body();
    _exit(0);
}

Outcome run_in_child(void (*body)(void)) {
    Outcome outcome;
    memset(&outcome, 0, sizeof outcome);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    (void)fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        become_child(body, ends[1]);
    close(ends[1]);
    size_t length = 0;
    for (char byte = 0; read(ends[0], &byte, 1) == 1;) {
        if (length + 1 < sizeof outcome.errors)
            outcome.errors[length++] = byte;
    }
    close(ends[0]);
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    return outcome;
}
