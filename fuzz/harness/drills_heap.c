/* Drills of how much memory is held, and of when it goes back. */
#include <stdlib.h>

#include "fuzz/harness/drills.h"

enum { KB = 1 << 10, MB = 1 << 20 };

static void *hoarded[1 << 16];

/* Returns how many chunks it took. */
static size_t hoard_bytes(MemoryContext context, size_t bytes, size_t size) {
    size_t count = bytes / size;
    for (size_t at = 0; at < count; at++)
        hoarded[at] = memset(MemoryContextAlloc(context, size), 0xee, size);
    return count;
}

static void free_hoard(size_t count, size_t kept_one_in) {
    for (size_t at = 0; at < count; at++) {
        if (kept_one_in == 0 || at % kept_one_in != 0)
            pfree(hoarded[at]);
    }
}

static size_t cached_now(void) { return MemoryContextProcessTotals().cached; }

/* Any call that takes or gives memory, a second or two later, empties the cache. */
static void decay_by_any_call(MemoryContext context) {
    MemoryContext other = AllocSetContextCreate(NULL, "other", ALLOCSET_SMALL_SIZES);
    char *chunk = MemoryContextAlloc(other, 100 * KB);
    MemoryContextSetIdentifier(context, MemoryContextStrdup(context, "so that a reset has work"));
    pfree(MemoryContextAlloc(other, 3 * MB));
    machine_wait(3000);
    unsigned call = drill_choose(4);
    if (call == 0)
        MemoryContextReset(context);
    else if (call == 1)
        MemoryContextDeleteChildren(context);
    else if (call == 2)
        MemoryContextAlloc(other, 100 * KB);
    else
        result = repalloc(chunk, 200 * KB);
    REQUIRE(cached_now() < 256 * KB);
}

/* Cached pieces that are too small to serve go, as the heap grows past them. */
static void grow_past_cache(MemoryContext context) {
    size_t count = hoard_bytes(context, 12 * MB, 100 * KB);
    for (size_t at = 0; at < count; at += 2)
        pfree(hoarded[at]);
    size_t before = cached_now();
    MemoryContextAlloc(context, 2 * MB);
    REQUIRE(before > 4 * MB && cached_now() < before - MB / 2);
}

static void remap_and_unload(MemoryContext context) {
    char *chunk = MemoryContextAlloc(context, 2 * MB + drill.size);
    MemoryContextAlloc(context, 2 * MB);
    unsigned trouble = drill_choose(3);
    if (trouble == 1)
        machine.address_limit = machine.mapped + 2 * MB;
    char *grown = repalloc_extended(chunk, 8 * MB, MCXT_ALLOC_NO_OOM);
    REQUIRE((grown == NULL) == (trouble == 1));
    REQUIRE(grown == NULL || grown == chunk || GetPointerContext(chunk) == NULL);
    machine_fail(UNMAPS, trouble == 2, true);
    pfree(drill.size % 2 ? grown : NULL);
    MemoryContextTrimCache();
    REQUIRE(machine_unload() == 0);
}

void drill_giving_back(void) {
    if (debug_variant())
        return;
    drill.kind = MCXT_KIND_ALLOCSET;
    size_t size = 100 + drill.size % 900;
    MemoryContext context = drill_context(NULL, "giver");
    unsigned how = drill_choose(5);
    if (how == 0) {
        free_hoard(hoard_bytes(context, 4 * MB, size), 128 * KB / size);
        MemoryContextTrim(context);
        MemoryContextTrimCache();
        REQUIRE(machine_resident() < MB);
        /* The address map's own pages go too. */
        free_hoard(hoard_bytes(context, 16 * MB, 8 * KB), 0);
        MemoryContextDelete(context);
        MemoryContextTrimCache();
        REQUIRE(machine_resident() < 256 * KB);
    } else if (how == 1) {
        /* Most of the first mapping is free, but too little to be unmapped unasked. */
        machine.address_limit = machine.mapped + 1500 * KB;
        REQUIRE(MemoryContextMalloc(context, 2500 * KB) != NULL);
    } else {
        (how == 2 ? decay_by_any_call : how == 3 ? grow_past_cache : remap_and_unload)(context);
    }
}

