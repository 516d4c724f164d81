/*
 * The operation that writes where a program must not. The library's report is fatal, so the probes
 * turn it into an error; the damage is then repaired, or its context abandoned.
 */
#include "fuzz/harness/reports.h"
#include "fuzz/harness/run.h"
#include "mcxt/debug/verify.h"
#include "mcxt/kinds/free_space.h"
#include "mcxt/source/address_map.h"

/* The calls that can find damage. */
typedef enum Detector {
    BY_CHECK,
    BY_RESET,
    BY_DELETE,
    BY_PARENTS_CHECK,
    BY_ALLOCATING,
    BY_FREEING_IT,
    BY_FREEING_NEXT,
    BY_EXPIRY,
    BY_EVICTION
} Detector;

static void call_detector(unsigned form) {
    switch (form) {
    case BY_CHECK:
        CALL(MemoryContextCheck(contexts[arg.context]));
        break;
    case BY_EVICTION:
    case BY_RESET:
        CALL(MemoryContextReset(contexts[arg.context]));
        break;
    case BY_DELETE:
        CALL(MemoryContextDelete(contexts[arg.context]));
        break;
    case BY_PARENTS_CHECK:
        CALL(MemoryContextCheck(contexts[SPARE_CONTEXT]));
        break;
    case BY_FREEING_IT:
        CALL(pfree(chunks[arg.chunk]));
        break;
    case BY_ALLOCATING:
        if (arg.alignment == 16)
            CALL(result = MemoryContextMalloc(contexts[arg.context], arg.size));
        else
            CALL(result = MemoryContextAlloc(contexts[arg.context], arg.size));
        break;
    default:
        CALL(pfree(chunks[SPARE_CHUNK + 2]));
    }
}

/* A large chunk has none, and one of its own block's bytes would be its space. */
static bool has_header(const ModelChunk *chunk) {
    const mcxt_block *block = mcxt_block_search((void *)chunk->address, NULL, NULL);
    return chunk->freeable && !block->is_large;
}

/* Writes just outside a live chunk, among whatever else the input has built. */
static void overrun(const Operation *op) {
    size_t slot = model_pick_chunk(op->subject);
    if (slot == CHUNK_SLOTS || model.chunks[slot].size > LARGEST_TOUCHED ||
        is_in_abandoned_context(model.chunks[slot].address) ||
        is_guarded(model.chunks[slot].address))
        return;
    const ModelChunk *chunk = &model.chunks[slot];
    bool past = debug_variant() && op->form / 16 % 2 == 0;
    /* Release has no red zones, but its header is checked in full. */
    int offset = past              ? (int)(chunk->size + op->size % 8)
                 : debug_variant() ? -1 - (int)(op->size % 8)
                                   : -8 + (int)(op->size % 3);
    if (!debug_variant() && !has_header(chunk))
        return;
    /* A jump out of the report would leave the lock of Concurrent contexts held. */
    if (debug_variant() && run.has_concurrent)
        return;
    arg = (Arguments){.chunk = slot, .context = chunk->context, .offset = offset};
    arg.flags = 1 + op->extra % 255;
    STEP(flip(chunks[arg.chunk], arg.offset, arg.flags));
    if (debug_variant() && (!chunk->freeable || op->flags >= 128))
        attempt(call_detector, BY_CHECK);
    else
        use_pointer(op, slot, 0);
    arg.offset = offset;
    if (!debug_variant())
        expect_error(MCXT_ERROR_INVALID_POINTER);
    else if (past)
        EXPECT(raised == FATAL_ERROR && said("write past chunk end"));
    else
        EXPECT(raised == FATAL_ERROR && said("write before chunk start"));
    char place[64];
    snprintf(place, sizeof place, "chunk of %zu bytes, offset %d", chunk->size, offset);
    REQUIRE(!debug_variant() || said(place));
    STEP(flip(chunks[arg.chunk], arg.offset, arg.flags));
}

/* A wreck is a context of three chunks, in a buffer of its own so that it can be abandoned. */
typedef struct Wreck {
    enum { RELEASE = 1, CHECKING, BOTH } layouts;
    enum { SET = 1, GENERATION = 2, SLAB = 4, BUMP = 8, LISTED = 5, FREEABLE = 7, ANY = 15 } kinds;
    /* What is done first. The second chunk is the one that is freed, and then damaged. */
    enum { AS_IS, LONG, ALIGNED, SHRUNK, FREED, TWO_FREED, MERGED, REUSABLE, RESET, DELETED } state;
    enum { UNHARMED, START, INSIDE, END, BLOCK, KIND_PART, CONTEXT } base;
    int offset;
    int bits; /* 0 for any */
    unsigned detectors;
    const char *report;
} Wreck;

