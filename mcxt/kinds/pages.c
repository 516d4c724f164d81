#include "mcxt/kinds/pages.h"

#define PAGE_BYTES ((size_t)8 * 1024)
/* The extra word puts the first slot, and so every slot, on a multiple of 16. */
#define PAGE_HEADER (mcxt_round_up(sizeof(mcxt_page), MCXT_BLOCK_ALIGNMENT) + 8)

static void list_page(mcxt_page *page, mcxt_page **link) {
    page->next = *link;
    page->link = link;
    if (page->next != NULL)
        page->next->link = &page->next;
    *link = page;
}

static void unlist_page(mcxt_page *page) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a listed page has a link. */
    *page->link = page->next;
    if (page->next != NULL)
        page->next->link = page->link;
    page->link = NULL;
}

char *mcxt_pages_take(MemoryContext context, mcxt_page **list, size_t size_class, size_t stride) {
    for (mcxt_page *page; (page = *list) != NULL; unlist_page(page)) {
        char *slot = mcxt_page_take(page, size_class, stride);
        if (slot != NULL)
            return slot;
        if (page->freelist != NULL)
            return mcxt_damaged_link(context, page->freelist);
    }
    mcxt_block_size size = {mcxt_min(PAGE_BYTES, context->max_block_size),
                            sizeof(mcxt_block) + PAGE_HEADER + stride};
    mcxt_block *block = mcxt_block_add(context, size, PAGE_HEADER);
    if (block == NULL)
        return NULL;
    context->large_bytes += block->size;
    mcxt_page *page = (mcxt_page *)(block + 1);
    *page = (mcxt_page){.list = list};
    list_page(page, list);
    return mcxt_page_take(page, size_class, stride);
}

void mcxt_page_settle(mcxt_page *page) {
    mcxt_block *block = mcxt_page_block(page);
    mcxt_page *in_use = *page->list;
    if (page->link == NULL)
        list_page(page, in_use != NULL ? &in_use->next : page->list);
    /* The page in use stays, so that one slot coming and going does not cost a block each time. */
    if (block->live_chunks == 0 && page != *page->list) {
        unlist_page(page);
        block->context->large_bytes -= block->size;
        mcxt_block_release(block);
    }
}

size_t mcxt_pages_audit(MemoryContext context, mcxt_page **list, size_t stride) {
    size_t freed = 0;
    for (mcxt_page **link = list; *link != NULL; link = &(*link)->next) {
        const mcxt_block *block = mcxt_page_block(*link);
        size_t listed = mcxt_freelist_audit(context, (*link)->freelist);
        if ((*link)->link != link ||
            (listed + block->live_chunks) * stride != (size_t)(block->top - block->start))
            mcxt_damaged_context(context, "a block's count of free chunks is wrong", block);
        freed += listed;
    }
    return freed;
}
