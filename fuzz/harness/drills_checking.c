/* Drills of what the checking variant finds, and of what it then says. */
#include "fuzz/harness/drills.h"

/* With a quarantine too small for it, a block's memory serves again at once. */
static MemoryContext after_reuse_of_blocks(void) {
    MemoryContextSetQuarantine(0);
    MemoryContextDelete(drill_context(NULL, "earlier"));
    MemoryContext context = drill_context(NULL, "earlier");
    drill_allocate(context, drill.size);
    MemoryContextDelete(context);
    MemoryContextSetQuarantine(1 << 20);
    return drill_context(NULL, "victim");
}

/* A stale pointer's report says what freed the chunk and where it came from, or that it may err. */
void drill_stale_pointers(void) {
    static const char *const fates[] = {"a double free", "by a reset", "its context was deleted"};
    if (!debug_variant())
        return;
    unsigned fate = drill_choose(3);
    bool is_reused = drill_choose(2);
    bool is_large = drill_choose(2);
    DRILL_AVOID((fate == 0 ? BUMPS : 0) | (is_large ? SLABS : 0) | CONCURRENTS);
    size_t size = drill.size + (is_large ? 200000 : 0);
    MemoryContext context = is_reused ? after_reuse_of_blocks() : drill_context(NULL, "victim");
    char *chunk = drill_allocate(context, size);
    if (fate == 0)
        pfree(chunk);
    else
        (fate == 1 ? MemoryContextReset : MemoryContextDelete)(context);
    REFUSED(MCXT_ERROR_INVALID_POINTER, fates[fate], pfree(chunk));
    REQUIRE(said_as("context \"victim\", chunk %p of %zu bytes, offset 0", (void *)chunk, size));

    REQUIRE(MemoryContextDescribeAddress(chunk + size));
    const char *text = strdup(drill_printed());
    drill_after(text, fate == 0 ? "by pfree" : fate == 1 ? "by a reset" : "by the deletion");
    if (fate != 0 || is_large)
        REQUIRE(NAMES_CODE(drill_after(text, "allocated: "), drill_allocate));
    REQUIRE(MemoryContextDescribeAddress(chunk + size + 24) || is_large);
    REQUIRE(strstr(drill_printed(), "of chunk ") != NULL || is_large);
    if (fate != 0 && !is_large && is_reused)
        drill_after(text, "may have held earlier chunks");
    catch_fatal_reports(false);
    MemoryContextSetBadFree(MCXT_BAD_FREE_FATAL);
    REQUIRE(report_of_abort(chunk) && report_count(0, "FATAL") == 1);
    REQUIRE(report_count(1, "where it was allocated") == (fate != 0 || is_large));
}

static void end_chunks(MemoryContext context, unsigned how, const MemoryContextMark *mark) {
    if (how == 0)
        MemoryContextReset(context);
    else if (how == 1)
        MemoryContextDelete(context);
    else if (drill.kind == MCXT_KIND_BUMP)
        MemoryContextRewind(context, mark);
    else
        pfree((char *)MemoryContextAlloc(context, drill.size) + 8);
}

/* Whatever ends a chunk looks at its red zones, whether or not its block is held back. */
void drill_overruns(void) {
    if (!debug_variant())
        return;
    DRILL_AVOID(CONCURRENTS);
    unsigned ending = drill_choose(3);
    MemoryContextSetQuarantine(drill_choose(2) << 20);
    unsigned place = drill_choose(5);
    bool is_huge = drill_choose(8) == 7 && drill.kind != MCXT_KIND_SLAB && ending != 2;
    size_t size = drill.size + (is_huge ? 33 << 20 : 0);
    MemoryContext context = drill_context(NULL, "victim");
    MemoryContextMark mark = {{0}};
    if (drill.kind == MCXT_KIND_BUMP)
        mark = MemoryContextSetMark(context);
    /* Both chunks must lie in one block, for a report about the second to look at the first. */
    if (ending == 2 && drill.kind != MCXT_KIND_BUMP && size > 500)
        return;
    char *chunk = drill_allocate(context, size);
    volatile int last = (int)((size + 7) / 8 * 8 + 7);
    if (place == 3 && !is_huge) {
        memset(chunk - 13, 0xff, 11);
        REFUSED(FATAL_ERROR, "before chunk start", end_chunks(context, ending, &mark));
        REQUIRE(said_as("%p: context \"victim\", chunk of %zu bytes, within offsets -%d to -3",
                        (void *)chunk, size, drill.kind == MCXT_KIND_BUMP ? 32 : 16));
        return;
    }
    if (place == 4 && !is_huge && drill.kind != MCXT_KIND_BUMP) {
        flip(chunk, -32 + (int)(size % 8), 0x40);
        REFUSED(FATAL_ERROR, "within offsets -32 to -25",
                ending == 2 ? pfree(chunk) : end_chunks(context, ending, &mark));
        return;
    }
    volatile int offset = place == 0 ? (int)size : place == 1 ? last : -8;
    flip(chunk, offset, 0x40);
    REFUSED(FATAL_ERROR, "detected write", end_chunks(context, ending, &mark));
    REQUIRE(said_as("chunk of %zu bytes, offset %d", size, offset));
}

