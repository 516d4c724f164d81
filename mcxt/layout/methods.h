/*
 * The one interface between the public functions and whatever serves them.
 *
 * A kind fills in a table of methods. A watcher fills in only those that it cares about, and is put
 * in front of a context's kind by giving the context a table in which they replace the kind's. The
 * watcher then calls the methods behind it, as any caller would.
 *
 * Who checks what: the entry layer has checked every size, alignment and flag before a method sees
 * it. Only a pointer comes unchecked, since the method that owns it knows what a chunk looks like.
 * No method raises an error for lack of memory: it returns NULL, and the entry layer reports that.
 *
 * A kind needs to know little of the watchers. It must:
 *   - take and release its blocks through blocks/blocks.h;
 *   - expect requests to be enlarged and frees delayed, and report true sizes from find;
 *   - not assume that the context lies in its keeper, or that a reset leaves the same keeper;
 *   - open the inline path only where that does what alloc would, since a watcher may use it;
 *   - read and write headers and freelist links through layout/header.h, which tells the tools;
 *   - call before_overwrite, below.
 */
#ifndef MCXT_LAYOUT_METHODS_H
#define MCXT_LAYOUT_METHODS_H

#include "mcxt/layout/block.h"

/** Internal flag: an invalid size gives NULL too, as the malloc face needs. */
#define MCXT_ALLOC_QUIET 0x100
/** Internal flag: repalloc is moving a chunk that does not grow. */
#define MCXT_ALLOC_SHRINKING 0x200
/** Internal flag: repalloc is moving a chunk that grows by little, so spare room would pay. */
#define MCXT_ALLOC_CREEPING 0x400

/** A live chunk that can be freed. */
typedef struct mcxt_chunk {
    char *pointer;
    mcxt_block *block;
    size_t size;      /* as it was asked for */
    size_t alignment; /* the same */
    size_t space;     /* all the bytes that it takes */
} mcxt_chunk;

/** What is known about a pointer that is not such a chunk. */
typedef struct mcxt_finding {
    enum {
        MCXT_FOUND_NOTHING,
        MCXT_FOUND_FREED,
        MCXT_FOUND_RESET,
        MCXT_FOUND_REWOUND,
        MCXT_FOUND_DELETED,
        MCXT_FOUND_GONE,    /* freed or reset */
        MCXT_FOUND_UNKNOWN, /* it is in memory that another thread is using */
        MCXT_FOUND_RESET_OR_REWOUND,
        MCXT_FOUND_NOFREE,
        MCXT_FOUND_BUMP,
        MCXT_FOUND_INTERIOR,
        MCXT_FOUND_BETWEEN /* in a header, padding or a red zone */
    } what;
    bool has_path;
    mcxt_path path;
    /* Only a watcher knows the rest. */
    const char *chunk;
    size_t size;
    const void *origin; /* the code that allocated it, or NULL */
    uint64_t note;      /* for the tool */
    uint64_t reset_event;
    bool is_reused; /* an older chunk may have lain there */
    void (*print_stacks)(const void *finding);
} mcxt_finding;

/** Memory that was freed and is still in a context's blocks. */
typedef struct mcxt_freed {
    size_t chunks;
    size_t bytes;
    size_t lane_blocks; /* how many blocks its lanes have */
} mcxt_freed;

typedef void (*mcxt_chunk_visitor)(void *arg, const char *chunk, size_t size, const void *caller);

struct mcxt_position;
struct mcxt_source;

