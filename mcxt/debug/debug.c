/* The debug watcher's methods for whole contexts and blocks. */
#include "mcxt/debug/debug.h"

#include "mcxt/blocks/blocks.h"
#include "mcxt/debug/block_quarantine.h"
#include "mcxt/debug/chunk_quarantine.h"
#include "mcxt/debug/for_debugger.h"
#include "mcxt/debug/history.h"
#include "mcxt/debug/keeper.h"
#include "mcxt/debug/returned.h"
#include "mcxt/debug/threads.h"
#include "mcxt/debug/verify.h"
#include "mcxt/source/address_map.h"

#if MCXT_CHECKING

/* A larger block is filled only for the quarantine: it is slow, and malloc unmaps it anyway. */
#define LARGEST_REUSED_BLOCK (32 * MCXT_MB)

static _Atomic uint64_t contexts_created;

/*
 * Notes the kind's inline limits for the watcher's own use, and closes the path to the program. A
 * lane's path is never opened: it would pass the lane's queue by, and other threads read its
 * limits.
 */
static void keep_inline_path_closed(MemoryContext context) {
    if (context->methods->is_lane)
        return;
    mcxt_behind_debug(context)->open_inline_path(context);
    context->debug.class_limit = context->fast.class_from == 1 ? context->fast.class_count : 0;
    context->debug.nofree_limit = context->fast.nofree_limit;
    mcxt_close_inline_path(context);
}

static void start_recording_context(MemoryContext context) {
    context->debug.serial =
        atomic_fetch_add_explicit(&contexts_created, 1, memory_order_relaxed) + 1;
    context->debug.own_block = mcxt_own_block(context);
    context->debug.site = mcxt_tool_site(mcxt_thread.caller);
    mcxt_tool_context_created(context);
}

static void debug_block_taken(mcxt_block *block) {
    MemoryContext context = block->context;
    memset(&block->debug, 0, offsetof(mcxt_block_debug, path));
    block->debug.header_size = block->is_apart ? 0 : (size_t)(block->start - (char *)block);
    block->debug.holds_context = block == mcxt_own_block(context);
    block->debug.is_reused = !block->debug.holds_context && mcxt_history_add(block);
    mcxt_tool_block_acquired(block,
                             context->source == &mcxt_malloc_source && !mcxt_is_borrowed(block));
    mcxt_tool_hide(block->start, mcxt_block_capacity(block));
    if (block->debug.holds_context) {
        start_recording_context(context);
    } else if (!block->is_large) {
        size_t size = mcxt_block_bitmap_size(block->size);
        char *bitmaps = (char *)mcxt_block_kind_part(block) + context->methods->kind_part_size;
        block->debug.chunk_starts =
            memset(bitmaps + mcxt_behind_debug(context)->bitmap_count * size, 0, size);
    }
}

static void wipe_context(MemoryContext context, const char *end) {
    const mcxt_methods *methods = context->methods;
    memset(context, 0, (size_t)(end - (char *)context));
    context->methods = methods;
    context->magic = ~MCXT_CONTEXT_LIVE;
    context->dirty = true;
}

static void debug_give_block(MemoryContext context, mcxt_block *block) {
    mcxt_source *source = context->source;
    mcxt_tool_block_released(block);
    if (mcxt_is_borrowed(block)) {
        mcxt_block_verify(block);
        mcxt_tool_block_returned(block, false);
        mcxt_tool_reveal(block + 1, block->size - sizeof *block);
        mcxt_source_return_borrowed(block);
        return;
    }
    block->debug.owner = context->debug.serial;
    if (context->debug.deleting)
        block->debug.fate = MCXT_BY_DELETE;
    block->debug.reset_event = context->debug.reset_event;
    mcxt_keeper_take_back(block);
    if (mcxt_quarantine_would_hold(source, block))
        mcxt_block_clobber(block, MCXT_HELD_BACK);
    else if (block->size <= LARGEST_REUSED_BLOCK)
        mcxt_block_clobber(block, MCXT_LET_GO);
    else
        mcxt_block_verify(block);
    block->debug.carved_size = MCXT_ROUND8(mcxt_carved_size(block));
    block->debug.is_released = true;
    mcxt_path_write(&block->debug.path, context);
    /* What is in quarantine must not keep a live context reachable in a leak search. */
    if (block->debug.holds_context) {
        mcxt_tool_context_deleted(context);
        wipe_context(context, block->start);
        mcxt_quarantine_add(source, block);
        return;
    }
    if (!block->is_large)
        memset(mcxt_block_kind_part(block), 0, context->methods->kind_part_size);
    const void *caller = mcxt_thread.caller;
    uint64_t serial = mcxt_quarantine_add(source, block);
    mcxt_thread.caller = caller;
    if (context->debug.first_release == 0)
        context->debug.first_release = serial;
    if (serial != 0)
        context->debug.last_release = serial;
}

static bool debug_give_all_blocks(mcxt_source *source) { return mcxt_quarantine_shrink(source, 0); }

