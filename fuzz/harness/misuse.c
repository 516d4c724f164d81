/* The operations that pass what no function accepts. Each must be refused, with nothing changed. */
#include "fuzz/harness/reports.h"
#include "fuzz/harness/run.h"
#include "mcxt/debug/hooks.h"

static void call_with_pointer(unsigned form) {
    switch (form) {
    case 0:
    case 1:
        CALL(pfree(chunks[arg.chunk] + arg.offset));
        break;
    case 2:
        CALL(result = repalloc(chunks[arg.chunk] + arg.offset, arg.size));
        break;
    case 3:
        CALL(result = MemoryContextRealloc(NULL, chunks[arg.chunk] + arg.offset, arg.size));
        break;
    case 4:
        CALL(result = repalloc_extended(chunks[arg.chunk] + arg.offset, 8, MCXT_ALLOC_NO_OOM));
        break;
    case 5:
        CALL(GetMemoryChunkContext(chunks[arg.chunk] + arg.offset));
        break;
    case 6:
        CALL(GetMemoryChunkSpace(chunks[arg.chunk] + arg.offset));
        break;
    default:
        CALL(GetMemoryChunkUsableSize(chunks[arg.chunk] + arg.offset));
    }
}

void use_pointer(const Operation *op, size_t chunk, int offset) {
    arg.chunk = chunk;
    arg.offset = offset;
    arg.size = op->size % 256;
    attempt(call_with_pointer, op->flags % 8);
}

static void expect_refusal(const Operation *op, size_t chunk, int offset) {
    use_pointer(op, chunk, offset);
    EXPECT(raised == MCXT_ERROR_INVALID_POINTER && said("invalid pointer"));
}

/* The library can't know a dead chunk whose memory has gone back to where it came from. */
static bool is_still_known(const ModelChunk *chunk) {
    const ModelContext *context = &model.contexts[chunk->context];
    if (chunk->supply == FROM_SOURCE)
        return source_find((void *)chunk->address) != NULL;
    if (chunk->supply == FROM_MALLOC && debug_variant() && !run.quarantine_was_set &&
        !run.has_failed)
        return true;
    return context->live && context->life == chunk->life && context->kind == MCXT_KIND_ALLOCSET &&
           chunk->space <= 128 && !chunk->was_resized;
}

/* The library searches the trees of the top and current contexts to say what a pointer is. */
static bool is_searched(size_t context) {
    while (model.contexts[context].parent != NO_CONTEXT)
        context = model.contexts[context].parent;
    return context == TOP || model_is_within(model.current, context);
}

/* A report gives the names from the root down, or "..." and the end of a long path. */
static void check_path_in_report(size_t context) {
    static char path[1 << 14];
    char *start = path + sizeof path - 2;
    memcpy(start, "\"", 2);
    for (; context != NO_CONTEXT; context = model.contexts[context].parent) {
        const char *name =
            context == TOP ? "TopMemoryContext" : names[model.contexts[context].name];
        start -= strlen(name);
        memcpy(start, name, strlen(name));
        *--start = model.contexts[context].parent != NO_CONTEXT ? '/' : '"';
    }
    size_t length = strlen(start);
    REQUIRE(said(length < 120 ? start : start + length - 110));
    REQUIRE(length < 130 || said("context \"..."));
}

/* With red zones, a later chunk can take a dead one's slot and yet not cover its address. */
static bool slot_may_be_reused(size_t dead) {
    const ModelChunk *old = &model.chunks[dead];
    for (size_t later = dead + 1; debug_variant() && later < model.chunk_count; later++) {
        uintptr_t address = model.chunks[later].address;
        if (address + old->space > old->address && address < old->address + old->space &&
            model.chunks[later].space == old->space)
            return true;
    }
    return false;
}

static void use_dead_chunk(const Operation *op) {
    for (size_t i = 0; i < model.chunk_count; i++) {
        size_t slot = model.chunk_count - 1 - (op->subject + i) % model.chunk_count;
        const ModelChunk *chunk = &model.chunks[slot];
        if (chunk->state < CHUNK_FREED || !is_still_known(chunk))
            continue;
        expect_refusal(op, slot, 0);
        const ModelContext *context = &model.contexts[chunk->context];
        if (context->live && context->life == chunk->life && context->kind == MCXT_KIND_ALLOCSET &&
            is_searched(chunk->context) && !slot_may_be_reused(slot))
            EXPECT(said("a double free"));
        return;
    }
}

