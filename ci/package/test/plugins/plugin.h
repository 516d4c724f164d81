/* What a copy of the library offers the tests, whether it is the host's or a plug-in's. */
#ifndef PLUGIN_H
#define PLUGIN_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : ((void)fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

typedef struct MemoryContextData *Context;

enum { KINDS = 5, SUPPLIES = 4 };

typedef struct Plugin {
    Context (*current)(void);
    /** Allocates, frees and fails in the current context, and leaves about this many MB there. */
    char *(*work)(int megabytes);
    /** Makes a detached context, in which take and give_up then work. */
    Context (*create)(int kind, int supply);
    char *(*take)(Context context, size_t size);
    void (*give_up)(Context context, char *chunk, size_t size);
    /** Gives a context children and callbacks, audits, resets and deletes it. */
    void (*use_up)(Context context);
    Context (*owner_of)(const void *address);
    size_t (*bytes_in_contexts)(void);
} Plugin;

#ifndef PLUGIN
#define PLUGIN plugin
#endif

#endif
