/* mcxt, through palloc and the current context. */
#include <mcxt/mcxt.h>

#define KIND_FOR_NOFREE KIND_ALLOCSET
#include "mcxt/bench/peers/contexts.h"

#define region_alloc_nofree(region, size) ((void)(region), palloc_nofree(size))
#define region_realloc(region, chunk, size)                                                        \
    ((chunk) == NULL ? MemoryContextMalloc((region)->context, size)                                \
                     : MemoryContextRealloc((region)->context, chunk, size))
