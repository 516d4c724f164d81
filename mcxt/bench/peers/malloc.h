/*
 * malloc and free, from whichever library the worker is linked to. A region is a list of the
 * chunks to free, so only one region at a time can keep chunks.
 */
#include <stdlib.h>

#ifdef PEER_MI_PREFIX
#include <mimalloc.h>
#define MALLOC_API(name) mi_##name
#define region_usable_size mi_usable_size
#else
#include <malloc.h>
#define MALLOC_API(name) name
#define region_usable_size malloc_usable_size
#endif

#define PEER_FREES_ONE_BY_ONE 1

typedef struct Region {
    void **next_kept;
} Region;

/* Room for the largest workload. Pages that are never touched cost nothing. */
static void *kept_chunks[4 << 20];

#define peer_setup() ((void)0)
#define region_open(region, kind, size)                                                            \
    ((void)(kind), (void)(size), (region)->next_kept = kept_chunks)
#define region_alloc(region, size) ((void)(region), MALLOC_API(malloc)(size))
#define region_calloc(region, size) ((void)(region), MALLOC_API(calloc)(1, size))
#define region_resize(region, chunk, size) ((void)(region), MALLOC_API(realloc)(chunk, size))
#define region_free(region, chunk) ((void)(region), MALLOC_API(free)(chunk))
#define region_keep(region, chunk) (*(region)->next_kept++ = (chunk))
#define region_close region_reset

/*
 * For a small constant size, malloc and an inline memset beat calloc, which gcc would substitute.
 */
BENCH_INLINE void *alloc_then_clear(size_t size) {
    void *chunk = MALLOC_API(malloc)(size);
    __asm__("" : "+r"(chunk));
    return memset(chunk, 0, size);
}
#define region_alloc_zero(region, size) ((void)(region), alloc_then_clear(size))

BENCH_INLINE void *region_alloc_aligned(Region *region, size_t size, size_t alignment) {
    void *chunk;
    (void)region;
    return MALLOC_API(posix_memalign)(&chunk, alignment, size) == 0 ? chunk : NULL;
}

BENCH_INLINE void region_reset(Region *region) {
    for (void **chunk = kept_chunks; chunk < region->next_kept; chunk++)
        MALLOC_API(free)(*chunk);
    region->next_kept = kept_chunks;
}
