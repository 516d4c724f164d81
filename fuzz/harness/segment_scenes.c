#include "fuzz/harness/segment_scenes.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

/* A structure of 8 bytes, with its entry. */
enum { STRIDE = ENTRY_BYTES + 8 };

static bool visit_all(const ShmemStructInfo *info, void *unused) {
    (void)unused;
    return info != NULL;
}

static char *base_of(ShmemSegment handle) {
    return (char *)ShmemOffsetToPointer(handle, FIRST_ENTRY_AT, 0) - FIRST_ENTRY_AT;
}

static char *obtain_numbered(ShmemSegment handle, size_t number, bool *was_found) {
    char name[24];
    snprintf(name, sizeof name, "%zu", number);
    return ShmemSegmentTryInitStruct(handle, name, 8, was_found);
}

#ifdef MCXT_PATH_PROBES

extern int (*mcxt_probe_shared_call)(const char *call);
extern _Atomic size_t mcxt_probe_shared_mapped, mcxt_probe_entries_read;

static unsigned table_refusals;
static size_t table_requests;
static size_t mapped_before_names;

static int refuse_table(const char *call) {
    if (strcmp(call, "mmap private") != 0)
        return 0;
    size_t bit = table_requests++ / 16;
    return bit < 8 && table_refusals >> bit & 1 ? ENOMEM : 0;
}

static void start_watching_names(int refusals) {
    table_refusals = (unsigned)refusals;
    mcxt_probe_shared_call = refuse_table;
    table_requests = 0;
    mcxt_probe_entries_read = 0;
    mapped_before_names = mcxt_probe_shared_mapped;
}

static void stop_watching_names(size_t most_entries_read) {
    mcxt_probe_shared_call = NULL;
    REQUIRE(mcxt_probe_entries_read <= most_entries_read);
    REQUIRE(mcxt_probe_shared_mapped == mapped_before_names);
}

static struct {
    ShmemSegment handle;
    char *base;
    Intrusion intrusion;
    size_t wanted;
    char *structure; /* what the intruder got */
} intruder;

static int intrude(const char *call) {
    REQUIRE(strcmp(call, "mmap private") == 0);
    mcxt_probe_shared_call = NULL;
    size_t number = intruder.wanted + (intruder.intrusion != ADDS_SAME);
    intruder.structure = obtain_numbered(intruder.handle, number, &(bool){0});
    if (intruder.intrusion == SPOILS_TOP)
        flip(intruder.base, TOP_AT, 2);
    else if (intruder.intrusion == SPOILS_ENTRY)
        flip(intruder.structure, -1, 1);
    return 0;
}

void segment_scene_intrusion(int intrusion) {
    size_t mapped = mcxt_probe_shared_mapped;
    ShmemSegment handle = intruder.handle = ShmemCreate(NULL, 8192, NULL);
    intruder.base = base_of(handle);
    intruder.intrusion = (Intrusion)intrusion;
    intruder.structure = NULL;
    mcxt_probe_shared_call = intrude;
    bool was_found = false;
    char *structure = NULL;
    for (intruder.wanted = 0; intruder.structure == NULL && intruder.wanted < 40; intruder.wanted++)
        structure = obtain_numbered(handle, intruder.wanted, &was_found);
    REQUIRE(intruder.structure != NULL);
    if (intrusion == SPOILS_TOP || intrusion == SPOILS_ENTRY)
        REQUIRE(structure == NULL && said("is corrupt"));
    else if (intrusion == ADDS_SAME)
        REQUIRE(was_found && structure == intruder.structure);
    else
        REQUIRE(!was_found && structure == intruder.structure + STRIDE);
    if (intrusion == DROPS_ENTRY) {
        REQUIRE(obtain_numbered(handle, 0, &was_found) != NULL && was_found);
        *(uint64_t *)(void *)(intruder.base + NEWEST_AT) -= STRIDE;
        REQUIRE(obtain_numbered(handle, 0, &was_found) == NULL && said("has lost the entry"));
    }
    ShmemDetach(handle);
    REQUIRE(mcxt_probe_shared_mapped == mapped);
}

#else

void segment_scene_intrusion(int intrusion) { (void)intrusion; }

