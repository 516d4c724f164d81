/* Memory at or above 2^48, which no test can map: the library must refuse it untouched. */
#include "mcxt/test/support.h"

#if UINTPTR_MAX > UINT32_MAX
#define LIMIT ((uintptr_t)1 << 48)

static const uintptr_t high_addresses[] = {LIMIT - 32 * KB, LIMIT, LIMIT << 4};

TEST(a_high_buffer_is_refused) {
    for (size_t i = 0; i < LENGTH(high_addresses); i++) {
        void *memory = (void *)high_addresses[i];
        MemoryContextOptions options = {.buffer = memory, .buffer_size = 64 * KB};
        ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, "reaches address 2^48",
                      MemoryContextCreateExtended(NULL, "high", &options));
        ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, "reaches address 2^48",
                      MemoryContextCreateWithFirstBlock(NULL, "high", NULL, memory, 64 * KB));
    }
}

static WatchedSource watched;
static bool gives_high;
static size_t high_blocks_out;

static void *allocate_high(void *arg, size_t size) {
    high_blocks_out += gives_high;
    return gives_high ? (void *)LIMIT : watched.source.allocate(arg, size);
}

static void free_high(void *arg, void *block, size_t size) {
    if (block == (void *)LIMIT)
        high_blocks_out--;
    else
        watched.source.free(arg, block, size);
}

KIND_TEST(a_high_block_goes_back_to_its_source, ALL_KINDS) {
    watch_source(&watched, false);
    MemoryBlockSource source = {allocate_high, free_high, NULL, &watched};
    MemoryContextOptions options = options_for(kind);
    options.source = &source;
    gives_high = true;
    ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, "at or above address 2^48",
                  MemoryContextCreateExtended(NULL, "high", &options));
    gives_high = false;
    MemoryContext context = MemoryContextCreateExtended(NULL, "low", &options);
    gives_high = true;
    ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, "at or above address 2^48", grow_to(context, MB));
    if (kind != MCXT_KIND_SLAB)
        ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, "2^48", MemoryContextAlloc(context, 4 * MB));
    gives_high = false;
    assert_usable(context);
    delete_watched(context, &watched);
    assert_int_equal(high_blocks_out, 0);
}
#endif
