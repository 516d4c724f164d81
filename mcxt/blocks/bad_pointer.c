/* BogusFree: where every pointer that is not a live, freeable chunk ends up. */
#include <stdio.h>

#include "mcxt/blocks/locate.h"
#include "mcxt/errors/errors.h"
#include "mcxt/layout/late_watcher.h"
#include "mcxt/source/address_map.h"

static void identify(const char *pointer, mcxt_finding *finding) {
    const mcxt_block *block = mcxt_block_search(pointer, NULL, NULL);
    const mcxt_late_watcher *watcher = atomic_load(&mcxt_the_late_watcher);
    if (block != NULL && block->context == NULL && watcher != NULL)
        watcher->explain_released(pointer, block, finding);
    if (block == NULL || block->context == NULL)
        return;
    finding->has_path = true;
    mcxt_path_write(&finding->path, block->context);
    block->context->methods->explain(pointer, block, finding);
}

static const char *cause_of(const mcxt_finding *finding) {
    switch (finding->what) {
    case MCXT_FOUND_FREED:
        return "the chunk was already freed (a double free, or a use after free)";
    case MCXT_FOUND_RESET:
        return "the chunk was already freed by a reset of its context";
    case MCXT_FOUND_REWOUND:
        return "the chunk was already freed by a rewind of its context";
    case MCXT_FOUND_GONE:
        return "the chunk was already freed, by pfree or by a reset of its context";
    case MCXT_FOUND_RESET_OR_REWOUND:
        return "the chunk was already freed, by a rewind or by a reset of its context";
    case MCXT_FOUND_DELETED:
        return "the chunk was already freed: its context was deleted";
    case MCXT_FOUND_NOFREE:
        return "it is a nofree chunk (BogusFree), which lives until its context is reset";
    case MCXT_FOUND_BUMP:
        return "this is not supported by the bump memory allocator, whose chunks are nofree "
               "(BogusFree) and live until the Bump context is reset";
    case MCXT_FOUND_INTERIOR:
        return "it is an interior pointer, not the start of a chunk";
    case MCXT_FOUND_UNKNOWN:
        return "no live chunk starts there: it was already freed, or it is a nofree chunk or an "
               "interior pointer";
    case MCXT_FOUND_BETWEEN:
        return "it points between chunks: either the chunk was already freed and its memory has "
               "another use, or the pointer is out of bounds";
    default:
        return "it is in no context: either the chunk was already freed (by pfree, repalloc, a "
               "reset or a delete) and its block was released, or it is a foreign pointer";
    }
}

void mcxt_BogusFree(const char *pointer, const char *operation) {
    if (pointer == NULL)
        mcxt_raise(MCXT_ERROR_INVALID_POINTER,
                   "%s called with invalid pointer NULL, which names no context", operation);
    mcxt_finding finding = {.what = MCXT_FOUND_NOTHING};
    identify(pointer, &finding);

    char place[2 * MCXT_PATH_SIZE + 64] = "";
    int length = 0;
    if (finding.has_path)
        length = snprintf(place, sizeof place, "; context \"%s\"", mcxt_path_text(&finding.path));
    if (finding.chunk != NULL)
        (void)snprintf(place + length, sizeof place - (size_t)length,
                       ", chunk %p of %zu bytes, offset %td", (const void *)finding.chunk,
                       finding.size, pointer - finding.chunk);
    char repeat[MCXT_PATH_SIZE + 64] = "";
    if (finding.what == MCXT_FOUND_FREED && strcmp(operation, "pfree") == 0)
        (void)snprintf(repeat, sizeof repeat,
                       "detected double pfree in %s %p: ", mcxt_path_name(&finding.path),
                       (const void *)pointer);
    mcxt_error_record(MCXT_ERROR_INVALID_POINTER, "%s%s called with invalid pointer %p: %s%s",
                      repeat, operation, (const void *)pointer, cause_of(&finding), place);
    mcxt_error_throw(finding.print_stacks, &finding);
}
