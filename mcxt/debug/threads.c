#include "mcxt/debug/threads.h"

#include "mcxt/errors/errors.h"

#if MCXT_CHECKING

void mcxt_report_two_threads(MemoryContext context) {
    mcxt_path path;
    mcxt_path_write(&path, context);
    mcxt_fatal(
        "detected two threads in memory context \"%s\" at once. One thread at a time may use "
        "it: create it with ConcurrentContextCreate, give each thread a context of its own, "
        "or hand it over under a lock",
        mcxt_path_text(&path));
}

#endif
