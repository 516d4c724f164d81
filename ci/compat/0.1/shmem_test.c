/* Shared memory: the segment that a release wrote, and the structs of the API. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"
#include "sample_segment.h"

/* Sandboxes share /dev/shm but not process numbers, so the name also holds the time. */
static const char *fresh_name(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return psprintf("/mcxt-compat-%d-%lld-%ld", getpid(), (long long)now.tv_sec, now.tv_nsec);
}

/* Each line of the listing is an offset and 16 bytes, in hex. The last is the size alone. */
static void restore_segment(const char *name, const char *path) {
    FILE *listing = path != NULL ? fopen(path, "r") : NULL;
    if (listing == NULL)
        fail_msg("STORED_SEGMENT must name a release's segment.txt");
    int file = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    assert_true(file >= 0);
    char line[128];
    while (fgets(line, sizeof line, listing) != NULL) {
        char *rest;
        off_t offset = strtol(line, &rest, 16);
        assert_int_equal(ftruncate(file, offset), 0);
        while (*rest == ' ') {
            unsigned char byte = (unsigned char)strtol(rest, &rest, 16);
            assert_int_equal(pwrite(file, &byte, 1, offset++), 1);
        }
    }
    close(file);
    (void)fclose(listing);
}

typedef struct Listing {
    ShmemStructInfo structs[16];
    size_t count;
} Listing;

static bool list_struct(const ShmemStructInfo *info, void *arg) {
    Listing *listing = arg;
    listing->structs[listing->count] = *info;
    listing->structs[listing->count].name = pstrdup(info->name);
    return ++listing->count < LENGTH(listing->structs);
}

static void must_not_run(void *structure, size_t size, void *arg) {
    (void)structure, (void)size, (void)arg;
    fail_msg("a finished structure was initialised again");
}

static void finish_struct(void *structure, size_t size, void *runs) {
    assert_true(is_filled(structure, size, 0));
    memset(structure, 'f', size);
    ++*(int *)runs;
}

static void check_sample_structs(ShmemSegment segment, const Listing *listing) {
    for (size_t i = 0; i < LENGTH(sample_structs); i++) {
        const char *name = sample_structs[i].name;
        size_t size = sample_structs[i].size;
        const ShmemStructInfo *info = &listing->structs[listing->count - 1 - i];
        assert_string_equal(info->name, name);
        assert_int_equal(info->size, size);
        assert_true(info->ready);
        bool found = false;
        char *structure = ShmemSegmentInitStruct(segment, name, size, &found);
        assert_true(found);
        assert_ptr_equal(structure, ShmemOffsetToPointer(segment, info->offset, size));
        assert_memory_equal(structure, strncpy(palloc(size), name, size), size);
        ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE,
                      ShmemSegmentInitStruct(segment, name, size + 1, &found));
    }
}

static void check_sample_rows(ShmemSegment segment) {
    ShmemOffset *head =
        ShmemSegmentInitStructWith(segment, "rows", sizeof *head, must_not_run, NULL);
    ShmemOffset next = *head;
    for (uint64_t number = SAMPLE_ROWS; number > 0; number--) {
        const SampleRow *row = ShmemOffsetToPointer(segment, next, sizeof *row);
        assert_int_equal(row->number, number);
        assert_int_equal(ShmemPointerToOffset(segment, row), next);
        next = row->next;
    }
    assert_int_equal(next, 0);
}

static Listing check_sample(ShmemSegment segment, size_t later_structs) {
    Listing listing = {0};
    assert_true(ShmemSegmentWalk(segment, list_struct, &listing));
    assert_int_equal(listing.count, LENGTH(sample_structs) + 2 + later_structs);
    assert_int_equal(ShmemSegmentSize(segment), SAMPLE_SIZE);
    check_sample_structs(segment, &listing);
    check_sample_rows(segment);
    return listing;
}

static void *zeroed(void *start, size_t size) {
    assert_non_null(start);
    assert_true(is_filled(start, size, 0));
    return start;
}

