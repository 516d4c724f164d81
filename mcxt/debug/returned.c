#include "mcxt/debug/returned.h"

#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

/* The last chunk with a record that starts at or before an address, or NULL. */
MCXT_UNCHECKED_INLINE char *last_chunk_up_to(const mcxt_block *block, const char *address) {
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
MCXT_UNCHECKED_APART static void verify_around_header(const mcxt_block *block, char *chunk,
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

/* Whether a chunk is plain and intact, as most are. The tool is paused. */
MCXT_UNCHECKED_INLINE bool is_plainly_intact(const mcxt_block *block, char *chunk) {
    mcxt_record record;
    return mcxt_record_read_plain(chunk, MCXT_FREED, &record) &&
           mcxt_record_is_intact(block, &record);
}

MCXT_UNCHECKED_INLINE void forget_returned_chunk(mcxt_block *block, char *chunk, char *header) {
    if (header != chunk - MCXT_META_BACK && !is_plainly_intact(block, chunk))
        verify_around_header(block, chunk, header);
    mcxt_flip_recorded(block, chunk);
    block->debug.returned_chunks--;
    block->debug.is_reused = true;
}

MCXT_UNCHECKED void mcxt_returned_forget_any(mcxt_block *block, char *start, const char *end,
                                             bool has_header) {
    char *header = has_header ? start : NULL;
    char *earlier = last_chunk_up_to(block, start);
    mcxt_tool_pause();
    if (earlier != NULL) {
        mcxt_record record = mcxt_record_read(block, earlier);
        if (mcxt_record_is_returned(&record) &&
            (size_t)(start - earlier) < mcxt_record_extent(&record))
            forget_returned_chunk(block, earlier, header);
    }
    size_t limit = mcxt_min(mcxt_block_bit(block, end) + MCXT_RECORD_SIZE / 8, block->size / 8);
    for (size_t bit = mcxt_block_bit(block, start) + 1;
         (bit = mcxt_bits_find(block->debug.chunk_starts, bit, limit, true)) < limit; bit++)
        forget_returned_chunk(block, mcxt_block_bit_address(block, bit), header);
    mcxt_tool_resume();
}

#endif
