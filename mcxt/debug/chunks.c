/* The debug watcher's methods for single chunks. */
#include "mcxt/blocks/locate.h"
#include "mcxt/debug/chunk_quarantine.h"
#include "mcxt/debug/debug.h"
#include "mcxt/debug/returned.h"
#include "mcxt/debug/settings.h"
#include "mcxt/debug/threads.h"
#include "mcxt/debug/verify.h"
#include "mcxt/layout/thread.h"
#include "mcxt/source/address_map.h"

#if MCXT_CHECKING

#define SLACK_ON_MOVE ((size_t)4096)

static MCXT_THREAD_LOCAL uint32_t random_state;

MCXT_UNCHECKED __attribute__((cold)) static void randomize_bytes(char *start, size_t size) {
    for (size_t at = 0; at < size; at++) {
        random_state = random_state * 1664525 + 1013904223;
        /* Never 0, which is what uninitialised memory is most often mistaken for. */
        start[at] = (char)(1 + (random_state >> 16) % 255);
    }
}

MCXT_UNCHECKED_INLINE void set_note(char *chunk, uint64_t note) {
    if (MCXT_HAS_TOOL)
        mcxt_store(chunk - MCXT_NOTE_BACK, note);
}

MCXT_UNCHECKED_INLINE void start_chunk(mcxt_block *block, const mcxt_record *record,
                                       const void *caller) {
    char *chunk = record->chunk;
    mcxt_flip_recorded(block, chunk);
    block->context->debug.live_chunks++;
    mcxt_tool_pause();
    mcxt_store(chunk - MCXT_RECORD_SIZE, (uintptr_t)caller);
    mcxt_record_write(block, record);
    mcxt_store(chunk - 8, MCXT_REPEATED(MCXT_GUARD_BYTE));
    mcxt_record_write_sentinel(record);
    if (MCXT_UNLIKELY(mcxt_randomizes()))
        randomize_bytes(chunk, record->size);
    set_note(chunk, mcxt_tool_chunk_allocated(block->context, chunk, record->size, caller));
    mcxt_tool_resume();
    mcxt_tool_written(chunk - MCXT_RECORD_SIZE, MCXT_RECORD_SIZE);
    mcxt_tool_written(chunk + record->size, mcxt_record_extent(record) - record->size);
}

/* Memory is not out while the quarantine holds slots that could serve, or that keep whole blocks.
 */
static MCXT_COLD char *alloc_after_draining(MemoryContext context, size_t size, size_t alignment,
                                            int flags) {
    mcxt_refusal refusal = mcxt_thread.refusal;
    if (mcxt_chunk_quarantine_release(context, true))
        return mcxt_behind_debug(context)->alloc(context, size, alignment, flags);
    mcxt_thread.refusal = refusal;
    return NULL;
}

MCXT_UNCHECKED_INLINE char *alloc_with_slack(MemoryContext context, size_t size, size_t alignment,
                                             int flags, size_t slack) {
    const void *caller = mcxt_thread.caller;
    mcxt_record record = {.size = size,
                          .alignment = alignment,
                          .slack = slack,
                          .state = MCXT_LIVE,
                          .is_nofree = (flags & MCXT_ALLOC_NOFREE) != 0,
                          .is_buffer = size >= MCXT_BUFFER_SIZE};
    size_t slot_size = mcxt_record_lead(&record) + mcxt_record_extent(&record);
    size_t slot_alignment = mcxt_record_slot_alignment(&record);
    if (MCXT_UNLIKELY(slot_size > MaxAllocHugeSize)) {
        mcxt_thread.refusal = MCXT_REFUSED_BY_SOURCE;
        return NULL;
    }
    flags &= ~MCXT_ALLOC_ZERO;
    char *slot = mcxt_behind_debug(context)->alloc(context, slot_size, slot_alignment, flags);
    if (MCXT_UNLIKELY(slot == NULL))
        slot = alloc_after_draining(context, slot_size, slot_alignment, flags);
    if (context->debug.quarantined_chunks != 0)
        mcxt_chunk_quarantine_recount(context);
    if (MCXT_UNLIKELY(slot == NULL))
        return NULL;
    mcxt_block *block = context->current;
    if (block == NULL || !mcxt_within(slot, block, block->size))
        block = mcxt_block_of(context, slot);
    mcxt_returned_forget(block, slot - MCXT_HEADER_SIZE, slot + slot_size, true);
    record.chunk = slot + mcxt_record_lead(&record);
    start_chunk(block, &record, caller);
    mcxt_thread.caller = caller;
    return record.chunk;
}

MCXT_UNCHECKED static char *alloc_recorded(MemoryContext context, size_t size, size_t alignment,
                                           int flags) {
    return alloc_with_slack(context, size, alignment, flags, 0);
}

