/* What the debug watcher and the tools keep in blocks, contexts and sources. Only they read it. */
#ifndef MCXT_LAYOUT_DEBUG_STATE_H
#define MCXT_LAYOUT_DEBUG_STATE_H

#include "mcxt/layout/path.h"

/** Declares a structure's member `debug`, in the variants that have one. */
#if MCXT_CHECKING
#define MCXT_DEBUG_STATE(type) type debug;
#else
#define MCXT_DEBUG_STATE(type)
#endif

/** What ended the chunks that were live when a block was released. */
typedef enum mcxt_fate { MCXT_BY_RESET, MCXT_BY_DELETE, MCXT_BY_FREE } mcxt_fate;

typedef struct mcxt_block_debug {
    uint64_t *chunk_starts; /* a bitmap of the chunks that have records; NULL in a large block */
    char *lone_chunk;       /* in a large block */
    size_t huge_size;       /* the size of a chunk too large for its record */
    size_t header_size;     /* the part that is never hidden from the program */
    size_t carved_size;     /* from start: at least this much has held chunks */
    size_t returned_chunks; /* see debug/returned.h */
    char *sealed;           /* from here, for sealed_size bytes, all chunks are dead and filled */
    size_t sealed_size;
    uint64_t checksum;    /* of those bytes */
    uint64_t owner;       /* the context's serial number, which outlives it */
    uint64_t serial;      /* the place in the quarantine */
    uint64_t reset_event; /* the tool's record of the reset or delete that released the block */
    bool holds_context;
    bool is_released;
    bool is_reused;    /* chunks that no longer have records may have lain in its memory */
    bool is_leak_root; /* the tool was told to search it for pointers */
    mcxt_fate fate;
    mcxt_path path; /* set at release */
} mcxt_block_debug;

typedef struct mcxt_context_debug {
    size_t class_limit; /* the largest slots that the kind's inline path would serve */
    size_t nofree_limit;
    char *oldest_freed; /* the quarantine of chunks */
    char *newest_freed;
    size_t quarantined_chunks;
    size_t quarantined_bytes;
    size_t claimed_bytes; /* of the room that all such quarantines share */
    size_t live_chunks;
    size_t live_bytes;
    uint64_t site; /* that created it; see mcxt_tool_site */
    uint64_t serial;
    uint64_t first_release; /* the serial number of its first block in quarantine, or 0 */
    uint64_t last_release;
    uint64_t reset_event;
    bool deleting;
    _Atomic(const void *) thread_inside; /* see debug/threads.h */
    void *tool;
    const struct mcxt_block *own_block; /* so that a leak search finds it */
} mcxt_context_debug;

/** A source's quarantine: released blocks that are held back from it, oldest first. */
typedef struct mcxt_source_debug {
    struct mcxt_block *oldest;
    struct mcxt_block *newest;
    size_t bytes;
    uint64_t last_serial;
    uint64_t rechecked_serial; /* blocks up to this one were verified by a later reset */
} mcxt_source_debug;

#endif
