/*
 * Making descriptors that are not 0, 1 or 2.
 *
 * A program that has closed one of those may still write to it, and would then write in a segment.
 * Moving the descriptor afterwards is too late if another thread is logging, so each closed one is
 * first plugged with a descriptor that can't be written.
 */
#include "mcxt/os/shared/posix.h"

#if MCXT_SHARED_POSIX
#include <fcntl.h>
#include <unistd.h>

enum { STANDARD_DESCRIPTORS = 3 };

unsigned mcxt_posix_begin_opening(void) {
    /* Otherwise we might rely on a plug that another thread is about to pull. */
    mcxt_posix_take_opening_turn();
    unsigned plugged = 0;
    for (int standard = 0; standard < STANDARD_DESCRIPTORS; standard++) {
        if (fcntl(standard, F_GETFD) >= 0)
            continue;
        int plug = MCXT_SYSTEM_CALL("plug", -1, open("/", O_RDONLY | O_CLOEXEC));
        if (plug >= STANDARD_DESCRIPTORS)
            close(plug);
        else if (plug >= 0)
            plugged |= 1U << plug;
    }
    return plugged;
}

int mcxt_posix_end_opening(unsigned plugged, int file) {
    int error = errno;
    /* There was no plug, or another thread has closed a descriptor since. */
    if (file >= 0 && file < STANDARD_DESCRIPTORS) {
        plugged |= 1U << file;
        file = MCXT_SYSTEM_CALL("dup", -1, fcntl(file, F_DUPFD_CLOEXEC, STANDARD_DESCRIPTORS));
        error = errno;
    }
    for (int standard = 0; standard < STANDARD_DESCRIPTORS; standard++) {
        if (plugged & 1U << standard)
            close(standard);
    }
    mcxt_posix_end_opening_turn();
    errno = error;
    return file;
}

int mcxt_posix_open(const char *call, const char *path, int flags) {
    (void)call;
    unsigned plugged = mcxt_posix_begin_opening();
    return mcxt_posix_end_opening(plugged,
                                  MCXT_SYSTEM_CALL(call, -1, open(path, flags | O_CLOEXEC, 0600)));
}
#endif
