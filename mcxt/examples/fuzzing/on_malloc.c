#include "on_malloc.h"

struct Region {
    MemoryContext parent;
    MemoryContext child; /* the parser never makes two */
    void **chunks;
    size_t count;
    size_t capacity;
};

MemoryContext CurrentMemoryContext;
jmp_buf on_error;
int error_code;

static size_t until_failure;

static bool is_refused(MemoryContext region, int flags) {
    if (region == NULL || until_failure == 0 || --until_failure != 0)
        return false;
    if (flags != MCXT_ALLOC_NO_OOM)
        mcxt_raise(MCXT_ERROR_OUT_OF_MEMORY, "out of memory");
    return true;
}

static void *or_abort(void *memory) {
    if (memory == NULL)
        abort();
    return memory;
}

void MemoryContextFailAllocation(MemoryContext region, size_t nth, bool persistent) {
    (void)region, (void)persistent;
    until_failure = nth;
}

MemoryContext MemoryContextSwitchTo(MemoryContext region) {
    MemoryContext old = CurrentMemoryContext;
    CurrentMemoryContext = region;
    return old;
}

MemoryContext malloc_region(MemoryContext parent) {
    is_refused(parent, 0);
    MemoryContext region = or_abort(calloc(1, sizeof *region));
    region->parent = parent;
    if (parent != NULL)
        parent->child = region;
    return region;
}

void *malloc_in_region(MemoryContext region, size_t size, int flags) {
    if (is_refused(region, flags))
        return NULL;
    if (region == NULL)
        return or_abort(malloc(size));
    if (region->count == region->capacity) {
        region->capacity = 2 * region->capacity + 32;
        region->chunks = or_abort(realloc(region->chunks, region->capacity * sizeof(void *)));
    }
    return region->chunks[region->count++] = or_abort(malloc(size));
}

/* The parser frees and resizes only in the current context. A bad pointer has no entry. */
static void **entry_for(const void *chunk) {
    static void *no_entry;
    for (size_t at = CurrentMemoryContext->count; at-- > 0;) {
        if (CurrentMemoryContext->chunks[at] == chunk)
            return &CurrentMemoryContext->chunks[at];
    }
    return &no_entry;
}

void *realloc_in_region(void *chunk, size_t size) {
    is_refused(CurrentMemoryContext, 0);
    void **entry = entry_for(chunk);
    return *entry = or_abort(realloc(chunk, size));
}

void free_in_region(void *chunk) {
    *entry_for(chunk) = NULL;
    free(chunk);
}

void free_all_in_region(MemoryContext region) { /* NOLINT(misc-no-recursion) */
    if (region->child != NULL)
        free_region(region->child);
    while (region->count > 0)
        free(region->chunks[--region->count]);
}

void free_region(MemoryContext region) { /* NOLINT(misc-no-recursion) */
    free_all_in_region(region);
    if (region->parent != NULL)
        region->parent->child = NULL;
    free(region->chunks);
    free(region);
}
