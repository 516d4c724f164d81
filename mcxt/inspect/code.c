#include "mcxt/inspect/code.h"

#include <inttypes.h>

#include "mcxt/os/code.h"

void mcxt_output_call_site(mcxt_output *output, uintptr_t return_address) {
    mcxt_code_place place;
    mcxt_os_find_call(return_address, &place);
    mcxt_output_name(output, place.file[0] != '\0' ? place.file : "(unknown)", SIZE_MAX,
                     MCXT_NAME_TEXT);
    mcxt_output_format(output, " 0x%" PRIxPTR, place.offset);
    char buffer[MCXT_CODE_NAME_SIZE];
    const char *function = mcxt_os_function_name(return_address, buffer);
    if (function == NULL)
        return;
    mcxt_output_text(output, " in ");
    mcxt_output_name(output, function, SIZE_MAX, MCXT_NAME_TEXT);
}
