/* The settings, and what the debug variants do when the process starts and exits. */
#include "mcxt/debug/settings.h"

#include "mcxt/debug/block_quarantine.h"
#include "mcxt/debug/verify.h"
#include "mcxt/os/settings.h"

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
    mcxt_quarantine_shrink(&mcxt_heap_source, bytes);
    mcxt_quarantine_shrink(&mcxt_malloc_source, bytes);
    return old;
}

bool MemoryContextSetRandomize(bool randomize) {
    return atomic_exchange(&mcxt_randomize_setting, randomize);
}

__attribute__((constructor(101))) static void start_debugging(void) {
    MemoryContextSetQuarantine(
        mcxt_setting_number("MCXT_QUARANTINE_BYTES", mcxt_block_quarantine_bound()));
    MemoryContextSetRandomize(mcxt_setting_switch("MCXT_RANDOMIZE", mcxt_randomizes()));
    mcxt_tool_start(mcxt_describe_address);
}

/* A short program may never push a damaged block out of the quarantine. */
__attribute__((destructor(101))) static void finish_debugging(void) {
    mcxt_quarantine_check(&mcxt_heap_source);
    mcxt_quarantine_check(&mcxt_malloc_source);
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
