/* The files and mappings behind segments. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mcxt/shmem/segment.h"

/* Where shm_open keeps its objects. It can't make one without a name, so we open them ourselves. */
#define SEGMENT_FOLDER "/dev/shm/"

typedef struct segment_path {
    char text[sizeof SEGMENT_FOLDER + NAME_MAX];
} segment_path;

static segment_path path_of_segment(ShmemSegment segment) {
    segment_path path;
    (void)snprintf(path.text, sizeof path.text, SEGMENT_FOLDER "%s", segment->name);
    return path;
}

void mcxt_shmem_set_name(ShmemSegment segment, const char *name) {
    const char *bare = name[0] == '/' ? name + 1 : name;
    size_t length = strlen(bare);
    if (length == 0 || length > NAME_MAX || strchr(bare, '/') != NULL || strcmp(bare, ".") == 0 ||
        strcmp(bare, "..") == 0)
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT,
                   "invalid shared memory segment name \"%.300s\": it must be a file name of 1 to "
                   "%d bytes, with no slash but a leading one",
                   name, NAME_MAX);
    memcpy(segment->name, bare, length + 1);
}

/* Takes the result of an opening call. */
static struct stat adopt_segment_file(ShmemSegment segment, int file, const char *action) {
    struct stat status;
    segment->file = file;
    if (file < 0 || fstat(file, &status) != 0)
        mcxt_shmem_failed(segment, action, errno);
    segment->device = status.st_dev;
    segment->inode = status.st_ino;
    return status;
}

static void map_segment(ShmemSegment segment, size_t size, size_t buffer_alignment, int file) {
    int flags = MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0);
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
    if (base == MAP_FAILED)
        mcxt_shmem_failed(segment, "map", errno);
    segment->base = base;
    segment->size = size;
    segment->buffer_alignment = buffer_alignment;
}

static void write_segment_header(ShmemSegment segment) {
    mcxt_shmem_header *header = mcxt_shmem_header_of(segment);
    header->label = (mcxt_shmem_label){.magic = MCXT_SHMEM_MAGIC,
                                       .version = MCXT_SHMEM_VERSION,
                                       .buffer_alignment = (uint32_t)segment->buffer_alignment,
                                       .size = segment->size};
    atomic_store(&header->top, sizeof *header);
}

void mcxt_shmem_release(ShmemSegment segment) {
    if (segment->base != NULL)
        munmap(segment->base, segment->size);
    if (segment->file >= 0)
        mcxt_shmem_close(segment->file);
    segment->base = NULL;
    segment->file = -1;
}

void mcxt_shmem_create_anonymous(ShmemSegment segment, size_t size, size_t buffer_alignment) {
    /* The file is only for locks. The kernel would not count its pages until they are touched. */
    adopt_segment_file(segment, memfd_create("mcxt", MFD_CLOEXEC), "create");
    map_segment(segment, size, buffer_alignment, -1);
    write_segment_header(segment);
}

/* Takes every page now. A page that a full file system refuses later is a SIGBUS. */
static void reserve_segment_pages(ShmemSegment segment, size_t size) {
    struct rlimit limit;
    /* Passing this limit is a signal too. */
    bool too_large = getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur;
    int error = too_large ? EFBIG : EINTR;
    /* An interrupted call undoes its work, so under a timer each retry must ask for less. */
    for (size_t done = 0, step = size; done < size && (error == 0 || error == EINTR);) {
        step = mcxt_min(step, size - done);
        error = posix_fallocate(segment->file, (off_t)done, (off_t)step);
        if (error == 0)
            done += step;
        else
            step = mcxt_round_up(step / 2, MCXT_SHMEM_GRANULE);
    }
    if (error != 0)
        mcxt_shmem_failed(segment, "reserve space in " SEGMENT_FOLDER " for", error);
}

