#include "fuzz/harness/budget_scenes.h"

enum { SPILL_BUDGET = 48 << 10, SPILL_TURNS = 3 };

static struct {
    MemoryContext budget, asker, cache;
    Need need;
    Remedy remedy;
    size_t stalls;
    size_t calls, turns;
    size_t size;   /* of the request that is being made, if the callback should hear just that */
    bool declined; /* in the last request */
    char *chunk;   /* it must come through every turn unchanged, or is NULL */
    size_t chunk_size;
} spill;

static MemoryContext create_of_kind(MemoryContext parent, int kind, size_t size) {
    return MemoryContextCreateExtended(
        parent, "part",
        &(MemoryContextOptions){.kind = kind,
                                .init_block_size = kind == MCXT_KIND_SLAB ? 8192 : 1024,
                                .chunk_size = kind == MCXT_KIND_SLAB ? size : 0});
}

static bool try_remedy(MemoryContext limited, size_t size, void *arg) {
    REQUIRE(limited == spill.budget && arg == &spill && !spill.declined);
    REQUIRE(spill.size == 0 || size == spill.size);
    REQUIRE(MemoryContextMemAllocated(limited, true) <= MemoryContextGetLimit(limited));
    ATTEMPT(MemoryContextDelete(spill.calls % 2 ? spill.asker : limited));
    REQUIRE(raised == MCXT_ERROR_INVALID_OPERATION && said("limit callback"));
    REQUIRE(MemoryContextMalloc(spill.cache, 1 << 20) == NULL);
    if (spill.calls++ % (spill.stalls + 1) != spill.stalls)
        return true;
    spill.turns++;
    if (spill.remedy == CANCEL)
        mcxt_raise(CALLBACK_ERROR, "cancelled");
    if (spill.remedy == RAISE_LIMIT) {
        MemoryContextSetLimit(limited, MemoryContextGetLimit(limited) + 8192);
    } else if (spill.remedy == EVICT && !MemoryContextIsEmpty(spill.cache)) {
        MemoryContextReset(spill.cache);
    } else if (spill.remedy == RESET_ASKER && spill.need != GROWING_CHUNK && spill.chunk != NULL) {
        MemoryContextReset(spill.asker);
        spill.chunk = NULL;
    } else {
        spill.declined = true;
    }
    return !spill.declined;
}

static void *make_request(size_t size, MemoryContext arrival) {
    if (spill.need == NEW_CHUNKS)
        return MemoryContextAlloc(spill.asker, spill.size = size);
    if (spill.need == MALLOC_FACE)
        return MemoryContextMalloc(spill.asker, spill.size = size);
    if (spill.need == CHILDREN)
        return create_of_kind(spill.asker, (int)(size % 5), size);
    if (spill.need == ARRIVALS) {
        spill.size = MemoryContextMemAllocated(arrival, true);
        MemoryContextSetParent(arrival, spill.asker);
        return arrival;
    }
    char *grown = repalloc(spill.chunk, spill.size = spill.chunk_size + 8 * size);
    REQUIRE(holds(grown, spill.chunk_size, spill.chunk_size, 7));
    fill(spill.chunk = grown, spill.chunk_size = spill.size, 7);
    return grown;
}

/* A request fails just if the callback has said so, and then the limit is named. */
static void check_request(size_t size) {
    MemoryContext arrival = spill.need == ARRIVALS ? create_of_kind(NULL, 0, 0) : NULL;
    size_t turns = spill.turns;
    spill.declined = false;
    ATTEMPT(result = make_request(size, arrival));
    if (spill.remedy == CANCEL && spill.turns != turns)
        REQUIRE(raised == CALLBACK_ERROR);
    else if (spill.declined)
        REQUIRE(result == NULL && said("\"budget\" has a limit") &&
                raised == (spill.need == MALLOC_FACE ? 0 : MCXT_ERROR_OUT_OF_MEMORY));
    else
        REQUIRE(result != NULL);
    if (arrival != NULL && result == NULL)
        MemoryContextDelete(arrival);
    REQUIRE(spill.chunk == NULL || holds(spill.chunk, spill.chunk_size, spill.chunk_size, 7));
}

