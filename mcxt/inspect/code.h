/* Naming places in the program's code. */
#ifndef MCXT_INSPECT_CODE_H
#define MCXT_INSPECT_CODE_H

#include "mcxt/inspect/output.h"

/** Writes "FILE 0xADDRESS", as addr2line takes them, and " in FUNCTION" if that is known. */
void mcxt_output_call_site(mcxt_output *output, uintptr_t return_address);

#endif
