/* Saying which chunk an address belongs to, and what was done to it. */
#include <stdio.h>

#include "mcxt/debug/verify.h"
#include "mcxt/errors/errors.h"
#include "mcxt/os/code.h"
#include "mcxt/source/address_map.h"

#if MCXT_CHECKING

void mcxt_debug_print(const char *format, ...) {
    char line[2 * MCXT_CODE_NAME_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    mcxt_tool_print(line);
}

bool mcxt_print_origin(const void *origin) {
    mcxt_code_place place = {0};
    if (origin != NULL)
        mcxt_os_find_call((uintptr_t)origin, &place);
    if (place.file[0] == '\0')
        return false;
    mcxt_debug_print("mcxt: to see where it was allocated: %s %s 0x%zx", MCXT_CODE_COMMAND,
                     place.file, (size_t)place.offset);
    return true;
}

static void print_stacks(const void *finding) {
    const mcxt_finding *found = finding;
    if (found->chunk == NULL)
        return;
    bool names_a_site = mcxt_tool_explain(found->chunk, found->note, found->reset_event) ||
                        mcxt_print_origin(found->origin);
    if (names_a_site && found->is_reused)
        mcxt_tool_print("mcxt: this memory may have held earlier chunks. If the pointer is stale, "
                        "it may be to one of those, which was allocated and freed elsewhere");
}

static void find_path(const mcxt_block *block, mcxt_finding *finding) {
    finding->has_path = true;
    if (block->debug.is_released)
        finding->path = block->debug.path;
    else
        mcxt_path_write(&finding->path, block->context);
}

static void find_record(const mcxt_block *block, const mcxt_record *record, mcxt_finding *finding) {
    finding->chunk = record->chunk;
    finding->size = record->size;
    finding->note = MCXT_HAS_TOOL ? mcxt_peek(record->chunk - MCXT_NOTE_BACK) : 0;
    finding->print_stacks = print_stacks;
    finding->is_reused = block->debug.is_reused;
    if (record->state != MCXT_FREED)
        finding->origin = (const void *)(uintptr_t)mcxt_peek(record->chunk - MCXT_RECORD_SIZE);
    if (record->state == MCXT_PASSED) {
        finding->what = MCXT_FOUND_RESET;
        finding->reset_event = finding->note >> 32;
        finding->note &= UINT32_MAX;
    } else if (record->state == MCXT_FREED && record->is_nofree) {
        finding->what = MCXT_FOUND_REWOUND;
    } else if (record->state == MCXT_FREED || block->debug.fate == MCXT_BY_FREE) {
        finding->what = MCXT_FOUND_FREED;
    } else if (block->debug.is_released) {
        finding->what = block->debug.fate == MCXT_BY_DELETE ? MCXT_FOUND_DELETED : MCXT_FOUND_RESET;
        finding->reset_event = block->debug.reset_event;
    } else if (!record->is_nofree) {
        finding->what = MCXT_FOUND_INTERIOR;
    } else {
        finding->what = block->context->methods->can_free ? MCXT_FOUND_NOFREE : MCXT_FOUND_BUMP;
    }
}

void mcxt_identify_in_block(const mcxt_block *block, const char *address, mcxt_finding *finding) {
    *finding = (mcxt_finding){.what = MCXT_FOUND_RESET};
    find_path(block, finding);
    MCXT_FOR_RECORDED_CHUNKS(chunk, block, mcxt_first_start(block)) {
        mcxt_record record = mcxt_record_of(block, chunk);
        if (!mcxt_record_is_sane(block, &record))
            continue;
        if (address < mcxt_record_slot(&record) - (record.is_nofree ? 0 : MCXT_HEADER_SIZE))
            break;
        /* An access just past the sentinel is most likely this chunk's too. */
        if (address < chunk + mcxt_record_extent(&record) + ALIGNOF_BUFFER)
            find_record(block, &record, finding);
        /* A dead chunk's record may outlive its header, whose place this chunk has taken. */
        if (record.state == MCXT_LIVE && mcxt_within(address, chunk, mcxt_max(record.size, 1)))
            break;
    }
}

/* NULL for a live chunk. */
static const char *fate_of(const mcxt_finding *finding) {
    switch (finding->what) {
    case MCXT_FOUND_FREED:
        return "freed by pfree or repalloc";
    case MCXT_FOUND_RESET:
        return "freed by a reset of its context";
    case MCXT_FOUND_REWOUND:
        return "freed by a rewind of its context";
    case MCXT_FOUND_DELETED:
        return "freed by the deletion of its context";
    default:
        return NULL;
    }
}

static bool has_live_chunk_at(mcxt_block *block, void *arg) {
    mcxt_tool_chunk *chunk = arg;
    if (block->context == NULL || chunk->start < block->start)
        return false;
    mcxt_finding finding;
    mcxt_identify_in_block(block, chunk->start, &finding);
    if (fate_of(&finding) != NULL || !mcxt_within(chunk->start, finding.chunk, finding.size))
        return false;
    *chunk = (mcxt_tool_chunk){block->context, finding.chunk, finding.size};
    return true;
}

bool mcxt_find_live_chunk(const void *address, mcxt_tool_chunk *chunk) {
    chunk->start = address;
    return mcxt_block_search(address, has_live_chunk_at, chunk) != NULL;
}

bool mcxt_describe_address(const void *address) {
    const mcxt_block *block = mcxt_block_search(address, NULL, NULL);
    mcxt_finding finding;
    if (block != NULL && block->context != NULL)
        mcxt_identify_in_block(block, address, &finding);
    else if (!mcxt_tool_identify(address, &finding))
        return false;
    char place[MCXT_PATH_SIZE + 64] = "in space that holds no chunk";
    const char *fate = fate_of(&finding);
    if (finding.chunk != NULL)
        (void)snprintf(place, sizeof place, "at offset %td of chunk %p of %zu bytes, which %s %s",
                       (const char *)address - finding.chunk, (const void *)finding.chunk,
                       finding.size, fate != NULL ? "was" : "is", fate != NULL ? fate : "live");
    mcxt_debug_print("mcxt: %p is in memory context \"%s\", %s", address,
                     mcxt_path_text(&finding.path), place);
    print_stacks(&finding);
    return true;
}

static unsigned char peek_byte(const char *address) {
    size_t into_word = (uintptr_t)address % 8;
    uint64_t word = mcxt_peek(address - into_word);
    return ((unsigned char *)&word)[into_word];
}

/* The first byte in the range that is not the one expected, or NULL. */
static const char *first_change(const char *start, const char *end, unsigned char expected) {
    for (const char *at = start; at < end; at++) {
        if (peek_byte(at) != expected)
            return at;
    }
    return NULL;
}

/* The first whole sentinel after a chunk's start and before any other chunk's guard, or NULL. */
static const char *find_sentinel(const mcxt_block *block, const char *chunk) {
    size_t run = 0;
    for (const char *at = chunk; at < mcxt_block_end(block); at++) {
        run = peek_byte(at) == MCXT_SENTINEL_BYTE ? run + 1 : 0;
        if (run == MCXT_SENTINEL_SIZE)
            return at + 1 - run;
        if ((uintptr_t)at % 8 == 0 && mcxt_peek(at) == MCXT_REPEATED(MCXT_GUARD_BYTE))
            break;
    }
    return NULL;
}

static MCXT_NORETURN void report_write(const mcxt_finding *finding, const char *bug,
                                       const char *detail) {
    char report[4 * MCXT_PATH_SIZE];
    (void)snprintf(report, sizeof report, "detected write %s in %s %p: context \"%s\", %s", bug,
                   mcxt_path_name(&finding->path), (const void *)finding->chunk,
                   mcxt_path_text(&finding->path), detail);
    mcxt_bug sort = fate_of(finding) != NULL ? MCXT_BUG_USE_AFTER_FREE : MCXT_BUG_OVERFLOW;
    mcxt_fatal_report(&(mcxt_report){.bug = sort,
                                     .address = finding->chunk,
                                     .message = report,
                                     .explain = print_stacks,
                                     .subject = finding});
}

/*
 * With its record gone, a live chunk's sentinel still shows its size, and its guard the direction.
 */
static MCXT_NORETURN void report_lost_record(const mcxt_block *block, const char *chunk,
                                             const char *first, mcxt_finding *finding) {
    finding->chunk = chunk;
    bool is_live = !block->debug.is_released && chunk > block->start;
    const char *sentinel = is_live ? find_sentinel(block, chunk) : NULL;
    char size[32] = "unknown size";
    if (sentinel != NULL)
        (void)snprintf(size, sizeof size, "%td bytes", sentinel - chunk);
    const char *last = first + 7;
    for (const char *at = chunk - 8; at < chunk; at++) {
        if (peek_byte(at) != MCXT_GUARD_BYTE)
            last = at;
    }
    char detail[MCXT_PATH_SIZE];
    (void)snprintf(detail, sizeof detail, "chunk of %s, within offsets %td to %td, over its header",
                   size, first - chunk, last - chunk);
    report_write(finding, "before chunk start", detail);
}

/*
 * How far down the damage to a record may reach: over the kind's header too, unless that is good.
 */
static const char *lowest_suspect(const mcxt_block *block, const char *chunk) {
    const char *slot = chunk - MCXT_RECORD_SIZE;
    bool may_reach_header = mcxt_may_have_header(slot, block) &&
                            !mcxt_value_is_valid(mcxt_header_read(slot, block->stamp));
    return may_reach_header ? slot - MCXT_HEADER_SIZE : chunk - MCXT_META_BACK;
}

/* The lowest damage is reported, since a long overrun also spoils the chunks after its own. */
void mcxt_report_damage(const mcxt_block *block, char *suspect) {
    char *chunk = mcxt_first_damaged_chunk(block);
    chunk = chunk != NULL ? chunk : suspect;
    mcxt_finding finding = {0};
    find_path(block, &finding);
    mcxt_record record = mcxt_record_of(block, chunk);
    if (!mcxt_record_is_sane(block, &record))
        report_lost_record(block, chunk, lowest_suspect(block, chunk), &finding);

    find_record(block, &record, &finding);
    const char *end = chunk + mcxt_record_extent(&record);
    bool is_filled = block->debug.is_released || record.state != MCXT_LIVE;
    bool is_gone = block->debug.is_released || record.state == MCXT_PASSED;
    const char *bug = is_gone ? "to freed chunk" : "before chunk start";
    const char *hit = first_change(chunk - 8, chunk, MCXT_GUARD_BYTE);
    if (hit == NULL) {
        bug = is_filled ? "to freed chunk" : "past chunk end";
        hit = is_filled ? first_change(chunk, end, MCXT_FREED_BYTE)
                        : first_change(chunk + record.size, end, MCXT_SENTINEL_BYTE);
    }
    /* That leaves the kind's own header. */
    if (hit == NULL)
        report_lost_record(block, chunk, mcxt_record_slot(&record) - MCXT_HEADER_SIZE, &finding);

    const char *fate = fate_of(&finding);
    char detail[MCXT_PATH_SIZE];
    (void)snprintf(detail, sizeof detail, "chunk of %zu bytes, offset %td%s%s", record.size,
                   hit - chunk, fate != NULL ? "; it was " : "", fate != NULL ? fate : "");
    report_write(&finding, bug, detail);
}

#endif
