#include "mcxt/debug/returned.h"

#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

MCXT_UNCHECKED void mcxt_returned_add(mcxt_block *block, mcxt_record *record) {
    record->space = 0;
    mcxt_tool_pause();
    mcxt_record_write(block, record);
    mcxt_tool_resume();
    mcxt_tool_written(record->chunk - MCXT_META_BACK, 8);
    block->debug.returned_chunks++;
    /* The kind may now lower the block's top, and walks must still reach this chunk. */
    size_t reach = (size_t)(record->chunk - block->start) + mcxt_record_extent(record);
    block->debug.carved_size = mcxt_max(block->debug.carved_size, reach);
}

/* The last chunk with a record that starts at or before an address, or NULL. */
static char *last_chunk_up_to(const mcxt_block *block, const char *address) {
    size_t bit = mcxt_block_bit(block, address);
    size_t first_word = mcxt_block_bit(block, block->start) / 64;
    size_t word = bit / 64;
    uint64_t bits = block->debug.chunk_starts[word] & ~UINT64_C(0) >> (63 - bit % 64);
    while (bits == 0 && word > first_word)
        bits = block->debug.chunk_starts[--word];
    return bits != 0 ? mcxt_block_bit_address(block, word * 64 + 63 - (size_t)__builtin_clzll(bits))
                     : NULL;
}

/* For as long as it takes, the word under the kind's new header gets its old contents back. */
MCXT_UNCHECKED static void verify_around_header(const mcxt_block *block, char *chunk,
                                                char *header) {
    bool is_covered = header != NULL && header >= chunk - 8;
    mcxt_tool_pause();
    uint64_t header_word = is_covered ? mcxt_load(header) : 0;
    if (is_covered)
        mcxt_store(header, MCXT_REPEATED(header < chunk ? MCXT_GUARD_BYTE : MCXT_FREED_BYTE));
    mcxt_record record = mcxt_record_read(block, chunk);
    bool is_intact = mcxt_record_is_intact(block, &record);
    if (is_covered && is_intact)
        mcxt_store(header, header_word);
    mcxt_tool_resume();
    if (is_covered)
        mcxt_tool_written(header, MCXT_HEADER_SIZE);
    if (MCXT_UNLIKELY(!is_intact))
        mcxt_report_damage(block, chunk);
}

static void forget_returned_chunk(mcxt_block *block, char *chunk, char *header) {
    if (header != chunk - MCXT_META_BACK)
        verify_around_header(block, chunk, header);
    mcxt_flip_recorded(block, chunk);
    block->debug.returned_chunks--;
    block->debug.is_reused = true;
}

void mcxt_returned_forget_any(mcxt_block *block, char *start, const char *end, bool has_header) {
    char *header = has_header ? start : NULL;
    char *earlier = last_chunk_up_to(block, start);
    if (earlier != NULL) {
        mcxt_record record = mcxt_record_of(block, earlier);
        if (mcxt_record_is_returned(&record) &&
            (size_t)(start - earlier) < mcxt_record_extent(&record))
            forget_returned_chunk(block, earlier, header);
    }
    size_t limit = mcxt_min(mcxt_block_bit(block, end) + MCXT_RECORD_SIZE / 8, block->size / 8);
    for (size_t bit = mcxt_block_bit(block, start) + 1;
         (bit = mcxt_bits_find(block->debug.chunk_starts, bit, limit, true)) < limit; bit++)
        forget_returned_chunk(block, mcxt_block_bit_address(block, bit), header);
}

#endif
