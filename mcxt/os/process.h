/* What sampling needs to know about the process. stack.h says which systems have this. */
#ifndef MCXT_OS_PROCESS_H
#define MCXT_OS_PROCESS_H

#include "mcxt/os/stack.h"

unsigned long mcxt_os_process_id(void);

uint64_t mcxt_os_seconds_since_1970(void);

/** Has the child of every later fork run a function. */
void mcxt_os_after_fork(void (*in_child)(void));

/** Writes a path that names the same file from any working directory. False if it does not fit. */
bool mcxt_os_absolute_path(const char *path, char *absolute, size_t size);

#endif
