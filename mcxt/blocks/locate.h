/* From a pointer that the program passed to the chunk that it is, trusting nothing on the way. */
#ifndef MCXT_BLOCKS_LOCATE_H
#define MCXT_BLOCKS_LOCATE_H

#include "mcxt/layout/context.h"

/** Finds a live chunk that can be freed, or raises the error that says what the pointer is. */
mcxt_chunk mcxt_locate(void *pointer, const char *operation);

/** pfree, for a pointer whose block no hint has found. */
void mcxt_free_by_search(void *pointer);

/** Works out what is wrong with a pointer, and raises the error that says so. */
MCXT_NORETURN void mcxt_BogusFree(const char *pointer, const char *operation);

#endif
