/* What must hold of chunks and contexts, whichever operations led to them. */
#include "fuzz/harness/run.h"

static void describe_freeable(ModelChunk *chunk) {
    VERIFY(GetMemoryChunkContext(chunks[arg.chunk]) == contexts[arg.context]);
    VERIFY(GetMemoryChunkUsableSize(chunks[arg.chunk]) == arg.size);
    VERIFY(GetMemoryChunkSpace(chunks[arg.chunk]) >= arg.size);
    chunk->space = GetMemoryChunkSpace(chunks[arg.chunk]);
    AGREE(GetMemoryChunkSpace(chunks[arg.chunk]));
}

void adopt_chunk(size_t slot, const Request *request, bool freeable) {
    const ModelContext *owner = &model.contexts[request->context];
    ModelChunk chunk = {.state = CHUNK_LIVE,
                        .context = request->context,
                        .life = owner->life,
                        .supply = owner->supply,
                        .address = (uintptr_t)result,
                        .size = request->size,
                        .space = request->size,
                        .alignment = request->alignment < 8 ? 8 : request->alignment,
                        .seed = ++model.clock,
                        .freeable = freeable};
    arg.chunk = slot;
    arg.context = chunk.context;
    arg.size = chunk.size;
    arg.alignment = chunk.size >= 8192 && chunk.alignment < 64 ? 64 : chunk.alignment;
    STEP(chunks[arg.chunk] = result);
    VERIFY((uintptr_t)chunks[arg.chunk] % arg.alignment == 0);
    if (freeable)
        describe_freeable(&chunk);
    if (!is_in_abandoned_context(chunk.address))
        VERIFY(GetPointerContext(chunks[arg.chunk]) == contexts[arg.context]);
    if (owner->is_guest)
        REQUIRE(chunk.address > owner->guest_buffer &&
                chunk.address + chunk.size <= owner->guest_buffer + owner->buffer_size);
    else if (owner->supply == FROM_SOURCE || owner->supply == FROM_BUFFER)
        VERIFY(source_covers(chunks[arg.chunk], arg.size));
    AGREE(source_offset(chunks[arg.chunk]));
    arg.other = model_add_chunk(slot, &chunk);
    if (arg.other != CHUNK_SLOTS) {
        arg.old_size = model.chunks[arg.other].size;
        EXPECT(are_apart(chunks[arg.chunk], arg.size, chunks[arg.other], arg.old_size));
    }
    arg.seed = chunk.seed;
    STEP(fill(chunks[arg.chunk], arg.size, arg.seed));
    bool all_touched = chunk.size <= (debug_variant() ? NEVER_FILLED : LARGEST_TOUCHED);
    run.work += 2048 + (all_touched ? chunk.size : LARGEST_TOUCHED / 2);
}

UNTRACED void audit_chunk(size_t slot) {
    arg.chunk = slot;
    arg.size = model.chunks[slot].size;
    arg.seed = model.chunks[slot].seed;
    if (!model.chunks[slot].is_lent)
        VERIFY(holds(chunks[arg.chunk], arg.size, arg.size, arg.seed));
}

UNTRACED void audit_chunks(void) {
    for (size_t i = 0; i < model.live_count; i++)
        audit_chunk(model.live_chunks[i]);
    run.work += 64 * model.live_count;
    for (arg.slot = 0; arg.slot < CROWD_SLOTS; arg.slot++) {
        if (model.crowd_contexts[arg.slot] == NO_CONTEXT)
            continue;
        VERIFY(crowd_is_intact(arg.slot));
        run.work += 4 * crowds[arg.slot].count + crowds[arg.slot].bytes / 256;
    }
}

/* A kind gives up what it no longer needs. A quarantine delays that. */
static void audit_emptiness(const ModelContext *context, bool holds_chunks) {
    bool frees_blocks = context->kind == MCXT_KIND_GENERATION || context->kind == MCXT_KIND_SLAB;
    if (holds_chunks) {
        VERIFY(!MemoryContextIsEmpty(contexts[arg.context]));
    } else if (!context->used) {
        VERIFY(MemoryContextIsEmpty(contexts[arg.context]));
        VERIFY(counters.nblocks <= 1 && counters.freechunks == 0);
    } else if (frees_blocks) {
        VERIFY(MemoryContextIsEmpty(contexts[arg.context]));
        arg.count = context->kind == MCXT_KIND_SLAB ? 3 : 2;
        if (!debug_variant())
            VERIFY(counters.nblocks <= arg.count);
    } else if (context->kind == MCXT_KIND_CONCURRENT) {
        VERIFY(MemoryContextIsEmpty(contexts[arg.context]) || debug_variant());
    } else if (!debug_variant()) {
        /* An AllocSet gives its blocks back unasked, unless they are few. */
        arg.size = context->first_bytes + (1 << 20) + 2 * context->max_block_size;
        VERIFY(counters.totalspace <= arg.size);
    }
}

