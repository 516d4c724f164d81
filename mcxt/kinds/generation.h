/* The parts of Generation that pfree uses directly. */
#ifndef MCXT_KINDS_GENERATION_H
#define MCXT_KINDS_GENERATION_H

#include "mcxt/kinds/kinds.h"

/** The size that the word before a long slot's header gives, or 0 if that has been written over. */
size_t mcxt_generation_stored_size(const char *slot);

static inline bool mcxt_block_is_spent(const mcxt_block *block) {
    return block->start + block->freed_bytes == mcxt_block_top(block);
}

/** Gives up a spent block, or starts it again. */
void mcxt_generation_retire(mcxt_block *block);

/** The whole of freeing a COUNTED slot. */
MCXT_INLINE void mcxt_generation_free(char *slot, size_t size, mcxt_block *block) {
    /* With the header's store between them, gcc does not merge the two counts into slow SIMD. */
    block->freed_chunks++;
    mcxt_header_flip(slot, MCXT_HEADER_FREE);
    block->freed_bytes += (uint32_t)(MCXT_HEADER_SIZE + size);
    if (MCXT_UNLIKELY(mcxt_block_is_spent(block)))
        mcxt_generation_retire(block);
}

#endif