/* The file gets its name only when it is complete, so a killed creator leaves nothing behind. */
bool mcxt_shmem_create_named(ShmemSegment segment, size_t size, size_t buffer_alignment,
                             unsigned mode) {
    segment_path path = path_of_segment(segment);
    if (access(path.text, F_OK) == 0)
        return false;
    adopt_segment_file(segment, open(SEGMENT_FOLDER, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600),
                       "create");
    if (fchmod(segment->file, mode) != 0)
        mcxt_shmem_failed(segment, "set the permissions of", errno);
    reserve_segment_pages(segment, size);
    map_segment(segment, size, buffer_alignment, segment->file);
    write_segment_header(segment);

    char unnamed[40];
    (void)snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", segment->file);
    if (linkat(AT_FDCWD, unnamed, AT_FDCWD, path.text, AT_SYMLINK_FOLLOW) == 0)
        return true;
    if (errno != EEXIST)
        mcxt_shmem_failed(segment, "use /proc/self/fd to name", errno);
    mcxt_shmem_release(segment);
    return false;
}

/* The label is read, not mapped: touching a mapping past the end of a short file is a SIGBUS. */
static mcxt_shmem_label read_segment_label(ShmemSegment segment, uint64_t file_size) {
    mcxt_shmem_label label = {0};
    if (pread(segment->file, &label, sizeof label, 0) < 0)
        mcxt_shmem_failed(segment, "read", errno);
    if (memcmp(label.magic, MCXT_SHMEM_MAGIC, sizeof label.magic) != 0)
        mcxt_shmem_refuse(segment, "was not made by mcxt%s",
                          file_size < sizeof label.magic ? ", or is truncated" : "");
    if (file_size < sizeof label)
        mcxt_shmem_refuse(segment, "is truncated: it has %" PRIu64 " bytes", file_size);
    if (label.version != MCXT_SHMEM_VERSION)
        mcxt_shmem_refuse(segment, "has format version %" PRIu32 ", but this library reads %d",
                          label.version, MCXT_SHMEM_VERSION);
    if (label.size > file_size)
        mcxt_shmem_refuse(segment, "is truncated: it has %" PRIu64 " of %" PRIu64 " bytes",
                          file_size, label.size);
    if (label.size == 0 || label.size % MCXT_SHMEM_GRANULE != 0 || label.size > MaxAllocHugeSize)
        mcxt_shmem_refuse(segment, "has an unusable size, %" PRIu64, label.size);
    if (!mcxt_shmem_is_buffer_alignment(label.buffer_alignment))
        mcxt_shmem_refuse(segment, "has an unusable buffer alignment, %" PRIu32,
                          label.buffer_alignment);
    return label;
}

bool mcxt_shmem_is_buffer_alignment(size_t alignment) {
    return mcxt_is_power_of_two(alignment) && alignment >= ALIGNOF_BUFFER &&
           alignment <= (size_t)sysconf(_SC_PAGESIZE);
}

bool mcxt_shmem_open_named(ShmemSegment segment, bool any_owner) {
    segment_path path = path_of_segment(segment);
    int file = open(path.text, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (file < 0 && errno == ENOENT)
        return false;
    struct stat status = adopt_segment_file(segment, file, "open");
    if (!S_ISREG(status.st_mode))
        mcxt_shmem_refuse(segment, "is not a regular file");
    /* Anyone can take a name in the folder first, and wait for a victim to attach. */
    if (!any_owner && status.st_uid != geteuid())
        mcxt_shmem_refuse(segment, "belongs to user %lu; set any_owner to attach to it",
                          (unsigned long)status.st_uid);
    mcxt_shmem_label label = read_segment_label(segment, (uint64_t)status.st_size);
    map_segment(segment, (size_t)label.size, label.buffer_alignment, file);
    mcxt_shmem_audit(segment);
    return true;
}

bool ShmemRemove(const char *name) {
    mcxt_shmem_require(name != NULL, "name", "ShmemRemove");
    ShmemSegmentData segment = {0};
    mcxt_shmem_set_name(&segment, name);
    segment_path path = path_of_segment(&segment);
    if (unlink(path.text) == 0)
        return true;
    if (errno != ENOENT)
        mcxt_shmem_failed(&segment, "remove", errno);
    return false;
}
