/* Checks, and settings of the debug variants. Every variant has these functions. */
#ifndef MCXT_API_DEBUG_H
#define MCXT_API_DEBUG_H

#include "types.h"

/**
 * Audits the subtree's links, blocks and freelists. The debug variants also verify every sentinel
 * and all freed memory. Damage is reported on stderr, and the program aborts.
 */
MCXT_API void MemoryContextCheck(MemoryContext context);

/**
 * Sets, for all threads, how many bytes of freed blocks are held back from reuse: at first 4 MB, 16
 * MB with a tool, or MCXT_QUARANTINE_BYTES from the environment. Each context also holds back a
 * sixteenth as much in freed chunks. 0 turns it off. Returns the old bound, always 0 in release.
 */
MCXT_API size_t MemoryContextSetQuarantine(size_t bytes);

/**
 * Sets, for all threads, whether new chunks are filled with changing bytes: off at first, unless
 * MCXT_RANDOMIZE=1 is in the environment. Returns the old setting, always false in release.
 */
MCXT_API bool MemoryContextSetRandomize(bool randomize);

/** The variant of the library that is linked: "release", "checking", "valgrind", "asan", "msan". */
MCXT_API const char *mcxt_variant(void);

#endif
