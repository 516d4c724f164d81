/* Creating a segment, and checking one that exists before attaching to it. */
#include <inttypes.h>
#include <stdio.h>

#include "mcxt/shmem/segment.h"

bool mcxt_shmem_set_name(ShmemSegment segment, const char *name) {
    if (!MCXT_OS_SHARED_HAS_NAMES) {
        mcxt_error_record(MCXT_ERROR_SYSTEM,
                          "could not use shared memory segment \"%.300s\": named segments are not "
                          "supported on this system",
                          name);
        errno = ENOTSUP;
        return false;
    }
    const char *bare = name[0] == '/' ? name + 1 : name;
    size_t length = strlen(bare);
    if (length == 0 || length > MCXT_OS_SHARED_NAME_MAX || strchr(bare, '/') != NULL ||
        strcmp(bare, ".") == 0 || strcmp(bare, "..") == 0)
        return MCXT_SHMEM_FAIL(MCXT_ERROR_INVALID_ARGUMENT,
                               "invalid shared memory segment name \"%.300s\": it must be a file "
                               "name of 1 to %d bytes, with no slash but a leading one",
                               name, MCXT_OS_SHARED_NAME_MAX);
    memcpy(segment->memory.name, bare, length + 1);
    return true;
}

/* Whether every mapping on this machine can give buffers this alignment. */
static bool is_buffer_alignment(size_t alignment) {
    return mcxt_is_power_of_two(alignment) && alignment >= ALIGNOF_BUFFER &&
           alignment <= mcxt_os_shared_alignment();
}

static bool map_segment(ShmemSegment segment, const mcxt_shmem_label *label) {
    segment->buffer_alignment = label->buffer_alignment;
    return mcxt_shmem_did(segment, "map",
                          mcxt_os_shared_map(&segment->memory, (size_t)label->size));
}

static bool check_segment_label(ShmemSegment segment, const mcxt_shmem_label *label,
                                uint64_t file_size) {
    if (memcmp(label->magic, MCXT_SHMEM_MAGIC, sizeof label->magic) != 0)
        return MCXT_SHMEM_REFUSE(segment, "was not made by mcxt%s",
                                 file_size < sizeof label->magic ? ", or is truncated" : "");
    if (file_size < sizeof *label)
        return MCXT_SHMEM_REFUSE(segment, "is truncated: it has %" PRIu64 " bytes", file_size);
    if (label->version != MCXT_SHMEM_VERSION)
        return MCXT_SHMEM_REFUSE(segment,
                                 "has format version %" PRIu32 ", but this library reads %d",
                                 label->version, MCXT_SHMEM_VERSION);
    if (label->size > file_size)
        return MCXT_SHMEM_REFUSE(segment, "is truncated: it has %" PRIu64 " of %" PRIu64 " bytes",
                                 file_size, label->size);
    if (label->size == 0 || label->size % MCXT_SHMEM_GRANULE != 0 || label->size > MaxAllocHugeSize)
        return MCXT_SHMEM_REFUSE(segment, "has an unusable size, %" PRIu64, label->size);
    if (!is_buffer_alignment(label->buffer_alignment))
        return MCXT_SHMEM_REFUSE(segment, "has an unusable buffer alignment, %" PRIu32,
                                 label->buffer_alignment);
    return true;
}

static bool accept_any_struct(const ShmemStructInfo *info, void *arg) {
    (void)info;
    (void)arg;
    return true;
}

static bool check_and_map_segment(ShmemSegment segment, const mcxt_os_shared_status *status,
                                  const ShmemOptions *options) {
    if (!status->is_regular)
        return MCXT_SHMEM_REFUSE(segment, "%s", "is not a regular file");
    /* Anyone can take a name first, and wait for a victim to attach. */
    if (!options->any_owner && !status->is_ours)
        return MCXT_SHMEM_REFUSE(segment, "belongs to user %lu; set any_owner to attach to it",
                                 status->owner);
    /* The label is read, not mapped: touching a mapping past the end of a short file is fatal. */
    mcxt_shmem_label label = {0};
    return mcxt_shmem_did(segment, "read",
                          mcxt_os_shared_read(&segment->memory, &label, sizeof label)) &&
           check_segment_label(segment, &label, status->size) && map_segment(segment, &label) &&
           ShmemSegmentTryWalk(segment, accept_any_struct, NULL);
}

