/* Named structures: a list of entries, newest first. */
#include "mcxt/shmem/segment.h"

bool ShmemSegmentTryWalk(ShmemSegment segment, ShmemVisitor visitor, void *arg) {
    mcxt_shmem_view view;
    if (!mcxt_shmem_given(segment != NULL, "segment", "ShmemSegmentWalk") ||
        !mcxt_shmem_given(visitor != NULL, "visitor", "ShmemSegmentWalk") ||
        !mcxt_shmem_look(segment, &view))
        return false;
    while (view.newest != 0) {
        mcxt_shmem_struct structure;
        if (!mcxt_shmem_take_newest(segment, &view, &structure))
            return false;
        ShmemStructInfo info = {structure.name, structure.offset, structure.size, structure.ready};
        if (!visitor(&info, arg))
            break;
    }
    return true;
}

/* As mcxt_shmem_find, for only what has been added since the view was taken. */
static bool find_among_newer(ShmemSegment segment, const char *name, mcxt_shmem_view *view,
                             mcxt_shmem_struct *structure) {
    uint64_t searched = view->newest;
    if (!mcxt_shmem_look(segment, view))
        return false;
    for (mcxt_shmem_view rest = *view; rest.newest != searched;) {
        if (!mcxt_shmem_take_newest(segment, &rest, structure))
            return false;
        if (strcmp(structure->name, name) == 0)
            return true;
    }
    structure->at = 0;
    return true;
}

/* Allocates the structure and names it, in one step. False if anything was allocated meanwhile. */
static bool publish_entry(ShmemSegment segment, mcxt_shmem_view view,
                          const mcxt_shmem_struct *structure) {
    mcxt_shmem_entry *entry = mcxt_shmem_entry_at(segment, structure->at);
    atomic_store(&entry->older, view.newest);
    atomic_store(&entry->offset, structure->offset);
    atomic_store(&entry->size, structure->size);
    atomic_store(&entry->state, structure->ready ? MCXT_SHMEM_READY : MCXT_SHMEM_UNTOUCHED);
    memcpy(entry->name, structure->name, sizeof entry->name);
    uint64_t top = view.top;
    return atomic_compare_exchange_strong(&mcxt_shmem_header_of(segment)->top, &top,
                                          structure->at | MCXT_SHMEM_PUBLISHING);
}

/* Losing a race for a name wastes only an entry. */
static bool find_or_add_entry(ShmemSegment segment, mcxt_shmem_struct wanted,
                              mcxt_shmem_struct *structure, bool *found) {
    mcxt_shmem_view view;
    if (!mcxt_shmem_find(segment, wanted.name, &view, structure))
        return false;
    while (structure->at == 0) {
        size_t entry_space = wanted.at == 0 ? sizeof(mcxt_shmem_entry) : 0;
        wanted.offset = mcxt_shmem_place(segment, view.top + entry_space, wanted.size);
        if (wanted.offset == 0)
            return MCXT_SHMEM_FAIL(
                MCXT_ERROR_OUT_OF_MEMORY,
                "not enough shared memory for data structure \"%s\" (%zu bytes requested)",
                wanted.name, wanted.size);
        if (wanted.at != 0 && publish_entry(segment, view, &wanted)) {
            *structure = wanted;
            *found = false;
            return mcxt_shmem_look(segment, &view);
        }
        if ((wanted.at == 0 && !mcxt_shmem_carve(segment, entry_space, &wanted.at)) ||
            !find_among_newer(segment, wanted.name, &view, structure))
            return false;
    }
    *found = true;
    return true;
}

static bool obtain_struct(ShmemSegment segment, const char *name, size_t size, bool *found,
                          mcxt_shmem_initializer initializer, mcxt_shmem_struct *structure) {
    size_t length = name != NULL ? strnlen(name, MCXT_SHMEM_NAME_MAX + 1) : 0;
    if (length == 0 || length > MCXT_SHMEM_NAME_MAX)
        return MCXT_SHMEM_FAIL(MCXT_ERROR_INVALID_ARGUMENT,
                               "the name of a shared data structure must have 1 to %d bytes",
                               MCXT_SHMEM_NAME_MAX);
    mcxt_shmem_struct wanted = {.size = size,
                                .ready = initializer.plain == NULL && initializer.fallible == NULL};
    memcpy(wanted.name, name, length);
    if (!find_or_add_entry(segment, wanted, structure, found))
        return false;
    if (structure->size != size)
        return MCXT_SHMEM_FAIL(MCXT_ERROR_INVALID_SIZE,
                               "ShmemIndex entry size is wrong for data structure \"%s\": expected "
                               "%zu, actual %zu",
                               name, size, structure->size);
    return structure->ready || mcxt_shmem_initialize(segment, structure, found, initializer);
}

void *mcxt_shmem_obtain(ShmemSegment segment, const char *name, size_t size, bool *found,
                        mcxt_shmem_initializer initializer) {
    mcxt_shmem_struct structure;
    bool was_there = false;
    if (!obtain_struct(segment, name, size, &was_there, initializer, &structure))
        return NULL;
    if (found != NULL)
        *found = was_there;
    return segment->memory.base + structure.offset;
}

void *ShmemSegmentTryInitStruct(ShmemSegment segment, const char *name, size_t size, bool *found) {
    if (!mcxt_shmem_given(segment != NULL, "segment", "ShmemSegmentInitStruct") ||
        !mcxt_shmem_given(found != NULL, "found", "ShmemSegmentInitStruct"))
        return NULL;
    return mcxt_shmem_obtain(segment, name, size, found, (mcxt_shmem_initializer){0});
}

void *ShmemTryInitStruct(const char *name, size_t size, bool *found) {
    if (!mcxt_shmem_given(found != NULL, "found", "ShmemInitStruct"))
        return NULL;
    ShmemSegment segment = mcxt_shmem_default_for("ShmemInitStruct");
    return segment != NULL ? ShmemSegmentTryInitStruct(segment, name, size, found) : NULL;
}

void *ShmemSegmentTryInitStructWith(ShmemSegment segment, const char *name, size_t size,
                                    ShmemTryInitializer initialize, void *arg) {
    if (!mcxt_shmem_given(segment != NULL, "segment", "ShmemSegmentTryInitStructWith") ||
        !mcxt_shmem_given(initialize != NULL, "initializer", "ShmemSegmentTryInitStructWith"))
        return NULL;
    return mcxt_shmem_obtain(segment, name, size, NULL,
                             (mcxt_shmem_initializer){.fallible = initialize, .arg = arg});
}