static void *debug_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    const void *earlier = mcxt_enter_context(context);
    char *chunk = alloc_recorded(context, size, alignment, flags);
    mcxt_leave_context(context, earlier);
    return (flags & MCXT_ALLOC_ZERO) && chunk != NULL ? memset(chunk, 0, size) : chunk;
}

/* Reads the record and the slot of a live chunk that can be freed. Damage around it is fatal. */
MCXT_UNCHECKED_INLINE bool find_slot(char *chunk, mcxt_block *block, mcxt_record *record,
                                     mcxt_chunk *slot) {
    if (!mcxt_is_recorded(block, chunk))
        return false;
    mcxt_tool_pause();
    *record = mcxt_record_read(block, chunk);
    bool is_intact = mcxt_record_is_intact(block, record);
    mcxt_tool_resume();
    if (MCXT_UNLIKELY(!is_intact))
        mcxt_report_damage(block, chunk);
    if (record->state != MCXT_LIVE || record->is_nofree || mcxt_is_queued(block))
        return false;
    *slot = (mcxt_chunk){.pointer = mcxt_record_slot(record), .block = block};
    if (MCXT_UNLIKELY(!mcxt_behind_debug(block->context)->find(slot)))
        mcxt_report_damage(block, chunk);
    return true;
}

MCXT_UNCHECKED static bool debug_find(mcxt_chunk *chunk) {
    mcxt_record record;
    mcxt_chunk slot;
    /* Threads that only ask about chunks may do so at once, in any context. */
    bool locked = mcxt_lock_concurrent_if(chunk->block->context->methods->is_lane);
    bool is_found = find_slot(chunk->pointer, chunk->block, &record, &slot);
    mcxt_unlock_concurrent_if(locked);
    if (!is_found)
        return false;
    chunk->size = record.size;
    chunk->alignment = record.alignment;
    chunk->space = slot.space;
    return true;
}

MCXT_UNCHECKED_INLINE void end_chunk(mcxt_block *block, mcxt_record *record, bool fills) {
    char *chunk = record->chunk;
    block->context->debug.live_chunks--;
    mcxt_tool_pause();
    if (fills) {
        record->state = MCXT_FREED;
        mcxt_record_write(block, record);
        mcxt_fill(chunk, mcxt_record_extent(record), MCXT_FREED_BYTE);
    }
    uint64_t note = MCXT_HAS_TOOL ? mcxt_load(chunk - MCXT_NOTE_BACK) : 0;
    set_note(chunk,
             mcxt_tool_chunk_freed(block->context, chunk, record->size, note, mcxt_thread.caller));
    mcxt_tool_resume();
    if (fills)
        mcxt_tool_written(chunk - MCXT_RECORD_SIZE, MCXT_RECORD_SIZE + mcxt_record_extent(record));
}

MCXT_UNCHECKED void mcxt_debug_end_chunk(mcxt_block *block, char *chunk) {
    mcxt_tool_pause();
    mcxt_record record = mcxt_record_read(block, chunk);
    bool is_intact = mcxt_record_is_intact(block, &record);
    mcxt_tool_resume();
    if (MCXT_UNLIKELY(!is_intact))
        mcxt_report_damage(block, chunk);
    if (record.state != MCXT_LIVE)
        return;
    end_chunk(block, &record, true);
    mcxt_returned_add(block, &record);
}

/* Returns false if the pointer is no live chunk. */
MCXT_UNCHECKED static bool free_recorded(void *pointer, mcxt_block *block) {
    MemoryContext context = block->context;
    mcxt_record record;
    mcxt_chunk slot;
    if (MCXT_UNLIKELY(!find_slot(pointer, block, &record, &slot)))
        return false;
    record.space = mcxt_min(slot.space, MCXT_MAX_SPACE);
    /* A large chunk's block is released next: that fills it, and holds it back. */
    end_chunk(block, &record, !block->is_large);
    if (block->is_large) {
        block->debug.fate = MCXT_BY_FREE;
        mcxt_call_free(mcxt_behind_debug(context), slot.pointer, block);
    } else {
        mcxt_chunk_quarantine_add(context, pointer, record.space);
    }
    mcxt_chunk_quarantine_release(context, false);
    return true;
}

static void debug_free(void *pointer, mcxt_block *block, uint64_t value) {
    (void)value;
    MemoryContext context = block->context;
    const void *earlier = mcxt_enter_context(context);
    bool is_freed = free_recorded(pointer, block);
    mcxt_leave_context(context, earlier);
    if (MCXT_UNLIKELY(!is_freed))
        mcxt_free_by_search(pointer);
}

