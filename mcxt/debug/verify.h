/*
 * Finding and reporting damage to red zones and freed memory.
 *
 * A released block is clobbered: each slot keeps its header and record, for reports, and the rest
 * of it is filled. Its records still say which chunks were live, and its fate says what freed
 * those.
 */
#ifndef MCXT_DEBUG_VERIFY_H
#define MCXT_DEBUG_VERIFY_H

#include "mcxt/debug/record.h"

#if MCXT_CHECKING

static inline bool mcxt_block_is_live(const mcxt_block *block) {
    return mcxt_tag_has_magic(block->stamp);
}

/** The first slot of a block, live or clobbered, that has been damaged; or NULL. */
char *mcxt_first_damaged_slot(const mcxt_block *block);

/** Reports any damage in a block, live or clobbered. */
void mcxt_block_verify(const mcxt_block *block);

/** Whether a clobbered block is as it was left. */
bool mcxt_clobbered_block_is_intact(const mcxt_block *block);

/** Verifies a block whose chunks all die now, fills them, and hides it. */
void mcxt_block_clobber(mcxt_block *block);

/** Reports the first damage in a block that has some, and aborts. */
MCXT_NORETURN void mcxt_report_damage(const mcxt_block *block);

/** Fills in a finding for the slot in which an address lies. */
void mcxt_identify_in_block(const mcxt_block *block, const char *address, mcxt_finding *finding);

/** An mcxt_describer. */
void mcxt_describe_address(const mcxt_block *block, const char *address);

#endif

#endif
