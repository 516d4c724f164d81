/* From a pointer that the program passed to the chunk that it is, trusting nothing on the way. */
#include "mcxt/entry/entry.h"

/* Asking the kernel is slow, so a chunk that starts a page and is used again and again asks once.
 */
static MCXT_THREAD_LOCAL uintptr_t last_readable_complement;

#define BLOCKS_TO_TRY 16

static bool is_in_recent_block(const char *address) {
    const mcxt_block *block = mcxt_current_context != NULL ? mcxt_current_context->blocks : NULL;
    for (int tried = 0; block != NULL && tried < BLOCKS_TO_TRY; tried++, block = block->next) {
        if (mcxt_within(address, block, block->size))
            return true;
    }
    return false;
}

/* Whether the bytes from start up to a pointer that the program could read can be read too. */
static bool can_read_back_to(const char *start, const char *pointer) {
    if (MCXT_LIKELY(!mcxt_starts_page(pointer, (size_t)(pointer - start))) ||
        ~(uintptr_t)start == last_readable_complement || is_in_recent_block(start))
        return true;
    if (!mcxt_word_is_readable(start))
        return false;
    /* Complemented, so that it keeps nothing reachable in a leak search. */
    last_readable_complement = ~(uintptr_t)start;
    return true;
}

static char *slot_of_redirect(char *pointer, mcxt_tag redirect) {
    const char *distance_at = pointer - MCXT_RED_ZONE_BEFORE - MCXT_REDIRECT_SIZE;
    if (!can_read_back_to(distance_at, pointer))
        return NULL;
    uint64_t distance = mcxt_peek(distance_at);
    uint64_t alignment = UINT64_C(1) << mcxt_tag_value(redirect);
    uint64_t farthest = mcxt_slot_size(0, ALIGNOF_BUFFER) + alignment;
    if (alignment > MCXT_MAX_ALIGNMENT || distance % 8 != 0 || distance > farthest)
        return NULL;
    return pointer - distance;
}

mcxt_chunk mcxt_locate(void *pointer, const char *operation) {
    mcxt_chunk chunk = {.pointer = pointer};
    if ((uintptr_t)pointer < MCXT_PAGE_SIZE || (uintptr_t)pointer % 8 != 0 ||
        !can_read_back_to(chunk.pointer - MCXT_RED_ZONE_BEFORE - MCXT_HEADER_SIZE, pointer) ||
        (mcxt_hook_was_given_back(pointer) && !mcxt_word_is_readable(pointer)))
        mcxt_BogusFree(pointer, 0, operation);
    chunk.slot = chunk.pointer - MCXT_RED_ZONE_BEFORE;
    mcxt_tag first_tag = chunk.tag = mcxt_tag_of(chunk.slot);
    if (MCXT_UNLIKELY(mcxt_tag_is_live(first_tag, MCXT_CHUNK_REDIRECT))) {
        chunk.slot = slot_of_redirect(pointer, first_tag);
        chunk.tag = chunk.slot != NULL ? mcxt_tag_of(chunk.slot) : 0;
        if ((chunk.tag ^ first_tag) & MCXT_TAG_STAMP_MASK)
            mcxt_BogusFree(pointer, first_tag, operation);
    }
    if (!mcxt_tag_has_magic(chunk.tag) || mcxt_tag_is_free(chunk.tag) ||
        mcxt_tag_type(chunk.tag) > MCXT_CHUNK_LARGE)
        mcxt_BogusFree(pointer, chunk.tag, operation);
    chunk.block = mcxt_tag_block(chunk.slot, chunk.tag);
    if (!mcxt_tag_is_from(chunk.tag, chunk.block) ||
        !mcxt_hook_verify_chunk(chunk.block, chunk.slot, pointer))
        mcxt_BogusFree(pointer, chunk.tag, operation);
    return chunk;
}

mcxt_request mcxt_describe_chunk(const mcxt_chunk *chunk) {
    if (MCXT_HOOKS_SEE_CHUNKS)
        return mcxt_hook_recall_request(chunk);
    mcxt_request request = {.alignment = 8};
    mcxt_chunk_type type = mcxt_tag_type(chunk->tag);
    request.size = mcxt_slot_usable_size(chunk->slot, chunk->tag, chunk->block) -
                   (size_t)(chunk->pointer - chunk->slot);
    if (chunk->pointer != chunk->slot)
        request.alignment = (size_t)1 << mcxt_tag_value(mcxt_tag_of(chunk->pointer));
    /* A large slot does not record whether it was asked for 16, so it keeps that much. */
    else if (type == MCXT_CHUNK_CLASSED16 || type == MCXT_CHUNK_COUNTED16 ||
             type == MCXT_CHUNK_LARGE)
        request.alignment = 16;
    return request;
}

MemoryContext GetMemoryChunkContext(void *pointer) {
    return mcxt_locate(pointer, "GetMemoryChunkContext").block->context;
}

size_t GetMemoryChunkSpace(void *pointer) {
    mcxt_chunk chunk = mcxt_locate(pointer, "GetMemoryChunkSpace");
    return MCXT_HEADER_SIZE + mcxt_slot_usable_size(chunk.slot, chunk.tag, chunk.block);
}

size_t GetMemoryChunkUsableSize(void *pointer) {
    if (pointer == NULL)
        return 0;
    mcxt_chunk chunk = mcxt_locate(pointer, "GetMemoryChunkUsableSize");
    return mcxt_describe_chunk(&chunk).size;
}
