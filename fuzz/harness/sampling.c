/*
 * The operations that switch the heap profile and the guard, and what must hold of their samples.
 */
#include <sys/syscall.h>
#include <unistd.h>

#include "fuzz/harness/drills.h"
#include "fuzz/harness/mishap_scenes.h"
#include "fuzz/harness/profile_reader.h"
#include "fuzz/harness/run.h"
#include "fuzz/harness/watch_scenes.h"
#include "mcxt/entry/sampling.h"
#include "mcxt/os/lock.h"

static size_t profiled_chunks;
/* Without the probes, the library remembers this from one run to the next. */
static bool has_ever_profiled;

void op_sampling(Operation *op) {
    /* These tables are part of the format. */
    static const size_t profile_rates[] = {1, 0, 64, 1024, 2, 16384, 300, SIZE_MAX};
    static const size_t guard_rates[] = {1, 0, 2, 5, 20, 300, 3, SIZE_MAX};
    arg.size = run.profile_rate = profile_rates[op->form % 8];
    arg.count = guard_rates[op->flags % 8];
    /* A printed program can't do this, so it repeats the run exactly only at rates of 0 and 1. */
    mcxt_chance_seed(1 + (size_t)op->subject);
    watch_scene_prepare();
    EXPECT(MemoryContextSetProfileRate(arg.size) && MemoryContextSetGuardRate(arg.count));
    /* A context joins when a request leaves the inline path, and on the cold side all do. */
    FOR_LIVE_CONTEXTS(slot) {
        if (run.rules.compares) {
            MemoryContext current = MemoryContextSwitchTo(contexts[slot]);
            MemoryContextSetProfileRate(arg.size);
            mcxt_current_context = current;
        }
    }
    run.has_profiled |= arg.size != 0;
    has_ever_profiled |= run.has_profiled;
    run.has_sampled |= arg.size != 0 || arg.count != 0;
    /* Any context but the current one might serve some requests before it joins. */
    run.profiles_all = arg.size == 1 && run.position == 1;
    run.work += 1 << 14;
}

bool is_guarded(uintptr_t address) { return mcxt_guard_at((void *)address) != NULL; }

/* Every sample is a live chunk, of the size and the context that the model knows. */
static void audit_sample(mcxt_sample *sample) {
    const char *pointer =
        sample->guard != NULL ? sample->guard->block.start : sample->chunk.pointer;
    profiled_chunks += sample->site != NULL;
    ModelChunk chunk;
    bool is_known = model_find_occupant((uintptr_t)pointer, &chunk);
    if (model.has_unlisted_chunks || (is_known && chunk.address != (uintptr_t)pointer) ||
        (is_known && model.contexts[chunk.context].is_guest))
        return;
    REQUIRE(is_known && chunk.size == sample->chunk.size);
    REQUIRE(contexts[chunk.context] == mcxt_public_context(sample->context));
    if (sample->site == NULL)
        return;
    mcxt_path path;
    mcxt_path_write(&path, contexts[chunk.context]);
    REQUIRE(strcmp(mcxt_path_text(&path), mcxt_path_text(&sample->site->path)) == 0 ||
            machine.ever_refused != 0);
}

/* The kernel says whether it can read a byte, without a fault. */
static bool is_readable(uintptr_t address) {
    return syscall(SYS_faccessat, -1, address, 0) == 0 || errno != EFAULT;
}

/* A dead chunk that was guarded can't be touched, unless its slot has had another since. */
static void audit_dead_guarded_chunks(void) {
    for (size_t slot = 0; slot < model.chunk_count; slot++) {
        const ModelChunk *chunk = &model.chunks[slot];
        const mcxt_guard_slot *guard = mcxt_guard_at((void *)chunk->address);
        if (guard != NULL && chunk->state != CHUNK_LIVE && chunk->supply != FROM_BUFFER &&
            !model_find_occupant((uintptr_t)guard->block.start, &(ModelChunk){0}))
            REQUIRE(!is_readable(chunk->address) || (model.has_unlisted_chunks && run.has_lapped));
    }
}

