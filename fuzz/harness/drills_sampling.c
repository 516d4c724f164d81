/* Drills of the profile's estimates, and of the guard. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fuzz/harness/drills.h"
#include "fuzz/harness/profile_reader.h"
#include "fuzz/harness/watch_scenes.h"

typedef enum Traffic {
    CARVES,
    CARVES_NOFREE,
    CARVES_BY_CURSOR,
    CHURNS,
    CHURNS_BY_MALLOC,
    CHURNS_BESIDE_NOFREE,
    RESETS_OFTEN,
    DELETES_OFTEN,
    CHURNS_AND_RESETS,
    GROWS_AND_RESETS,
    GROWS,
    TRIMS_OFTEN,
    TRAFFICS
} Traffic;

enum { CHURNED_CHUNKS = 50 };

static bool lives_briefly(Traffic traffic) {
    return traffic >= RESETS_OFTEN && traffic <= GROWS_AND_RESETS;
}

static void send_traffic(MemoryContext *context, Traffic traffic, size_t count) {
    static void *live[CHURNED_CHUNKS];
    MemoryCursor cursor = MemoryCursorOpen(*context);
    size_t size = drill.size;
    for (size_t made = 0; made < count; made++) {
        void **slot = &live[made * 7 % CHURNED_CHUNKS];
        if (lives_briefly(traffic)) {
            if (made % 3 == 0 && traffic != DELETES_OFTEN) {
                MemoryContextReset(*context);
            } else if (made % 3 == 0) {
                MemoryContextDelete(*context);
                *context = AllocSetContextCreate(TopMemoryContext, "call", ALLOCSET_SMALL_SIZES);
            }
            void *chunk = MemoryContextAlloc(*context, traffic == GROWS_AND_RESETS ? 0 : size);
            if (traffic == CHURNS_AND_RESETS)
                pfree(chunk);
            else if (traffic == GROWS_AND_RESETS)
                result = repalloc(chunk, size);
        } else if (traffic == CARVES_BY_CURSOR) {
            MemoryCursorAlloc(&cursor, size);
        } else if (traffic == CARVES_NOFREE || (traffic == CHURNS_BESIDE_NOFREE && made % 2)) {
            MemoryContextAllocExtended(*context, size, MCXT_ALLOC_NOFREE);
        } else if (traffic == CARVES || traffic == TRIMS_OFTEN) {
            MemoryContextAlloc(*context, size);
            if (traffic == TRIMS_OFTEN && made % 1000 == 0)
                MemoryContextTrim(*context);
        } else if (traffic == GROWS) {
            pfree(repalloc(MemoryContextAlloc(*context, 0), size));
        } else if (traffic == CHURNS_BESIDE_NOFREE) {
            pfree(MemoryContextAlloc(*context, size));
        } else {
            pfree(*slot);
            *slot =
                (traffic == CHURNS ? mcxt_MemoryContextAlloc : MemoryContextMalloc)(*context, size);
        }
    }
}

/*
 * The profile's estimate is near the truth, whichever path serves the requests, and also when it is
 * switched on or changed in a context that is in use. The tolerance is over six standard
 * deviations.
 */
void drill_estimates(void) {
    enum { SAMPLES = 800, REQUESTS_A_SAMPLE = 48 };
    Traffic traffic = (Traffic)drill_choose(TRAFFICS);
    unsigned start = drill_choose(3);
    bool frees = traffic >= CHURNS && traffic != RESETS_OFTEN && traffic != TRIMS_OFTEN;
    bool is_long = traffic == GROWS || lives_briefly(traffic);
    DRILL_AVOID((frees ? BUMPS : 0) | (is_long ? SLABS : 0));
    /* A context waits for a sampler only if its first block is much shorter than the rate. */
    drill.size = is_long ? 88 + drill.size % 40 : 1 + (drill.size - 1) % 96;
    size_t rate = REQUESTS_A_SAMPLE * ((drill.size + 7) / 8 * 8);
    if (start != 1)
        MemoryContextSetProfileRate(start == 0 ? rate : SIZE_MAX / 4);
    MemoryContext context =
        is_long ? MemoryContextCreateExtended(
                      TopMemoryContext, "brief",
                      &(MemoryContextOptions){.kind = drill.kind, .init_block_size = 1024})
                : drill_context(TopMemoryContext, "busy");
    if (start != 0) {
        send_traffic(&context, traffic, 200);
        MemoryContextSwitchTo(context);
        MemoryContextSetProfileRate(rate);
        MemoryContextSwitchTo(TopMemoryContext);
    }
    send_traffic(&context, traffic, SAMPLES * REQUESTS_A_SAMPLE);
    size_t bytes = drill.size * SAMPLES * REQUESTS_A_SAMPLE;
    REQUIRE(MemoryContextProfileWrite(NULL, report_file(SIZE_MAX)));
    size_t estimate = profile_in_report(NULL).allocated_bytes;
    (void)fprintf(stderr, "%zu bytes were estimated as %zu\n", bytes, estimate);
    REQUIRE(estimate > bytes - bytes / 4 && estimate < bytes + bytes / 4);
}

