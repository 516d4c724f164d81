/* Saying which chunk an address belongs to, and what was done to it. */
#include <errno.h>
#include <link.h>
#include <stdio.h>

#include "mcxt/debug/verify.h"
#include "mcxt/errors/errors.h"

#if MCXT_CHECKING

MCXT_UNCHECKED static mcxt_record read_record(const mcxt_block *block, char *slot) {
    mcxt_tool_pause();
    mcxt_record record = mcxt_record_read(block, slot);
    mcxt_tool_resume();
    return record;
}

static void find_path(const mcxt_block *block, mcxt_finding *finding) {
    finding->has_path = true;
    if (mcxt_block_is_live(block))
        mcxt_path_write(&finding->path, block->context);
    else
        finding->path = block->debug.path;
}

static void find_record(const mcxt_block *block, const mcxt_record *record, mcxt_finding *finding) {
    finding->chunk = record->chunk;
    finding->size = record->size;
    finding->note = MCXT_HAS_TOOL ? mcxt_peek(record->slot + MCXT_NOTE_AT) : 0;
    if (record->state == MCXT_LIVE)
        finding->origin = (const void *)(uintptr_t)mcxt_peek(record->slot);
    if (record->state == MCXT_FREED || block->debug.fate == MCXT_BY_FREE) {
        finding->what = MCXT_FOUND_FREED;
    } else if (!mcxt_block_is_live(block)) {
        finding->what = block->debug.fate == MCXT_BY_DELETE ? MCXT_FOUND_DELETED : MCXT_FOUND_RESET;
        finding->reset_event = block->debug.reset_event;
    } else if (mcxt_tag_type(mcxt_tag_of(record->slot)) != MCXT_CHUNK_BOGUS_FREE) {
        finding->what = MCXT_FOUND_INTERIOR;
    } else {
        bool in_bump = block->context->methods->kind == MCXT_KIND_BUMP;
        finding->what = in_bump ? MCXT_FOUND_BUMP : MCXT_FOUND_NOFREE;
    }
}

void mcxt_identify_in_block(const mcxt_block *block, const char *address, mcxt_finding *finding) {
    *finding = (mcxt_finding){.what = MCXT_FOUND_RESET};
    find_path(block, finding);
    for (char *slot = block->debug.first_slot;
         slot != NULL && slot - MCXT_HEADER_SIZE <= address;) {
        mcxt_record record = read_record(block, slot);
        if (!mcxt_record_is_sane(block, &record))
            break;
        /* Well past the last slot lies space that was carved before a reset, if ever. */
        char *reach = record.chunk + mcxt_record_extent(&record) + ALIGNOF_BUFFER;
        if (address < mcxt_record_end(&record, reach))
            find_record(block, &record, finding);
        slot = mcxt_record_next(&record);
    }
}

/* NULL for a live chunk. */
static const char *fate_of(const mcxt_finding *finding) {
    switch (finding->what) {
    case MCXT_FOUND_FREED:
        return "freed by pfree or repalloc";
    case MCXT_FOUND_RESET:
        return "freed by a reset of its context";
    case MCXT_FOUND_DELETED:
        return "freed by the deletion of its context";
    default:
        return NULL;
    }
}

void mcxt_describe_address(const mcxt_block *block, const char *address) {
    mcxt_finding finding;
    mcxt_identify_in_block(block, address, &finding);
    (void)fprintf(stderr, "mcxt: %p is in memory context \"%s\", ", (const void *)address,
                  mcxt_path_text(&finding.path));
    if (finding.chunk == NULL) {
        (void)fprintf(stderr, "in space that holds no chunk\n");
        return;
    }
    const char *fate = fate_of(&finding);
    (void)fprintf(stderr, "at offset %td of chunk %p of %zu bytes, which %s %s\n",
                  address - finding.chunk, (const void *)finding.chunk, finding.size,
                  fate != NULL ? "was" : "is", fate != NULL ? fate : "live");
    mcxt_hook_explain(&finding);
}

