/* The operations on the process's memory: its source, its cache, the clock, and giving it back. */
#include "fuzz/harness/run.h"

/* What a thread may keep for itself, which does not decay; and take from the heap at a time. */
enum { THREADS_SHARE = 128 << 10, LAST_REQUESTS_SHARE = 32 << 10 };

static size_t bytes_from(Supply supply, size_t *blocks) {
    size_t bytes = 0;
    FOR_LIVE_CONTEXTS(slot) {
        if (model.contexts[slot].supply != supply)
            continue;
        bytes += MemoryContextMemAllocated(contexts[slot], false) - model.contexts[slot].lent_bytes;
        if (blocks != NULL) {
            MemoryContextMemConsumed(contexts[slot], &counters);
            *blocks += counters.nblocks + 1;
        }
    }
    return bytes;
}

UNTRACED void audit_totals(Opcode last) {
    size_t on_heap = bytes_from(FROM_HEAP, NULL);
    size_t from_malloc = bytes_from(FROM_MALLOC, NULL);
    MemoryProcessTotals totals = MemoryContextProcessTotals();
    REQUIRE(totals.mapped >= totals.in_contexts + totals.cached);
    arg.size = run.cache_limit;
    VERIFY(MemoryContextProcessTotals().cached <= arg.size);
    arg.size = on_heap + from_malloc;
    /* The heap rounds blocks up, and a debug variant has its quarantines. */
    if (debug_variant() || on_heap != 0)
        VERIFY(MemoryContextProcessTotals().in_contexts >= arg.size);
    else
        VERIFY(MemoryContextProcessTotals().in_contexts == arg.size);
    if (HAS_PROBES && !debug_variant()) {
        REQUIRE(totals.mapped - from_malloc <= machine.mapped);
        /* Until time passes, all that is released is kept for reuse. */
        bool only_releases =
            last == OP_free_many || last == OP_crowd_thin || last == OP_reset || last == OP_delete;
        if (only_releases && model.hook_count == 0 && !run.has_helper &&
            run.cache_limit == SIZE_MAX && !run.has_waited && machine.ever_refused == 0 &&
            on_heap < run.heap_bytes)
            REQUIRE(totals.cached + 1024 >= run.cached_bytes + run.heap_bytes - on_heap);
    }
    run.heap_bytes = on_heap;
    run.cached_bytes = totals.cached;
    AGREE(MemoryContextProcessTotals().cached);
}

/*
 * An AllocSet that has just been trimmed takes RAM only around its chunks, and at its blocks' ends.
 */
static size_t most_resident(size_t context, size_t trimmed) {
    enum { PAGE = 4096 };
    const ModelContext *model_context = &model.contexts[context];
    size_t held = MemoryContextMemAllocated(contexts[context], false);
    if (!model_is_within(context, trimmed) || model_context->kind != MCXT_KIND_ALLOCSET ||
        model_context->pinned)
        return held;
    Holdings live = model_holdings(context, false);
    size_t bytes = live.space + live.chunks * 2 * PAGE + held / 32;
    return bytes < held ? bytes : held;
}

/* What is neither in a context nor cached takes no RAM. */
static void audit_residence(size_t trimmed) {
    if (!HAS_PROBES || debug_variant() || machine.mapped > 64 << 20 || machine.mapped == 0)
        return;
    size_t blocks = 0;
    size_t bytes = bytes_from(FROM_HEAP, &blocks) + bytes_from(FROM_MALLOC, NULL);
    arg.size = bytes + 1024 * blocks;
    VERIFY(MemoryContextProcessTotals().in_contexts <= arg.size);
    if (machine.ever_refused & (DISCARDS | UNMAPS))
        return;
    /* The address map takes some, and each block or cached range may share two pages. */
    arg.size = 2 * MemoryContextProcessTotals().cached + (96 << 10) + machine.mapped / 64 +
               blocks * 2 * 4096;
    /* The records of blocks are never given back. */
    arg.size += 192 * run.repeated_requests;
    /* When it can't map more of them it takes a granule, which keeps its whole page. */
    arg.size += machine.refusals * 4096;
    /* Sampling has its tables, and a page for each slot of the guard. */
    arg.size += run.has_sampled ? 4 << 20 : 0;
    FOR_LIVE_CONTEXTS(slot) {
        arg.size += model.contexts[slot].supply == FROM_HEAP ? most_resident(slot, trimmed) : 0;
    }
    VERIFY(machine_resident() <= arg.size);
}

void op_default_source(Operation *op) {
    arg.flags = model.default_supply == FROM_HEAP ? MCXT_SOURCE_HEAP : MCXT_SOURCE_MALLOC;
    arg.choice = op->form % 4 == 3 ? MCXT_SOURCE_MALLOC : MCXT_SOURCE_HEAP;
    EXPECT((int)MemoryContextSetDefaultSource(arg.choice) == arg.flags);
    model.default_supply = arg.choice == MCXT_SOURCE_HEAP ? FROM_HEAP : FROM_MALLOC;
    /* Most inputs go on to use it, from a new context that has no parent. */
    if (op->flags % 4 != 3)
        op_create(
            &(Operation){.form = op->subject, .flags = 8, .extra = op->extra, .size = op->size});
}