#define BY(name) (1U << BY_##name)
#define SWEEPS (BY(CHECK) | BY(RESET) | BY(DELETE))
#define IN_CONTEXT(field) CONTEXT, (int)offsetof(MemoryContextData, field)
#define IN_BLOCK(field) BLOCK, (int)offsetof(mcxt_block, field)
#define IN_SPACE(field) KIND_PART, (int)offsetof(mcxt_block_space, field)

/* The order and number of these are part of the format. */
static const Wreck wrecks[] = {
    {CHECKING, ANY, AS_IS, END, 0, 0, SWEEPS | BY(FREEING_IT), "write past chunk end"},
    {CHECKING, ANY, AS_IS, START, -1, 0, SWEEPS, "write before chunk start"},
    /* The record before the guard: size, state, slack and next; then the header. */
    {CHECKING, ANY, AS_IS, START, -14, 0x10, SWEEPS, "header"},
    {CHECKING, ANY, AS_IS, START, -13, 0x10, SWEEPS, "header"},
    {CHECKING, ANY, AS_IS, START, -11, 0x08, SWEEPS, "detected write"},
    {CHECKING, ANY, AS_IS, START, -9, 0x40, SWEEPS, "header"},
    {CHECKING, ANY, AS_IS, START, -32, 0, SWEEPS, "header"},
    {CHECKING, FREEABLE, FREED, INSIDE, 0, 0, SWEEPS | BY(EXPIRY), "write to freed chunk"},
    {CHECKING, FREEABLE, FREED, START, -17, 0x80, BY(EXPIRY), "corrupt freelist link"},
    {CHECKING, FREEABLE, FREED, START, -32, 0, BY(EXPIRY), "header"},
    {CHECKING, FREEABLE, FREED, START, -28, 1, BY(EXPIRY), "header"},
    {CHECKING, LISTED, REUSABLE, START, -24, 0, BY(CHECK) | BY(ALLOCATING), "write to freed chunk"},
    {CHECKING, ANY, RESET, INSIDE, 0, 0, SWEEPS | BY(EVICTION), "freed by a reset"},
    {CHECKING, ANY, DELETED, INSIDE, 0, 0, BY(PARENTS_CHECK), "freed by the deletion"},
    /* Release checks only what it is about to rely on. */
    {RELEASE, GENERATION, LONG, START, -8, 1, BY(FREEING_IT), "invalid pointer"},
    {RELEASE, GENERATION, LONG, START, -7, 4, BY(FREEING_IT), "invalid pointer"},
    {RELEASE, GENERATION, LONG, START, -4, 0, BY(FREEING_IT), "invalid pointer"},
    {RELEASE, FREEABLE, ALIGNED, START, -8, 1, BY(FREEING_IT), "invalid pointer"},
    {RELEASE, FREEABLE, ALIGNED, START, -8, 8, BY(FREEING_IT), "invalid pointer"},
    {RELEASE, FREEABLE, ALIGNED, START, -4, 0, BY(FREEING_IT), "invalid pointer"},
    {RELEASE, FREEABLE, ALIGNED, START, -1, 0x80, BY(FREEING_IT), "invalid pointer"},
    {RELEASE, LISTED, FREED, INSIDE, 0, 0, BY(CHECK) | BY(ALLOCATING), "write to freed chunk"},
    {RELEASE, LISTED, TWO_FREED, INSIDE, 0, 0, BY(CHECK) | BY(ALLOCATING), "write to freed chunk"},
    {RELEASE, SLAB, FREED, INSIDE, 0, 0, BY(FREEING_NEXT), "write to freed chunk"},
    {RELEASE, SLAB, FREED, START, 7, 0, BY(FREEING_NEXT), "write to freed chunk"},
    {RELEASE, LISTED, FREED, START, -8, 0, BY(CHECK), "corrupt header"},
    {RELEASE, LISTED, FREED, START, -5, 4, BY(CHECK), "corrupt header"},
    {RELEASE, LISTED, FREED, START, -4, 1, BY(CHECK), "corrupt header"},
    /* Wild writes into the library's structures, of kinds that its audit survives to see. */
    {BOTH, ANY, AS_IS, IN_BLOCK(context), 0x10, BY(CHECK), "block's header"},
    {BOTH, ANY, AS_IS, IN_BLOCK(previous), 0, BY(CHECK), "block's header"},
    {BOTH, ANY, AS_IS, IN_BLOCK(seal), 0, BY(CHECK), "block's header"},
    {BOTH, ANY, AS_IS, IN_BLOCK(start) + 5, 0, BY(CHECK), "block's header"},
    {BOTH, ANY, AS_IS, IN_CONTEXT(fast.cursor) + 6, 0, BY(CHECK), "block's header"},
    {BOTH, ANY, AS_IS, IN_CONTEXT(held_bytes), 0, BY(CHECK), "do not add up"},
    {BOTH, ANY, AS_IS, IN_CONTEXT(exempt_bytes), 0, BY(PARENTS_CHECK), "does not add up"},
    {BOTH, ANY, AS_IS, IN_CONTEXT(magic), 0, BY(PARENTS_CHECK), "child's links"},
    {BOTH, ANY, AS_IS, IN_CONTEXT(magic), 0, BY(CHECK), "never was a context"},
    {BOTH, ANY, AS_IS, IN_CONTEXT(parent), 0, BY(PARENTS_CHECK), "child's links"},
    {BOTH, ANY, AS_IS, IN_CONTEXT(previous_sibling), 0, BY(PARENTS_CHECK), "child's links"},
    {BOTH, ANY, AS_IS, IN_CONTEXT(accountant), 1, BY(PARENTS_CHECK), "child's links"},
    {BOTH, GENERATION, AS_IS, IN_BLOCK(freed_bytes) + 3, 0, BY(CHECK), "more bytes freed"},
    /* A Slab's own header: the previous block, and the count of free chunks. */
    {RELEASE, SLAB, TWO_FREED, KIND_PART, 8, 0, BY(CHECK), "wrong list"},
    {RELEASE, SLAB, TWO_FREED, KIND_PART, 24, 0, BY(CHECK), "corruption"},
    {BOTH, ANY, DELETED, UNHARMED, 0, 0, SWEEPS | BY(ALLOCATING), "use of deleted memory context"},
    {BOTH, ANY, AS_IS, IN_BLOCK(start) + 5, 0x40, BY(CHECK), "block's header"},
    {BOTH, ANY, AS_IS, IN_CONTEXT(fast.cursor) + 5, 0x40, BY(CHECK), "block's header"},
    {RELEASE, GENERATION, LONG, START, -2, 0x40, BY(FREEING_IT), "invalid pointer"},
    {CHECKING, FREEABLE, FREED, START, -14, 0x10, SWEEPS, "header"},
    {CHECKING, ANY, RESET, START, -1, 0, SWEEPS, "freed by a reset"},
    {CHECKING, ANY, AS_IS, START, -10, 0x01, SWEEPS, "header"},
};