#ifdef MCXT_PATH_PROBES
extern MCXT_THREAD_LOCAL size_t mcxt_probe_hits[];
static size_t calls_into_library(void) { return mcxt_probe_hits[0]; }
#else
static size_t calls_into_library(void) { return 0; }
#endif

typedef enum Past { IS_NEW, HAD_FAILURE, HAD_PROFILE, HAS_PROFILE, HAD_BURST, PASTS } Past;

static void give_past(MemoryContext context, Past past) {
    static void *burst[1 << 15];
    if (past == HAD_FAILURE) {
        MemoryContextFailAllocation(context, 1, false);
        REQUIRE(MemoryContextMalloc(context, drill.size) == NULL);
        MemoryContextAlloc(context, drill.size);
    } else if (past == HAD_PROFILE || past == HAS_PROFILE) {
        MemoryContextSetProfileRate(past == HAD_PROFILE ? 1 : 1 << 20);
        MemoryContextAlloc(context, drill.size);
        MemoryContextSetProfileRate(past == HAD_PROFILE ? 0 : 1 << 20);
    }
    if (past != HAD_BURST) {
        MemoryContextAllocAligned(context, drill.size, 16, 0);
        MemoryContextReset(context);
        return;
    }
    for (size_t at = 0; at < sizeof burst / sizeof *burst; at++)
        burst[at] = MemoryContextAlloc(context, drill.size);
    for (size_t at = 0; at < sizeof burst / sizeof *burst; at++)
        pfree(at % 100 != 0 ? burst[at] : NULL);
}

/* Whatever a context has been through, most small requests are served without a call. */
void drill_inline_path(void) {
    enum { REQUESTS = 20000 };
    if (debug_variant())
        return;
    drill.size = 8 + drill.size % 120;
    Past past = (Past)drill_choose(PASTS);
    DRILL_AVOID(past == HAD_BURST ? BUMPS | SLABS : past != IS_NEW ? CONCURRENTS : 0);
    MemoryContext context = drill_context(TopMemoryContext, "quick");
    give_past(context, past);
    int flags = drill.kind != MCXT_KIND_SLAB && past != HAD_BURST && drill_choose(2)
                    ? MCXT_ALLOC_NOFREE
                    : 0;
    void *live[CHURNED_CHUNKS] = {0};
    size_t before = calls_into_library();
    for (size_t made = 0; made < REQUESTS; made++) {
        if (past == HAD_BURST)
            pfree(live[made % CHURNED_CHUNKS]);
        live[made % CHURNED_CHUNKS] = MemoryContextAllocExtended(context, drill.size, flags);
    }
    REQUIRE(calls_into_library() - before < (past == HAD_BURST ? REQUESTS / 500 : REQUESTS / 20));
}

static bool is_guarded_chunk(const char *chunk) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return syscall(SYS_faccessat, -1, chunk - (uintptr_t)chunk % page - 1, 0) != 0 &&
           errno == EFAULT && GetPointerContext(chunk - (uintptr_t)chunk % page - page) == NULL;
}

/* Each frame has a file, and an offset. */
static void check_frames(const char *text) {
    for (; (text = strstr(text, "\n    #")) != NULL; text++) {
        char file[8], offset[4];
        REQUIRE(sscanf(text, " #%*[0-9]%*1[ ]%1[/(]%*s%*1[ ]%2s", file, offset) == 2);
        REQUIRE(strcmp(offset, "0x") == 0);
    }
}