/* Whether a block of the source holds a context, or a chunk that the model knows of. */
static bool is_in_use(const Block *block, size_t context) {
    return (uintptr_t)contexts[context] - (uintptr_t)block->start < block->size ||
           model_has_chunk_within((uintptr_t)block->start, block->size);
}

void audit_trimmed(size_t root) {
    if (debug_variant())
        return;
    FOR_LIVE_CONTEXTS(slot) {
        const ModelContext *context = &model.contexts[arg.context = slot];
        /* A lane keeps its first block for as long as its thread lives. */
        if (!model_is_within(slot, root) || context->pinned ||
            context->kind == MCXT_KIND_CONCURRENT)
            continue;
        arg.size = context->first_bytes;
        if (!model_holds_chunks(slot))
            VERIFY(MemoryContextMemAllocated(contexts[arg.context], false) == arg.size);
        for (size_t at = 0; context->supply == FROM_SOURCE && at < source.block_count && at < 64;
             at++) {
            const Block *block = source_block(at);
            REQUIRE(GetPointerContext(block->start) != contexts[slot] || is_in_use(block, slot));
        }
    }
}

void op_trim(Operation *op) {
    size_t root = arg.context = model_pick_context(op->subject);
    size_t before = model.contexts[root].bytes;
    arg.old_size = MemoryContextProcessTotals().cached;
    STEP(trimmed_bytes = MemoryContextTrim(contexts[arg.context]));
    arg.size = before;
    if (!debug_variant()) {
        EXPECT(MemoryContextMemAllocated(contexts[arg.context], true) + trimmed_bytes == arg.size);
        VERIFY(MemoryContextProcessTotals().cached <= arg.old_size);
    }
    EXPECT(MemoryContextTrim(contexts[arg.context]) == 0);
    FOR_LIVE_CONTEXTS(slot) { model.contexts[slot].has_free_space |= model_is_within(slot, root); }
    audit_chunks();
    audit_trimmed(root);
    if (op->form % 2 == 0) {
        STEP(MemoryContextTrimCache());
        audit_residence(root);
    }
    run.work += 1 << 14;
}

/* Enough of a request for the library to look at the clock. */
static void use_heap_briefly(size_t size) {
    arg.size = size;
    STEP(use_heap_once(arg.size));
}

static void check_cache_is_kept(void) {
    STEP(MemoryContextTrimCache());
    use_heap_briefly(400000);
    for (int tick = 0; tick < 4; tick++) {
        STEP(machine_wait(100));
        use_heap_briefly(100);
    }
    /* Enough of it is left to show that none went to the system, rather than to the thread. */
    if (run.cache_limit == SIZE_MAX && machine.ever_refused == 0)
        EXPECT(MemoryContextProcessTotals().cached >= 400000);
}

void op_wait(Operation *op) {
    bool is_checked = HAS_PROBES && !debug_variant();
    run.has_waited = true;
    run.work += 1 << 15;
    if (op->form % 4 == 0) {
        arg.count = op->size % 2048;
        STEP(machine_wait(arg.count));
    } else if (op->form % 4 == 1 && is_checked) {
        check_cache_is_kept();
    } else {
        /* The cache goes, whether the process was idle or went on with small requests. */
        arg.count = op->form % 4 == 2 ? 2000 : 50 + op->size % 1200;
        for (size_t waited = 0; waited < 2000 + 2 * (arg.count % 2000); waited += arg.count) {
            STEP(machine_wait(arg.count));
            use_heap_briefly(100);
        }
        arg.size = THREADS_SHARE + LAST_REQUESTS_SHARE;
        if (is_checked)
            VERIFY(MemoryContextProcessTotals().cached <= arg.size);
        audit_residence(NO_CONTEXT);
    }
    audit_chunks();
}

void op_fail_system(Operation *op) {
    if (op->form % 4 == 2) {
        arg.size = machine.mapped + 1 + op->size % 65536 * (1 + op->extra);
        STEP(machine.address_limit = arg.size);
    } else if (op->form % 4 == 3) {
        arg.choice = op->extra % PLACEMENTS;
        STEP(machine.placement = arg.choice);
    } else {
        arg.flags = op->flags % 32 == 0 ? ALL_CALLS : op->flags % 32;
        arg.count = (op->extra + 1) % 8;
        arg.choice = op->form % 4;
        STEP(machine_fail(arg.flags, arg.count, arg.choice));
    }
}

/* Another thread's chunk dies with the thread, and its cache passes to the process. */
void op_hand_over(Operation *op) {
    /* See op_thread. */
    if (op->flags < 252)
        return;
    arg.size = op->size % 100000;
    arg.choice = op->form % 4;
    STEP(result = chunk_of_dead_thread(arg.size, arg.choice));
    STEP(chunks[SPARE_CHUNK] = result);
    restore_cache_limit();
    use_any_pointer(op, SPARE_CHUNK, 0);
    run.work += 1 << 19;
}
