/* Sampling, for the other entry points. */
#ifndef MCXT_ENTRY_SAMPLING_H
#define MCXT_ENTRY_SAMPLING_H

#include "mcxt/layout/late_watcher.h"
#include "mcxt/sampling/profile.h"
#include "mcxt/watchers/sampler.h"

extern MCXT_HIDDEN atomic_bool mcxt_has_read_sampling_settings;

/** Acts on the environment, the first time that it is called. */
void mcxt_read_sampling_settings(void);

/** For a context that has just been made. The first is later than a program's own crash handler. */
static inline void mcxt_offer_new_context(MemoryContext context) {
    if (MCXT_UNLIKELY(
            !atomic_load_explicit(&mcxt_has_read_sampling_settings, memory_order_relaxed)))
        mcxt_read_sampling_settings();
    mcxt_offer_started_context(context);
}

/** Whether an idle context has a kind's own methods. It gets them back if it was only waiting. */
static inline bool mcxt_has_methods_again(MemoryContext context, const mcxt_methods *methods) {
    if (MCXT_UNLIKELY(context->methods != methods) && context->methods->is_waiting &&
        context->methods->kind == methods->kind)
        mcxt_set_methods(context, methods);
    return context->methods == methods;
}

#endif
