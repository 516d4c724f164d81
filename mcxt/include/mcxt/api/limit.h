/* Budgets, peaks and injected failures. */
#ifndef MCXT_API_LIMIT_H
#define MCXT_API_LIMIT_H

#include "types.h"

/**
 * Caps the block bytes of the context and all its descendants; 0 removes the cap. Past the cap,
 * memory is out. A cap below present usage frees nothing, and allows no new block.
 */
MCXT_API void MemoryContextSetLimit(MemoryContext context, size_t bytes);

/** The context's own cap, or 0. */
MCXT_API size_t MemoryContextGetLimit(MemoryContext context);

/** Starts measuring the peak of the context's subtree, or starts again. So does a first limit. */
MCXT_API void MemoryContextTrackPeak(MemoryContext context);

/**
 * The most block bytes that the subtree has held since measuring began. Until then: the larger of
 * the context's own peak and the subtree's present size.
 */
MCXT_API size_t MemoryContextMemPeak(MemoryContext context);

/**
 * For tests: makes this thread's nth allocation from now, in the subtree, find memory out; if
 * persistent, all later ones too. Creating a child and growing a chunk count as allocations. A
 * thread has one such plan at a time, and nth = 0 ends it. Returns the number of allocations that
 * the previous plan refused. MemoryContextSetParent moves no context into a plan, or out of one.
 */
MCXT_API size_t MemoryContextFailAllocation(MemoryContext context, size_t nth, bool persistent);

#endif
