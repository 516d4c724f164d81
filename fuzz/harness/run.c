#include "fuzz/harness/run.h"

#include "fuzz/harness/helper.h"
#include "mcxt/layout/context.h"
#include "mcxt/source/address_map.h"

enum { WORK_BUDGET = 1 << 20, MAX_RECORDED = 1 << 14 };

Run run;

static size_t recorded[MAX_RECORDED];
static size_t recorded_count;

bool run_recall(size_t seen) {
    if (recorded_count == MAX_RECORDED)
        return false;
    if (run.rules.side == SIDE_INLINE)
        recorded[recorded_count] = seen;
    arg.value = recorded[recorded_count++];
    return run.rules.side != SIDE_INLINE;
}

bool run_has_budget(void) { return run.work < WORK_BUDGET; }

void attempt(void (*call)(unsigned form), unsigned form) {
    run.refusals_before = refusals_so_far();
    tools_mark();
    ATTEMPT(call(form));
    run.was_tight |= refusals_so_far() != 0;
}

/* For what only sets the scene, which has no answer to a refusal. */
static void make_reliable(bool is_reliable) {
    arg.choice = is_reliable;
    if (source.failing_request != 0 || machine.until_failure != 0 || machine.address_limit != 0)
        TRACE("machine.is_reliable = source.is_reliable = arg.choice;");
    machine.is_reliable = source.is_reliable = is_reliable;
}

static bool sets_own_scene(Opcode opcode) {
    return (group_of(opcode) & (DAMAGE | SUNDRIES | OUTSIDERS)) || opcode == OP_wait ||
           opcode == OP_sampling || opcode == OP_profile;
}

void ensure_top(void) {
    if (model.contexts[TOP].live)
        return;
    ModelContext *top = model_create(TOP, NO_CONTEXT);
    top->init_block_size = ALLOCSET_DEFAULT_INITSIZE;
    top->max_block_size = ALLOCSET_DEFAULT_MAXSIZE;
    top->supply = model.default_supply;
    bool was_reliable = machine.is_reliable;
    make_reliable(true);
    if (run.rules.avoids_malloc) {
        EXPECT(MemoryContextInitExtended(
            &(MemoryContextOptions){.init_block_size = 1024, .source = &resizing_source}));
        top->supply = FROM_SOURCE;
        top->supply_number = top->born_at;
    }
    STEP(contexts[TOP] = TopMemoryContext);
    make_reliable(was_reliable);
    top->bytes = top->first_bytes = MemoryContextMemAllocated(contexts[TOP], false);
}

/*
 * A call that ended in a fatal report never left its context, and may have ended its chunk's
 * sample. No program would have gone on.
 */
static void forget_fatal_calls(void) {
    run.profiles_all = false;
#if MCXT_CHECKING
    FOR_LIVE_CONTEXTS(slot) { contexts[slot]->debug.thread_inside = NULL; }
#endif
}

/* The sides call the library from different code, which the guard would take for other sites. */
static void name_site(size_t site) {
#ifdef MCXT_PATH_PROBES
    mcxt_probe_site = run.rules.compares ? site : 0;
#else
    (void)site;
#endif
}

#define AS_ENTRY(name) op_##name,

const Operation *run_operations(void) {
    static void (*const handlers[])(Operation *) = {OPERATIONS(AS_ENTRY)};
    while (run.position < run.program->length && run_has_budget()) {
        Operation *op = &run.program->operations[run.position++];
        if (op->opcode == OP_end_try && run.scopes > 0)
            return op;
        if (run.rules.ignored & group_of(op->opcode))
            continue;
        if (trace_file != NULL)
            fprintf(trace_file, "/* %s */\n", opcode_name(op->opcode));
        if (sets_own_scene(op->opcode))
            make_reliable(true);
        name_site(1 + (size_t)op->opcode);
        handlers[op->opcode](op);
        if (sets_own_scene(op->opcode))
            make_reliable(false);
        if (group_of(op->opcode) == DAMAGE)
            forget_fatal_calls();
        ensure_top();
        audit_budgets(op->opcode);
    }
    return NULL;
}

