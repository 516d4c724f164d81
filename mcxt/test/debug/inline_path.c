/* A user's file that was compiled for release, and linked with a debug variant. */
#undef MEMORY_CONTEXT_CHECKING
#undef MCXT_VALGRIND
#undef MCXT_ASAN
#undef MCXT_MSAN

#include "cases.h"

void *alloc_by_inline_path(MemoryContext context, size_t size) {
    MemoryContext old = MemoryContextSwitchTo(context);
    void *chunk = palloc(size);
    MemoryContextSwitchTo(old);
    return chunk;
}
