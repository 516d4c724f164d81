/*
 * More of the stage: mishaps that end a program, or change it for good. Each scene checks itself,
 * and all but the last play in a child process.
 */
#ifndef FUZZ_MISHAP_SCENES_H
#define FUZZ_MISHAP_SCENES_H

#include "fuzz/harness/reports.h"

typedef enum Mishap {
    TWO_THREADS,
    WRITE_BESIDE_GUARDED,
    WRITE_AFTER_RESET,
    DESCRIBE_ADDRESS,
    DEEP_QUARANTINE,
    MANY_SITES,
    ENVIRONMENT,
    MISHAPS
} Mishap;

/* Plays a mishap in a new context, and checks how the child ends and what it prints. */
void mishap_scene(int mishap, int kind, size_t size, int how);

/* Has malloc refuse the nth request for one of the library's tables. */
void mishap_scene_tables(int call, size_t nth, size_t size);

#endif
