/* Where blocks come from: malloc through the thread's cache, a user's functions, or a buffer. */
#ifndef MCXT_SOURCE_SOURCE_H
#define MCXT_SOURCE_SOURCE_H

#include <pthread.h>
#include <stdatomic.h>

#include "mcxt/base/header.h"

/** Released blocks that the debug hooks hold back from a source, oldest first. */
typedef struct mcxt_quarantine {
    pthread_mutex_t lock;
    mcxt_block *oldest;
    mcxt_block *newest;
    size_t bytes;
    uint64_t last_serial;
    uint64_t rechecked_serial; /* blocks up to this one were verified by a later reset */
} mcxt_quarantine;

typedef struct mcxt_source {
    MemoryBlockSource supply;
    atomic_size_t users;
#if MCXT_CHECKING
    mcxt_quarantine quarantine;
#endif
} mcxt_source;

extern MCXT_HIDDEN mcxt_source mcxt_malloc_source;

/** Makes a source with one user, in memory from the supply itself. NULL if that is refused. */
mcxt_source *mcxt_source_create(const MemoryBlockSource *supply);
/** Frees a source that has no block out. */
void mcxt_source_destroy(mcxt_source *source);

static inline void mcxt_source_add_user(mcxt_source *source) {
    if (source != &mcxt_malloc_source)
        atomic_fetch_add(&source->users, 1);
}

/** Returns true if that was the last user. */
static inline bool mcxt_source_drop_user(mcxt_source *source) {
    return source != &mcxt_malloc_source && atomic_fetch_sub(&source->users, 1) == 1;
}

/** Returns a block with its size and a fresh stamp set, or NULL. The size is a multiple of 16. */
mcxt_block *mcxt_source_take(mcxt_source *source, size_t size);

/** Takes a block back. No header in it is valid afterwards. */
void mcxt_source_give(mcxt_source *source, mcxt_block *block);

/** Resizes a block, which may move and gets a fresh stamp. Returns NULL and no change on failure.
 */
mcxt_block *mcxt_source_resize(mcxt_source *source, mcxt_block *block, size_t size);

static inline bool mcxt_source_can_resize(const mcxt_source *source) {
    return source->supply.resize != NULL;
}

/** Sets supply to one that carves up the buffer. Returns false if the buffer is too small. */
bool mcxt_buffer_supply(void *buffer, size_t size, MemoryBlockSource *supply);

#endif
