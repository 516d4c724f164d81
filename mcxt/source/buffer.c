/* A supply of blocks in a fixed buffer: first fit, in address order, with neighbours merged. */
#include "mcxt/source/source.h"

typedef struct buffer_gap {
    _Alignas(MCXT_BLOCK_ALIGNMENT) struct buffer_gap *next;
    size_t size;
} buffer_gap;

typedef struct buffer_heap {
    /* A detached subtree may pass to another thread, and still share the buffer. */
    _Alignas(MCXT_BLOCK_ALIGNMENT) pthread_mutex_t lock;
    buffer_gap *gaps;
} buffer_heap;

static void *take_from_buffer(void *arg, size_t size) {
    buffer_heap *heap = arg;
    pthread_mutex_lock(&heap->lock);
    buffer_gap **link = &heap->gaps;
    while (*link != NULL && (*link)->size < size)
        link = &(*link)->next;
    buffer_gap *gap = *link;
    if (gap != NULL && gap->size == size) {
        *link = gap->next;
    } else if (gap != NULL) {
        *link = (buffer_gap *)((char *)gap + size);
        **link = (buffer_gap){gap->next, gap->size - size};
    }
    pthread_mutex_unlock(&heap->lock);
    return gap;
}

static void merge_with_next(buffer_gap *gap) {
    if ((char *)gap + gap->size == (char *)gap->next)
        *gap = (buffer_gap){gap->next->next, gap->size + gap->next->size};
}

static void give_to_buffer(void *arg, void *block, size_t size) {
    buffer_heap *heap = arg;
    buffer_gap *gap = block;
    buffer_gap *before = NULL;
    pthread_mutex_lock(&heap->lock);
    buffer_gap **link = &heap->gaps;
    for (; *link != NULL && *link < gap; link = &before->next)
        before = *link;
    *gap = (buffer_gap){*link, size};
    *link = gap;
    merge_with_next(gap);
    if (before != NULL)
        merge_with_next(before);
    pthread_mutex_unlock(&heap->lock);
}

bool mcxt_buffer_supply(void *buffer, size_t size, MemoryBlockSource *supply) {
    size_t overhead = mcxt_padding((uintptr_t)buffer, MCXT_BLOCK_ALIGNMENT) + sizeof(buffer_heap);
    if (size < overhead + sizeof(buffer_gap))
        return false;
    buffer_heap *heap = (buffer_heap *)mcxt_align_up(buffer, MCXT_BLOCK_ALIGNMENT);
    pthread_mutex_init(&heap->lock, NULL);
    heap->gaps = (buffer_gap *)(heap + 1);
    *heap->gaps = (buffer_gap){NULL, mcxt_round_down(size - overhead, MCXT_BLOCK_ALIGNMENT)};
    *supply =
        (MemoryBlockSource){.allocate = take_from_buffer, .free = give_to_buffer, .arg = heap};
    return true;
}
