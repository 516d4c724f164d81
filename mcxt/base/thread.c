#include "mcxt/base/thread.h"

#include <pthread.h>
#include <stdatomic.h>

MCXT_THREAD_LOCAL MemoryContext mcxt_current_context;
MCXT_THREAD_LOCAL mcxt_thread_state mcxt_thread;

typedef void (*exit_function)(void);

static _Atomic(exit_function) exit_steps[MCXT_EXIT_STEPS];
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static atomic_bool has_exit_key;

static void run_exit_steps(void *unused) {
    (void)unused;
    /* pthread_exit may have left from inside a PG_TRY or a callback. */
    mcxt_thread.innermost_try = NULL;
    mcxt_thread.in_callback = NULL;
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
    /* Setting the key from another key's destructor earns another round of destructors. */
    if (atomic_load(&has_exit_key))
        pthread_setspecific(exit_key, &exit_key);
}

/* A plugin that holds the static library may be unloaded; its threads must not then call into it.
 */
__attribute__((destructor)) static void delete_exit_key(void) {
    if (atomic_exchange(&has_exit_key, false))
        pthread_key_delete(exit_key);
}
