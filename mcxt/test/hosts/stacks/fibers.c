#include "fibers.h"

enum { STACK_SIZE = 256 * 1024 };

/* makecontext passes only ints. */
static Fiber *starting;

static void run_fiber(void) {
    Fiber *self = starting;
    self->body(self);
    self->has_ended = true;
    MemoryFiberSwitch(NULL, &self->home_state);
    setcontext(&self->home_registers);
}

Fiber *fiber_create(void (*body)(Fiber *self), int number) {
    Fiber *fiber = palloc0_object(Fiber);
    fiber->body = body;
    fiber->number = number;
    assert_int_equal(getcontext(&fiber->registers), 0);
    fiber->registers.uc_stack = (stack_t){.ss_sp = palloc(STACK_SIZE), .ss_size = STACK_SIZE};
    makecontext(&fiber->registers, run_fiber, 0);
    return fiber;
}

void *fiber_resume(void *fiber) {
    Fiber *next = starting = fiber;
    MemoryFiberSwitch(&next->home_state, &next->state);
    swapcontext(&next->home_registers, &next->registers);
    return fiber;
}

void fiber_yield(Fiber *self) {
    MemoryFiberSwitch(&self->state, &self->home_state);
    swapcontext(&self->registers, &self->home_registers);
}