static void write_after_quarantine(MemoryContext context) {
    char *before = MemoryContextAlloc(context, drill.size);
    char *chunk = MemoryContextAlloc(context, drill.size);
    MemoryContextAlloc(context, drill.size);
    bool merges = drill.kind == MCXT_KIND_ALLOCSET && drill_choose(2);
    MemoryContextSetQuarantine(0);
    if (merges)
        pfree(before);
    pfree(chunk);
    if (merges)
        MemoryContextTrim(context);
    flip(chunk, (int)drill.size - 1, 0x40);
    ATTEMPT(for (int count = 0; count < 200; count++)
                MemoryContextAlloc(context, merges ? 40 : drill.size));
    REQUIRE(raised == FATAL_ERROR && said("to freed chunk"));
}

/* A write to a dead chunk is found before its memory serves again. */
void drill_late_writes(void) {
    if (!debug_variant())
        return;
    unsigned how = drill_choose(4);
    DRILL_AVOID(CONCURRENTS | (how == 0 ? BUMPS | GENERATIONS : SLABS));
    drill.size = 1 + drill.size % 600;
    MemoryContext context = drill_context(NULL, "victim");
    if (how == 0) {
        write_after_quarantine(context);
        return;
    }
    char *chunk = MemoryContextAlloc(context, drill.size);
    if (how == 1) {
        memset(chunk - 16, 0xff, 8);
        REFUSED(FATAL_ERROR, "its header", MemoryContextSitesWrite(context, report_file(SIZE_MAX)));
        return;
    }
    /* Two resets later the chunk is in no recent checksum, though still in the context's block. */
    for (int resets = 0; resets < 3; resets++) {
        MemoryContextReset(context);
        MemoryContextAlloc(context, 8);
    }
    flip(chunk, (int)drill.size - 1, 0x40);
    if (how == 2)
        MemoryContextSetQuarantine(0);
    REFUSED(FATAL_ERROR, "freed by a reset",
            (how == 2 ? MemoryContextReset : MemoryContextDelete)(context));
}

static bool looks_random(const char *start, size_t size) {
    return memchr(start, 0, size) == NULL && memcmp(start, start + 1, size - 1) != 0;
}

/* When asked, a debug variant fills each new byte with noise, and no old one. */
void drill_randomness(void) {
    if (!debug_variant())
        return;
    DRILL_AVOID(SLABS | BUMPS);
    MemoryContextSetRandomize(true);
    size_t size = 16 + drill.size;
    char *chunk = MemoryContextAlloc(drill_context(NULL, "noisy"), size);
    REQUIRE(looks_random(chunk, size));
    fill(chunk, size, 0);
    chunk = repalloc(chunk, size + 64);
    REQUIRE(holds(chunk, size, size, 0) && looks_random(chunk + size + 16, 48));
}

static size_t free_chunks_in(MemoryContext context) {
    MemoryContextMemConsumed(context, &counters);
    return counters.freechunks;
}

static void *use_from_second_thread(void *context) {
    return MemoryContextAlloc(context, drill.size);
}

/* Whether a freed chunk stays out of use while about 1.5 MB more are freed. */
static bool holds_back_much(MemoryContext context) {
    char *first = MemoryContextAlloc(context, drill.size);
    pfree(first);
    for (size_t count = (3 << 19) / (drill.size + 200); count > 0; count--) {
        char *chunk = MemoryContextAlloc(context, drill.size);
        if (!are_apart(chunk, drill.size, first, drill.size))
            return false;
        pfree(chunk);
    }
    return true;
}

/* The quarantine's counts are true, and what a context has claimed of it goes back at a reset. */
void drill_quarantine(void) {
    if (!debug_variant())
        return;
    DRILL_AVOID(CONCURRENTS | GENERATIONS);
    drill.size = 1000 + drill.size % 1000;
    MemoryContext context = drill_context(NULL, "held");
    if (drill.kind == MCXT_KIND_BUMP) {
        /* A call that has ended leaves no sign that a thread is inside. */
        MemoryContextMark mark = MemoryContextSetMark(context);
        MemoryContextRewind(context, &mark);
        drill_in_thread(use_from_second_thread, context);
        MemoryContextReset(context);
        drill_in_thread(use_from_second_thread, context);
        return;
    }
    MemoryContextAlloc(context, drill.size);
    MemoryContextSetQuarantine(0);
    for (int count = 0; count < 5; count++)
        pfree(MemoryContextAlloc(context, drill.size));
    REQUIRE(free_chunks_in(context) == 1);

    MemoryContextSetQuarantine(32 << 20);
    for (int life = 0; life < 2; life++) {
        REQUIRE(holds_back_much(context));
        MemoryContextReset(context);
        REQUIRE(free_chunks_in(context) == 0 && MemoryContextIsEmpty(context));
    }
}

static void use_and_return(MemoryContext context, size_t first_size, size_t second_size) {
    void *first = MemoryContextAlloc(context, first_size);
    if (second_size != 0)
        pfree(MemoryContextAlloc(context, second_size));
    pfree(first);
}

/*
 * A correct program draws no report when a new chunk lies over the records of two dead ones. Here
 * the later of those has covered the other's header, and an alignment skips to just that place.
 */
void drill_overlapping_lives(void) {
    /* This moves the place where a block's chunks start. */
    size_t block_size = 8192 + 1024 * drill_choose(4);
    MemoryContextSetQuarantine(0);
    for (size_t size = 0; size < 128; size += 8) {
        MemoryContext context = GenerationContextCreate(NULL, "busy", 0, block_size, block_size);
        use_and_return(context, size, 8);
        use_and_return(context, size + 8, 0);
        MemoryContextAllocAligned(context, 8, 128, 0);
        MemoryContextCheck(context);
        MemoryContextDelete(context);
    }
}
