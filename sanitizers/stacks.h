/* Call stacks for ASan's reports: cheap to record, and stored once each. */
#ifndef MCXT_SANITIZERS_STACKS_H
#define MCXT_SANITIZERS_STACKS_H

#include "mcxt/base/compiler.h"

/**
 * Records the stack by its frame pointers, from the frame that returns to caller if there is one.
 * Returns its number, or 0 if there is no room.
 */
uint32_t mcxt_stack_record(const void *caller);

/** Prints a stack under a heading, with function names. */
void mcxt_stack_print(const char *heading, uint32_t number);

#endif
