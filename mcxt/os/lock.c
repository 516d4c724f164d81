#include "mcxt/os/lock.h"

#include "mcxt/base/probe.h"
#include "mcxt/os/win32.h"

/* Each lock has a cache line to itself. */
#if MCXT_OS_WINDOWS
/* Zeros are a free lock. */
static struct { _Alignas(64) SRWLOCK lock; } locks[MCXT_LOCK_COUNT];

static void take_mutex(mcxt_lock_name name) { AcquireSRWLockExclusive(&locks[name].lock); }

static void give_mutex(mcxt_lock_name name) { ReleaseSRWLockExclusive(&locks[name].lock); }
#else
#include <pthread.h>

__extension__ static struct {
    _Alignas(64) pthread_mutex_t mutex;
} locks[MCXT_LOCK_COUNT] = {[0 ... MCXT_LOCK_COUNT - 1] = {PTHREAD_MUTEX_INITIALIZER}};

static void take_mutex(mcxt_lock_name name) { pthread_mutex_lock(&locks[name].mutex); }

static void give_mutex(mcxt_lock_name name) { pthread_mutex_unlock(&locks[name].mutex); }
#endif

void mcxt_lock(mcxt_lock_name name) {
    MCXT_PROBE_LOCK(name, true);
    take_mutex(name);
}

void mcxt_unlock(mcxt_lock_name name) {
    give_mutex(name);
    MCXT_PROBE_LOCK(name, false);
}

static MCXT_THREAD_LOCAL unsigned concurrent_depth;

void mcxt_lock_concurrent(void) {
    if (concurrent_depth++ == 0)
        mcxt_lock(MCXT_LOCK_CONCURRENT);
}

void mcxt_unlock_concurrent(void) {
    if (--concurrent_depth == 0)
        mcxt_unlock(MCXT_LOCK_CONCURRENT);
}

#if MCXT_OS_WINDOWS
void mcxt_delay_fork(void) {}

void mcxt_allow_fork(void) {}
#else
#include <sched.h>
#include <stdatomic.h>

/* Counts the threads that delay a fork. A fork that finds none sets it to FORKING. */
static atomic_int fork_delays;
static atomic_bool fork_is_waiting;
static MCXT_THREAD_LOCAL volatile int own_fork_delays;

#define FORKING (-1)

void mcxt_delay_fork(void) {
    /* A signal handler must not wait for a fork that is waiting for the code it has interrupted. */
    bool gives_way = own_fork_delays++ == 0;
    for (;; sched_yield()) {
        int count = atomic_load(&fork_delays);
        if (count != FORKING && !(gives_way && atomic_load(&fork_is_waiting)) &&
            atomic_compare_exchange_strong(&fork_delays, &count, count + 1))
            return;
    }
}

void mcxt_allow_fork(void) {
    atomic_fetch_sub(&fork_delays, 1);
    own_fork_delays--;
}

/* The locks come first, so a thread that must wait for the fork holds none. */
static void lock_all(void) {
    for (int name = 0; name < MCXT_LOCK_COUNT; name++)
        mcxt_lock((mcxt_lock_name)name);
    atomic_store(&fork_is_waiting, true);
    while (!atomic_compare_exchange_strong(&fork_delays, &(int){0}, FORKING))
        sched_yield();
}

static void unlock_all(void) {
    atomic_store(&fork_is_waiting, false);
    atomic_store(&fork_delays, 0);
    for (int name = 0; name < MCXT_LOCK_COUNT; name++)
        mcxt_unlock((mcxt_lock_name)name);
}

/* Early, so that the program's own fork handlers run while the locks are free. */
__attribute__((constructor(101))) static void prepare_locks_for_fork(void) {
    pthread_atfork(lock_all, unlock_all, unlock_all);
}
#endif
