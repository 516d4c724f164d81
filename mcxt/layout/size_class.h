/*
 * Size classes, for requests below 8 KB. api/fast_path.h describes them, and has those up to 1 KB
 * as a table. A stride is the bytes that a chunk takes with its header.
 */
#ifndef MCXT_LAYOUT_SIZE_CLASS_H
#define MCXT_LAYOUT_SIZE_CLASS_H

#include "mcxt/base/compiler.h"

/** Class 0 is not used. */
#define MCXT_CLASS_COUNT 66

extern MCXT_HIDDEN const uint16_t mcxt_class_strides[MCXT_CLASS_COUNT];

/** The smallest class that holds a size. */
static inline size_t mcxt_size_class(size_t size) {
    if (MCXT_LIKELY(size <= MCXT_INLINE_CLASS_LIMIT + 8))
        return size <= 8 ? 1 : mcxt_class_table[(size - 1) / 8 - (size > 1024)].size_class;
    /* The highest set bit picks the doubling, and the three below it one of its eight classes. */
    unsigned bytes = (unsigned)size - 9;
    unsigned top_bit = 31 - (unsigned)__builtin_clz(bytes);
    return 8 * top_bit + (bytes >> (top_bit - 3)) - 46;
}

/** The same among the classes whose stride is a multiple of 16, so that alignment is kept. */
static inline size_t mcxt_size_class16(size_t size) {
    return mcxt_size_class(MCXT_ROUND8(size) | 8);
}

#endif
