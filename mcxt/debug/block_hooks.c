/* The hooks for contexts and blocks. */
#include "mcxt/debug/quarantine.h"
#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

/* malloc gives a block above this size straight back to the system, so filling it is no use. */
#define LARGEST_REUSED_BLOCK ((size_t)32 * 1024 * 1024)

static _Atomic uint64_t contexts_created;
static MCXT_THREAD_LOCAL const void *reset_caller;

void mcxt_hook_context_created(MemoryContext context) {
    context->debug.serial =
        atomic_fetch_add_explicit(&contexts_created, 1, memory_order_relaxed) + 1;
    context->debug.home = mcxt_home_block(context);
    mcxt_tool_context_created(context);
}

/* How many sizes of plain chunk, from 0 up, have slots no larger than a limit. */
static size_t sizes_within(size_t slot_limit) {
    return slot_limit != 0 ? mcxt_round_down(slot_limit, 8) - mcxt_slot_size(0, 8) + 1 : 0;
}

void mcxt_hook_paths_chosen(MemoryContext context) {
    const mcxt_fast_state *fast = &context->fast;
    context->debug.quick = (mcxt_quick_ranges){
        .class_from = context->chunk_size,
        .class_count =
            context->chunk_size != 0 ? fast->class_count : sizes_within(fast->class_count),
        .bump_count = sizes_within(fast->bump_limit),
        .nofree_count = sizes_within(fast->nofree_limit),
    };
}

void mcxt_hook_reset_requested(const void *caller) { reset_caller = caller; }

void mcxt_hook_context_reset(MemoryContext context, bool deleting) {
    mcxt_context_debug *debug = &context->debug;
    debug->deleting = deleting;
    mcxt_quarantine_recheck(context);
    debug->reset_event = mcxt_tool_context_reset(context, reset_caller);
    /* The quarantined slots go with their blocks, where their fill is verified. */
    debug->oldest_freed = NULL;
    debug->newest_freed = NULL;
    debug->quarantined = (mcxt_freed){0};
}

void mcxt_hook_context_deleted(MemoryContext context) { mcxt_tool_context_deleted(context); }

const char *mcxt_hook_path_of_deleted(MemoryContext context) {
    const mcxt_block *home = mcxt_home_block(context);
    bool still_ours = context->magic == ~MCXT_CONTEXT_LIVE && home->debug.holds_context;
    return still_ours ? mcxt_path_text(&home->debug.path) : NULL;
}

void mcxt_hook_block_acquired(mcxt_source *source, mcxt_block *block, bool holds_context) {
    memset(&block->debug, 0, offsetof(mcxt_block_debug, path));
    block->debug.header_size = (size_t)(block->start - (char *)block);
    block->debug.holds_context = holds_context;
    mcxt_tool_block_acquired(block, source == &mcxt_malloc_source);
    mcxt_tool_hide(block->start, mcxt_block_capacity(block));
}

void mcxt_hook_block_rewound(mcxt_block *block) {
    mcxt_block_clobber(block);
    block->debug.first_slot = NULL;
    block->debug.last_slot = NULL;
}

void mcxt_hook_block_released(MemoryContext context, mcxt_block *block) {
    mcxt_source *source = context->source;
    block->debug.owner = context->debug.serial;
    if (context->debug.deleting)
        block->debug.fate = MCXT_BY_DELETE;
    block->debug.reset_event = context->debug.reset_event;
    mcxt_quarantine_note_lone_chunk(block);
    if (block->size <= LARGEST_REUSED_BLOCK || mcxt_hook_would_hold_block(block->size)) {
        mcxt_block_clobber(block);
    } else {
        mcxt_block_verify(block);
        block->debug.first_slot = NULL;
    }
    mcxt_path_write(&block->debug.path, context);
    block->stamp &= MCXT_TAG_KEY_MASK;
    /* What is in quarantine must not keep a live context reachable in a leak search. */
    if (block->debug.holds_context) {
        memset(context->fast.freelists, 0, sizeof context->fast.freelists);
        memset(&context->parent, 0, (size_t)(block->start - (char *)&context->parent));
        mcxt_quarantine_add(source, block);
        return;
    }
    block->context = NULL;
    uint64_t serial = mcxt_quarantine_add(source, block);
    if (context->debug.first_release == 0)
        context->debug.first_release = serial;
}

#endif
