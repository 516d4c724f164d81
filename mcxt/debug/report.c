/* Saying which chunk an address belongs to, and what was done to it. */
#include <stdio.h>

#include "mcxt/debug/verify.h"
#include "mcxt/errors/errors.h"

#if MCXT_CHECKING

static bool block_is_live(const mcxt_block *block) { return mcxt_tag_has_magic(block->stamp); }

static void find_path(const mcxt_block *block, mcxt_finding *finding) {
    finding->has_path = true;
    if (block_is_live(block))
        mcxt_path_write(&finding->path, block->context);
    else
        finding->path = block->debug.path;
}

static void find_record(const mcxt_block *block, const mcxt_record *record, mcxt_finding *finding) {
    finding->chunk = record->chunk;
    finding->size = record->size;
    finding->note = mcxt_record_note(record->slot);
    if (record->state == MCXT_FREED) {
        finding->what = MCXT_FOUND_FREED;
    } else if (record->state == MCXT_RESET) {
        finding->what = block->debug.by_delete ? MCXT_FOUND_DELETED : MCXT_FOUND_RESET;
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
        mcxt_record record = mcxt_record_read(block, slot);
        if (!mcxt_record_is_sane(block, &record))
            break;
        slot = mcxt_record_next(&record);
        /* Well past the last slot lies space that was carved before a reset, if ever. */
        if (slot == NULL ? address < record.chunk + mcxt_record_extent(&record) + ALIGNOF_BUFFER
                         : address < slot - MCXT_HEADER_SIZE)
            find_record(block, &record, finding);
    }
}

static const char *fate_of(const mcxt_finding *finding) {
    switch (finding->what) {
    case MCXT_FOUND_FREED:
        return "freed by pfree or repalloc";
    case MCXT_FOUND_RESET:
        return "freed by a reset of its context";
    case MCXT_FOUND_DELETED:
        return "freed by the deletion of its context";
    default:
        return "live";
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
    (void)fprintf(stderr, "at offset %td of chunk %p of %zu bytes, which is %s\n",
                  address - finding.chunk, (const void *)finding.chunk, finding.size,
                  fate_of(&finding));
    mcxt_hook_explain(&finding);
}

void mcxt_hook_explain(const void *finding) {
    const mcxt_finding *found = finding;
    if (found->chunk != NULL)
        mcxt_tool_explain(found->chunk, found->note, found->reset_event);
}

/* The first byte in the range that is not the one expected, or NULL. The range ends a word. */
static const char *first_change(const char *start, const char *end, unsigned char expected) {
    for (const char *at = start; at < end; at++) {
        size_t into_word = (uintptr_t)at % 8;
        uint64_t word = mcxt_peek(at - into_word);
        if (((unsigned char *)&word)[into_word] != expected)
            return at;
    }
    return NULL;
}

static MCXT_NORETURN void report_slot(const mcxt_block *block, const mcxt_record *record) {
    mcxt_finding finding = {0};
    find_path(block, &finding);
    const char *name = mcxt_path_name(&finding.path);
    const char *path = mcxt_path_text(&finding.path);
    if (!mcxt_record_is_sane(block, record))
        mcxt_fatal("detected write before chunk start in %s %p: context \"%s\", the chunk's header "
                   "is corrupt, so its size and the offset are unknown",
                   name, (void *)(record->slot + MCXT_RED_ZONE_BEFORE), path);

    find_record(block, record, &finding);
    const char *chunk = record->chunk;
    const char *end = chunk + mcxt_record_extent(record);
    const char *bug = "write before chunk start";
    const char *hit = first_change(chunk - 8, chunk, MCXT_GUARD_BYTE);
    if (hit == NULL && record->state == MCXT_LIVE) {
        bug = "write past chunk end";
        hit = first_change(chunk + record->size, end, MCXT_SENTINEL_BYTE);
    } else if (hit == NULL) {
        bug = "write to freed chunk";
        hit = first_change(chunk, end, MCXT_FREED_BYTE);
    }

    char origin[64] = "";
    if (record->state == MCXT_LIVE)
        (void)snprintf(origin, sizeof origin, ", allocated by the code before %p",
                       (void *)(uintptr_t)mcxt_peek(record->slot));
    char report[4 * MCXT_PATH_SIZE];
    (void)snprintf(report, sizeof report,
                   "detected %s in %s %p: context \"%s\", chunk of %zu bytes, offset %td; %s%s%s",
                   bug, name, (const void *)chunk, path, record->size, hit - chunk,
                   record->state == MCXT_LIVE ? "" : "use after free: ", fate_of(&finding), origin);
    mcxt_fatal_begin(report);
    mcxt_tool_explain(hit, finding.note, finding.reset_event);
    mcxt_fatal_end();
}

/* The lowest damage is reported, since a long overrun also spoils the slots after its own. */
void mcxt_report_damage(const mcxt_block *block) {
    for (char *slot = block->debug.first_slot; slot != NULL;) {
        mcxt_record record = mcxt_record_read(block, slot);
        if (!mcxt_record_is_intact(block, &record, false))
            report_slot(block, &record);
        slot = mcxt_record_next(&record);
    }
    mcxt_fatal("detected corruption in block %p: its chain of chunks is broken",
               (const void *)block);
}

#endif
