/* Handles on segments: getting one, the default one, and letting go. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "mcxt/shmem/segment.h"

static _Atomic(ShmemSegment) default_segment;

void mcxt_shmem_failed(ShmemSegment segment, const char *action, int error) {
    mcxt_error_record(MCXT_ERROR_SYSTEM, "could not %s shared memory segment \"%s\": %s", action,
                      segment->name, strerror(error));
    errno = error;
    mcxt_rethrow();
}

void mcxt_shmem_refuse(ShmemSegment segment, const char *format, ...) {
    char flaw[128];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(flaw, sizeof flaw, format, arguments);
    va_end(arguments);
    mcxt_raise(MCXT_ERROR_INVALID_SEGMENT, "shared memory segment \"%s\" %s", segment->name, flaw);
}

static void attach_segment(ShmemSegment segment, const char *name, const ShmemOptions *options) {
    mcxt_shmem_refuse_in_initializer("ShmemAttach");
    mcxt_shmem_require(name != NULL, "name", "ShmemAttach");
    mcxt_shmem_set_name(segment, name);
    if (!mcxt_shmem_open_named(segment, options->any_owner))
        mcxt_shmem_failed(segment, "open", ENOENT);
}

static void create_segment(ShmemSegment segment, const char *name, size_t size,
                           const ShmemOptions *options) {
    mcxt_shmem_refuse_in_initializer("ShmemCreate");
    size_t alignment = options->buffer_alignment != 0 ? options->buffer_alignment : ALIGNOF_BUFFER;
    if (size == 0 || size > mcxt_round_down(MaxAllocHugeSize, MCXT_SHMEM_GRANULE))
        mcxt_raise(MCXT_ERROR_INVALID_SIZE, "invalid shared memory segment size %zu", size);
    if (!mcxt_shmem_is_buffer_alignment(alignment))
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT,
                   "invalid buffer alignment %zu: it must be a power of two from %d to a page",
                   alignment, ALIGNOF_BUFFER);
    if (options->mode > 0777)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT, "invalid shared memory segment mode %#o",
                   options->mode);
    size = mcxt_round_up(size, MCXT_SHMEM_GRANULE);
    if (name == NULL) {
        mcxt_shmem_create_anonymous(segment, size, alignment);
        return;
    }
    mcxt_shmem_set_name(segment, name);
    /* It goes round again only if the segment that had the name has just been removed. */
    while (!mcxt_shmem_create_named(segment, size, alignment,
                                    options->mode != 0 ? options->mode : 0600)) {
        if (!options->attach_if_exists)
            mcxt_shmem_failed(segment, "create", EEXIST);
        if (mcxt_shmem_open_named(segment, options->any_owner))
            return;
    }
}

/* Creates a segment, or with no size attaches to one. On failure the handle holds nothing. */
static bool fill_handle(ShmemSegment segment, const char *name, const size_t *size,
                        const ShmemOptions *options) {
    PG_TRY();
    {
        if (size != NULL)
            create_segment(segment, name, *size, options);
        else
            attach_segment(segment, name, options);
    }
    PG_CATCH();
    {
        int error = mcxt_error_code() == MCXT_ERROR_SYSTEM ? errno : EINVAL;
        mcxt_shmem_release(segment);
        errno = error;
    }
    PG_END_TRY();
    return segment->base != NULL;
}

static ShmemSegment new_handle(const char *name, const size_t *size, const ShmemOptions *options) {
    ShmemSegment segment = malloc(sizeof *segment);
    if (segment == NULL) {
        mcxt_error_record(MCXT_ERROR_OUT_OF_MEMORY, "out of memory");
        errno = ENOMEM;
        return NULL;
    }
    *segment = (ShmemSegmentData){.file = -1, .name = "(anonymous)"};
    if (fill_handle(segment, name, size, options != NULL ? options : &(ShmemOptions){0}))
        return segment;
    int error = errno;
    free(segment);
    errno = error;
    return NULL;
}

static ShmemSegment handle_or_rethrow(ShmemSegment segment) {
    if (segment == NULL)
        mcxt_rethrow();
    return segment;
}

ShmemSegment ShmemTryCreate(const char *name, size_t size, const ShmemOptions *options) {
    return new_handle(name, &size, options);
}

ShmemSegment ShmemTryAttach(const char *name, const ShmemOptions *options) {
    return new_handle(name, NULL, options);
}

ShmemSegment ShmemCreate(const char *name, size_t size, const ShmemOptions *options) {
    return handle_or_rethrow(ShmemTryCreate(name, size, options));
}

ShmemSegment ShmemAttach(const char *name, const ShmemOptions *options) {
    return handle_or_rethrow(ShmemTryAttach(name, options));
}

void ShmemDetach(ShmemSegment segment) {
    if (segment == NULL)
        return;
    mcxt_shmem_refuse_in_initializer("ShmemDetach");
    ShmemSegment expected = segment;
    atomic_compare_exchange_strong(&default_segment, &expected, NULL);
    mcxt_shmem_release(segment);
    free(segment);
}

ShmemSegment ShmemSetDefault(ShmemSegment segment) {
    return atomic_exchange(&default_segment, segment);
}

ShmemSegment ShmemGetDefault(void) { return atomic_load(&default_segment); }

ShmemSegment mcxt_shmem_default_for(const char *operation) {
    ShmemSegment segment = ShmemGetDefault();
    if (segment == NULL)
        mcxt_raise(MCXT_ERROR_INVALID_OPERATION,
                   "%s called with no default segment: choose one with ShmemSetDefault", operation);
    return segment;
}

bool ShmemAddrIsValid(const void *address) {
    ShmemSegment segment = ShmemGetDefault();
    return segment != NULL && mcxt_within(address, segment->base, segment->size);
}
