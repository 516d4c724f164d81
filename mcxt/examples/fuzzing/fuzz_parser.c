/* The fuzz target. PLANTED=NAME in the environment switches one of the parser's bugs on. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "parser.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static MemoryBaseline baseline;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *bug = getenv("PLANTED");
    if (bug != NULL && !plant_bug(bug)) {
        (void)fprintf(stderr, "PLANTED=%s names none of the bugs in parser.c\n", bug);
        exit(2);
    }
    baseline = MemoryBaselineCreate(TopMemoryContext);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    MemoryContext input = AllocSetContextCreate(TopMemoryContext, "input", ALLOCSET_SMALL_SIZES);
    MemoryContext old = MemoryContextSwitchTo(input);
    /* The first byte says which allocation finds memory out; with 0, none does. */
    MemoryContextFailAllocation(input, data[0], false);
    PG_TRY();
    { parse_lines((const char *)data + 1, size - 1); }
    PG_CATCH();
    {
        /* Bad input and lack of memory are expected. Any other error is a bug, and ends the run. */
        if (mcxt_error_code() != MCXT_ERROR_USER && mcxt_error_code() != MCXT_ERROR_OUT_OF_MEMORY)
            PG_RE_THROW();
        FlushErrorState();
    }
    PG_END_TRY();
    MemoryContextSwitchTo(old);
    MemoryContextDelete(input);
    MemoryBaselineCheck(baseline);
    return 0;
}
