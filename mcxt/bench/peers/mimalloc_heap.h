/* A mimalloc heap, which is reset by destroying it and making another. */
#include <mimalloc.h>

/* Version 3 is fastest through the calling thread's own part of the heap. */
#if MI_MALLOC_VERSION >= 3000
typedef mi_theap_t LocalHeap;
#define local_heap_of mi_heap_theap
#define HEAP_API(name) mi_theap_##name
#else
typedef mi_heap_t LocalHeap;
#define local_heap_of(heap) (heap)
#define HEAP_API(name) mi_heap_##name
#endif

typedef struct Region {
    mi_heap_t *heap;
    LocalHeap *local;
} Region;

#define peer_setup() ((void)0)
#define region_alloc(region, size) HEAP_API(malloc)((region)->local, size)
#define region_calloc(region, size) HEAP_API(zalloc)((region)->local, size)
#define region_resize(region, chunk, size) HEAP_API(realloc)((region)->local, chunk, size)
#define region_free(region, chunk) ((void)(region), mi_free(chunk))
#define region_usable_size mi_usable_size
#define region_close(region) mi_heap_destroy((region)->heap)

BENCH_INLINE void region_open(Region *region, Kind kind, size_t chunk_size) {
    (void)kind, (void)chunk_size;
    region->heap = mi_heap_new();
    region->local = local_heap_of(region->heap);
}

BENCH_INLINE void region_reset(Region *region) {
    region_close(region);
    region_open(region, KIND_ALLOCSET, 0);
}
