/* What write_segment.c puts in a segment, and shmem_test.c expects to find. */
#ifndef MCXT_COMPAT_SAMPLE_SEGMENT_H
#define MCXT_COMPAT_SAMPLE_SEGMENT_H

#include <mcxt/mcxt.h>

enum { SAMPLE_SIZE = 32768, SAMPLE_ALIGNMENT = 256, SAMPLE_ROWS = 12 };

#define LONGEST_NAME "a name of sixty-three bytes, which is as long as a name may be."

/* The named structures, oldest first. Each starts with as much of its own name as fits. */
static const struct {
    const char *name;
    size_t size;
} sample_structs[] = {
    {"byte", 1}, {"nothing", 0},         {"odd", 13}, {LONGEST_NAME, 64}, {"page", BLCKSZ},
    {"Page", 8}, {"caf\xc3\xa9/\n", 24},
};

/* After them comes "rows", whose initialiser made a list of unnamed rows, the last one first. */
typedef struct SampleRow {
    ShmemOffset next;
    uint64_t number;
} SampleRow;

/* Last comes "unfinished", whose initialiser filled it and then raised an error. */
enum { UNFINISHED_SIZE = 40 };

#endif
