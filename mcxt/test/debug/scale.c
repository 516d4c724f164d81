/* "live_chunks N": a case whose cost must grow in step with N. */
#include "cases.h"

CASE(live_chunks) {
    size_t count = case_number();
    MemoryContext context = create_victim();
    char **chunks = palloc_array(char *, count);
    for (size_t i = 0; i < count; i++)
        chunks[i] = MemoryContextAlloc(context, 16);
    for (size_t i = 0; i < count; i++)
        chunks[i] = repalloc(chunks[i], 48);
    for (size_t i = 0; i < count; i += 2)
        pfree(chunks[i]);
    MemoryContextCheck(context);
    MemoryContextReset(context);
}
