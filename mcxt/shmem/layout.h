/*
 * The stored format of a segment, which docs/shared-memory.md describes. Programs of other ages and
 * word sizes read it: any change needs a new version.
 */
#ifndef MCXT_SHMEM_LAYOUT_H
#define MCXT_SHMEM_LAYOUT_H

#include <stdatomic.h>

#include <mcxt/mcxt.h>

#define MCXT_SHMEM_MAGIC "mcxtshm"
#define MCXT_SHMEM_VERSION 1
/** A segment's size is a multiple of this. */
#define MCXT_SHMEM_GRANULE 4096
/** Set in top, whose other bits are then the offset of an entry that is being published. */
#define MCXT_SHMEM_PUBLISHING UINT64_C(1)

/** The part of the header that never changes. */
typedef struct mcxt_shmem_label {
    char magic[8];
    uint32_t version;
    uint32_t buffer_alignment;
    uint64_t size;
    uint64_t reserved[5];
} mcxt_shmem_label;

typedef struct mcxt_shmem_header {
    mcxt_shmem_label label;
    _Alignas(8) _Atomic uint64_t top;    /* the first free byte */
    _Alignas(8) _Atomic uint64_t newest; /* the first entry of the index, or 0 */
    uint64_t reserved[6];
} mcxt_shmem_header;

enum { MCXT_SHMEM_UNTOUCHED, MCXT_SHMEM_STARTED, MCXT_SHMEM_READY };

/** Describes a named structure. Once it is published, only its state changes. */
typedef struct mcxt_shmem_entry {
    _Alignas(8) _Atomic uint64_t older;
    _Alignas(8) _Atomic uint64_t offset;
    _Alignas(8) _Atomic uint64_t size;
    _Atomic uint32_t state;
    uint32_t reserved;
    char name[MCXT_SHMEM_NAME_MAX + 1];
} mcxt_shmem_entry;

_Static_assert(sizeof(mcxt_shmem_header) == 128 && offsetof(mcxt_shmem_header, top) == 64,
               "the header is a stored format");
_Static_assert(sizeof(mcxt_shmem_entry) == 96 && offsetof(mcxt_shmem_entry, name) == 32,
               "an entry is a stored format");

#endif
