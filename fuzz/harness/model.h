/*
 * The reference model: what the public headers promise about contexts and chunks, in plain arrays.
 * It never calls the library. Contexts, chunks and hooks are known by their slots in stage.h.
 */
#ifndef FUZZ_MODEL_H
#define FUZZ_MODEL_H

#include "fuzz/harness/crowd.h"

typedef enum Supply { FROM_MALLOC, FROM_SOURCE, FROM_BUFFER, FROM_HEAP } Supply;

typedef struct ModelContext {
    bool live;
    bool reserved; /* for the child that a hook will create */
    MemoryContextKind kind;
    size_t parent;
    size_t linked_at; /* among siblings, the later goes first */
    size_t name;
    size_t chunk_size;
    size_t min_context_size;
    size_t init_block_size;
    size_t max_block_size;
    size_t widest_alignment; /* of the requests since its last reset that share a block */
    Supply supply;
    size_t supply_number; /* shared by the contexts that inherited one source or buffer */
    size_t buffer_size;
    /*
     * A guest's buffer may get another use at any time, which abandons the context. So a guest is
     * never current, has no callbacks, and has only guests of that buffer in its tree.
     */
    bool is_guest;
    uintptr_t guest_buffer;
    size_t host;        /* the chunk that the buffer is in, or CHUNK_SLOTS */
    size_t first_bytes; /* what it held when new; 0 until that is seen */
    size_t life;        /* changes at each reset, and no other context ever has the same */
    size_t born_at;
    size_t rewinds;
    size_t lent_bytes; /* of a first block that is not from its supply */
    bool nofree;
    bool used;           /* it has served a chunk since its last reset */
    bool pinned;         /* one of them can't be freed */
    bool has_free_space; /* some of it has been freed or skipped since its last reset */
    bool busy;           /* its callbacks are running */
    bool planned;        /* the plan of injected failure covers it */
    bool was_ever_planned;
    const char *label;
    bool owns_label;
    size_t limit;
    bool metered;
    size_t bytes; /* its subtree's, and their peak, after the last operation */
    size_t peak;
} ModelContext;

typedef enum ChunkState { CHUNK_UNUSED, CHUNK_LIVE, CHUNK_FREED, CHUNK_RESET } ChunkState;

typedef struct ModelChunk {
    ChunkState state;
    size_t context;
    size_t life; /* its context's */
    Supply supply;
    uintptr_t address;
    size_t size;
    size_t space;
    size_t alignment;
    size_t seed;
    bool freeable;
    bool was_resized;
    bool is_from_cursor;
    bool is_in_other_lane;
    bool is_lent;    /* as a buffer, so its contents are unknown */
    bool was_reused; /* it is dead, and a later chunk has had some of its memory */
} ModelChunk;

typedef struct ModelHook {
    size_t registered_at; /* 0 unless it waits to run */
    size_t context;
    Action action;
} ModelHook;

typedef struct ModelCursor {
    size_t context;
    size_t life;
    size_t born_at;
    size_t rewinds;
} ModelCursor;

typedef struct ModelMark {
    size_t context; /* NO_CONTEXT if there is none, or if it may or may not be valid */
    size_t life;    /* 0 once a rewind has made it stale */
    size_t set_at;
} ModelMark;

enum { MAX_SCOPES = 4, MAX_FRAMES = MAX_SCOPES + 1 + HOOK_SLOTS };

typedef struct Model {
    ModelContext contexts[CONTEXT_SLOTS];
    ModelChunk chunks[CHUNK_SLOTS];
    size_t chunk_count;              /* the slots above this are unused */
    size_t live_chunks[CHUNK_SLOTS]; /* oldest first */
    size_t live_count;
    size_t freed_space; /* of all the chunks that were ever freed one by one */
    ModelHook hooks[HOOK_SLOTS];
    size_t hook_count;
    size_t hooks_run;
    ModelCursor cursors[CURSOR_SLOTS];
    ModelMark marks[MARK_SLOTS];
    bool has_unlisted_chunks;           /* a callback or a mark has allocated one */
    size_t crowd_contexts[CROWD_SLOTS]; /* NO_CONTEXT once the members are dead */
    Supply default_supply;
    bool has_abandoned; /* a context, without deleting it */
    size_t current;
    size_t frames[MAX_FRAMES]; /* the context that each open PG_TRY restores */
    size_t frame_count;
    size_t until_failure;
    bool keeps_failing;
    size_t injected;
    size_t clock;
} Model;

extern Model model;

#define FOR_LIVE_CONTEXTS(slot)                                                                    \
    for (size_t slot = TOP; (slot) < CONTEXT_SLOTS; (slot)++)                                      \
        if (model.contexts[slot].live)

/* Operands choose among what exists. 0 is the current context, or the newest chunk. */
size_t model_pick_context(unsigned operand);
/* These return CHUNK_SLOTS, or NO_CONTEXT, if there is none. */
size_t model_pick_chunk(unsigned operand);
size_t model_vacant_chunk(void);
size_t model_vacant_context(void);

/* Whether a context is root or one of its descendants. */
bool model_is_within(size_t context, size_t root);
/* The child that a walk visits first, or NO_CONTEXT. */
size_t model_first_child(size_t parent);
size_t model_next_sibling(size_t child);
bool model_holds_chunks(size_t context);

typedef struct Holdings {
    size_t chunks;
    size_t bytes;
    size_t space;
} Holdings;

/* The live chunks of a context, crowds included, and if asked those of its descendants. */
Holdings model_holdings(size_t context, bool recurses);
/* Whether a live chunk starts in a range. */
bool model_has_chunk_within(uintptr_t start, size_t size);

/* A new context, which inherits from its parent. The caller fills in the rest. */
ModelContext *model_create(size_t slot, size_t parent);

/* Adds a live chunk. Returns a live one that it overlaps, or CHUNK_SLOTS. */
size_t model_add_chunk(size_t slot, const ModelChunk *chunk);
void model_free_chunk(size_t slot);
/* Ends the chunks, marks and cursors that came after a valid mark. */
void model_rewind(const ModelMark *mark);
/* Finds the innermost live chunk whose bytes hold an address. An empty one holds its own. */
bool model_find_occupant(uintptr_t address, ModelChunk *found);

/* Follows any valid request, since even one that is refused may widen a Slab, or make a lane. */
void model_note_request(size_t slot, size_t alignment);
/* Follows a loop that made and freed chunks which the model did not see one by one. */
void model_note_unlisted_chunks(size_t context);
/* Abandons the guests, other than those in chunks, whose buffers reach into a range. */
void model_evict_guests(uintptr_t start, size_t size);

/* Counts an allocation against the plan of injected failure. Returns true if it must fail. */
bool model_failure_is_due(size_t context);

void model_enter_try(void);
/* Returns the error, having done what one does to the current context. */
int model_leave_try(int error);

/*
 * The tree's operations. Each follows the library's, checks which callbacks that ran and in what
 * order, and returns the error that it should have raised, or 0.
 */
int model_reset(size_t context);
int model_reset_only(size_t context);
int model_reset_children(size_t context);
int model_delete(size_t context);
int model_delete_children(size_t context);

/* The error that forbids a move whatever the limits are, or 0. */
int model_forbids_move(size_t context, size_t parent);
void model_move(size_t context, size_t parent);

#endif
