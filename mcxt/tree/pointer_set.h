/* A hash set of addresses, in pages of its own. No set at all is a NULL one. */
#ifndef MCXT_TREE_POINTER_SET_H
#define MCXT_TREE_POINTER_SET_H

#include "mcxt/base/compiler.h"

typedef struct mcxt_pointer_set mcxt_pointer_set;

/** Makes an empty set with room for at least this many, or returns NULL. */
mcxt_pointer_set *mcxt_pointer_set_create(size_t room);
void mcxt_pointer_set_destroy(mcxt_pointer_set *set);

/** Adds an address that it lacks. Returns false if there is no room. */
bool mcxt_pointer_set_add(mcxt_pointer_set *set, const void *pointer);
bool mcxt_pointer_set_has(const mcxt_pointer_set *set, const void *pointer);
/** Returns false if the address was not there. */
bool mcxt_pointer_set_remove(mcxt_pointer_set *set, const void *pointer);

#endif
