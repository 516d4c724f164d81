/*
 * Probes with which the fuzzers force the cold paths, see which path ran, set the clock and make
 * the system refuse. Without MCXT_PATH_PROBES they compile to nothing.
 */
#ifndef MCXT_BASE_PROBE_H
#define MCXT_BASE_PROBE_H

#include "mcxt/base/compiler.h"

typedef enum mcxt_probe_path {
    MCXT_PATH_ENTRY, /* an exported allocation function was entered */
    MCXT_PATH_FAST,  /* its copy of the inline path served the request */
    MCXT_PATH_COLD,  /* the request went on to the context's methods */
    MCXT_PATH_COUNT
} mcxt_probe_path;

/** The calls for memory that the system may refuse. */
typedef enum mcxt_probe_call {
    MCXT_CALL_MAP,
    MCXT_CALL_UNMAP,
    MCXT_CALL_DISCARD,
    MCXT_CALL_REMAP,
    MCXT_CALL_MALLOC,
    MCXT_CALL_COUNT
} mcxt_probe_call;

#ifdef MCXT_PATH_PROBES
/** Makes the library skip its fast paths. The cold ones put each chunk in the same place. */
extern MCXT_THREAD_LOCAL bool mcxt_probe_force_cold;
extern MCXT_THREAD_LOCAL size_t mcxt_probe_hits[MCXT_PATH_COUNT];
/** If set, receives each fatal report first, and may jump away. */
extern void (*mcxt_probe_on_fatal)(const char *report);
/** If set, is asked before each call, and returns true to make it fail. */
extern bool (*mcxt_probe_refuses)(mcxt_probe_call call, size_t size);
/** If set, is called wherever another thread might get in between two steps. */
extern void (*mcxt_probe_yield)(void);
/** Unless it is 0, the time in milliseconds. */
extern uint64_t mcxt_probe_clock;

#define MCXT_REFUSED(call, size) (mcxt_probe_refuses != NULL && mcxt_probe_refuses(call, size))
#define MCXT_PROBE_CLOCK mcxt_probe_clock
#define MCXT_PROBE_YIELD() (mcxt_probe_yield != NULL ? mcxt_probe_yield() : (void)0)
#define MCXT_FORCED_COLD mcxt_probe_force_cold
#define MCXT_TOOK(path) ((void)mcxt_probe_hits[path]++)
#define MCXT_PROBE_FATAL(report) (mcxt_probe_on_fatal ? mcxt_probe_on_fatal(report) : (void)0)
#else
#define MCXT_REFUSED(call, size) false
#define MCXT_PROBE_CLOCK 0
#define MCXT_PROBE_YIELD() ((void)0)
#define MCXT_FORCED_COLD false
#define MCXT_TOOK(path) ((void)0)
#define MCXT_PROBE_FATAL(report) ((void)0)
#endif

#endif
