/*
 * Pages: where a large AllocSet puts its small 16-aligned slots.
 *
 * Those are the malloc face's, and a library written for malloc frees in bursts, moves from one
 * size to another, and never resets. A page is a small block of one class, with a freelist of its
 * own. So slots that are allocated together lie together, and an empty page is given up for any
 * use.
 */
#ifndef MCXT_KINDS_PAGES_H
#define MCXT_KINDS_PAGES_H

#include "mcxt/kinds/kinds.h"

/** A context has pages once it holds this much; a smaller one can't spare a page for each class. */
#define MCXT_PAGES_FROM ((size_t)64 * 1024)
/** The classes up to 1 KB have pages. */
#define MCXT_PAGED_CLASSES (MCXT_CLASS_OF_WORDS(MCXT_INLINE_CLASS_LIMIT / 8) + 1)

/** Follows the block's header. A class's list starts with the page in use, and omits full ones. */
typedef struct mcxt_page {
    struct mcxt_page *next;
    struct mcxt_page **link; /* the pointer to this page, or NULL if it is on no list */
    char *freelist;
    struct mcxt_page **list;
} mcxt_page;

static inline mcxt_block *mcxt_page_block(mcxt_page *page) { return (mcxt_block *)page - 1; }

/** Takes a slot from a page. Returns NULL if it is full, or its first link is damaged. */
static inline char *mcxt_page_take(mcxt_page *page, size_t size_class, size_t stride) {
    mcxt_block *block = mcxt_page_block(page);
    char *slot = page->freelist;
    if (slot != NULL) {
        if (MCXT_UNLIKELY(!mcxt_freelist_pop(&page->freelist)))
            return NULL;
    } else {
        char *header = block->top;
        if (MCXT_UNLIKELY((size_t)(mcxt_block_end(block) - header) < stride))
            return NULL;
        block->top = header + stride;
        slot =
            mcxt_header_write(header, mcxt_typed(block->stamp, MCXT_CHUNK_CLASSED16), size_class);
    }
    block->live_chunks++;
    return slot;
}

/** Takes a slot from any page of a class's list, or a new one. Returns NULL if memory is out. */
char *mcxt_pages_take(MemoryContext context, mcxt_page **list, size_t size_class, size_t stride);

/** Lists a page that was full, or gives up one that is empty. */
void mcxt_page_settle(mcxt_page *page);

/** The whole of freeing a slot in a page. */
static inline void mcxt_page_free(char *slot, mcxt_block *block) {
    mcxt_page *page = (mcxt_page *)(block + 1);
    mcxt_freelist_push(&page->freelist, slot);
    if (MCXT_UNLIKELY(--block->live_chunks == 0 || page->link == NULL))
        mcxt_page_settle(page);
}

/** Counts the free slots in a class's pages. Damage is fatal. */
size_t mcxt_pages_audit(MemoryContext context, mcxt_page **list, size_t stride);

#endif
