/*
 * The debug watcher, which stands in front of every context in the debug variants. It gives each
 * chunk red zones and a record, holds freed memory back, and tells the tool what happens. The kind
 * behind it runs the same code as in release, but sees larger requests and later frees.
 */
#ifndef MCXT_DEBUG_DEBUG_H
#define MCXT_DEBUG_DEBUG_H

#include "mcxt/layout/methods.h"

/** Puts its methods in a copy of the table behind it. In release there are none. */
void mcxt_debug_watch(mcxt_methods *methods);

/** The part of that which concerns single chunks. */
void mcxt_debug_watch_chunks(mcxt_methods *methods);

/** Ends a nofree chunk, if it is live, and leaves its slot to the kind. */
void mcxt_debug_end_chunk(mcxt_block *block, char *chunk);

/** Its rewind method. */
void mcxt_debug_rewind(MemoryContext context, struct mcxt_position *position);

#endif