/* Memory that went back to the system, in whole pages or not, reads as zeros when it returns. */
void drill_zeroes(void) {
    MemoryContextSetQuarantine(0);
    MemoryContext context = AllocSetContextCreate(NULL, "zeroes", ALLOCSET_SMALL_SIZES);
    size_t size = 9 * KB + 8 * drill.size;
    size_t count = hoard_bytes(context, 20 * size, size);
    machine_fail(DISCARDS, drill_choose(2), true);
    free_hoard(count, 2 + drill_choose(3));
    MemoryContextTrimCache();
    for (size_t at = 0; at < count; at++)
        REQUIRE(is_zero(MemoryContextAllocZero(context, size), size));
}

static void *use_heap_in_thread(void *unused) {
    pfree(palloc(100 * KB));
    return unused;
}

static void run_cycle(unsigned cycle, MemoryContext context) {
    static _Alignas(16) char buffer[32 * KB];
    static char name[16];
    if (cycle == 0) {
        void *first = MemoryContextAlloc(context, 100 * KB);
        pfree(MemoryContextAlloc(context, 60 * KB));
        pfree(first);
    } else if (cycle == 1) {
        MemoryContextOptions lent = {.buffer = buffer, .buffer_size = sizeof buffer};
        MemoryContext guest = MemoryContextCreateExtended(NULL, "guest", &lent);
        /* The next takes the buffer over, whether or not this one is deleted. */
        if (drill.size % 2)
            MemoryContextDelete(guest);
    } else if (cycle == 6) {
        MemoryContextDelete(
            MemoryContextCreateWithFirstBlock(NULL, "lodger", NULL, buffer, sizeof buffer));
    } else if (cycle == 2) {
        static unsigned serial;
        (void)snprintf(name, sizeof name, "%u", serial++);
        MemoryContext parent = AllocSetContextCreate(context, "parent", ALLOCSET_SMALL_SIZES);
        MemoryContext child = AllocSetContextCreate(context, name, ALLOCSET_SMALL_SIZES);
        MemoryContextAlloc(child, 8);
        MemoryContextSetParent(child, parent);
        MemoryContextDelete(parent);
    } else if (cycle == 3) {
        REQUIRE(MemoryContextProfileWrite(context, report_file(SIZE_MAX)));
        MemoryContextSitesWrite(context, report_file(SIZE_MAX));
    } else if (cycle == 4) {
        pfree(repalloc(MemoryContextAlloc(context, 2 * MB), 4 * MB));
        MemoryContextTrimCache();
    } else {
        drill_in_thread(use_heap_in_thread, NULL);
    }
}

/* The library's own records serve again, so work that repeats maps nothing more. */
void drill_steady_state(void) {
    static const size_t turns[] = {3000, 3000, 2000, 4, 4, 1200, 3000};
    unsigned cycle = drill_choose(7);
    /* The debug variants fill large chunks, which is slow. */
    if (debug_variant() && (cycle == 0 || cycle == 4 || cycle == 5))
        return;
    MemoryContextSetQuarantine(0);
    MemoryContextSetProfileRate(cycle == 2 || cycle == 3);
    MemoryContext context = AllocSetContextCreate(NULL, "steady", ALLOCSET_SMALL_SIZES);
    MemoryContextAlloc(context, 8);
    for (size_t turn = 0; turn < turns[cycle] / 8 + 2; turn++)
        run_cycle(cycle, context);
    size_t mapped = machine.mapped;
    for (size_t turn = 0; turn < turns[cycle]; turn++)
        run_cycle(cycle, context);
    REQUIRE(machine.mapped <= mapped);
}

static void *resize_askew(void *unused, void *block, size_t old_size, size_t size) {
    (void)unused, (void)old_size, (void)size;
    return (char *)block + 8;
}

static size_t largest_chunk_in(MemoryContext context) {
    size_t size = 0;
    for (size_t step = 64 * KB; step != 0; step /= 2) {
        void *chunk = MemoryContextMalloc(context, size + step);
        size += chunk != NULL ? step : 0;
        pfree(chunk);
    }
    return size;
}

