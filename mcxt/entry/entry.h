/* What the entry points share. They check their arguments, and then call the context's methods. */
#ifndef MCXT_ENTRY_ENTRY_H
#define MCXT_ENTRY_ENTRY_H

#include "mcxt/base/probe.h"
#include "mcxt/blocks/locate.h"
#include "mcxt/errors/errors.h"
#include "mcxt/source/address_map.h"
#include "mcxt/tree/tree.h"

#define MCXT_PUBLIC_FLAGS                                                                          \
    (MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO | MCXT_ALLOC_NOFREE)
#define MCXT_MALLOC_FLAGS (MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM | MCXT_ALLOC_QUIET)
#define MCXT_MALLOC_ALIGNMENT 16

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

/** mcxt_locate, with its usual case inline. */
MCXT_INLINE mcxt_chunk mcxt_locate_quickly(void *pointer, const char *operation) {
    mcxt_chunk chunk;
    chunk.pointer = pointer;
    chunk.block = mcxt_block_for_methods(pointer, mcxt_heap_map_hint(pointer));
    if (MCXT_LIKELY(chunk.block != NULL && chunk.block->context->methods->find(&chunk)))
        return chunk;
    return mcxt_locate(pointer, operation);
}

/* resize.c */

/** Resizes any chunk, to at least the alignment given. The flags and alignment are valid. */
void *mcxt_resize_checked(void *pointer, size_t size, size_t alignment, int flags);

/** The fast path of a resize. The fallback takes whatever needs a check or a move. */
MCXT_INLINE void *mcxt_resize(void *pointer, size_t size, size_t alignment,
                              mcxt_resize_fallback fallback) {
    mcxt_block *block = mcxt_block_for_methods(pointer, mcxt_heap_map_hint(pointer));
    if (MCXT_UNLIKELY(block == NULL || size > MaxAllocSize || block->context->chunk_size != 0))
        return fallback(pointer, size);
    return block->context->methods->resize(pointer, size, block, alignment, fallback);
}

/* top.c */

/** The current context, making the top one if need be. NULL if that fails under NO_OOM. */
MemoryContext mcxt_current_for(int flags);

/* measure.c */

/** The counters of one context, without its descendants. */
MemoryContextCounters mcxt_measure(MemoryContext context);

static inline void mcxt_add_counters(MemoryContextCounters *sum, MemoryContextCounters more) {
    sum->nblocks += more.nblocks;
    sum->freechunks += more.freechunks;
    sum->totalspace += more.totalspace;
    sum->freespace += more.freespace;
}

#endif
