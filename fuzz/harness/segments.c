#include "fuzz/harness/segments.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SIXTY_THREE "the longest name that a structure may have is sixty-three bytes"

ShmemSegment segment;
const char *const struct_names[STRUCT_NAMES] = {"a", "ab", "b", SIXTY_THREE, (SIXTY_THREE "!"), ""};
bool found;
ShmemStructInfo listed[STRUCT_NAMES];

const char *segment_name(void) {
    static char name[64];
    static long owner;
    /* Sandboxes may share the folder, and a run that crashed may have left its file there. */
    if (owner != getpid()) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        snprintf(name, sizeof name, "/mcxt-fuzz-%ld-%ld", owner = getpid(), (long)now.tv_nsec);
    }
    return name;
}

#ifdef MCXT_PATH_PROBES

extern const char *mcxt_probe_shared_prefix;

/*
 * A fuzzer's runner may have no /dev/shm to write in. Where there is one, it is faster than a disk.
 */
__attribute__((constructor)) static void choose_segment_folder(void) {
    static char prefix[256];
    const char *folders[] = {getenv("MCXT_FUZZ_SEGMENTS"), "/dev/shm", getenv("TMPDIR"), "/tmp",
                             "."};
    for (size_t i = 0; i < sizeof folders / sizeof *folders && prefix[0] == '\0'; i++) {
        if (folders[i] != NULL && strlen(folders[i]) < sizeof prefix - 1 &&
            access(folders[i], W_OK | X_OK) == 0)
            snprintf(prefix, sizeof prefix, "%s/", folders[i]);
    }
    mcxt_probe_shared_prefix = prefix;
}

#define SEGMENT_PREFIX mcxt_probe_shared_prefix
#else
#define SEGMENT_PREFIX "/dev/shm/"
#endif

static const char *segment_path(void) {
    static char path[400];
    snprintf(path, sizeof path, "%s%s", SEGMENT_PREFIX, segment_name() + 1);
    return path;
}

char *segment_base(void) {
    size_t top = ShmemSegmentSize(segment) - ShmemSegmentFreeSpace(segment);
    return (char *)ShmemOffsetToPointer(segment, top, 0) - top;
}

ShmemSegment segment_starved(int resource, const char *name, size_t size,
                             const ShmemOptions *with) {
    struct rlimit usual;
    REQUIRE(getrlimit(resource, &usual) == 0);
    setrlimit(resource, &(struct rlimit){0, usual.rlim_max});
    ShmemSegment created = ShmemTryCreate(name, size, with);
    setrlimit(resource, &usual);
    return created;
}

void segment_squat(int what) {
    const char *path = segment_path();
    bool is_folder = what == 1;
    REQUIRE((is_folder ? mkdir(path, 0700) : mknod(path, 0600 | (what ? S_IFREG : S_IFIFO), 0)) ==
            0);
    bool attached = ShmemTryAttach(segment_name(), NULL) != NULL;
    bool explained = said(is_folder ? "could not open" : what ? "truncated" : "not a regular file");
    ATTEMPT(ShmemRemove(segment_name()));
    REQUIRE((rmdir(path) == 0) == is_folder);
    REQUIRE(!attached && explained && raised == (is_folder ? MCXT_ERROR_SYSTEM : 0));
}

void segment_truncate(size_t size) {
    int file = open(segment_path(), O_RDWR);
    REQUIRE(file >= 0 && ftruncate(file, (off_t)size) == 0);
    close(file);
}

void *segment_allocate_in_child(size_t size) {
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    pid_t child = fork();
    void *chunk = NULL;
    if (child == 0) {
        MemoryContextDelete(AllocSetContextCreate(NULL, "child", ALLOCSET_SMALL_SIZES));
        chunk = ShmemSegmentAllocNoError(segment, size);
        if (chunk != NULL)
            fill(chunk, size, 0);
        _exit(write(ends[1], &chunk, sizeof chunk) < 0);
    }
    close(ends[1]);
    ssize_t length;
    while ((length = read(ends[0], &chunk, sizeof chunk)) < 0 && errno == EINTR)
        continue;
    close(ends[0]);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    REQUIRE(length == sizeof chunk);
    return chunk;
}

bool fill_zeroed(void *structure, size_t size, void *unused) {
    (void)unused;
    REQUIRE(is_zero(structure, size));
    fill(structure, size, 1);
    return true;
}

typedef struct Initializer {
    size_t name;
    Manner manner;
} Initializer;

static void initialize(void *structure, size_t size, void *argument) {
    const Initializer *initializer = argument;
    REQUIRE(is_zero(structure, size));
    fill(structure, size, initializer->name);
    if (initializer->manner == RAISES)
        mcxt_raise(CALLBACK_ERROR, "raised by an initialiser");
    else if (initializer->manner == NEEDS_ITSELF)
        segment_initialize(initializer->name, size, RETURNS);
    else if (initializer->manner == DETACHES)
        ShmemDetach(segment);
    else if (initializer->manner == NESTS)
        segment_initialize(0, 8, RETURNS);
    found = false;
}

void *segment_initialize(size_t name, size_t size, int manner) {
    found = true;
    return ShmemSegmentInitStructWith(segment, struct_names[name], size, initialize,
                                      &(Initializer){name, (Manner)manner});
}

static void initialize_twin(void *structure, size_t size, void *other) {
    if (other != NULL)
        memcpy(structure, ShmemSegmentInitStructWith(other, "twin", size, initialize_twin, NULL),
               size);
    else
        fill(structure, size, 0);
}

void segments_nest(void) {
    ShmemSegment outer = ShmemCreate(NULL, 1, NULL);
    ShmemSegment inner = ShmemCreate(NULL, 1, NULL);
    ATTEMPT(result = ShmemSegmentInitStructWith(outer, "twin", 8, initialize_twin, inner));
    REQUIRE(raised == 0 && holds(result, 8, 8, 0));
    ShmemDetach(inner);
    ShmemDetach(outer);
}

typedef struct Listing {
    size_t count;
    size_t most;
} Listing;

static bool note_struct(const ShmemStructInfo *info, void *argument) {
    Listing *listing = argument;
    ShmemStructInfo *entry = &listed[listing->count++];
    *entry = *info;
    entry->name = NULL;
    for (size_t i = 0; i < STRUCT_NAMES; i++)
        entry->name = strcmp(info->name, struct_names[i]) == 0 ? struct_names[i] : entry->name;
    return listing->count < listing->most;
}

size_t segment_list(size_t most) {
    Listing listing = {0, most};
    bool finished = ShmemSegmentWalk(segment, note_struct, &listing);
    REQUIRE(finished == (listing.count < most));
    return listing.count;
}