/* A buffer is used to its last byte and no further, and is the program's again after a delete. */
void drill_buffers(void) {
    MemoryContextSetQuarantine(0);
    char *memory = memset(aligned_alloc(16, 128 * KB), 0x5a, 128 * KB);
    char *buffer = memory + drill_choose(16);
    for (size_t size = 1; size < 200; size++) {
        REQUIRE(!MemoryContextTryCreate(
            NULL, "tiny", &(MemoryContextOptions){.buffer = buffer, .buffer_size = size}));
        REQUIRE(memcmp(buffer + size, buffer + size + 1, 100) == 0);
    }
    size_t size = 100 * KB + drill.size;
    MemoryContext context = MemoryContextCreateExtended(
        NULL, "lodger", &(MemoryContextOptions){.buffer = buffer, .buffer_size = size});
    size_t largest = largest_chunk_in(context);
    size_t count = hoard_bytes(context, 80 * KB, 10 * KB);
    for (size_t at = 0; at < count; at++)
        pfree(hoarded[at * (1 + 2 * (drill.size % 4)) % count]);
    REQUIRE(largest_chunk_in(context) == largest);
    /* In a debug variant the chunk would have to move. */
    char *array = MemoryContextAlloc(context, debug_variant() ? largest : 10 * KB);
    memset(repalloc(array, largest), 1, largest);
    REQUIRE(memcmp(buffer + size, buffer + size + 1, 100) == 0 && buffer[size] == 0x5a);
    MemoryContextDelete(context);

    context = MemoryContextCreateWithFirstBlock(NULL, "lodger", NULL, buffer, 8 * KB);
    char *chunk = MemoryContextAlloc(context, 100);
    pfree(MemoryContextAlloc(context, 100));
    MemoryContextDelete(context);
    REQUIRE(GetPointerContext(chunk) == NULL);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "in no context", pfree(chunk));

    MemoryBlockSource askew = plain_source;
    askew.resize = resize_askew;
    source_restart();
    context = MemoryContextCreateExtended(NULL, "askew", &(MemoryContextOptions){.source = &askew});
    if (!debug_variant())
        REFUSED(FATAL_ERROR, "not aligned",
                result = repalloc(MemoryContextAlloc(context, 20 * KB), 90 * KB));
}

/* What was freed serves again, so a context that holds no more than before grows by little. */
void drill_reuse(void) {
    if (debug_variant())
        return;
    DRILL_AVOID(BUMPS);
    drill.size = 32 + drill.size % 500;
    MemoryContext context = drill_context(NULL, "reused");
    char *first = MemoryContextAlloc(context, drill.size);
    char *second = MemoryContextAlloc(context, drill.size);
    pfree(first), pfree(second);
    if (drill.kind == MCXT_KIND_GENERATION) {
        REQUIRE(MemoryContextAlloc(context, drill.size) == first);
        REFUSED(MCXT_ERROR_INVALID_POINTER, "by pfree or by a reset", pfree(second));
        return;
    }
    size_t count = hoard_bytes(context, 2 * MB, drill.size);
    size_t held = MemoryContextMemAllocated(context, false);
    size_t kept_one_in = drill_choose(2) ? 0 : 20;
    free_hoard(count, kept_one_in);
    REQUIRE(kept_one_in != 0 || MemoryContextMemAllocated(context, false) < held / 2);
    hoard_bytes(context, 3 * MB / 2, drill.kind == MCXT_KIND_SLAB ? drill.size : 2 * drill.size);
    REQUIRE(MemoryContextMemAllocated(context, false) <= held + held / 8);
}

static void *leave_chunks(void *context) {
    free_hoard(hoard_bytes(context, 2 * drill.size, drill.size), drill.how % 2 ? 2 : 0);
    return NULL;
}

static void *allocate_after_release(void *context) {
    pfree(MemoryContextAlloc(context, drill.size));
    MemoryContextReleaseThread();
    char *chunk = MemoryContextAlloc(context, drill.size);
    REQUIRE(GetMemoryChunkContext(chunk) == context);
    return hoarded[0] = chunk;
}

