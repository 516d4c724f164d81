/* Contexts that lie in other contexts' chunks, or in memory that a dropped context still claims. */
#include <stdlib.h>

#include "cases.h"

enum { BUFFER_SIZE = 200 * 1024 };

static void *take_from_context(void *context, size_t size) {
    return MemoryContextAllocAligned(context, size, 16, 0);
}

static void give_to_context(void *context, void *block, size_t size) {
    (void)context, (void)size;
    pfree(block);
}

static MemoryContext filled(MemoryContext context) {
    for (size_t size = 0; size < 200; size += 5) {
        pfree(MemoryContextAlloc(context, size));
        memset(MemoryContextAlloc(context, size), 1, size);
    }
    MemoryContextAlloc(AllocSetContextCreate(context, "child", ALLOCSET_SMALL_SIZES), 10);
    return context;
}

static MemoryContext create_in(MemoryContext parent, void *memory, size_t size) {
    if (has_word("first_block"))
        return MemoryContextCreateWithFirstBlock(parent, "inner", NULL, memory, size);
    MemoryContextOptions options = {.buffer = memory, .buffer_size = size};
    return MemoryContextCreateExtended(parent, "inner", &options);
}

static MemoryContext create_inside(MemoryContext outer, MemoryContext parent, size_t size) {
    if (!has_word("source"))
        return create_in(parent, MemoryContextAlloc(outer, size), size);
    MemoryBlockSource source = {take_from_context, give_to_context, NULL, outer};
    return MemoryContextCreateExtended(parent, "inner", &(MemoryContextOptions){.source = &source});
}

CASE(nested) {
    MemoryContext outer = filled(create_victim());
    bool is_dropped = has_word("dropped");
    MemoryContext inner = filled(create_inside(outer, is_dropped ? NULL : outer, BUFFER_SIZE));
    if (has_word("twice"))
        inner = filled(create_inside(inner, inner, BUFFER_SIZE / 3));
    if (has_word("overrun")) {
        write_byte(announce(MemoryContextAlloc(inner, 40)) + 40);
        stop_here();
    }
    if (has_word("deleted"))
        MemoryContextDelete(inner);
    if (has_word("reset") || is_dropped) {
        MemoryContextSetQuarantine(0);
        MemoryContextReset(outer);
        filled(create_inside(filled(outer), outer, BUFFER_SIZE));
    }
    exit(0);
}

/* Once the inner context has gone, a leak search must follow all the chunk's pointers again. */
CASE(former_buffer) {
    void **chunk = palloc(BUFFER_SIZE);
    MemoryContextDelete(filled(create_in(NULL, chunk, BUFFER_SIZE)));
    chunk[BUFFER_SIZE / sizeof *chunk - 1] = malloc(10);
    exit(0);
}

CASE(buffer_again) {
    static _Alignas(16) char buffer[BUFFER_SIZE];
    static MemoryContext volatile contexts[3];
    for (size_t round = 0; round < 3; round++) {
        contexts[round] = create_in(NULL, buffer, sizeof buffer);
        /* The next context's blocks then lie inside this one's. */
        if (has_word("varied"))
            MemoryContextAlloc(contexts[round], (size_t)100000 >> 2 * round);
        filled(contexts[round]);
    }
    if (has_word("deleted"))
        MemoryContextDelete(contexts[2]);
    exit(0);
}