static void debug_before_overwrite(MemoryContext context, char *start, size_t size) {
    mcxt_returned_forget(mcxt_block_of(context, start), start, start + size, false);
}

static void debug_before_reset(MemoryContext context, bool deleting) {
    mcxt_context_debug *debug = &context->debug;
    /* A lane is deleted under the lock, and its chunks end as its context's do. */
    if (context->methods->is_lane) {
        debug->deleting = context->parent->debug.deleting;
    } else {
        debug->deleting = deleting;
        mcxt_enter_context(context);
    }
    mcxt_quarantine_recheck(context);
    debug->reset_event = mcxt_tool_context_reset(context, mcxt_thread.caller);
    mcxt_chunk_quarantine_forget(context);
    debug->live_chunks = 0;
    debug->live_bytes = 0;
    if (!deleting && context->keeper != NULL)
        mcxt_keeper_retire(context);
    const mcxt_methods *behind = mcxt_behind_debug(context);
    if (behind->before_reset != NULL)
        behind->before_reset(context, deleting);
}

/* This also ends a reset. */
static void debug_start(MemoryContext context) {
    mcxt_behind_debug(context)->start(context);
    atomic_store_explicit(&context->debug.thread_inside, NULL, memory_order_relaxed);
}

/* The quarantine does not count against a limit, but it does take up room in a buffer. */
static void debug_trim(MemoryContext context, bool thorough) {
    const void *earlier = mcxt_enter_context(context);
    if (!thorough && context->source->is_buffer)
        mcxt_chunk_quarantine_release(context, true);
    mcxt_behind_debug(context)->trim(context, thorough);
    mcxt_chunk_quarantine_recount(context);
    mcxt_leave_context(context, earlier);
}

/* To the kind, a quarantined chunk is live. */
static bool debug_is_empty(MemoryContext context) {
    const mcxt_methods *behind = mcxt_behind_debug(context);
    if (context->debug.quarantined_chunks == 0)
        return behind->is_empty(context);
    return context->debug.live_chunks == 0 && !behind->empties_only_by_reset;
}

static mcxt_freed debug_count_freed(MemoryContext context) {
    mcxt_freed freed = mcxt_behind_debug(context)->count_freed(context);
    if (context->keeper != NULL)
        freed.bytes += (size_t)(context->keeper->start - mcxt_first_start(context->keeper));
    return (mcxt_freed){.chunks = freed.chunks + context->debug.quarantined_chunks,
                        .bytes = freed.bytes + context->debug.quarantined_bytes};
}

static void debug_check(MemoryContext context, bool with_source) {
    const mcxt_methods *behind = mcxt_behind_debug(context);
    MCXT_FOR_BLOCKS(block, context) {
        mcxt_block_verify(block);
        MCXT_FOR_RECORDED_CHUNKS(chunk, block, block->start) {
            mcxt_record record = mcxt_record_of(block, chunk);
            mcxt_chunk slot = {.pointer = mcxt_record_slot(&record), .block = block};
            if (!record.is_nofree && !mcxt_record_is_returned(&record) && !mcxt_is_queued(block) &&
                !behind->find(&slot))
                mcxt_report_damage(block, chunk);
        }
    }
    if (with_source)
        mcxt_quarantine_check(context->source);
    if (behind->check != NULL)
        behind->check(context, with_source);
}

static bool debug_visit_chunks(MemoryContext context, mcxt_chunk_visitor visit, void *arg) {
    MCXT_FOR_BLOCKS(block, context) {
        MCXT_FOR_RECORDED_CHUNKS(chunk, block, block->start) {
            mcxt_record record = mcxt_record_of(block, chunk);
            if (!mcxt_record_is_sane(block, &record))
                mcxt_report_damage(block, chunk);
            if (record.state == MCXT_LIVE && !mcxt_is_queued(block))
                visit(arg, chunk, record.size,
                      (const void *)(uintptr_t)mcxt_peek(chunk - MCXT_RECORD_SIZE));
        }
    }
    return true;
}

void mcxt_debug_watch(mcxt_methods *methods) {
    methods->start = debug_start;
    methods->before_reset = debug_before_reset;
    methods->block_taken = debug_block_taken;
    methods->give_block = debug_give_block;
    methods->give_all_blocks = debug_give_all_blocks;
    methods->check = debug_check;
    if (methods->lane_methods != NULL)
        return;
    mcxt_debug_watch_chunks(methods);
    methods->open_inline_path = keep_inline_path_closed;
    if (methods->rewind != NULL)
        methods->rewind = mcxt_debug_rewind;
    methods->trim = debug_trim;
    methods->is_empty = debug_is_empty;
    methods->count_freed = debug_count_freed;
    methods->visit_chunks = debug_visit_chunks;
    methods->before_overwrite = debug_before_overwrite;
    methods->bitmap_count++;
}

#else

void mcxt_debug_watch(mcxt_methods *methods) { (void)methods; }

#endif
