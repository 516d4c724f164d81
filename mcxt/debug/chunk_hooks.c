/* The hooks for chunks, and each context's quarantine of slots. */
#include "mcxt/debug/settings.h"
#include "mcxt/debug/verify.h"
#include "mcxt/errors/errors.h"

#if MCXT_CHECKING

#define SLACK_ON_MOVE ((size_t)4096)

static MCXT_THREAD_LOCAL uint32_t random_state;

static MCXT_NOINLINE void randomize_bytes(char *start, size_t size) {
    mcxt_tool_open(start, MCXT_ROUND8(size));
    for (size_t at = 0; at < size; at++) {
        random_state = random_state * 1664525 + 1013904223;
        /* Never 0, which is what uninitialised memory is most often mistaken for. */
        start[at] = (char)(1 + (random_state >> 16) % 255);
    }
    mcxt_tool_hide(start, MCXT_ROUND8(size));
}

static inline void write_sentinel(const mcxt_record *record) {
    char *end = record->chunk + mcxt_record_extent(record);
    mcxt_poke(record->chunk + record->size, MCXT_REPEATED(MCXT_SENTINEL_BYTE));
    mcxt_poke(end - 8, MCXT_REPEATED(MCXT_SENTINEL_BYTE));
    for (char *word = end - 8 - record->slack; word < end - 8; word += 8)
        mcxt_poke(word, MCXT_REPEATED(MCXT_SENTINEL_BYTE));
}

/* Returns the distance to the next slot. Blocks are carved upward, so a higher slot is a new one.
 */
static inline size_t chain_slot(mcxt_block *block, char *slot) {
    char *last = block->debug.last_slot;
    if ((uintptr_t)slot <= (uintptr_t)last) {
        mcxt_record old = mcxt_record_read(block, slot);
        if (!mcxt_record_is_intact(block, &old, false))
            mcxt_report_damage(block);
        return old.next;
    }
    if (last == NULL)
        block->debug.first_slot = slot;
    else
        mcxt_poke(last + MCXT_META_AT, mcxt_peek(last + MCXT_META_AT) |
                                           (uint64_t)(slot - last) / 8 << MCXT_META_NEXT_SHIFT);
    block->debug.last_slot = slot;
    return 0;
}

void mcxt_hook_chunk_allocated(char *slot, const mcxt_request *request) {
    mcxt_block *block = mcxt_tag_block(slot, mcxt_tag_of(slot));
    mcxt_record record = {
        .slot = slot,
        .chunk =
            mcxt_chunk_in_slot(slot, mcxt_effective_alignment(request->size, request->alignment)),
        .size = request->size,
        .alignment = request->alignment,
        .slack = request->slack,
        .next = chain_slot(block, slot),
        .state = MCXT_LIVE,
    };
    if (MCXT_UNLIKELY(mcxt_randomizes()))
        randomize_bytes(record.chunk, record.size);
    mcxt_poke(slot, (uintptr_t)request->caller);
    mcxt_record_write(block, &record);
    mcxt_poke(record.chunk - 8, MCXT_REPEATED(MCXT_GUARD_BYTE));
    write_sentinel(&record);
    mcxt_record_set_note(slot, mcxt_tool_chunk_allocated(block->context, record.chunk, record.size,
                                                         request->caller));
}

bool mcxt_hook_verify_chunk(const mcxt_chunk *chunk) {
    mcxt_record record = mcxt_record_read(chunk->block, chunk->slot);
    if (!mcxt_record_is_intact(chunk->block, &record, false))
        mcxt_report_damage(chunk->block);
    return record.state == MCXT_LIVE && record.chunk == chunk->pointer;
}

bool mcxt_hook_recall_request(const mcxt_chunk *chunk, mcxt_request *request) {
    mcxt_record record = mcxt_record_read(chunk->block, chunk->slot);
    request->size = record.size;
    request->alignment = record.alignment;
    return true;
}

/*
 * After a shrink, a write to where the chunk used to end must still land in its own slot. After a
 * growth, spare room lets the next one stay in place.
 */
size_t mcxt_hook_slack_for_move(size_t old_size, size_t size) {
    size_t slack = size <= old_size ? old_size - size : MCXT_HAS_TOOL ? 0 : size / 4;
    return MCXT_ROUND8(mcxt_min(slack, SLACK_ON_MOVE));
}

bool mcxt_hook_chunk_resized(const mcxt_chunk *chunk, size_t size) {
    mcxt_record record = mcxt_record_read(chunk->block, chunk->slot);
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

bool mcxt_hook_chunk_freed(const mcxt_chunk *chunk, const void *caller) {
    MemoryContext context = chunk->block->context;
    char *slot = chunk->slot;
    mcxt_record record = mcxt_record_read(chunk->block, slot);
    size_t extent = mcxt_record_extent(&record);
    mcxt_record_set_note(
        slot, mcxt_tool_chunk_freed(context, record.chunk, mcxt_record_note(slot), caller));
    mcxt_tool_open(record.chunk, extent);
    mcxt_fill_freed(record.chunk, extent);
    mcxt_tool_hide(record.chunk, extent);
    mcxt_record_set_state(slot, MCXT_FREED);

    /* A large chunk's block goes into the quarantine of blocks instead. */
    if (mcxt_tag_type(chunk->tag) == MCXT_CHUNK_LARGE || mcxt_slot_quarantine_bound() == 0)
        return false;
    mcxt_context_debug *debug = &context->debug;
    mcxt_link_write(slot, NULL);
    if (debug->newest_freed != NULL)
        mcxt_link_write(debug->newest_freed, slot);
    else
        debug->oldest_freed = slot;
    debug->newest_freed = slot;
    debug->quarantined.chunks++;
    debug->quarantined.bytes += slot_space(slot, chunk->tag, chunk->block);
    return true;
}

char *mcxt_hook_take_expired_slot(MemoryContext context, bool drain) {
    mcxt_context_debug *debug = &context->debug;
    char *slot = debug->oldest_freed;
    size_t bound = drain ? 0 : mcxt_slot_quarantine_bound();
    if (debug->quarantined.bytes <= bound)
        return NULL;
    mcxt_tag tag = mcxt_tag_of(slot);
    if (!mcxt_tag_has_magic(tag) || !mcxt_tag_is_from(tag, mcxt_tag_block(slot, tag))) {
        mcxt_hook_check_context(context);
        mcxt_damaged_context(context, "a freed chunk's header is corrupt", slot);
    }
    mcxt_block *block = mcxt_tag_block(slot, tag);
    /* A full quarantine stays full, so that what it excuses does not come and go. */
    size_t space = slot_space(slot, tag, block);
    if (debug->quarantined.bytes - space < bound)
        return NULL;

    mcxt_record record = mcxt_record_read(block, slot);
    if (!mcxt_record_is_intact(block, &record, false))
        mcxt_report_damage(block);
    if (!mcxt_link_read(slot, &debug->oldest_freed))
        mcxt_damaged_link(context, record.chunk);
    if (debug->oldest_freed == NULL)
        debug->newest_freed = NULL;
    debug->quarantined.chunks--;
    debug->quarantined.bytes -= space;
    return slot;
}

mcxt_freed mcxt_hook_quarantined(MemoryContext context) { return context->debug.quarantined; }

size_t mcxt_hook_excused_bytes(MemoryContext context) {
    return mcxt_min(context->debug.quarantined.bytes, mcxt_slot_quarantine_bound());
}

#endif
