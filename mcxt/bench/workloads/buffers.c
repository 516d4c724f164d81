/*
 * Copies and reads of `size` bytes, into a buffer that starts `count` bytes past a page boundary.
 * An operation is one call.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mcxt/bench/worker.h"

enum { PAGE = 4096, MAX_SIZE = 1 << 20 };

static _Alignas(PAGE) char source_area[MAX_SIZE + PAGE];
static _Alignas(PAGE) char target_area[MAX_SIZE + PAGE];
static int file;

void bench_setup(void) {
    memset(source_area, 1, sizeof source_area);
    file = memfd_create("bench", MFD_CLOEXEC);
    if (file < 0 || write(file, source_area, MAX_SIZE) != MAX_SIZE)
        worker_fail("can't make a file to read from");
}

static void transfer(Pass *pass, bool from_file) {
    if (pass->size == 0 || pass->size > MAX_SIZE || pass->count >= PAGE)
        worker_fail("the buffer's size or offset is out of range");
    char *target = target_area + pass->count;
    pass->ops_per_batch = MAX_SIZE / pass->size;
    while (pass_next_batch(pass)) {
        for (size_t left = pass->ops_per_batch; left > 0; left--) {
            if (!from_file)
                memcpy(target, source_area, pass->size);
            else if (pread(file, target, pass->size, 0) != (ssize_t)pass->size)
                worker_fail("pread failed");
            use_chunk(target);
        }
    }
}

static void copy(Pass *pass) { transfer(pass, false); }

static void read_cached(Pass *pass) { transfer(pass, true); }

const Workload bench_workloads[] = {
    {"memcpy", {copy}},
    {"pread", {read_cached}},
    {NULL, {NULL}},
};
