/* The C library's allocator. */
#ifndef MCXT_OS_C_HEAP_H
#define MCXT_OS_C_HEAP_H

#include <stddef.h>
#include <stdlib.h>

#include "mcxt/os/platform.h"

/** The alignment that malloc gives. Apple's gives 16, though on Arm no C type needs over 8. */
#define MCXT_OS_MALLOC_ALIGNMENT (MCXT_OS_MACOS ? 16 : _Alignof(max_align_t))

/** aligned_alloc. Windows has none whose memory free accepts, so there this can only be malloc. */
static inline void *mcxt_os_aligned_alloc(size_t alignment, size_t size) {
#if MCXT_OS_WINDOWS
    return alignment <= MCXT_OS_MALLOC_ALIGNMENT ? malloc(size) : NULL;
#else
    return aligned_alloc(alignment, size);
#endif
}

#endif
