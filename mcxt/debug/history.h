/* Which memory has ever been in a block, so that a report can say when its stacks may be wrong. */
#ifndef MCXT_DEBUG_HISTORY_H
#define MCXT_DEBUG_HISTORY_H

#include "mcxt/layout/block.h"

#if MCXT_CHECKING

/** Notes a new block's memory. Returns true if an earlier block may have had any of it. */
bool mcxt_history_add(const mcxt_block *block);

#endif

#endif
