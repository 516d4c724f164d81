/* Drills of what single calls promise. */
#include <pthread.h>
#include <stdlib.h>

#include "fuzz/harness/drills.h"

#define REFUSES_DEAD(function, ...)                                                                \
    do {                                                                                           \
        REFUSED(FATAL_ERROR, "deleted memory context", function(__VA_ARGS__));                     \
        REQUIRE(said("by " #function));                                                            \
    } while (0)

static MemoryContextWalkAction delete_visited(const MemoryContextInfo *info, void *unused) {
    (void)unused;
    MemoryContextDelete(info->context);
    return MCXT_WALK_CONTINUE;
}

static void use_dead_context(MemoryContext dead, MemoryContext live) {
    MemoryContextMark mark;
    REFUSES_DEAD(MemoryContextGetNoFree, dead);
    REFUSES_DEAD(MemoryContextSetMark, dead);
    REFUSES_DEAD(MemoryContextTrySetMark, dead, &mark);
    REFUSES_DEAD(MemoryContextRewind, dead, &mark);
    REFUSES_DEAD(MemoryContextProfileWrite, dead, stderr);
    REFUSES_DEAD(MemoryContextSitesWrite, dead, stderr);
    REFUSES_DEAD(MemoryContextStatsWrite, dead, stderr, MCXT_STATS_TEXT);
    REFUSES_DEAD(MemoryContextStatsDetail, dead, 1, 1, true);
    REFUSES_DEAD(MemoryContextStats, dead);
    REQUIRE(!said("Detail"));
    REFUSES_DEAD(MemoryContextWalk, dead, NULL, NULL);
    REFUSES_DEAD(MemoryContextSetLimitCallback, dead, NULL, NULL);
    REFUSES_DEAD(MemoryContextSetParent, live, dead);
    REFUSES_DEAD(MemoryContextReset, dead);
    REFUSES_DEAD(MemoryContextResetOnly, dead);
    REFUSES_DEAD(MemoryBaselineCreate, dead);
    REFUSED(FATAL_ERROR, "by MemoryContextSwitchTo", mcxt_MemoryContextSwitchTo(dead));
    REFUSED(FATAL_ERROR, "the creation of a child", drill_context(dead, "child"));
    REFUSED(FATAL_ERROR, "by an allocation", MemoryContextAlloc(dead, drill.size));
    REFUSED(FATAL_ERROR, "by an allocation",
            MemoryContextAllocExtended(dead, drill.size, MCXT_ALLOC_NOFREE));
    REQUIRE(said("\"TopMemoryContext/doomed\"") == debug_variant());
}

/* Until its memory is reused, any use of a deleted context is reported, and names the call. */
void drill_dead_contexts(void) {
    MemoryContext live = drill_context(TopMemoryContext, "live");
    MemoryContext dead = drill_context(TopMemoryContext, "doomed");
    void *chunk = MemoryContextAlloc(dead, drill.size);
    MemoryBaseline baseline = MemoryBaselineCreate(dead);
    if (drill_choose(2))
        MemoryContextDelete(dead);
    else
        REFUSES_DEAD(MemoryContextWalk, dead, delete_visited, NULL);
    use_dead_context(dead, live);
    /* In quarantine it must not keep a live context reachable, for a search for leaks. */
    if (debug_variant())
        REQUIRE(memmem(dead, 256, &(MemoryContext){TopMemoryContext}, sizeof dead) == NULL);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "already freed", pfree(chunk));
    REFUSED(MCXT_ERROR_INVALID_POINTER, "already freed", result = repalloc(chunk, drill.size));
    REQUIRE(GetPointerContext(chunk) == NULL || debug_variant());
    if (debug_variant())
        REFUSES_DEAD(MemoryBaselineGrowth, baseline, false);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "NULL, which names no context", result = repalloc(NULL, 1));
    REFUSED(MCXT_ERROR_INVALID_ARGUMENT, "psprintf called with a NULL", psprintf(getenv(""), 0));
    REFUSED(MCXT_ERROR_INVALID_ARGUMENT, "pvsnprintf", format_into(NULL, 0, getenv(""), 0));
    REFUSED(MCXT_ERROR_INVALID_ARGUMENT, "ShmemSegmentSize", ShmemSegmentSize(NULL));
    MemoryContextSwitchTo(live);
    REFUSED(MCXT_ERROR_INVALID_OPERATION, "cannot delete the current", MemoryContextDelete(live));
}

/* Leaves a context with about this many bytes free, all of them written to. */
static void soil(MemoryContext context, size_t bytes) {
    void **newest = NULL;
    for (; bytes >= 1000; bytes -= 1000) {
        void **chunk = memset(MemoryContextAlloc(context, 1000), 0xee, 1000);
        *chunk = newest;
        newest = chunk;
    }
    /* The first stays, so that its block does too. */
    for (void **chunk = *newest, **next; chunk != NULL; chunk = next) {
        next = *chunk;
        pfree(chunk);
    }
}

