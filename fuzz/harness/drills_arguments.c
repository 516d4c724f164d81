/* Drills of arguments at the edge of what a call takes. */
#include <pthread.h>
#include <stdlib.h>

#include "fuzz/harness/drills.h"

/* The last value that a call accepts, and the first that it refuses. */
void drill_edges(void) {
    size_t size = drill.size;
    REQUIRE(mcxt_mul_size(SIZE_MAX / size, size) == SIZE_MAX / size * size);
    if (size > 1)
        REFUSED(MCXT_ERROR_INVALID_SIZE, "overflows", mcxt_mul_size(SIZE_MAX / size + 1, size));
    size_t least_block = (size + 7) / 8 * 8 + 104;
    fill(MemoryContextAlloc(SlabContextCreate(NULL, "snug", least_block, size), size), size, 0);
    REFUSED(MCXT_ERROR_INVALID_ARGUMENT, "too small",
            SlabContextCreate(NULL, "tight", least_block - 1, size));
    palloc(size);
    REFUSED(MCXT_ERROR_INVALID_ARGUMENT, "flags", palloc_extended(size, 2 * MCXT_ALLOC_NOFREE));
    for (size_t length = 250; length < 262; length++)
        REQUIRE(strcmp(psprintf("%s", text_of(length, 0)), text_of(length, 0)) == 0);

    /* A path keeps its last 122 bytes. */
    for (volatile size_t length = 121; length < 125; length++) {
        MemoryContext context = BumpContextCreate(NULL, text_of(length, 0), ALLOCSET_SMALL_SIZES);
        ATTEMPT(pfree(MemoryContextAlloc(context, 8)));
        REQUIRE(length <= 122 ? said_as("\"%s\"", text_of(length, 0)) : said("\"...x"));
    }

    /* Any size that fits a class is served at it, and keeps its size. */
    DRILL_AVOID(SLABS | BUMPS);
    MemoryContextSwitchTo(MemoryContextCreateExtended(
        NULL, "roomy", &(MemoryContextOptions){.kind = drill.kind, .init_block_size = 1 << 18}));
    size_t edge = drill_choose(2) ? MCXT_BUFFER_SIZE : 1024;
    for (size_t from = edge - 9; from < edge + 2; from++) {
        char *chunk = repalloc(palloc(from - drill_choose(2) * size % from), from);
        fill(chunk, from, from);
        for (size_t to = from + 1; to < edge + 3; to++) {
            chunk = repalloc(chunk, to);
            REQUIRE(GetMemoryChunkUsableSize(chunk) == to && holds(chunk, from, from, from));
            REQUIRE(to < MCXT_BUFFER_SIZE || (uintptr_t)chunk % ALIGNOF_BUFFER == 0);
        }
    }
}

static bool fail_to_initialize(void *structure, size_t size, void *unused) {
    (void)structure, (void)size, (void)unused;
    return false;
}

/* A segment's calls leave the thread as they found it, and take the longest names that they may. */
void drill_segment_edges(void) {
    ShmemSegment shared = ShmemCreate(NULL, 4096, &(ShmemOptions){.mode = 0777});
    const char *name = text_of(MCXT_SHMEM_NAME_MAX, 0);
    REQUIRE(!ShmemSegmentTryInitStructWith(shared, name, drill.size, fail_to_initialize, NULL));
    ShmemSegmentAlloc(shared, ShmemSegmentFreeSpace(shared));
    REQUIRE(ShmemSegmentAllocNoError(shared, 0) == NULL);
    bool was_found;
    REQUIRE(ShmemSegmentInitStruct(shared, name, drill.size, &was_found) != NULL);
    ShmemDetach(shared);
    shared = ShmemCreate(NULL, 1 << 16, NULL);
    ShmemSegmentAlloc(shared, drill.size);
    REQUIRE((uintptr_t)ShmemSegmentAlloc(shared, MCXT_BUFFER_SIZE) % ALIGNOF_BUFFER == 0);
    REQUIRE(!ShmemTryCreate(NULL, 4096, &(ShmemOptions){.mode = 01000}) && said("mode"));
    REQUIRE(!ShmemTryAttach(text_of(256, 0), NULL) &&
            mcxt_error_code() == MCXT_ERROR_INVALID_ARGUMENT);
    REQUIRE(!ShmemTryAttach(text_of(255, 0), NULL) &&
            mcxt_error_code() != MCXT_ERROR_INVALID_ARGUMENT);
    ShmemTryRemove(text_of(255, 0), NULL);
    int state;
    REQUIRE(pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state) == 0 &&
            state == PTHREAD_CANCEL_ENABLE);
}

/* The quick ways to create a context check as much as the full one. */
static void create_with_odd_arguments(MemoryContext parent) {
    MemoryContext dead = drill_context(parent, "dead");
    MemoryContextDelete(dead);
    MemoryContextDelete(AllocSetContextCreate(parent, "idle", ALLOCSET_SMALL_SIZES));
    REFUSED(MCXT_ERROR_INVALID_ARGUMENT, "name",
            AllocSetContextCreate(parent, NULL, ALLOCSET_SMALL_SIZES));
    REFUSED(FATAL_ERROR, "deleted memory context",
            AllocSetContextCreate(dead, "orphan", ALLOCSET_SMALL_SIZES));
}

void drill_odd_arguments(void) {
    DRILL_AVOID(SLABS);
    MemoryContext context = drill_context(TopMemoryContext, "odd");
    create_with_odd_arguments(context);
    char *text = MemoryContextAllocZero(TopMemoryContext, drill.size + 1);
    REQUIRE(pg_memory_is_all_zeros(text, drill.size));
    text[drill_choose(2) * (drill.size - 1)] = 'x';
    REQUIRE(!pg_memory_is_all_zeros(text, drill.size));

    /* An identifier that lies in another context's memory outlives a reset. */
    MemoryContextSetIdentifier(context, text);
    MemoryContextReset(context);
    REQUIRE(MemoryContextGetIdentifier(context) == text);

    REQUIRE(MemoryBaselineGrowth(NULL, true).bytes == 0);
    MemoryBaselineCheck(NULL);
    MemoryBaselineDelete(NULL);

    /* With no tool to tell, a bad free that is to be reported is an ordinary error. */
    MemoryContextSetBadFree(MCXT_BAD_FREE_REPORT);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "invalid pointer", pfree(text + 1));
    REQUIRE(drill_printed()[0] == '\0');
}
