/* The settings, and what the debug variants do when the process starts, forks and exits. */
#include "mcxt/debug/settings.h"

#include <errno.h>
#include <stdlib.h>

#include "mcxt/debug/quarantine.h"
#include "mcxt/debug/verify.h"
#include "mcxt/errors/errors.h"

const char *mcxt_variant(void) {
#if defined(MCXT_VALGRIND)
    return "valgrind";
#elif defined(MCXT_ASAN)
    return "asan";
#elif defined(MCXT_MSAN)
    return "msan";
#else
    return MCXT_CHECKING ? "checking" : "release";
#endif
}

#if MCXT_CHECKING

/* Without a tool, a quarantine that outgrows the processor's cache is most of the cost. */
atomic_size_t mcxt_quarantine_setting = (size_t)(MCXT_HAS_TOOL ? 16 : 4) * 1024 * 1024;
#ifdef RANDOMIZE_ALLOCATED_MEMORY
atomic_bool mcxt_randomize_setting = true;
#else
atomic_bool mcxt_randomize_setting = false;
#endif

size_t MemoryContextSetQuarantine(size_t bytes) {
    size_t old = atomic_exchange(&mcxt_quarantine_setting, bytes);
    mcxt_quarantine_shrink(&mcxt_malloc_source, bytes);
    return old;
}

bool MemoryContextSetRandomize(bool randomize) {
    return atomic_exchange(&mcxt_randomize_setting, randomize);
}

static size_t number_from_environment(const char *name, size_t otherwise) {
    const char *text = getenv(name);
    if (text == NULL || *text == '\0')
        return otherwise;
    char *end;
    errno = 0;
    unsigned long number = strtoul(text, &end, 10);
    if (*text < '0' || *text > '9' || *end != '\0' || errno != 0)
        mcxt_fatal("%s is \"%s\", but must be a whole number", name, text);
    return number;
}

static void lock_for_fork(void) { pthread_mutex_lock(&mcxt_malloc_source.quarantine.lock); }

static void unlock_after_fork(void) { pthread_mutex_unlock(&mcxt_malloc_source.quarantine.lock); }

__attribute__((constructor(101))) static void start_debugging(void) {
    MemoryContextSetQuarantine(
        number_from_environment("MCXT_QUARANTINE_BYTES", mcxt_block_quarantine_bound()));
    MemoryContextSetRandomize(number_from_environment("MCXT_RANDOMIZE", mcxt_randomizes()) != 0);
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);
    mcxt_tool_start(mcxt_describe_address);
}

/* A short program may never push a damaged block out of the quarantine. */
__attribute__((destructor(101))) static void finish_debugging(void) {
    mcxt_hook_check_source(&mcxt_malloc_source);
}

#else

size_t MemoryContextSetQuarantine(size_t bytes) {
    (void)bytes;
    return 0;
}

bool MemoryContextSetRandomize(bool randomize) {
    (void)randomize;
    return false;
}

#endif
