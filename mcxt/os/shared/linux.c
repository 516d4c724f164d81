/* What Linux adds to POSIX. An old kernel, a sandbox or a missing /proc may take any of it away. */
#include "mcxt/os/shared/posix.h"

#if MCXT_SHARED_LINUX
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

const int mcxt_posix_own_lock_command = F_OFD_SETLK;

typedef struct descriptor_path {
    char text[40];
} descriptor_path;

/* /proc/self is the main thread, which has no descriptors once it has exited. */
static descriptor_path path_of_descriptor(int file) {
    descriptor_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/thread-self/fd/%d", file);
    return path;
}

int mcxt_posix_open_anonymous(void) {
    unsigned plugged = mcxt_posix_begin_opening();
    return mcxt_posix_end_opening(
        plugged, MCXT_SYSTEM_CALL("memfd_create", -1, memfd_create("mcxt", MFD_CLOEXEC)));
}

int mcxt_posix_open_nameless(void) {
    int file = mcxt_posix_open("O_TMPFILE", mcxt_os_shared_place(), O_TMPFILE | O_RDWR);
    if (file < 0)
        return -1;
    /* Only /proc can give it a name. */
    descriptor_path path = path_of_descriptor(file);
    if (MCXT_SYSTEM_CALL("/proc", -1, access(path.text, F_OK)) == 0)
        return file;
    close(file);
    return -1;
}

int mcxt_posix_link_nameless(int file, const char *path) {
    descriptor_path nameless = path_of_descriptor(file);
    return MCXT_ERROR_OF("link",
                         linkat(AT_FDCWD, nameless.text, AT_FDCWD, path, AT_SYMLINK_FOLLOW));
}

int mcxt_posix_extend(int file, size_t offset, size_t size) {
    return MCXT_SYSTEM_CALL("extend", errno, posix_fallocate(file, (off_t)offset, (off_t)size));
}

int mcxt_posix_open_for_locks(const mcxt_os_shared *shared) {
    struct flock query = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    if (MCXT_SYSTEM_CALL("F_OFD_GETLK", -1, fcntl((int)shared->file, F_OFD_GETLK, &query)) != 0)
        return -1;
    descriptor_path by_number = path_of_descriptor((int)shared->file);
    int file = mcxt_posix_open_same(shared, "/proc", by_number.text);
    if (file >= 0 || shared->name[0] == '\0')
        return file;
    mcxt_posix_path by_name = mcxt_posix_path_of(shared->name);
    return mcxt_posix_open_same(shared, "open again", by_name.text);
}
#endif
