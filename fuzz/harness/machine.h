/*
 * The system under the library: its clock, its refusals, and where its mappings go. They go in a
 * reserved region, so that a run's addresses can be repeated. All this needs the library's probes;
 * without them the functions here do nothing, and the system is the real one.
 */
#ifndef FUZZ_MACHINE_H
#define FUZZ_MACHINE_H

#include "fuzz/harness/source.h"

/* A bit for each call, in the order of mcxt_probe_call. */
enum { MAPS = 1, UNMAPS = 2, DISCARDS = 4, REMAPS = 8, MALLOCS = 16, ALL_CALLS = 31 };
/* The tables for reports are not among those, since only a scene has an answer to their refusal. */
enum { TABLES = 32 };

/* FAR_AWAY is where the address map's roots come round again. */
typedef enum Placement { DOWNWARD, UPWARD, FAR_AWAY, PLACEMENTS } Placement;

typedef struct Machine {
    size_t mapped;
    size_t address_limit; /* as RLIMIT_AS; 0 for none */
    Placement placement;
    int failing_calls;
    size_t until_failure; /* 0 for never */
    bool keeps_failing;
    bool is_reliable; /* while set, the plan and the limit are ignored */
    size_t refusals;  /* of memory */
    int ever_refused; /* calls of any kind */
} Machine;

extern Machine machine;

/* Unmaps the library's heap, and makes it as it was in a new process. No context may be left. */
void machine_restart(void);

/*
 * Has the library unmap all that it has, as in a plug-in, and restarts. Returns the bytes it left.
 */
size_t machine_unload(void);

/* Refuses the nth of these calls from now, and if persistent all later ones. 0 refuses none. */
void machine_fail(int calls, size_t nth, bool persistent);

void machine_wait(size_t milliseconds);

/* The mapped bytes that take physical memory. */
size_t machine_resident(void);

#endif
