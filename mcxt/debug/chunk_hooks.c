/* The hooks for chunks, and each context's quarantine of slots. */
#include "mcxt/debug/quick.h"
#include "mcxt/debug/verify.h"
#include "mcxt/errors/errors.h"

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

/* Ends a pause in which a slot was verified. */
MCXT_UNCHECKED_INLINE void resume_if_intact(bool intact, const mcxt_block *block) {
    mcxt_tool_resume();
    if (MCXT_UNLIKELY(!intact))
        mcxt_report_damage(block);
}

MCXT_UNCHECKED_INLINE void start_chunk(mcxt_record *record, const void *caller) {
    char *slot = record->slot;
    mcxt_tool_pause();
    mcxt_block *block = mcxt_tag_block(slot, mcxt_load(slot - MCXT_HEADER_SIZE));
    /* Blocks are carved upward, so a higher slot is a new one. */
    if ((uintptr_t)slot > (uintptr_t)block->debug.last_slot) {
        mcxt_record_chain(block, slot);
    } else {
        mcxt_record old;
        resume_if_intact(mcxt_record_verify(block, slot, MCXT_FREED, &old), block);
        mcxt_tool_pause();
        record->next = old.next;
    }
    mcxt_record_start(block, record, caller);
    if (MCXT_UNLIKELY(mcxt_randomizes()))
        randomize_bytes(record->chunk, record->size);
    mcxt_record_set_note(
        slot, mcxt_tool_chunk_allocated(block->context, record->chunk, record->size, caller));
    mcxt_tool_resume();
    mcxt_tool_written(slot, (size_t)(record->chunk - slot));
    mcxt_tool_written(record->chunk + record->size, mcxt_record_extent(record) - record->size);
}

MCXT_UNCHECKED void mcxt_hook_chunk_allocated(char *slot, const mcxt_request *request) {
    mcxt_record record = mcxt_plain_record(slot, request->size, 0, MCXT_LIVE);
    if (MCXT_LIKELY(record.size < MCXT_BUFFER_SIZE && request->alignment == 8 &&
                    request->slack == 0)) {
        start_chunk(&record, request->caller);
        return;
    }
    record.alignment = request->alignment;
    record.slack = request->slack;
    record.chunk =
        mcxt_chunk_in_slot(slot, mcxt_effective_alignment(record.size, record.alignment));
    start_chunk(&record, request->caller);
}

#if !MCXT_HAS_TOOL
void *mcxt_quick_reuse(char *slot, size_t size, int flags, const void *caller) {
    MCXT_TOOK(MCXT_PATH_FAST);
    mcxt_record record = mcxt_plain_record(slot, size % MCXT_BUFFER_SIZE, 0, MCXT_LIVE);
    start_chunk(&record, caller);
    return (flags & MCXT_ALLOC_ZERO) ? memset(record.chunk, 0, size) : record.chunk;
}
#endif

MCXT_UNCHECKED bool mcxt_hook_verify_chunk(const mcxt_block *block, char *slot,
                                           const char *pointer) {
    mcxt_record record;
    mcxt_tool_pause();
    resume_if_intact(mcxt_record_verify(block, slot, MCXT_LIVE, &record), block);
    return record.state == MCXT_LIVE && record.chunk == pointer;
}

MCXT_UNCHECKED_INLINE mcxt_record record_of(const mcxt_chunk *chunk) {
    mcxt_tool_pause();
    mcxt_record record = mcxt_record_read(chunk->block, chunk->slot);
    mcxt_tool_resume();
    return record;
}

MCXT_UNCHECKED mcxt_request mcxt_hook_recall_request(const mcxt_chunk *chunk) {
    mcxt_record record = record_of(chunk);
    return (mcxt_request){.size = record.size, .alignment = record.alignment};
}

/*
 * After a shrink, a write to where the chunk used to end must still land in its own slot. After a
 * growth, spare room lets the next one stay in place.
 */
size_t mcxt_hook_slack_for_move(size_t old_size, size_t size) {
    size_t slack = size <= old_size ? old_size - size : MCXT_HAS_TOOL ? 0 : size / 2;
    return MCXT_ROUND8(mcxt_min(slack, SLACK_ON_MOVE));
}

MCXT_UNCHECKED bool mcxt_hook_chunk_resized(const mcxt_chunk *chunk, size_t size) {
    mcxt_record record = record_of(chunk);
    if (size == record.size)
        return true;
    /* Under a tool a chunk always moves, as with its realloc, so that every stale use shows. */
    size_t room = MCXT_ROUND8(record.size) + record.slack;
    if (MCXT_HAS_TOOL || size > room || room - MCXT_ROUND8(size) > MCXT_MAX_SLACK ||
        (size >= MCXT_BUFFER_SIZE) != (record.size >= MCXT_BUFFER_SIZE))
        return false;
    size_t old_size = record.size;
    record.size = size;
    record.slack = room - MCXT_ROUND8(size);
    mcxt_record_write(chunk->block, &record);
    if (size < old_size)
        memset(record.chunk + size, MCXT_SENTINEL_BYTE, old_size - size);
    else if (mcxt_randomizes())
        randomize_bytes(record.chunk + old_size, size - old_size);
    return true;
}

