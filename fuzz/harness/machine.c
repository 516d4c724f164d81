#include "fuzz/harness/machine.h"

Machine machine;

void machine_fail(int calls, size_t nth, bool persistent) {
    machine.failing_calls = calls;
    machine.until_failure = nth;
    machine.keeps_failing = persistent;
}

#ifdef MCXT_PATH_PROBES

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "mcxt/base/probe.h"

#define ZONE_SIZE ((size_t)8 << 30)
#define REGION_SIZE (((size_t)1 << 40) + ZONE_SIZE)
#define REGION_ALIGNMENT ((size_t)128 << 20)
#define LARGEST_REFUSED_DISCARD ((size_t)64 << 20)
#define HUGE_PAGE ((size_t)2 << 20)
/* The library keeps only the clock's low 32 bits, which wrap soon after this. */
#define FIRST_MOMENT (UINT32_MAX - UINT64_C(3000))

enum { MAX_MAPPINGS = 512 };

typedef struct Mapping {
    char *start;
    char *end;
} Mapping;

/* In order, and merged where they touch. */
static Mapping mappings[MAX_MAPPINGS];
static size_t mapping_count;
static char *region;

extern char __start_mcxt_heap_state[], __stop_mcxt_heap_state[];
extern MCXT_THREAD_LOCAL struct mcxt_thread_cache *mcxt_own_cache;

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static void protect(char *start, size_t size, int access) {
    REQUIRE(mmap(start, size, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
                 0) == start);
}

/* The first mapping that ends after an address. */
UNTRACED static size_t mapping_from(const char *address) {
    size_t at = 0;
    while (at < mapping_count && mappings[at].end <= address)
        at++;
    return at;
}

UNTRACED static void replace_mappings(size_t at, size_t count, Mapping first, Mapping second) {
    size_t added = (size_t)(first.start != first.end) + (second.start != second.end);
    REQUIRE(mapping_count + added < MAX_MAPPINGS);
    memmove(&mappings[at + added], &mappings[at + count],
            (mapping_count - at - count) * sizeof first);
    mapping_count += added - count;
    if (first.start != first.end)
        mappings[at++] = first;
    if (second.start != second.end)
        mappings[at] = second;
}

UNTRACED static void note_mapped(char *start, size_t size) {
    Mapping merged = {start, start + size};
    size_t at = mapping_from(start);
    size_t count = 0;
    if (at < mapping_count && mappings[at].start == merged.end)
        merged.end = mappings[at + count++].end;
    if (at > 0 && mappings[at - 1].end == start) {
        merged.start = mappings[--at].start;
        count++;
    }
    replace_mappings(at, count, merged, (Mapping){0});
    machine.mapped += size;
}

/* Linux would let the library unmap what is not its own. */
static void unmap(char *start, size_t size) {
    size_t at = mapping_from(start);
    REQUIRE(size != 0 && ((uintptr_t)start | size) % page_size() == 0);
    REQUIRE(at < mapping_count && mappings[at].start <= start && start + size <= mappings[at].end);
    replace_mappings(at, 1, (Mapping){mappings[at].start, start},
                     (Mapping){start + size, mappings[at].end});
    machine.mapped -= size;
    protect(start, size, PROT_NONE);
}

/* As with vm.max_map_count, a process that has too many mappings can't split one. */
static int unmap_in_region(void *pages, size_t size) {
    const Mapping *around = &mappings[mapping_from(pages)];
    if (mapping_count >= MAX_MAPPINGS / 4 && around->start != pages &&
        around->end != (char *)pages + size) {
        machine.ever_refused |= UNMAPS;
        return -1;
    }
    unmap(pages, size);
    return 0;
}

/* The highest or lowest gap that fits. As Linux does, it aligns a multiple of a huge page. */
UNTRACED static char *find_place(size_t size) {
    char *low = machine.placement == FAR_AWAY ? region : region + REGION_SIZE - ZONE_SIZE;
    char *high = low + ZONE_SIZE;
    size_t alignment = size % HUGE_PAGE == 0 ? HUGE_PAGE : 1;
    char *found = NULL;
    for (size_t at = mapping_from(low); low < high; at++) {
        char *end = at < mapping_count && mappings[at].start < high ? mappings[at].start : high;
        low += (0 - (uintptr_t)low) % alignment;
        if (low < end && size <= (size_t)(end - low)) {
            if (machine.placement == UPWARD)
                return low;
            found = end - size - (uintptr_t)(end - size) % alignment;
        }
        low = end == high ? high : mappings[at].end;
    }
    return found;
}

static bool allows_growth(size_t size) {
    return machine.is_reliable ||
           (mapping_count < MAX_MAPPINGS / 4 &&
            (machine.address_limit == 0 || machine.mapped + size <= machine.address_limit));
}

