/*
 * Objects as files. shm_open won't do: it names an object before that is complete, and outside
 * Linux its descriptors need not take record locks.
 */
#include "mcxt/os/shared/posix.h"

#if MCXT_SHARED_POSIX
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { DRAFT_ATTEMPTS = 100, SMALLEST_EXTENSION = 4096 };

/* Anyone may have put a pipe or a terminal at a path. */
#define OPEN_EXISTING_FLAGS (O_RDWR | O_NONBLOCK | O_NOCTTY)

const char *mcxt_os_shared_place(void) { return MCXT_PROBE_PREFIX; }

size_t mcxt_os_shared_alignment(void) { return (size_t)sysconf(_SC_PAGESIZE); }

mcxt_posix_path mcxt_posix_path_of(const char *name) {
    mcxt_posix_path path;
    (void)snprintf(path.text, sizeof path.text, "%s%s", mcxt_os_shared_place(), name);
    return path;
}

static mcxt_posix_path path_of_draft(uint64_t draft) {
    char name[32];
    (void)snprintf(name, sizeof name, ".mcxt-draft-%016" PRIx64, draft);
    return mcxt_posix_path_of(name);
}

/* A draft is a file under a temporary name, where the system can't make one with none. */
static int open_draft(mcxt_os_shared *shared) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t first = (uint64_t)getpid() << 32 | (uint64_t)now.tv_nsec;
    for (int attempt = 0; attempt < DRAFT_ATTEMPTS; attempt++) {
        uint64_t draft = first + (uint64_t)attempt;
        mcxt_posix_path path = path_of_draft(draft);
        int file = mcxt_posix_open("open draft", path.text, O_RDWR | O_CREAT | O_EXCL);
        if (file >= 0 || errno != EEXIST) {
            /* Even on failure, the file may have been made before its descriptor was refused. */
            shared->draft = draft;
            return file;
        }
    }
    /* EEXIST would say that the object's own name is taken. */
    errno = EAGAIN;
    return -1;
}

static void remove_draft(mcxt_os_shared *shared) {
    if (shared->draft == 0)
        return;
    mcxt_posix_path path = path_of_draft(shared->draft);
    unlink(path.text);
    shared->draft = 0;
}

/* Takes the result of an opening call. */
static int adopt_file(mcxt_os_shared *shared, int file, struct stat *status) {
    shared->file = file;
    if (file < 0 || MCXT_SYSTEM_CALL("fstat", -1, fstat(file, status)) != 0)
        return errno;
    MCXT_PROBE_STATUS(status);
    shared->device = (uint64_t)status->st_dev;
    shared->inode = (uint64_t)status->st_ino;
    return 0;
}

static bool is_anonymous_object(const mcxt_os_shared *shared) { return shared->name[0] == '\0'; }

bool mcxt_os_shared_exists(const mcxt_os_shared *shared) {
    mcxt_posix_path path = mcxt_posix_path_of(shared->name);
    return MCXT_SYSTEM_CALL("access", -1, access(path.text, F_OK)) == 0;
}

int mcxt_os_shared_create(mcxt_os_shared *shared) {
    bool is_anonymous = is_anonymous_object(shared);
    int file = is_anonymous ? mcxt_posix_open_anonymous() : mcxt_posix_open_nameless();
    struct stat status = {0};
    int error = adopt_file(shared, file >= 0 ? file : open_draft(shared), &status);
    if (is_anonymous)
        remove_draft(shared);
    return error;
}

int mcxt_os_shared_set_mode(const mcxt_os_shared *shared, unsigned mode) {
    return MCXT_ERROR_OF("fchmod", fchmod((int)shared->file, (mode_t)mode));
}

/* A page that a full file system refuses later is a SIGBUS. */
int mcxt_os_shared_reserve(const mcxt_os_shared *shared, size_t size) {
    struct rlimit limit;
    /* Passing this limit is a signal too. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > (uint64_t)limit.rlim_cur)
        return EFBIG;
    /* An interrupted call undoes its work, so under a timer each retry must ask for less. */
    for (size_t done = 0, step = size; done < size;) {
        step = step < size - done ? step : size - done;
        int error = mcxt_posix_extend((int)shared->file, done, step);
        if (error == 0)
            done += step;
        else if (error == EINTR)
            step = step / 2 > SMALLEST_EXTENSION ? step / 2 : SMALLEST_EXTENSION;
        else
            return error;
    }
    return 0;
}

