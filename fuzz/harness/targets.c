#include "fuzz/harness/targets.h"

#include "fuzz/harness/run.h"

Group group_of(Opcode opcode) {
    switch (opcode) {
    case OP_bad_pointer:
    case OP_stray_pointer:
        return BAD_POINTERS;
    case OP_damage:
    case OP_more_damage:
    case OP_describe:
        return DAMAGE;
    case OP_fail_source:
        return SOURCE_FAILURES;
    case OP_elsewhere:
        return SECOND_THREAD;
    case OP_bad_argument:
    case OP_bad_supply:
    case OP_cache:
    case OP_setting:
        return SUNDRIES;
    case OP_thread:
    case OP_report:
    case OP_fork:
    case OP_squat_on_name:
    case OP_failing_stream:
    case OP_nest_segments:
    case OP_segment:
    case OP_segment_allocate:
    case OP_segment_query:
    case OP_segment_faults:
    case OP_segment_names:
    case OP_segment_ending:
    case OP_fill_budget:
    case OP_hand_over:
    case OP_spill:
    case OP_baseline:
    case OP_nest_handlers:
    case OP_host:
    case OP_watch:
    case OP_mishap:
    case OP_drill:
        return OUTSIDERS;
    default:
        return COMMON;
    }
}

/* The library must see malloc refuse an absurd size, where a sanitizer would abort. */
#define SANITIZER_OPTIONS "allocator_may_return_null=1"

const char *__asan_default_options(void) { return SANITIZER_OPTIONS; }

const char *__msan_default_options(void) { return SANITIZER_OPTIONS; }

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
                   .ignored = DAMAGE | SUNDRIES | OUTSIDERS | SECOND_THREAD};
    for (rules.side = SIDE_INLINE; rules.side <= SIDE_COLD; rules.side++) {
        /* In a debug variant the inline functions only call their twins. */
        if (rules.side == SIDE_EXPORTED ? !debug_variant() : rules.side != SIDE_COLD || HAS_PROBES)
            run_program(&program, rules);
    }
}

void fuzz_tree(const uint8_t *bytes, size_t length) {
    run_input(bytes, length, (Rules){.ignored = BAD_POINTERS | DAMAGE | SOURCE_FAILURES});
}

void fuzz_failure(const uint8_t *bytes, size_t length) {
    run_input(bytes, length,
              (Rules){.avoids_malloc = true,
                      .source_fails = true,
                      .ignored = BAD_POINTERS | DAMAGE | SUNDRIES | OUTSIDERS});
}

void fuzz_misuse(const uint8_t *bytes, size_t length) {
    run_input(bytes, length, (Rules){.ignored = SOURCE_FAILURES | OUTSIDERS});
}
