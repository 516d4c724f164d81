/* Strings. Each result takes exactly one allocation, so these work in Bump and nofree contexts. */
#ifndef MCXT_API_TEXT_H
#define MCXT_API_TEXT_H

#include <stdarg.h>

#include "types.h"

#if MCXT_FOR_WINDOWS && !defined(__clang__)
#define MCXT_GCC_FOR_WINDOWS 1
#else
#define MCXT_GCC_FOR_WINDOWS 0
#endif
/* To gcc for Windows, plain "printf" means Microsoft's old formats, which lack %zu. */
#if MCXT_GCC_FOR_WINDOWS
#define MCXT_PRINTF_STYLE __gnu_printf__
#else
#define MCXT_PRINTF_STYLE __printf__
#endif
#define MCXT_PRINTF(format_at, arguments_at)                                                       \
    __attribute__((__format__(MCXT_PRINTF_STYLE, format_at, arguments_at)))

/** Copies a string into the given context. */
MCXT_API char *MemoryContextStrdup(MemoryContext context, const char *string);

/** Copies a string into the current context. */
MCXT_API char *pstrdup(const char *string);

/** Copies at most length bytes of a string, and terminates the copy. */
MCXT_API char *pnstrdup(const char *string, size_t length);

/** Copies a string without its trailing newlines. */
MCXT_API char *pchomp(const char *string);

/** Formats into a new chunk in the current context. */
MCXT_API char *psprintf(const char *format, ...) MCXT_PRINTF(1, 2);

/**
 * Formats into a buffer. If the text fits, returns its length, which is below size; if not, returns
 * the size of the buffer that it needs. A format that fails, or needs over 1 GB, is an error.
 */
MCXT_API size_t pvsnprintf(char *buffer, size_t size, const char *format, va_list arguments)
    MCXT_PRINTF(3, 0);

#endif
