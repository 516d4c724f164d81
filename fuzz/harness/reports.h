/* More of the stage: a file that collects statistics, and a visitor that records a walk. */
#ifndef FUZZ_REPORTS_H
#define FUZZ_REPORTS_H

#include "fuzz/harness/stage.h"

/* Empties the report, and returns a file that writes to it and fails after capacity bytes. */
FILE *report_file(size_t capacity);
/*
 * Writes statistics to a stream with this buffering, whose writes fail with this errno; with -1
 * they succeed. If spoilt, an earlier write has failed.
 */
bool report_to_stream(MemoryContext context, int buffering, int error, bool spoilt);
/* Runs MemoryContextStatsDetail, or with no limits MemoryContextStats, into the report. */
void report_from_stderr(MemoryContext context, int max_level, int max_children, bool indents);

/* Frees a pointer with stderr in the report. Returns whether the library then aborted. */
bool report_of_abort(void *pointer);
/* The same for any call. */
bool report_of_abort_in(void (*function)(void *), void *argument);

const char *report_bytes(size_t *size);
size_t report_lines(void);
/* Whether the report is UTF-8, with no control character but the ends of lines. */
bool report_is_text(void);
/* How often a line of the report, from 0, holds the formatted text. */
int report_count(size_t line, const char *format, ...) MCXT_PRINTF(2, 3);

extern MemoryContextInfo visits[CONTEXT_SLOTS];
extern size_t visit_count;

/* Records a walk whose nth visit, from 1, returns the action. Returns what the walk did. */
bool report_walk(MemoryContext context, size_t nth, int action);
/* Walks with a visitor that detaches the first child that it sees. */
void report_unruly_walk(MemoryContext context);

/* A detached chain of contexts. Each has a second child, to come back to. */
MemoryContext report_chain(size_t length);

#endif