void audit_context(size_t slot) {
    REQUIRE(MemoryContextGetNoFree(contexts[slot]) == model.contexts[slot].nofree);
    const ModelContext *context = &model.contexts[slot];
    arg.context = slot;
    arg.other = context->parent;
    arg.choice = (int)context->kind;
    arg.slot = context->name;
    arg.size = context->limit;
    VERIFY(MemoryContextGetParent(contexts[arg.context]) == contexts[arg.other]);
    VERIFY((int)MemoryContextGetKind(contexts[arg.context]) == arg.choice);
    VERIFY(MemoryContextGetLimit(contexts[arg.context]) == arg.size);
    if (slot != TOP)
        VERIFY(MemoryContextGetName(contexts[arg.context]) == names[arg.slot]);
    if (context->label == NULL)
        VERIFY(MemoryContextGetIdentifier(contexts[arg.context]) == NULL);
    REQUIRE(MemoryContextGetIdentifier(contexts[slot]) == context->label);

    arg.size = model_holdings(slot, true).space;
    STEP(MemoryContextMemConsumed(contexts[arg.context], &counters));
    VERIFY(counters.totalspace == MemoryContextMemAllocated(contexts[arg.context], true));
    VERIFY(counters.freespace < counters.totalspace);
    VERIFY(counters.totalspace - counters.freespace > arg.size);
    AGREE(counters.nblocks);
    AGREE(counters.freechunks);
    AGREE(counters.freespace);
    if (model_first_child(slot) != NO_CONTEXT)
        VERIFY(!MemoryContextIsEmpty(contexts[arg.context]));
    else
        audit_emptiness(context, model_holds_chunks(slot));
}

/* The source has given out the contexts' blocks, and one record for each time it was named. */
UNTRACED static void audit_source(const size_t *own_bytes) {
    arg.size = 0;
    FOR_LIVE_CONTEXTS(slot) {
        if (model.contexts[slot].supply != FROM_SOURCE)
            continue;
        size_t first = TOP;
        while (!model.contexts[first].live ||
               model.contexts[first].supply_number != model.contexts[slot].supply_number)
            first++;
        arg.size += own_bytes[slot] - model.contexts[slot].lent_bytes +
                    (first == slot ? source.first_size : 0);
    }
    if (debug_variant())
        VERIFY(source.bytes >= arg.size);
    else
        VERIFY(source.bytes == arg.size);
}

UNTRACED static void audit_budget(ModelContext *context, size_t bytes, bool has_no_transient) {
    arg.size = bytes;
    VERIFY(MemoryContextMemAllocated(contexts[arg.context], true) == arg.size);
    arg.size = context->limit > context->bytes ? context->limit : context->bytes;
    /* Freed chunks count again when the quarantine is made smaller, even past the limit. */
    if (debug_variant() && run.quarantine_was_set && arg.size < SIZE_MAX / 2)
        arg.size += model.freed_space;
    if (context->limit != 0)
        VERIFY(MemoryContextMemAllocated(contexts[arg.context], true) <= arg.size);
    arg.size = bytes > context->peak || !context->metered ? bytes : context->peak;
    if (context->metered && has_no_transient)
        VERIFY(MemoryContextMemPeak(contexts[arg.context]) == arg.size);
    else
        VERIFY(MemoryContextMemPeak(contexts[arg.context]) >= arg.size);
    context->bytes = bytes;
    context->peak = MemoryContextMemPeak(contexts[arg.context]);
}

UNTRACED void audit_budgets(Opcode last) {
    size_t own_bytes[CONTEXT_SLOTS] = {0};
    size_t subtree_bytes[CONTEXT_SLOTS] = {0};
    FOR_LIVE_CONTEXTS(slot) {
        ModelContext *context = &model.contexts[slot];
        own_bytes[slot] = MemoryContextMemAllocated(contexts[slot], false);
        for (size_t above = slot; above != NO_CONTEXT; above = model.contexts[above].parent)
            subtree_bytes[above] += own_bytes[slot];
        if (context->first_bytes == 0)
            context->first_bytes = own_bytes[slot];
        arg.context = slot;
        arg.size = context->first_bytes;
        if (!context->used)
            VERIFY(MemoryContextMemAllocated(contexts[arg.context], false) == arg.size);
    }
    bool has_no_transient = last == OP_free || last == OP_free_many || last == OP_track_peak ||
                            last == OP_set_limit || last == OP_audit || last == OP_set_parent ||
                            last == OP_crowd_thin || last == OP_trim;
    FOR_LIVE_CONTEXTS(slot) {
        arg.context = slot;
        audit_budget(&model.contexts[slot], subtree_bytes[slot],
                     has_no_transient && !debug_variant());
    }
    audit_source(own_bytes);
    audit_totals(last);
    run.was_tight |= refusals_so_far() != 0;
    AGREE(source.bytes);
    AGREE(source.requests);
}

void audit_everything(void) {
    audit_samples();
    audit_chunks();
    FOR_LIVE_CONTEXTS(slot) {
        audit_context(slot);
        if (model.contexts[slot].parent == NO_CONTEXT)
            STEP(MemoryContextCheck(contexts[arg.context]));
    }
}

void op_audit(Operation *op) {
    audit_chunks();
    audit_context(model_pick_context(op->subject));
    STEP(MemoryContextCheck(contexts[arg.context]));
    arg.context = model.current;
    EXPECT(CurrentMemoryContext == contexts[arg.context]);
    run.work += run.work / 16;
}