/* A report on a guarded chunk has the offset, the path as it is now, and the program's frames. */
void drill_guard_reports(void) {
    DRILL_AVOID(BUMPS | CONCURRENTS);
    size_t size = drill.size;
    MemoryContextSetGuardRate(1);
    MemoryContext parent =
        BumpContextCreate(NULL, text_of(drill_choose(2) ? 110 : 5, 0), ALLOCSET_SMALL_SIZES);
    MemoryContext context = drill_context(NULL, "a b");
    char *chunk = drill_allocate(context, size);
    MemoryContextSetParent(context, parent);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "invalid pointer", pfree(chunk + size));
    /* The address map counts a guarded chunk's bytes as if it began on a multiple of 1 KB. */
    bool is_mapped = (uintptr_t)chunk % 1024 != 0 && (uintptr_t)(chunk + size) % 1024 != 0;
    REQUIRE(said("between chunks") || (said("in no context") && !is_mapped));
    drill_free(chunk);
    REFUSED(MCXT_ERROR_INVALID_POINTER, "a double free", pfree(chunk));
    REQUIRE(said_as("x/a b\", chunk %p of %zu bytes", (void *)chunk, size));

    unsigned place = drill_choose(4);
    char wanted_place[128];
    char *address = place == 0   ? chunk
                    : place == 1 ? chunk + size
                    : place == 2 ? chunk - 1
                                 : chunk + 200000;
    const char *text = watch_scene_fault(address, false);
    if (place == 3) {
        (void)snprintf(wanted_place, sizeof wanted_place, " at %p, among the pages",
                       (void *)address);
        text = drill_after(text, "mcxt: FATAL: detected wild ");
        REQUIRE(text[0] != ' ' && drill_after(text, wanted_place));
        return;
    }
    (void)snprintf(wanted_place, sizeof wanted_place, "%s chunk %p of",
                   place == 0   ? ", 0 bytes into"
                   : place == 1 ? ", 0 bytes past the end of"
                                : ", 1 byte before",
                   (void *)chunk);
    drill_after(drill_after(text, wanted_place), "x/a b\"\nused:");
    check_frames(text);
    REQUIRE(strstr(text, " in \n") == NULL && strstr(text, "(unknown)") == NULL);
    REQUIRE(STACK_NAMES_CODE(drill_after(text, "freed by pfree or repalloc:"), drill_free));
    REQUIRE(STACK_NAMES_CODE(drill_after(text, "allocated:"), drill_allocate));
}

/* Long-lived chunks leave room in the pool for a new name, and slots serve again and again. */
void drill_guard_pool(void) {
    DRILL_AVOID(BUMPS | CONCURRENTS);
    MemoryContextSetGuardRate(1);
    MemoryContext hoard = drill_context(NULL, "hoard");
    for (int round = 0; round < 2; round++) {
        size_t guarded = 0;
        for (volatile int count = 0; count < 150; count++)
            guarded += is_guarded_chunk(drill_allocate(hoard, drill.size));
        REQUIRE(guarded == 128);
        /* At one place, so that only its name is new. */
        MemoryContext other = drill_context(NULL, "other");
        for (volatile int count = 0; count < 300; count++) {
            char *chunk = drill_allocate(other, drill.size);
            REQUIRE(is_guarded_chunk(chunk));
            pfree(chunk);
            REQUIRE(GetPointerContext(chunk) == NULL);
        }
        MemoryContextReset(hoard);
    }
}

static size_t chunks_profiled(void) {
    REQUIRE(MemoryContextProfileWrite(NULL, report_file(SIZE_MAX)));
    return profile_in_report(NULL).allocated_chunks;
}

static void *hold_sampled_chunk(void *context) { return MemoryContextAlloc(context, drill.size); }

/* Lanes with samples come and go in any order. */
static void sample_in_lanes(void) {
    MemoryContext shared[3];
    MemoryContextSetProfileRate(1);
    for (size_t at = 0; at < 3; at++) {
        shared[at] = ConcurrentContextCreate(TopMemoryContext, "shared", ALLOCSET_SMALL_SIZES);
        drill_in_thread(hold_sampled_chunk, shared[at]);
    }
    size_t first = drill_choose(3), step = 1 + drill_choose(2);
    for (size_t left = 3; left-- > 0;) {
        MemoryContextDelete(shared[(first + left * step) % 3]);
        REQUIRE(MemoryContextProfileWrite(TopMemoryContext, report_file(SIZE_MAX)));
        REQUIRE(profile_in_report(NULL).live_chunks == left);
    }
}

