#include "mcxt/os/clock.h"

#include <time.h>

#include "mcxt/base/probe.h"

uint64_t mcxt_os_milliseconds(void) {
    if (MCXT_PROBE_CLOCK != 0)
        return MCXT_PROBE_CLOCK;
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000;
}