/* Gives a chunk a new size within the same slot, which has this much room for it. */
MCXT_UNCHECKED static void *resize_in_slot(mcxt_block *block, mcxt_record *record, size_t size,
                                           size_t room) {
    size_t old_size = record->size;
    record->size = size;
    record->slack = mcxt_min(room - MCXT_ROUND8(size), MCXT_MAX_SLACK);
    if (size > old_size && mcxt_randomizes())
        randomize_bytes(record->chunk + old_size, size - old_size);
    mcxt_tool_pause();
    mcxt_record_write(block, record);
    mcxt_record_write_sentinel(record);
    mcxt_tool_resume();
    mcxt_tool_written(record->chunk - MCXT_META_BACK, 8);
    if (size < old_size) {
        mcxt_tool_hide(record->chunk + size, MCXT_ROUND8(old_size) - size);
        mcxt_tool_chunk_shrunk(block->context, record->chunk, size);
    }
    return record->chunk;
}

/* After a shrink, a write to where the chunk used to end must still land in its own slot. */
MCXT_UNCHECKED static char *alloc_for_shrink(MemoryContext context, const mcxt_record *record,
                                             size_t size) {
    return alloc_with_slack(context, size, record->alignment, MCXT_ALLOC_SHRINKING,
                            MCXT_ROUND8(mcxt_min(record->size - size, SLACK_ON_MOVE)));
}

static void *shrink_chunk(mcxt_block *block, mcxt_record *record, size_t size, size_t room) {
    char *moved = NULL;
    if (MCXT_HAS_TOOL || room - MCXT_ROUND8(size) > MCXT_MAX_SLACK)
        moved = alloc_for_shrink(block->context, record, size);
    if (moved == NULL)
        return resize_in_slot(block, record, size, room);
    memcpy(moved, record->chunk, size);
    free_recorded(record->chunk, block);
    return moved;
}

/* The kind may grow the slot where it lies. A source is not asked, since it might move the block.
 */
static bool grow_slot(const mcxt_chunk *slot, size_t size) {
    mcxt_block *block = slot->block;
    return (!block->is_large || size <= mcxt_block_capacity(block)) &&
           (size <= slot->size || mcxt_behind_debug(block->context)->resize(slot, size, false));
}

/* Under a tool a chunk always moves, as with the tool's own realloc, so that every stale use shows.
 */
MCXT_UNCHECKED static void *resize_recorded(const mcxt_chunk *chunk, size_t size) {
    mcxt_block *block = chunk->block;
    mcxt_record record;
    mcxt_chunk slot;
    if (!find_slot(chunk->pointer, block, &record, &slot))
        return NULL;
    if (size == record.size)
        return chunk->pointer;
    size_t room = MCXT_ROUND8(record.size) + record.slack;
    if (size < record.size)
        return shrink_chunk(block, &record, size, room);
    size_t slot_size = mcxt_record_lead(&record) + MCXT_ROUND8(size) + MCXT_SENTINEL_SIZE;
    if (MCXT_HAS_TOOL || (size >= MCXT_BUFFER_SIZE && !record.is_buffer) ||
        !grow_slot(&slot, slot_size))
        return NULL;
    mcxt_returned_forget(block, record.chunk + mcxt_record_extent(&record),
                         slot.pointer + slot_size, false);
    return resize_in_slot(block, &record, size, mcxt_max(room, MCXT_ROUND8(size)));
}

static void *debug_resize(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    (void)must_stay;
    MemoryContext context = chunk->block->context;
    const void *earlier = mcxt_enter_context(context);
    void *resized = resize_recorded(chunk, size);
    mcxt_leave_context(context, earlier);
    return resized;
}

static void explain_recorded(const char *address, const mcxt_block *block, mcxt_finding *finding) {
    /* The pointer may be a good one, whose record a neighbour has overrun. */
    mcxt_block_verify(block);
    mcxt_finding by_kind = *finding;
    mcxt_behind_debug(block->context)->explain(address, block, &by_kind);
    mcxt_identify_in_block(block, address, finding);
    if (finding->what == MCXT_FOUND_FREED || finding->what == MCXT_FOUND_REWOUND)
        return;
    /* Free space may have no record, and lie just past a chunk that has. */
    if (finding->chunk == NULL || by_kind.what == MCXT_FOUND_FREED ||
        by_kind.what == MCXT_FOUND_RESET || by_kind.what == MCXT_FOUND_GONE)
        *finding = by_kind;
    /* Every live chunk has a record, so only an address among its bytes is in one. */
    bool is_called_live = finding->what == MCXT_FOUND_INTERIOR ||
                          finding->what == MCXT_FOUND_NOFREE || finding->what == MCXT_FOUND_BUMP;
    if (is_called_live && !mcxt_within(address, finding->chunk, mcxt_max(finding->size, 1)))
        finding->what = MCXT_FOUND_BETWEEN;
}

static void debug_explain(const char *address, const mcxt_block *block, mcxt_finding *finding) {
    const void *earlier = mcxt_enter_context(block->context);
    explain_recorded(address, block, finding);
    mcxt_leave_context(block->context, earlier);
}

void mcxt_debug_watch_chunks(mcxt_methods *methods) {
    methods->alloc = debug_alloc;
    methods->free = debug_free;
    methods->resize = debug_resize;
    methods->find = debug_find;
    methods->explain = debug_explain;
}

#endif
