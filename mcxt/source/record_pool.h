/*
 * A pool of small records of one size, for bookkeeping that must lie outside the memory that it
 * describes. Its pages are never given back. The caller does the locking.
 */
#ifndef MCXT_SOURCE_RECORD_POOL_H
#define MCXT_SOURCE_RECORD_POOL_H

#include "mcxt/base/arithmetic.h"

typedef struct mcxt_record_pool {
    size_t record_size;
    void *returned; /* a list through each record's first word */
    char *unused;
    size_t unused_size;
} mcxt_record_pool;

/** Returns a record, or NULL if the system refuses memory. */
void *mcxt_pool_take(mcxt_record_pool *pool);

static inline void mcxt_pool_give(mcxt_record_pool *pool, void *record) {
    memcpy(record, &pool->returned, sizeof pool->returned);
    pool->returned = record;
}

/** Gives an empty pool some memory for good. */
static inline void mcxt_pool_supply(mcxt_record_pool *pool, void *memory, size_t size) {
    pool->unused = memory;
    pool->unused_size = size;
}

#endif
