/*
 * Size classes: class n holds 8n bytes up to 128, and then there are four to each doubling, up to
 * 8 KB. The inline path has the same classes as a table, in api/fast_path.h.
 */
#ifndef MCXT_BASE_SIZE_CLASS_H
#define MCXT_BASE_SIZE_CLASS_H

#include "mcxt/base/compiler.h"

#define MCXT_LARGEST_CLASS_SIZE 8192
#define MCXT_EXACT_CLASS_LIMIT 128

/** The bytes that each class holds. */
extern MCXT_HIDDEN const uint16_t mcxt_class_sizes[MCXT_CLASS_COUNT];

static inline size_t mcxt_class_size(size_t size_class) { return mcxt_class_sizes[size_class]; }

/* top_bit is the highest set bit of size - 1; the two bits below it pick one of four classes. */
static inline size_t mcxt_class_in_doubling(size_t size, unsigned top_bit) {
    return (size_t)4 * top_bit + ((size - 1) >> (top_bit - 2)) - 15;
}

/** The smallest class that holds a size of 0 to 8,192, found with a bit scan. */
static inline size_t mcxt_size_class_scan(size_t size) {
    if (size <= MCXT_EXACT_CLASS_LIMIT)
        return (size + 7) / 8;
    return mcxt_class_in_doubling(size, 31 - (unsigned)__builtin_clz((unsigned)size - 1));
}

/** The same in plain C, for processors that have no bit scan. */
static inline size_t mcxt_size_class_portable(size_t size) {
    if (size <= MCXT_EXACT_CLASS_LIMIT)
        return (size + 7) / 8;
    return mcxt_class_in_doubling(size, 7U + (size > 256) + (size > 512) + (size > 1024) +
                                            (size > 2048) + (size > 4096));
}

static inline size_t mcxt_size_class(size_t size) {
#ifdef MCXT_SIZE_CLASS_PORTABLE
    return mcxt_size_class_portable(size);
#else
    return mcxt_size_class_scan(size);
#endif
}

#endif
