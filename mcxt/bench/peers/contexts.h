/*
 * What mcxt and PostgreSQL share: the same calls, with the same block sizes. Chunks come from the
 * current context, or with PEER_PASSES_CONTEXT from one that each call names.
 */

typedef struct Region {
    MemoryContext context;
    MemoryContext previous;
} Region;

BENCH_INLINE void peer_setup(void) { MemoryContextInit(); }

BENCH_INLINE MemoryContext create_context(Kind kind, size_t chunk_size) {
    switch (kind) {
    case KIND_GENERATION:
        return GenerationContextCreate(TopMemoryContext, "bench", ALLOCSET_DEFAULT_SIZES);
    case KIND_SLAB:
        return SlabContextCreate(TopMemoryContext, "bench", SLAB_DEFAULT_BLOCK_SIZE, chunk_size);
    case KIND_BUMP:
        return BumpContextCreate(TopMemoryContext, "bench", ALLOCSET_DEFAULT_SIZES);
#ifdef ConcurrentContextCreate
    case KIND_CONCURRENT:
        return ConcurrentContextCreate(TopMemoryContext, "bench", ALLOCSET_DEFAULT_SIZES);
#endif
    default:
        return AllocSetContextCreate(TopMemoryContext, "bench", ALLOCSET_DEFAULT_SIZES);
    }
}

BENCH_INLINE void region_open(Region *region, Kind kind, size_t chunk_size) {
    region->context = create_context(kind == KIND_NOFREE ? KIND_FOR_NOFREE : kind, chunk_size);
    region->previous = MemoryContextSwitchTo(region->context);
}

BENCH_INLINE void region_close(Region *region) {
    MemoryContextSwitchTo(region->previous);
    MemoryContextDelete(region->context);
}

#ifdef PEER_PASSES_CONTEXT
#define region_alloc region_alloc_from
#define region_alloc_zero(region, size) MemoryContextAllocZero((region)->context, size)
#else
#define region_alloc(region, size) ((void)(region), palloc(size))
#define region_alloc_zero(region, size) ((void)(region), palloc0(size))
#endif
#define region_alloc_from(region, size) MemoryContextAlloc((region)->context, size)
#define region_resize(region, chunk, size) ((void)(region), repalloc(chunk, size))
#define region_free(region, chunk) ((void)(region), pfree(chunk))
#define region_enter(region) MemoryContextSwitchTo((region)->context)
#define region_reset(region) MemoryContextReset((region)->context)
