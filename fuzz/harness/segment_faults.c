#include "fuzz/harness/segment_faults.h"

#ifdef MCXT_PATH_PROBES

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

extern int (*mcxt_probe_shared_call)(const char *call);
extern void (*mcxt_probe_shared_status)(struct stat *status);
extern const char *mcxt_probe_shared_prefix;
extern _Atomic size_t mcxt_probe_shared_mapped;

/* What the library must do without. */
static const char *const features[] = {"O_TMPFILE",  "/proc", "memfd_create", "F_OFD_GETLK",
                                       "open again", "plug",  "access",       "fstat again"};

/* What it can't, with the words of the error, and the errno values that it may ride out. */
typedef struct NeededCall {
    const char *name;
    const char *complaint;
    int passing[3];
} NeededCall;

static const NeededCall needed_calls[] = {
    {"open draft", "could not create", {EEXIST}},
    {"open", "could not open", {ENOENT}},
    {"fstat", "could not ", {ENOENT}},
    {"fchmod", "could not set the permissions", {0}},
    {"extend", "could not reserve space in", {EINTR}},
    {"mmap", "could not map", {0}},
    {"link", "could not name", {EEXIST}},
    {"pread", "could not read", {0}},
    {"malloc", "could not lock", {0}},
    {"lock", "could not lock", {EINTR, EAGAIN, EACCES}},
    {"unlink", "could not remove", {ENOENT}},
};

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The library retries some calls for as long as they fail, and sleeps between tries for a lock. */
enum { MOST_REFUSALS = 120, MOST_LOCK_REFUSALS = 2 };

static struct {
    size_t calls_left;
    size_t refusals;
    int error;
    int lacks;
    int variety;
    const char *failing; /* the call that has failed, or NULL */
    const char *refused; /* the same, but only since the last verdict */
    ShmemSegment first, second, anonymous;
    int observer;
} faults;

static size_t feature_number(const char *call) {
    size_t i = 0;
    while (i < COUNT_OF(features) && strcmp(features[i], call) != 0)
        i++;
    return i;
}

static int refuse_call(const char *call) {
    if (faults.lacks % 64 >> feature_number(call) & 1)
        return ENOSYS;
    bool again = faults.failing != NULL && faults.variety & FAULT_PERSISTS &&
                 strcmp(call, faults.failing) == 0 &&
                 faults.refusals < (strcmp(call, "lock") == 0 ? MOST_LOCK_REFUSALS : MOST_REFUSALS);
    if (--faults.calls_left != 0 && !again)
        return 0;
    /* It has one way to fail, and the others would mean something else to its caller. */
    if (strcmp(call, "dup") == 0)
        faults.error = EMFILE;
    faults.refusals++;
    faults.failing = faults.refused = call;
    return faults.error;
}

static void disguise_file(struct stat *status) {
    uint64_t identity = (uint64_t)status->st_dev << 40 ^ status->st_ino;
    if (faults.variety & (SAME_INODES | SAME_DEVICES)) {
        status->st_dev = faults.variety & SAME_INODES ? identity : 1;
        status->st_ino = faults.variety & SAME_INODES ? 1 : identity;
    }
    status->st_uid += (faults.variety & FOREIGN_OWNER) != 0;
}

/* Checks the outcome of a function against what was refused during it, and returns the outcome. */
static bool judge(bool succeeded) {
    int error = errno;
    const char *call = faults.refused;
    faults.refused = NULL;
    REQUIRE(!(faults.variety & INPUT_IS_CLOSED) || fcntl(0, F_GETFD) < 0);
    if (call == NULL || feature_number(call) < COUNT_OF(features)) {
        REQUIRE(succeeded);
        return true;
    }
    /* "dup" is part of any opening, whether that is needed or not. */
    bool may_pass = strcmp(call, "dup") == 0;
    const char *complaint = NULL;
    for (const NeededCall *each = needed_calls; each < needed_calls + COUNT_OF(needed_calls);
         each++) {
        if (strcmp(each->name, call) != 0)
            continue;
        complaint = each->complaint;
        for (size_t i = 0; i < COUNT_OF(each->passing); i++)
            may_pass |= each->passing[i] == faults.error;
    }
    REQUIRE(may_pass || (complaint != NULL && !succeeded && said(complaint)));
    if (succeeded)
        return true;
    bool ran_out_of_names = faults.error == EEXIST && strcmp(call, "open draft") == 0;
    REQUIRE(error == (ran_out_of_names ? EAGAIN : faults.error));
    REQUIRE(mcxt_error_code() == MCXT_ERROR_SYSTEM && said(strerror(error)));
    return false;
}

static struct flock lock_on(off_t offset, off_t length) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = offset, .l_len = length};
    REQUIRE(fcntl(faults.observer, F_OFD_GETLK, &lock) == 0);
    return lock;
}

