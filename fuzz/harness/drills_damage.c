/* Drills in which the program has written over the library's own words. */
#include "fuzz/harness/drills.h"

/* Gives a link the form that the library would have, so that only its target is wrong. */
static void forge_link(char *link, const void *target) {
    uint64_t word = (uintptr_t)target * MCXT_SCRAMBLER ^ (uintptr_t)link;
    memcpy(link, &word, sizeof word);
}

static void *free_in_other_thread(void *chunk) {
    pfree(chunk);
    return NULL;
}

static void damage_freelist(MemoryContext context, char *chunk, const char *live) {
    unsigned how = drill_choose(5);
    if (how == 0) {
        memset(chunk, 0x5a, 8);
        MemoryContextSwitchTo(context);
        ATTEMPT(MemoryContextSetProfileRate(100), MemoryContextCheck(context));
        REQUIRE(raised == FATAL_ERROR && said("context \"outer/listed\", corrupt freelist link"));
        return;
    }
    /* It leads out of the context, to its first block's header, to a live chunk, or to itself. */
    const void *targets[] = {&drill.size, (char *)context - 8, live, chunk};
    forge_link(chunk, targets[how - 1]);
    if (how == 1 && drill.kind == MCXT_KIND_ALLOCSET && drill_choose(2)) {
        forge_link(chunks[SPARE_CHUNK], NULL);
        forge_link(chunk, chunks[SPARE_CHUNK]);
        REFUSED(FATAL_ERROR, "leads out of its context", MemoryContextTrim(context));
        return;
    }
    MemoryContextSwitchTo(context);
    if (how == 4)
        MemoryContextSetProfileRate(100);
    REFUSED(FATAL_ERROR, "has a corrupt header", MemoryContextCheck(context));
}

static void damage_queue(MemoryContext context, char *chunk) {
    drill_in_thread(free_in_other_thread, chunk);
    if (drill_choose(2)) {
        flip(chunk, -3, 0x40);
        REFUSED(FATAL_ERROR, "has a corrupt header", MemoryContextTrim(context));
    } else {
        forge_link(chunks[SPARE_CHUNK], NULL);
        forge_link(chunk, chunks[SPARE_CHUNK]);
        REFUSED(FATAL_ERROR, "leads out of its context", MemoryContextTrim(context));
    }
}

/* In a debug variant the quarantine's link lies at the start of the chunk's record. */
static void damage_quarantine(MemoryContext context, char *chunk, char *live) {
    pfree(MemoryContextAlloc(context, drill.size));
    forge_link(chunk - 24, drill_choose(2) ? chunks[SPARE_CHUNK] + 64 : live + 8);
    MemoryContextSetQuarantine(0);
    REFUSED(FATAL_ERROR, "leads to no chunk", pfree(live));
}

/* A freed chunk's link or header that was written over is reported when it is next read. */
void drill_damage_in_lists(void) {
    DRILL_AVOID(BUMPS | GENERATIONS | (debug_variant() ? CONCURRENTS : 0));
    drill.size = 24 + drill.size % 500;
    MemoryContext outer = AllocSetContextCreate(NULL, "outer", ALLOCSET_DEFAULT_SIZES);
    MemoryContext context = drill_context(outer, "listed");
    chunks[SPARE_CHUNK] = MemoryContextAllocZero(outer, 128);
    char *chunk = MemoryContextAlloc(context, drill.size);
    char *live = MemoryContextAllocZero(context, drill.size);
    if (drill.kind == MCXT_KIND_CONCURRENT) {
        damage_queue(context, chunk);
        return;
    }
    pfree(chunk);
    if (debug_variant())
        damage_quarantine(context, chunk, live);
    else
        damage_freelist(context, chunk, live);
}

static void do_nothing(void *unused) { (void)unused; }

static void damage_callbacks(MemoryContext context) {
    static MemoryContextCallback records[3], stranger = {do_nothing, NULL, NULL};
    for (size_t at = 0; at < 2; at++) {
        records[at] = (MemoryContextCallback){do_nothing, NULL, NULL};
        MemoryContextRegisterResetCallback(context, &records[at]);
    }
    bool is_cut = drill_choose(2);
    records[is_cut].next = is_cut ? NULL : &stranger;
    MemoryContextUnregisterResetCallback(context, &records[2]);
    REFUSED(FATAL_ERROR, "list of reset callbacks is broken", MemoryContextReset(context));
}

/* A record that is lost is still reported, with as much as the bytes around it tell. */
static void damage_record(MemoryContext context) {
    char *chunk = MemoryContextAlloc(context, drill.size);
    unsigned how = drill_choose(3);
    if (how != 0)
        (how == 1 ? MemoryContextReset : MemoryContextDelete)(context);
    memset(chunk - 16, 0xff, 14);
    REQUIRE(MemoryContextDescribeAddress(chunk));
    REFUSED(FATAL_ERROR, "within offsets -", MemoryContextCheck(TopMemoryContext));
    REQUIRE(said(" to -3, ") && said("unknown size") == (how != 0));
}

void drill_damage_elsewhere(void) {
    DRILL_AVOID(CONCURRENTS | SLABS);
    MemoryContext context = drill_context(TopMemoryContext, "damaged");
    mcxt_fast_state *state = (mcxt_fast_state *)(void *)context;
    unsigned how = drill_choose(4);
    if (how < 2) {
        state->end = how == 0 ? state->cursor - 8 : state->end + 4096;
        REFUSED(FATAL_ERROR, "its cursor disagrees", MemoryContextCheck(context));
    } else if (how == 2) {
        damage_callbacks(context);
    } else if (debug_variant()) {
        damage_record(context);
    }
}
