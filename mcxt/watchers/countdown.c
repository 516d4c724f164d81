#include "mcxt/watchers/countdown.h"

#include "mcxt/kinds/chunks.h"

/* The freelist of a class, or NULL. A Slab has only that of its own size. */
static char **list_of_class(MemoryContext context, size_t size_class) {
    size_t only_size = context->chunk_size;
    bool has_list = context->fast.freelists != NULL &&
                    (only_size == 0 || (only_size <= MCXT_INLINE_CLASS_LIMIT &&
                                        size_class == mcxt_size_class(only_size)));
    return has_list ? &context->fast.freelists[size_class] : NULL;
}

/* A damaged link is left for the kind to report. */
static void set_tripwire(char *chunk, bool trips) {
    char *next;
    if (mcxt_link_read(chunk, &next))
        mcxt_link_write(chunk, (char *)((uintptr_t)next | (trips ? MCXT_LINK_TRIPWIRE : 0)));
}

static bool count_down(size_t *until, size_t bytes, size_t gap) {
    bool trips = bytes > *until;
    *until = trips ? mcxt_draw_distance(gap) : *until - bytes;
    return trips;
}

void mcxt_countdown_restart_pushes(MemoryContext context) {
    mcxt_sampler *sampler = context->sampler;
    size_t gap = sampler->gap;
    if (!sampler->counts_down)
        return;
    sampler->until_push = mcxt_draw_distance(gap);
    /* The bound ends a list that has become a loop. */
    size_t most = context->fast.freelists != NULL ? context->held_bytes / 16 : 0;
    for (size_t size_class = 1; size_class < MCXT_CLASS_COUNT && most != 0; size_class++) {
        char **list = list_of_class(context, size_class);
        for (char *chunk = list != NULL ? *list : NULL; chunk != NULL && most != 0;
             chunk = mcxt_freelist_next(context, chunk), most--)
            set_tripwire(chunk,
                         count_down(&sampler->until_push, mcxt_class_strides[size_class], gap));
    }
}

/* The chunk that the inline path would pop for a request, or NULL. */
static char *chunk_to_pop(MemoryContext context, size_t size, size_t alignment, int flags) {
    const mcxt_fast_state *fast = &context->fast;
    bool is_inline = alignment == 8 ? size - fast->class_from < fast->class_count
                                    : alignment == 16 && (size | 1) < fast->class_count;
    if (!is_inline || (flags & MCXT_ALLOC_NOFREE) || fast->freelists == NULL)
        return NULL;
    char *chunk = fast->freelists[mcxt_value_class(mcxt_value_for(size, alignment))];
    return mcxt_padding((uintptr_t)chunk, alignment) == 0 ? chunk : NULL;
}

bool mcxt_countdown_request(MemoryContext context, size_t size, size_t alignment, int flags) {
    mcxt_sampler *sampler = context->sampler;
    size_t bytes = mcxt_request_bytes(size, alignment, flags);
    if (!sampler->counts_down)
        return mcxt_draw_point(bytes, sampler->gap);
    const char *popped = chunk_to_pop(context, size, alignment, flags);
    if (popped != NULL)
        return (mcxt_link_decode(popped, mcxt_peek(popped)) & MCXT_LINK_TRIPWIRE) != 0;
    return count_down(&sampler->until_carve, bytes, sampler->gap);
}

void mcxt_countdown_freed(MemoryContext context, char *chunk, uint64_t value) {
    mcxt_sampler *sampler = context->sampler;
    char **list = list_of_class(context, mcxt_value_class(value));
    if (list != NULL && *list == chunk &&
        count_down(&sampler->until_push, mcxt_value_stride(value), sampler->gap))
        set_tripwire(chunk, true);
}