static size_t slot_space(const char *slot, mcxt_tag tag, const mcxt_block *block) {
    return MCXT_HEADER_SIZE + mcxt_slot_usable_size(slot, tag, block);
}

static void hold_slot(const mcxt_chunk *chunk) {
    mcxt_context_debug *debug = &chunk->block->context->debug;
    size_t space = slot_space(chunk->slot, chunk->tag, chunk->block);
    debug->quarantined.chunks++;
    mcxt_link_write(chunk->slot, NULL);
    if (debug->newest_freed != NULL) {
        mcxt_link_write(debug->newest_freed, chunk->slot);
    } else {
        debug->oldest_freed = chunk->slot;
        debug->oldest_space = (uint32_t)space;
    }
    debug->newest_freed = chunk->slot;
    debug->quarantined.bytes += space;
}

MCXT_UNCHECKED bool mcxt_hook_chunk_freed(const mcxt_chunk *chunk, const void *caller) {
    mcxt_block *block = chunk->block;
    char *slot = chunk->slot;
    /* A large chunk's block is released next: that fills it, and holds it back. */
    bool is_large = mcxt_tag_type(chunk->tag) == MCXT_CHUNK_LARGE;
    mcxt_tool_pause();
    mcxt_record record = mcxt_record_read(block, slot);
    if (!is_large) {
        mcxt_fill(chunk->pointer, mcxt_record_extent(&record), MCXT_FREED_BYTE);
        uint64_t change = (uint64_t)(MCXT_LIVE ^ MCXT_FREED) << MCXT_META_STATE_SHIFT;
        mcxt_store(slot + MCXT_META_AT, mcxt_load(slot + MCXT_META_AT) ^ change);
    }
    mcxt_record_set_note(slot, mcxt_tool_chunk_freed(block->context, chunk->pointer, record.size,
                                                     mcxt_record_note(slot), caller));
    mcxt_tool_resume();
    if (is_large) {
        block->debug.fate = MCXT_BY_FREE;
        return false;
    }
    mcxt_tool_written(slot, (size_t)(chunk->pointer - slot) + mcxt_record_extent(&record));
    if (mcxt_slot_quarantine_bound() == 0)
        return false;
    hold_slot(chunk);
    return true;
}

/* A slot's header is the way to its block, and a stray write may have reached it. */
static inline mcxt_tag held_slot_tag(MemoryContext context, const char *slot) {
    mcxt_tag tag = mcxt_tag_of(slot);
    if (MCXT_UNLIKELY(!mcxt_tag_has_magic(tag) ||
                      !mcxt_tag_is_from(tag, mcxt_tag_block(slot, tag)))) {
        mcxt_hook_check_context(context);
        mcxt_damaged_context(context, "a freed chunk's header is corrupt", slot);
    }
    return tag;
}

static void make_oldest(MemoryContext context, char *slot) {
    mcxt_context_debug *debug = &context->debug;
    debug->oldest_freed = slot;
    if (slot == NULL) {
        debug->newest_freed = NULL;
        return;
    }
    /* By its turn a slot has left the nearer caches, so the one after this is asked for now. */
    char *after;
    if (mcxt_link_read(slot, &after) && after != NULL) {
        __builtin_prefetch(after - MCXT_HEADER_SIZE);
        __builtin_prefetch(after + 64);
    }
    mcxt_tag tag = held_slot_tag(context, slot);
    debug->oldest_space = (uint32_t)slot_space(slot, tag, mcxt_tag_block(slot, tag));
}

MCXT_UNCHECKED char *mcxt_hook_take_oldest_slot(MemoryContext context) {
    mcxt_context_debug *debug = &context->debug;
    char *slot = debug->oldest_freed;
    mcxt_block *block = mcxt_tag_block(slot, held_slot_tag(context, slot));
    mcxt_record record;
    mcxt_tool_pause();
    resume_if_intact(mcxt_record_verify(block, slot, MCXT_FREED, &record), block);
    char *next;
    if (!mcxt_link_read(slot, &next))
        mcxt_damaged_link(context, record.chunk);
    debug->quarantined.bytes -= debug->oldest_space;
    make_oldest(context, next);
    debug->quarantined.chunks--;
    return slot;
}

#endif
