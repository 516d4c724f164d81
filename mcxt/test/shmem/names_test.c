/* Segments with many names, which each handle keeps in a table. probed/ counts the work. */
#include <pthread.h>

#include "segments.h"

enum { THREADS = 4, NAMES = 1500, STRIDE = SEGMENT_ENTRY + 8, NEWEST = 72 };

static void *obtain(ShmemSegment segment, int number, bool *found) {
    char name[16];
    (void)snprintf(name, sizeof name, "%d", number);
    return ShmemSegmentInitStruct(segment, name, 8, found);
}

static atomic_int creations;

static void *visit_each_name(void *segment) {
    for (int number = 0; number < NAMES; number++) {
        bool found;
        ++*(atomic_int *)obtain(segment, number, &found);
        creations += !found;
    }
    return NULL;
}

TEST(threads_on_two_handles_agree_on_every_name) {
    const char *name = fresh_name();
    ShmemSegment handles[] = {ShmemCreate(name, MB, NULL), ShmemAttach(name, NULL)};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, visit_each_name, handles[i % 2]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(creations, NAMES);
    for (int number = 0; number < NAMES; number++)
        assert_int_equal(*(atomic_int *)obtain(handles[number % 2], number, &(bool){0}), THREADS);
    ShmemDetach(handles[0]);
    ShmemDetach(handles[1]);
}

TEST(an_entry_is_checked_again_each_time_that_it_is_found) {
    ShmemSegment segment = ShmemCreate(NULL, MB, NULL);
    bool found;
    for (int number = 0; number < 100; number++)
        obtain(segment, number % 50, &found);
    uint64_t *header =
        (uint64_t *)ShmemOffsetToPointer(segment, SEGMENT_HEADER, 0) - SEGMENT_HEADER / 8;
    uint64_t *offset = &header[(SEGMENT_HEADER + 7 * STRIDE + 8) / 8];
    int code = MCXT_ERROR_INVALID_SEGMENT;
    /* Onto the next structure, and out of the segment. */
    const uint64_t shifts[] = {STRIDE, MB};
    for (size_t i = 0; i < LENGTH(shifts); i++) {
        *offset += shifts[i];
        ASSERT_RAISES(code, "is invalid", obtain(segment, 7, &found));
        *offset -= shifts[i];
    }
    header[NEWEST / 8] -= STRIDE;
    ASSERT_RAISES(code, "has lost the entry", obtain(segment, 7, &found));
    header[NEWEST / 8] += STRIDE;
    assert_int_equal(ShmemPointerToOffset(segment, obtain(segment, 7, &found)), *offset);
    ShmemDetach(segment);
}
