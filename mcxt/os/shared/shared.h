/*
 * What shared memory needs of the system: objects that processes map together, and locks on them.
 *
 * A function that returns an int returns 0 or an errno value. None raises an error. A back end
 * without named objects returns ENOTSUP from the functions that take or use a name.
 */
#ifndef MCXT_OS_SHARED_SHARED_H
#define MCXT_OS_SHARED_SHARED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mcxt/os/shared/platform.h"

/** Whether the system has named objects. */
#define MCXT_OS_SHARED_HAS_NAMES MCXT_SHARED_POSIX

/** The longest name of an object, in bytes. */
#define MCXT_OS_SHARED_NAME_MAX 255

/** One process's hold on an object. Callers set the name, and read the base and the size. */
typedef struct mcxt_os_shared {
    char *base; /* NULL until it is mapped */
    size_t size;
    char name[MCXT_OS_SHARED_NAME_MAX + 1]; /* empty if it is anonymous */
    intptr_t file;
    uint64_t device; /* with the inode, tells the object from all others */
    uint64_t inode;
    uint64_t draft; /* the number in its temporary name, or 0 */
} mcxt_os_shared;

/** A hold on nothing. */
#define MCXT_OS_SHARED_NONE ((mcxt_os_shared){.file = -1})

/** What is known of an object that has been opened. */
typedef struct mcxt_os_shared_status {
    uint64_t size;
    unsigned long owner;
    bool is_ours;    /* this process's user owns it */
    bool is_regular; /* it is not a pipe, a device or the like */
} mcxt_os_shared_status;

/** Where named objects are kept, for messages. */
const char *mcxt_os_shared_place(void);

/** The alignment that every mapping has. */
size_t mcxt_os_shared_alignment(void);

/** Keeps this thread from being cancelled. Returns the state that the next function takes. */
int mcxt_os_shared_defer_cancel(void);

/** Undoes the function above. */
void mcxt_os_shared_allow_cancel(int state);

/*
 * Objects. Call these with cancellation deferred, and mcxt_os_shared_close after any failure.
 *
 * To make an anonymous object: create, map. To make a named one: create, set_mode, reserve, map,
 * fill it in, publish. To attach: open, read, map.
 */

/** Whether something has the object's name now. */
bool mcxt_os_shared_exists(const mcxt_os_shared *shared);

/** Makes an empty object, which no other process can yet find by its name. */
int mcxt_os_shared_create(mcxt_os_shared *shared);

/** Sets who may open the object, with the bits of chmod. */
int mcxt_os_shared_set_mode(const mcxt_os_shared *shared, unsigned mode);

/** Gives the object this many zero bytes, so that touching them later can't fail. */
int mcxt_os_shared_reserve(const mcxt_os_shared *shared, size_t size);

/** Maps this many bytes of the object, for reading and writing. */
int mcxt_os_shared_map(mcxt_os_shared *shared, size_t size);

/** Gives a new object its name, in one step. EEXIST if the name is taken. */
int mcxt_os_shared_publish(mcxt_os_shared *shared);

/** Opens whatever has the name, without following a link or waiting. ENOENT if nothing has. */
int mcxt_os_shared_open(mcxt_os_shared *shared, mcxt_os_shared_status *status);

/** Copies the object's first bytes. If it is shorter, the rest of the buffer stays as it was. */
int mcxt_os_shared_read(const mcxt_os_shared *shared, void *buffer, size_t size);

/** Lets go of all but the name. It waits until no other thread holds a lock, as below. */
void mcxt_os_shared_close(mcxt_os_shared *shared);

/** Removes the name. ENOENT if nothing has it. */
int mcxt_os_shared_remove(const mcxt_os_shared *shared);

/*
 * Locks, each on one byte of an object. A lock excludes every other thread, process and copy of the
 * library. It ends when its thread exits or its process dies, and a child of fork holds none.
 *
 * A thread's locks form a stack. While it holds any, it can't be cancelled, and the process's other
 * threads wait before they take one.
 */

/**
 * Waits for a lock. It comes with a note: memory for the caller, which lasts as long as the lock.
 * EALREADY if this thread holds it, and EDEADLK if processes are found to wait for each other.
 */
int mcxt_os_shared_lock(const mcxt_os_shared *shared, size_t offset, size_t note_size);

/** The note of this thread's newest lock, or NULL if it holds none. */
void *mcxt_os_shared_note(void);

/** Releases this thread's newest lock. */
void mcxt_os_shared_unlock(void);

/** Whether a function with the first frame address could have been called from the second. */
static inline bool mcxt_os_frame_is_deeper(uintptr_t frame, uintptr_t other) {
    return frame < other;
}

/** Private zeroed memory, or NULL. Unlike malloc, a signal handler may call it. */
void *mcxt_os_shared_take_private(size_t size);

/** Gives back what the function above returned. */
void mcxt_os_shared_give_private(void *memory, size_t size);

#endif
