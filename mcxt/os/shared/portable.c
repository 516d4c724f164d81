/* For a system that adds nothing to POSIX. */
#include "mcxt/os/shared/posix.h"

#if MCXT_SHARED_POSIX && !MCXT_SHARED_LINUX
#include <unistd.h>

/* There is never a descriptor to use it on. */
const int mcxt_posix_own_lock_command = -1;

int mcxt_posix_open_anonymous(void) { return -1; }

int mcxt_posix_open_nameless(void) { return -1; }

int mcxt_posix_link_nameless(int file, const char *path) {
    (void)file;
    (void)path;
    return ENOTSUP;
}

/* posix_fallocate is optional, and ftruncate takes no space. */
int mcxt_posix_extend(int file, size_t offset, size_t size) {
    static char zeros[64 * 1024];
    for (size_t end = offset + size; offset < end;) {
        size_t step = end - offset < sizeof zeros ? end - offset : sizeof zeros;
        ssize_t written = MCXT_SYSTEM_CALL("extend", -1, pwrite(file, zeros, step, (off_t)offset));
        if (written <= 0)
            return written < 0 ? errno : ENOSPC;
        offset += (size_t)written;
    }
    return 0;
}

int mcxt_posix_open_for_locks(const mcxt_os_shared *shared) {
    (void)shared;
    return -1;
}
#endif