bool mcxt_shmem_attach(ShmemSegment segment, const char *name, const ShmemOptions *options) {
    mcxt_os_shared_status status;
    return mcxt_shmem_given(name != NULL, "name", "ShmemAttach") &&
           mcxt_shmem_set_name(segment, name) &&
           mcxt_shmem_did(segment, "open", mcxt_os_shared_open(&segment->memory, &status)) &&
           check_and_map_segment(segment, &status, options);
}

static bool map_new_segment(ShmemSegment segment, const mcxt_shmem_label *label) {
    if (!map_segment(segment, label))
        return false;
    mcxt_shmem_header *header = mcxt_shmem_header_of(segment);
    header->label = *label;
    atomic_store(&header->top, sizeof *header);
    return true;
}

/* Does all but name it. The name comes last, so a killed creator leaves nothing under it. */
static bool prepare_named_segment(ShmemSegment segment, const mcxt_shmem_label *label,
                                  unsigned mode) {
    mcxt_os_shared *memory = &segment->memory;
    char reserving[300];
    (void)snprintf(reserving, sizeof reserving, "reserve space in %s for", mcxt_os_shared_place());
    return mcxt_shmem_did(segment, "create", mcxt_os_shared_create(memory)) &&
           mcxt_shmem_did(segment, "set the permissions of",
                          mcxt_os_shared_set_mode(memory, mode != 0 ? mode : 0600)) &&
           mcxt_shmem_did(segment, reserving,
                          mcxt_os_shared_reserve(memory, (size_t)label->size)) &&
           map_new_segment(segment, label);
}

static bool create_named_segment(ShmemSegment segment, const mcxt_shmem_label *label,
                                 const ShmemOptions *options) {
    /* It goes round again only if the segment that had the name has just been removed. */
    for (;;) {
        if (!mcxt_os_shared_exists(&segment->memory)) {
            if (!prepare_named_segment(segment, label, options->mode))
                return false;
            int error = mcxt_os_shared_publish(&segment->memory);
            if (error != EEXIST)
                return mcxt_shmem_did(segment, "name", error);
            mcxt_os_shared_close(&segment->memory);
        }
        if (!options->attach_if_exists)
            return mcxt_shmem_did(segment, "create", EEXIST);
        mcxt_os_shared_status status;
        int error = mcxt_os_shared_open(&segment->memory, &status);
        if (error != ENOENT)
            return mcxt_shmem_did(segment, "open", error) &&
                   check_and_map_segment(segment, &status, options);
        mcxt_os_shared_close(&segment->memory);
    }
}

bool mcxt_shmem_create(ShmemSegment segment, const char *name, size_t size,
                       const ShmemOptions *options) {
    size_t alignment = options->buffer_alignment != 0 ? options->buffer_alignment : ALIGNOF_BUFFER;
    if (size == 0 || size > mcxt_round_down(MaxAllocHugeSize, MCXT_SHMEM_GRANULE))
        return MCXT_SHMEM_FAIL(MCXT_ERROR_INVALID_SIZE, "invalid shared memory segment size %zu",
                               size);
    if (!is_buffer_alignment(alignment))
        return MCXT_SHMEM_FAIL(
            MCXT_ERROR_INVALID_ARGUMENT,
            "invalid buffer alignment %zu: it must be a power of two from %d to a page", alignment,
            ALIGNOF_BUFFER);
    if (options->mode > 0777)
        return MCXT_SHMEM_FAIL(MCXT_ERROR_INVALID_ARGUMENT,
                               "invalid shared memory segment mode %#o", options->mode);
    mcxt_shmem_label label = {.magic = MCXT_SHMEM_MAGIC,
                              .version = MCXT_SHMEM_VERSION,
                              .buffer_alignment = (uint32_t)alignment,
                              .size = mcxt_round_up(size, MCXT_SHMEM_GRANULE)};
    if (name != NULL)
        return mcxt_shmem_set_name(segment, name) && create_named_segment(segment, &label, options);
    return mcxt_shmem_did(segment, "create", mcxt_os_shared_create(&segment->memory)) &&
           map_new_segment(segment, &label);
}
