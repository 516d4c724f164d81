/* A user's program. It prints the variant it was linked with; given an argument, it has a bug. */
#include <stdio.h>
#include <string.h>

#ifdef TWO_FILES
#include "mcxt.h"
#else
#include <mcxt/mcxt.h>
#endif

/* Covers the inline paths: carving, reuse of a freed chunk, and chunks with no header. */
static bool chunks_keep_their_bytes(void) {
    bool intact = true;
    for (size_t size = 1; size < 2000; size += 13) {
        char *kept = (char *)memset(palloc_nofree(size), 'k', size);
        char *zeroed = (char *)palloc0(size);
        intact = intact && zeroed[size - 1] == 0;
        pfree(zeroed);
        char *grown = (char *)repalloc(memset(palloc(size), 'g', size), 2 * size);
        intact = intact && kept[size - 1] == 'k' && grown[size - 1] == 'g';
    }
    return intact;
}

static bool errors_are_caught(void) {
    PG_TRY();
    (void)palloc(MaxAllocSize + 1);
    PG_CATCH();
    return mcxt_error_code() == MCXT_ERROR_INVALID_SIZE;
    PG_END_TRY();
    return false;
}

static void overrun(void) {
    char *chunk = (char *)palloc(24);
    ((volatile char *)chunk)[24] = 'x';
    pfree(chunk);
}

int main(int argc, char **argv) {
    (void)argv;
    MemoryContext context =
        AllocSetContextCreate(TopMemoryContext, "consumer", ALLOCSET_DEFAULT_SIZES);
    MemoryContext old = MemoryContextSwitchTo(context);
    bool works = chunks_keep_their_bytes() && errors_are_caught();
    if (argc > 1)
        overrun();
    MemoryContextCheck(context);
    puts(psprintf("%s", mcxt_variant()));
    MemoryContextSwitchTo(old);
    MemoryContextDelete(context);
    return works ? 0 : 1;
}