/* The table of op_more_damage, likewise. */
static const Wreck more_wrecks[] = {
    {RELEASE, SET, MERGED, IN_SPACE(bits), 0, BY(CHECK), "count of free bytes"},
    {RELEASE, SET, MERGED, IN_BLOCK(freed_bytes), 0, BY(CHECK), "count of free bytes"},
    {RELEASE, SET, FREED, IN_CONTEXT(fast.list_room), 0, BY(CHECK), "do not add up"},
    {CHECKING, SET | GENERATION, SHRUNK, END, 40, 0, SWEEPS | BY(FREEING_IT),
     "write past chunk end"},
    {CHECKING, FREEABLE, FREED, START, -13, 0x10, SWEEPS, "detected write"},
};

/* The place of one of the bits that are set. */
static unsigned choose_bit(unsigned bits, unsigned operand) {
    for (unsigned skipped = operand % (unsigned)__builtin_popcount(bits); skipped > 0; skipped--)
        bits &= bits - 1;
    return (unsigned)__builtin_ctz(bits);
}

static void build_wreck(const Operation *op, const Wreck *wreck) {
    arg = (Arguments){.context = SPARE_CHILD, .choice = (int)choose_bit(wreck->kinds, op->flags)};
    arg.size = wreck->state == LONG ? 1025 + op->size % 1000 : 1 + op->size % 1000;
    arg.old_size = arg.choice == MCXT_KIND_SLAB ? arg.size : 0;
    bool can_vary = arg.choice == MCXT_KIND_ALLOCSET && !debug_variant();
    arg.alignment = wreck->state == ALIGNED ? 64 : can_vary && op->flags & 4 ? 16 : 8;
    arg.max_size = wreck->state == MERGED ? 131072 : 32768;
    arg.value = wreck->state == REUSABLE ? 0 : 1 << 20;
    STEP(MemoryContextSetQuarantine(arg.value));
    STEP(contexts[SPARE_CONTEXT] = MemoryContextCreateExtended(
             NULL, "wreck",
             &(MemoryContextOptions){.init_block_size = 1024,
                                     .buffer = source_lend_buffer(arg.max_size, 0),
                                     .buffer_size = arg.max_size}));
    STEP(MemoryContextTrackPeak(contexts[SPARE_CONTEXT]));
    STEP(contexts[SPARE_CHILD] = MemoryContextCreateExtended(
             contexts[SPARE_CONTEXT], "victim",
             &(MemoryContextOptions){.kind = arg.choice, .chunk_size = arg.old_size}));
    for (arg.chunk = SPARE_CHUNK; arg.chunk < SPARE_CHUNK + 3; arg.chunk++)
        STEP(chunks[arg.chunk] =
                 MemoryContextAllocAligned(contexts[SPARE_CHILD], arg.size, arg.alignment, 0));
    arg.chunk = SPARE_CHUNK + 1;
    if (wreck->state == SHRUNK) {
        STEP(chunks[arg.chunk] = repalloc(chunks[arg.chunk], arg.size + 64));
        STEP(chunks[arg.chunk] = repalloc(chunks[arg.chunk], arg.size));
    }
    if (wreck->state == TWO_FREED)
        STEP(pfree(chunks[SPARE_CHUNK]));
    if (wreck->state == RESET)
        STEP(MemoryContextReset(contexts[SPARE_CHILD]));
    else if (wreck->state == DELETED)
        STEP(MemoryContextDelete(contexts[SPARE_CHILD]));
    else if (wreck->state >= FREED)
        STEP(pfree(chunks[arg.chunk]));
    if (wreck->state == MERGED)
        STEP(MemoryContextTrim(contexts[SPARE_CHILD]));
    run.work += 1 << 16;
}

