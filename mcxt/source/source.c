#include "mcxt/source/source.h"

#include <stdlib.h>

#include "mcxt/errors/errors.h"
#include "mcxt/source/cache.h"

/* No malloc can give more, and a sanitizer's would abort rather than return NULL. */
#if SIZE_MAX > UINT32_MAX
#define LARGEST_MALLOC ((size_t)1 << (MCXT_HAS_TOOL ? 39 : 56))
#else
#define LARGEST_MALLOC ((size_t)PTRDIFF_MAX)
#endif

#define MALLOC_IS_ALIGNED (_Alignof(max_align_t) >= MCXT_BLOCK_ALIGNMENT)
#define SOURCE_RECORD_SIZE mcxt_round_up(sizeof(mcxt_source), MCXT_BLOCK_ALIGNMENT)

static void *allocate_by_malloc(void *unused, size_t size) {
    (void)unused;
    if (size > LARGEST_MALLOC)
        return NULL;
    void *memory;
    do {
        memory = MALLOC_IS_ALIGNED ? malloc(size) : aligned_alloc(MCXT_BLOCK_ALIGNMENT, size);
    } while (memory == NULL && MemoryContextTrimCache() > 0);
    return memory;
}

static void *resize_by_realloc(void *unused, void *block, size_t old_size, size_t size) {
    (void)unused;
    (void)old_size;
    if (size > LARGEST_MALLOC)
        return NULL;
    void *memory;
    do {
        memory = realloc(block, size);
    } while (memory == NULL && MemoryContextTrimCache() > 0);
    return memory;
}

mcxt_source mcxt_malloc_source = {
    .supply = {.allocate = allocate_by_malloc,
               .resize = MALLOC_IS_ALIGNED ? resize_by_realloc : NULL},
#if MCXT_CHECKING
    .quarantine = {.lock = PTHREAD_MUTEX_INITIALIZER},
#endif
};

static void require_aligned(void *memory) {
    if ((uintptr_t)memory % MCXT_BLOCK_ALIGNMENT != 0)
        mcxt_fatal("a block source returned %p, which is not aligned to 16 bytes", memory);
}

/* Memory that a source hands out again may still hold headers, so each block gets a new key. */
static MCXT_THREAD_LOCAL uint32_t blocks_keyed;

static mcxt_block *stamp_fresh_block(void *memory, size_t size) {
    if (memory == NULL)
        return NULL;
    require_aligned(memory);
    mcxt_block *block = memory;
    block->size = size;
    /* A wide odd step keeps clear of the keys that the last few blocks counted through. */
    block->stamp = mcxt_stamp(block, ++blocks_keyed * UINT64_C(197) * MCXT_TAG_KEY_UNIT);
    return block;
}

mcxt_block *mcxt_source_take(mcxt_source *source, size_t size) {
    mcxt_block *block = source == &mcxt_malloc_source ? mcxt_cache_take(size) : NULL;
    if (block == NULL)
        return stamp_fresh_block(source->supply.allocate(source->supply.arg, size), size);
    if (MCXT_UNLIKELY(mcxt_key_is_last(block->stamp)))
        memset(block + 1, 0, size - sizeof *block);
    block->stamp = mcxt_stamp(block, block->stamp + MCXT_TAG_KEY_UNIT);
    return block;
}

void mcxt_source_give(mcxt_source *source, mcxt_block *block) {
    block->stamp &= MCXT_TAG_KEY_MASK;
    if (source == &mcxt_malloc_source)
        mcxt_cache_give(block);
    else
        source->supply.free(source->supply.arg, block, block->size);
}

mcxt_block *mcxt_source_resize(mcxt_source *source, mcxt_block *block, size_t size) {
    /* If the block moves, the copy that stays behind must not vouch for its chunk. */
    uint64_t stamp = block->stamp;
    block->stamp = 0;
    void *memory = source->supply.resize(source->supply.arg, block, block->size, size);
    if (memory == NULL)
        block->stamp = stamp;
    return stamp_fresh_block(memory, size);
}

mcxt_source *mcxt_source_create(const MemoryBlockSource *supply) {
    mcxt_source *source = supply->allocate(supply->arg, SOURCE_RECORD_SIZE);
    if (source == NULL)
        return NULL;
    require_aligned(source);
    mcxt_tool_header_created(source, sizeof *source);
    memset(source, 0, sizeof *source);
    source->supply = *supply;
    atomic_init(&source->users, 1);
#if MCXT_CHECKING
    pthread_mutex_init(&source->quarantine.lock, NULL);
#endif
    return source;
}

void mcxt_source_destroy(mcxt_source *source) {
    MemoryBlockSource supply = source->supply;
#if MCXT_CHECKING
    pthread_mutex_destroy(&source->quarantine.lock);
#endif
    mcxt_tool_header_destroyed(source);
    mcxt_tool_reveal(source, SOURCE_RECORD_SIZE);
    supply.free(supply.arg, source, SOURCE_RECORD_SIZE);
}
