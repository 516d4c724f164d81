#include "mcxt/source/heap_map.h"

#include "mcxt/os/pages.h"

#define LEAF_SIZE mcxt_round_up(sizeof(mcxt_map_leaf), MCXT_LARGEST_PAGE)
/* Up to this size, writing every entry at once costs no more than writing a few. */
#define ALWAYS_FULLY_MAPPED (16 * MCXT_KB)

MCXT_HEAP_STATE _Atomic(mcxt_map_leaf *) mcxt_map_roots[MCXT_MAP_ROOTS];

/* The pointer to a leaf, which is NULL if there is no such leaf. */
static _Atomic(mcxt_map_leaf *) *link_to_leaf(uintptr_t number) {
    /* Root 0 stays empty, or an empty entry would suit an address that is near 0 itself. */
    MCXT_HEAP_STATE static _Atomic(mcxt_map_leaf *) under_root_0;
    _Atomic(mcxt_map_leaf *) *link =
        number % MCXT_MAP_ROOTS != 0 ? &mcxt_map_roots[number % MCXT_MAP_ROOTS] : &under_root_0;
    for (mcxt_map_leaf *leaf; (leaf = atomic_load(link)) != NULL && leaf->number != number;)
        link = &leaf->next;
    return link;
}

/* For a granule that the map covers. */
static mcxt_map_entry *entry_of(uintptr_t granule) {
    mcxt_map_leaf *leaf = atomic_load(link_to_leaf(granule / MCXT_LEAF_GRANULES));
    return &leaf->entries[granule % MCXT_LEAF_GRANULES];
}

/* How many granules there are from this one to the end of its leaf, or to an earlier end. */
static size_t granules_in_leaf(uintptr_t granule, uintptr_t end) {
    return mcxt_min(end - granule, MCXT_LEAF_GRANULES - granule % MCXT_LEAF_GRANULES);
}

static inline void write_entries(const mcxt_block *block, uintptr_t value) {
    uintptr_t granule = (uintptr_t)mcxt_block_memory(block) / MCXT_GRANULE;
    uintptr_t end = granule + (block->size + MCXT_GRANULE - 1) / MCXT_GRANULE;
    do {
        mcxt_map_entry *entries = entry_of(granule);
        size_t count = granules_in_leaf(granule, end);
        size_t at = 0;
        if (block->has_all_entries) {
#pragma GCC unroll 4
            for (; at < count; at++)
                atomic_store_explicit(&entries[at], value, memory_order_release);
        } else {
            for (; at < count; at += (granule + at) & (0 - (granule + at)))
                atomic_store_explicit(&entries[at], value, memory_order_release);
        }
        granule += at;
    } while (MCXT_UNLIKELY(granule < end));
}

static void write_own_entries(const mcxt_block *block) {
    write_entries(block, (uintptr_t)block | (block->is_apart ? MCXT_ENTRY_APART : 0));
}

void mcxt_heap_map_add(mcxt_block *block) {
    block->has_all_entries = !block->is_apart && block->size <= ALWAYS_FULLY_MAPPED;
    write_own_entries(block);
}

void mcxt_heap_map_remove(mcxt_block *block) { write_entries(block, 0); }

void mcxt_heap_map_fill(mcxt_block *block) {
    /* A large chunk is freed by its start, which always has an entry. */
    if (block->has_all_entries || block->is_apart)
        return;
    block->has_all_entries = true;
    write_own_entries(block);
}

mcxt_block *mcxt_heap_map_find(const void *address) {
    mcxt_block *block = NULL;
    for (uintptr_t granule = (uintptr_t)address / MCXT_GRANULE; granule != 0 && block == NULL;
         granule &= granule - 1) {
        mcxt_map_leaf *leaf = atomic_load(link_to_leaf(granule / MCXT_LEAF_GRANULES));
        if (leaf != NULL)
            block = (mcxt_block *)(atomic_load(&leaf->entries[granule % MCXT_LEAF_GRANULES]) &
                                   ~MCXT_ENTRY_APART);
    }
    return block != NULL && mcxt_within(address, mcxt_block_memory(block), block->size) ? block
                                                                                        : NULL;
}

bool mcxt_spare_leaves_take(mcxt_spare_leaves *spare, size_t size) {
    spare->size = (size / MCXT_LEAF_SPAN + 2) * LEAF_SIZE;
    spare->memory = mcxt_os_map(spare->size);
    return spare->memory != NULL;
}

void mcxt_spare_leaves_give(const mcxt_spare_leaves *spare) {
    if (spare->size != 0)
        mcxt_os_unmap(spare->memory, spare->size);
}

bool mcxt_heap_map_cover(const char *start, size_t size, mcxt_spare_leaves *spare) {
    uintptr_t last = ((uintptr_t)start + size - 1) / MCXT_LEAF_SPAN;
    for (uintptr_t number = (uintptr_t)start / MCXT_LEAF_SPAN; number <= last; number++) {
        _Atomic(mcxt_map_leaf *) *link = link_to_leaf(number);
        if (atomic_load(link) != NULL)
            continue;
        mcxt_map_leaf *leaf = spare != NULL ? (void *)(spare->memory + (spare->size -= LEAF_SIZE))
                                            : mcxt_os_map(LEAF_SIZE);
        if (leaf == NULL)
            return false;
        mcxt_os_prefer_huge_pages(leaf, LEAF_SIZE, false);
        leaf->number = number;
        atomic_store(link, leaf);
    }
    return true;
}

void mcxt_heap_map_discard(const char *start, size_t size) {
    size_t page = mcxt_os_page_size();
    uintptr_t end = ((uintptr_t)start + size) / MCXT_GRANULE;
    for (uintptr_t granule = (uintptr_t)start / MCXT_GRANULE; granule < end;) {
        size_t count = granules_in_leaf(granule, end);
        uintptr_t from = mcxt_round_up((uintptr_t)entry_of(granule), page);
        uintptr_t to = mcxt_round_down((uintptr_t)(entry_of(granule) + count), page);
        if (from < to)
            mcxt_os_discard((void *)from, to - from);
        granule += count;
    }
}
