/* Writing lines to a FILE without allocating, and making any name safe to put in one. */
#ifndef MCXT_INSPECT_OUTPUT_H
#define MCXT_INSPECT_OUTPUT_H

#include "mcxt/base/compiler.h"

/** Gathers a line, so that it reaches an unbuffered file in one write. */
typedef struct mcxt_output {
    FILE *file;
    int error; /* the errno of the first failure, after which nothing is written */
    size_t used;
    char line[512];
} mcxt_output;

/** How a name is written. Each style turns a byte that is not UTF-8 into U+FFFD. */
typedef enum mcxt_name_style {
    MCXT_NAME_TEXT,  /* controls become spaces */
    MCXT_NAME_JSON,  /* controls, quotes and backslashes are escaped */
    MCXT_NAME_FOLDED /* controls, spaces and semicolons become underscores */
} mcxt_name_style;

/** Raises an error if the file is NULL. */
void mcxt_output_start(mcxt_output *output, FILE *file, const char *operation);

void mcxt_output_text(mcxt_output *output, const char *text);

/** For fixed text and numbers, up to 255 bytes in all. */
void mcxt_output_format(mcxt_output *output, const char *format, ...) MCXT_PRINTF(2, 3);

/** Writes the whole characters in a name's first max_bytes. Returns true if that was all of it. */
bool mcxt_output_name(mcxt_output *output, const char *name, size_t max_bytes,
                      mcxt_name_style style);

void mcxt_output_end_line(mcxt_output *output);

/** Flushes the file. After any failure, it records the error, sets errno and returns false. */
bool mcxt_output_finish(mcxt_output *output);

#endif