static void start_watching_names(int refusals) { (void)refusals; }

static void stop_watching_names(size_t most_entries_read) { (void)most_entries_read; }

#endif

void segment_scene_names(size_t count, int refusals, size_t damage) {
    REQUIRE(count > 0);
    start_watching_names(refusals);
    ShmemSegment handle = ShmemCreate(NULL, FIRST_ENTRY_AT + (count + 1) * STRIDE, NULL);
    char *base = base_of(handle);
    bool was_found;
    for (size_t i = 0; i < 2 * count; i++) {
        char *expected = base + FIRST_ENTRY_AT + i % count * STRIDE + ENTRY_BYTES;
        REQUIRE(obtain_numbered(handle, i % count, &was_found) == expected);
        REQUIRE(was_found == (i >= count));
    }
    if (damage != 0) {
        size_t victim = damage / 256 % count;
        size_t byte = damage / 8 % 32;
        size_t at = byte < 28 ? FIRST_ENTRY_AT + victim * STRIDE + byte : NEWEST_AT + byte - 28;
        flip(base, (int)at, 1 << damage % 8);
        char *structure = obtain_numbered(handle, victim, &was_found);
        REQUIRE(structure == NULL ? mcxt_error_code() == MCXT_ERROR_INVALID_SEGMENT ||
                                        mcxt_error_code() == MCXT_ERROR_INVALID_SIZE
                                  : (size_t)(structure - base) <= ShmemSegmentSize(handle) - 8);
        /* An entry can't be moved onto the next structure, or beyond. */
        REQUIRE(structure == NULL || !was_found ||
                structure < base + FIRST_ENTRY_AT + (victim + 1) * STRIDE + ENTRY_BYTES);
    }
    ShmemDetach(handle);
    /* A few names are searched without a table, and each refusal costs one search of them all. */
    stop_watching_names(400 + count * (15 + 16 * (size_t)__builtin_popcount((unsigned)refusals)));
}

static struct {
    ShmemSegment handle;
    Ending ending;
    bool nested;
    jmp_buf landing;
} leaving;

static void use_segments_in_child(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(ShmemAbandonInitializers(0) != 0 || !ShmemTryDetach(ShmemCreate(NULL, 1, NULL)));
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    REQUIRE(status == 0);
}

static bool end_as_chosen(void *structure, size_t size, void *is_inner) {
    fill_zeroed(structure, size, NULL);
    REQUIRE(ShmemTryCreate(NULL, 1, NULL) == NULL && said("called from the initializer"));
    if (leaving.nested && is_inner == NULL)
        return ShmemSegmentTryInitStructWith(leaving.handle, "inner", size, end_as_chosen,
                                             &leaving);
    if (leaving.ending == JUMPS || leaving.ending == JUMPS_UNNOTICED)
        longjmp(leaving.landing, 1);
    if (leaving.ending == EXITS_THREAD)
        pthread_exit(NULL);
    if (leaving.ending == FORKS)
        use_segments_in_child();
    return leaving.ending == ABANDONS_ITSELF && ShmemAbandonInitializers(leaving.nested) == 1;
}

static void *obtain_and_end(void *unused) {
    REQUIRE(ShmemSegmentTryInitStructWith(leaving.handle, "outer", 8, end_as_chosen, NULL) == NULL);
    REQUIRE(said(leaving.ending == ABANDONS_ITSELF && !leaving.nested ? "without its lock"
                                                                      : "\"outer\" failed"));
    return unused;
}

static void end_and_recover(void) {
    if (leaving.ending == EXITS_THREAD) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, obtain_and_end, NULL) == 0);
        pthread_join(thread, NULL);
    } else if (setjmp(leaving.landing) == 0) {
        obtain_and_end(NULL);
    } else {
        if (leaving.ending == JUMPS_UNNOTICED)
            REQUIRE(!ShmemTryDetach(leaving.handle) && said("still locked"));
        REQUIRE(ShmemAbandonInitializers(0) == 1U + leaving.nested);
    }
    mcxt_raise(SCOPE_ERROR, "this must reach the scene's own PG_TRY");
}

