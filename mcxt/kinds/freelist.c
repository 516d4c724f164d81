#include "mcxt/kinds/kinds.h"

size_t mcxt_freelist_audit(MemoryContext context, char *first) {
    size_t count = 0;
    for (char *slot = first, *next; slot != NULL; slot = next) {
        mcxt_tag tag = mcxt_tag_of(slot);
        /* The bound on the count ends a list that has become a loop. */
        if (!mcxt_tag_has_magic(tag) || !mcxt_tag_is_free(tag) ||
            !mcxt_tag_is_from(tag, mcxt_tag_block(slot, tag)) ||
            mcxt_tag_block(slot, tag)->context != context || ++count > context->held_bytes / 16)
            mcxt_damaged_context(context, "a chunk on a freelist has a corrupt header", slot);
        if (!mcxt_link_read(slot, &next))
            mcxt_damaged_link(context, slot);
    }
    return count;
}
