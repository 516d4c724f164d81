#include "sanitizers/stacks.h"

#ifdef MCXT_ASAN

#include <stdatomic.h>

#include "mcxt/layout/tool.h"
#include "mcxt/os/thread.h"
#include "sanitizers/report.h"

#define STACK_BUCKETS ((size_t)1 << 16)
/* Only the pages that fill take memory. */
#define STORE_WORDS ((size_t)1 << 22)

/*
 * A stack is its words in the store, and its number is where they start. Nothing is ever removed.
 */
enum { STACK_NEXT, STACK_HASH, STACK_DEPTH, STACK_FRAMES };

static uintptr_t stack_store[STORE_WORDS];
static atomic_size_t stack_store_used = 1;
static _Atomic uint32_t stack_buckets[STACK_BUCKETS];

static MCXT_THREAD_LOCAL uintptr_t stack_bottom;
static MCXT_THREAD_LOCAL uintptr_t stack_top;

static MCXT_COLD void find_stack_bounds(void) {
    size_t size;
    mcxt_os_stack_bounds(&stack_bottom, &size);
    stack_top = stack_bottom + size + (size == 0);
}

/* Code without frame pointers leaves junk in the chain, so each link is held to this stack. */
static MCXT_NOINLINE __attribute__((no_sanitize("address", "undefined"))) size_t
walk_frames(uintptr_t *frames, uintptr_t caller) {
    size_t depth = 0;
    bool found_caller = false;
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    uintptr_t floor = stack_bottom;
    while (depth < MCXT_STACK_FRAMES && frame >= floor && frame + 2 * sizeof frame <= stack_top &&
           frame % sizeof frame == 0) {
        const volatile uintptr_t *words = (const uintptr_t *)frame;
        uintptr_t return_address = words[1];
        if (!found_caller && return_address == caller) {
            found_caller = true;
            depth = 0;
        }
        frames[depth++] = return_address;
        floor = frame + 1;
        frame = words[0];
    }
    /* On a coroutine's stack, the caller is all that is known. */
    if (depth == 0 && caller != 0)
        frames[depth++] = caller;
    return depth;
}

uint32_t mcxt_stack_record(const void *caller) {
    if (stack_top == 0)
        find_stack_bounds();
    uintptr_t frames[MCXT_STACK_FRAMES];
    size_t depth = walk_frames(frames, (uintptr_t)caller);
    uint64_t hash = depth;
    for (size_t i = 0; i < depth; i++)
        hash = (hash << 7 | hash >> 57) + frames[i] * UINT64_C(0x9e3779b97f4a7c15);
    hash ^= hash >> 32;

    /* Equal hashes are taken for equal stacks: at worst, a report shows the wrong one. */
    _Atomic uint32_t *bucket = &stack_buckets[hash % STACK_BUCKETS];
    uint32_t first = atomic_load_explicit(bucket, memory_order_acquire);
    for (uint32_t number = first; number != 0;
         number = (uint32_t)stack_store[number + STACK_NEXT]) {
        if (stack_store[number + STACK_HASH] == (uintptr_t)hash)
            return number;
    }
    if (atomic_load(&stack_store_used) > STORE_WORDS)
        return 0;
    size_t number = atomic_fetch_add(&stack_store_used, STACK_FRAMES + depth);
    if (number + STACK_FRAMES + depth > STORE_WORDS)
        return 0;
    stack_store[number + STACK_HASH] = (uintptr_t)hash;
    stack_store[number + STACK_DEPTH] = depth;
    memcpy(&stack_store[number + STACK_FRAMES], frames, depth * sizeof frames[0]);
    do {
        stack_store[number + STACK_NEXT] = first;
    } while (!atomic_compare_exchange_weak(bucket, &first, (uint32_t)number));
    return (uint32_t)number;
}

size_t mcxt_stack_copy(uint32_t number, uintptr_t frames[MCXT_STACK_FRAMES]) {
    /* The number lies among the chunks, where a stray write can reach it. */
    if (number == 0 || number > STORE_WORDS - STACK_FRAMES - MCXT_STACK_FRAMES ||
        stack_store[number + STACK_DEPTH] > MCXT_STACK_FRAMES)
        return 0;
    size_t depth = stack_store[number + STACK_DEPTH];
    memcpy(frames, &stack_store[number + STACK_FRAMES], depth * sizeof *frames);
    return depth;
}

void mcxt_stack_print(const char *heading, uint32_t number) {
    uintptr_t frames[MCXT_STACK_FRAMES];
    size_t depth = mcxt_stack_copy(number, frames);
    if (depth == 0)
        return;
    if (heading != NULL)
        mcxt_tool_print(heading);
    mcxt_print_frames(frames, depth);
}

#endif
