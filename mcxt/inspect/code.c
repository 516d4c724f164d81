#include "mcxt/inspect/code.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <unistd.h>

#include "mcxt/base/arithmetic.h"

/* Weak: an older glibc keeps the first in libdl, and only a sanitizer's runtime has the second. */
#pragma weak dladdr
extern void __sanitizer_symbolize_pc(void *return_address, const char *format, char *text,
                                     size_t size) __attribute__((weak));

typedef struct code_place {
    uintptr_t address; /* in memory; once the file is found, in that */
    const char *file;
} code_place;

static int find_code_file(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)size;
    code_place *place = arg;
    uintptr_t in_file = place->address - object->dlpi_addr;
    for (size_t at = 0; at < object->dlpi_phnum; at++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[at];
        if (segment->p_type == PT_LOAD && in_file - segment->p_vaddr < segment->p_memsz) {
            *place = (code_place){in_file, object->dlpi_name != NULL ? object->dlpi_name : ""};
            return 1;
        }
    }
    return 0;
}

static void output_code_file(mcxt_output *output, const char *file) {
    static const char own_program[] = "/proc/self/exe";
    char path[PATH_MAX] = "";
    /* The loader leaves the program itself unnamed, or in musl names it by the link. */
    if (file != NULL && (file[0] == '\0' || strcmp(file, own_program) == 0))
        file = readlink(own_program, path, sizeof path - 1) > 0 ? path : NULL;
    mcxt_output_name(output, file != NULL ? file : "(unknown)", SIZE_MAX, MCXT_NAME_TEXT);
}

/* The sanitizer gives a string for each inlined frame. The first may be palloc's own. */
static const char *first_program_frame(const char *frames) {
    const char *frame = frames;
    while (strstr(frame, "mcxt/api/") != NULL || strstr(frame, "/mcxt.h:") != NULL)
        frame += strlen(frame) + 1;
    return frame[0] != '\0' && frame[0] != '<' ? frame : NULL;
}

static void output_code_function(mcxt_output *output, uintptr_t return_address) {
    char frames[1024] = "";
    if (__sanitizer_symbolize_pc != NULL)
        __sanitizer_symbolize_pc((void *)return_address, "%f %S", frames, sizeof frames - 1);
    const char *name = first_program_frame(frames);
    Dl_info symbol = {0};
    if (name == NULL && dladdr != NULL && dladdr((void *)(return_address - 1), &symbol) != 0)
        name = symbol.dli_sname;
    if (name == NULL)
        return;
    mcxt_output_text(output, " in ");
    mcxt_output_name(output, name, SIZE_MAX, MCXT_NAME_TEXT);
}

void mcxt_output_call_site(mcxt_output *output, uintptr_t return_address) {
    /* The byte before is in the call; the return address may belong to the next line. */
    code_place place = {return_address - 1, NULL};
    dl_iterate_phdr(find_code_file, &place);
    output_code_file(output, place.file);
    mcxt_output_format(output, " 0x%" PRIxPTR, place.address);
    output_code_function(output, return_address);
}
