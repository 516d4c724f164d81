/* A talloc context. With PEER_POOL_BYTES, its chunks are carved from a talloc pool. */
#include <talloc.h>

typedef struct Region {
    void *context;
} Region;

static void *parent_context;

#ifdef PEER_POOL_BYTES
#define peer_setup() (parent_context = talloc_pool(NULL, PEER_POOL_BYTES))
#else
#define peer_setup() (parent_context = talloc_new(NULL))
#endif

#define region_open(region, kind, size)                                                            \
    ((void)(kind), (void)(size), (region)->context = talloc_new(parent_context))
#define region_alloc(region, size) talloc_size((region)->context, size)
#define region_resize(region, chunk, size) talloc_realloc_size((region)->context, chunk, size)
#define region_free(region, chunk) ((void)(region), talloc_free(chunk))
#define region_usable_size talloc_get_size
#define region_close(region) talloc_free((region)->context)

/* A pool's space is reused only once everything in it is freed, the context included. */
BENCH_INLINE void region_reset(Region *region) {
    region_close(region);
    region_open(region, KIND_ALLOCSET, 0);
}
