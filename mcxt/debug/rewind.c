/*
 * The debug watcher's rewind. Later blocks go into quarantine, as at a reset. In the mark's own
 * block the next chunks would take the place of the freed ones, so the cursor stays past them for
 * as long as a bound allows.
 */
#include "mcxt/blocks/blocks.h"
#include "mcxt/debug/chunk_quarantine.h"
#include "mcxt/debug/debug.h"
#include "mcxt/debug/returned.h"
#include "mcxt/debug/settings.h"
#include "mcxt/debug/threads.h"
#include "mcxt/debug/verify.h"
#include "mcxt/layout/mark.h"

#if MCXT_CHECKING

/* Of the block quarantine's bound, what one context may hold back. */
#define HELD_BACK_SHARE 8

static void end_chunks_after(mcxt_block *block, const char *start) {
    if (block->is_large) {
        mcxt_debug_end_chunk(block, block->debug.lone_chunk);
        return;
    }
    size_t limit = mcxt_block_bit(block, mcxt_block_top(block));
    for (size_t bit = mcxt_block_bit(block, start);
         (bit = mcxt_bits_find(block->debug.chunk_starts, bit, limit, true)) < limit; bit++)
        mcxt_debug_end_chunk(block, mcxt_block_bit_address(block, bit));
}

void mcxt_debug_rewind(MemoryContext context, mcxt_position *position) {
    const void *earlier = mcxt_enter_context(context);
    for (mcxt_block *block = context->blocks; block != position->newest_block; block = block->next)
        end_chunks_after(block, block->start);
    end_chunks_after(position->current, position->cursor);

    char *top = mcxt_block_top(position->current);
    size_t held_back = position->held_back + (size_t)(top - position->cursor);
    if (held_back <= mcxt_block_quarantine_bound() / HELD_BACK_SHARE && !mcxt_is_bounded(context)) {
        position->cursor = top;
        position->held_back = held_back;
    }
    mcxt_behind_debug(context)->rewind(context, position);
    mcxt_leave_context(context, earlier);
}

#endif