void segment_scene_ending(int ending, bool nested) {
    leaving.handle = ShmemCreate(NULL, 1, NULL);
    leaving.ending = (Ending)ending;
    leaving.nested = nested;
    ATTEMPT(end_and_recover());
    REQUIRE(raised == SCOPE_ERROR && ShmemAbandonInitializers(0) == 0);
    bool was_found = true;
    REQUIRE(is_zero(ShmemSegmentInitStruct(leaving.handle, "inner", 8, &was_found), 8) &&
            !was_found);
    REQUIRE(is_zero(ShmemSegmentInitStruct(leaving.handle, "outer", 8, &was_found), 8) &&
            !was_found);
    ShmemDetach(leaving.handle);
}

#define SEGMENT_REFUSED(text, call)                                                                \
    (FlushErrorState(), REQUIRE(!(call) && errno == EINVAL && said(text)))

static void refuse_each_use(ShmemSegment handle, const void *inside, const char *text) {
    SEGMENT_REFUSED(text, ShmemSegmentTryAlloc(handle, 8));
    SEGMENT_REFUSED(text, ShmemSegmentTryInitStruct(handle, "a", 8, &(bool){0}));
    SEGMENT_REFUSED(text, ShmemSegmentTryInitStructWith(handle, "a", 8, fill_zeroed, NULL));
    SEGMENT_REFUSED(text, ShmemTryPointerToOffset(handle, inside, &(ShmemOffset){0}));
    SEGMENT_REFUSED(text, ShmemTryOffsetToPointer(handle, FIRST_ENTRY_AT, 0, &(void *){0}));
    SEGMENT_REFUSED(text, ShmemSegmentTryFreeSpace(handle, &(size_t){0}));
    SEGMENT_REFUSED(text, ShmemSegmentTryWalk(handle, visit_all, NULL));
    ATTEMPT(ShmemSegmentAllocNoError(handle, 8));
    REQUIRE(raised != 0 && said(text));
}

void segment_scene_refusals(void) {
    ShmemSegment handle = ShmemCreate(NULL, 1, NULL);
    char *base = base_of(handle);
    SEGMENT_REFUSED("NULL name", ShmemTryAttach(NULL, NULL));
    SEGMENT_REFUSED("NULL name", ShmemTryRemove(NULL, NULL));
    SEGMENT_REFUSED("segment name", ShmemTryCreate("/", 1, NULL));
    SEGMENT_REFUSED("NULL found", ShmemTryInitStruct("a", 8, NULL));
    SEGMENT_REFUSED("NULL initializer", ShmemSegmentTryInitStructWith(handle, "a", 8, NULL, NULL));
    SEGMENT_REFUSED("NULL offset", ShmemTryPointerToOffset(handle, NULL, NULL));
    SEGMENT_REFUSED("NULL pointer", ShmemTryOffsetToPointer(handle, 0, 0, NULL));
    SEGMENT_REFUSED("NULL bytes", ShmemSegmentTryFreeSpace(handle, NULL));
    ATTEMPT(ShmemSegmentWalk(handle, NULL, NULL));
    REQUIRE(raised == MCXT_ERROR_INVALID_ARGUMENT);
    ATTEMPT(ShmemSegmentInitStructWith(NULL, "a", 8, NULL, NULL));
    REQUIRE(raised == MCXT_ERROR_INVALID_ARGUMENT);
    ATTEMPT(ShmemSegmentInitStructWith(handle, "a", 8, NULL, NULL));
    REQUIRE(raised == MCXT_ERROR_INVALID_ARGUMENT);
    ShmemSegment usual = ShmemSetDefault(NULL);
    SEGMENT_REFUSED("no default segment", ShmemTryAlloc(8));
    SEGMENT_REFUSED("no default segment", ShmemTryInitStruct("a", 8, &(bool){0}));
    ShmemSetDefault(usual);
    REQUIRE(ShmemTryRemove(segment_name(), NULL));
    refuse_each_use(NULL, base, "NULL segment");
    flip(base, TOP_AT, 1);
    refuse_each_use(handle, base + FIRST_ENTRY_AT, "is corrupt");
    ShmemDetach(handle);
}
