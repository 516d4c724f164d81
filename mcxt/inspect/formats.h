/* The writers of each format. They take a verified context. */
#ifndef MCXT_INSPECT_FORMATS_H
#define MCXT_INSPECT_FORMATS_H

#include "mcxt/entry/entry.h"
#include "mcxt/inspect/output.h"

/** The deepest level with an indent, path or stack of its own. It keeps the output linear. */
#define MCXT_SPELLED_LEVELS 101

static inline size_t mcxt_used_bytes(const MemoryContextCounters *counters) {
    return counters->totalspace - counters->freespace;
}

void mcxt_write_text(mcxt_output *output, MemoryContext root);
void mcxt_write_json(mcxt_output *output, MemoryContext root);
void mcxt_write_folded(mcxt_output *output, MemoryContext root);

#endif