TEST(the_stored_segment_opens_whole_and_can_be_filled) {
    const char *name = fresh_name();
    restore_segment(name, getenv("STORED_SEGMENT"));
    ShmemSegment segment = ShmemTryAttach(name, NULL);
    ShmemSegment second = ShmemTryAttach(name, NULL);
    assert_true(ShmemRemove(name));
    if (segment == NULL || second == NULL)
        fail_msg("%s", mcxt_error_message());

    Listing listing = check_sample(segment, 0);
    assert_string_equal(listing.structs[0].name, "unfinished");
    assert_false(listing.structs[0].ready);
    int runs = 0;
    ShmemSegmentInitStructWith(segment, "unfinished", UNFINISHED_SIZE, finish_struct, &runs);
    ShmemSegmentInitStructWith(segment, "new", 100, finish_struct, &runs);
    assert_int_equal(runs, 2);

    Ledger ledger = {0};
    void *start = zeroed(ShmemSegmentAlloc(segment, BLCKSZ), BLCKSZ);
    ASSERT_ALIGNED(start, SAMPLE_ALIGNMENT);
    ledger_add(&ledger, start, BLCKSZ);
    while ((start = ShmemSegmentAllocNoError(segment, 100)) != NULL)
        ledger_add(&ledger, zeroed(start, 100), 100);
    ASSERT_RAISES(MCXT_ERROR_OUT_OF_MEMORY, ShmemSegmentAlloc(segment, 100));
    assert_true(ShmemSegmentFreeSpace(segment) < 104);
    ledger_settle(&ledger);
    ShmemDetach(segment);

    check_sample(second, 1);
    assert_true(
        is_filled(ShmemSegmentInitStructWith(second, "new", 100, must_not_run, NULL), 100, 'f'));
    ShmemDetach(second);
}

static ShmemOptions *options_at_page_end(bool attach_if_exists) {
    ShmemOptions *options = at_page_end(sizeof *options);
    options->buffer_alignment = 4096;
    options->mode = 0640;
    options->attach_if_exists = attach_if_exists;
    options->any_owner = false;
    return options;
}

TEST(shmem_options_have_not_grown_and_their_padding_means_nothing) {
    const char *name = fresh_name();
    ShmemSegment handles[] = {
        ShmemCreate(name, 64 * KB, options_at_page_end(false)),
        ShmemCreate(name, MB, options_at_page_end(true)),
        ShmemAttach(name, options_at_page_end(false)),
    };
    ShmemSegment refused = ShmemTryCreate(name, MB, options_at_page_end(false));
    int refusal = errno;
    struct stat status = {0};
    stat(psprintf("/dev/shm%s", name), &status);
    assert_true(ShmemRemove(name));
    assert_null(refused);
    assert_int_equal(refusal, EEXIST);
    assert_int_equal(status.st_mode & 0777, 0640);
    for (size_t i = 0; i < LENGTH(handles); i++) {
        assert_int_equal(ShmemSegmentSize(handles[i]), 64 * KB);
        ShmemSegmentAlloc(handles[i], 1);
        ASSERT_ALIGNED(ShmemSegmentAlloc(handles[i], BLCKSZ), 4096);
        ShmemDetach(handles[i]);
    }
    assert_false(ShmemRemove(name));
    ASSERT_RAISES(MCXT_ERROR_SYSTEM, ShmemAttach(name, NULL));
}

TEST(the_default_segment_is_shared_with_a_child) {
    ShmemSegment segment = ShmemCreate(NULL, 64 * KB, NULL);
    assert_null(ShmemSetDefault(segment));
    assert_ptr_equal(ShmemGetDefault(), segment);
    bool found = true;
    pid_t child = fork();
    if (child == 0) {
        *(int *)ShmemInitStruct("answer", sizeof(int), &found) = *(int *)palloc0(sizeof(int)) + 42;
        _exit(found);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(*(int *)ShmemInitStruct("answer", sizeof(int), &found), 42);
    assert_true(found);
    assert_true(ShmemAddrIsValid(ShmemAlloc(8)));
    assert_false(ShmemAddrIsValid(&status));
    assert_null(ShmemAllocNoError(MB));
    ShmemDetach(segment);
    assert_null(ShmemGetDefault());
}