/* The anonymous segment's entry has the same offset as ours, but must not be taken for it. */
static bool nest_under_faults(void *structure, size_t size, void *started) {
    *(bool *)started = judge(true);
    bool can_open_again = faults.failing == NULL && faults.lacks % 64 == 0;
    if (faults.anonymous != NULL)
        judge(ShmemSegmentTryInitStructWith(faults.anonymous, "twin", size, fill_zeroed, NULL));
    if (faults.second != NULL)
        judge(ShmemSegmentTryInitStructWith(faults.second, "other", size, fill_zeroed, NULL));
    /* A lock that belongs to an opening, and not to the process, has no process ID. */
    struct flock lock = lock_on(FIRST_ENTRY_AT, 1);
    REQUIRE(lock.l_type == F_WRLCK && (lock.l_pid == -1 || !can_open_again));
    REQUIRE(lock_on(FIRST_ENTRY_AT + ENTRY_BYTES, 0).l_type == F_UNLCK);
    return fill_zeroed(structure, size, NULL);
}

static bool check_own_lock(void *structure, size_t size, void *unused) {
    char *entry = (char *)structure - ENTRY_BYTES;
    REQUIRE(lock_on((off_t)ShmemPointerToOffset(faults.first, entry), 1).l_type == F_WRLCK);
    return fill_zeroed(structure, size, unused);
}

static void use_under_faults(const char *path) {
    struct stat status;
    REQUIRE(stat(path, &status) == 0 && status.st_size == 12288 && (status.st_mode & 0777) == 0640);
    ShmemOptions with = {.attach_if_exists = true, .any_owner = faults.variety & FOREIGN_OWNER};
    faults.second = faults.variety & ATTACHES_IF_EXISTS ? ShmemTryCreate("a", 1, &with)
                                                        : ShmemTryAttach("a", &with);
    judge(faults.second != NULL);
    judge((faults.anonymous = ShmemTryCreate(NULL, 1, NULL)) != NULL);

    int file = open(path, O_RDWR);
    faults.observer = fcntl(file, F_DUPFD, 3);
    close(file);
    bool started = false;
    void *twin =
        ShmemSegmentTryInitStructWith(faults.first, "twin", 8, nest_under_faults, &started);
    REQUIRE(judge(twin != NULL) == started && lock_on(0, 0).l_type == F_UNLCK);

    mcxt_probe_shared_call = NULL;
    if (with.any_owner)
        REQUIRE(ShmemTryAttach("a", NULL) == NULL && said("belongs to user"));
    mcxt_probe_shared_call = refuse_call;
    bool existed = false;
    bool removed = judge(ShmemTryRemove("a", &existed)) && existed;
    REQUIRE((unlink(path) == 0) != removed);

    /* The name now leads nowhere, and then to another file. */
    judge(ShmemSegmentTryInitStructWith(faults.first, "nameless", 8, fill_zeroed, NULL));
    REQUIRE(mknod(path, S_IFREG | 0600, 0) == 0);
    judge(ShmemSegmentTryInitStructWith(faults.first, "renamed", 8, check_own_lock, NULL));
    REQUIRE(unlink(path) == 0 && lock_on(0, 0).l_type == F_UNLCK);
    close(faults.observer);
    REQUIRE(ShmemTryDetach(faults.second) && ShmemTryDetach(faults.anonymous));
}

/* The library's descriptors are among the next few, since each takes the lowest that is free. */
static size_t count_descriptors(int first_free) {
    size_t count = 0;
    for (int file = first_free; file < first_free + 8; file++)
        count += fcntl(file, F_GETFD) >= 0;
    return count;
}

void segment_faults(size_t nth, int error, int lacks, int variety) {
    const char *usual_prefix = mcxt_probe_shared_prefix;
    char folder[300], prefix[304], path[308];
    snprintf(folder, sizeof folder, "%smcxt-fuzz-XXXXXX", usual_prefix);
    REQUIRE(mkdtemp(folder) != NULL);
    snprintf(prefix, sizeof prefix, "%s/", folder);
    snprintf(path, sizeof path, "%sa", prefix);
    int input = fcntl(0, F_DUPFD_CLOEXEC, 3);
    int first_free = fcntl(2, F_DUPFD, 3);
    close(first_free);
    size_t descriptors = count_descriptors(first_free);
    size_t mapped = mcxt_probe_shared_mapped;
    if (variety & INPUT_IS_CLOSED)
        close(0);

    memset(&faults, 0, sizeof faults);
    faults.calls_left = nth;
    faults.error = error;
    faults.lacks = lacks;
    faults.variety = variety;
    mcxt_probe_shared_prefix = prefix;
    mcxt_probe_shared_call = refuse_call;
    mcxt_probe_shared_status = disguise_file;
    faults.first = ShmemTryCreate(
        "a", 12288,
        &(ShmemOptions){.mode = 0640, .attach_if_exists = variety & ATTACHES_IF_EXISTS});
    if (judge(faults.first != NULL))
        use_under_faults(path);
    ShmemDetach(faults.first);
    mcxt_probe_shared_prefix = usual_prefix;
    mcxt_probe_shared_call = NULL;
    mcxt_probe_shared_status = NULL;

    REQUIRE(rmdir(folder) == 0);
    REQUIRE(count_descriptors(first_free) == descriptors && mcxt_probe_shared_mapped == mapped);
    if (input >= 0) {
        dup2(input, 0);
        close(input);
    }
}

#else

void segment_faults(size_t nth, int error, int lacks, int variety) {
    (void)nth, (void)error, (void)lacks, (void)variety;
}

#endif