static void use_live_chunk(const Operation *op, size_t slot) {
    const ModelChunk *chunk = &model.chunks[slot];
    size_t reach = chunk->filled < 20000 ? chunk->filled : 20000;
    size_t offset = op->form % 2 ? op->size : 8 * (size_t)op->extra;
    offset = reach == 0 ? 0 : offset % reach;
    if (offset == 0 && chunk->freeable)
        return;
    expect_refusal(op, slot, (int)offset);
    if (!is_searched(chunk->context))
        return;
    if (chunk->freeable)
        EXPECT(said("it is an interior pointer"));
    /* In release, an old header can survive in padding: a Generation's, or one left in malloc. */
    else if (!debug_variant() && (model.contexts[chunk->context].kind == MCXT_KIND_GENERATION ||
                                  chunk->supply == FROM_MALLOC))
        EXPECT(said("nofree") || said("already freed"));
    else
        EXPECT(said("nofree"));
    check_path_in_report(chunk->context);
}

static void use_foreign_pointer(const Operation *op, size_t slot) {
    if (op->extra % 4 == 0 && slot != CHUNK_SLOTS && model.chunks[slot].freeable &&
        !debug_variant()) {
        /* A copy of a real chunk and its header means nothing in another place. */
        arg.chunk = slot;
        STEP(chunks[SPARE_CHUNK] = source_lend_buffer(64, 0));
        STEP(memcpy(chunks[SPARE_CHUNK] + 24, chunks[arg.chunk] - 8, 8));
        expect_refusal(op, SPARE_CHUNK, 32);
        return;
    }
    arg.seed = op->subject;
    STEP(chunks[SPARE_CHUNK] = page_after_a_hole(arg.seed));
    if (op->size == 15 && !has_tool()) {
        /* An aligned chunk's header, which sends the library to the word before it. */
        mcxt_header_write(chunks[SPARE_CHUNK], mcxt_typed(MCXT_TAG_MAGIC, MCXT_CHUNK_REDIRECT), 6);
        expect_refusal(op, SPARE_CHUNK, (int)(MCXT_HEADER_SIZE + MCXT_RED_ZONE_BEFORE));
        return;
    }
    expect_refusal(op, SPARE_CHUNK, op->extra / 4);
    EXPECT(said("foreign"));
}

void op_bad_pointer(Operation *op) {
    size_t slot = model_pick_chunk(op->subject);
    if (op->form % 8 < 4)
        use_dead_chunk(op);
    else if (op->form % 8 < 7 && slot != CHUNK_SLOTS)
        use_live_chunk(op, slot);
    else
        use_foreign_pointer(op, slot);
    audit_chunks();
}

/* Each line is the error that it must raise, and a call. Their order is part of the format. */
#define BAD_CALLS(X)                                                                               \
    X(ARGUMENT, result = MemoryContextAlloc(NULL, 8))                                              \
    X(ARGUMENT, result = MemoryContextMalloc(NULL, 8))                                             \
    X(ARGUMENT, MemoryContextReset(NULL))                                                          \
    X(ARGUMENT, MemoryContextResetOnly(NULL))                                                      \
    X(ARGUMENT, MemoryContextResetChildren(NULL))                                                  \
    X(ARGUMENT, MemoryContextDelete(NULL))                                                         \
    X(ARGUMENT, MemoryContextDeleteChildren(NULL))                                                 \
    X(ARGUMENT, MemoryContextSetParent(NULL, contexts[TOP]))                                       \
    X(ARGUMENT, MemoryContextGetParent(NULL))                                                      \
    X(ARGUMENT, MemoryContextGetName(NULL))                                                        \
    X(ARGUMENT, MemoryContextGetKind(NULL))                                                        \
    X(ARGUMENT, MemoryContextSetIdentifier(NULL, NULL))                                            \
    X(ARGUMENT, MemoryContextGetIdentifier(NULL))                                                  \
    X(ARGUMENT, MemoryContextSetNoFree(NULL, true))                                                \
    X(ARGUMENT, MemoryContextSetLimit(NULL, 1))                                                    \
    X(ARGUMENT, MemoryContextGetLimit(NULL))                                                       \
    X(ARGUMENT, MemoryContextTrackPeak(NULL))                                                      \
    X(ARGUMENT, MemoryContextMemPeak(NULL))                                                        \
    X(ARGUMENT, MemoryContextMemAllocated(NULL, true))                                             \
    X(ARGUMENT, MemoryContextMemConsumed(NULL, &counters))                                         \
    X(ARGUMENT, MemoryContextMemConsumed(contexts[TOP], NULL))                                     \
    X(ARGUMENT, MemoryContextIsEmpty(NULL))                                                        \
    X(ARGUMENT, MemoryContextCheck(NULL))                                                          \
    X(ARGUMENT, MemoryContextFailAllocation(NULL, 1, false))                                       \
    X(ARGUMENT, MemoryCursorOpen(NULL))                                                            \
    X(ARGUMENT, MemoryCursorAlloc(&(MemoryCursor){0}, 8))                                          \
    X(ARGUMENT, MemoryCursorClose(&(MemoryCursor){0}))                                             \
    X(ARGUMENT, MemoryContextRegisterResetCallback(NULL, NULL))                                    \
    X(ARGUMENT, MemoryContextRegisterResetCallback(contexts[TOP], NULL))                           \
    X(ARGUMENT, MemoryContextRegisterResetCallback(contexts[TOP], &(MemoryContextCallback){0}))    \
    X(ARGUMENT, MemoryContextUnregisterResetCallback(NULL, NULL))                                  \
    X(ARGUMENT, pstrdup(NULL))                                                                     \
    X(ARGUMENT, pnstrdup(NULL, 1))                                                                 \
    X(ARGUMENT, pchomp(NULL))                                                                      \
    X(ARGUMENT, MemoryContextStrdup(contexts[TOP], NULL))                                          \
    X(ARGUMENT, MemoryContextCreateExtended(NULL, NULL, NULL))                                     \
    X(ARGUMENT, CREATE_WITH(.kind = MCXT_KIND_BUMP + 1))                                           \
    X(ARGUMENT, CREATE_WITH(.chunk_size = 8))                                                      \
    X(ARGUMENT, CREATE_WITH(.buffer_size = 8))                                                     \
    X(ARGUMENT, CREATE_WITH(.buffer = &counters))                                                  \
    X(ARGUMENT, CREATE_WITH(.buffer = &counters, .buffer_size = 8, .source = &plain_source))       \
    X(ARGUMENT, CREATE_WITH(.source = &(MemoryBlockSource){.free = plain_source.free}))            \
    X(ARGUMENT, CREATE_WITH(.source = &(MemoryBlockSource){.allocate = plain_source.allocate}))    \
    X(POINTER, result = repalloc(NULL, 8))                                                         \
    X(POINTER, GetMemoryChunkContext(NULL))                                                        \
    X(POINTER, GetMemoryChunkSpace((void *)16))                                                    \
    X(SIZE, add_size(add_size(SIZE_MAX - 1, 1), 1))                                                \
    X(SIZE, mcxt_add_size(mcxt_add_size(SIZE_MAX - 1, 1) - mcxt_mul_size(7, 0), 1))                \
    X(POINTER, result = repalloc(NULL, SIZE_MAX))                                                  \
    X(OPERATION, (FlushErrorState(), PG_RE_THROW()))