/* What a context had from its sampler does not lead to the next context that gets one. */
static void hand_sampler_on(void) {
    char *chunk = palloc(drill.size);
    MemoryContextSetProfileRate(SIZE_MAX / 4);
    MemoryContextSetProfileRate(0);
    MemoryContext next = AllocSetContextCreate(NULL, "next", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(next);
    MemoryContextSetProfileRate(SIZE_MAX / 4);
    pfree(palloc(drill.size));
    pfree(chunk);
    REQUIRE(GetMemoryChunkContext(palloc(drill.size)) == next);
}

/* A context that is in use joins at its next call into the library, and the current one at once. */
void drill_switching_on(void) {
    DRILL_AVOID(SLABS | BUMPS);
    drill.size = 1 + drill.size % 200;
    unsigned call = drill_choose(7);
    MemoryContext context = drill_context(TopMemoryContext, "running");
    MemoryContextSwitchTo(context);
    if (call >= 5) {
        (call == 5 ? sample_in_lanes : hand_sampler_on)();
        return;
    }
    void *listed[] = {palloc(drill.size), palloc(drill.size), palloc(drill.size)};
    pfree(listed[0]), pfree(listed[1]);
    MemoryCursor cursor = MemoryCursorOpen(context);
    if (call > 1)
        MemoryContextSwitchTo(TopMemoryContext);
    if (call == 1)
        MemoryContextSetProfileRate(SIZE_MAX / 4);
    MemoryContextSetProfileRate(1);
    if (call == 2)
        MemoryContextAlloc(context, 100000);
    else if (call == 3)
        result = repalloc(listed[2], 100000);
    else if (call == 4)
        MemoryCursorAlloc(&cursor, 8);
    size_t before = chunks_profiled();
    for (int count = 0; count < 4; count++)
        MemoryContextAlloc(context, drill.size);
    REQUIRE(chunks_profiled() == before + 4);
}

/* Whichever call comes first reads the settings, and says once what it could not use. */
void drill_environment(void) {
#ifdef MCXT_PATH_PROBES
    extern _Atomic bool mcxt_has_read_sampling_settings;
    const char *guard = drill_choose(2) ? "k" : "18446744073709551616";
    REQUIRE(!setenv("MCXT_GUARD", guard, 1) && !setenv("MCXT_PROFILE_RATE", "1", 1));
    REQUIRE(!setenv("MCXT_PROFILE", text_of(9000, 0), 1));
    mcxt_has_read_sampling_settings = false;
    unsigned call = drill_choose(3);
    if (call == 0)
        drill_context(NULL, "first");
    else if (call == 1)
        REQUIRE(MemoryContextSetProfileFile(NULL));
    else
        REQUIRE(MemoryContextProfileWrite(NULL, report_file(SIZE_MAX)));
    drill_after(drill_after(drill_printed(), "ignoring MCXT_PROFILE: "), "ignoring MCXT_GUARD=");
    REQUIRE(mcxt_error_code() == MCXT_ERROR_NONE && MemoryContextGetProfileRate() == 1);
    REQUIRE(drill_printed()[0] == '\0');
#endif
    /* A buffered file's failure shows only when it is flushed. */
    FILE *full = fopen("/dev/full", "w");
    static char buffer[1 << 16];
    if (full != NULL && setvbuf(full, buffer, _IOFBF, sizeof buffer) == 0)
        REQUIRE(!MemoryContextProfileWrite(NULL, full) && errno == ENOSPC);
}

/* The system may refuse any request while sampling starts or runs, and no call fails in silence. */
void drill_refusals(void) {
    MemoryContext context = drill_context(NULL, "starved");
    raise_and_catch(EARLIER_ERROR);
    MemoryContextAlloc(context, drill.size);
    size_t nth = 1 + drill_choose(12);
    machine_fail(MAPS, nth, drill_choose(2));
    FlushErrorState();
    unsigned first = drill_choose(3);
    bool is_set = first == 0 ? MemoryContextSetProfileFile("/dev/null")
                             : first == 1 || MemoryContextSetProfileRate(1);
    is_set = is_set && MemoryContextSetGuardRate(1) && MemoryContextSetProfileRate(1);
    REQUIRE(is_set || (said("out of memory") && machine.refusals != 0));
    MemoryContextSwitchTo(context);
    for (int count = 0; count < 3; count++) {
        char *chunk = palloc_extended(drill.size, MCXT_ALLOC_NO_OOM);
        if (chunk != NULL)
            fill(chunk, drill.size, 0);
    }
    size_t refusals = machine.refusals;
    REQUIRE(!is_set || MemoryContextProfileWrite(NULL, report_file(SIZE_MAX)) ||
            machine.refusals > refusals);
    refusals = machine.refusals;
    REQUIRE(!is_set || MemoryContextSitesWrite(context, report_file(SIZE_MAX)) ||
            machine.refusals > refusals);
    MemoryContextCheck(context);
    machine_fail(0, 0, false);
    REQUIRE(MemoryContextSetGuardRate(1) && MemoryContextSetProfileRate(1));
    MemoryContextReset(context);
    REQUIRE(is_guarded_chunk(drill_allocate(context, drill.size)) ||
            drill.kind == MCXT_KIND_CONCURRENT);
}

/* The handler that was there before runs as the kernel would have run it. */
void drill_faults(void) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    REQUIRE(MemoryContextSetGuardRate(1));
    REQUIRE(watch_scene_fault(page_after_a_hole(0) - 1, drill_choose(2))[0] == '\0');
    REQUIRE(sigismember(&watch_scene_mask, SIGUSR1) && sigismember(&watch_scene_mask, SIGSEGV));
    REQUIRE(!sigismember(&watch_scene_mask, SIGUSR2));
}
