/* Walks over a block's slots. */
#include "mcxt/debug/verify.h"

#if MCXT_CHECKING

/* The part of a slot that clobbering leaves alone. */
#define KEPT_BYTES (MCXT_HEADER_SIZE + MCXT_GUARD_AT)

MCXT_UNCHECKED_INLINE size_t clobbered_size(const mcxt_block *block, const mcxt_record *record) {
    return (size_t)(mcxt_record_end(record, block->top) - record->slot) - MCXT_GUARD_AT;
}

MCXT_UNCHECKED char *mcxt_first_damaged_slot(const mcxt_block *block) {
    bool is_live = mcxt_block_is_live(block);
    char *slot = block->debug.first_slot;
    mcxt_tool_pause();
    while (slot != NULL) {
        mcxt_record record = mcxt_record_read(block, slot);
        if (!mcxt_record_has_header(&record) || !mcxt_record_is_sane(block, &record) ||
            !(is_live ? mcxt_record_is_intact(block, &record)
                      : mcxt_is_filled(slot + MCXT_GUARD_AT, clobbered_size(block, &record),
                                       MCXT_FREED_BYTE)))
            break;
        slot = mcxt_record_next(&record);
    }
    mcxt_tool_resume();
    return slot;
}

void mcxt_block_verify(const mcxt_block *block) {
    if (mcxt_first_damaged_slot(block) != NULL)
        mcxt_report_damage(block);
}

/* Defines a function that counts the 4-byte lanes which hold the fill, a vector at a time. */
#define DEFINE_LANE_COUNTER(name, width)                                                           \
    MCXT_UNCHECKED static size_t name(const char *start, const char *end) {                        \
        typedef int32_t lanes __attribute__((vector_size(width), aligned(1), may_alias));          \
        const int32_t fill = (int32_t)MCXT_REPEATED(MCXT_FREED_BYTE);                              \
        lanes counts = {0};                                                                        \
        for (; (size_t)(end - start) >= 4 * sizeof(lanes); start += 4 * sizeof(lanes)) {           \
            __builtin_prefetch(start + 2 * MCXT_PREFETCH_DISTANCE);                                \
            __builtin_prefetch(start + 2 * MCXT_PREFETCH_DISTANCE + 2 * sizeof(lanes));            \
            const lanes *at = (const lanes *)start;                                                \
            counts -= ((at[0] == fill) + (at[1] == fill)) + ((at[2] == fill) + (at[3] == fill));   \
        }                                                                                          \
        for (; (size_t)(end - start) >= sizeof(lanes); start += sizeof(lanes))                     \
            counts -= *(const lanes *)start == fill;                                               \
        size_t count = 0;                                                                          \
        for (size_t lane = 0; lane < sizeof(lanes) / 4; lane++)                                    \
            count += (uint32_t)counts[lane];                                                       \
        for (; start < end; start += 8)                                                            \
            count += mcxt_load(start) == MCXT_REPEATED(MCXT_FREED_BYTE) ? 2 : 0;                   \
        return count;                                                                              \
    }

DEFINE_LANE_COUNTER(count_filled_lanes, 16)

#ifdef __x86_64__
__attribute__((target("avx2"))) DEFINE_LANE_COUNTER(count_filled_lanes_avx2, 32)
#define COUNT_FILLED_LANES                                                                         \
    (__builtin_cpu_supports("avx2") ? count_filled_lanes_avx2 : count_filled_lanes)
#else
#define COUNT_FILLED_LANES count_filled_lanes
#endif

    /* The part of a block that its slots cover. Opening no more keeps a near-empty block cheap. */
    static size_t carved_size(const mcxt_block *block) {
    return (size_t)(block->top - block->debug.first_slot) + MCXT_HEADER_SIZE;
}

/*
 * Any write to the fill lowers its count, so counting at the speed of memory stands in for a walk.
 * A record may hold the fill by chance, which is why a wrong count is only a reason to look.
 */
bool mcxt_clobbered_block_is_intact(const mcxt_block *block) {
    if (block->debug.first_slot == NULL)
        return true;
    const char *start = block->debug.first_slot - MCXT_HEADER_SIZE;
    size_t size = carved_size(block);
    mcxt_tool_open(start, size);
    size_t filled = 4 * COUNT_FILLED_LANES(start, block->top);
    mcxt_tool_hide(start, size);
    return filled == size - block->debug.slot_count * KEPT_BYTES ||
           mcxt_first_damaged_slot(block) == NULL;
}

