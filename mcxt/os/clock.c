#include "mcxt/os/clock.h"

#include <time.h>

#include "mcxt/base/probe.h"
#include "mcxt/os/win32.h"

#if MCXT_OS_WINDOWS
static uint64_t system_milliseconds(void) { return GetTickCount64(); }
#else
static uint64_t system_milliseconds(void) {
    struct timespec now = {0};
#if defined(CLOCK_MONOTONIC_COARSE)
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#elif defined(CLOCK_MONOTONIC_RAW_APPROX)
    clock_gettime(CLOCK_MONOTONIC_RAW_APPROX, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (uint64_t)now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000;
}
#endif

uint64_t mcxt_os_milliseconds(void) {
    return MCXT_PROBE_CLOCK != 0 ? MCXT_PROBE_CLOCK : system_milliseconds();
}
