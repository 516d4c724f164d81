/*
 * Allocating in a segment, and offsets.
 *
 * One compare-and-swap of the top decides each allocation, so there is no moment at which a killed
 * process leaves work that only it could finish. A named structure swaps in the offset of its
 * entry, and whoever sees that next completes the publication.
 */
#include <inttypes.h>

#include "mcxt/shmem/segment.h"

void mcxt_shmem_read_entry(ShmemSegment segment, uint64_t at, size_t limit,
                           mcxt_shmem_struct *copy) {
    if (at % 8 != 0 || at < sizeof(mcxt_shmem_header) || at > limit - sizeof(mcxt_shmem_entry))
        mcxt_shmem_refuse(segment, "is corrupt: its index leads to offset %" PRIu64, at);
    mcxt_shmem_entry *entry = mcxt_shmem_entry_at(segment, (size_t)at);
    uint64_t offset = atomic_load(&entry->offset);
    uint64_t size = atomic_load(&entry->size);
    uint32_t state = atomic_load(&entry->state);
    memcpy(copy->name, entry->name, MCXT_SHMEM_NAME_MAX);
    copy->name[MCXT_SHMEM_NAME_MAX] = '\0';
    if (offset < at + sizeof *entry || offset >= limit || size > limit - offset ||
        offset % mcxt_shmem_alignment(segment, (size_t)size) != 0 || state > MCXT_SHMEM_READY ||
        entry->name[MCXT_SHMEM_NAME_MAX] != '\0')
        mcxt_shmem_refuse(segment, "is corrupt: the entry at offset %" PRIu64 " is invalid", at);
    copy->at = (size_t)at;
    copy->older = atomic_load(&entry->older);
    copy->offset = (size_t)offset;
    copy->size = (size_t)size;
    copy->ready = state == MCXT_SHMEM_READY;
}

/* Any number of processes may do this at once, or late: neither word returns to an old value. */
static void complete_publication(ShmemSegment segment, uint64_t top) {
    mcxt_shmem_header *header = mcxt_shmem_header_of(segment);
    mcxt_shmem_struct published;
    mcxt_shmem_read_entry(segment, top - MCXT_SHMEM_PUBLISHING, segment->size, &published);
    atomic_compare_exchange_strong(&header->newest, &published.older, published.at);
    atomic_compare_exchange_strong(&header->top, &top,
                                   published.offset + mcxt_shmem_extent(published.size));
}

mcxt_shmem_view mcxt_shmem_look(ShmemSegment segment) {
    mcxt_shmem_header *header = mcxt_shmem_header_of(segment);
    for (;;) {
        uint64_t newest = atomic_load(&header->newest);
        uint64_t top = atomic_load(&header->top);
        if (top & MCXT_SHMEM_PUBLISHING)
            complete_publication(segment, top);
        else if (top % 8 != 0 || top < sizeof *header || top > segment->size)
            mcxt_shmem_refuse(segment, "is corrupt: its free space starts at offset %" PRIu64, top);
        else if (newest == atomic_load(&header->newest))
            return (mcxt_shmem_view){(size_t)top, newest};
    }
}

size_t mcxt_shmem_place(ShmemSegment segment, size_t top, size_t size) {
    size_t offset = mcxt_round_up(top, mcxt_shmem_alignment(segment, size));
    return offset < segment->size && size <= segment->size - offset ? offset : 0;
}

size_t mcxt_shmem_carve(ShmemSegment segment, size_t size) {
    for (;;) {
        uint64_t top = mcxt_shmem_look(segment).top;
        size_t offset = mcxt_shmem_place(segment, (size_t)top, size);
        if (offset == 0 || atomic_compare_exchange_strong(&mcxt_shmem_header_of(segment)->top, &top,
                                                          offset + mcxt_shmem_extent(size)))
            return offset;
    }
}

void *ShmemSegmentAllocNoError(ShmemSegment segment, size_t size) {
    mcxt_shmem_require(segment != NULL, "segment", "ShmemSegmentAllocNoError");
    size_t offset = mcxt_shmem_carve(segment, size);
    return offset != 0 ? segment->base + offset : NULL;
}

void *ShmemSegmentAlloc(ShmemSegment segment, size_t size) {
    mcxt_shmem_require(segment != NULL, "segment", "ShmemSegmentAlloc");
    void *pointer = ShmemSegmentAllocNoError(segment, size);
    if (pointer == NULL)
        mcxt_raise(MCXT_ERROR_OUT_OF_MEMORY, "out of shared memory (%zu bytes requested)", size);
    return pointer;
}

void *ShmemAlloc(size_t size) {
    return ShmemSegmentAlloc(mcxt_shmem_default_for("ShmemAlloc"), size);
}

void *ShmemAllocNoError(size_t size) {
    return ShmemSegmentAllocNoError(mcxt_shmem_default_for("ShmemAllocNoError"), size);
}

static bool is_allocated_range(ShmemSegment segment, uint64_t offset, size_t size) {
    size_t top = mcxt_shmem_look(segment).top;
    return offset >= sizeof(mcxt_shmem_header) && offset <= top && size <= top - offset;
}

ShmemOffset ShmemPointerToOffset(ShmemSegment segment, const void *pointer) {
    mcxt_shmem_require(segment != NULL, "segment", "ShmemPointerToOffset");
    if (pointer == NULL)
        return 0;
    ShmemOffset offset = (uintptr_t)pointer - (uintptr_t)segment->base;
    if (!is_allocated_range(segment, offset, 0))
        mcxt_raise(MCXT_ERROR_INVALID_POINTER,
                   "pointer %p is outside the allocated part of shared memory segment \"%s\"",
                   pointer, segment->name);
    return offset;
}

void *ShmemOffsetToPointer(ShmemSegment segment, ShmemOffset offset, size_t size) {
    mcxt_shmem_require(segment != NULL, "segment", "ShmemOffsetToPointer");
    if (offset == 0)
        return NULL;
    if (!is_allocated_range(segment, offset, size))
        mcxt_raise(MCXT_ERROR_INVALID_POINTER,
                   "%zu bytes at offset %" PRIu64
                   " are outside the allocated part of shared memory segment \"%s\"",
                   size, offset, segment->name);
    return segment->base + offset;
}

size_t ShmemSegmentSize(ShmemSegment segment) {
    mcxt_shmem_require(segment != NULL, "segment", "ShmemSegmentSize");
    return segment->size;
}

size_t ShmemSegmentFreeSpace(ShmemSegment segment) {
    mcxt_shmem_require(segment != NULL, "segment", "ShmemSegmentFreeSpace");
    return segment->size - mcxt_shmem_look(segment).top;
}
