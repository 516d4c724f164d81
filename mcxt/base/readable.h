/* Looking at the bytes before a pointer that may not be ours. */
#ifndef MCXT_BASE_READABLE_H
#define MCXT_BASE_READABLE_H

#include "mcxt/base/compiler.h"

/* No supported system has smaller pages. */
#define MCXT_PAGE_SIZE ((uintptr_t)4096)

/** Whether the size bytes before a pointer may lie on another page than it does. */
static inline bool mcxt_starts_page(const void *pointer, size_t size) {
    return ((uintptr_t)pointer & (MCXT_PAGE_SIZE - 1)) < size;
}

/** Asks the kernel whether an aligned word can be read. Says yes where it can't ask. */
bool mcxt_word_is_readable(const void *address);

#endif