void budget_scene_spill(int kind, int need, int remedy, size_t size, size_t stalls) {
    memset(&spill, 0, sizeof spill);
    bool can_grow = kind != MCXT_KIND_SLAB && kind != MCXT_KIND_BUMP;
    spill.need = need == GROWING_CHUNK && !can_grow ? NEW_CHUNKS : (Need)need;
    spill.remedy = (Remedy)remedy;
    spill.stalls = stalls;
    spill.budget = AllocSetContextCreate(NULL, "budget", ALLOCSET_SMALL_SIZES);
    MemoryContextSetLimit(spill.budget, SPILL_BUDGET);
    spill.asker = create_of_kind(spill.budget, kind, size);
    spill.cache = create_of_kind(spill.budget, MCXT_KIND_ALLOCSET, 0);
    fill(spill.chunk = MemoryContextAlloc(spill.asker, size), spill.chunk_size = size, 7);
    MemoryContextAlloc(spill.cache, SPILL_BUDGET / 2);
    MemoryContextSetLimitCallback(spill.budget, try_remedy, &spill);
    for (size_t requests = 0; spill.turns < SPILL_TURNS; requests++) {
        REQUIRE(requests < 4 * SPILL_BUDGET / size);
        check_request(size);
    }
    MemoryContextSetLimitCallback(spill.budget, NULL, NULL);
    size_t calls = spill.calls;
    REQUIRE(MemoryContextMalloc(spill.cache, 1 << 20) == NULL && spill.calls == calls);
    REQUIRE(MemoryContextMemPeak(spill.budget) <= MemoryContextGetLimit(spill.budget));
    MemoryContextCheck(spill.budget);
    MemoryContextDelete(spill.budget);
}

/* ---- Baselines ---- */

enum { OLD_CHUNKS = 4 };

static MemoryGrowth growth;

static void print_growth(void *baseline) { growth = MemoryBaselineGrowth(baseline, true); }

static void check_growth(void *baseline) { MemoryBaselineCheck(baseline); }

/* Each call is a site of its own, since the barrier keeps it from being merged or jumped to. */
#define ALLOCATE_HERE(context, size)                                                               \
    (chunks[SPARE_CHUNK] = mcxt_MemoryContextAlloc(context, size), __extension__({                 \
         __asm__ volatile("" : : "i"(__COUNTER__) : "memory");                                     \
         chunks[SPARE_CHUNK];                                                                      \
     }))

static void gain_at_many_sites(MemoryContext context, size_t count, size_t size) {
#define GAIN() (void)(count > 0 && count-- && ALLOCATE_HERE(context, size))
#define GAIN4() GAIN(), GAIN(), GAIN(), GAIN()
    while (count > 0)
        GAIN4(), GAIN4(), GAIN4();
}

void budget_scene_baseline(int kind, size_t gained, size_t lost, size_t children, size_t size) {
    MemoryContext root = create_of_kind(NULL, MCXT_KIND_ALLOCSET, 0);
    MemoryContext part = create_of_kind(root, kind, size);
    void *old[OLD_CHUNKS];
    for (size_t at = 0; at < OLD_CHUNKS; at++)
        old[at] = ALLOCATE_HERE(root, size + 1);
    MemoryBaseline baseline = MemoryBaselineCreate(root);
    REQUIRE((baseline != NULL) == debug_variant());
    gain_at_many_sites(part, gained, size);
    for (size_t at = 0; at < lost; at++)
        pfree(old[at]);
    for (size_t at = 0; at < children; at++)
        BumpContextCreate(root, "forgotten", ALLOCSET_SMALL_SIZES);

    bool has_grown = debug_variant() && (gained > lost || children > 0);
    REQUIRE(!report_of_abort_in(print_growth, baseline));
    REQUIRE(growth.chunks == (has_grown ? gained : 0) && growth.bytes == growth.chunks * size);
    REQUIRE(growth.contexts == (has_grown ? children : 0));
    REQUIRE(MemoryBaselineGrowth(baseline, false).bytes == growth.bytes);
    /* A tool has a log of its own, and would end the run. */
    if (strcmp(mcxt_variant(), "checking") == 0) {
        REQUIRE((report_lines() != 0) == has_grown);
        REQUIRE(!has_grown || report_count(0, children > 0 ? "contexts were" : "chunks were") == 1);
        REQUIRE(report_of_abort_in(check_growth, baseline) == has_grown);
        REQUIRE(!has_grown || report_count(0, "%zu byte(s) leaked in %zu allocation(s) and %zu con",
                                           gained * size, gained, children) == 1);
    } else if (!has_grown) {
        MemoryBaselineCheck(baseline);
    }
    MemoryBaselineDelete(baseline);
    MemoryContextDelete(root);
}