/* A flag has its effect on whichever path serves the request. */
void drill_flags(void) {
    DRILL_AVOID(SLABS | BUMPS);
    MemoryContext context = MemoryContextCreateExtended(
        NULL, "flags", &(MemoryContextOptions){.kind = drill.kind, .init_block_size = 1 << 17});
    MemoryContextSwitchTo(context);
    size_t size = drill.size;
    pfree(memset(palloc(size), 0xee, size));
    REQUIRE(is_zero(palloc_array_extended(char, size, MCXT_ALLOC_ZERO), size));
    soil(context, 100000);
    MemoryContextTrim(context);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "pfree", pfree(palloc_nofree(8192 + size)));
    char *chunk = repalloc_extended(palloc(size), size + drill_choose(3) - 1, MCXT_ALLOC_NOFREE);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "pfree", pfree(chunk));

    /* The malloc face gives NULL where the others raise an error. */
    MemoryContext slab = SlabContextCreate(context, "slab", 8192, size);
    REQUIRE(MemoryContextRealloc(slab, MemoryContextMalloc(slab, size), size + 1) == NULL);
    REQUIRE(MemoryContextRealloc(context, palloc(size), SIZE_MAX) == NULL);
    MemoryContext full = drill_context(context, "full");
    chunk = MemoryContextMalloc(full, size % 200);
    MemoryContextSetLimit(context, MemoryContextMemAllocated(context, true));
    while (MemoryContextMalloc(full, 200) != NULL)
        continue;
    REQUIRE(MemoryContextRealloc(full, chunk, 1000) == NULL);

    /* This request fits only once a child has given up what it holds free. */
    MemoryContext tight = AllocSetContextCreate(TopMemoryContext, "tight", ALLOCSET_DEFAULT_SIZES);
    pfree(memset(MemoryContextAlloc(tight, 900000), 0xee, 900000));
    soil(SlabContextCreate(tight, "idle", 8192, 1000), 120000);
    MemoryContextSetLimit(tight, MemoryContextMemAllocated(tight, true) + 150000 - size);
    chunk = MemoryContextAllocExtended(tight, 150000, MCXT_ALLOC_ZERO | MCXT_ALLOC_NO_OOM);
    REQUIRE(chunk != NULL ? is_zero(chunk, 150000) : debug_variant());
}

static MemoryContext create_with_default_sizes(MemoryContext parent) {
    return (drill.kind == MCXT_KIND_BUMP ? BumpContextCreate
            : drill.kind == MCXT_KIND_GENERATION
                ? GenerationContextCreate
                : AllocSetContextCreate)(parent, "new", ALLOCSET_DEFAULT_MINSIZE,
                                         ALLOCSET_DEFAULT_INITSIZE, ALLOCSET_DEFAULT_MAXSIZE);
}

/* A new context shows nothing of the one that had its memory, nor a reset one of its last life. */
void drill_new_contexts(void) {
    DRILL_AVOID(SLABS | CONCURRENTS);
    MemoryContext context = create_with_default_sizes(TopMemoryContext);
    size_t bytes = MemoryContextMemAllocated(context, false);
    if (drill_choose(2)) {
        MemoryContextAlloc(context, 100000);
        MemoryContextReset(context);
    }
    MemoryContextSetIdentifier(context, "old");
    char *old = MemoryContextAlloc(context, drill.size);
    if (drill.kind == MCXT_KIND_GENERATION)
        pfree(MemoryContextAlloc(context, 8));
    MemoryContextSetNoFree(context, true);
    MemoryContextDelete(context);
    REQUIRE(GetPointerContext(old) == NULL || debug_variant());

    context = create_with_default_sizes(TopMemoryContext);
    MemoryContextMemConsumed(context, &counters);
    REQUIRE(counters.freechunks == 0 && MemoryContextIsEmpty(context));
    REQUIRE(MemoryContextGetIdentifier(context) == NULL && !MemoryContextGetNoFree(context));
    REQUIRE(MemoryContextMemPeak(context) == bytes);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "already freed", pfree(old));

    MemoryContextSetIdentifier(context, MemoryContextStrdup(context, "its own"));
    MemoryContextReset(context);
    REQUIRE(MemoryContextGetIdentifier(context) == NULL);
    MemoryContextCheck(TopMemoryContext);
}

