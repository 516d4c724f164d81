/*
 * The other copies of the library in this process, such as those of plug-ins. They need share no
 * symbol: each leaves a note in its file's program headers, and looks for one as it is loaded.
 * Where files are not ELF, no copy finds another.
 */
#ifndef MCXT_OS_COPIES_H
#define MCXT_OS_COPIES_H

#include "mcxt/base/compiler.h"

/** What one copy may ask another. It must not jump. */
typedef void *(*mcxt_copy_service)(void *question);

/** For a constructor: offers a service to the copies with the same signature, which is not 0. */
void mcxt_os_join_copies(uint32_t signature, mcxt_copy_service service);

/** Asks each of them in turn. Returns the first answer that is not NULL, or NULL. */
void *mcxt_os_ask_copies(void *question);

#endif