/* Where the damage goes, counted from the second chunk. */
static int offset_of_damage(const Operation *op, const Wreck *wreck) {
    const char *chunk = chunks[arg.chunk];
    const MemoryContextData *context = contexts[SPARE_CHILD];
    /* Release watches only the link in a freed chunk. */
    size_t inside = op->size / 7 % (debug_variant() ? arg.size : 8);
    ptrdiff_t base = wreck->base == INSIDE ? (ptrdiff_t)inside
                     : wreck->base == KIND_PART
                         ? (char *)mcxt_block_kind_part(context->blocks) - chunk
                     : wreck->base == END     ? (ptrdiff_t)arg.size
                     : wreck->base == BLOCK   ? (const char *)context->blocks - chunk
                     : wreck->base == CONTEXT ? (const char *)context - chunk
                                              : 0;
    return (int)base + wreck->offset;
}

static void wreck_context(const Operation *op, const Wreck *wreck) {
    if (!(wreck->layouts & (debug_variant() ? CHECKING : RELEASE)))
        return;
    unsigned detector = choose_bit(wreck->detectors, op->form / 16);
    build_wreck(op, wreck);
    run.has_wreck = model.has_abandoned = true;
    /* The newest link in a quarantine is written again before it is read. */
    if (detector == BY_EXPIRY)
        STEP(pfree(chunks[SPARE_CHUNK]));
    /* These verify the context's old blocks even if an earlier reset has. */
    if ((detector == BY_DELETE || detector == BY_EVICTION) && wreck->state == RESET)
        STEP(MemoryContextResetOnly(contexts[SPARE_CONTEXT]));
    arg.offset = offset_of_damage(op, wreck);
    arg.flags = wreck->bits != 0 ? wreck->bits : 1 + op->extra % 255;
    if (wreck->base != UNHARMED)
        STEP(flip(chunks[arg.chunk], arg.offset, arg.flags));
    if (detector == BY_EXPIRY)
        STEP(MemoryContextSetQuarantine(16));
    /* The quarantine has room for one block, and the next reset brings another. */
    if (detector == BY_EVICTION)
        STEP(MemoryContextSetQuarantine(9000), MemoryContextAlloc(contexts[arg.context], arg.size));
    attempt(call_detector, detector);
    bool is_refusal = strcmp(wreck->report, "invalid pointer") == 0;
    expect_error(is_refusal ? MCXT_ERROR_INVALID_POINTER : FATAL_ERROR);
    /* A Bump writes no header, so what lies there is the end of the chunk before. */
    bool hits_neighbour = debug_variant() && wreck->base == START && wreck->offset == -32 &&
                          choose_bit(wreck->kinds, op->flags) == MCXT_KIND_BUMP;
    REQUIRE(said(hits_neighbour ? "write past chunk end" : wreck->report));
    REQUIRE(said("victim") || said("wreck") || said("or it never was"));
    arg.size = run.quarantine;
    STEP(MemoryContextSetQuarantine(arg.size));
    run.quarantine_was_set = true;
}

