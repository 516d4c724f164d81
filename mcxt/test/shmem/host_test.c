/* Programs that have closed their standard descriptors, or lost their main thread. */
#include <pthread.h>

#include "segments.h"

static atomic_bool is_logging;
static atomic_int lines_written;

/* Returns whether a line went anywhere. */
static bool log_line(void) {
    bool written = false;
    for (int standard = 0; standard < 3; standard++)
        written |= write(standard, "a log line\n", 11) >= 0;
    lines_written += written;
    return written;
}

static bool log_and_fail(void *structure, size_t size, void *arg) {
    (void)structure;
    (void)size;
    (void)arg;
    if (is_logging)
        log_line();
    return false;
}

static void close_standard_descriptors(void) {
    for (int standard = 0; standard < 3; standard++)
        close(standard);
    is_logging = true;
}

static void *open_in_every_way(void *name) {
    ShmemSegment segments[] = {ShmemCreate(name, 4096, &(ShmemOptions){.attach_if_exists = true}),
                               ShmemAttach(name, NULL), ShmemCreate(NULL, 4096, NULL)};
    for (size_t i = 0; i < LENGTH(segments); i++) {
        ShmemSegmentTryInitStructWith(segments[i], "a", 8, log_and_fail, NULL);
        ShmemDetach(segments[i]);
    }
    return name;
}

static bool work_with_none_open(void *name) {
    close_standard_descriptors();
    int descriptors = open_descriptors();
    open_in_every_way(name);
    return lines_written == 0 && open_descriptors() == descriptors;
}

TEST(a_segment_never_takes_a_closed_standard_descriptor) {
    join(spawn(work_with_none_open, (void *)fresh_name()));
}

static void *log_until_stopped(void *arg) {
    while (is_logging && !log_line())
        continue;
    return arg;
}

static void *open_repeatedly(void *name) {
    for (int i = 0; i < 1500; i++)
        open_in_every_way(name);
    return name;
}

static bool work_beside_a_logger(void *name) {
    close_standard_descriptors();
    pthread_t logger;
    pthread_t opener;
    if (pthread_create(&logger, NULL, log_until_stopped, NULL) != 0 ||
        pthread_create(&opener, NULL, open_repeatedly, name) != 0)
        return false;
    open_repeatedly(name);
    pthread_join(opener, NULL);
    is_logging = false;
    pthread_join(logger, NULL);
    return lines_written == 0;
}

/* Using a descriptor while another thread closes it is the race that the tools exist to report. */
TEST(not_even_for_a_moment) {
    join(spawn(is_fast() ? work_beside_a_logger : work_with_none_open, (void *)fresh_name()));
}

static bool main_thread_is_gone(void) { return access("/proc/self/fd/2", F_OK) != 0; }

static void *create_once_alone(void *name) {
    while (!main_thread_is_gone())
        usleep(1000);
    open_in_every_way(name);
    /* Unlike an exit, this shows the tools no blocks that the main thread alone pointed to. */
    execl("/bin/true", "true", (char *)NULL);
    _exit(1);
}

static bool leave_it_to_a_thread(void *name) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, create_once_alone, name) == 0)
        pthread_exit(NULL);
    return false;
}

TEST(segments_work_after_the_main_thread_has_exited) {
    join(spawn(leave_it_to_a_thread, (void *)fresh_name()));
}