static void start(void) {
    TRACE("=run");
    STEP(source_restart());
    STEP(machine_restart());
    tools_restart();
    STEP(MemoryContextSetBadFree(MCXT_BAD_FREE_RAISE));
    STEP(hooks_run = 0);
    STEP(MemoryContextSetDefaultSource(MCXT_SOURCE_MALLOC));
    arg.size = USUAL_QUARANTINE;
    STEP(MemoryContextSetQuarantine(arg.size));
    if (run.rules.side == SIDE_COLD)
        STEP(force_cold_paths(true));
    ensure_top();
    model.current = TOP;
    if (run.rules.source_fails) {
        arg.count = run.program->failing_request;
        arg.choice = run.program->keeps_failing;
        STEP(source_fail(arg.count, arg.choice));
    }
}

/* Whatever has failed, each context serves a request once nothing stands in its way. */
static void prove_usable(void) {
    STEP(source_fail(0, false));
    STEP(machine_fail(0, 0, false), machine.address_limit = 0);
    for (arg.context = TOP; arg.context < CONTEXT_SLOTS; arg.context++) {
        if (model.contexts[arg.context].live && model.contexts[arg.context].limit != 0)
            STEP(MemoryContextSetLimit(contexts[arg.context], 0));
        model.contexts[arg.context].limit = 0;
    }
    for (size_t slot = TOP; slot < CONTEXT_SLOTS; slot++) {
        size_t size = model.contexts[slot].chunk_size;
        if (model.contexts[slot].live)
            allocate_plainly(slot, size != 0 ? size : 600);
    }
}

/* Callbacks may raise errors, move contexts and switch to them, but each runs only once. */
static void delete_all(void) {
    for (size_t slot = CONTEXT_SLOTS - 1; slot >= TOP; slot--) {
        if (!model.contexts[slot].live || model.contexts[slot].parent != NO_CONTEXT)
            continue;
        STEP(mcxt_current_context = contexts[SPARE_CONTEXT]);
        model.current = NO_CONTEXT;
        delete_context(slot);
        slot = CONTEXT_SLOTS;
    }
}

static void finish(void) {
    TRACE("/* the end: check and delete everything */");
    arg.count = model.injected;
    VERIFY(MemoryContextFailAllocation(contexts[TOP], 0, false) == arg.count);
    model.until_failure = 0;
    if (run.rules.source_fails || machine.ever_refused != 0)
        prove_usable();
    audit_everything();
    detach_segment();

    /* The current context can't be deleted, so one more is current while the others go. */
    make_reliable(true);
    STEP(contexts[SPARE_CONTEXT] = AllocSetContextCreate(NULL, "last", ALLOCSET_SMALL_SIZES));
    make_reliable(false);
    delete_all();
    STEP(mcxt_current_context = NULL);
    STEP(MemoryContextDelete(contexts[SPARE_CONTEXT]));
    if (run.has_helper)
        STEP(helper_end());
    EXPECT(source_is_idle());
    arg.count = model.hooks_run;
    EXPECT(hooks_run == arg.count);

    force_cold_paths(false);
    if (run.has_sampled)
        EXPECT(MemoryContextSetProfileRate(0) && MemoryContextSetGuardRate(0));
    STEP(MemoryContextSetQuarantine(0));
    MemoryContextSetRandomize(false);
    arg.size = run.cache_limit;
    EXPECT(MemoryContextTrimCache() <= arg.size);
    EXPECT(MemoryContextProcessTotals().in_contexts == 0 &&
           MemoryContextProcessTotals().cached == 0);
    if (!model.has_abandoned) {
        tools_check_balance();
        REQUIRE(mcxt_block_search(run.lent_block, NULL, NULL) == NULL);
    }
    MemoryContextSetCacheLimit(SIZE_MAX);
    /* A refusal may have kept a mapping off the library's list. */
    arg.flags = model.has_abandoned || (machine.ever_refused & (MAPS | UNMAPS));
    VERIFY(machine_unload() == 0 || arg.flags);
}

void run_program(Program *program, Rules rules) {
    run = (Run){.rules = rules,
                .program = program,
                .cache_limit = SIZE_MAX,
                .quarantine = debug_variant() ? USUAL_QUARANTINE : 0};
    memset(&model, 0, sizeof model);
    recorded_count = 0;
    start();
    run_operations();
    finish();
    name_site(0);
}
