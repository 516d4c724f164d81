/*
 * Memory is mapped in steps. Huge pages make a large heap much faster, but waste memory where the
 * program touches little of what it allocates. So the steps alternate: one of small pages shows how
 * much gets touched, and only if that is most of it does a step of huge pages follow.
 */
#include "mcxt/source/clean_memory.h"

#include "mcxt/layout/tool.h"
#include "mcxt/os/pages.h"
#include "mcxt/source/heap_map.h"
#include "mcxt/source/registry.h"

#define SMALL_STEP MCXT_HUGE_PAGE
#define LARGEST_STEP (64 * MCXT_MB)
/* A shorter range stays mapped, since the system allows a process only so many mappings. */
#define SHORTEST_UNMAPPED (2 * MCXT_MB)

MCXT_HEAP_STATE mcxt_free_ranges mcxt_clean;
MCXT_HEAP_STATE static size_t mapped_bytes;

/* The newest step, for as long as all of it is mapped. */
MCXT_HEAP_STATE static struct {
    char *start;
    size_t size;
} step;
MCXT_HEAP_STATE static size_t last_huge_step = SMALL_STEP;

size_t mcxt_mapped_bytes(void) { return mapped_bytes; }

/* Left to itself, the kernel would in time fill each discarded gap to make a huge page again. */
static void end_step(void) {
    if (step.size > SMALL_STEP)
        mcxt_os_prefer_huge_pages(step.start, step.size, false);
    step.size = 0;
}

static size_t next_step_size(void) {
    if (step.size != SMALL_STEP)
        return SMALL_STEP;
    bool is_dense = mcxt_os_resident_bytes(step.start, step.size) > step.size / 8 * 5;
    last_huge_step = is_dense ? mcxt_min(2 * last_huge_step, LARGEST_STEP) : SMALL_STEP;
    return last_huge_step;
}

static char *map_covered(size_t size) {
    char *start = mcxt_os_map(size);
    if (start == NULL)
        return NULL;
    if (!mcxt_heap_map_cover(start, size, NULL)) {
        mcxt_os_unmap(start, size);
        return NULL;
    }
    mcxt_registry_forget(start, size);
    mapped_bytes += size;
    return start;
}

mcxt_range *mcxt_clean_grow(size_t size, size_t alignment) {
    if (!mcxt_free_ranges_prepare())
        return NULL;
    size_t page = mcxt_os_page_size();
    size_t needed = mcxt_round_up(size, page) + (alignment > page ? alignment - page : 0);
    if (needed <= SMALL_STEP / 2) {
        size_t step_size = next_step_size();
        end_step();
        step.start = map_covered(step_size);
        if (step.start != NULL) {
            step.size = step_size;
            mcxt_os_prefer_huge_pages(step.start, step.size, step.size > SMALL_STEP);
            return mcxt_free_ranges_add(&mcxt_clean, (uintptr_t)step.start, step.size);
        }
    }
    char *start = map_covered(needed);
    return start != NULL ? mcxt_free_ranges_add(&mcxt_clean, (uintptr_t)start, needed) : NULL;
}

void mcxt_prepare_to_free(uintptr_t *start, size_t *size) {
    if (MCXT_LIKELY(mcxt_free_ranges_prepare()))
        return;
    mcxt_free_ranges_supply((void *)*start, MCXT_GRANULE);
    *start += MCXT_GRANULE;
    *size -= MCXT_GRANULE;
    mapped_bytes -= MCXT_GRANULE;
}

/* Unmaps the whole pages of a clean range, if they come to at least this many bytes. */
static bool unmap_pages_of(mcxt_range *node, size_t least) {
    size_t page = mcxt_os_page_size();
    uintptr_t from = mcxt_round_up(node->start, page);
    uintptr_t to = mcxt_round_down(mcxt_range_end(node), page);
    bool splits = from != node->start && to != mcxt_range_end(node);
    if (to <= from || to - from < least || (splits && !mcxt_free_ranges_prepare()))
        return false;
    mcxt_heap_map_discard((char *)from, to - from);
    /* A buffer that was dropped here must not be looked into again. */
    mcxt_registry_forget((char *)from, to - from);
    if (!mcxt_os_unmap((void *)from, to - from))
        return false;
    mapped_bytes -= to - from;
    mcxt_free_ranges_remove(&mcxt_clean, node, from, to - from);
    return true;
}

static void zero_between(uintptr_t from, uintptr_t to) {
    if (from < to)
        memset((void *)from, 0, to - from);
}

/* Writing zeros to pages that were never touched would make a release take more memory. */
static void zero_where_written(char *start, size_t size) {
    for (char *word = start; word != start + size; word += 8) {
        if (mcxt_peek(word) != 0)
            memset(word, 0, 8);
    }
}

void mcxt_clean_add(uintptr_t start, size_t size) {
    mcxt_prepare_to_free(&start, &size);
    if (size == 0)
        return;
    end_step();
    last_huge_step = SMALL_STEP;
    mcxt_range *node = mcxt_free_ranges_add(&mcxt_clean, start, size);

    /* The pages that the range touches, apart from any that it shares with memory in use. */
    size_t page = mcxt_os_page_size();
    uintptr_t end = start + size;
    uintptr_t from = mcxt_max(mcxt_round_down(start, page), mcxt_round_up(node->start, page));
    uintptr_t to = mcxt_min(mcxt_round_up(end, page), mcxt_round_down(mcxt_range_end(node), page));
    zero_between(start, mcxt_min(from, end));
    zero_between(mcxt_max(to, start), end);
    if (!unmap_pages_of(node, SHORTEST_UNMAPPED) && from < to &&
        !mcxt_os_discard((void *)from, to - from))
        zero_where_written((char *)start, size);
}

void mcxt_clean_unmap_all(void) {
    end_step();
    uintptr_t from = 0;
    for (mcxt_range *node; (node = mcxt_range_first(mcxt_clean.root, from, 0)) != NULL;) {
        from = mcxt_range_end(node);
        unmap_pages_of(node, 0);
    }
}

char *mcxt_remap_range(char *start, size_t old_size, size_t size) {
    /* Once the range has moved, it is too late to fail for want of entries. */
    mcxt_spare_leaves spare;
    if (!mcxt_spare_leaves_take(&spare, size))
        return NULL;
    end_step();
    mcxt_heap_map_discard(start, old_size);
    char *moved = mcxt_os_remap(start, old_size, size);
    if (moved != NULL) {
        mcxt_heap_map_cover(moved, size, &spare);
        size_t kept = moved == start ? old_size : 0;
        mcxt_registry_forget(moved + kept, size - kept);
        if (moved != start)
            mcxt_registry_forget(start, old_size);
        mapped_bytes += size - old_size;
    }
    mcxt_spare_leaves_give(&spare);
    return moved;
}
