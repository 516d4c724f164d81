#include "mcxt/sampling/trace.h"

#include "mcxt/os/stack.h"

/* More than the library ever has between a public function and this one. */
#define OWN_FRAMES 16

void mcxt_trace_take(mcxt_trace *trace, mcxt_trace_start start, size_t most) {
    size_t depth = mcxt_os_stack(trace->frames, mcxt_min(most + OWN_FRAMES, MCXT_DEEPEST_TRACE));
    size_t first = 0;
    while (first < depth && trace->frames[first] != start.return_address)
        first++;
    first = first + start.skipped < depth ? first + start.skipped : 0;
    trace->depth = mcxt_min(depth - first, most);
    memmove(trace->frames, trace->frames + first, trace->depth * sizeof trace->frames[0]);
}
