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

/* libFuzzer, AFL++, Honggfuzz and Centipede all call LLVMFuzzerTestOneInput. */
#if defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
bool mcxt_os_is_fuzz_target(void) { return true; }
#elif MCXT_OS_WINDOWS
bool mcxt_os_is_fuzz_target(void) { return false; }
#elif MCXT_OS_MACOS
bool mcxt_os_is_fuzz_target(void) { return dlsym(RTLD_DEFAULT, "LLVMFuzzerTestOneInput") != NULL; }
#else
extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) __attribute__((weak));

bool mcxt_os_is_fuzz_target(void) { return LLVMFuzzerTestOneInput != NULL; }
#endif
