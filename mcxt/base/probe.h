/*
 * Probes with which the fuzzers force the cold paths and see which path ran. Without
 * MCXT_PATH_PROBES they compile to nothing.
 */
#ifndef MCXT_BASE_PROBE_H
#define MCXT_BASE_PROBE_H

#include "mcxt/base/compiler.h"

typedef enum mcxt_probe_path {
    MCXT_PATH_ENTRY, /* an exported allocation function was entered */
    MCXT_PATH_FAST,  /* it served the request, or its kind's fast function did */
    MCXT_PATH_COLD,  /* a cold function was entered */
    MCXT_PATH_COUNT
} mcxt_probe_path;

#ifdef MCXT_PATH_PROBES
/** Makes the library skip its fast paths. The cold ones put each chunk in the same place. */
extern MCXT_THREAD_LOCAL bool mcxt_probe_force_cold;
extern MCXT_THREAD_LOCAL size_t mcxt_probe_hits[MCXT_PATH_COUNT];
/** If set, receives each fatal report first, and may jump away. */
extern void (*mcxt_probe_on_fatal)(const char *report);

#define MCXT_FORCED_COLD mcxt_probe_force_cold
#define MCXT_TOOK(path) ((void)mcxt_probe_hits[path]++)
#define MCXT_PROBE_FATAL(report) (mcxt_probe_on_fatal ? mcxt_probe_on_fatal(report) : (void)0)
#else
#define MCXT_FORCED_COLD false
#define MCXT_TOOK(path) ((void)0)
#define MCXT_PROBE_FATAL(report) ((void)0)
#endif

#endif
