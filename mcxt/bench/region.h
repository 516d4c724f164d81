/*
 * The one interface that every workload is written against.
 *
 * BENCH_PEER names a header in peers/, which implements it with inline functions:
 *
 *   peer_setup()                       once per process
 *   region_open(r, kind, chunk_size)   an allocator without kinds ignores the last two
 *   region_alloc(r, size)              from the region opened last
 *   region_reset(r), region_close(r)
 *   region_free(r, chunk), region_resize(r, chunk, size)    unless PEER_CANNOT_FREE
 *   region_alloc_aligned(r, size, alignment)                for workloads/held.c
 *   region_usable_size(chunk)          a macro, where the allocator can tell
 *
 * A peer may also define any of the macros below, where it has a faster or more fitting way.
 */
#ifndef MCXT_BENCH_REGION_H
#define MCXT_BENCH_REGION_H

#include <string.h>

#include "mcxt/bench/worker.h"

/** The kind of context that a workload asks for. */
typedef enum Kind {
    KIND_ALLOCSET,
    KIND_GENERATION,
    KIND_SLAB,
    KIND_BUMP,
    KIND_NOFREE,
    KIND_CONCURRENT
} Kind;

#ifndef BENCH_PEER
#define BENCH_PEER "mcxt/bench/peers/mcxt.h"
#endif
#include BENCH_PEER

/** Whether chunks live until a reset whatever the caller does. */
#ifndef PEER_CANNOT_FREE
#define PEER_CANNOT_FREE 0
#endif

/** Whether a reset releases only the chunks passed to region_keep, as with plain malloc. */
#ifndef PEER_FREES_ONE_BY_ONE
#define PEER_FREES_ONE_BY_ONE 0
#endif

#if PEER_CANNOT_FREE
#define region_free(region, chunk) ((void)(region), (void)(chunk))
#endif

/** Leaves a chunk for the next reset or close to release. */
#ifndef region_keep
#define region_keep(region, chunk) ((void)(region), (void)(chunk))
#endif

/** Allocates zeroed memory. */
#ifndef region_alloc_zero
#define region_alloc_zero(region, size) memset(region_alloc(region, size), 0, size)
#endif

/** Allocates a large zeroed array, which an allocator may know to be zero already. */
#ifndef region_calloc
#define region_calloc region_alloc_zero
#endif

/** Allocates from a KIND_NOFREE region. */
#ifndef region_alloc_nofree
#define region_alloc_nofree region_alloc
#endif

/** Allocates from any open region. */
#ifndef region_alloc_from
#define region_alloc_from region_alloc
#endif

/** Allocates or resizes, with the contract of realloc, for another library's allocator hook. */
#ifndef region_realloc
#define region_realloc(region, chunk, size)                                                        \
    ((chunk) == NULL ? region_alloc(region, size) : region_resize(region, chunk, size))
#endif

/** The kind that a pass's option names. */
static inline __attribute__((unused)) Kind kind_of(const Pass *pass) {
    static const char *const names[] = {"AllocSet", "Generation", "Slab", "Bump", "nofree"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        if (strcmp(pass->option, names[i]) == 0)
            return (Kind)i;
    worker_fail("unknown kind of context");
}

#endif
