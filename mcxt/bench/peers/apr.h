/* An APR pool, under a parent with an allocator of its own, which takes no lock. */
#include <apr_allocator.h>
#include <apr_general.h>
#include <apr_pools.h>

#define PEER_CANNOT_FREE 1

typedef struct Region {
    apr_pool_t *pool;
} Region;

static apr_pool_t *parent_pool;

BENCH_INLINE void peer_setup(void) {
    apr_allocator_t *allocator;
    if (apr_initialize() != APR_SUCCESS || apr_allocator_create(&allocator) != APR_SUCCESS ||
        apr_pool_create_ex(&parent_pool, NULL, NULL, allocator) != APR_SUCCESS)
        worker_fail("can't start APR");
}

BENCH_INLINE void region_open(Region *region, Kind kind, size_t chunk_size) {
    (void)kind, (void)chunk_size;
    apr_pool_t *pool;
    apr_pool_create(&pool, parent_pool);
    region->pool = pool;
}

#define region_alloc(region, size) apr_palloc((region)->pool, size)
#define region_reset(region) apr_pool_clear((region)->pool)
#define region_close(region) apr_pool_destroy((region)->pool)
