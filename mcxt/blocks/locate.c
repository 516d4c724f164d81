#include "mcxt/blocks/locate.h"

#include "mcxt/source/address_map.h"

static bool holds_chunk(mcxt_block *block, void *arg) {
    mcxt_chunk *chunk = arg;
    chunk->block = block;
    return block->context != NULL && block->context->methods->find(chunk);
}

mcxt_chunk mcxt_locate(void *pointer, const char *operation) {
    mcxt_chunk chunk = {.pointer = pointer};
    if (MCXT_UNLIKELY((uintptr_t)pointer % 8 != 0))
        mcxt_BogusFree(pointer, operation);
    mcxt_block *hint = mcxt_block_hint(pointer);
    if (MCXT_LIKELY(hint != NULL && holds_chunk(hint, &chunk)))
        return chunk;
    /* In a buffer that is a chunk of the heap, the first hint is always the outer block. */
    hint = mcxt_registry_hint(pointer);
    if (hint != NULL && holds_chunk(hint, &chunk))
        return chunk;
    if (mcxt_block_search(pointer, holds_chunk, &chunk) == NULL)
        mcxt_BogusFree(pointer, operation);
    mcxt_block_remember(pointer, chunk.block);
    return chunk;
}

MCXT_NOINLINE void mcxt_free_by_search(void *pointer) {
    mcxt_block *block = mcxt_locate(pointer, "pfree").block;
    mcxt_call_free(block->context->methods, pointer, block);
}
