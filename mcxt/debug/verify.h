/*
 * Finding and reporting damage to red zones and freed memory.
 *
 * When a block is released, its chunks are filled. Their records stay, for reports: they still say
 * which chunks were live, and the block's fate says what freed those.
 */
#ifndef MCXT_DEBUG_VERIFY_H
#define MCXT_DEBUG_VERIFY_H

#include "mcxt/debug/record.h"

#if MCXT_CHECKING

/** Reads a chunk's record, from any function. */
mcxt_record mcxt_record_of(const mcxt_block *block, char *chunk);

/** The first chunk of a block, live or released, that has been damaged; or NULL. */
char *mcxt_first_damaged_chunk(const mcxt_block *block);

/** Reports any damage in a block, live or released. */
void mcxt_block_verify(const mcxt_block *block);

/** Verifies a block whose chunks all die now, fills them, and hides it. */
void mcxt_block_clobber(mcxt_block *block);

/** Whether a released block is as it was left. */
bool mcxt_released_block_is_intact(const mcxt_block *block);

/** Reports the first damage in a block, or else that to the suspect's header, and aborts. */
MCXT_NORETURN void mcxt_report_damage(const mcxt_block *block, char *suspect);

/** Fills in a finding for the chunk that an address belongs to, if there is one. */
void mcxt_identify_in_block(const mcxt_block *block, const char *address, mcxt_finding *finding);

/** An mcxt_describer. */
void mcxt_describe_address(const char *address);

#endif

#endif
