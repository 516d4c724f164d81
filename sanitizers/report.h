/* Printing in a sanitizer's log, in its format. */
#ifndef MCXT_SANITIZERS_REPORT_H
#define MCXT_SANITIZERS_REPORT_H

#include "mcxt/base/compiler.h"

/** Prints return addresses as numbered frames, less the library's own on top, and an empty line. */
void mcxt_print_frames(const uintptr_t *frames, size_t depth);

/** Makes the sanitizer's further output go nowhere. */
void mcxt_silence_sanitizer(void);

/** The sanitizer's number for this thread, or -1. Each back end defines it. */
int mcxt_sanitizer_thread(void);

#endif