/* A peak covers whatever a context has held, whether or not one above it keeps a sum. */
void drill_peaks(void) {
    MemoryContext parent = AllocSetContextCreate(TopMemoryContext, "parent", ALLOCSET_SMALL_SIZES);
    if (drill_choose(2))
        MemoryContextTrackPeak(parent);
    MemoryContext context = drill_context(parent, "child");
    while (MemoryContextMemAllocated(context, false) < 40000)
        MemoryContextAlloc(context, drill.size);
    size_t most = MemoryContextMemAllocated(context, false);
    if (drill_choose(2)) {
        MemoryContextReset(context);
        REQUIRE(MemoryContextMemPeak(context) >= most);
        return;
    }
    MemoryContext other = AllocSetContextCreate(TopMemoryContext, "other", ALLOCSET_SMALL_SIZES);
    MemoryContextTrackPeak(other);
    MemoryContextSetParent(context, other);
    MemoryContextSetParent(context, parent);
    MemoryContextReset(context);
    REQUIRE(MemoryContextMemPeak(context) >= most && MemoryContextMemPeak(other) > most);
}

static size_t bytes_in_use(MemoryContext context) {
    MemoryContextMemConsumed(context, &counters);
    return counters.totalspace - counters.freespace;
}

/* A cursor gives back what it has not used, and can't outlive its context's chunks unseen. */
void drill_cursors(void) {
    DRILL_AVOID(SLABS | CONCURRENTS);
    MemoryContext context = MemoryContextCreateExtended(
        NULL, "sliced", &(MemoryContextOptions){.kind = drill.kind, .init_block_size = 1 << 17});
    size_t before = bytes_in_use(context);
    size_t size = drill.size;
    MemoryCursor cursor = MemoryCursorOpen(context);
    fill(MemoryCursorAlloc(&cursor, size), size, 0);
    size_t buffer_size = MCXT_BUFFER_SIZE + drill_choose(2) * 100000;
    REQUIRE((uintptr_t)MemoryCursorAlloc(&cursor, buffer_size) % ALIGNOF_BUFFER == 0);
    MemoryCursorClose(&cursor);
    REQUIRE(debug_variant() || bytes_in_use(context) < before + size + buffer_size + 2048);

    fill(MemoryCursorAlloc(&cursor, size), size, 0);
    MemoryCursorClose(&cursor);
    char *plain = MemoryContextAllocExtended(context, size, MCXT_ALLOC_NOFREE);
    REQUIRE(are_apart(plain, size, MemoryCursorAlloc(&cursor, size), size));
    MemoryCursorClose(&cursor);

    if (drill.kind == MCXT_KIND_BUMP) {
        MemoryContextMark mark = MemoryContextSetMark(context);
        MemoryContextRewind(context, &mark);
    } else {
        MemoryContextReset(context);
    }
    REFUSED(MCXT_ERROR_INVALID_OPERATION, "context \"sliced\"", MemoryCursorAlloc(&cursor, size));
}

static size_t drilled_callbacks;
static MemoryContextMark drilled_mark;

static void count_callback(void *unused) {
    (void)unused;
    drilled_callbacks++;
}

static void rewind_in_callback(void *context) {
    REFUSED(MCXT_ERROR_INVALID_OPERATION, "cannot rewind",
            MemoryContextRewind(context, &drilled_mark));
    drilled_callbacks++;
}

static void register_within(MemoryContext context, MemoryContextCallbackFunction function) {
    MemoryContextCallback *record = MemoryContextAlloc(context, sizeof *record);
    *record = (MemoryContextCallback){function, context, NULL};
    MemoryContextRegisterResetCallback(context, record);
}

/* A rewind ends just what came after its mark, and the memory serves again. */
void drill_marks(void) {
    if (drill_choose(2))
        MemoryContextSetProfileRate(1 << 16);
    MemoryContext context = BumpContextCreate(NULL, "marked", ALLOCSET_DEFAULT_SIZES);
    drilled_mark = MemoryContextSetMark(context);
    MemoryContextReset(context);
    MemoryContextAlloc(context, drill.size);
    REFUSED(MCXT_ERROR_INVALID_OPERATION, "stale mark: context \"marked\"",
            MemoryContextRewind(context, &drilled_mark));

    register_within(context, count_callback);
    drilled_mark = MemoryContextSetMark(context);
    register_within(context, rewind_in_callback);
    MemoryContextSetIdentifier(context, MemoryContextStrdup(context, "short-lived"));
    char *dead[3] = {MemoryContextAlloc(context, drill.size), MemoryContextAlloc(context, 300000)};
    for (size_t bytes = 0; bytes < 20000; bytes += 500)
        dead[2] = MemoryContextAlloc(context, 500);
    MemoryContextRewind(context, &drilled_mark);
    REQUIRE(drilled_callbacks == 1 && MemoryContextGetIdentifier(context) == NULL);
    for (volatile size_t at = 0; at < 3 && debug_variant(); at++)
        REFUSED(MCXT_ERROR_INVALID_POINTER, "freed by a rewind", pfree(dead[at]));
    REQUIRE(are_apart(dead[0], drill.size, MemoryContextAlloc(context, 200), 200) ||
            !debug_variant());

    MemoryContextSetQuarantine(1 << 14);
    for (int turn = 0; turn < 300; turn++) {
        MemoryContextAlloc(context, drill.size);
        MemoryContextRewind(context, &drilled_mark);
    }
    REQUIRE(MemoryContextMemAllocated(context, false) == ALLOCSET_DEFAULT_INITSIZE);
    MemoryContextReset(context);
    REQUIRE(drilled_callbacks == 2);
}

