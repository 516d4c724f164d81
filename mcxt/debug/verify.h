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

/** What becomes of chunks that all die at once. */
typedef enum mcxt_afterlife {
    MCXT_LET_GO,    /* their memory is for reuse */
    MCXT_HELD_BACK, /* they are sealed: a checksum is kept, for later checks */
    MCXT_PASSED_BY  /* the same, but the context keeps the block, so their records must say so */
} mcxt_afterlife;

/** Verifies, fills and hides the chunks from a block's start on. */
void mcxt_block_clobber(mcxt_block *block, mcxt_afterlife afterlife);

/** Whether what was last sealed is as it was left. The change may be to no chunk. */
bool mcxt_sealed_chunks_are_intact(const mcxt_block *block);

/** Reports the first damage in a block, or else that to the suspect's header, and aborts. */
MCXT_NORETURN void mcxt_report_damage(const mcxt_block *block, char *suspect);

/** Fills in a finding for the chunk that an address belongs to, if there is one. */
void mcxt_identify_in_block(const mcxt_block *block, const char *address, mcxt_finding *finding);

/** Prints a line of a report. */
void mcxt_debug_print(const char *format, ...) MCXT_PRINTF(1, 2);

/** Prints the command that names the code at a return address, or returns false. */
bool mcxt_print_origin(const void *origin);

/** For mcxt_tool_client. */
bool mcxt_find_live_chunk(const void *address, mcxt_tool_chunk *chunk);

/** MemoryContextDescribeAddress. */
bool mcxt_describe_address(const void *address);

#endif

#endif
