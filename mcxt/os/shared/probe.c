#include "mcxt/os/shared/probe.h"

#ifdef MCXT_PATH_PROBES
int (*mcxt_probe_shared_call)(const char *call);
void (*mcxt_probe_shared_status)(struct stat *status);
const char *mcxt_probe_shared_prefix = MCXT_SHARED_PREFIX;
_Atomic size_t mcxt_probe_shared_mapped;

int mcxt_probe_shared_refuses(const char *call) {
    int error = mcxt_probe_shared_call != NULL ? mcxt_probe_shared_call(call) : 0;
    if (error != 0)
        errno = error;
    return error;
}
#endif
