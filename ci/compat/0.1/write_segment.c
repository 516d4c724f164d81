/* Writes the sample into a new segment, which the argument names. ../freeze.sh runs it. */
#include <string.h>

#include "sample_segment.h"

static void make_rows(void *structure, size_t size, void *segment) {
    (void)size;
    ShmemOffset *head = structure;
    for (uint64_t number = 1; number <= SAMPLE_ROWS; number++) {
        SampleRow *row = ShmemSegmentAlloc(segment, sizeof *row);
        *row = (SampleRow){*head, number};
        *head = ShmemPointerToOffset(segment, row);
    }
}

static void give_up(void *structure, size_t size, void *arg) {
    (void)arg;
    memset(structure, 0xee, size);
    mcxt_raise(MCXT_ERROR_USER, "unfinished");
}

static void add_unfinished(ShmemSegment segment) {
    PG_TRY();
    ShmemSegmentInitStructWith(segment, "unfinished", UNFINISHED_SIZE, give_up, NULL);
    PG_CATCH();
    PG_END_TRY();
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    ShmemOptions options = {.buffer_alignment = SAMPLE_ALIGNMENT};
    ShmemSegment segment = ShmemCreate(argv[1], SAMPLE_SIZE, &options);
    for (size_t i = 0; i < sizeof sample_structs / sizeof sample_structs[0]; i++) {
        const char *name = sample_structs[i].name;
        size_t size = sample_structs[i].size;
        bool found;
        strncpy(ShmemSegmentInitStruct(segment, name, size, &found), name, size);
    }
    ShmemSegmentInitStructWith(segment, "rows", sizeof(ShmemOffset), make_rows, segment);
    add_unfinished(segment);
    ShmemDetach(segment);
    return 0;
}
