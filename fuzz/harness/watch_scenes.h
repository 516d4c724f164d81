/*
 * More of the stage: what sampling shows to someone on call. Each scene sets its own rates, checks
 * itself, and puts the rates back.
 */
#ifndef FUZZ_WATCH_SCENES_H
#define FUZZ_WATCH_SCENES_H

#include <signal.h>

#include "fuzz/harness/reports.h"

/* Must come before the guard is first switched on, so that the library passes faults to ours. */
void watch_scene_prepare(void);

/* Touches an address, which must fault. Returns what was printed. */
const char *watch_scene_fault(char *address, bool writes);

/* Whether reading it faults, while descriptor 2 is closed. */
bool watch_scene_fault_unheard(char *address);

/* The signals that were blocked while the last such fault was handled. */
extern sigset_t watch_scene_mask;

/* What becomes of a guarded chunk before it is misused. */
typedef enum Fate { LIVES, IS_FREED, IS_MOVED, IS_RESET, IS_DELETED, IS_REWOUND, FATES } Fate;

typedef enum Misuse { READS, WRITES, STRAYS, FREES_BADLY, FREES_FATALLY, MISUSES } Misuse;

/* Misuses a guarded chunk, and checks the report. Only a run's first fault gets one. */
void watch_scene_guard(int kind, int fate, int misuse, size_t size, size_t name);

/* Allocates at two places, in two contexts, and checks the sites' text. */
void watch_scene_sites(int kind, size_t first_count, size_t second_count, size_t size, size_t rate);

/* Has a child process write its profile as it exits. */
void watch_scene_exit_file(int how);

/* Frees, resizes or rewinds in a context that was too short-lived to get a sampler. */
void watch_scene_waiting(int kind, int how, size_t size);

#endif
