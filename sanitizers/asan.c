/*
 * The AddressSanitizer back end. ASan knows only the malloc behind a block, so this keeps each
 * chunk's stacks.
 */
#include "mcxt/layout/context.h"
#include "sanitizers/stacks.h"

#ifdef MCXT_ASAN

#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>

/* From a header that gcc does not ship. */
int __sanitizer_get_ownership(const volatile void *pointer);

typedef uint64_t unaligned_asan_word __attribute__((aligned(1), may_alias));

/* The accesses are volatile so that they can't be moved into a caller that is checked. */
MCXT_UNCHECKED uint64_t mcxt_peek(const void *address) {
    return *(const volatile unaligned_asan_word *)address;
}

MCXT_UNCHECKED void mcxt_poke(void *address, uint64_t word) {
    *(volatile unaligned_asan_word *)address = word;
}

void mcxt_tool_hide(const void *start, size_t size) { __asan_poison_memory_region(start, size); }

void mcxt_tool_reveal(const void *start, size_t size) {
    __asan_unpoison_memory_region(start, size);
}

void mcxt_tool_open(const void *start, size_t size) { __asan_unpoison_memory_region(start, size); }

static mcxt_describer describe_address;

/* LeakSanitizer searches the heap, globals and stacks, but not memory that a source has mapped. */
static bool leak_search_would_miss(char *memory) {
    if (__sanitizer_get_ownership(memory))
        return false;
    void *region = NULL;
    size_t size = 0;
    return strcmp(__asan_locate_address(memory, NULL, 0, &region, &size), "heap-invalid") == 0;
}

void mcxt_tool_block_acquired(mcxt_block *block, bool from_malloc) {
    block->debug.is_leak_root = !from_malloc && leak_search_would_miss(mcxt_block_memory(block));
    if (block->debug.is_leak_root)
        __lsan_register_root_region(mcxt_block_memory(block), block->size);
}

void mcxt_tool_block_returned(mcxt_block *block, bool from_malloc) {
    (void)from_malloc;
    if (block->debug.is_leak_root)
        __lsan_unregister_root_region(mcxt_block_memory(block), block->size);
}

static void follow_report(const char *report) {
    (void)report;
    describe_address(__asan_get_report_address());
}

void mcxt_tool_start(mcxt_describer describe) {
    describe_address = describe;
    __asan_set_error_report_callback(follow_report);
}

uint64_t mcxt_tool_context_reset(MemoryContext context, const void *caller) {
    (void)context;
    return mcxt_stack_record(caller);
}

/* A note is the allocation's stack, with the free's in its upper half. */
uint64_t mcxt_tool_chunk_allocated(MemoryContext context, void *chunk, size_t size,
                                   const void *caller) {
    (void)context;
    __asan_unpoison_memory_region(chunk, size);
    return mcxt_stack_record(caller);
}

uint64_t mcxt_tool_chunk_freed(MemoryContext context, void *chunk, size_t size, uint64_t note,
                               const void *caller) {
    (void)context;
    __asan_poison_memory_region(chunk, MCXT_ROUND8(size));
    return note | (uint64_t)mcxt_stack_record(caller) << 32;
}

bool mcxt_tool_explain(const void *chunk, uint64_t note, uint64_t reset_event) {
    (void)chunk;
    mcxt_stack_print("freed by a reset or delete here:", (uint32_t)reset_event);
    mcxt_stack_print("freed here:", (uint32_t)(note >> 32));
    mcxt_stack_print("allocated here:", (uint32_t)note);
    return true;
}

#endif
