/* Creating, attaching to and removing named segments. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "segments.h"

static struct stat file_status(void) {
    struct stat status;
    assert_int_equal(stat(segment_file(), &status), 0);
    return status;
}

TEST(handles_at_different_addresses_share_a_segment_that_outlives_its_name) {
    const char *name = fresh_name();
    int descriptors = open_descriptors();
    ShmemSegment creator = ShmemCreate(name, MB, &(ShmemOptions){.buffer_alignment = 4096});
    ShmemSegment guest = ShmemAttach(name + 1, NULL);
    assert_int_equal(close(shm_open(name, O_RDWR, 0)), 0);
    assert_true(ShmemRemove(name));
    assert_false(ShmemRemove(name));

    char *here = fill(ShmemSegmentAlloc(creator, 100), 100, 1);
    char *there = ShmemOffsetToPointer(guest, ShmemPointerToOffset(creator, here), 100);
    assert_ptr_not_equal(here, there);
    ShmemDetach(creator);
    assert_true(is_filled(there, 100, 1));
    ASSERT_ALIGNED(ShmemSegmentAlloc(guest, BLCKSZ), 4096);
    ShmemDetach(guest);
    assert_int_equal(open_descriptors(), descriptors);
}

TEST(a_name_that_is_taken_or_missing_is_an_error) {
    const char *name = fresh_name();
    ASSERT_RAISES(MCXT_ERROR_SYSTEM, strerror(ENOENT), ShmemAttach(name, NULL));
    assert_null(ShmemTryAttach(name, NULL));
    assert_int_equal(errno, ENOENT);
    ShmemDetach(ShmemCreate(name, 8192, NULL));
    ASSERT_RAISES(MCXT_ERROR_SYSTEM, name + 1, ShmemCreate(name, 4096, NULL));
    assert_null(ShmemTryCreate(name, 4096, NULL));
    assert_int_equal(errno, EEXIST);
    ShmemSegment existing = ShmemCreate(name, 4096, &(ShmemOptions){.attach_if_exists = true});
    assert_int_equal(ShmemSegmentSize(existing), 8192);
    ShmemDetach(existing);
}

TEST(bad_names_sizes_and_options_are_errors) {
    int code = MCXT_ERROR_INVALID_ARGUMENT;
    const char *names[] = {"", "/", "//a", "a/b", ".", "/..", psprintf("%0256d", 0)};
    for (size_t i = 0; i < LENGTH(names); i++) {
        ASSERT_RAISES(code, "segment name", ShmemCreate(names[i], 4096, NULL));
        ASSERT_RAISES(code, "segment name", ShmemAttach(names[i], NULL));
        ASSERT_RAISES(code, "segment name", ShmemRemove(names[i]));
    }
    const size_t sizes[] = {0, SIZE_MAX / 2, SIZE_MAX - 4096, SIZE_MAX};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, "segment size", ShmemCreate(NULL, sizes[i], NULL));
    const size_t alignments[] = {32, 96, 2 * (size_t)sysconf(_SC_PAGESIZE), SIZE_MAX};
    for (size_t i = 0; i < LENGTH(alignments); i++)
        ASSERT_RAISES(code, "buffer alignment",
                      ShmemCreate(NULL, MB, &(ShmemOptions){.buffer_alignment = alignments[i]}));
    ASSERT_RAISES(code, "mode 04600",
                  ShmemCreate(fresh_name(), MB, &(ShmemOptions){.mode = 04600}));
    if (sizeof(size_t) == 8)
        ASSERT_RAISES(MCXT_ERROR_SYSTEM, "could not map", ShmemCreate(NULL, SIZE_MAX / 4, NULL));
}

TEST(a_segment_is_private_unless_its_mode_says_otherwise) {
    mode_t old_mask = umask(0);
    ShmemDetach(ShmemCreate(fresh_name(), 4096, NULL));
    assert_int_equal(file_status().st_mode & 0777, 0600);
    umask(077);
    ShmemDetach(ShmemCreate(fresh_name(), 4096, &(ShmemOptions){.mode = 0660}));
    assert_int_equal(file_status().st_mode & 0777, 0660);
    umask(old_mask);
}

/* Only root can give a file away, so the test changes who the library thinks it is instead. */
static uid_t user_shift;
uid_t __real_geteuid(void);
uid_t __wrap_geteuid(void) { return __real_geteuid() + user_shift; }

