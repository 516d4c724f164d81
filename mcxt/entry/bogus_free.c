/*
 * BogusFree: where every pointer that is not a live, freeable chunk ends up. Speed is no concern
 * here, so it searches the thread's blocks to say what the pointer is.
 */
#include <stdio.h>

#include "mcxt/entry/entry.h"

static MemoryContext root_above(MemoryContext member) {
    while (member != NULL && member->parent != NULL)
        member = member->parent;
    return member;
}

static const mcxt_block *search_tree(MemoryContext member, const char *address) {
    MemoryContext root = root_above(member);
    MCXT_FOR_SUBTREE(context, root) {
        MCXT_FOR_BLOCKS(block, context) {
            if (mcxt_within(address, block, block->size))
                return block;
        }
    }
    return NULL;
}

static const mcxt_block *find_live_block(const char *pointer, mcxt_tag tag) {
    const mcxt_block *block = search_tree(mcxt_thread.top, pointer);
    if (block == NULL && mcxt_current_context != NULL && mcxt_current_context != mcxt_thread.top)
        block = search_tree(mcxt_current_context, pointer);
    if (block != NULL || !mcxt_tag_has_magic(tag))
        return block;
    /* In a detached tree, a header is the only way to the block. */
    block = mcxt_tag_block(pointer, tag);
    return mcxt_word_is_readable(block) && mcxt_word_is_readable(&block->stamp) &&
                   mcxt_tag_is_from(tag, block)
               ? block
               : NULL;
}

/* A Generation carves a block again over its old headers, and may have left only a part of one. */
static bool is_remnant(const char *slot, mcxt_tag tag) {
    mcxt_chunk_type type = mcxt_tag_type(tag);
    return (type == MCXT_CHUNK_COUNTED || type == MCXT_CHUNK_COUNTED16) && mcxt_tag_is_free(tag) &&
           mcxt_tag_value(tag) == 0 && mcxt_generation_stored_size(slot) == 0;
}

/* With no hooks: the nearest header at or before the pointer says whether a slot covers it. */
static void identify_by_headers(const char *pointer, const mcxt_block *block,
                                mcxt_finding *finding) {
    MemoryContext context = block->context;
    finding->has_path = true;
    mcxt_path_write(&finding->path, context);
    if (pointer >= mcxt_block_top(block)) {
        /* Under any key: the block may have been given up when it emptied, and taken again. */
        bool was_freed = (mcxt_tag_of(pointer) & (MCXT_TAG_MAGIC_MASK | MCXT_HEADER_FREE)) ==
                         (MCXT_TAG_MAGIC | MCXT_HEADER_FREE);
        finding->what = was_freed ? MCXT_FOUND_FREED : MCXT_FOUND_RESET;
        return;
    }
    bool in_bump = context->methods->kind == MCXT_KIND_BUMP;
    finding->what = in_bump ? MCXT_FOUND_BUMP : MCXT_FOUND_NOFREE;
    const char *first = block->start + MCXT_HEADER_SIZE;
    const char *slot = pointer - (uintptr_t)pointer % 8;
    if (mcxt_tag_is_live(mcxt_tag_of(first), MCXT_CHUNK_LARGE))
        slot = first;
    size_t reach = in_bump ? 0 : mcxt_max(context->slot_size, MCXT_BUFFER_SIZE) + ALIGNOF_BUFFER;
    for (size_t back = 0; back < reach && slot - back >= first; back += 8) {
        mcxt_tag tag = mcxt_tag_of(slot - back);
        if (!mcxt_tag_is_from(tag, block) || mcxt_tag_type(tag) == MCXT_CHUNK_REDIRECT ||
            is_remnant(slot - back, tag))
            continue;
        if (mcxt_tag_type(tag) != MCXT_CHUNK_BOGUS_FREE &&
            pointer < slot - back + mcxt_slot_usable_size(slot - back, tag, block))
            finding->what = mcxt_tag_is_free(tag) ? MCXT_FOUND_FREED : MCXT_FOUND_INTERIOR;
        return;
    }
}

/* Each source has a quarantine of its own. */
static bool identify_in_sources(MemoryContext member, const char *pointer, mcxt_finding *finding) {
    MemoryContext root = root_above(member);
    MCXT_FOR_SUBTREE(context, root) {
        if ((context == root || context->source != context->parent->source) &&
            mcxt_hook_identify(pointer, NULL, context->source, finding))
            return true;
    }
    return false;
}

static void identify(const char *pointer, mcxt_tag tag, mcxt_finding *finding) {
    const mcxt_block *block = find_live_block(pointer, tag);
    if (mcxt_hook_identify(pointer, block, &mcxt_malloc_source, finding) ||
        identify_in_sources(mcxt_thread.top, pointer, finding) ||
        identify_in_sources(mcxt_current_context, pointer, finding))
        return;
    if (block != NULL)
        identify_by_headers(pointer, block, finding);
    else if (mcxt_tag_has_magic(tag))
        finding->what = mcxt_tag_is_free(tag) ? MCXT_FOUND_FREED : MCXT_FOUND_RESET;
    else if (mcxt_hook_was_given_back(pointer))
        finding->what = MCXT_FOUND_FREED;
}

static const char *cause_of(const mcxt_finding *finding) {
    switch (finding->what) {
    case MCXT_FOUND_FREED:
        return "the chunk was already freed (a double free, or a use after free)";
    case MCXT_FOUND_RESET:
        return finding->has_path ? "the chunk was already freed by a reset of its context"
                                 : "the chunk was already freed: its context was reset or deleted";
    case MCXT_FOUND_DELETED:
        return "the chunk was already freed: its context was deleted";
    case MCXT_FOUND_NOFREE:
        return "it is a nofree chunk (BogusFree), which lives until its context is reset";
    case MCXT_FOUND_BUMP:
        return "this is not supported by the bump memory allocator, whose chunks are nofree "
               "(BogusFree) and live until the Bump context is reset";
    case MCXT_FOUND_INTERIOR:
        return "it is an interior pointer, not the start of a chunk";
    default:
        return "it is a foreign pointer, in no block of this thread's contexts; or it is an "
               "interior pointer or a nofree or Bump chunk of another tree";
    }
}

void mcxt_BogusFree(const char *pointer, mcxt_tag tag, const char *operation) {
    if (pointer == NULL)
        mcxt_raise(MCXT_ERROR_INVALID_POINTER,
                   "%s called with invalid pointer NULL, which names no context", operation);
    mcxt_finding finding = {.what = MCXT_FOUND_NOTHING};
    identify(pointer, tag, &finding);

    char place[2 * MCXT_PATH_SIZE + 64] = "";
    int length = 0;
    if (finding.has_path)
        length = snprintf(place, sizeof place, "; context \"%s\"", mcxt_path_text(&finding.path));
    if (finding.chunk != NULL)
        (void)snprintf(place + length, sizeof place - (size_t)length,
                       ", chunk %p of %zu bytes, offset %td", (const void *)finding.chunk,
                       finding.size, pointer - finding.chunk);
    char repeat[MCXT_PATH_SIZE + 64] = "";
    if (finding.what == MCXT_FOUND_FREED && finding.has_path && strcmp(operation, "pfree") == 0)
        (void)snprintf(repeat, sizeof repeat,
                       "detected double pfree in %s %p: ", mcxt_path_name(&finding.path),
                       (const void *)pointer);
    mcxt_error_record(MCXT_ERROR_INVALID_POINTER, "%s%s called with invalid pointer %p: %s%s",
                      repeat, operation, (const void *)pointer, cause_of(&finding), place);
    mcxt_error_throw(mcxt_hook_explain, &finding);
}
