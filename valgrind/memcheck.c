/*
 * The Memcheck back end: a memory pool for each context.
 *
 * Two things keep reports and the leak search right. A block from malloc is shrunk, in Memcheck's
 * eyes, to its header; otherwise Memcheck would describe the block rather than a freed chunk, and
 * would not follow the header's links. And each context has a table of its live chunks, so that a
 * chunk is reachable for just as long as its context is.
 */
#include "mcxt/base/context.h"

#ifdef MCXT_VALGRIND

#include <stdlib.h>
#include <valgrind/memcheck.h>

#define RED_ZONE 8

/* The pool of the library's own structures that Memcheck would otherwise not scan. */
static char header_pool;

/* An entry is a chunk, or else the index of the next unused entry. Index 0 is never used. */
typedef struct chunk_table {
    size_t capacity;
    size_t used;
    size_t first_unused;
    uintptr_t entries[];
} chunk_table;

uint64_t mcxt_peek(const void *address) {
    uint64_t word;
    VALGRIND_DISABLE_ERROR_REPORTING;
    memcpy(&word, address, sizeof word);
    VALGRIND_MAKE_MEM_DEFINED(&word, sizeof word);
    VALGRIND_ENABLE_ERROR_REPORTING;
    return word;
}

void mcxt_poke(void *address, uint64_t word) {
    VALGRIND_DISABLE_ERROR_REPORTING;
    memcpy(address, &word, sizeof word);
    VALGRIND_ENABLE_ERROR_REPORTING;
}

void mcxt_tool_hide(const void *start, size_t size) { VALGRIND_MAKE_MEM_NOACCESS(start, size); }

void mcxt_tool_reveal(const void *start, size_t size) { VALGRIND_MAKE_MEM_UNDEFINED(start, size); }

void mcxt_tool_open(const void *start, size_t size) { VALGRIND_MAKE_MEM_DEFINED(start, size); }

void mcxt_tool_header_created(void *header, size_t size) {
    VALGRIND_MEMPOOL_ALLOC(&header_pool, header, size);
    mcxt_tool_open(header, size);
}

void mcxt_tool_header_destroyed(void *header) { VALGRIND_MEMPOOL_FREE(&header_pool, header); }

void mcxt_tool_start(mcxt_describer describe) {
    (void)describe;
    VALGRIND_CREATE_MEMPOOL(&header_pool, 0, false);
}

void mcxt_tool_context_created(MemoryContext context) {
    VALGRIND_CREATE_MEMPOOL(context, RED_ZONE, false);
}

uint64_t mcxt_tool_context_reset(MemoryContext context) {
    /* Trimming records where the chunks were freed, which destroying the pool does not. */
    if (context->debug.tool != NULL)
        VALGRIND_MEMPOOL_TRIM(context, 0, 0);
    free(context->debug.tool);
    context->debug.tool = NULL;
    return 0;
}

void mcxt_tool_context_deleted(MemoryContext context) { VALGRIND_DESTROY_MEMPOOL(context); }

/* A program points at its context, so that must be the start of something, not a header's middle.
 */
static size_t own_header_size(const mcxt_block *block) {
    return block->debug.holds_context ? sizeof *block : block->debug.header_size;
}

void mcxt_tool_block_acquired(mcxt_block *block, bool from_malloc) {
    if (from_malloc)
        VALGRIND_RESIZEINPLACE_BLOCK(block, block->size, own_header_size(block), 0);
    else
        mcxt_tool_header_created(block, own_header_size(block));
    if (block->debug.holds_context)
        mcxt_tool_header_created(block + 1, block->debug.header_size - sizeof *block);
}

void mcxt_tool_block_returned(mcxt_block *block, bool from_malloc) {
    if (block->debug.holds_context)
        mcxt_tool_header_destroyed(block + 1);
    if (from_malloc) {
        VALGRIND_RESIZEINPLACE_BLOCK(block, own_header_size(block), block->size, 0);
    } else {
        mcxt_tool_header_destroyed(block);
        mcxt_tool_open(block, sizeof *block);
    }
}

static chunk_table *table_with_room(MemoryContext context) {
    chunk_table *table = context->debug.tool;
    if (table != NULL && (table->first_unused != 0 || table->used < table->capacity))
        return table;
    size_t capacity = table != NULL ? 2 * table->capacity : 32;
    chunk_table *grown = realloc(table, sizeof *table + capacity * sizeof table->entries[0]);
    if (grown == NULL)
        abort(); /* Memcheck's own malloc stops the program before it would fail. */
    if (table == NULL)
        *grown = (chunk_table){.used = 1};
    grown->capacity = capacity;
    context->debug.tool = grown;
    return grown;
}

uint64_t mcxt_tool_chunk_allocated(MemoryContext context, void *chunk, size_t size,
                                   const void *caller) {
    (void)caller;
    if (!RUNNING_ON_VALGRIND)
        return 0;
    VALGRIND_MEMPOOL_ALLOC(context, chunk, size);
    chunk_table *table = table_with_room(context);
    size_t index = table->first_unused;
    if (index != 0)
        table->first_unused = table->entries[index];
    else
        index = table->used++;
    table->entries[index] = (uintptr_t)chunk;
    return index;
}

uint64_t mcxt_tool_chunk_freed(MemoryContext context, void *chunk, uint64_t note,
                               const void *caller) {
    (void)caller;
    VALGRIND_MEMPOOL_FREE(context, chunk);
    chunk_table *table = context->debug.tool;
    /* The note lies among the chunks, where a stray write can reach it. */
    if (table != NULL && note != 0 && note < table->used &&
        table->entries[note] == (uintptr_t)chunk) {
        table->entries[note] = table->first_unused;
        table->first_unused = (size_t)note;
    }
    return 0;
}

void mcxt_tool_explain(const void *address, uint64_t note, uint64_t reset_event) {
    (void)note;
    (void)reset_event;
    /* Memcheck prints the stacks that it has for any address that fails this test. */
    (void)VALGRIND_CHECK_MEM_IS_ADDRESSABLE(address, 1);
}

#endif
