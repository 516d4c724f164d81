#include "mcxt/source/cache.h"

#include <stdlib.h>

#include "mcxt/base/thread.h"
#include "mcxt/base/tool.h"

#define DEFAULT_CACHE_LIMIT ((size_t)16 * 1024 * 1024)

/* A bin for each power of two from 1 KB to 8 MB, and one for the last few of any other size. */
#define ODD_BIN 0
#define ODD_BIN_BLOCKS 8
#define BIN_COUNT 15

typedef struct cache_bin {
    mcxt_block *newest;
    size_t bytes;
} cache_bin;

typedef struct block_cache {
    size_t bytes;
    cache_bin bins[BIN_COUNT];
} block_cache;

static MCXT_THREAD_LOCAL block_cache *thread_cache;
static MCXT_THREAD_LOCAL size_t cache_limit = DEFAULT_CACHE_LIMIT;

static cache_bin *bin_for(block_cache *cache, size_t size) {
    if (!mcxt_is_power_of_two(size) || size < MCXT_MIN_BLOCK_SIZE || size > MCXT_MAX_BLOCK_SIZE)
        return &cache->bins[ODD_BIN];
    return &cache->bins[1 + __builtin_ctz((unsigned)(size / MCXT_MIN_BLOCK_SIZE))];
}

static mcxt_block *unlink_cached(block_cache *cache, cache_bin *bin, mcxt_block **link) {
    mcxt_block *block = *link;
    *link = block->next;
    bin->bytes -= block->size;
    cache->bytes -= block->size;
    mcxt_tool_reveal(block + 1, block->size - sizeof *block);
    return block;
}

/* Taking from the fullest bin keeps one burst of a size from locking all the others out. */
static MCXT_NOINLINE void shrink_cache(block_cache *cache, size_t bytes) {
    while (cache->bytes > bytes) {
        cache_bin *fullest = cache->bins;
        for (cache_bin *bin = cache->bins; bin < cache->bins + BIN_COUNT; bin++) {
            if (bin->bytes > fullest->bytes)
                fullest = bin;
        }
        free(unlink_cached(cache, fullest, &fullest->newest));
    }
}

static MCXT_NOINLINE void free_odd_blocks_after(block_cache *cache, int count) {
    cache_bin *bin = &cache->bins[ODD_BIN];
    mcxt_block **link = &bin->newest;
    for (int kept = 0; kept < count && *link != NULL; kept++)
        link = &(*link)->next;
    while (*link != NULL)
        free(unlink_cached(cache, bin, link));
}

static void destroy_cache(void) { MemoryContextTrimCache(); }

static MCXT_COLD block_cache *create_cache(void) {
    thread_cache = calloc(1, sizeof *thread_cache);
    mcxt_at_thread_exit(MCXT_EXIT_CACHE, destroy_cache);
    return thread_cache;
}

mcxt_block *mcxt_cache_take(size_t size) {
    block_cache *cache = thread_cache;
    if (cache == NULL)
        return NULL;
    cache_bin *bin = bin_for(cache, size);
    for (mcxt_block **link = &bin->newest; *link != NULL; link = &(*link)->next) {
        if ((*link)->size == size)
            return unlink_cached(cache, bin, link);
    }
    /* Odd sizes seldom hit. Now that malloc must serve, it may as well reuse them. */
    free_odd_blocks_after(cache, 0);
    return NULL;
}

void mcxt_cache_give(mcxt_block *block) {
    block_cache *cache = thread_cache;
    if (block->size > cache_limit || (cache == NULL && (cache = create_cache()) == NULL)) {
        free(block);
        return;
    }
    cache_bin *bin = bin_for(cache, block->size);
    block->next = bin->newest;
    bin->newest = block;
    bin->bytes += block->size;
    cache->bytes += block->size;
    mcxt_tool_hide(block + 1, block->size - sizeof *block);
    if (bin == &cache->bins[ODD_BIN])
        free_odd_blocks_after(cache, ODD_BIN_BLOCKS);
    if (cache->bytes > cache_limit)
        shrink_cache(cache, cache_limit);
}

size_t MemoryContextSetCacheLimit(size_t bytes) {
    size_t old = cache_limit;
    cache_limit = bytes;
    if (thread_cache != NULL)
        shrink_cache(thread_cache, bytes);
    return old;
}

size_t MemoryContextTrimCache(void) {
    block_cache *cache = thread_cache;
    if (cache == NULL)
        return 0;
    size_t bytes = cache->bytes;
    shrink_cache(cache, 0);
    thread_cache = NULL;
    free(cache);
    return bytes;
}
