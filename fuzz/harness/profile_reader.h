/* More of the stage: reading a heap profile back, as pprof would. */
#ifndef FUZZ_PROFILE_READER_H
#define FUZZ_PROFILE_READER_H

#include "fuzz/harness/reports.h"

typedef struct ProfileTotals {
    uint64_t period;
    uint64_t allocated_chunks, allocated_bytes;
    uint64_t live_chunks, live_bytes;
} ProfileTotals;

/*
 * Checks that the report is a whole profile, and sums its samples. If path is not NULL, only those
 * of that context count.
 */
ProfileTotals profile_in_report(const char *path);

#endif