static void *map_in_region(void *hint, size_t size, int access, int flags, int file, long at) {
    REQUIRE(hint == NULL && (flags & MAP_ANONYMOUS) && file == -1 && at == 0);
    REQUIRE(size != 0 && size % page_size() == 0);
    char *start = find_place(size);
    if (start == NULL || !allows_growth(size)) {
        machine.refusals++;
        machine.ever_refused |= MAPS;
        return MAP_FAILED;
    }
    protect(start, size, access);
    note_mapped(start, size);
    return start;
}

static void *remap_in_region(void *pages, size_t old_size, size_t size, int flags) {
    REQUIRE(flags == MREMAP_MAYMOVE && size > old_size && size % page_size() == 0);
    char *start = pages;
    char *moved = find_place(size);
    if (moved == NULL || !allows_growth(size - old_size))
        return MAP_FAILED;
    size_t next = mapping_from(start + old_size);
    char *end = next < mapping_count ? mappings[next].start : region + REGION_SIZE;
    if (start + size <= end) {
        protect(start + old_size, size - old_size, PROT_READ | PROT_WRITE);
        note_mapped(start + old_size, size - old_size);
        return start;
    }
    /* MemorySanitizer does not follow mremap, but takes what is newly mapped as initialised. */
    protect(moved, size, PROT_NONE);
    if (mremap(start, old_size, size, MREMAP_MAYMOVE | MREMAP_FIXED, moved) != moved) {
        protect(moved, size, PROT_NONE);
        return MAP_FAILED;
    }
    note_mapped(moved, size);
    unmap(start, old_size);
    return moved;
}

static bool refuses(mcxt_probe_call call, size_t size) {
    int bit = 1 << call;
    /* The library would have to read it all, which takes longer than an input may. */
    if (call == MCXT_CALL_DISCARD && size > LARGEST_REFUSED_DISCARD)
        return false;
    if (machine.is_reliable || !(machine.failing_calls & bit) || machine.until_failure == 0)
        return false;
    bool is_due = machine.until_failure == 1;
    machine.until_failure -= !(is_due && machine.keeps_failing);
    machine.refusals += is_due && (bit & (MAPS | MALLOCS));
    machine.ever_refused |= is_due ? bit : 0;
    return is_due;
}

static void take_over(void) {
    /* The thread's page for messages outlives every run, so it must lie outside the region. */
    MemoryContextTryCreate(NULL, NULL, NULL);
    FlushErrorState();
    /* Huge pages would make what is resident a matter of chance. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    region = mmap(NULL, REGION_SIZE + REGION_ALIGNMENT, PROT_NONE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(region != MAP_FAILED);
    region += (0 - (uintptr_t)region) % REGION_ALIGNMENT;
    mcxt_probe_mmap = map_in_region;
    mcxt_probe_munmap = unmap_in_region;
    mcxt_probe_mremap = remap_in_region;
    mcxt_probe_refuses = refuses;
    mcxt_probe_may_unload = true;
}

void machine_restart(void) {
    static char *first_state;
    size_t size = (size_t)(__stop_mcxt_heap_state - __start_mcxt_heap_state);
    if (first_state == NULL) {
        first_state = malloc(size);
        REQUIRE(first_state != NULL);
        memcpy(first_state, __start_mcxt_heap_state, size);
        take_over();
    }
    while (mapping_count != 0)
        unmap(mappings[0].start, (size_t)(mappings[0].end - mappings[0].start));
    memcpy(__start_mcxt_heap_state, first_state, size);
    mcxt_own_cache = NULL;
    mcxt_probe_clock = FIRST_MOMENT;
    machine = (Machine){0};
}

size_t machine_unload(void) {
    extern void mcxt_mappings_unmap_all(void);
    machine.is_reliable = true;
    mcxt_mappings_unmap_all();
    size_t left = machine.mapped;
    machine_restart();
    return left;
}

BEGIN_BY_TURNS
void machine_wait(size_t milliseconds) { mcxt_probe_clock += milliseconds; }
END_BY_TURNS

UNTRACED size_t machine_resident(void) {
    static unsigned char pages[4096];
    size_t page = page_size();
    size_t bytes = 0;
    for (size_t at = 0; at < mapping_count; at++) {
        for (char *start = mappings[at].start; start < mappings[at].end;) {
            size_t count = (size_t)(mappings[at].end - start) / page;
            count = count < sizeof pages ? count : sizeof pages;
            REQUIRE(mincore(start, count * page, pages) == 0);
            for (size_t i = 0; i < count; i++)
                bytes += (pages[i] & 1) * page;
            start += count * page;
        }
    }
    return bytes;
}

#else

void machine_restart(void) { machine = (Machine){0}; }

size_t machine_unload(void) { return 0; }

void machine_wait(size_t milliseconds) { (void)milliseconds; }

size_t machine_resident(void) { return 0; }

#endif
