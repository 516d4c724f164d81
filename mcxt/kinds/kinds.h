/* The kinds. Each decides only where chunks go; layout/methods.h says what their methods owe. */
#ifndef MCXT_KINDS_KINDS_H
#define MCXT_KINDS_KINDS_H

#include "mcxt/layout/methods.h"

/** Every kind: its MemoryContextKind, and its table of methods. */
#define MCXT_KINDS(X)                                                                              \
    X(MCXT_KIND_ALLOCSET, mcxt_allocset_methods)                                                   \
    X(MCXT_KIND_GENERATION, mcxt_generation_methods)                                               \
    X(MCXT_KIND_SLAB, mcxt_slab_methods)                                                           \
    X(MCXT_KIND_BUMP, mcxt_bump_methods)                                                           \
    X(MCXT_KIND_CONCURRENT, mcxt_concurrent_methods)

#define MCXT_DECLARE_KIND(kind, methods) extern MCXT_HIDDEN const mcxt_methods methods;
MCXT_KINDS(MCXT_DECLARE_KIND)

#define MCXT_COUNT_KIND(kind, methods) MCXT_COUNTED_##kind,
enum { MCXT_KINDS(MCXT_COUNT_KIND) MCXT_KIND_COUNT };

/** The methods of a valid kind, with no watcher in front. */
static inline const mcxt_methods *mcxt_kind_methods(MemoryContextKind kind) {
#define MCXT_LIST_KIND(kind, methods) [kind] = &(methods),
    static const mcxt_methods *const by_kind[] = {MCXT_KINDS(MCXT_LIST_KIND)};
    return by_kind[kind];
}

#endif
