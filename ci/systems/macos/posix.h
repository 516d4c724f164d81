/* The barriers of POSIX, which tests use and macOS lacks. Every test file starts with this. */
#ifndef MCXT_SYSTEMS_MACOS_POSIX_H
#define MCXT_SYSTEMS_MACOS_POSIX_H

#include <pthread.h>

#define PTHREAD_BARRIER_SERIAL_THREAD (-1)

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    size_t count;
    size_t arrivals;
    size_t departures;
} pthread_barrier_t;

static inline int pthread_barrier_init(pthread_barrier_t *barrier, const void *attributes,
                                       unsigned count) {
    (void)attributes;
    barrier->count = count;
    barrier->arrivals = barrier->departures = 0;
    int error = pthread_mutex_init(&barrier->mutex, NULL);
    return error != 0 ? error : pthread_cond_init(&barrier->changed, NULL);
}

static inline int pthread_barrier_wait(pthread_barrier_t *barrier) {
    pthread_mutex_lock(&barrier->mutex);
    size_t goal = (barrier->arrivals / barrier->count + 1) * barrier->count;
    int result = ++barrier->arrivals == goal ? PTHREAD_BARRIER_SERIAL_THREAD : 0;
    while (barrier->arrivals < goal)
        pthread_cond_wait(&barrier->changed, &barrier->mutex);
    barrier->departures++;
    pthread_cond_broadcast(&barrier->changed);
    pthread_mutex_unlock(&barrier->mutex);
    return result;
}

/** It waits for the threads that have yet to wake. */
static inline int pthread_barrier_destroy(pthread_barrier_t *barrier) {
    pthread_mutex_lock(&barrier->mutex);
    while (barrier->departures < barrier->arrivals)
        pthread_cond_wait(&barrier->changed, &barrier->mutex);
    pthread_mutex_unlock(&barrier->mutex);
    pthread_cond_destroy(&barrier->changed);
    return pthread_mutex_destroy(&barrier->mutex);
}

#endif
