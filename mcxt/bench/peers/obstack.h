/* A glibc obstack, with 8-byte alignment and 64 KB blocks: its defaults are slower. */
#include <obstack.h>
#include <stdlib.h>

#define PEER_CANNOT_FREE 1

typedef struct Region {
    struct obstack stack;
    void *bottom;
} Region;

#define peer_setup() ((void)0)
#define region_alloc(region, size) obstack_alloc(&(region)->stack, size)
#define region_reset(region) obstack_free(&(region)->stack, (region)->bottom)
#define region_close(region) obstack_free(&(region)->stack, NULL)

BENCH_INLINE void region_open(Region *region, Kind kind, size_t chunk_size) {
    (void)kind, (void)chunk_size;
    obstack_specify_allocation(&region->stack, 64 * 1024, 8, malloc, free);
    region->bottom = obstack_alloc(&region->stack, 0);
}
