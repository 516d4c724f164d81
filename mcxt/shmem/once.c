/*
 * Running a structure's initialiser to its end exactly once.
 *
 * The runner holds a POSIX record lock on the first byte of the entry. The kernel drops it when the
 * process dies, fork does not pass it on, and unlike a robust mutex it is the same for every C
 * library and word size. But it belongs to the whole process, and closing any descriptor of the
 * file drops it; so threads take turns, both to lock and to close.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "mcxt/shmem/segment.h"

typedef struct running_initializer {
    ShmemSegment segment;
    size_t entry;
    const struct running_initializer *outer;
} running_initializer;

static MCXT_THREAD_LOCAL const running_initializer *innermost_initializer;
static pthread_mutex_t file_turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t file_turn_prepared = PTHREAD_ONCE_INIT;

/* The thread whose turn it was may not exist in the child. */
static void reset_file_turn(void) {
    pthread_mutex_init(&file_turn, NULL);
    if (innermost_initializer != NULL)
        pthread_mutex_lock(&file_turn);
}

static void prepare_file_turn(void) { pthread_atfork(NULL, NULL, reset_file_turn); }

/* Returns the thread's cancellation state: a thread cancelled in its turn would keep it. */
static int take_file_turn(void) {
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_once(&file_turn_prepared, prepare_file_turn);
    if (innermost_initializer == NULL)
        pthread_mutex_lock(&file_turn);
    return cancel_state;
}

static void end_file_turn(int cancel_state) {
    if (innermost_initializer == NULL)
        pthread_mutex_unlock(&file_turn);
    pthread_setcancelstate(cancel_state, &cancel_state);
}

void mcxt_shmem_close(int file) {
    int cancel_state = take_file_turn();
    close(file);
    end_file_turn(cancel_state);
}

void mcxt_shmem_refuse_in_initializer(const char *operation) {
    if (innermost_initializer != NULL)
        mcxt_raise(MCXT_ERROR_INVALID_OPERATION,
                   "%s called from the initializer of a shared data structure", operation);
}

static void refuse_initializer_cycle(ShmemSegment segment, const mcxt_shmem_struct *structure) {
    for (const running_initializer *each = innermost_initializer; each != NULL;
         each = each->outer) {
        if (each->entry == structure->at && each->segment->inode == segment->inode &&
            each->segment->device == segment->device)
            mcxt_raise(MCXT_ERROR_INVALID_OPERATION,
                       "data structure \"%s\" is needed by its own initializer", structure->name);
    }
}

static bool set_entry_lock(ShmemSegment segment, size_t entry, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)entry, .l_len = 1};
    while (fcntl(segment->file, F_SETLKW, &lock) != 0) {
        if (errno != EINTR)
            return false;
    }
    return true;
}

static bool lock_and_initialize(ShmemSegment segment, const mcxt_shmem_struct *structure,
                                ShmemInitializer initialize, void *arg) {
    if (!set_entry_lock(segment, structure->at, F_WRLCK))
        mcxt_shmem_failed(segment, "lock", errno);
    _Atomic uint32_t *state = &mcxt_shmem_entry_at(segment, structure->at)->state;
    uint32_t old_state = atomic_load(state);
    if (old_state == MCXT_SHMEM_READY)
        return false;
    atomic_store(state, MCXT_SHMEM_STARTED);
    if (old_state != MCXT_SHMEM_UNTOUCHED)
        memset(segment->base + structure->offset, 0, structure->size);
    if (initialize != NULL)
        initialize(segment->base + structure->offset, structure->size, arg);
    atomic_store(state, MCXT_SHMEM_READY);
    return true;
}

bool mcxt_shmem_initialize(ShmemSegment segment, const mcxt_shmem_struct *structure,
                           ShmemInitializer initialize, void *arg) {
    refuse_initializer_cycle(segment, structure);
    volatile bool was_first = false;
    int cancel_state = take_file_turn();
    running_initializer running = {segment, structure->at, innermost_initializer};
    innermost_initializer = &running;
    PG_TRY();
    { was_first = lock_and_initialize(segment, structure, initialize, arg); }
    PG_FINALLY();
    {
        set_entry_lock(segment, structure->at, F_UNLCK);
        innermost_initializer = running.outer;
        end_file_turn(cancel_state);
    }
    PG_END_TRY();
    return was_first;
}
