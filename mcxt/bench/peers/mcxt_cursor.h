/* mcxt, through a cursor on an AllocSet. */
#include <mcxt/mcxt.h>

#define PEER_CANNOT_FREE 1

typedef struct Region {
    MemoryContext context;
    MemoryCursor cursor;
} Region;

#define peer_setup MemoryContextInit
#define region_alloc(region, size) MemoryCursorAlloc(&(region)->cursor, size)

BENCH_INLINE void region_open(Region *region, Kind kind, size_t chunk_size) {
    (void)kind, (void)chunk_size;
    region->context = AllocSetContextCreate(TopMemoryContext, "bench", ALLOCSET_DEFAULT_SIZES);
    region->cursor = MemoryCursorOpen(region->context);
}

BENCH_INLINE void region_reset(Region *region) {
    MemoryCursorClose(&region->cursor);
    MemoryContextReset(region->context);
    region->cursor = MemoryCursorOpen(region->context);
}

BENCH_INLINE void region_close(Region *region) {
    MemoryCursorClose(&region->cursor);
    MemoryContextDelete(region->context);
}