static void must_not_run(void *unused) { REQUIRE(unused != NULL); }

/* A long list of callbacks knows its members, and notices a record that was written over. */
void drill_callbacks(void) {
    static MemoryContextCallback records[700];
    size_t count = 1 + drill.size % 700;
    MemoryContext context = drill_context(NULL, "hooked");
    raise_and_catch(EARLIER_ERROR);
    size_t mapped = machine.mapped;
    for (int life = 0; life < 2; life++) {
        for (size_t at = 0; at < count; at++) {
            records[at] = (MemoryContextCallback){count_callback, NULL, NULL};
            MemoryContextRegisterResetCallback(context, &records[at]);
        }
        for (volatile size_t at = 0; at < count; at += 7) {
            REFUSED(MCXT_ERROR_INVALID_ARGUMENT, "already registered",
                    MemoryContextRegisterResetCallback(context, &records[at]));
            MemoryContextUnregisterResetCallback(context, &records[at]);
            MemoryContextUnregisterResetCallback(context, &records[at]);
            MemoryContextRegisterResetCallback(context, &records[at]);
        }
        if (life == 1)
            break;
        MemoryContextReset(context);
        REQUIRE(drilled_callbacks == count && machine.mapped == mapped);
    }
    MemoryContextCallback stranger = {must_not_run, NULL, NULL};
    MemoryContextCallback *damaged = &records[count / 2];
    if (damaged->next == NULL)
        return;
    damaged->next = drill_choose(2) ? &stranger : NULL;
    REFUSED(FATAL_ERROR, "list of reset callbacks is broken", MemoryContextReset(context));
    REQUIRE(drilled_callbacks < 2 * count);
}

static void *raise_once(void *unused) {
    raise_and_catch(EARLIER_ERROR);
    REQUIRE(said("earlier"));
    return unused;
}

static void *resume_fiber(void *state) {
    MemoryFiberSwitch(NULL, state);
    REQUIRE(said("earlier") && is_zero(state, sizeof(MemoryFiberState)));
    return NULL;
}

static void release_too_early(void *unused) {
    (void)unused;
    REFUSED(MCXT_ERROR_INVALID_OPERATION, "cannot release", MemoryContextReleaseThread());
}

static void end_thread(void *unused) { pthread_exit(unused); }

static void *exit_in_callback(void *unused) {
    static MemoryContextCallback callback = {end_thread, NULL, NULL};
    MemoryContext child = drill_context(TopMemoryContext, "busy");
    MemoryContextRegisterResetCallback(child, &callback);
    MemoryContextReset(child);
    return unused;
}

static void delete_current_in_try(MemoryContext parent) {
    MemoryContext child = drill_context(parent, "child");
    MemoryContextSwitchTo(child);
    ATTEMPT(MemoryContextSwitchTo(TopMemoryContext), MemoryContextDelete(child),
            mcxt_raise(SCOPE_ERROR, "after the delete"));
    REQUIRE(CurrentMemoryContext == parent);
}

/* An error leads to no deleted context, and the memory for its message does not stay behind. */
void drill_errors(void) {
    MemoryContext parent = AllocSetContextCreate(TopMemoryContext, "parent", ALLOCSET_SMALL_SIZES);
    delete_current_in_try(parent);
    MemoryContextCallback callback = {release_too_early, NULL, NULL};
    MemoryContextRegisterResetCallback(parent, &callback);
    MemoryContextReset(parent);

    size_t mapped = machine.mapped;
    MemoryFiberState first = {{0}}, second = {{0}};
    for (int turn = 0; turn < 3; turn++) {
        raise_and_catch(EARLIER_ERROR);
        MemoryFiberSwitch(&first, NULL);
        raise_and_catch(EARLIER_ERROR);
        FlushErrorState();
        MemoryFiberSwitch(&second, &first);
        MemoryFiberSwitch(turn == 0 ? NULL : &first, &second);
        if (turn == 1)
            drill_in_thread(resume_fiber, &first);
        MemoryFiberDiscard(&first);
    }
    raise_and_catch(EARLIER_ERROR);
    drill_in_thread(raise_once, NULL);
    REQUIRE(machine.mapped == mapped);
    drill_in_thread(exit_in_callback, NULL);

    machine_fail(MAPS, 1, true);
    for (int threads = 0; threads < 10; threads++)
        drill_in_thread(raise_once, NULL);
}
