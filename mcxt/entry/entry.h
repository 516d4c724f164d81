/* What the entry points share. */
#ifndef MCXT_ENTRY_ENTRY_H
#define MCXT_ENTRY_ENTRY_H

#include "mcxt/base/readable.h"
#include "mcxt/kinds/allocset.h"
#include "mcxt/kinds/generation.h"
#include "mcxt/tree/tree.h"

#define MCXT_PUBLIC_FLAGS                                                                          \
    (MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO | MCXT_ALLOC_NOFREE)
#define MCXT_MALLOC_FLAGS (MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM | MCXT_ALLOC_QUIET)
#define MCXT_MALLOC_ALIGNMENT 16
/** An internal flag: the chunk can be freed, though its context has since been set to nofree. */
#define MCXT_ALLOC_FREEABLE 0x200

/* general.c */

/** Serves any request in any variant: it checks everything, and calls the hooks. */
void *mcxt_alloc_general(MemoryContext context, const mcxt_request *request, int flags);

/** Raises an error for flags, or an alignment, that a program may not pass. */
void mcxt_require_flags(int flags);
/** Returns the alignment, raised to 8. */
size_t mcxt_require_alignment(size_t alignment);

/** Whether the context takes requests of this size. */
static inline bool mcxt_size_is_allowed(MemoryContext context, size_t size, int flags) {
    return mcxt_size_is_valid(size, flags) &&
           (context->chunk_size == 0 || context->chunk_size == size);
}

/* alloc.c */

/** MemoryContextAllocExtended for the library's own functions, which pass their caller on. */
void *mcxt_alloc_for(MemoryContext context, size_t size, int flags, const void *caller);

/* mode.c */

/** Opens the paths that the context's kind and settings allow. */
void mcxt_choose_paths(MemoryContext context);

/** Counts an allocation in a context that has a failure plan. Returns true if it is to fail. */
bool mcxt_failure_is_due(MemoryContext context);

static inline bool mcxt_must_fail(MemoryContext context) {
    return MCXT_UNLIKELY(context->failure_plan != 0) && mcxt_failure_is_due(context);
}

/* top.c */

/** The current context, making the top one if need be. NULL if that fails under NO_OOM. */
MemoryContext mcxt_current_for(int flags);

/* locate.c */

/** Verifies a pointer that the program passed to an operation, or raises an error. */
mcxt_chunk mcxt_locate(void *pointer, const char *operation);

/** The bytes of a chunk that hold the program's data, and the alignment that it must keep. */
mcxt_request mcxt_describe_chunk(const mcxt_chunk *chunk);

/** What the fast paths read before a pointer. Nothing in it is verified yet. */
typedef struct mcxt_glance {
    mcxt_tag tag;
    size_t value;
    mcxt_block *block;
} mcxt_glance;

/** Where the fast paths may not look, this gives a tag that matches no type. */
MCXT_INLINE mcxt_glance mcxt_glance_at(const char *pointer) {
    if (MCXT_HOOKS_SEE_CHUNKS || MCXT_FORCED_COLD ||
        MCXT_UNLIKELY(mcxt_starts_page(pointer, MCXT_HEADER_SIZE)))
        return (mcxt_glance){0};
    /* The high half needs no decoding, and the way to the owner is what a free waits for. */
    uint64_t word = mcxt_peek(pointer - MCXT_HEADER_SIZE);
    return (mcxt_glance){mcxt_tag_decode(pointer, word), mcxt_tag_value(word),
                         mcxt_tag_block(pointer, word)};
}

/** Verifies that the pointer is a live slot of this type. */
MCXT_INLINE bool mcxt_glance_shows(mcxt_glance glance, mcxt_chunk_type type) {
    return mcxt_tag_is_live(glance.tag, type) &&
           MCXT_LIKELY(mcxt_tag_is_from(glance.tag, glance.block));
}

/* bogus_free.c */

/** Works out what is wrong with a pointer, and raises the error that says so. */
MCXT_NORETURN void mcxt_BogusFree(const char *pointer, mcxt_tag tag, const char *operation);

/* free.c */

void mcxt_free_chunk(const mcxt_chunk *chunk, const void *caller);

/** Frees the slots whose quarantine is over, or with drain all that can be. True if there were any.
 */
bool mcxt_recycle_quarantined(MemoryContext context, bool drain);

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
