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
#include "mcxt/source/source.h"

#if MCXT_CHECKING

#define SLACK_ON_MOVE ((size_t)4096)

static MCXT_THREAD_LOCAL uint32_t random_state;

MCXT_UNCHECKED_APART static void randomize_bytes(char *start, size_t size) {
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

/* The tool is paused. */
MCXT_UNCHECKED_INLINE void start_chunk(MemoryContext context, mcxt_block *block,
                                       const mcxt_record *record, const void *caller) {
    char *chunk = record->chunk;
    mcxt_flip_recorded(block, chunk);
    context->debug.live_chunks++;
    context->debug.live_bytes += record->size;
    mcxt_store(chunk - MCXT_RECORD_SIZE, (uintptr_t)caller);
    mcxt_record_write(block, record);
    mcxt_store(chunk - 8, MCXT_REPEATED(MCXT_GUARD_BYTE));
    mcxt_record_write_sentinel(record);
    if (MCXT_UNLIKELY(mcxt_randomizes()))
        randomize_bytes(chunk, record->size);
    set_note(chunk, mcxt_tool_chunk_allocated(context, chunk, record->size, caller));
    /* With the kind's header, if the inline path has written one. */
    size_t before =
        MCXT_RECORD_SIZE + (record->is_nofree || block->is_large ? 0 : MCXT_HEADER_SIZE);
    mcxt_tool_written(chunk - before, before);
    mcxt_tool_written(chunk + record->size, mcxt_record_extent(record) - record->size);
}

static MCXT_NOINLINE char *take_slot_from_kind(MemoryContext context, size_t size, size_t alignment,
                                               int flags) {
    const mcxt_methods *behind = mcxt_behind_debug(context);
    const void *caller = mcxt_thread.caller;
    mcxt_thread.refusal = MCXT_REFUSED_BY_SOURCE;
    if (MCXT_UNLIKELY(size > MaxAllocHugeSize))
        return NULL;
    size_t held = context->held_bytes;
    char *slot = behind->alloc(context, size, alignment, flags);
    /* Memory is not out while the quarantine holds slots that could serve, or keep whole blocks. */
    if (MCXT_UNLIKELY(slot == NULL)) {
        mcxt_refusal refusal = mcxt_thread.refusal;
        if (mcxt_chunk_quarantine_release(context, true))
            slot = behind->alloc(context, size, alignment, flags);
        else
            mcxt_thread.refusal = refusal;
    }
    /* Only then, or the inline path would leave other counts than this one. */
    if (context->held_bytes != held && context->debug.quarantined_chunks != 0)
        mcxt_chunk_quarantine_recount(context);
    /* A source may have called the library. */
    mcxt_thread.caller = caller;
    return slot;
}

/* The kind's inline path is closed to the program, but the watcher may use it. */
MCXT_UNCHECKED_INLINE char *take_slot_inline(MemoryContext context, size_t size, int flags) {
    if (MCXT_FORCED_COLD)
        return NULL;
    if (flags & MCXT_ALLOC_NOFREE)
        return size <= context->debug.nofree_limit ? mcxt_fast_carve(&context->fast, size) : NULL;
    return size <= context->debug.class_limit ? mcxt_fast_classed(&context->fast, size) : NULL;
}

MCXT_UNCHECKED_INLINE char *alloc_with_slack(MemoryContext context, size_t size, size_t alignment,
                                             int flags, size_t slack) {
    mcxt_record record = {.size = size,
                          .alignment = alignment,
                          .slack = slack,
                          .state = MCXT_LIVE,
                          .is_nofree = (flags & MCXT_ALLOC_NOFREE) != 0,
                          .is_buffer_aligned = size >= MCXT_BUFFER_SIZE};
    size_t slot_size = mcxt_record_lead(&record) + mcxt_record_extent(&record);
    size_t slot_alignment = mcxt_record_slot_alignment(&record);
    mcxt_tool_pause();
    char *slot = slot_alignment == 8 ? take_slot_inline(context, slot_size, flags) : NULL;
    if (MCXT_UNLIKELY(slot == NULL)) {
        mcxt_tool_resume();
        slot = take_slot_from_kind(context, slot_size, slot_alignment, flags & ~MCXT_ALLOC_ZERO);
        if (MCXT_UNLIKELY(slot == NULL))
            return NULL;
        mcxt_tool_pause();
    }
    mcxt_block *block = context->current;
    if (MCXT_UNLIKELY(block == NULL || !mcxt_within(slot, block, block->size)))
        block = mcxt_block_of(context, slot);
    mcxt_returned_forget(block, slot - MCXT_HEADER_SIZE, slot + slot_size, true);
    record.chunk = slot + mcxt_record_lead(&record);
    start_chunk(context, block, &record, mcxt_thread.caller);
    mcxt_tool_resume();
    return record.chunk;
}

MCXT_UNCHECKED_APART static char *alloc_any(MemoryContext context, size_t size, size_t alignment,
                                            int flags, size_t slack) {
    return alloc_with_slack(context, size, alignment, flags, slack);
}

/* The usual request gets a copy of the code in which most of the record is constant. */
MCXT_UNCHECKED_INLINE char *alloc_recorded(MemoryContext context, size_t size, size_t alignment,
                                           int flags) {
    const void *earlier = mcxt_enter_context(context);
    char *chunk = MCXT_LIKELY(alignment == 8 && size < MCXT_BUFFER_SIZE)
                      ? alloc_with_slack(context, size, 8, flags, 0)
                      : alloc_any(context, size, alignment, flags, 0);
    mcxt_leave_context(context, earlier);
    return chunk;
}

MCXT_UNCHECKED static void *debug_alloc(MemoryContext context, size_t size, size_t alignment,
                                        int flags) {
    char *chunk = alloc_recorded(context, size, alignment, flags);
    return (flags & MCXT_ALLOC_ZERO) && chunk != NULL ? memset(chunk, 0, size) : chunk;
}

static MCXT_NORETURN void resume_and_report(const mcxt_block *block, char *chunk) {
    mcxt_tool_resume();
    mcxt_report_damage(block, chunk);
}

/* With the tool paused, finds the slot of a live, freeable chunk. Damage is fatal. */
MCXT_UNCHECKED_INLINE bool find_slot_of(mcxt_block *block, const mcxt_record *record,
                                        mcxt_chunk *slot) {
    if (MCXT_UNLIKELY(!mcxt_record_is_intact(block, record)))
        resume_and_report(block, record->chunk);
    if (record->state != MCXT_LIVE || record->is_nofree || mcxt_is_queued(block))
        return false;
    *slot = (mcxt_chunk){.pointer = mcxt_record_slot(record), .block = block};
    if (MCXT_UNLIKELY(!mcxt_behind_debug(block->context)->find(slot)))
        resume_and_report(block, record->chunk);
    return true;
}

/* The same for any pointer, whose record it reads. */
MCXT_UNCHECKED_INLINE bool find_slot(char *chunk, mcxt_block *block, mcxt_record *record,
                                     mcxt_chunk *slot) {
    if (!mcxt_is_recorded(block, chunk))
        return false;
    if (mcxt_record_read_plain(chunk, MCXT_LIVE, record))
        return find_slot_of(block, record, slot);
    *record = mcxt_record_read(block, chunk);
    return find_slot_of(block, record, slot);
}

MCXT_UNCHECKED static bool debug_find(mcxt_chunk *chunk) {
    mcxt_record record;
    mcxt_chunk slot;
    /* Threads that only ask about chunks may do so at once, in any context. */
    bool locked = mcxt_lock_concurrent_if(chunk->block->context->methods->is_lane);
    mcxt_tool_pause();
    bool is_found = find_slot(chunk->pointer, chunk->block, &record, &slot);
    mcxt_tool_resume();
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
    block->context->debug.live_bytes -= record->size;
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

/* The tool is paused, and this resumes it. Returns false if the chunk can't be freed. */
MCXT_UNCHECKED_INLINE bool free_record(mcxt_block *block, mcxt_record record) {
    MemoryContext context = block->context;
    char *pointer = record.chunk;
    mcxt_chunk slot;
    if (MCXT_UNLIKELY(!find_slot_of(block, &record, &slot))) {
        mcxt_tool_resume();
        return false;
    }
    record.space = mcxt_min(slot.space, MCXT_MAX_SPACE);
    /* A large chunk's block is released next: that fills it, and holds it back. */
    end_chunk(block, &record, !block->is_large);
    if (!block->is_large)
        mcxt_chunk_quarantine_add(context, pointer, record.space);
    /* From here a source may be called, and the tool must watch one that is the program's. */
    bool stays_paused = !mcxt_source_is_counted(context->source);
    if (!stays_paused)
        mcxt_tool_resume();
    if (block->is_large) {
        /* The block may wait in a lane's queue before it is released. */
        if (context->methods->is_lane)
            mcxt_tool_hide(pointer, record.size);
        block->debug.fate = MCXT_BY_FREE;
        mcxt_call_free(mcxt_behind_debug(context), slot.pointer, block);
    }
    mcxt_chunk_quarantine_release(context, false);
    if (stays_paused)
        mcxt_tool_resume();
    return true;
}

MCXT_UNCHECKED_APART static bool free_any(char *chunk, mcxt_block *block) {
    return free_record(block, mcxt_record_read(block, chunk));
}

/* Returns false if the pointer is no live chunk. */
MCXT_UNCHECKED_INLINE bool free_recorded(char *chunk, mcxt_block *block) {
    if (MCXT_UNLIKELY(!mcxt_is_recorded(block, chunk)))
        return false;
    mcxt_record record;
    mcxt_tool_pause();
    return !block->is_large && mcxt_record_read_plain(chunk, MCXT_LIVE, &record)
               ? free_record(block, record)
               : free_any(chunk, block);
}

MCXT_UNCHECKED static void debug_free(void *pointer, mcxt_block *block, uint64_t value) {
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
    block->context->debug.live_bytes += size - old_size;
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
static char *alloc_for_shrink(MemoryContext context, const mcxt_record *record, size_t size) {
    return alloc_any(context, size, record->alignment, MCXT_ALLOC_SHRINKING,
                     MCXT_ROUND8(mcxt_min(record->size - size, SLACK_ON_MOVE)));
}

static void *shrink_chunk(mcxt_block *block, mcxt_record *record, size_t size, size_t room) {
    char *moved = NULL;
    if (MCXT_HAS_TOOL || room - MCXT_ROUND8(size) > MCXT_MAX_SLACK)
        moved = alloc_for_shrink(block->context, record, size);
    if (moved == NULL)
        return resize_in_slot(block, record, size, room);
    memcpy(moved, record->chunk, size);
    debug_free(record->chunk, block, MCXT_NO_VALUE);
    return moved;
}

/*
 * The kind may grow the slot where it lies. A source is not asked, since it might move the block.
 */
static bool grow_slot(const mcxt_chunk *slot, size_t size) {
    mcxt_block *block = slot->block;
    return (!block->is_large || size <= mcxt_block_capacity(block)) &&
           (size <= slot->size || mcxt_behind_debug(block->context)->resize(slot, size, false));
}

MCXT_UNCHECKED static void *resize_recorded(const mcxt_chunk *chunk, size_t size) {
    mcxt_block *block = chunk->block;
    mcxt_record record;
    mcxt_chunk slot;
    mcxt_tool_pause();
    bool is_found = find_slot(chunk->pointer, block, &record, &slot);
    mcxt_tool_resume();
    if (!is_found)
        return NULL;
    if (size == record.size)
        return chunk->pointer;
    size_t room = MCXT_ROUND8(record.size) + record.slack;
    if (size < record.size)
        return shrink_chunk(block, &record, size, room);
    size_t slot_size = mcxt_record_lead(&record) + MCXT_ROUND8(size) + MCXT_SENTINEL_SIZE;
    if ((size >= MCXT_BUFFER_SIZE && !record.is_buffer_aligned) || !grow_slot(&slot, slot_size))
        return NULL;
    mcxt_returned_forget(block, record.chunk + mcxt_record_extent(&record),
                         slot.pointer + slot_size, false);
    return resize_in_slot(block, &record, size, mcxt_max(room, MCXT_ROUND8(size)));
}

/*
 * Under a tool a change of size moves the chunk, as the tool's own realloc does, so that every
 * stale use shows. Only a shrink that finds no memory stays.
 */
static void *debug_resize(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    (void)must_stay;
    if (MCXT_HAS_TOOL && size > chunk->size)
        return NULL;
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
    bool was_passed = block == block->context->keeper && address < block->start &&
                      address >= mcxt_first_start(block);
    if (finding->what == MCXT_FOUND_FREED || finding->what == MCXT_FOUND_REWOUND || was_passed)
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
