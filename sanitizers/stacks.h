/* Call stacks for ASan's reports: cheap to record, and stored once each. */
#ifndef MCXT_SANITIZERS_STACKS_H
#define MCXT_SANITIZERS_STACKS_H

#include "mcxt/base/compiler.h"

#define MCXT_STACK_FRAMES 24

/**
 * Records the stack by its frame pointers, from the frame that returns to caller if there is one.
 * Returns its number, or 0 if there is no room.
 */
uint32_t mcxt_stack_record(const void *caller);

/** Copies a stack's return addresses, and returns how many; 0 if there is no such stack. */
size_t mcxt_stack_copy(uint32_t number, uintptr_t frames[MCXT_STACK_FRAMES]);

/** Prints a stack under a heading, which may be NULL, with function names. */
void mcxt_stack_print(const char *heading, uint32_t number);

#endif
