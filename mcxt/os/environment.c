#include "mcxt/os/environment.h"

#include <stdlib.h>

/* Every sanitizer that has a malloc of its own defines this. */
extern size_t __sanitizer_get_allocated_size(const volatile void *pointer) __attribute__((weak));

const char *mcxt_os_getenv(const char *name) { return secure_getenv(name); }

bool mcxt_os_has_sanitizer(void) { return __sanitizer_get_allocated_size != NULL; }
