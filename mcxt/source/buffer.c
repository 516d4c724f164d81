/*
 * A supply of blocks in a fixed buffer: the lowest gap that fits, with neighbouring gaps merged. A
 * detached subtree may pass to another thread and still share the buffer, so there is a lock.
 */
#include "mcxt/base/range_tree.h"
#include "mcxt/os/lock.h"
#include "mcxt/source/source.h"

/* Each gap starts with its node, so nothing smaller than this is ever left over. */
#define BUFFER_UNIT ((size_t)64)
_Static_assert(sizeof(mcxt_range) <= BUFFER_UNIT, "a node must fit in any gap");

typedef struct buffer_heap {
    _Alignas(MCXT_BLOCK_ALIGNMENT) mcxt_range *gaps;
} buffer_heap;

static void add_gap(buffer_heap *heap, uintptr_t start, uintptr_t end) {
    if (start == end)
        return;
    mcxt_range *gap = (mcxt_range *)start;
    *gap = (mcxt_range){.start = start, .weight = end - start};
    mcxt_range_insert(&heap->gaps, gap);
}

/* Widens a range over the gap that ends at its start, or starts at its end, if there is one. */
static void absorb_gap(buffer_heap *heap, mcxt_range *gap, uintptr_t *start, uintptr_t *end) {
    if (gap == NULL)
        return;
    *start = mcxt_min(*start, gap->start);
    *end = mcxt_max(*end, mcxt_range_end(gap));
    mcxt_range_remove(&heap->gaps, gap);
}

static void *take_from_buffer(void *arg, size_t size) {
    buffer_heap *heap = arg;
    size = mcxt_round_up(size, BUFFER_UNIT);
    mcxt_lock(MCXT_LOCK_BUFFERS);
    mcxt_range *gap = mcxt_range_first(heap->gaps, 0, size);
    if (gap != NULL) {
        mcxt_range_remove(&heap->gaps, gap);
        add_gap(heap, gap->start + size, mcxt_range_end(gap));
    }
    mcxt_unlock(MCXT_LOCK_BUFFERS);
    return gap;
}

static void give_to_buffer(void *arg, void *block, size_t size) {
    buffer_heap *heap = arg;
    uintptr_t start = (uintptr_t)block;
    uintptr_t end = start + mcxt_round_up(size, BUFFER_UNIT);
    mcxt_lock(MCXT_LOCK_BUFFERS);
    mcxt_neighbours gaps = mcxt_range_neighbours(heap->gaps, start, end);
    absorb_gap(heap, gaps.before, &start, &end);
    absorb_gap(heap, gaps.after, &start, &end);
    add_gap(heap, start, end);
    mcxt_unlock(MCXT_LOCK_BUFFERS);
}

/* A block grows into the gap after it and, if that is not enough, slides into the one before. */
static void *resize_in_buffer(void *arg, void *block, size_t old_size, size_t size) {
    buffer_heap *heap = arg;
    size = mcxt_round_up(size, BUFFER_UNIT);
    uintptr_t start = (uintptr_t)block;
    uintptr_t end = start + mcxt_round_up(old_size, BUFFER_UNIT);
    mcxt_lock(MCXT_LOCK_BUFFERS);
    mcxt_neighbours gaps = mcxt_range_neighbours(heap->gaps, start, end);
    mcxt_range *after = gaps.after;
    size_t room = end - start + (after != NULL ? after->weight : 0);
    mcxt_range *before = room < size ? gaps.before : NULL;
    bool fits = room + (before != NULL ? before->weight : 0) >= size;
    if (fits) {
        absorb_gap(heap, before, &start, &end);
        absorb_gap(heap, after, &start, &end);
        if (before != NULL)
            memmove((void *)start, block, old_size);
        add_gap(heap, start + size, end);
    }
    mcxt_unlock(MCXT_LOCK_BUFFERS);
    return fits ? (void *)start : NULL;
}

bool mcxt_buffer_supply(void *buffer, size_t size, MemoryBlockSource *supply) {
    size_t overhead = mcxt_padding((uintptr_t)buffer, MCXT_BLOCK_ALIGNMENT) + sizeof(buffer_heap);
    if (size < overhead + BUFFER_UNIT)
        return false;
    buffer_heap *heap = (buffer_heap *)(void *)mcxt_align_up(buffer, MCXT_BLOCK_ALIGNMENT);
    heap->gaps = NULL;
    uintptr_t start = (uintptr_t)(heap + 1);
    add_gap(heap, start, start + mcxt_round_down(size - overhead, BUFFER_UNIT));
    *supply = (MemoryBlockSource){take_from_buffer, give_to_buffer, resize_in_buffer, heap};
    return true;
}
