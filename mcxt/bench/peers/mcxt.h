/* mcxt, through its context API. */
#include <mcxt/mcxt.h>

#define KIND_FOR_NOFREE KIND_ALLOCSET
#include "mcxt/bench/peers/contexts.h"

#ifdef PEER_PASSES_CONTEXT
#define region_alloc_nofree(region, size)                                                          \
    MemoryContextAllocExtended((region)->context, size, MCXT_ALLOC_NOFREE)
#else
#define region_alloc_nofree(region, size) ((void)(region), palloc_nofree(size))
#endif
#define region_usable_size GetMemoryChunkUsableSize
#define region_alloc_aligned(region, size, alignment)                                              \
    ((void)(region), palloc_aligned(size, alignment, 0))
