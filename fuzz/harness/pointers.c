/* The operations that pass a pointer that is no live chunk. It must be refused, with its cause. */
#include "fuzz/harness/run.h"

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

/* A pointer into a live chunk's bytes. */
static void check_called_interior(const ModelChunk *chunk) {
    /* One thread may not look into another's lane. */
    if (model.contexts[chunk->context].kind == MCXT_KIND_CONCURRENT && run.has_helper &&
        said("no live chunk starts"))
        EXPECT(said("nofree") && said("interior"));
    else if (chunk->freeable)
        EXPECT(said("it is an interior pointer"));
    else if (model.contexts[chunk->context].kind == MCXT_KIND_BUMP)
        EXPECT(said("not supported by the bump"));
    else
        EXPECT(said("it is a nofree chunk"));
    check_path_in_report(chunk->context);
}

static size_t slot_of_context(MemoryContext context) {
    size_t slot = CONTEXT_SLOTS - 1;
    while (slot != NO_CONTEXT && !(model.contexts[slot].live && contexts[slot] == context))
        slot--;
    return slot;
}

bool is_in_abandoned_context(uintptr_t address) {
    MemoryContext owner = model.has_abandoned ? GetPointerContext((void *)address) : NULL;
    return owner != NULL && slot_of_context(owner) == NO_CONTEXT;
}

bool use_any_pointer(const Operation *op, size_t slot, int offset) {
    uintptr_t address = (uintptr_t)chunks[slot] + (uintptr_t)offset;
    ModelChunk occupant;
    bool is_occupied = model_find_occupant(address, &occupant);
    /* Nothing has told the library that an abandoned context's chunks are dead. */
    if ((is_occupied && occupant.freeable && occupant.address == address) || address == 0 ||
        is_in_abandoned_context(address))
        return false;
    MemoryContext owner = GetPointerContext((void *)address);
    const ModelContext *context = &model.contexts[slot_of_context(owner)];
    REQUIRE(owner == NULL || context->live);
    expect_refusal(op, slot, offset);
    /*
     * In a chunk that was lent, the pointer may be in one of the guest's blocks, or between them.
     */
    if (is_occupied && !occupant.is_lent) {
        REQUIRE(owner == contexts[occupant.context]);
        check_called_interior(&occupant);
    }
    /* Release does not know where a nofree chunk ends, nor the model where a callback's lies. */
    if (is_occupied ||
        (context->pinned && (!debug_variant() || model.has_unlisted_chunks) && said("nofree")))
        return false;
    EXPECT(said("already freed"));
    /* A guarded chunk is remembered after it has left its context. */
    if (!debug_variant() && !is_guarded(address))
        REQUIRE(said("it is a foreign pointer") == (owner == NULL));
    return true;
}

static void use_dead_chunk(const Operation *op) {
    for (size_t i = 0; i < model.chunk_count; i++) {
        size_t slot = model.chunk_count - 1 - (op->subject + i) % model.chunk_count;
        const ModelChunk *chunk = &model.chunks[slot];
        if (chunk->state != CHUNK_FREED && chunk->state != CHUNK_RESET)
            continue;
        bool is_called_freed = use_any_pointer(op, slot, 0);
        const ModelContext *context = &model.contexts[chunk->context];
        if (!context->live || context->life != chunk->life ||
            GetPointerContext(chunks[slot]) != contexts[chunk->context])
            return;
        /* Its context has not been reset since. */
        if (is_called_freed)
            EXPECT(!said("freed by a reset") && !said("was deleted"));
        /* The source never gives the same block twice. */
        if (context->kind == MCXT_KIND_ALLOCSET && chunk->supply == FROM_SOURCE &&
            !chunk->was_reused && !context->pinned)
            EXPECT(said("a double free"));
        return;
    }
}

static void use_live_chunk(const Operation *op, size_t slot) {
    size_t reach = model.chunks[slot].size < 20000 ? model.chunks[slot].size : 20000;
    size_t offset = op->form % 2 ? op->size : 8 * (size_t)op->extra;
    use_any_pointer(op, slot, reach == 0 ? 0 : (int)(offset % reach));
}

static void use_foreign_pointer(const Operation *op, size_t slot) {
    if (op->extra % 4 == 0 && slot != CHUNK_SLOTS && model.chunks[slot].freeable &&
        !debug_variant() && model.chunks[slot].space < 256 &&
        !is_guarded(model.chunks[slot].address)) {
        /* A copy of a real chunk and its header means nothing in another place. */
        arg.chunk = slot;
        STEP(chunks[SPARE_CHUNK] = source_lend_buffer(64, 0));
        STEP(memcpy(chunks[SPARE_CHUNK] + 24, chunks[arg.chunk] - 8, 8));
        expect_refusal(op, SPARE_CHUNK, 32);
    } else {
        arg.seed = op->subject;
        STEP(chunks[SPARE_CHUNK] = page_after_a_hole(arg.seed));
        /* The library may not touch what it does not know, so the hole is as good as the page. */
        expect_refusal(op, SPARE_CHUNK, op->size == 15 ? -8 : op->extra / 4);
    }
    EXPECT(said("foreign"));
    VERIFY(GetPointerContext(chunks[SPARE_CHUNK] + arg.offset) == NULL);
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

/* A pointer near a chunk, live or dead, or into a context's own structure. */
void op_stray_pointer(Operation *op) {
    const Crowd *crowd = &crowds[arg.slot = op->subject % CROWD_SLOTS];
    size_t size = 0;
    if (op->form % 4 == 0 && run.has_crowd[arg.slot] && crowd->count != 0) {
        arg.count = op->size % crowd->count;
        size = crowd->members[arg.count].size;
        STEP(chunks[SPARE_CHUNK] = crowds[arg.slot].members[arg.count].chunk);
    } else if (op->form % 4 == 3 || model.chunk_count == 0) {
        arg.context = model_pick_context(op->subject);
        STEP(chunks[SPARE_CHUNK] = (char *)contexts[arg.context]);
    } else {
        arg.chunk = model.chunk_count - 1 - op->subject % model.chunk_count;
        size = model.chunks[arg.chunk].size;
        STEP(chunks[SPARE_CHUNK] = chunks[arg.chunk]);
    }
    int step = op->form / 4 % 2 ? 1 : op->form / 8 % 2 ? 64 : 8;
    int from = op->form / 16 % 2 && size < INT32_MAX / 2 ? (int)size / step * step : 0;
    int offset = from + (int8_t)op->extra * step;
    /* A context that was damaged on purpose may lie next door. */
    const Block *block = source_find((void *)((uintptr_t)chunks[SPARE_CHUNK] + (uintptr_t)offset));
    if (!run.has_wreck || block == NULL || !block->is_buffer)
        use_any_pointer(op, SPARE_CHUNK, offset);
    audit_chunks();
}
