/* Catching what the writers print. */
#ifndef MCXT_TEST_INSPECT_CAPTURE_H
#define MCXT_TEST_INSPECT_CAPTURE_H

#include "mcxt/test/support.h"

#ifdef _WIN32
#define NULL_DEVICE "NUL"
#else
#define NULL_DEVICE "/dev/null"
#endif

#define REPLACEMENT "\xef\xbf\xbd"

/** An empty file with no name. */
FILE *open_capture(void);

/** Closes such a file, and returns its text, which is valid until the next call. */
const char *close_capture(FILE *file);

/** What MemoryContextStatsWrite writes. */
const char *written(MemoryContext context, MemoryContextStatsFormat format);

size_t count_lines(const char *text);

/** Adds a chain of contexts below a parent, and returns the deepest. */
MemoryContext add_chain(MemoryContext parent, size_t length);

#endif
