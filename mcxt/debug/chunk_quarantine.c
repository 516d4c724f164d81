#include "mcxt/debug/chunk_quarantine.h"

#include "mcxt/blocks/budget.h"
#include "mcxt/debug/returned.h"
#include "mcxt/debug/settings.h"
#include "mcxt/debug/verify.h"
#include "mcxt/errors/errors.h"
#include "mcxt/source/address_map.h"

#if MCXT_CHECKING

/* A quarantine grows past this only by claiming more, so that a great many can't use up memory. */
#define CLAIM_STEP MCXT_MB
/* Of an ordinary chunk: its header, record, red zones and rounding. */
#define MOST_OVERHEAD 64

/* By all contexts. It stays within the bound of the block quarantine. */
static atomic_size_t all_claimed_bytes;

static bool may_hold(mcxt_context_debug *debug, size_t bytes) {
    if (bytes >= mcxt_chunk_quarantine_bound())
        return false;
    while (MCXT_UNLIKELY(bytes >= CLAIM_STEP + debug->claimed_bytes)) {
        if (atomic_load_explicit(&all_claimed_bytes, memory_order_relaxed) >=
            mcxt_block_quarantine_bound())
            return false;
        atomic_fetch_add_explicit(&all_claimed_bytes, CLAIM_STEP, memory_order_relaxed);
        debug->claimed_bytes += CLAIM_STEP;
    }
    return true;
}

void mcxt_chunk_quarantine_forget(MemoryContext context) {
    mcxt_context_debug *debug = &context->debug;
    if (debug->claimed_bytes != 0)
        atomic_fetch_sub_explicit(&all_claimed_bytes, debug->claimed_bytes, memory_order_relaxed);
    debug->claimed_bytes = 0;
    debug->oldest_freed = NULL;
    debug->newest_freed = NULL;
    debug->quarantined_chunks = 0;
    debug->quarantined_bytes = 0;
}

static inline void recount(MemoryContext context) {
    /* The keeper is there with or without a quarantine. */
    size_t most = context->held_bytes - (context->keeper != NULL ? context->keeper->size : 0);
    size_t exempt =
        mcxt_min(mcxt_min(context->debug.quarantined_bytes, most), mcxt_chunk_quarantine_bound());
    if (exempt != context->exempt_bytes)
        mcxt_set_exempt_bytes(context, exempt);
}

void mcxt_chunk_quarantine_recount(MemoryContext context) { recount(context); }

/* A slot starts to count when it leaves the quarantine, so a limit bounds how many may leave. */
static MCXT_NOINLINE size_t drainable_bytes(MemoryContext context) {
    size_t counted_already = context->debug.quarantined_bytes - context->exempt_bytes;
    return counted_already +
           mcxt_min(mcxt_allowance(context->accountant, 0), context->exempt_bytes);
}

/*
 * The slots do not count, but the rest of the blocks that they keep does. So under a limit the
 * quarantine stops growing while there is still plenty of room.
 */
static MCXT_NOINLINE bool crowds_a_limit(MemoryContext context) {
    const mcxt_context_debug *debug = &context->debug;
    size_t room = mcxt_allowance(context->accountant, 0);
    /*
     * A few slots may keep blocks that are otherwise free from the contexts that share the limit.
     */
    size_t in_use = debug->live_bytes + debug->live_chunks * MOST_OVERHEAD;
    if (context->keeper != NULL)
        in_use += context->keeper->size;
    if (mcxt_counted_bytes(context) > in_use + room / 8)
        return true;
    return debug->quarantined_bytes > room / 4;
}

/* The tool is paused, and this resumes it. */
MCXT_UNCHECKED_INLINE void release_record(MemoryContext context, mcxt_block *block,
                                          mcxt_record *record) {
    mcxt_context_debug *debug = &context->debug;
    char *chunk = record->chunk;
    bool is_intact = mcxt_record_is_intact(block, record);
    mcxt_tool_resume();
    const mcxt_methods *behind = mcxt_behind_debug(context);
    mcxt_chunk slot = {.pointer = mcxt_record_slot(record), .block = block};
    if (MCXT_UNLIKELY(!is_intact || !behind->find(&slot) ||
                      mcxt_min(slot.space, MCXT_MAX_SPACE) != record->space))
        mcxt_report_damage(block, chunk);
    char *next;
    if (!mcxt_link_read(chunk - MCXT_RECORD_SIZE, &next))
        mcxt_damaged_link(context, chunk);
    /* By its turn a chunk has left the nearer caches. */
    __builtin_prefetch((char *)((uintptr_t)next - MCXT_RECORD_SIZE - MCXT_HEADER_SIZE));
    __builtin_prefetch((char *)((uintptr_t)next + 24));
    debug->oldest_freed = next;
    if (next == NULL)
        debug->newest_freed = NULL;
    debug->quarantined_chunks--;
    debug->quarantined_bytes -= record->space;
    recount(context);
    mcxt_returned_add(block, record);
    mcxt_call_free(behind, slot.pointer, block);
}

MCXT_UNCHECKED_APART static void release_any(MemoryContext context, mcxt_block *block,
                                             char *chunk) {
    mcxt_record record = mcxt_record_read(block, chunk);
    release_record(context, block, &record);
}

MCXT_UNCHECKED_INLINE void release_oldest(MemoryContext context) {
    char *chunk = context->debug.oldest_freed;
    mcxt_block *block = mcxt_block_of(context, chunk);
    if (MCXT_UNLIKELY(block == NULL || !mcxt_is_recorded(block, chunk)))
        mcxt_damaged_context(context, "its list of freed chunks leads to no chunk", chunk);
    mcxt_record record;
    mcxt_tool_pause();
    if (mcxt_record_read_plain(chunk, MCXT_FREED, &record))
        release_record(context, block, &record);
    else
        release_any(context, block, chunk);
}

MCXT_UNCHECKED bool mcxt_chunk_quarantine_release(MemoryContext context, bool drain) {
    mcxt_context_debug *debug = &context->debug;
    for (bool released = false;; released = true) {
        recount(context);
        if (debug->oldest_freed == NULL)
            return released;
        size_t space =
            (size_t)(mcxt_peek(debug->oldest_freed - MCXT_META_BACK) >> MCXT_META_SPACE_SHIFT) * 8;
        bool is_due = !may_hold(debug, debug->quarantined_bytes - space);
        bool goes_early =
            drain || (!released && context->accountant != NULL && crowds_a_limit(context));
        if (!is_due && !(goes_early && space <= drainable_bytes(context)))
            return released;
        release_oldest(context);
    }
}

#endif
