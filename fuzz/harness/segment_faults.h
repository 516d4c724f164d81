/* Shared memory on a system that refuses its calls. */
#ifndef FUZZ_SEGMENT_FAULTS_H
#define FUZZ_SEGMENT_FAULTS_H

#include "fuzz/harness/segments.h"

/* Bits that vary a scene of faults. */
enum {
    FAULT_PERSISTS = 1, /* later calls of the same name fail too */
    ATTACHES_IF_EXISTS = 2,
    INPUT_IS_CLOSED = 4,
    SAME_INODES = 8, /* files differ only in their device */
    SAME_DEVICES = 16,
    FOREIGN_OWNER = 32
};

/*
 * Makes each system call of shared memory, with the nth failing, on a system that lacks a feature
 * for each of the low six bits of `lacks`. It does nothing without the library's probes.
 */
void segment_faults(size_t nth, int error, int lacks, int variety);

#endif