TEST(another_users_segment_needs_any_owner) {
    const char *name = fresh_name();
    ShmemDetach(ShmemCreate(name, 4096, NULL));
    user_shift = 1;
    ASSERT_RAISES(MCXT_ERROR_INVALID_SEGMENT, "belongs to user", ShmemAttach(name, NULL));
    ASSERT_RAISES(MCXT_ERROR_INVALID_SEGMENT, "belongs to user",
                  ShmemCreate(name, 4096, &(ShmemOptions){.attach_if_exists = true}));
    ShmemDetach(ShmemAttach(name, &(ShmemOptions){.any_owner = true}));
    user_shift = 0;
}

TEST(a_pipe_or_a_link_is_not_a_segment) {
    ShmemOptions either = {.attach_if_exists = true};
    const char *name = fresh_name();
    assert_int_equal(mkfifo(segment_file(), 0600), 0);
    ASSERT_RAISES(MCXT_ERROR_INVALID_SEGMENT, "not a regular file", ShmemAttach(name, NULL));
    assert_true(ShmemRemove(name));
    assert_int_equal(symlink(psprintf("%s_missing", segment_file()), segment_file()), 0);
    ASSERT_RAISES(MCXT_ERROR_SYSTEM, strerror(ELOOP), ShmemCreate(name, 4096, &either));
}

/* Stands in for a file system with little room, and for a timer that cuts long calls short. */
static off_t room_left = -1;
static off_t longest_call = -1;
int __real_posix_fallocate(int file, off_t offset, off_t size);
int __wrap_posix_fallocate(int file, off_t offset, off_t size) {
    if (longest_call >= 0 && size > longest_call)
        return EINTR;
    if (room_left >= 0 && offset + size > room_left)
        return ENOSPC;
    return __real_posix_fallocate(file, offset, size);
}

/* The portable back end writes zeros instead. */
ssize_t __real_pwrite(int file, const void *bytes, size_t size, off_t offset);
ssize_t __wrap_pwrite(int file, const void *bytes, size_t size, off_t offset) {
    if (room_left < 0 || offset + (off_t)size <= room_left)
        return __real_pwrite(file, bytes, size, offset);
    errno = ENOSPC;
    return offset < room_left ? __real_pwrite(file, bytes, room_left - offset, offset) : -1;
}

TEST(every_page_is_reserved_at_creation_even_under_signals) {
    longest_call = 100000;
    ShmemDetach(ShmemTryCreate(fresh_name(), MB + 4096, NULL));
    longest_call = -1;
    assert_int_equal(file_status().st_size, MB + 4096);
    assert_true((size_t)file_status().st_blocks * 512 >= MB + 4096);
}

TEST(a_full_file_system_is_an_error_and_leaves_nothing) {
    int descriptors = open_descriptors();
    room_left = MB - 1;
    assert_null(ShmemTryCreate(fresh_name(), MB, NULL));
    room_left = -1;
    assert_int_equal(errno, ENOSPC);
    ASSERT_CONTAINS(mcxt_error_message(), "could not reserve space in /dev/shm/");
    assert_int_equal(access(segment_file(), F_OK), -1);
    assert_int_equal(open_descriptors(), descriptors);
}

static bool create_past_file_limit(void *name) {
    return setrlimit(RLIMIT_FSIZE, &(struct rlimit){MB, MB}) == 0 &&
           ShmemTryCreate(name, 2 * MB, NULL) == NULL && errno == EFBIG;
}

TEST(a_limit_on_file_size_is_an_error_and_not_a_signal) {
    join(spawn(create_past_file_limit, (void *)fresh_name()));
}
