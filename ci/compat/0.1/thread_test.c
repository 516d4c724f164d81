/* Threads. The program reads and writes the library's thread-local current context itself. */
#include <pthread.h>
#include <stdatomic.h>

#include "harness.h"

enum { THREADS = 4 };

static pthread_t start(void *(*body)(void *), void *arg) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, body, arg), 0);
    return thread;
}

static void *finish(pthread_t thread) {
    void *result = NULL;
    assert_int_equal(pthread_join(thread, &result), 0);
    return result;
}

static atomic_int tops_deleted;

static void count_top(void *unused) {
    (void)unused;
    tops_deleted++;
}

static void *work_alone(void *main_top) {
    /* The thread's first call is an inline one, which finds no current context. */
    MemoryContextCallback *callback = palloc0_object(MemoryContextCallback);
    assert_ptr_equal(GetMemoryChunkContext(callback), TopMemoryContext);
    assert_ptr_not_equal(TopMemoryContext, main_top);
    const char *own_text = psprintf("%p", (void *)callback);
    callback->func = count_top;
    MemoryContextRegisterResetCallback(TopMemoryContext, callback);
    for (size_t round = 0; round < rounds(200); round++) {
        MemoryContextKind kind = (MemoryContextKind)(round % 4);
        MemoryContext old = MemoryContextSwitchTo(new_context(kind));
        Ledger ledger = {0};
        for (int count = 0; count < 200; count++) {
            size_t size = random_size(kind);
            ledger_add(&ledger, palloc(size), size);
            if (kind != MCXT_KIND_BUMP && count % 3 == 0)
                pfree(ledger_take(&ledger).start);
        }
        ASSERT_RAISES(MCXT_ERROR_USER, mcxt_raise(MCXT_ERROR_USER, "%s", own_text));
        assert_string_equal(mcxt_error_message(), own_text);
        ledger_settle(&ledger);
        MemoryContextDelete(MemoryContextSwitchTo(old));
    }
    /* A thread may exit with any of its contexts current. */
    MemoryContextSwitchTo(new_context(MCXT_KIND_ALLOCSET));
    return NULL;
}

TEST(each_thread_has_a_tree_until_it_exits) {
    MemoryContext current = CurrentMemoryContext;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start(work_alone, TopMemoryContext);
    for (int i = 0; i < THREADS; i++)
        finish(threads[i]);
    assert_int_equal(tops_deleted, THREADS);
    assert_ptr_equal(CurrentMemoryContext, current);
    assert_int_equal(mcxt_error_code(), MCXT_ERROR_NONE);
}

typedef struct Parcel {
    MemoryContext context;
    Ledger ledger;
} Parcel;

static void *work_on_parcel(void *arg) {
    Parcel *parcel = arg;
    MemoryContextInit();
    if (parcel->context == NULL)
        parcel->context = new_context(MCXT_KIND_ALLOCSET);
    MemoryContextSetParent(parcel->context, TopMemoryContext);
    for (size_t count = 0; count < rounds(3000); count++) {
        size_t size = random_size(MCXT_KIND_ALLOCSET);
        ledger_add(&parcel->ledger, MemoryContextAlloc(parcel->context, size), size);
        if (count % 2)
            pfree(ledger_take(&parcel->ledger).start);
    }
    MemoryContextSetParent(parcel->context, NULL);
    return NULL;
}

TEST(a_detached_tree_outlives_the_threads_that_used_it) {
    Parcel parcel = {0};
    for (int i = 0; i < THREADS; i++)
        finish(start(work_on_parcel, &parcel));
    work_on_parcel(&parcel);
    ledger_settle(&parcel.ledger);
    MemoryContextDelete(parcel.context);
}

static void *live_in_a_buffer(void *unused) {
    static char buffer[256 * KB];
    MemoryContextOptions options = {.buffer = buffer, .buffer_size = sizeof buffer};
    assert_true(MemoryContextInitExtended(&options));
    assert_false(MemoryContextInitExtended(NULL));
    MemoryContextSwitchTo(new_context(MCXT_KIND_GENERATION));
    assert_in_range(palloc(100), buffer, buffer + sizeof buffer - 100);
    return unused;
}

TEST(a_top_context_lies_in_a_buffer_that_the_next_thread_uses_again) {
    for (int i = 0; i < THREADS; i++)
        finish(start(live_in_a_buffer, NULL));
}
