#include "mcxt/os/thread.h"

#include <pthread.h>
#include <stdatomic.h>

typedef void (*exit_function)(void);

static _Atomic(exit_function) exit_steps[MCXT_EXIT_STEPS];
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static atomic_bool has_exit_key;
static MCXT_THREAD_LOCAL bool has_waited_a_round;

/* Setting the key from any key's destructor earns another round of destructors. */
static void set_exit_key(void) {
    if (atomic_load(&has_exit_key))
        pthread_setspecific(exit_key, &exit_key);
}

static void run_exit_steps(void *unused) {
    (void)unused;
    /* The destructors of keys made after ours have yet to run, and may use the thread's chunks. */
    if (!has_waited_a_round) {
        has_waited_a_round = true;
        set_exit_key();
        return;
    }
    for (int step = 0; step < MCXT_EXIT_STEPS; step++) {
        exit_function function = atomic_load(&exit_steps[step]);
        if (function != NULL)
            function();
    }
}

static void create_exit_key(void) {
    atomic_store(&has_exit_key, pthread_key_create(&exit_key, run_exit_steps) == 0);
}

void mcxt_at_thread_exit(mcxt_exit_step step, void (*function)(void)) {
    atomic_store(&exit_steps[step], function);
    pthread_once(&exit_key_once, create_exit_key);
    set_exit_key();
}

/* A plug-in that holds the static library may be unloaded. No thread may then call into it. */
__attribute__((destructor)) static void delete_exit_key(void) {
    if (atomic_exchange(&has_exit_key, false))
        pthread_key_delete(exit_key);
}

void mcxt_os_stack_bounds(uintptr_t *bottom, size_t *size) {
    pthread_attr_t attributes;
    void *lowest = NULL;
    *size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, size);
        pthread_attr_destroy(&attributes);
    }
    *bottom = (uintptr_t)lowest;
}
