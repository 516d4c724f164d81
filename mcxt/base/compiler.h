/* Compiler attributes, and which variant is being built. */
#ifndef MCXT_BASE_COMPILER_H
#define MCXT_BASE_COMPILER_H

#include <mcxt/mcxt.h>

#if defined(MCXT_VALGRIND) || defined(MCXT_ASAN) || defined(MCXT_MSAN)
#define MCXT_HAS_TOOL 1
#else
#define MCXT_HAS_TOOL 0
#endif

#if MCXT_HAS_TOOL || defined(MEMORY_CONTEXT_CHECKING)
#define MCXT_CHECKING 1
#else
#define MCXT_CHECKING 0
#endif

#define MCXT_NOINLINE __attribute__((noinline))
#define MCXT_COLD __attribute__((noinline, cold))
/* A hot function starts a cache line, so that its speed does not depend on its neighbours. */
#define MCXT_HOT __attribute__((noinline, aligned(64)))
/* Lets position-independent code reach the library's own data without the GOT. */
#define MCXT_HIDDEN __attribute__((visibility("hidden")))

#endif
