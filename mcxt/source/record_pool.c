#include "mcxt/source/record_pool.h"

#include "mcxt/os/pages.h"

void *mcxt_pool_take(mcxt_record_pool *pool) {
    void *record = pool->returned;
    if (record != NULL) {
        memcpy(&pool->returned, record, sizeof pool->returned);
        return record;
    }
    if (pool->unused_size < pool->record_size) {
        void *pages = mcxt_os_map(MCXT_LARGEST_PAGE);
        if (pages == NULL)
            return NULL;
        mcxt_pool_supply(pool, pages, MCXT_LARGEST_PAGE);
    }
    record = pool->unused;
    pool->unused += pool->record_size;
    pool->unused_size -= pool->record_size;
    return record;
}