void audit_samples(void) {
    if (!run.has_sampled)
        return;
    const mcxt_guard_slot *slots = mcxt_guards.slots;
    run.has_lapped = slots != NULL && slots[MCXT_GUARD_SLOTS - 1].state != MCXT_GUARD_UNUSED;
    size_t listed_chunks = profiled_chunks = 0;
    FOR_LIVE_CONTEXTS(slot) {
        if (model.contexts[slot].supply != FROM_BUFFER)
            listed_chunks += model_holdings(slot, false).chunks;
        if (model.contexts[slot].parent != NO_CONTEXT)
            continue;
        mcxt_lock(MCXT_LOCK_SAMPLES);
        mcxt_samples_visit(contexts[slot], mcxt_samples_of, audit_sample);
        mcxt_unlock(MCXT_LOCK_SAMPLES);
    }
    if (run.profiles_all && !model.has_unlisted_chunks && machine.ever_refused == 0 &&
        machine.refusals == 0)
        REQUIRE(profiled_chunks == listed_chunks);
    audit_dead_guarded_chunks();
}

void op_profile(Operation *op) {
    audit_samples();
    arg.context = op->form % 2 ? model_pick_context(op->subject) : NO_CONTEXT;
    /* No profile is as short as this. */
    arg.size = op->flags % 4 == 3 ? op->extra : SIZE_MAX;
    arg.flags = (HAS_PROBES ? run.has_profiled : has_ever_profiled) && arg.size == SIZE_MAX;
    EXPECT(MemoryContextProfileWrite(contexts[arg.context], report_file(arg.size)) == arg.flags);
    arg.code = (HAS_PROBES ? run.has_profiled : has_ever_profiled) ? ENOSPC : ENOTSUP;
    if (arg.flags)
        EXPECT(profile_in_report(NULL).period != 0);
    else
        EXPECT(errno == arg.code && said("could not write the heap profile"));
    run.work += 1 << 17;
}

void op_watch(Operation *op) {
    unsigned form = op->form % 8;
    arg.choice = op->subject % (MCXT_KIND_CONCURRENT + 1);
    arg.size = 17 + op->size % 2000;
    mcxt_chance_seed(1 + (size_t)op->subject);
    if (form < 4) {
        arg.flags = op->flags % FATES;
        arg.code = op->extra % MISUSES;
        arg.value = op->form / 8;
        STEP(watch_scene_guard(arg.choice, arg.flags, arg.code, arg.size, arg.value));
    } else if (form < 6) {
        arg.flags = op->flags % 4;
        STEP(watch_scene_waiting(arg.choice, arg.flags, arg.size));
    } else if (form == 6) {
        arg.count = op->flags % 8;
        arg.other = op->extra % 8;
        arg.value = op->form < 128 ? 1 : 700;
        STEP(watch_scene_sites(arg.choice, arg.count, arg.other, arg.size, arg.value));
    } else {
        arg.flags = op->flags % 4;
        STEP(watch_scene_exit_file(arg.flags));
    }
    run.has_sampled = true;
    has_ever_profiled |= run.has_profiled |= form >= 4;
    run.profiles_all = false;
    run.work += 1 << 18;
}

void op_mishap(Operation *op) {
    arg.size = 17 + op->size % 2000;
    if (op->form % 8 < MISHAPS) {
        arg.code = op->form % 8;
        arg.choice = op->subject % (MCXT_KIND_CONCURRENT + 1);
        arg.flags = op->flags % 4;
        watch_scene_prepare();
        STEP(mishap_scene(arg.code, arg.choice, arg.size, arg.flags));
        run.work += 1 << 20;
        return;
    }
    arg.code = op->flags % 3;
    arg.count = 1 + op->extra % 16;
    mcxt_chance_seed(1 + (size_t)op->subject);
    STEP(mishap_scene_tables(arg.code, arg.count, arg.size));
    has_ever_profiled = run.has_profiled = run.has_sampled = true;
    run.profiles_all = false;
    run.work += 1 << 18;
}

void op_drill(Operation *op) {
    /* It costs as much as many runs. */
    if (op->subject < 224)
        return;
    arg.code = op->form % DRILL_COUNT;
    arg.choice = (op->subject - 224) % (MCXT_KIND_CONCURRENT + 1);
    arg.size = 1 + op->size % 2000;
    arg.value = (size_t)op->extra << 8 | op->flags;
    watch_scene_prepare();
    STEP(drill_run(arg.code, arg.choice, arg.size, arg.value));
    run.work += 1 << 20;
}
