/*
 * The worker's request loop and clocks.
 *
 * A request is one line: WORKLOAD SIZE COUNT THREADS BATCHES PLACEMENT OPTION. The answer is one
 * line of JSON, which is empty when the allocator can't run that workload.
 */
#include "mcxt/bench/worker.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MAX_THREADS 8

typedef struct Runner {
    void (*run)(Pass *pass);
    Pass pass;
} Runner;

static size_t resident_at_start;
static const char *answer_separator;

_Noreturn void worker_fail(const char *message) {
    (void)fprintf(stderr, "benchmark worker: %s\n", message);
    _exit(1);
}

/* Avoids stdio, which would allocate from the allocator under test. */
static size_t read_kilobyte_field(const char *path, const char *field) {
    char text[8192] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, text, sizeof text - 1) <= 0)
        worker_fail("can't read the process's memory use from /proc");
    close(file);
    const char *line = strstr(text, field);
    if (line == NULL)
        worker_fail("/proc does not give the process's memory use");
    return strtoul(line + strlen(field), NULL, 10) * 1024;
}

size_t resident_bytes(void) { return read_kilobyte_field("/proc/self/smaps_rollup", "Anonymous:"); }

double resident_growth_bytes(void) {
    size_t now = resident_bytes();
    return now > resident_at_start ? (double)(now - resident_at_start) : 0;
}

void *worker_table(size_t bytes) {
    size_t before = resident_bytes();
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    void *table = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (table == MAP_FAILED)
        worker_fail("can't map a workload's table");
    resident_at_start += resident_bytes() - before;
    return table;
}

static double peak_growth_bytes(void) {
    double peak = (double)read_kilobyte_field("/proc/self/status", "VmHWM:");
    double files = (double)read_kilobyte_field("/proc/self/status", "RssFile:");
    double growth = peak - files - (double)resident_at_start;
    return growth > 0 ? growth : 0;
}

static uint64_t now_ns(const Pass *pass) {
    struct timespec now;
    clock_gettime(pass->wall_clock ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

/* driver/callgrind.py counts between these two functions, by name. */
__attribute__((noinline)) void pass_start_clock(Pass *pass) { pass->start_ns = now_ns(pass); }

static __attribute__((noinline)) void pass_stop_clock(Pass *pass) { pass->stop_ns = now_ns(pass); }

void pass_stop_once(Pass *pass, size_t operations) {
    pass_stop_clock(pass);
    pass->batches = 1;
    pass->ops_per_batch = operations;
}

bool pass_next_batch(Pass *pass) {
    if (pass->batches_begun == 1)
        pass_start_clock(pass);
    if (pass->batches_begun++ <= pass->batches)
        return true;
    pass_stop_clock(pass);
    return false;
}

void pass_report(const char *name, double value) {
    printf("%s\"%s\": %.15g", answer_separator, name, value);
    answer_separator = ", ";
}

static void *run_in_thread(void *argument) {
    Runner *runner = argument;
    runner->run(&runner->pass);
    return NULL;
}

/* Times from the first thread's start to the last one's stop, and adds up their operations. */
static void run_in_threads(Runner *total, size_t thread_count) {
    pthread_t threads[MAX_THREADS];
    Runner runners[MAX_THREADS];
    total->pass.wall_clock = true;
    for (size_t i = 0; i < thread_count; i++) {
        runners[i] = *total;
        if (pthread_create(&threads[i], NULL, run_in_thread, &runners[i]) != 0)
            worker_fail("can't start a thread");
    }
    total->pass.start_ns = UINT64_MAX;
    for (size_t i = 0; i < thread_count; i++) {
        const Pass *part = &runners[i].pass;
        pthread_join(threads[i], NULL);
        total->pass.ops_per_batch += part->ops_per_batch;
        if (part->start_ns < total->pass.start_ns)
            total->pass.start_ns = part->start_ns;
        if (part->stop_ns > total->pass.stop_ns)
            total->pass.stop_ns = part->stop_ns;
    }
}

static size_t take_number(char **text) {
    char *start = *text;
    size_t number = strtoul(start, text, 10);
    if (*text == start || **text != ' ')
        worker_fail("a request is WORKLOAD SIZE COUNT THREADS BATCHES PLACEMENT OPTION");
    return number;
}

static void answer(char *request) {
    size_t name_length = strcspn(request, " ");
    char *rest = request + name_length;
    Runner runner = {0};
    Pass *pass = &runner.pass;
    pass->size = take_number(&rest);
    pass->count = take_number(&rest);
    size_t thread_count = take_number(&rest);
    pass->batches = (long)take_number(&rest);
    size_t placement = take_number(&rest) % PLACEMENTS;
    pass->option = rest + 1;
    request[name_length] = '\0';
    if (thread_count > MAX_THREADS)
        worker_fail("too many threads");

    const Workload *workload = bench_workloads;
    while (workload->name != NULL && strcmp(workload->name, request) != 0)
        workload++;
    if (workload->name == NULL)
        return;
    runner.run = workload->placements[workload->placements[placement] != NULL ? placement : 0];
    if (thread_count == 0)
        runner.run(pass);
    else
        run_in_threads(&runner, thread_count);

    pass_report("ns", (double)(pass->stop_ns - pass->start_ns));
    pass_report("ops", (double)pass->ops_per_batch * (double)pass->batches);
    pass_report("checksum", pass->checksum);
    pass_report("peak_bytes", peak_growth_bytes());
}

int worker_serve(void) {
    static char request[8192];
    resident_at_start = resident_bytes();
    bench_setup();
    while (fgets(request, sizeof request, stdin) != NULL) {
        request[strcspn(request, "\n")] = '\0';
        answer_separator = "";
        printf("{");
        answer(request);
        printf("}\n");
        if (fflush(stdout) != 0)
            return 1;
    }
    return 0;
}

int main(void) { return worker_serve(); }
