/* Reads the demo's file as people save it. */
#ifndef MCXT_DEMO_INPUT_H
#define MCXT_DEMO_INPUT_H

#include <stddef.h>

typedef struct Text {
    const char *bytes;
    size_t length;
} Text;

/**
 * Reads a file, or standard input for "-", into the current context, as UTF-8 with no byte order
 * mark. Raises an error that says what is wrong, without the file's name.
 */
Text read_text(const char *path);

#endif
