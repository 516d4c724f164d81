/* Statistics as folded stacks: each context's ancestry, then its own bytes. */
#include "mcxt/inspect/formats.h"

typedef struct folded_report {
    mcxt_output *output;
    const char *names[MCXT_SPELLED_LEVELS];
} folded_report;

static MemoryContextWalkAction visit_for_folded(const MemoryContextInfo *info, void *arg) {
    folded_report *report = arg;
    mcxt_output *output = report->output;
    const char *name = info->context->name;
    report->names[info->level - 1] = name[0] != '\0' ? name : "_";
    for (size_t at = 0; at < info->level; at++) {
        mcxt_output_text(output, at == 0 ? "" : ";");
        mcxt_output_name(output, report->names[at], SIZE_MAX, MCXT_NAME_FOLDED);
    }
    bool takes_descendants = info->level == MCXT_SPELLED_LEVELS;
    mcxt_output_format(output, " %zu", MemoryContextMemAllocated(info->context, takes_descendants));
    mcxt_output_end_line(output);
    if (output->error != 0)
        return MCXT_WALK_STOP;
    return takes_descendants ? MCXT_WALK_SKIP_CHILDREN : MCXT_WALK_CONTINUE;
}

void mcxt_write_folded(mcxt_output *output, MemoryContext root) {
    folded_report report = {.output = output};
    MemoryContextWalk(root, visit_for_folded, &report);
}
