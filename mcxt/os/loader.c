/*
 * Destructors run both at dlclose and at exit, and nothing says which. With glibc their order does:
 * exit calls a function that was given to atexit before any destructor, and dlclose calls it after
 * those that have no priority. Elsewhere the library never finds that it is unloading.
 */
#include "mcxt/os/loader.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_bool may_unload;
static atomic_bool is_unloading;

bool mcxt_os_may_unload(void) { return atomic_load_explicit(&may_unload, memory_order_relaxed); }

bool mcxt_os_is_unloading(void) { return atomic_load(&is_unloading); }

#if defined(__GLIBC__) && defined(__PIC__) && !defined(__PIE__) && !defined(MCXT_SHARED_LIBRARY)
#include <pthread.h>

/* What pthread_cleanup_push expands to. Under -fexceptions, pthread.h leaves them out. */
extern void __pthread_register_cancel(__pthread_unwind_buf_t *buffer) __cleanup_fct_attribute;
extern void __pthread_unregister_cancel(__pthread_unwind_buf_t *buffer) __cleanup_fct_attribute;

/*
 * That order holds only for what is given to atexit once the program has started. From main on, and
 * in every other thread, glibc has a cleanup buffer of its own, to which a new one is linked.
 */
static bool program_has_started(void) {
    __pthread_unwind_buf_t probe = {0};
    __pthread_register_cancel(&probe);
    __pthread_unregister_cancel(&probe);
    return probe.__pad[0] != NULL;
}

static atomic_bool has_seen_atexit;

static void note_exit(void) { atomic_store(&has_seen_atexit, true); }

__attribute__((constructor(101))) static void watch_for_exit(void) {
    atomic_store(&may_unload, program_has_started() && atexit(note_exit) == 0);
}

__attribute__((destructor)) static void note_unloading(void) {
    atomic_store(&is_unloading, atomic_load(&may_unload) && !atomic_load(&has_seen_atexit));
}

#endif
