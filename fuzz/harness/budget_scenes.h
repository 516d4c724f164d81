/* More of the stage: a query that spills at its limit, and a subtree that grows past a baseline. */
#ifndef FUZZ_BUDGET_SCENES_H
#define FUZZ_BUDGET_SCENES_H

#include "fuzz/harness/reports.h"

/* What a limit callback does. */
typedef enum Remedy { GIVE_UP, EVICT, RESET_ASKER, RAISE_LIMIT, CANCEL, REMEDIES } Remedy;

/* What meets the limit. */
typedef enum Need { NEW_CHUNKS, MALLOC_FACE, GROWING_CHUNK, CHILDREN, ARRIVALS, NEEDS } Need;

/*
 * Makes requests of about this size in a context of this kind, under a limit that another context
 * has nearly used up, until the callback has had a few turns. It stalls for `stalls` calls first.
 */
void budget_scene_spill(int kind, int need, int remedy, size_t size, size_t stalls);

/* Gains and loses chunks and contexts after a baseline, and checks what is reported. */
void budget_scene_baseline(int kind, size_t gained, size_t lost, size_t children, size_t size);

#endif
