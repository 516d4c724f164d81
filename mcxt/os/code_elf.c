#include "mcxt/os/code.h"

#ifdef __ELF__
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

#include "mcxt/os/lock.h"

#ifdef __linux__
#include <sys/auxv.h>
#endif

/* Weak: an older glibc keeps the first in libdl, and only a sanitizer's runtime has the second. */
#pragma weak dladdr
extern void __sanitizer_symbolize_pc(void *return_address, const char *format, char *text,
                                     size_t size) __attribute__((weak));

static void name_code_file(const char *file, mcxt_code_place *place) {
    static const char own_program[] = "/proc/self/exe";
    /* The loader leaves the program itself unnamed, or in musl names it by the link. */
    if (file != NULL && file[0] != '\0' && strcmp(file, own_program) != 0)
        (void)snprintf(place->file, sizeof place->file, "%s", file);
    else if (readlink(own_program, place->file, sizeof place->file - 1) < 0)
        place->file[0] = '\0';
}

static int find_code_file(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)size;
    mcxt_code_place *place = arg;
    uintptr_t in_file = place->offset - object->dlpi_addr;
    for (size_t at = 0; at < object->dlpi_phnum; at++) {
        __auto_type segment = &object->dlpi_phdr[at];
        if (segment->p_type == PT_LOAD && in_file - segment->p_vaddr < segment->p_memsz) {
            place->offset = in_file;
            name_code_file(object->dlpi_name, place);
            return 1;
        }
    }
    return 0;
}

void mcxt_os_find_call(uintptr_t return_address, mcxt_code_place *place) {
    *place = (mcxt_code_place){.offset = mcxt_call_before(return_address)};
    mcxt_delay_fork();
    dl_iterate_phdr(find_code_file, place);
    mcxt_allow_fork();
}

#ifdef __linux__
/* Returns 1 at this code's file, and -1 at the loader's, which comes before any from dlopen. */
static int find_self_or_loader(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)unused;
    mcxt_code_place self = {.offset = (uintptr_t)find_self_or_loader};
    if (find_code_file(object, size, &self))
        return 1;
    return object->dlpi_addr == getauxval(AT_BASE) && object->dlpi_addr != 0 ? -1 : 0;
}

bool mcxt_os_was_loaded_at_start(void) { return dl_iterate_phdr(find_self_or_loader, NULL) == 1; }
#else
bool mcxt_os_was_loaded_at_start(void) { return false; }
#endif

/* The sanitizer gives a string for each inlined frame. The first may be palloc's own. */
static const char *first_program_frame(const char *frames) {
    const char *frame = frames;
    while (strstr(frame, "mcxt/api/") != NULL || strstr(frame, "/mcxt.h:") != NULL)
        frame += strlen(frame) + 1;
    return frame[0] != '\0' && frame[0] != '<' ? frame : NULL;
}

const char *mcxt_os_function_name(uintptr_t return_address, char buffer[MCXT_CODE_NAME_SIZE]) {
    memset(buffer, 0, MCXT_CODE_NAME_SIZE);
    if (__sanitizer_symbolize_pc != NULL)
        __sanitizer_symbolize_pc((void *)return_address, "%f %S", buffer, MCXT_CODE_NAME_SIZE - 1);
    const char *name = first_program_frame(buffer);
    Dl_info symbol = {0};
    if (name == NULL && dladdr != NULL &&
        dladdr((void *)mcxt_call_before(return_address), &symbol) != 0)
        name = symbol.dli_sname;
    return name;
}
#endif
