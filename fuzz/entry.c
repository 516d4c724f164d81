/* The engines' entry point, compiled once for each FUZZ_TARGET. */
#include <stdlib.h>

#include "fuzz/harness/script.h"
#include "fuzz/harness/targets.h"

#ifndef FUZZ_TARGET
#define FUZZ_TARGET fuzz_paths
#endif

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static bool started;
    if (!started) {
        const char *trace_path = getenv("MCXT_FUZZ_TRACE");
        trace_file = trace_path != NULL ? fopen(trace_path, "w") : NULL;
        started = true;
    }
    FUZZ_TARGET(bytes, length);
    return 0;
}
