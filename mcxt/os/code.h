/* From an address of code to the file and the function that it is in. */
#ifndef MCXT_OS_CODE_H
#define MCXT_OS_CODE_H

#include "mcxt/base/compiler.h"

#define MCXT_CODE_NAME_SIZE 1024

typedef struct mcxt_code_place {
    uintptr_t offset;               /* in the file, as addr2line takes it */
    char file[MCXT_CODE_NAME_SIZE]; /* empty if unknown; the offset is then the address */
} mcxt_code_place;

/** Finds the call that a return address follows. */
void mcxt_os_find_call(uintptr_t return_address, mcxt_code_place *place);

/** Names the program's function that a return address is in, perhaps in the buffer; or NULL. */
const char *mcxt_os_function_name(uintptr_t return_address, char buffer[MCXT_CODE_NAME_SIZE]);

#endif
