#include "fuzz/harness/helper.h"

#include <pthread.h>
#include <semaphore.h>

typedef struct Job {
    enum { EXITS, ALLOCATES, RESIZES, FREES, THINS } what;
    void *pointer; /* the context or the chunk, and afterwards the result */
    size_t size;
    size_t alignment;
    int flags;
} Job;

static Job job;
static sem_t job_is_ready;
static sem_t job_is_done;
static pthread_t helper;
static bool helper_exists;

static void await(sem_t *event) {
    while (sem_wait(event) != 0)
        continue;
}

static void do_job(void) {
    if (job.what == ALLOCATES) {
        job.pointer = MemoryContextAllocAligned(job.pointer, job.size, job.alignment,
                                                job.flags | MCXT_ALLOC_NO_OOM);
    } else if (job.what == RESIZES) {
        job.pointer = repalloc_extended(job.pointer, job.size, MCXT_ALLOC_NO_OOM);
    } else if (job.what == THINS) {
        crowd_thin(job.size, job.alignment, job.flags);
    } else {
        ATTEMPT(pfree(job.pointer));
    }
}

static void *serve_jobs(void *unused) {
    MemoryContextSetCacheLimit(0);
    for (await(&job_is_ready); job.what != EXITS; await(&job_is_ready)) {
        do_job();
        sem_post(&job_is_done);
    }
    return unused;
}

static void *ask_helper(Job asked) {
    if (!helper_exists) {
        REQUIRE(sem_init(&job_is_ready, 0, 0) == 0 && sem_init(&job_is_done, 0, 0) == 0);
        REQUIRE(pthread_create(&helper, NULL, serve_jobs, NULL) == 0);
        helper_exists = true;
    }
    job = asked;
    sem_post(&job_is_ready);
    await(&job_is_done);
    return job.pointer;
}

void *helper_allocate(MemoryContext context, size_t size, size_t alignment, int flags) {
    return ask_helper((Job){ALLOCATES, context, size, alignment, flags});
}

void *helper_resize(void *chunk, size_t size) {
    return ask_helper((Job){RESIZES, chunk, size, 0, 0});
}

int helper_free(void *pointer) {
    ask_helper((Job){FREES, pointer, 0, 0, 0});
    return raised;
}

void helper_thin(size_t slot, size_t kept, int order) {
    ask_helper((Job){THINS, NULL, slot, kept, order});
}

void helper_end(void) {
    if (!helper_exists)
        return;
    job.what = EXITS;
    sem_post(&job_is_ready);
    pthread_join(helper, NULL);
    helper_exists = false;
}