#define AS_FUNCTION_CASE(error, ...)                                                               \
    if (form-- == 0) {                                                                             \
        arg.code = MCXT_ERROR_INVALID_##error;                                                     \
        TRACE("ATTEMPT(" #__VA_ARGS__ ");");                                                       \
        (void)(__VA_ARGS__);                                                                       \
        return;                                                                                    \
    }

static void call_badly(unsigned form) {
    BAD_CALLS(AS_FUNCTION_CASE)
    arg.code = 0;
    CALL(result = (void *)GetMemoryChunkUsableSize(NULL));
}

static void register_again(unsigned slot) {
    arg.slot = slot;
    arg.context = model.hooks[slot].context;
    CALL(MemoryContextRegisterResetCallback(contexts[arg.context], &hooks[arg.slot].record));
}

static void format_badly(unsigned form) {
    (void)form;
    CALL(psprintf("%ls", (wchar_t[]){0xd800, 0}));
}

/* With no PG_TRY and no handler, an error is one message and an abort. */
static void abort_on_error(const Operation *op) {
    size_t slot = model_pick_chunk(op->subject);
    if (slot == CHUNK_SLOTS || model.chunks[slot].size < 2)
        return;
    arg.chunk = slot;
    arg.offset = 1;
    /* A tool explains a chunk with a report of its own. */
    if (op->form % 2 || has_tool()) {
        STEP(chunks[SPARE_CHUNK] = page_after_a_hole(0));
        arg.chunk = SPARE_CHUNK;
    }
    EXPECT(report_of_abort(chunks[arg.chunk] + arg.offset));
    EXPECT(report_count(0, "mcxt: ERROR: ") == 1 && said("pfree called with invalid pointer"));
}

void op_bad_argument(Operation *op) {
    size_t last = model.hook_count - 1;
    if (op->flags % 8 == 1 && model.hook_count > 0 &&
        model.hooks[last].registered_at == model.clock) {
        attempt(register_again, (unsigned)last);
        expect_error(MCXT_ERROR_INVALID_ARGUMENT);
    } else if (op->flags % 8 == 2) {
        EXPECT(!MemoryContextInitExtended(NULL) && said("already has"));
    } else if (op->flags % 8 == 3 && run.scopes == 0) {
        EXPECT(code_seen_by_handler(0) == MCXT_ERROR_USER);
    } else if (op->flags % 8 == 4) {
        attempt(format_badly, 0);
        expect_error(MCXT_ERROR_SYSTEM);
    } else if (op->flags % 8 == 5 && run.scopes == 0) {
        abort_on_error(op);
    } else {
        attempt(call_badly, op->form % 51);
        expect_error(arg.code);
        VERIFY(result == NULL);
    }
}