/* A thread leaves no lane behind once its chunks are freed, and a setting reaches every lane. */
void drill_lanes(void) {
    MemoryContextSetQuarantine(0);
    MemoryContext context = ConcurrentContextCreate(NULL, "shared", ALLOCSET_DEFAULT_SIZES);
    size_t empty = MemoryContextMemAllocated(context, false);
    drill_in_thread(leave_chunks, context);
    if (drill.how % 2)
        pfree(hoarded[0]);
    REQUIRE(MemoryContextMemAllocated(context, false) == empty ||
            (debug_variant() && drill.how % 2));
    drill_in_thread(allocate_after_release, context);
    MemoryContextCheck(context);
    pfree(hoarded[0]);

    pfree(MemoryContextAlloc(context, drill.size));
    MemoryContextSetNoFree(context, true);
    MemoryContextAlloc(context, drill.size);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "pfree", pfree(MemoryContextAlloc(context, drill.size)));
}

/* An address is in a context for just as long as the memory is that context's. */
void drill_foreign_memory(void) {
    DRILL_AVOID(SLABS | BUMPS | CONCURRENTS);
    MemoryContextSetQuarantine(0);
    raise_and_catch(EARLIER_ERROR);
    MemoryContext host = drill_context(NULL, "host");
    size_t size = 3 * MB + 4 * KB * (drill.size % 8);
    char *buffer = MemoryContextAlloc(host, size);
    MemoryContextOptions lent = {.kind = drill.kind, .buffer = buffer + MB, .buffer_size = 64 * KB};
    char *chunk =
        MemoryContextAlloc(MemoryContextCreateExtended(NULL, "dropped", &lent), drill.size);
    pfree(MemoryContextAlloc(GetPointerContext(chunk), drill.size));
    /* The guest is dropped, and its buffer's pages go to the system or move. */
    if (drill_choose(2) || debug_variant()) {
        pfree(buffer);
    } else {
        MemoryContextAlloc(host, 3 * MB);
        REQUIRE(repalloc(buffer, 16 * MB) != buffer);
    }
    MemoryContextTrimCache();
    REQUIRE(GetPointerContext(chunk) == NULL);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "in no context", pfree(chunk));

    /* A large chunk that shrinks gives up its end. */
    chunk = MemoryContextAlloc(host, 200 * KB);
    char *shrunk = repalloc(chunk, 20 * KB);
    for (volatile size_t offset = 24 * KB; offset < 200 * KB && shrunk == chunk && !debug_variant();
         offset += KB)
        REFUSED(MCXT_ERROR_INVALID_POINTER, "in no context", pfree(chunk + offset));
}

/* A large chunk keeps its bytes and its alignment as it grows, however the heap finds the room. */
void drill_large_chunks(void) {
    MemoryContextSetQuarantine(0);
    MemoryContext context = AllocSetContextCreate(NULL, "large", ALLOCSET_SMALL_SIZES);
    size_t alignment = drill_choose(2) ? 64 * KB : 64;
    size_t size = MB - 64 + drill_choose(2) * 64 * KB;
    char *chunk = MemoryContextAllocAligned(context, size, alignment, 0);
    fill(chunk, size, 0);
    MemoryContextAlloc(context, MB);
    if (drill_choose(2))
        pfree(memset(MemoryContextAlloc(context, 4 * MB), 0xee, 4 * MB));
    chunk = repalloc(chunk, 2 * MB + drill.size);
    REQUIRE(holds(chunk, size, size, 0) && (uintptr_t)chunk % alignment == 0);

    /* A debug variant keeps a size from here on apart from the chunk's record. */
    size_t huge = 16 * MB - 2 + drill.size % 3;
    REQUIRE(GetMemoryChunkUsableSize(MemoryContextAlloc(context, huge)) == huge);

    machine_fail(DISCARDS, drill_choose(2), true);
    pfree(memset(MemoryContextAlloc(context, 4 * MB), 0xee, 4 * MB));
    REQUIRE(is_zero(MemoryContextAllocZero(context, 4 * MB), 4 * MB));
}
