/*
 * mcxt: trees of memory contexts, each freed in one step.
 *
 * This is the only header to include. It is C11 and usable from C++. Define MCXT_NO_INLINE first
 * to make every allocation a call into the library.
 */
#ifndef MCXT_H
#define MCXT_H

#include "api/alloc.h"
#include "api/context.h"
#include "api/create.h"
#include "api/cursor.h"
#include "api/debug.h"
#include "api/error.h"
#include "api/inspect.h"
#include "api/limit.h"
#include "api/mark.h"
#include "api/process.h"
#include "api/resize.h"
#include "api/shmem.h"
#include "api/stats.h"
#include "api/text.h"
#include "api/types.h"

#endif
