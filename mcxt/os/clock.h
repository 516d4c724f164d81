/* The time. */
#ifndef MCXT_OS_CLOCK_H
#define MCXT_OS_CLOCK_H

#include "mcxt/base/compiler.h"

/** Milliseconds since some fixed moment. It is cheap to read, and may be a few behind. */
uint64_t mcxt_os_milliseconds(void);

#endif