static void *map_memory(const char *call, size_t size, int flags, int file) {
    (void)call;
    void *memory = MCXT_SYSTEM_CALL(call, MAP_FAILED,
                                    mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0));
    if (memory == MAP_FAILED)
        return NULL;
    MCXT_PROBE_MAPPED(size);
    return memory;
}

static void unmap_memory(void *memory, size_t size) {
    munmap(memory, size);
    MCXT_PROBE_MAPPED(0 - size);
}

/* An anonymous object's file is only for locks: its pages would not be counted until touched. */
int mcxt_os_shared_map(mcxt_os_shared *shared, size_t size) {
    shared->size = size;
    shared->base = is_anonymous_object(shared)
                       ? map_memory("mmap", size, MAP_SHARED | MAP_ANONYMOUS, -1)
                       : map_memory("mmap", size, MAP_SHARED, (int)shared->file);
    return shared->base != NULL ? 0 : errno;
}

/* Unlike rename, link never replaces what has the name. */
int mcxt_os_shared_publish(mcxt_os_shared *shared) {
    mcxt_posix_path path = mcxt_posix_path_of(shared->name);
    if (shared->draft == 0)
        return mcxt_posix_link_nameless((int)shared->file, path.text);
    mcxt_posix_path draft = path_of_draft(shared->draft);
    int error = MCXT_ERROR_OF("link", link(draft.text, path.text));
    remove_draft(shared);
    return error;
}

int mcxt_os_shared_open(mcxt_os_shared *shared, mcxt_os_shared_status *status) {
    mcxt_posix_path path = mcxt_posix_path_of(shared->name);
    struct stat found = {0};
    int error = adopt_file(
        shared, mcxt_posix_open("open", path.text, OPEN_EXISTING_FLAGS | O_NOFOLLOW), &found);
    *status = (mcxt_os_shared_status){.size = (uint64_t)found.st_size,
                                      .owner = found.st_uid,
                                      .is_ours = found.st_uid == geteuid(),
                                      .is_regular = S_ISREG(found.st_mode)};
    return error;
}

static bool is_file_of(const mcxt_os_shared *shared, struct stat *status) {
    MCXT_PROBE_STATUS(status);
    return (uint64_t)status->st_dev == shared->device && (uint64_t)status->st_ino == shared->inode;
}

int mcxt_posix_open_same(const mcxt_os_shared *shared, const char *call, const char *path) {
    struct stat status;
    /* It looks first, because closing another object's file would drop record locks on that. */
    if (stat(path, &status) != 0 || !is_file_of(shared, &status))
        return -1;
    int file = mcxt_posix_open(call, path, OPEN_EXISTING_FLAGS);
    if (file < 0 || (MCXT_SYSTEM_CALL("fstat again", -1, fstat(file, &status)) == 0 &&
                     is_file_of(shared, &status)))
        return file;
    close(file);
    return -1;
}

int mcxt_os_shared_read(const mcxt_os_shared *shared, void *buffer, size_t size) {
    return MCXT_ERROR_OF("pread", pread((int)shared->file, buffer, size, 0));
}

void mcxt_os_shared_close(mcxt_os_shared *shared) {
    remove_draft(shared);
    if (shared->base != NULL)
        unmap_memory(shared->base, shared->size);
    if (shared->file >= 0)
        mcxt_posix_close_in_turn((int)shared->file);
    shared->base = NULL;
    shared->file = -1;
}

int mcxt_os_shared_remove(const mcxt_os_shared *shared) {
    mcxt_posix_path path = mcxt_posix_path_of(shared->name);
    return MCXT_ERROR_OF("unlink", unlink(path.text));
}

void *mcxt_os_shared_take_private(size_t size) {
    return map_memory("mmap private", size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

void mcxt_os_shared_give_private(void *memory, size_t size) { unmap_memory(memory, size); }
#endif
