/*
 * The debug hooks. Sentinels, fills, the quarantine and every tool call sit behind them. In release
 * each is the plain operation, or nothing.
 */
#ifndef MCXT_DEBUG_HOOKS_H
#define MCXT_DEBUG_HOOKS_H

#include "mcxt/base/context.h"
#include "mcxt/debug/settings.h"
#include "mcxt/source/source.h"

#if MCXT_CHECKING
#define MCXT_HOOK(declaration, ...) declaration;
#else
#define MCXT_HOOK(declaration, ...)                                                                \
    static inline declaration { __VA_ARGS__; }
#endif

/** The hooks' own bytes on each side of a chunk, inside its slot. */
#define MCXT_RED_ZONE_BEFORE ((size_t)(MCXT_HAS_TOOL ? 32 : MCXT_CHECKING ? 24 : 0))
#define MCXT_RED_ZONE_AFTER ((size_t)(MCXT_CHECKING ? 8 : 0))
/** Whether every chunk must pass through the hooks, which rules out the inline paths. */
#define MCXT_HOOKS_SEE_CHUNKS MCXT_CHECKING
/** The size of a nofree slot's header. */
#define MCXT_NOFREE_HEADER_SIZE (MCXT_CHECKING ? MCXT_HEADER_SIZE : 0)
/** Whether a context lies apart from its keeper, so that the keeper can go into quarantine. */
#define MCXT_HOOKS_SEPARATE_HOME MCXT_CHECKING

/** Before an over-aligned chunk: the distance back to its slot, then a REDIRECT header. */
#define MCXT_REDIRECT_SIZE (2 * MCXT_HEADER_SIZE)

/** The slot that a chunk needs, at an effective alignment. */
static inline size_t mcxt_slot_size(size_t size, size_t alignment) {
    size_t plain = MCXT_RED_ZONE_BEFORE + MCXT_ROUND8(size) + MCXT_RED_ZONE_AFTER;
    if (alignment <= 8)
        return plain;
    /* An empty chunk must still lie inside its slot, or it would share the next one's address. */
    return mcxt_max(plain, 8) + MCXT_RED_ZONE_BEFORE + MCXT_REDIRECT_SIZE + alignment - 8;
}

/** Where the chunk lies in such a slot. */
static inline char *mcxt_chunk_in_slot(char *slot, size_t alignment) {
    if (alignment <= 8)
        return slot + MCXT_RED_ZONE_BEFORE;
    return mcxt_align_up(slot + 2 * MCXT_RED_ZONE_BEFORE + MCXT_REDIRECT_SIZE, alignment);
}

/** A chunk whose headers have been verified. */
typedef struct mcxt_chunk {
    char *pointer;
    char *slot;
    mcxt_tag tag; /* the slot's */
    mcxt_block *block;
} mcxt_chunk;

/** What a request asked for. Slack is extra room after the chunk that the hooks watch. */
typedef struct mcxt_request {
    size_t size;
    size_t alignment;
    size_t slack;
    const void *caller;
} mcxt_request;

/* The events. */

MCXT_HOOK(void mcxt_hook_context_created(MemoryContext context), (void)context)
/** The context's inline paths have been chosen. The hooks take them over; the caller closes them.
 */
MCXT_HOOK(void mcxt_hook_paths_chosen(MemoryContext context), (void)context)
/** Names the code that asks for the resets and deletes that follow, for the tool's stacks. */
MCXT_HOOK(void mcxt_hook_reset_requested(const void *caller), (void)caller)
/** Comes before the blocks are released or rewound, for a delete too. */
MCXT_HOOK(void mcxt_hook_context_reset(MemoryContext context, bool deleting), (void)context,
          (void)deleting)
/** Comes after that, and before the context's home block is released. */
MCXT_HOOK(void mcxt_hook_context_deleted(MemoryContext context), (void)context)

/** The block's start is set. What lies before it is the library's, and is not yet written. */
MCXT_HOOK(void mcxt_hook_block_acquired(mcxt_source *source, mcxt_block *block, bool holds_context),
          (void)source, (void)block, (void)holds_context)
/** Gives the block to its source, now or later. */
MCXT_HOOK(void mcxt_hook_block_released(MemoryContext context, mcxt_block *block),
          mcxt_source_give(context->source, block))
/** The context keeps the block, and will carve it again from its start. */
MCXT_HOOK(void mcxt_hook_block_rewound(mcxt_block *block), (void)block)

MCXT_HOOK(void mcxt_hook_chunk_allocated(char *slot, const mcxt_request *request), (void)slot,
          (void)request)
/** Returns false if the chunk must move to get this size. */
MCXT_HOOK(bool mcxt_hook_chunk_resized(const mcxt_chunk *chunk, size_t size), (void)chunk,
          (void)size;
          return true)
