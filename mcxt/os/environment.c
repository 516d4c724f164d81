#include "mcxt/os/environment.h"

#include <stdlib.h>

#include "mcxt/os/platform.h"

#if !MCXT_OS_WINDOWS
#include <dlfcn.h>
#include <unistd.h>
#endif

const char *mcxt_os_getenv(const char *name) {
#if MCXT_OS_WINDOWS
    return getenv(name);
#elif defined(__linux__)
    return secure_getenv(name);
#else
    return issetugid() ? NULL : getenv(name);
#endif
}

/* Every sanitizer that has a malloc of its own defines __sanitizer_get_allocated_size. */
#if MCXT_OS_WINDOWS
/* LeakSanitizer, which is the reason to ask, does not exist here. */
bool mcxt_os_has_sanitizer(void) { return false; }
#elif MCXT_OS_MACOS
/* Apple's linker refuses a weak reference that no library defines. */
bool mcxt_os_has_sanitizer(void) {
    return dlsym(RTLD_DEFAULT, "__sanitizer_get_allocated_size") != NULL;
}
#else
extern size_t __sanitizer_get_allocated_size(const volatile void *pointer) __attribute__((weak));

bool mcxt_os_has_sanitizer(void) { return __sanitizer_get_allocated_size != NULL; }
#endif
