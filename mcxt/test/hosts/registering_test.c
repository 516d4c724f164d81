/* A callback that is registered twice. */
#include "mcxt/base/probe.h"
#include "mcxt/test/support.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void count_run(void *count) { ++*(size_t *)count; }

static size_t runs;

/* The link is left as it comes, as most programs leave it. */
static MemoryContextCallback *add_new(MemoryContext context) {
    MemoryContextCallback *callback = palloc(sizeof *callback);
    callback->func = count_run;
    callback->arg = &runs;
    MemoryContextRegisterResetCallback(context, callback);
    return callback;
}

static void assert_is_registered(MemoryContext context, MemoryContextCallback *callback) {
    ASSERT_RAISES(MCXT_ERROR_INVALID_ARGUMENT, "already registered",
                  MemoryContextRegisterResetCallback(context, callback));
}

static void register_each_twice(size_t length) {
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    MemoryContextCallback **records = palloc_array(MemoryContextCallback *, length);
    for (size_t i = 0; i < length; i++)
        records[i] = add_new(context);
    for (size_t i = 0; i < length; i += 3)
        MemoryContextUnregisterResetCallback(context, records[i]);
    for (size_t i = 0; i < length; i++) {
        if (i % 3 == 0)
            MemoryContextRegisterResetCallback(context, records[i]);
        assert_is_registered(context, records[i]);
    }
    runs = 0;
    MemoryContextReset(context);
    assert_int_equal(runs, length);
    for (size_t i = 0; i < length; i++)
        MemoryContextRegisterResetCallback(context, records[i]);
    MemoryContextDelete(context);
    assert_int_equal(runs, 2 * length);
}

TEST(a_record_is_refused_wherever_it_is_in_the_list) {
    const size_t lengths[] = {1, 2, 3, 64, 65, 66, 300, 1200};
    for (size_t i = 0; i < LENGTH(lengths); i++)
        register_each_twice(lengths[i]);
}

#ifdef MCXT_PATH_PROBES
static bool refuse_small_maps(mcxt_probe_call call, size_t size) {
    return call == MCXT_CALL_MAP && size < 32 * KB;
}

TEST(it_is_refused_even_when_the_system_refuses_memory) {
    mcxt_probe_refuses = refuse_small_maps;
    register_each_twice(300);
    mcxt_probe_refuses = NULL;
}
#endif

TEST(registering_does_not_read_a_long_list) {
    size_t size = 16 * (size_t)sysconf(_SC_PAGESIZE);
    MemoryContextCallback *hidden =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    for (size_t i = 0; i < 1100; i++) {
        hidden[i] = (MemoryContextCallback){count_run, &runs, NULL};
        MemoryContextRegisterResetCallback(context, &hidden[i]);
    }
    assert_int_equal(mprotect(hidden, size, PROT_NONE), 0);
    for (size_t i = 0; i < 100; i++)
        add_new(context);
    assert_int_equal(mprotect(hidden, size, PROT_READ | PROT_WRITE), 0);
    MemoryContextDelete(context);
    munmap(hidden, size);
}

static size_t others;

static void register_in_two_contexts(void) {
    MemoryContext first = create(MCXT_KIND_ALLOCSET);
    MemoryContext second = create(MCXT_KIND_ALLOCSET);
    for (size_t i = 0; i < others; i++) {
        add_new(first);
        add_new(second);
    }
    MemoryContextRegisterResetCallback(second, add_new(first));
    MemoryContextReset(first);
}

static void overwrite_a_record(void) {
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    for (size_t i = 0; i < others; i++)
        add_new(context);
    *add_new(context) = (MemoryContextCallback){count_run, &runs, NULL};
    MemoryContextReset(context);
}

TEST(a_list_that_the_program_broke_is_reported) {
    for (others = 1; others <= 100; others *= 100) {
        for (int overwrites = 0; overwrites < 2; overwrites++) {
            Outcome outcome =
                run_in_child(overwrites ? overwrite_a_record : register_in_two_contexts);
            assert_int_equal(outcome.signal, SIGABRT);
            ASSERT_CONTAINS(outcome.errors, "registered with another context too");
        }
    }
}

TEST(contexts_may_share_a_record_that_is_alone_in_each) {
    MemoryContextRegisterResetCallback(create(MCXT_KIND_BUMP), add_new(create(MCXT_KIND_BUMP)));
    runs = 0;
    MemoryContextDeleteChildren(CurrentMemoryContext);
    assert_int_equal(runs, 2);
}
