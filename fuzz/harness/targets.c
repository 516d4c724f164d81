#include "fuzz/harness/targets.h"

#include "fuzz/harness/run.h"

#define BIT(name) (UINT64_C(1) << OP_##name)
#define MISUSES (BIT(bad_pointer) | BIT(damage) | BIT(more_damage) | BIT(describe))
#define OUTSIDERS                                                                                  \
    (BIT(fork) | BIT(squat_on_name) | BIT(failing_stream) | BIT(nest_segments) | BIT(segment) |    \
     BIT(segment_allocate) | BIT(segment_query) | BIT(segment_faults) | BIT(segment_names) |       \
     BIT(segment_ending))
/* These do not depend on a context's path, or on its source. */
#define BYSTANDERS (BIT(thread) | BIT(bad_argument) | BIT(cache) | BIT(report) | OUTSIDERS)

/* The library must see malloc refuse an absurd size, where a sanitizer would abort. */
const char *__asan_default_options(void) { return "allocator_may_return_null=1"; }

const char *__msan_default_options(void) { return __asan_default_options(); }

static void run_input(const uint8_t *bytes, size_t length, Rules rules) {
    Program program;
    if (decode_program(bytes, length, &program))
        run_program(&program, rules);
}

void fuzz_paths(const uint8_t *bytes, size_t length) {
    Program program;
    if (!decode_program(bytes, length, &program))
        return;
    Rules rules = {.compares = true,
                   .avoids_malloc = true,
                   .ignored = BIT(damage) | BIT(more_damage) | BIT(describe) | BYSTANDERS};
    for (rules.side = SIDE_INLINE; rules.side <= SIDE_COLD; rules.side++) {
        /* In a debug variant the inline functions only call their twins. */
        if (rules.side == SIDE_EXPORTED ? !debug_variant() : rules.side != SIDE_COLD || HAS_PROBES)
            run_program(&program, rules);
    }
}

void fuzz_tree(const uint8_t *bytes, size_t length) {
    run_input(bytes, length, (Rules){.ignored = MISUSES | BIT(fail_source)});
}

void fuzz_failure(const uint8_t *bytes, size_t length) {
    run_input(
        bytes, length,
        (Rules){.avoids_malloc = true, .source_fails = true, .ignored = MISUSES | BYSTANDERS});
}

void fuzz_misuse(const uint8_t *bytes, size_t length) {
    run_input(bytes, length,
              (Rules){.ignored = BIT(fail_source) | BIT(thread) | BIT(report) | OUTSIDERS});
}
