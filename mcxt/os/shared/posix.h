/* What the files of the POSIX back ends share. */
#ifndef MCXT_OS_SHARED_POSIX_H
#define MCXT_OS_SHARED_POSIX_H

#include "mcxt/os/shared/probe.h"
#include "mcxt/os/shared/shared.h"

/* descriptors.c */

/**
 * Call these around each call that makes a descriptor. The first returns what the second takes.
 * Given that call's result, the second returns a descriptor above 2, or -1 with errno set.
 */
unsigned mcxt_posix_begin_opening(void);
int mcxt_posix_end_opening(unsigned plugged, int file);

/** open, between those two, and closed on exec. A new file is private. The probes see the call. */
int mcxt_posix_open(const char *call, const char *path, int flags);

/* files.c */

typedef struct mcxt_posix_path {
    char text[1024];
} mcxt_posix_path;

/** The path of the object with this name. */
mcxt_posix_path mcxt_posix_path_of(const char *name);

/** Opens the object's file by this path. Returns -1 if it can't, or the path leads elsewhere. */
int mcxt_posix_open_same(const mcxt_os_shared *shared, const char *call, const char *path);

/* locks.c */

/** Between these, no other thread opens a file for the library. */
void mcxt_posix_take_opening_turn(void);
void mcxt_posix_end_opening_turn(void);

/** Closes an object's file, once no thread holds a lock that this could drop. */
void mcxt_posix_close_in_turn(int file);

/* What each system supplies. Where it returns -1, the caller makes do with plain POSIX. */

/** Makes a file that never has a name, or returns -1. */
int mcxt_posix_open_anonymous(void);

/** Makes a file in the objects' folder that has no name yet, or returns -1. */
int mcxt_posix_open_nameless(void);

/** Gives that file a path. Returns 0 or an errno value. */
int mcxt_posix_link_nameless(int file, const char *path);

/** Extends a file with zeros that have space behind them. Returns 0 or an errno value. */
int mcxt_posix_extend(int file, size_t offset, size_t size);

/** Opens the object's file anew, for locks that belong to that opening alone, or returns -1. */
int mcxt_posix_open_for_locks(const mcxt_os_shared *shared);

/** The command of fcntl that sets such a lock. It does not wait: a taken byte is EAGAIN. */
extern const int mcxt_posix_own_lock_command;

#endif