/** Returns true if the slot went into quarantine; if not, the caller frees it. */
MCXT_HOOK(bool mcxt_hook_chunk_freed(const mcxt_chunk *chunk, const void *caller), (void)chunk,
          (void)caller;
          return false)

/* The quarantine. */

/** Whether a released block of this size would be held back. */
MCXT_HOOK(bool mcxt_hook_would_hold_block(size_t size), (void)size; return false)
/** Gives a source all its held blocks. Returns true if there were any. */
MCXT_HOOK(bool mcxt_hook_drain_blocks(mcxt_source *source), (void)source; return false)
/** Verifies the slot that a context has held longest, and returns it for the caller to free. */
MCXT_HOOK(char *mcxt_hook_take_oldest_slot(MemoryContext context), (void)context; return NULL)
/** Whether the pointer was a chunk too large to hold back, whose memory may now be unmapped. */
MCXT_HOOK(bool mcxt_hook_was_given_back(const void *pointer), (void)pointer; return false)

#if MCXT_CHECKING
#define MCXT_IF_CHECKING(value, otherwise) (value)
#else
#define MCXT_IF_CHECKING(value, otherwise) ((void)context, (otherwise))
#endif

static inline mcxt_freed mcxt_hook_quarantined(MemoryContext context) {
    return MCXT_IF_CHECKING(context->debug.quarantined, (mcxt_freed){0});
}

/**
 * Whether there is a slot whose time is up, or that fits in wanted bytes. A full quarantine stays
 * full, so that what it excuses does not come and go.
 */
static inline bool mcxt_hook_slot_is_due(MemoryContext context, size_t wanted) {
    (void)wanted;
    return MCXT_IF_CHECKING(context->debug.oldest_freed != NULL &&
                                (context->debug.oldest_space <= wanted ||
                                 context->debug.quarantined.bytes - context->debug.oldest_space >=
                                     mcxt_slot_quarantine_bound()),
                            false);
}

/** The quarantined bytes that must not count against the context. */
static inline size_t mcxt_hook_excused_bytes(MemoryContext context) {
    return MCXT_IF_CHECKING(
        mcxt_min(context->debug.quarantined.bytes, mcxt_slot_quarantine_bound()), 0);
}

/* Questions. */

/** Whether the pointer is the slot's chunk, and is live. Damage around it is fatal. */
MCXT_HOOK(bool mcxt_hook_verify_chunk(const mcxt_block *block, char *slot, const char *pointer),
          (void)block, (void)slot, (void)pointer;
          return true)
/** The size and alignment that a chunk was asked for with. Release does not know them. */
MCXT_HOOK(mcxt_request mcxt_hook_recall_request(const mcxt_chunk *chunk), (void)chunk;
          return (mcxt_request){0})
/** The slack to ask for when a chunk moves to change its size. */
MCXT_HOOK(size_t mcxt_hook_slack_for_move(size_t old_size, size_t size), (void)old_size, (void)size;
          return 0)
/** Verifies every chunk of the context; or all the blocks held back from a source. */
MCXT_HOOK(void mcxt_hook_check_context(MemoryContext context), (void)context)
MCXT_HOOK(void mcxt_hook_check_source(mcxt_source *source), (void)source)
/** The path that a deleted context had, or NULL if it is unknown. */
MCXT_HOOK(const char *mcxt_hook_path_of_deleted(MemoryContext context), (void)context; return NULL)

/** What is known about a pointer that is not a live, freeable chunk. */
typedef struct mcxt_finding {
    enum {
        MCXT_FOUND_NOTHING,
        MCXT_FOUND_FREED,
        MCXT_FOUND_RESET,
        MCXT_FOUND_DELETED,
        MCXT_FOUND_NOFREE,
        MCXT_FOUND_BUMP,
        MCXT_FOUND_INTERIOR
    } what;
    const char *chunk; /* NULL if it and its size are unknown */
    size_t size;
    bool has_path;
    mcxt_path path;
    const void *origin; /* the code that allocated it, or NULL */
    uint64_t note;      /* for the tool */
    uint64_t reset_event;
} mcxt_finding;

/** Looks an address up in a live block or, if that is NULL, in a source's quarantine. */
MCXT_HOOK(bool mcxt_hook_identify(const char *address, const mcxt_block *block, mcxt_source *source,
                                  mcxt_finding *finding),
          (void)address, (void)block, (void)source, (void)finding;
          return false)
/** Has the tool print the stacks of an mcxt_finding's chunk. */
MCXT_HOOK(void mcxt_hook_explain(const void *finding), (void)finding)

/** Calls visit for each live chunk of one context. Returns false in release, which can't. */
typedef void (*mcxt_chunk_visitor)(void *arg, const char *chunk, size_t size, const void *caller);
MCXT_HOOK(bool mcxt_hook_for_each_chunk(MemoryContext context, mcxt_chunk_visitor visit, void *arg),
          (void)context, (void)visit, (void)arg;
          return false)

#endif
