/* The four kinds. Each decides only where slots go; base/context.h says what their methods owe. */
#ifndef MCXT_KINDS_KINDS_H
#define MCXT_KINDS_KINDS_H

#include "mcxt/base/probe.h"
#include "mcxt/base/size_class.h"
#include "mcxt/blocks/blocks.h"
#include "mcxt/errors/errors.h"

extern MCXT_HIDDEN const mcxt_methods mcxt_allocset_methods;
extern MCXT_HIDDEN const mcxt_methods mcxt_generation_methods;
extern MCXT_HIDDEN const mcxt_methods mcxt_slab_methods;
extern MCXT_HIDDEN const mcxt_methods mcxt_bump_methods;

void *mcxt_AllocSetAlloc(MemoryContext context, size_t size, int flags);
void *mcxt_GenerationAlloc(MemoryContext context, size_t size, int flags);
void *mcxt_SlabAlloc(MemoryContext context, size_t size, int flags);

/* A Bump's functions also carve the nofree slots of any kind that has make_room. */
void *mcxt_BumpAlloc(MemoryContext context, size_t size, int flags);
void *mcxt_bump_alloc16(MemoryContext context, size_t size, int flags);
void *mcxt_bump_alloc_aligned(MemoryContext context, size_t size, size_t alignment, int flags);

/** The largest nofree slot that the inline path may carve: just under a buffer. */
#define MCXT_INLINE_NOFREE_LIMIT (MCXT_BUFFER_SIZE - 1)

/** What a Slab's block must have beyond one chunk: the headers of the release layout. */
#define MCXT_SLAB_BLOCK_OVERHEAD 104

/** An open_fast_path for a kind that gives every small request its size class. */
static inline void mcxt_open_classed_path(MemoryContext context) {
    context->fast.class_from = 1;
    context->fast.class_count = mcxt_min(context->chunk_limit, MCXT_INLINE_CLASS_LIMIT);
}

/** Counts the slots on a freelist, whose tags must be free and of this context. Damage is fatal. */
size_t mcxt_freelist_audit(MemoryContext context, char *first);

#endif
