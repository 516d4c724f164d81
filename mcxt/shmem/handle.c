/* Handles on segments: getting one, the default one, and letting go. */
#include <stdlib.h>

#include "mcxt/shmem/segment.h"

static _Atomic(ShmemSegment) default_segment;

/* Leaves errno as it is. */
static void free_handle(ShmemSegment segment) {
    int error = errno;
    int cancel_state = mcxt_os_shared_defer_cancel();
    mcxt_shmem_free_tables(segment);
    mcxt_os_shared_close(&segment->memory);
    free(segment);
    mcxt_os_shared_allow_cancel(cancel_state);
    errno = error;
}

/* Creates a segment, or with no size attaches to one. */
static ShmemSegment new_handle(const char *name, const size_t *size, const ShmemOptions *options) {
    static const ShmemOptions defaults;
    if (!mcxt_shmem_outside_initializer(size != NULL ? "ShmemCreate" : "ShmemAttach"))
        return NULL;
    ShmemSegment segment = malloc(sizeof *segment);
    if (segment == NULL) {
        (void)MCXT_SHMEM_FAIL(MCXT_ERROR_OUT_OF_MEMORY, "out of memory");
        return NULL;
    }
    *segment = (ShmemSegmentData){.memory = MCXT_OS_SHARED_NONE};
    options = options != NULL ? options : &defaults;
    int cancel_state = mcxt_os_shared_defer_cancel();
    if (!(size != NULL ? mcxt_shmem_create(segment, name, *size, options)
                       : mcxt_shmem_attach(segment, name, options))) {
        free_handle(segment);
        segment = NULL;
    }
    mcxt_os_shared_allow_cancel(cancel_state);
    return segment;
}

ShmemSegment ShmemTryCreate(const char *name, size_t size, const ShmemOptions *options) {
    return new_handle(name, &size, options);
}

ShmemSegment ShmemTryAttach(const char *name, const ShmemOptions *options) {
    return new_handle(name, NULL, options);
}

bool ShmemTryDetach(ShmemSegment segment) {
    if (segment == NULL)
        return true;
    if (!mcxt_shmem_outside_initializer("ShmemDetach"))
        return false;
    ShmemSegment expected = segment;
    atomic_compare_exchange_strong(&default_segment, &expected, NULL);
    free_handle(segment);
    return true;
}

bool ShmemTryRemove(const char *name, bool *existed) {
    ShmemSegmentData segment = {.memory = MCXT_OS_SHARED_NONE};
    if (!mcxt_shmem_given(name != NULL, "name", "ShmemRemove") ||
        !mcxt_shmem_set_name(&segment, name))
        return false;
    int cancel_state = mcxt_os_shared_defer_cancel();
    int error = mcxt_os_shared_remove(&segment.memory);
    mcxt_os_shared_allow_cancel(cancel_state);
    if (existed != NULL)
        *existed = error != ENOENT;
    return error == ENOENT || mcxt_shmem_did(&segment, "remove", error);
}

ShmemSegment ShmemSetDefault(ShmemSegment segment) {
    return atomic_exchange(&default_segment, segment);
}

ShmemSegment ShmemGetDefault(void) { return atomic_load(&default_segment); }

ShmemSegment mcxt_shmem_default_for(const char *operation) {
    ShmemSegment segment = ShmemGetDefault();
    if (segment == NULL)
        (void)MCXT_SHMEM_FAIL(MCXT_ERROR_INVALID_OPERATION,
                              "%s called with no default segment: choose one with ShmemSetDefault",
                              operation);
    return segment;
}

bool ShmemAddrIsValid(const void *address) {
    ShmemSegment segment = ShmemGetDefault();
    return segment != NULL && mcxt_within(address, segment->memory.base, segment->memory.size);
}
