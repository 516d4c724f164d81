/* What the entry points share. They check their arguments, and then call the context's methods. */
#ifndef MCXT_ENTRY_ENTRY_H
#define MCXT_ENTRY_ENTRY_H

#include "mcxt/base/probe.h"
#include "mcxt/blocks/blocks.h"
#include "mcxt/blocks/locate.h"
#include "mcxt/errors/errors.h"
#include "mcxt/source/address_map.h"
#include "mcxt/tree/tree.h"

#define MCXT_PUBLIC_FLAGS                                                                          \
    (MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO | MCXT_ALLOC_NOFREE)
#define MCXT_MALLOC_FLAGS (MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM | MCXT_ALLOC_QUIET)
#define MCXT_MALLOC_ALIGNMENT 16
/** In a debug variant every context has a watcher, which must see each request. */
#define MCXT_HAS_INLINE_PATHS (!MCXT_CHECKING)
#define MCXT_TRIES_INLINE_PATH (MCXT_HAS_INLINE_PATHS ? !MCXT_FORCED_COLD : false)
/** Marks what follows an inline path. Where there is none, it is the usual path. */
#if MCXT_HAS_INLINE_PATHS
#define MCXT_SLOW_PATH MCXT_NOINLINE
#else
#define MCXT_SLOW_PATH inline __attribute__((always_inline))
#endif

/* alloc.c */

/** MemoryContextAllocExtended, for the library's own functions. */
void *mcxt_alloc_for(MemoryContext context, size_t size, int flags);

/** Serves any request whose flags and alignment are valid. It checks the context and the size. */
void *mcxt_alloc_checked(MemoryContext context, size_t size, size_t alignment, int flags);

/** Raises an error for flags that a program may not pass. */
void mcxt_require_flags(int flags);
/** The same for an alignment. Returns it, raised to 8. */
size_t mcxt_require_alignment(size_t alignment);

/** Whether the context takes requests of this size, given that it is a valid one. */
static inline bool mcxt_size_suits(MemoryContext context, size_t size) {
    return context->chunk_size == 0 || context->chunk_size == size;
}

/**
 * A hint for a pointer, if the methods of its block may be called with that pointer; or NULL.
 */
MCXT_INLINE mcxt_block *mcxt_block_for_methods(const void *pointer, mcxt_block *hint) {
    bool is_usable = !MCXT_FORCED_COLD && MCXT_LIKELY(hint != NULL) &&
                     MCXT_LIKELY((uintptr_t)pointer % 8 == 0) && MCXT_LIKELY(hint->context != NULL);
    return is_usable ? hint : NULL;
}

/** The quickest lookup: of a block of the heap that is not large. The block may have no context. */
MCXT_INLINE bool mcxt_find_shared_block(const void *pointer, mcxt_block **block) {
    uintptr_t entry = MCXT_HAS_INLINE_PATHS ? mcxt_heap_map_entry(pointer) : 0;
    *block = (mcxt_block *)entry;
    return MCXT_TRIES_INLINE_PATH && mcxt_heap_map_entry_suits(entry, pointer);
}

/** mcxt_locate, with its usual case inline. */
MCXT_INLINE mcxt_chunk mcxt_locate_quickly(void *pointer, const char *operation) {
    mcxt_chunk chunk;
    chunk.pointer = pointer;
    chunk.block = mcxt_block_for_methods(pointer, mcxt_heap_map_hint(pointer));
    if (MCXT_LIKELY(chunk.block != NULL && chunk.block->context->methods->find(&chunk)))
        return chunk;
    return mcxt_locate(pointer, operation);
}

/** The value of a chunk's header, if the quickest lookup finds its block. */
MCXT_INLINE uint64_t mcxt_value_quickly(const void *pointer, mcxt_block **block) {
    return MCXT_LIKELY(mcxt_find_shared_block(pointer, block))
               ? mcxt_header_read(pointer, (*block)->stamp)
               : MCXT_NO_VALUE;
}

/** What the free method of a pointer's context is given. A watcher reads the header by itself. */
MCXT_INLINE uint64_t mcxt_value_for_free(const void *pointer, const mcxt_block *block) {
    return MCXT_HAS_INLINE_PATHS ? mcxt_value_before(pointer, block) : MCXT_NO_VALUE;
}

/**
 * Frees a chunk whose header has this value: by the inline path, or else by its context's method.
 */
MCXT_INLINE void mcxt_free_in_block(void *pointer, mcxt_block *block, uint64_t value) {
    if (MCXT_UNLIKELY(!mcxt_value_is_classed(value)) && block->context == NULL)
        mcxt_free_by_search(pointer);
    else if (!mcxt_value_is_classed(value) || !mcxt_fast_free(block->fast, pointer, value))
        block->context->methods->free(pointer, block, value);
}

/* malloc_face.c */

/** As mcxt_class_table, for chunks that are aligned to 16, at index (size + 7) / 16. */
extern MCXT_HIDDEN const mcxt_class_entry mcxt_class_table16[];

/** The inline path for such a chunk. It is never open to a Slab, whose range has only one size. */
MCXT_INLINE void *mcxt_fast_alloc16(MemoryContext context, size_t size) {
    if (MCXT_UNLIKELY((size | 1) >= context->fast.class_count))
        return NULL;
    return mcxt_fast_take(&context->fast, &mcxt_class_table16[(size + 7) / 16], size,
                          MCXT_MALLOC_ALIGNMENT - 1);
}

MCXT_INLINE void *mcxt_malloc_quickly(MemoryContext context, size_t size) {
    MCXT_TOOK(MCXT_PATH_ENTRY);
    void *chunk =
        MCXT_LIKELY(context != NULL) && !MCXT_FORCED_COLD ? mcxt_fast_alloc16(context, size) : NULL;
    if (chunk != NULL)
        MCXT_TOOK(MCXT_PATH_FAST);
    return chunk;
}

void *mcxt_malloc_slowly(MemoryContext context, size_t size);

/** The body of MemoryContextMalloc. */
MCXT_INLINE void *mcxt_malloc_in(MemoryContext context, size_t size) {
    void *chunk = mcxt_malloc_quickly(context, size);
    return MCXT_LIKELY(chunk != NULL) ? chunk : mcxt_malloc_slowly(context, size);
}

/* top.c */

/** The current context, making the top one if need be. NULL if that fails under NO_OOM. */
MemoryContext mcxt_current_for(int flags);

static inline void mcxt_add_counters(MemoryContextCounters *sum, MemoryContextCounters more) {
    sum->nblocks += more.nblocks;
    sum->freechunks += more.freechunks;
    sum->totalspace += more.totalspace;
    sum->freespace += more.freespace;
}

#endif