MCXT_UNCHECKED_INLINE void fill_slot(const mcxt_block *block, const mcxt_record *record) {
    size_t size = clobbered_size(block, record);
    /* There is always a guard and a sentinel. */
    if (size < 16)
        __builtin_unreachable();
    mcxt_fill(record->slot + MCXT_GUARD_AT, size, MCXT_FREED_BYTE);
}

MCXT_UNCHECKED_INLINE bool clobber_slot(const mcxt_block *block, const mcxt_record *record) {
    if (MCXT_UNLIKELY(!mcxt_record_is_intact(block, record) || !mcxt_record_has_header(record)))
        return false;
    fill_slot(block, record);
    return true;
}

/*
 * Neighbours often have the same size. One whose record and tag repeat those of the slot just
 * verified needs no decoding. Returns the first slot that is not such a twin, or is damaged.
 */
MCXT_UNCHECKED_INLINE char *clobber_twins(const mcxt_block *block, const mcxt_record *model,
                                          size_t *count) {
    char *slot = model->slot + model->next;
    uint64_t meta = mcxt_load(model->slot + MCXT_META_AT);
    if (mcxt_load(slot + MCXT_META_AT) != meta)
        return slot;
    mcxt_tag tag = mcxt_tag_decode(model->slot, mcxt_load(model->slot - MCXT_HEADER_SIZE));
    const char *last_twin = block->debug.last_slot - model->next;
    for (; slot <= last_twin; slot += model->next, ++*count) {
        const char *header = slot - MCXT_HEADER_SIZE;
        mcxt_record twin = mcxt_plain_record(slot, model->size, model->next, MCXT_LIVE);
        __builtin_prefetch(slot + MCXT_PREFETCH_DISTANCE, 1);
        if (MCXT_UNLIKELY(mcxt_load(slot + MCXT_META_AT) != meta ||
                          (mcxt_load(header) ^ mcxt_header_mask(header, mcxt_tag_value(tag))) !=
                              tag ||
                          !mcxt_record_has_red_zones(&twin)))
            break;
        fill_slot(block, &twin);
    }
    return slot;
}

/* Returns NULL, or the damaged slot at which it stopped. */
MCXT_UNCHECKED static char *clobber_slots(mcxt_block *block) {
    size_t count = 0;
    char *slot = block->debug.first_slot;
    for (; slot != NULL; count++) {
        mcxt_record record;
        if (mcxt_record_read_plain(slot, MCXT_LIVE, &record) && MCXT_LIKELY(record.next != 0)) {
            if (!clobber_slot(block, &record))
                break;
            slot = clobber_twins(block, &record, &count);
        } else {
            record = mcxt_record_read(block, slot);
            if (!clobber_slot(block, &record))
                break;
            slot = mcxt_record_next(&record);
        }
    }
    block->debug.slot_count = count;
    return slot;
}

void mcxt_block_clobber(mcxt_block *block) {
    if (block->debug.first_slot == NULL)
        return;
    const char *start = block->debug.first_slot - MCXT_HEADER_SIZE;
    size_t size = carved_size(block);
    mcxt_tool_open(start, size);
    char *damaged = clobber_slots(block);
    mcxt_tool_hide(start, size);
    if (damaged != NULL) {
        /* The slots before it are gone. */
        block->debug.first_slot = damaged;
        mcxt_report_damage(block);
    }
}

void mcxt_hook_check_context(MemoryContext context) {
    MCXT_FOR_BLOCKS(block, context) { mcxt_block_verify(block); }
}

MCXT_UNCHECKED bool mcxt_hook_for_each_chunk(MemoryContext context, mcxt_chunk_visitor visit,
                                             void *arg) {
    MCXT_FOR_BLOCKS(block, context) {
        for (char *slot = block->debug.first_slot; slot != NULL;) {
            mcxt_tool_pause();
            mcxt_record record = mcxt_record_read(block, slot);
            uint64_t origin = mcxt_load(slot);
            mcxt_tool_resume();
            if (!mcxt_record_is_sane(block, &record))
                mcxt_report_damage(block);
            if (record.state == MCXT_LIVE)
                visit(arg, record.chunk, record.size, (const void *)(uintptr_t)origin);
            slot = mcxt_record_next(&record);
        }
    }
    return true;
}

#endif
