/*
 * Every function that allocates or resizes, behind one signature, so that a rule can try them all.
 */
#ifndef MCXT_TEST_ENTRY_POINTS_H
#define MCXT_TEST_ENTRY_POINTS_H

#include "support.h"

/** One more than the largest mix of flags. */
enum { FLAG_MIXES = 2 * MCXT_ALLOC_NOFREE };

typedef struct EntryPoint {
    const char *name;
    /** Allocates in the current context. The resizing ones are given a chunk of CHUNK bytes. */
    void *(*call)(void *chunk, size_t size, int flags);
    /** The flags that it acts as if given; or TAKES_FLAGS. */
    int flags;
} EntryPoint;

enum { TAKES_FLAGS = -1 };

/** Each list ends in an entry with no name. */
extern const EntryPoint allocators[];
extern const EntryPoint resizers[];

// NOLINTBEGIN(bugprone-macro-parentheses): it declares entry and mix
/** Loops over a list, and over each mix of flags that an entry can act on. */
#define FOR_EACH_ENTRY(list, entry, mix)                                                           \
    for (const EntryPoint *entry = (list); (entry)->name != NULL; (entry)++)                       \
        for (int mix = 0; (mix) < FLAG_MIXES; (mix)++)                                             \
            if ((entry)->flags == TAKES_FLAGS || (entry)->flags == (mix))
// NOLINTEND(bugprone-macro-parentheses)

#endif
