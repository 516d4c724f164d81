/* The two sources that every process has, the choice between them, and their totals. */
#include <stdlib.h>

#include "mcxt/base/probe.h"
#include "mcxt/errors/errors.h"
#include "mcxt/os/c_heap.h"
#include "mcxt/os/environment.h"
#include "mcxt/os/lock.h"
#include "mcxt/os/settings.h"
#include "mcxt/source/source.h"

/*
 * Larger blocks would be no faster, and a few live chunks would keep more memory from going back.
 */
#define LARGEST_BUILT_IN_BLOCK (256 * MCXT_KB)

/* No malloc can give more, and a sanitizer's would abort rather than return NULL. */
#define LARGEST_MALLOC ((uint64_t)1 << 39)
#define MALLOC_IS_ALIGNED (MCXT_OS_MALLOC_ALIGNMENT >= MCXT_BLOCK_ALIGNMENT)

static atomic_size_t malloc_bytes;

static void *call_malloc(void *old, size_t size, bool zeroed) {
    if (size > mcxt_min(PTRDIFF_MAX, (size_t)(LARGEST_MALLOC - 1)) ||
        MCXT_REFUSED(MCXT_CALL_MALLOC, size))
        return NULL;
    if (MALLOC_IS_ALIGNED)
        return zeroed ? calloc(1, size) : old != NULL ? realloc(old, size) : malloc(size);
    void *memory = mcxt_os_aligned_alloc(MCXT_BLOCK_ALIGNMENT, size);
    return memory != NULL && zeroed ? memset(memory, 0, size) : memory;
}

static void *take_from_malloc(void *old, size_t old_size, size_t size, bool zeroed) {
    void *memory = call_malloc(old, size, zeroed);
    if (memory == NULL && mcxt_heap_give_up_caches())
        memory = call_malloc(old, size, zeroed);
    if (memory != NULL)
        atomic_fetch_add_explicit(&malloc_bytes, size - old_size, memory_order_relaxed);
    return memory;
}

static void *allocate_by_malloc(void *unused, size_t size) {
    (void)unused;
    return take_from_malloc(NULL, 0, size, false);
}

void *mcxt_malloc_zeroed(size_t size) { return take_from_malloc(NULL, 0, size, true); }

static void *resize_by_realloc(void *unused, void *block, size_t old_size, size_t size) {
    (void)unused;
    return take_from_malloc(block, old_size, size, false);
}

static void give_to_malloc(void *unused, void *block, size_t size) {
    (void)unused;
    atomic_fetch_sub_explicit(&malloc_bytes, size, memory_order_relaxed);
    free(block);
}

mcxt_source mcxt_heap_source = {.largest_block = LARGEST_BUILT_IN_BLOCK,
                                .giving = &mcxt_own_giving};

mcxt_source mcxt_malloc_source = {
    .supply = {allocate_by_malloc, give_to_malloc, MALLOC_IS_ALIGNED ? resize_by_realloc : NULL,
               NULL},
    /* A sanitizer's malloc would map a larger block afresh each time. */
    .largest_block = MCXT_HAS_SANITIZER ? 64 * MCXT_KB : LARGEST_BUILT_IN_BLOCK,
    .giving = &mcxt_own_giving,
};

static _Atomic(mcxt_source *) default_source;

static MCXT_COLD mcxt_source *choose_default_source(void) {
    static const char *const names[] = {
        [MCXT_SOURCE_HEAP] = "heap", [MCXT_SOURCE_MALLOC] = "malloc", NULL};
    mcxt_lock(MCXT_LOCK_SETUP);
    if (atomic_load(&default_source) == NULL) {
        /* LeakSanitizer does not look for pointers in memory that the library maps. */
        bool is_watched = MCXT_HAS_TOOL || mcxt_os_has_sanitizer();
        size_t choice = mcxt_setting_choice("MCXT_SOURCE", names,
                                            is_watched ? MCXT_SOURCE_MALLOC : MCXT_SOURCE_HEAP);
        atomic_store(&default_source,
                     choice == MCXT_SOURCE_MALLOC ? &mcxt_malloc_source : &mcxt_heap_source);
    }
    mcxt_unlock(MCXT_LOCK_SETUP);
    return atomic_load(&default_source);
}

mcxt_source *mcxt_default_source(void) {
    mcxt_source *source = atomic_load_explicit(&default_source, memory_order_relaxed);
    return MCXT_LIKELY(source != NULL) ? source : choose_default_source();
}

MemoryDefaultSource MemoryContextSetDefaultSource(MemoryDefaultSource source) {
    if (source != MCXT_SOURCE_HEAP && source != MCXT_SOURCE_MALLOC)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT, "invalid default source %d", (int)source);
    mcxt_default_source();
    mcxt_source *old = atomic_exchange(
        &default_source, source == MCXT_SOURCE_MALLOC ? &mcxt_malloc_source : &mcxt_heap_source);
    return old == &mcxt_malloc_source ? MCXT_SOURCE_MALLOC : MCXT_SOURCE_HEAP;
}

MemoryProcessTotals MemoryContextProcessTotals(void) {
    MemoryProcessTotals totals = mcxt_heap_totals();
    size_t from_malloc = atomic_load_explicit(&malloc_bytes, memory_order_relaxed);
    totals.mapped += from_malloc;
    totals.in_contexts += from_malloc;
    return totals;
}
