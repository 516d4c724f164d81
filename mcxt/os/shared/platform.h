/*
 * Chooses the back end of shared.h.
 *
 * On a POSIX system, files.c, descriptors.c and locks.c do most of the work, and one more file adds
 * what posix.h asks of each system: linux.c, or else portable.c. -DMCXT_OS_PORTABLE chooses the
 * latter on Linux too. A system that keeps segments elsewhere than in files replaces files.c.
 * windows.c implements shared.h by itself.
 */
#ifndef MCXT_OS_SHARED_PLATFORM_H
#define MCXT_OS_SHARED_PLATFORM_H

#include "mcxt/os/platform.h"

#define MCXT_SHARED_POSIX (!MCXT_OS_WINDOWS)
#define MCXT_SHARED_LINUX MCXT_OS_LINUX_CALLS

/** What precedes a segment's name in its path. On Linux, shm_open uses the same folder. */
#ifdef __linux__
#define MCXT_SHARED_PREFIX "/dev/shm/"
#else
#define MCXT_SHARED_PREFIX "/tmp/mcxt-shm."
#endif

#endif
