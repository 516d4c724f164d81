/* Named structures: a list of entries, newest first. */
#include "mcxt/shmem/segment.h"

/*
 * Reads the view's newest entry, and leaves a view of what lies below its structure. So every walk
 * ends, and no two structures that it finds overlap.
 */
static bool take_newest_entry(ShmemSegment segment, mcxt_shmem_view *view,
                              mcxt_shmem_struct *structure) {
    if (view->newest == 0)
        return false;
    mcxt_shmem_read_entry(segment, view->newest, view->top, structure);
    *view = (mcxt_shmem_view){structure->offset, structure->older};
    return true;
}

void mcxt_shmem_audit(ShmemSegment segment) {
    mcxt_shmem_view view = mcxt_shmem_look(segment);
    mcxt_shmem_struct structure;
    while (take_newest_entry(segment, &view, &structure))
        continue;
}

bool ShmemSegmentWalk(ShmemSegment segment, ShmemVisitor visitor, void *arg) {
    mcxt_shmem_require(segment != NULL, "segment", "ShmemSegmentWalk");
    mcxt_shmem_require(visitor != NULL, "visitor", "ShmemSegmentWalk");
    mcxt_shmem_view view = mcxt_shmem_look(segment);
    mcxt_shmem_struct structure;
    while (take_newest_entry(segment, &view, &structure)) {
        ShmemStructInfo info = {structure.name, structure.offset, structure.size, structure.ready};
        if (!visitor(&info, arg))
            return false;
    }
    return true;
}

/* Searches the entries that are newer than the one that an earlier search began with. */
static bool search_index(ShmemSegment segment, mcxt_shmem_view view, uint64_t searched,
                         const char *name, mcxt_shmem_struct *structure) {
    while (view.newest != searched && take_newest_entry(segment, &view, structure)) {
        if (strcmp(structure->name, name) == 0)
            return true;
    }
    return false;
}

/* Allocates the structure and names it, in one step. Fails if anything was allocated meanwhile. */
static bool publish_entry(ShmemSegment segment, mcxt_shmem_view view,
                          const mcxt_shmem_struct *structure) {
    mcxt_shmem_entry *entry = mcxt_shmem_entry_at(segment, structure->at);
    atomic_store(&entry->older, view.newest);
    atomic_store(&entry->offset, structure->offset);
    atomic_store(&entry->size, structure->size);
    atomic_store(&entry->state, structure->ready ? MCXT_SHMEM_READY : MCXT_SHMEM_UNTOUCHED);
    memcpy(entry->name, structure->name, sizeof entry->name);
    uint64_t top = view.top;
    if (!atomic_compare_exchange_strong(&mcxt_shmem_header_of(segment)->top, &top,
                                        structure->at | MCXT_SHMEM_PUBLISHING))
        return false;
    mcxt_shmem_look(segment);
    return true;
}

/* Returns true if it added the wanted structure. Losing a race for a name wastes only an entry. */
static bool find_or_add_entry(ShmemSegment segment, mcxt_shmem_struct wanted,
                              mcxt_shmem_struct *structure) {
    for (uint64_t searched = 0;;) {
        mcxt_shmem_view view = mcxt_shmem_look(segment);
        if (search_index(segment, view, searched, wanted.name, structure))
            return false;
        searched = view.newest;
        size_t entry_space = wanted.at == 0 ? sizeof(mcxt_shmem_entry) : 0;
        wanted.offset = mcxt_shmem_place(segment, view.top + entry_space, wanted.size);
        if (wanted.offset == 0)
            mcxt_raise(MCXT_ERROR_OUT_OF_MEMORY,
                       "not enough shared memory for data structure \"%s\" (%zu bytes requested)",
                       wanted.name, wanted.size);
        if (wanted.at == 0) {
            wanted.at = mcxt_shmem_carve(segment, entry_space);
        } else if (publish_entry(segment, view, &wanted)) {
            *structure = wanted;
            return true;
        }
    }
}

static void *obtain_struct(ShmemSegment segment, const char *name, size_t size, bool *found,
                           ShmemInitializer initialize, void *arg) {
    size_t length = name != NULL ? strnlen(name, MCXT_SHMEM_NAME_MAX + 1) : 0;
    if (length == 0 || length > MCXT_SHMEM_NAME_MAX)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT,
                   "the name of a shared data structure must have 1 to %d bytes",
                   MCXT_SHMEM_NAME_MAX);
    mcxt_shmem_struct wanted = {.size = size, .ready = initialize == NULL};
    memcpy(wanted.name, name, length);
    mcxt_shmem_struct structure;
    bool is_first = find_or_add_entry(segment, wanted, &structure);
    if (structure.size != size)
        mcxt_raise(MCXT_ERROR_INVALID_SIZE,
                   "ShmemIndex entry size is wrong for data structure \"%s\": expected %zu, "
                   "actual %zu",
                   name, size, structure.size);
    if (!structure.ready)
        is_first = mcxt_shmem_initialize(segment, &structure, initialize, arg);
    *found = !is_first;
    return segment->base + structure.offset;
}

void *ShmemSegmentInitStruct(ShmemSegment segment, const char *name, size_t size, bool *found) {
    mcxt_shmem_require(segment != NULL, "segment", "ShmemSegmentInitStruct");
    mcxt_shmem_require(found != NULL, "found", "ShmemSegmentInitStruct");
    return obtain_struct(segment, name, size, found, NULL, NULL);
}

void *ShmemInitStruct(const char *name, size_t size, bool *found) {
    mcxt_shmem_require(found != NULL, "found", "ShmemInitStruct");
    return obtain_struct(mcxt_shmem_default_for("ShmemInitStruct"), name, size, found, NULL, NULL);
}

void *ShmemSegmentInitStructWith(ShmemSegment segment, const char *name, size_t size,
                                 ShmemInitializer initialize, void *arg) {
    mcxt_shmem_require(segment != NULL, "segment", "ShmemSegmentInitStructWith");
    mcxt_shmem_require(initialize != NULL, "initializer", "ShmemSegmentInitStructWith");
    bool found;
    return obtain_struct(segment, name, size, &found, initialize, arg);
}