/* A callback of dl_iterate_phdr. It prints the call's place in the form that addr2line takes. */
static int print_origin_if_within(struct dl_phdr_info *module, size_t size, void *return_address) {
    (void)size;
    uintptr_t offset = (uintptr_t)return_address - 1 - (uintptr_t)module->dlpi_addr;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        if (module->dlpi_phdr[i].p_type != PT_LOAD ||
            offset - module->dlpi_phdr[i].p_vaddr >= module->dlpi_phdr[i].p_memsz)
            continue;
        bool is_program = module->dlpi_name == NULL || module->dlpi_name[0] == '\0';
        (void)fprintf(stderr, "mcxt: to see where it was allocated: addr2line -fipe %s 0x%zx\n",
                      is_program ? program_invocation_name : module->dlpi_name, (size_t)offset);
        return 1;
    }
    return 0;
}

void mcxt_hook_explain(const void *finding) {
    const mcxt_finding *found = finding;
    if (found->chunk == NULL || mcxt_tool_explain(found->chunk, found->note, found->reset_event))
        return;
    if (found->origin != NULL)
        dl_iterate_phdr(print_origin_if_within, (void *)found->origin);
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

/* The first whole sentinel after a chunk's start and before any other slot's guard, or NULL. */
static const char *find_sentinel(const mcxt_block *block, const char *chunk) {
    size_t run = 0;
    for (const char *at = chunk; at < mcxt_block_top(block); at++) {
        run = peek_byte(at) == MCXT_SENTINEL_BYTE ? run + 1 : 0;
        if (run == MCXT_RED_ZONE_AFTER)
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
    mcxt_fatal_begin(report);
    mcxt_hook_explain(finding);
    mcxt_fatal_end();
}

/* With its record gone, a live chunk's sentinel still shows its size, and its guard the direction.
 */
static MCXT_NORETURN void report_lost_record(const mcxt_block *block, const char *slot,
                                             mcxt_finding *finding) {
    const char *chunk = finding->chunk = slot + MCXT_RED_ZONE_BEFORE;
    bool is_live = mcxt_block_is_live(block);
    const char *sentinel = is_live ? find_sentinel(block, chunk) : NULL;
    char size[32] = "unknown size";
    if (sentinel != NULL)
        (void)snprintf(size, sizeof size, "%td bytes", sentinel - chunk);
    const char *first = slot + (mcxt_tag_has_magic(mcxt_tag_of(slot)) ? MCXT_META_AT : -8);
    const char *last = first + 7;
    for (const char *at = chunk - 8; at < chunk; at++) {
        if (peek_byte(at) != (is_live ? MCXT_GUARD_BYTE : MCXT_FREED_BYTE))
            last = at;
    }
    char detail[MCXT_PATH_SIZE];
    (void)snprintf(detail, sizeof detail, "chunk of %s, within offsets %td to %td, over its header",
                   size, first - chunk, last - chunk);
    report_write(finding, "before chunk start", detail);
}

/* The lowest damage is reported, since a long overrun also spoils the slots after its own. */
void mcxt_report_damage(const mcxt_block *block) {
    char *slot = mcxt_first_damaged_slot(block);
    if (slot == NULL)
        mcxt_fatal("detected corruption in block %p: its chain of chunks is broken",
                   (const void *)block);
    mcxt_finding finding = {0};
    find_path(block, &finding);
    mcxt_record record = read_record(block, slot);
    if (!mcxt_record_is_sane(block, &record))
        report_lost_record(block, slot, &finding);

    find_record(block, &record, &finding);
    const char *chunk = record.chunk;
    const char *end = chunk + mcxt_record_extent(&record);
    const char *bug = "to freed chunk";
    const char *hit;
    if (!mcxt_block_is_live(block)) {
        hit = first_change(slot + MCXT_GUARD_AT, mcxt_record_end(&record, block->top),
                           MCXT_FREED_BYTE);
    } else if ((hit = first_change(chunk - 8, chunk, MCXT_GUARD_BYTE)) != NULL) {
        bug = "before chunk start";
    } else if (record.state == MCXT_LIVE) {
        bug = "past chunk end";
        hit = first_change(chunk + record.size, end, MCXT_SENTINEL_BYTE);
    } else {
        hit = first_change(chunk, end, MCXT_FREED_BYTE);
    }
    if (hit == NULL)
        report_lost_record(block, slot, &finding);

    const char *fate = fate_of(&finding);
    char detail[MCXT_PATH_SIZE];
    (void)snprintf(detail, sizeof detail, "chunk of %zu bytes, offset %td%s%s", record.size,
                   hit - chunk, fate != NULL ? "; it was " : "", fate != NULL ? fate : "");
    report_write(&finding, bug, detail);
}

#endif
