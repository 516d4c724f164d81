/*
 * More of the stage: drills. Each holds the library to one promise, with a kind, a size and a
 * variation that the input chooses. It runs in a new thread of a child process, on a heap that has
 * never been used, so it may change any setting and need clean nothing up. Drills need the probes.
 */
#ifndef FUZZ_DRILLS_H
#define FUZZ_DRILLS_H

#include "fuzz/harness/reports.h"

/* The order and number of these are part of the format. */
#define DRILLS(X)                                                                                  \
    X(dead_contexts)                                                                               \
    X(flags)                                                                                       \
    X(new_contexts)                                                                                \
    X(peaks)                                                                                       \
    X(cursors)                                                                                     \
    X(marks)                                                                                       \
    X(callbacks)                                                                                   \
    X(edges)                                                                                       \
    X(errors)                                                                                      \
    X(statistics)                                                                                  \
    X(names)                                                                                       \
    X(sites)                                                                                       \
    X(growth)                                                                                      \
    X(stale_pointers)                                                                              \
    X(overruns)                                                                                    \
    X(late_writes)                                                                                 \
    X(randomness)                                                                                  \
    X(estimates)                                                                                   \
    X(inline_path)                                                                                 \
    X(guard_reports)                                                                               \
    X(guard_pool)                                                                                  \
    X(giving_back)                                                                                 \
    X(zeroes)                                                                                      \
    X(steady_state)                                                                                \
    X(buffers)                                                                                     \
    X(reuse)                                                                                       \
    X(lanes)                                                                                       \
    X(switching_on)                                                                                \
    X(environment)                                                                                 \
    X(quarantine)                                                                                  \
    X(damage_in_lists)                                                                             \
    X(foreign_memory)                                                                              \
    X(refusals)                                                                                    \
    X(faults)                                                                                      \
    X(segment_edges)                                                                               \
    X(jumps)                                                                                       \
    X(starved_errors)                                                                              \
    X(exit_file)                                                                                   \
    X(profile_files)                                                                               \
    X(damage_elsewhere)                                                                            \
    X(large_chunks)                                                                                \
    X(odd_arguments)                                                                               \
    X(overlapping_lives)

#define AS_DRILL_NUMBER(name) DRILL_##name,
enum { DRILLS(AS_DRILL_NUMBER) DRILL_COUNT };

/* Runs a drill. The size is from 1 to 2,000. */
void drill_run(int number, int kind, size_t size, unsigned how);

/* The rest is for the drills themselves. */

#define AS_DRILL_FUNCTION(name) void drill_##name(void);
DRILLS(AS_DRILL_FUNCTION)

typedef struct Drill {
    MemoryContextKind kind;
    size_t size;
    unsigned how;
} Drill;

extern Drill drill;

/* Takes the next choice, from 0 to count - 1, out of the variation. */
unsigned drill_choose(unsigned count);

/* A context of the drill's kind. A Slab's chunks are of the drill's size. */
MemoryContext drill_context(MemoryContext parent, const char *name);

/* Changes the drill's kind to AllocSet, if it is one of these. */
#define DRILL_AVOID(kinds)                                                                         \
    (drill.kind = (kinds) >> drill.kind & 1 ? MCXT_KIND_ALLOCSET : drill.kind)
enum { SLABS = 1 << MCXT_KIND_SLAB, BUMPS = 1 << MCXT_KIND_BUMP };
enum { CONCURRENTS = 1 << MCXT_KIND_CONCURRENT, GENERATIONS = 1 << MCXT_KIND_GENERATION };

/* What has been written to descriptor 2 since the last call. */
const char *drill_printed(void);

void drill_in_thread(void *(*function)(void *), void *argument);

/* Allocates, or frees, from a function whose place a report must name. */
void *drill_allocate(MemoryContext context, size_t size);
void drill_free(void *chunk);

/* Whether one of a text's first lines has this program's file, and an offset within a function. */
bool drill_names_code(const char *text, int lines, void (*function)(void));
#define NAMES_CODE(text, function) drill_names_code(text, 1, (void (*)(void))(function))
/* Without tail calls, a stack starts with a few frames of the library's. */
#define STACK_NAMES_CODE(text, function) drill_names_code(text, 4, (void (*)(void))(function))

/* What follows the first place where a text has a part, which it must. */
const char *drill_after(const char *text, const char *part);

#define REFUSED(code, text, ...)                                                                   \
    do {                                                                                           \
        ATTEMPT(__VA_ARGS__);                                                                      \
        REQUIRE(raised == (code) && said(text));                                                   \
    } while (0)

#endif
