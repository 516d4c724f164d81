/* The least of schedulers, on ucontext. */
#ifndef MCXT_TEST_HOSTS_STACKS_FIBERS_H
#define MCXT_TEST_HOSTS_STACKS_FIBERS_H

#include <ucontext.h>

#include "mcxt/test/support.h"

typedef struct Fiber {
    ucontext_t registers;
    MemoryFiberState state;
    /* Those of whoever resumed it. */
    ucontext_t home_registers;
    MemoryFiberState home_state;
    void (*body)(struct Fiber *self);
    int number;
    bool has_ended;
} Fiber;

/** The fiber and its stack lie in the current context. */
Fiber *fiber_create(void (*body)(Fiber *self), int number);

/** Runs it on this thread until it yields or ends. Returns the fiber. */
void *fiber_resume(void *fiber);

void fiber_yield(Fiber *self);

#endif
