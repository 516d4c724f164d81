/* Setting marks, and rewinding to them. */
#include "mcxt/layout/mark.h"

#include "mcxt/entry/entry.h"
#include "mcxt/entry/sampling.h"

_Static_assert(sizeof(mcxt_mark) <= sizeof(MemoryContextMark), "a mark must fit its public type");

static void require_markable(MemoryContext context, const void *mark, const char *operation) {
    mcxt_require_context(context, operation);
    if (MCXT_UNLIKELY(context->methods->rewind == NULL))
        mcxt_raise(MCXT_ERROR_INVALID_OPERATION,
                   "%s called on %s context \"%s\": only a Bump context has marks", operation,
                   context->methods->name, context->name);
    if (MCXT_UNLIKELY(mark == NULL))
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT, "%s called with a NULL mark, for \"%s\"", operation,
                   context->name);
}

static void note_position(MemoryContext context, mcxt_position *position) {
    position->newest_block = context->blocks;
    position->current = context->current;
    position->cursor = context->fast.cursor;
}

static bool set_mark(MemoryContext context, MemoryContextMark *mark, int flags) {
    mcxt_mark *newest = mcxt_newest_mark(context);
    /* So a loop that marks, tries and rewinds does not grow. */
    bool has_moved = newest->link == NULL || newest->position.cursor != context->fast.cursor ||
                     newest->position.newest_block != context->blocks;
    if (has_moved) {
        mcxt_mark_link *link = mcxt_alloc_for(context, sizeof *link, flags);
        if (link == NULL)
            return false;
        *link = (mcxt_mark_link){newest->link, mcxt_new_stamp()};
        newest->link = link;
        newest->serial = link->serial;
        newest->callback_count = context->callback_count;
        note_position(context, &newest->position);
        context->dirty = true;
    }
    *mark = (MemoryContextMark){{0}};
    memcpy(mark, newest, sizeof *newest);
    return true;
}

MemoryContextMark MemoryContextSetMark(MemoryContext context) {
    MCXT_NOTE_CALLER();
    MemoryContextMark mark = {{0}};
    require_markable(context, &mark, "MemoryContextSetMark");
    set_mark(context, &mark, 0);
    return mark;
}

bool MemoryContextTrySetMark(MemoryContext context, MemoryContextMark *mark) {
    MCXT_NOTE_CALLER();
    require_markable(context, mark, "MemoryContextTrySetMark");
    return set_mark(context, mark, MCXT_ALLOC_NO_OOM);
}

/* Only links of the chain are read, since a stale mark's may be gone. Those passed end now. */
static mcxt_mark valid_mark(MemoryContext context, const MemoryContextMark *given) {
    mcxt_mark mark;
    memcpy(&mark, given, sizeof mark);
    const mcxt_mark *newest = mcxt_newest_mark(context);
    const mcxt_mark_link *link = newest->link;
    while (link != NULL && link != mark.link)
        link = link->earlier;
    if (MCXT_LIKELY(link != NULL && link->serial == mark.serial))
        return mark;
    mcxt_path path;
    mcxt_path_write(&path, context);
    mcxt_raise(MCXT_ERROR_INVALID_OPERATION,
               "MemoryContextRewind called with a stale mark: context \"%s\" has since been reset, "
               "or rewound to an earlier mark; or the mark is another context's",
               mcxt_path_text(&path));
}

/* The link to the newest callback whose record the rewind would free, or NULL. */
static MemoryContextCallback **doomed_callback(MemoryContext context, const mcxt_mark *mark) {
    MemoryContextCallback **link = &context->callbacks;
    for (uint32_t newer = context->callback_count - mark->callback_count;
         newer > 0 && *link != NULL; newer--, link = &(*link)->next) {
        if (mcxt_lies_after(context, &mark->position, mcxt_unguarded(context, *link)))
            return link;
    }
    return NULL;
}

void MemoryContextRewind(MemoryContext context, const MemoryContextMark *given) {
    MCXT_NOTE_CALLER();
    require_markable(context, given, "MemoryContextRewind");
    if (MCXT_UNLIKELY(mcxt_thread.in_callback != NULL))
        mcxt_refuse_during_callback(context, MCXT_REACH_SELF, "rewind");
    mcxt_mark mark = valid_mark(context, given);
    for (MemoryContextCallback **link; (link = doomed_callback(context, &mark)) != NULL;) {
        context->callback_count--;
        mcxt_run_callback(context, link);
    }
    if (context->owns_identifier &&
        mcxt_lies_after(context, &mark.position, mcxt_unguarded(context, context->identifier))) {
        context->identifier = NULL;
        context->owns_identifier = false;
    }
    mcxt_mark *newest = mcxt_newest_mark(context);
    /* It is the same place, past what a watcher has held back and need not look at again. */
    if (newest->link != mark.link)
        *newest = mark;
    context->methods->rewind(context, &newest->position);
    context->resets++;
}