static void create_misaligned(unsigned form) {
    (void)form;
    CALL(CREATE_WITH(.source = &misaligned_source));
}

void op_damage(Operation *op) {
    /* Under a tool's variant, the tool would report the write itself. */
    if (!HAS_PROBES || has_tool())
        return;
    STEP(catch_fatal_reports(true));
    if (op->form % 16 == 15) {
        attempt(create_misaligned, 0);
        EXPECT(raised == FATAL_ERROR && said("not aligned"));
    } else if (op->form % 2 == 0) {
        overrun(op);
    } else {
        wreck_context(op, &wrecks[op->subject % (sizeof wrecks / sizeof *wrecks)]);
    }
    STEP(catch_fatal_reports(false));
}

void op_more_damage(Operation *op) {
    if (!HAS_PROBES || has_tool())
        return;
    STEP(catch_fatal_reports(true));
    wreck_context(op, &more_wrecks[op->subject % (sizeof more_wrecks / sizeof *more_wrecks)]);
    STEP(catch_fatal_reports(false));
}

/* What the debug variants say about an address when a tool asks them. */
void op_describe(Operation *op) {
#if MCXT_CHECKING
    size_t slot = op->subject % (model.chunk_count + 1);
    const ModelChunk *chunk = &model.chunks[slot % CHUNK_SLOTS];
    const ModelContext *context = &model.contexts[chunk->context];
    const Block *block = source_find((void *)chunk->address);
    /* A freed chunk is known for as long as it is in a quarantine. */
    bool is_freed = chunk->state == CHUNK_FREED && !chunk->was_reused && context->live &&
                    context->life == chunk->life && !run.quarantine_was_set && !run.was_tight &&
                    model.freed_space < USUAL_QUARANTINE / 32;
    if (has_tool() || block == NULL || block->is_buffer || chunk->supply != FROM_SOURCE ||
        chunk->is_lent || is_in_abandoned_context(chunk->address) ||
        !(chunk->state == CHUNK_LIVE || is_freed))
        return;
    size_t offset = op->size % (chunk->size + 1);
    const mcxt_block *header = (const mcxt_block *)(void *)block->start;
    bool is_unused =
        op->form % 4 == 3 && !is_freed && block->start + block->size > mcxt_block_top(header) + 256;
    FILE *real = stderr;
    stderr = report_file(SIZE_MAX);
    mcxt_describe_address(is_unused ? block->start + block->size - 1
                                    : (const char *)chunk->address + offset);
    stderr = real;
    /* A name may hold the end of a line. */
    int found = 0;
    for (size_t line = 0; line < report_lines(); line++)
        found += is_unused ? report_count(line, "holds no chunk")
                           : report_count(line, "at offset %zu of chunk %p of %zu bytes, which %s",
                                          offset, (void *)chunk->address, chunk->size,
                                          is_freed ? "was freed" : "is live");
    REQUIRE(found == 1);
    mcxt_tool_chunk live;
    bool is_inside = !is_freed && offset < chunk->size;
    REQUIRE(mcxt_find_live_chunk((const char *)chunk->address + offset, &live) == is_inside);
    REQUIRE(!is_inside || ((uintptr_t)live.start == chunk->address && live.size == chunk->size &&
                           mcxt_public_context(live.context) == contexts[chunk->context]));
#else
    (void)op;
#endif
}
