/* A child of fork finds no lock held by a thread that it does not have. */
#include "mcxt/test/support.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_bool is_done;
static atomic_size_t rounds;
/* The forking thread's own, on the heap and in the buffer that the workers share. */
static MemoryContext own_contexts[2];

/* Takes every lock: those of the heap, the buffers, the address map and the quarantines. */
static bool work_once(MemoryContext parent) {
    MemoryContext child = create_under(parent, "child");
    char *chunk = repalloc(MemoryContextAlloc(child, 60 * KB), 100 * KB);
    bool is_right = GetPointerContext(chunk + 1) == child;
    MemoryContextDelete(child);
    return is_right && MemoryContextProcessTotals().mapped != 0;
}

static void *work_until_done(void *context) {
    bool is_right = true;
    for (; !is_done; rounds++)
        is_right &= work_once(context);
    return is_right ? context : NULL;
}

static void work_in_child(void) {
    alarm(60);
    for (size_t i = 0; i < LENGTH(own_contexts); i++) {
        assert_true(work_once(own_contexts[i]));
        MemoryContextCheck(own_contexts[i]);
    }
    MemoryContextTrimCache();
}

TEST(a_child_can_use_the_heap_and_a_buffer_that_other_threads_were_using) {
    MemoryContextSetQuarantine(256 * KB);
    own_contexts[0] = create_from(FROM_HEAP, MCXT_KIND_ALLOCSET, 0);
    own_contexts[1] = create_from(FROM_BUFFER, MCXT_KIND_ALLOCSET, 8 * MB);
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++) {
        MemoryContext context = create_under(own_contexts[i % 2], "worker");
        MemoryContextSetParent(context, NULL);
        assert_int_equal(pthread_create(&threads[i], NULL, work_until_done, context), 0);
    }
    for (int forks = 0; forks < 30; forks++) {
        for (size_t before = rounds; rounds == before;)
            sched_yield();
        assert_passes_in_child(work_in_child);
    }
    is_done = true;
    for (size_t i = 0; i < LENGTH(threads); i++) {
        void *context = NULL;
        pthread_join(threads[i], &context);
        assert_non_null(context);
        MemoryContextDelete(context);
    }
}
