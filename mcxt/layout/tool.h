/*
 * What the library tells a debugging tool. valgrind/ and sanitizers/ implement this; with no tool,
 * it compiles to nothing.
 *
 * Everything in a block but live chunks and the block's own header is hidden from the program. The
 * library reaches hidden words through mcxt_peek and mcxt_poke; the debug watcher, which touches
 * many, pauses the tool instead.
 */
#ifndef MCXT_LAYOUT_TOOL_H
#define MCXT_LAYOUT_TOOL_H

#include "mcxt/base/probe.h"
#include "mcxt/layout/block.h"

/** Prints what the library knows about an address, if anything, after a tool's own report. */
typedef void (*mcxt_describer)(const char *address);

/* Each function is declared for the tools that implement it, and has a default for the others. */
#define MCXT_TOOL_DEFAULT(declaration, ...)                                                        \
    static inline declaration {                                                                    \
        MCXT_PROBE_TOOL(__func__);                                                                 \
        __VA_ARGS__;                                                                               \
    }
#if MCXT_HAS_TOOL
#define MCXT_TOOL(declaration, ...) declaration;
#else
#define MCXT_TOOL MCXT_TOOL_DEFAULT
#endif
#if defined(MCXT_VALGRIND) || defined(MCXT_ASAN)
#define MCXT_REPORTING_TOOL MCXT_TOOL
#else
#define MCXT_REPORTING_TOOL MCXT_TOOL_DEFAULT
#endif
#ifdef MCXT_VALGRIND
#define MCXT_POOL_TOOL MCXT_TOOL
#else
#define MCXT_POOL_TOOL MCXT_TOOL_DEFAULT
#endif
#ifdef MCXT_MSAN
#define MCXT_DEFINEDNESS_TOOL MCXT_TOOL
#else
#define MCXT_DEFINEDNESS_TOOL MCXT_TOOL_DEFAULT
#endif

/*
 * These mark a function that a sanitizer does not check, and an inline part of one. Inlined into a
 * checked function, the first would be checked too; and with no mark, gcc would leave the locals of
 * the second poisoned.
 */
#if defined(MCXT_ASAN) || defined(MCXT_MSAN)
#ifdef MCXT_ASAN
#define MCXT_NO_SANITIZER __attribute__((no_sanitize("address")))
#else
#define MCXT_NO_SANITIZER __attribute__((no_sanitize("memory")))
#endif
#define MCXT_UNCHECKED MCXT_NOINLINE MCXT_NO_SANITIZER
#define MCXT_UNCHECKED_INLINE MCXT_INLINE MCXT_NO_SANITIZER
#else
#define MCXT_UNCHECKED
#define MCXT_UNCHECKED_INLINE MCXT_INLINE
#endif

/** In an MCXT_UNCHECKED function, these bracket plain accesses to hidden memory. */
MCXT_POOL_TOOL(void mcxt_tool_pause(void), (void)0)
MCXT_POOL_TOOL(void mcxt_tool_resume(void), (void)0)
/** Follows such a write, which must leave the range hidden. */
MCXT_DEFINEDNESS_TOOL(void mcxt_tool_written(const void *start, size_t size), (void)start,
                      (void)size)

/** Reads or writes 8 bytes, aligned or not, whatever the tool thinks of them. */
MCXT_TOOL(uint64_t mcxt_peek(const void *address), uint64_t word;
          memcpy(&word, address, sizeof word); return word)
MCXT_TOOL(void mcxt_poke(void *address, uint64_t word), memcpy(address, &word, sizeof word))

/** Makes any access to the range an error. */
MCXT_TOOL(void mcxt_tool_hide(const void *start, size_t size), (void)start, (void)size)
/** Makes the range accessible but uninitialised. */
MCXT_TOOL(void mcxt_tool_reveal(const void *start, size_t size), (void)start, (void)size)
/** Makes the range accessible and initialised, for the library to fill or scan. */
MCXT_TOOL(void mcxt_tool_open(const void *start, size_t size), (void)start, (void)size)

/** Brackets the life of a structure of the library's that lies among chunks, for leak searches. */
MCXT_POOL_TOOL(void mcxt_tool_header_created(void *header, size_t size), (void)header, (void)size)
MCXT_POOL_TOOL(void mcxt_tool_header_destroyed(void *header), (void)header)

#if MCXT_CHECKING

/** Runs once, before main. */
MCXT_REPORTING_TOOL(void mcxt_tool_start(mcxt_describer describe), (void)describe)

MCXT_POOL_TOOL(void mcxt_tool_context_created(MemoryContext context), (void)context)
/** All the context's chunks are freed. Returns an event for mcxt_tool_explain. */
MCXT_REPORTING_TOOL(uint64_t mcxt_tool_context_reset(MemoryContext context, const void *caller),
                    (void)context, (void)caller;
                    return 0)
MCXT_POOL_TOOL(void mcxt_tool_context_deleted(MemoryContext context), (void)context)

/** Brackets the time for which the library holds a block, quarantine included. */
MCXT_REPORTING_TOOL(void mcxt_tool_block_acquired(mcxt_block *block, bool from_malloc), (void)block,
                    (void)from_malloc)
MCXT_REPORTING_TOOL(void mcxt_tool_block_returned(mcxt_block *block, bool from_malloc), (void)block,
                    (void)from_malloc)

/** Reveals a new chunk. Returns a note that is kept with it. */
MCXT_TOOL(uint64_t mcxt_tool_chunk_allocated(MemoryContext context, void *chunk, size_t size,
                                             const void *caller),
          (void)context, (void)chunk, (void)size, (void)caller;
          return 0)
/** Hides a chunk. Returns its new note. */
MCXT_REPORTING_TOOL(uint64_t mcxt_tool_chunk_freed(MemoryContext context, void *chunk, size_t size,
                                                   uint64_t note, const void *caller),
                    (void)context, (void)chunk, (void)size, (void)caller;
                    return note)

/** Follows the hiding of a chunk's end. */
MCXT_POOL_TOOL(void mcxt_tool_chunk_shrunk(MemoryContext context, void *chunk, size_t size),
               (void)context, (void)chunk, (void)size)

/**
 * Prints where a chunk was allocated and freed, or returns false. reset_event is 0 unless a reset
 * freed it.
 */
MCXT_REPORTING_TOOL(bool mcxt_tool_explain(const void *chunk, uint64_t note, uint64_t reset_event),
                    (void)chunk, (void)note, (void)reset_event;
                    return false)

#endif

#endif
