#include "segments.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

enum { PATIENCE_SECONDS = 100 };

static char file[96];
static char slashed_name[sizeof file];

static void remove_file(void) { unlink(file); }

const char *fresh_name(void) {
    if (file[0] == '\0') {
        /* Sandboxes share the folder, but give their processes the same numbers. */
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        (void)snprintf(file, sizeof file, MCXT_SHARED_PREFIX "mcxt_test_%d_%ld", getpid(),
                       (long)now.tv_nsec);
        assert_int_equal(atexit(remove_file), 0);
    }
    remove_file();
    (void)snprintf(slashed_name, sizeof slashed_name, "/%s", file + strlen(MCXT_SHARED_PREFIX));
    return slashed_name;
}

const char *segment_file(void) { return file; }

pid_t spawn(bool (*body)(void *), void *arg) {
    pid_t child = fork();
    assert_true(child >= 0);
    if (child != 0)
        return child;
    mcxt_set_error_handler(NULL);
    (void)signal(SIGSEGV, SIG_DFL);
    (void)signal(SIGBUS, SIG_DFL);
    alarm(PATIENCE_SECONDS);
    _exit(body(arg) ? 0 : 1);
}

static int status_of(pid_t child) {
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

void join(pid_t child) { assert_int_equal(status_of(child), 0); }

void kill_child(pid_t child) {
    assert_int_equal(kill(child, SIGKILL), 0);
    int status = status_of(child);
    assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}

void wait_for(const atomic_int *counter, int value) {
    for (time_t start = time(NULL); *counter < value; usleep(100)) {
        if (time(NULL) - start > PATIENCE_SECONDS)
            abort();
    }
}

size_t remove_drafts(const char *prefix, pid_t creator) {
    glob_t found = {0};
    if (glob(psprintf("%s.mcxt-draft-%08x*", prefix, (unsigned)creator), 0, NULL, &found) != 0)
        return 0;
    size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

int open_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

/* It runs in a child, since closing the file here would drop this process's POSIX locks. */
static bool find_lock(void *offset) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)(*(size_t *)offset), .l_len = 1};
    if (fcntl(open(file, O_RDWR), F_GETLK, &lock) != 0)
        abort();
    return lock.l_type != F_UNLCK;
}

bool is_locked(size_t offset) {
    int status = status_of(spawn(find_lock, &offset));
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status) == 0;
}

static bool list_one(const ShmemStructInfo *info, void *arg) {
    const char **text = arg;
    *text = psprintf("%s%s:%zu%s ", *text, info->name, info->size, info->ready ? "" : "?");
    return true;
}

const char *listing(ShmemSegment segment) {
    const char *text = "";
    assert_true(ShmemSegmentWalk(segment, list_one, &text));
    return text;
}
