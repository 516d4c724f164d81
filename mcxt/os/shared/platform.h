/*
 * Chooses the back end of shared.h.
 *
 * On a POSIX system, files.c, descriptors.c and locks.c do most of the work, and one more file adds
 * what posix.h asks of each system: linux.c, or else portable.c. -DMCXT_OS_PORTABLE chooses the
 * latter on Linux too. A system that keeps segments elsewhere than in files replaces files.c, and
 * one that is not POSIX implements shared.h by itself.
 */
#ifndef MCXT_OS_SHARED_PLATFORM_H
#define MCXT_OS_SHARED_PLATFORM_H

#ifdef _WIN32
#define MCXT_SHARED_POSIX 0
#else
#define MCXT_SHARED_POSIX 1
#endif

#if defined(__linux__) && !defined(MCXT_OS_PORTABLE)
#define MCXT_SHARED_LINUX 1
#else
#define MCXT_SHARED_LINUX 0
#endif

/** What precedes a segment's name in its path. On Linux, shm_open uses the same folder. */
#ifdef __linux__
#define MCXT_SHARED_PREFIX "/dev/shm/"
#else
#define MCXT_SHARED_PREFIX "/tmp/mcxt-shm."
#endif

#endif
