/*
 * run_in_child without fork. The program starts itself again, with the function's place in the
 * environment, so the function sees only what a new test would.
 */
#include "mcxt/test/support.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <process.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#define BODY_VARIABLE "MCXT_TEST_CHILD_BODY"

enum { ABORTED = 0x7ab0 };

static void exit_as_aborted(int signal_number) {
    (void)signal_number;
    _exit(ABORTED);
}

__attribute__((constructor)) static void become_child(void) {
    const char *distance = getenv(BODY_VARIABLE);
    if (distance == NULL)
        return;
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    _setmode(_fileno(stderr), _O_BINARY);
    (void)setvbuf(stderr, NULL, _IONBF, 0);
    (void)signal(SIGABRT, exit_as_aborted);
    _putenv("CMOCKA_TEST_ABORT=1");
    MemoryContextSwitchTo(AllocSetContextCreate(TopMemoryContext, "test", ALLOCSET_DEFAULT_SIZES));
    ((void (*)(void))((intptr_t)run_in_child + strtoll(distance, NULL, 10)))();
    _exit(0);
}

static intptr_t start_child(void (*body)(void), int errors) {
    char program[MAX_PATH];
    char setting[64];
    assert_int_not_equal(GetModuleFileNameA(NULL, program, sizeof program), 0);
    (void)snprintf(setting, sizeof setting, BODY_VARIABLE "=%lld",
                   (long long)((intptr_t)body - (intptr_t)run_in_child));
    (void)fflush(NULL);
    int own_errors = _dup(_fileno(stderr));
    _putenv(setting);
    _dup2(errors, _fileno(stderr));
    intptr_t child = _spawnl(_P_NOWAIT, program, "child", NULL);
    _dup2(own_errors, _fileno(stderr));
    _close(own_errors);
    _putenv(BODY_VARIABLE "=");
    return child;
}

Outcome run_in_child(void (*body)(void)) {
    Outcome outcome = {0};
    int ends[2];
    assert_int_equal(_pipe(ends, 0, _O_BINARY | _O_NOINHERIT), 0);
    intptr_t child = start_child(body, ends[1]);
    _close(ends[1]);
    assert_true(child != -1);
    size_t length = 0;
    for (char byte = 0; _read(ends[0], &byte, 1) == 1;) {
        if (length + 1 < sizeof outcome.errors)
            outcome.errors[length++] = byte;
    }
    _close(ends[0]);
    int status = 0;
    assert_true(_cwait(&status, child, 0) != -1);
    outcome.signal = status == ABORTED                             ? SIGABRT
                     : (DWORD)status == EXCEPTION_ACCESS_VIOLATION ? SIGSEGV
                                                                   : 0;
    outcome.status = outcome.signal == 0 ? status : -1;
    return outcome;
}
#endif
