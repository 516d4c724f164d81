/*
 * A reset moves the keeper's start past the chunks that it frees, and the kind carries on from
 * there as if the block were smaller. Only a keeper that is nearly used up goes into quarantine. So
 * a short row uses up as much of the quarantine as its chunks take, and not a whole block.
 */
#include "mcxt/debug/keeper.h"

#include "mcxt/blocks/blocks.h"
#include "mcxt/debug/settings.h"
#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

/* A keeper with less than this share of it left is replaced. */
#define LEAST_ROOM_SHARE 4
/* Passed chunks take room that counts toward a limit, so they may be only this share of one. */
#define PASSED_SHARE_OF_LIMIT 64

static bool may_hold_back(MemoryContext context) {
    return context->keeper->size <= mcxt_block_quarantine_bound() && !context->borrows_keeper;
}

/* A context that fitted in its keeper should not need another block to do the same again. */
static bool may_carry_on(MemoryContext context, size_t used) {
    const mcxt_block *keeper = context->keeper;
    return may_hold_back(context) && !mcxt_source_is_counted(context->source) &&
           context->blocks == keeper && keeper->next == NULL &&
           used + mcxt_max(used, keeper->size / LEAST_ROOM_SHARE) < mcxt_block_capacity(keeper) &&
           mcxt_allowance(context->accountant, 0) / PASSED_SHARE_OF_LIMIT >= keeper->size;
}

void mcxt_keeper_take_back(mcxt_block *block) {
    block->debug.carved_size += (size_t)(block->start - mcxt_first_start(block));
    block->start = mcxt_first_start(block);
}

void mcxt_keeper_retire(MemoryContext context) {
    mcxt_block *keeper = context->keeper;
    bool has_passed_chunks = keeper->start != mcxt_first_start(keeper);
    if (has_passed_chunks && !mcxt_sealed_chunks_are_intact(keeper))
        mcxt_block_verify(keeper);
    /* The first chunk, after its header, stays aligned to 16. */
    size_t used = mcxt_round_up(mcxt_carved_size(keeper), MCXT_BLOCK_ALIGNMENT);
    mcxt_chunk_walk walk = mcxt_walk_chunks(keeper, keeper->start);
    bool has_chunks = has_passed_chunks || mcxt_next_chunk(&walk) != NULL;
    if (may_carry_on(context, used)) {
        if (used != 0)
            mcxt_block_clobber(keeper, MCXT_PASSED_BY);
        keeper->start += used;
    } else if (has_chunks && may_hold_back(context) && mcxt_blocks_replace_keeper(context)) {
        return;
    } else {
        mcxt_keeper_take_back(keeper);
        mcxt_block_clobber(keeper, MCXT_LET_GO);
        memset(keeper->debug.chunk_starts, 0,
               mcxt_block_bitmap_size(keeper->debug.header_size + mcxt_carved_size(keeper)));
        keeper->debug.is_reused |= has_chunks;
    }
    keeper->debug.carved_size = 0;
    keeper->debug.returned_chunks = 0;
}

void mcxt_keepers_check(MemoryContext root) {
    for (MemoryContext each = root; each != NULL; each = each->is_concurrent
                                                             ? mcxt_next_after_subtree(each, root)
                                                             : mcxt_next_in_subtree(each, root)) {
        if (each->keeper != NULL && !mcxt_source_is_counted(each->source) &&
            !each->borrows_keeper && each->keeper->start != mcxt_first_start(each->keeper) &&
            !mcxt_sealed_chunks_are_intact(each->keeper))
            mcxt_block_verify(each->keeper);
    }
}

#endif
