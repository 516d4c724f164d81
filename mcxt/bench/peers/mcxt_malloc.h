/* mcxt, through the malloc face of an AllocSet. */
#include <mcxt/mcxt.h>

typedef struct Region {
    MemoryContext context;
} Region;

BENCH_INLINE void region_open(Region *region, Kind kind, size_t chunk_size) {
    (void)kind, (void)chunk_size;
    region->context = AllocSetContextCreate(TopMemoryContext, "bench", ALLOCSET_DEFAULT_SIZES);
}

#define peer_setup MemoryContextInit
#define region_alloc(region, size) MemoryContextMalloc((region)->context, size)
#define region_calloc(region, size) MemoryContextCalloc((region)->context, 1, size)
#define region_alloc_aligned(region, size, alignment)                                              \
    MemoryContextAllocAligned((region)->context, size, alignment, MCXT_ALLOC_NO_OOM)
#define region_resize(region, chunk, size) MemoryContextRealloc((region)->context, chunk, size)
#define region_free(region, chunk) ((void)(region), pfree(chunk))
#define region_usable_size GetMemoryChunkUsableSize
#define region_reset(region) MemoryContextReset((region)->context)
#define region_close(region) MemoryContextDelete((region)->context)
