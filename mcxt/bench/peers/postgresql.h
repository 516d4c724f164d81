/*
 * PostgreSQL's own allocator, which only its server binary exports. The worker is a shared object
 * preloaded into that binary, and exits before the server's main function starts.
 */
#include <postgres.h>
#include <unistd.h>
#include <utils/memutils.h>

/* Keep the C library's formatting, as every other worker does. */
#undef snprintf

#define KIND_FOR_NOFREE KIND_BUMP
#include "mcxt/bench/peers/contexts.h"

static __attribute__((constructor)) void serve_instead_of_postgres(void) { _exit(worker_serve()); }
