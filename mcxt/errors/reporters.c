/* One function for each error, out of line so that its text stays off the hot paths. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "mcxt/base/probe.h"
#include "mcxt/base/thread.h"
#include "mcxt/errors/errors.h"

void mcxt_fatal_begin(const char *report) {
    MCXT_PROBE_FATAL(report);
    (void)fprintf(stderr, "mcxt: FATAL: %s\n", report);
}

void mcxt_fatal_end(void) {
    (void)fflush(stderr);
    abort();
}

void mcxt_fatal(const char *format, ...) {
    char report[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(report, sizeof report, format, arguments);
    va_end(arguments);
    mcxt_fatal_begin(report);
    mcxt_fatal_end();
}

static void *fail_softly(void) {
    errno = ENOMEM;
    return NULL;
}

#define OUT_OF_MEMORY "out of memory: Failed on request of size %zu in memory context \"%s\"."

void mcxt_record_out_of_memory(const char *context_name, size_t size) {
    MemoryContext meter = mcxt_thread.refused_by;
    mcxt_thread.refused_by = NULL;
    if (meter == NULL)
        mcxt_error_record(MCXT_ERROR_OUT_OF_MEMORY, OUT_OF_MEMORY, size, context_name);
    else
        mcxt_error_record(MCXT_ERROR_OUT_OF_MEMORY,
                          OUT_OF_MEMORY
                          " Memory context \"%s\" has a limit of %zu bytes, and holds %zu.",
                          size, context_name, meter->name, meter->limit, meter->subtree_bytes);
}

MCXT_COLD void *mcxt_out_of_memory(MemoryContext context, size_t size, int flags) {
    if (flags & MCXT_ALLOC_NO_OOM)
        return fail_softly();
    mcxt_record_out_of_memory(context->name, size);
    mcxt_rethrow();
}

MCXT_COLD void *mcxt_invalid_size(MemoryContext context, size_t size, int flags) {
    (void)context;
    /* The caller may report this as exhaustion, and the last limit to refuse may be gone by now. */
    mcxt_thread.refused_by = NULL;
    if (flags & MCXT_ALLOC_QUIET)
        return fail_softly();
    mcxt_raise(MCXT_ERROR_INVALID_SIZE, "invalid memory alloc request size %zu", size);
}

MCXT_COLD void *mcxt_wrong_slab_size(MemoryContext context, size_t size, int flags) {
    if ((flags & MCXT_ALLOC_QUIET) || !mcxt_size_is_valid(size, flags))
        return mcxt_invalid_size(context, size, flags);
    mcxt_raise(MCXT_ERROR_INVALID_SIZE,
               "unexpected alloc chunk size %zu (expected %zu) in slab \"%s\"", size,
               (size_t)context->chunk_size, context->name);
}

MCXT_COLD void *mcxt_damaged_link(MemoryContext context, const char *slot) {
    mcxt_path path;
    mcxt_path_write(&path, context);
    mcxt_fatal("detected write to freed chunk in %s %p: context \"%s\", corrupt freelist link",
               context->name, (const void *)slot, mcxt_path_text(&path));
}

void mcxt_damaged_context(MemoryContext context, const char *flaw, const void *where) {
    mcxt_fatal("detected corruption in %s %p: %s", context->name, where, flaw);
}
