/* AllocSet, for a kind that builds on it. allocset.c says how it works. */
#ifndef MCXT_KINDS_ALLOCSET_H
#define MCXT_KINDS_ALLOCSET_H

#include "mcxt/kinds/free_space.h"

typedef struct mcxt_allocset {
    MemoryContextData base;
    mcxt_free_space space;
    size_t list_bound; /* less base.fast.list_room, this is what the lists hold */
    bool has_freed;
} mcxt_allocset;

/** Whether it holds no chunk, not even one on a freelist. */
bool mcxt_allocset_has_only_free_space(MemoryContext context);

#endif
