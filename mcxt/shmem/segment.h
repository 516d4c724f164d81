/*
 * What the parts of shared memory share. Another process can write anything in a segment at any
 * time, so each value is read once, into private memory, and checked before it is used.
 */
#ifndef MCXT_SHMEM_SEGMENT_H
#define MCXT_SHMEM_SEGMENT_H

#include <limits.h>

#include "mcxt/errors/errors.h"
#include "mcxt/shmem/layout.h"

typedef struct ShmemSegmentData {
    char *base;
    size_t size;
    size_t buffer_alignment;
    int file; /* kept for its locks */
    uint64_t device;
    uint64_t inode;
    char name[NAME_MAX + 1];
} ShmemSegmentData;

/** A checked copy of an entry. */
typedef struct mcxt_shmem_struct {
    size_t at; /* the entry's own offset */
    uint64_t older;
    size_t offset;
    size_t size;
    bool ready;
    char name[MCXT_SHMEM_NAME_MAX + 1];
} mcxt_shmem_struct;

/** The top and the newest entry, as they were at one moment. Only the top has been checked. */
typedef struct mcxt_shmem_view {
    size_t top;
    uint64_t newest;
} mcxt_shmem_view;

static inline mcxt_shmem_header *mcxt_shmem_header_of(ShmemSegment segment) {
    return (mcxt_shmem_header *)(void *)segment->base;
}

static inline mcxt_shmem_entry *mcxt_shmem_entry_at(ShmemSegment segment, size_t at) {
    return (mcxt_shmem_entry *)(void *)(segment->base + at);
}

/** The bytes that an allocation takes. An empty one takes some, to be distinct. */
static inline size_t mcxt_shmem_extent(size_t size) { return size == 0 ? 8 : MCXT_ROUND8(size); }

static inline size_t mcxt_shmem_alignment(ShmemSegment segment, size_t size) {
    return size >= MCXT_BUFFER_SIZE ? segment->buffer_alignment : 8;
}

/** Raises an error if an argument is NULL. */
static inline void mcxt_shmem_require(bool is_given, const char *argument, const char *operation) {
    if (!is_given)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT, "%s called with NULL %s", operation, argument);
}

/* handle.c */

/** The default segment; an error if there is none. */
ShmemSegment mcxt_shmem_default_for(const char *operation);

/** Raises MCXT_ERROR_SYSTEM for a call that failed with this errno. */
MCXT_NORETURN void mcxt_shmem_failed(ShmemSegment segment, const char *action, int error);

/** Raises MCXT_ERROR_INVALID_SEGMENT. The text follows the segment's name. */
MCXT_NORETURN void mcxt_shmem_refuse(ShmemSegment segment, const char *format, ...)
    MCXT_PRINTF(2, 3);

/* file.c */

/** Whether every mapping on this machine can give buffers this alignment. */
bool mcxt_shmem_is_buffer_alignment(size_t alignment);

/** Checks a name, and gives it to the handle. */
void mcxt_shmem_set_name(ShmemSegment segment, const char *name);

/*
 * These map the handle's segment. They return false, with nothing held, if the name is taken or
 * missing. After an error, the caller must release the handle.
 */
void mcxt_shmem_create_anonymous(ShmemSegment segment, size_t size, size_t buffer_alignment);
bool mcxt_shmem_create_named(ShmemSegment segment, size_t size, size_t buffer_alignment,
                             unsigned mode);
bool mcxt_shmem_open_named(ShmemSegment segment, bool any_owner);

/** Unmaps and closes whatever the handle holds. */
void mcxt_shmem_release(ShmemSegment segment);

/* space.c */

/** Looks at the segment, first completing any publication that is under way. */
mcxt_shmem_view mcxt_shmem_look(ShmemSegment segment);

/** Copies the entry at an offset. It and its structure must end by the limit. */
void mcxt_shmem_read_entry(ShmemSegment segment, uint64_t at, size_t limit,
                           mcxt_shmem_struct *copy);

/** The offset that an allocation would get with the top here, or 0 if it would not fit. */
size_t mcxt_shmem_place(ShmemSegment segment, size_t top, size_t size);

/** Allocates. Returns the offset, or 0 if there is no room. */
size_t mcxt_shmem_carve(ShmemSegment segment, size_t size);

/* index.c */

/** Raises an error unless the top and every entry are sound. */
void mcxt_shmem_audit(ShmemSegment segment);

/* once.c */

/**
 * Makes a structure ready, with an initialiser or, if that is NULL, as zeros. Returns false if
 * another caller did so first.
 */
bool mcxt_shmem_initialize(ShmemSegment segment, const mcxt_shmem_struct *structure,
                           ShmemInitializer initialize, void *arg);

/** Raises an error inside an initialiser, whose lock the closing of a file could drop. */
void mcxt_shmem_refuse_in_initializer(const char *operation);

/** Closes a segment's file, once no thread holds a lock that this could drop. */
void mcxt_shmem_close(int file);

#endif