typedef struct mcxt_methods {
    /**
     * Returns a chunk, or NULL if memory is out. It acts on the flags ZERO and NOFREE, and aligns
     * a chunk of MCXT_BUFFER_SIZE or more to ALIGNOF_BUFFER. It puts a chunk where the inline path
     * would have.
     */
    void *(*alloc)(MemoryContext context, size_t size, size_t alignment, int flags);
    /**
     * Frees a chunk. The pointer is aligned and lies in the block, and the value is what
     * mcxt_value_before gives for it; the debug watcher needs none. If it is no live chunk, the
     * method changes nothing, and ends with mcxt_free_by_search.
     */
    void (*free)(void *pointer, mcxt_block *block, uint64_t value);
    /**
     * Resizes a chunk that find has described, if that needs no new one. Returns NULL, with no
     * change, if it had better move. A shrink that found no memory to move to must stay, and so
     * succeed. May be NULL if find never succeeds.
     */
    void *(*resize)(const mcxt_chunk *chunk, size_t size, bool must_stay);
    /**
     * Given the pointer and the block, fills in the rest. False if it is no live, freeable chunk.
     */
    bool (*find)(mcxt_chunk *chunk);
    /** Says what an address in a block is, when find has refused it. */
    void (*explain)(const char *address, const mcxt_block *block, mcxt_finding *finding);

    /** Sets up the method's own fields, for a new context and again after a reset. */
    void (*start)(MemoryContext context);
    /**
     * Opens the ranges of sizes, closed until now, in which the inline path does what alloc would.
     */
    void (*open_inline_path)(MemoryContext context);
    /** May be NULL. Comes before a reset or delete releases the context's blocks. */
    void (*before_reset)(MemoryContext context, bool deleting);
    /**
     * May be NULL; see layout/mark.h. Frees all that lies after a position. A watcher may first
     * move the position on, past memory that it holds back.
     */
    void (*rewind)(MemoryContext context, struct mcxt_position *position);
    /** Releases every block that holds no chunk. If thorough, also the free pages of the others. */
    void (*trim)(MemoryContext context, bool thorough);

    bool (*is_empty)(MemoryContext context);
    /** Counts freed memory. Damage that it meets is fatal. */
    mcxt_freed (*count_freed)(MemoryContext context);
    /** May be NULL. Looks for more damage, and if asked, in what was released to the source too. */
    void (*check)(MemoryContext context, bool with_source);
    /**
     * NULL unless a watcher records them. Visits the live chunks, with the code that asked for
     * each.
     */
    bool (*visit_chunks)(MemoryContext context, mcxt_chunk_visitor visit, void *arg);

    /* For a watcher that looks after whole blocks. A kind leaves these NULL. */

    /** The block's context and start are set, and nothing has been written from its start on. */
    void (*block_taken)(mcxt_block *block);
    /** Gives the block to the context's source, now or later. */
    void (*give_block)(MemoryContext context, mcxt_block *block);
    /** Gives a source every block that was kept from it. Returns true if there were any. */
    bool (*give_all_blocks)(struct mcxt_source *source);
    /**
     * If this is set, the kind must call it before it writes to free space or discards it, unless
     * it is writing a new chunk, a header or a freelist link.
     */
    void (*before_overwrite)(MemoryContext context, char *start, size_t size);

    /* What a kind says about itself. */

    /** May be NULL, for the usual rules. Records an error if the sizes do not suit the kind. */
    bool (*sizes_are_valid)(const char *name, const MemoryContextOptions *options);
    /**
     * NULL, unless the kind holds no chunks itself, and gives each thread a lane instead: a context
     * with these methods, which the program never sees. Watchers of chunks stand in front of those.
     */
    const struct mcxt_methods *lane_methods;
    const char *name;
    MemoryContextKind kind;
    uint16_t context_size;  /* of its context structure, which starts with MemoryContextData */
    uint8_t kind_part_size; /* in each block that is not large; a multiple of 8 */
    uint8_t bitmap_count;   /* how many bitmaps follow that part; a watcher's come last */
    bool has_keeper;        /* a first block that survives resets */
    bool can_free;
    bool is_lane;
    bool is_waiting;            /* a copy of the kind's own table; see watchers/waiting.c */
    bool empties_only_by_reset; /* once it has served a chunk that is not large */
    uint8_t watchers;           /* which are in this table */
} mcxt_methods;

/** The watchers, from the one nearest the kind outward. */
typedef enum mcxt_watcher {
    MCXT_WATCHER_DEBUG = 1,
    MCXT_WATCHER_FAILURE = 2,
    MCXT_WATCHER_SAMPLER = 4,
    MCXT_WATCHER_SETS = 8 /* not a watcher: how many combinations of them there are */
} mcxt_watcher;

/** The methods behind a watcher. A kind's tables lie in an array, indexed by their watchers. */
static inline const mcxt_methods *mcxt_methods_behind(const mcxt_methods *methods,
                                                      mcxt_watcher watcher) {
    return methods - (methods->watchers & ~(watcher - 1));
}

#endif
