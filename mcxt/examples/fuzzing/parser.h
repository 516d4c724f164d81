/* A parser of lines such as  name=ada,"a\,b",+12,*3,^  with bugs that can be switched on. */
#ifndef MCXT_EXAMPLES_FUZZING_PARSER_H
#define MCXT_EXAMPLES_FUZZING_PARSER_H

#ifdef ON_MALLOC
#include "on_malloc.h"
#else
#include <mcxt/mcxt.h>
#endif

/** Switches one bug on. Returns false if there is none of that name. */
bool plant_bug(const char *name);

/**
 * Returns a digest of the fields. Bad input raises an error, and leaves the rest to the context.
 */
size_t parse_lines(const char *text, size_t length);

#endif
