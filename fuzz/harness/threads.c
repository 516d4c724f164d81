/*
 * The threads target: three threads use one Concurrent context, under a schedule that the input
 * gives. Records have the usual layout, and here mean:
 *
 *   opcode   a deed, modulo their number      subject   the thread, and the one it yields to
 *   form     the first slot                   flags     when it yields: first, and then how often
 *   extra    how many slots, or a huge one    size      as usual, up to LARGEST
 *
 * The header's second byte chooses the source, the block sizes and a limit. In an input that
 * knows the opcode for sampling, its bits 5 and 6 have every chunk profiled, and guarded.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/harness/machine.h"
#include "fuzz/harness/program.h"
#include "fuzz/harness/schedule.h"
#include "fuzz/harness/targets.h"

#if defined(__has_feature) && !defined(__SANITIZE_THREAD__)
#if __has_feature(thread_sanitizer)
#define __SANITIZE_THREAD__ 1
#endif
#endif

BEGIN_BY_TURNS

enum { SLOTS = 64, LONGEST_RUN = 32, CHILD_SLOTS = 4, LARGEST = 100000, BUFFER_SIZE = 1 << 20 };
enum { BY_HEAP, BY_SOURCE, BY_BUFFER, SUPPLIES };

/* The order is a stored format. */
typedef enum Deed { ALLOCATE_CHUNK, FREE, RESIZE, CHILD, ASK, EXIT, MEET, REPLACE, DEEDS } Deed;

typedef struct Slot {
    unsigned char *chunk;
    size_t size;
    bool is_taken;      /* by a thread that is in the middle of a call */
    atomic_uint passes; /* the synchronisation with which a program would hand the chunk over */
} Slot;

static struct {
    const Program *program;
    MemoryContext parent, shared;
    size_t limit;
    size_t empty_size;
    bool may_refuse;
    atomic_size_t source_bytes;
    Slot slots[SLOTS];
    MemoryContext children[ACTORS][CHILD_SLOTS];
    bool is_begun[MAX_OPERATIONS];
    bool is_busy[ACTORS];
    bool is_meeting;
    atomic_uint deeds_done[ACTORS], meetings;
} play;

static void *take_block(void *unused, size_t size) {
    (void)unused;
    atomic_fetch_add_explicit(&play.source_bytes, size, memory_order_relaxed);
    return malloc(size);
}

static void give_block(void *unused, void *block, size_t size) {
    (void)unused;
    atomic_fetch_sub_explicit(&play.source_bytes, size, memory_order_relaxed);
    free(block);
}

static void *resize_shared_block(void *unused, void *block, size_t old_size, size_t size) {
    (void)unused;
    atomic_fetch_add_explicit(&play.source_bytes, size - old_size, memory_order_relaxed);
    return realloc(block, size);
}

/* Each slot's chunk is filled with a byte of its own, so chunks that overlap spoil each other. */
static int byte_of(const Slot *slot) { return 1 + (int)(slot - play.slots); }

static void require_contents(const Slot *slot, const unsigned char *chunk, size_t size) {
    REQUIRE(size == 0 || (chunk[0] == byte_of(slot) && memcmp(chunk, chunk + 1, size - 1) == 0));
}

static void keep(Slot *slot, unsigned char *chunk, size_t size) {
    if (chunk == NULL) {
        REQUIRE(play.may_refuse && mcxt_error_code() == MCXT_ERROR_OUT_OF_MEMORY);
        return;
    }
    slot->chunk = memset(chunk, byte_of(slot), size);
    slot->size = size;
}

static void free_slot(Slot *slot) {
    if (slot->chunk == NULL)
        return;
    require_contents(slot, slot->chunk, slot->size);
    pfree(slot->chunk);
    slot->chunk = NULL;
}

static void allocate_slot(Slot *slot, size_t size) {
    if (slot->chunk != NULL)
        return;
    switch (byte_of(slot) % 4) {
    case 0:
        keep(slot, MemoryContextMalloc(play.shared, size), size);
        break;
    case 1:
        keep(slot, mcxt_MemoryContextAllocExtended(play.shared, size, MCXT_ALLOC_NO_OOM), size);
        break;
    default:
        keep(slot, MemoryContextAllocExtended(play.shared, size, MCXT_ALLOC_NO_OOM), size);
    }
}

static void resize_slot(Slot *slot, size_t size) {
    if (slot->chunk == NULL)
        return;
    unsigned char *resized = repalloc_extended(slot->chunk, size, MCXT_ALLOC_NO_OOM);
    REQUIRE(resized != NULL || size > slot->size);
    if (resized != NULL)
        require_contents(slot, resized, size < slot->size ? size : slot->size);
    keep(slot, resized, size);
}

static void use_slot(Slot *slot, Deed deed, size_t size) {
    if (slot->is_taken)
        return;
    slot->is_taken = true;
    atomic_load_explicit(&slot->passes, memory_order_acquire);
    if (deed == FREE || deed == REPLACE)
        free_slot(slot);
    if (deed == ALLOCATE_CHUNK || deed == REPLACE)
        allocate_slot(slot, size);
    if (deed == RESIZE)
        resize_slot(slot, size);
    if (deed == ASK && slot->chunk != NULL)
        REQUIRE(GetMemoryChunkContext(slot->chunk) == play.shared &&
                GetPointerContext(slot->chunk + slot->size / 2) == play.shared &&
                GetMemoryChunkUsableSize(slot->chunk) >= slot->size);
    atomic_fetch_add_explicit(&slot->passes, 1, memory_order_release);
    slot->is_taken = false;
}

static void toggle_child(MemoryContext *child, size_t size) {
    if (*child != NULL) {
        MemoryContextSetParent(*child, size % 2 == 0 ? play.shared : NULL);
        MemoryContextDelete(*child);
        *child = NULL;
        return;
    }
    *child = MemoryContextTryCreate(play.shared, "child",
                                    &(MemoryContextOptions){.init_block_size = 1024});
    REQUIRE((*child != NULL && MemoryContextMalloc(*child, size) != NULL) || play.may_refuse);
}

static MemoryContextWalkAction count_context(const MemoryContextInfo *info, void *count) {
    (void)info;
    ++*(size_t *)count;
    return MCXT_WALK_CONTINUE;
}

/* The other threads are done with the context, though one may be exiting. */
static void audit_play(bool none_is_exiting) {
    MemoryContextCheck(play.parent);
    size_t expected = 2, found = 0, live_bytes = 0;
    for (size_t i = 0; i < (size_t)ACTORS * CHILD_SLOTS; i++)
        expected += play.children[i / CHILD_SLOTS][i % CHILD_SLOTS] != NULL;
    MemoryContextWalk(play.parent, count_context, &found);
    REQUIRE(found == expected);
    for (Slot *slot = play.slots; slot < play.slots + SLOTS; slot++) {
        if (slot->chunk != NULL)
            require_contents(slot, slot->chunk, slot->size);
        live_bytes += slot->chunk != NULL ? slot->size : 0;
    }
    MemoryContextCounters counters = {0};
    MemoryContextMemConsumed(play.parent, &counters);
    REQUIRE(counters.totalspace - counters.freespace >= live_bytes);
    REQUIRE(!none_is_exiting ||
            counters.totalspace == MemoryContextMemAllocated(play.parent, true));
    REQUIRE(play.limit == 0 || MemoryContextMemPeak(play.parent) <= play.limit);
}

static void meet(unsigned actor, unsigned form) {
    play.is_meeting = true;
    for (unsigned other = 0; other < ACTORS; other++) {
        while (other != actor && play.is_busy[other])
            schedule_wait(other);
        atomic_load_explicit(&play.deeds_done[other], memory_order_acquire);
    }
    audit_play(false);
    if (form % 4 == 1)
        MemoryContextTrim(play.parent);
    if (form % 4 == 2)
        MemoryContextIsEmpty(play.shared);
    if (form % 4 == 3) {
        MemoryContextReset(play.shared);
        memset(play.children, 0, sizeof play.children);
        for (Slot *slot = play.slots; slot < play.slots + SLOTS; slot++)
            slot->chunk = NULL;
    }
    atomic_fetch_add_explicit(&play.meetings, 1, memory_order_release);
    play.is_meeting = false;
}

static void do_deed(unsigned actor, Deed deed, const Operation *operation) {
    bool is_huge = operation->extra == UINT8_MAX - LONGEST_RUN + 1;
    size_t size = operation->size % LARGEST * (is_huge ? 64 : 1);
    if (deed == MEET) {
        meet(actor, operation->form);
    } else if (deed == CHILD) {
        toggle_child(&play.children[actor][operation->form % CHILD_SLOTS], size);
    } else {
        for (size_t i = 0; i <= operation->extra % LONGEST_RUN; i++)
            use_slot(&play.slots[(operation->form + i) % SLOTS], deed, size);
    }
    if (deed == ASK && operation->form % 4 == 1)
        machine_wait(600);
    if (deed == ASK && operation->form % 4 == 2)
        MemoryContextTrimCache();
    if (deed == ASK) {
        REQUIRE(MemoryContextProcessTotals().in_contexts <= PTRDIFF_MAX);
        size_t held = MemoryContextMemAllocated(play.shared, true);
        size_t peak = MemoryContextMemPeak(play.shared);
        size_t most = play.limit != 0 ? play.limit : PTRDIFF_MAX;
        REQUIRE(held >= play.empty_size && held <= most && peak >= play.empty_size && peak <= most);
    }
}

static unsigned actor_of(size_t at) { return play.program->operations[at].subject % ACTORS; }

/* The first record that has not been begun: any actor's, or one's own. */
static size_t next_record(unsigned actor) {
    size_t at = 0;
    while (at < play.program->length &&
           (play.is_begun[at] || (actor != ACTORS && actor_of(at) != actor)))
        at++;
    return at;
}

static bool take_turn(unsigned actor) {
    for (size_t at; (at = next_record(actor)) < play.program->length;) {
        const Operation *operation = &play.program->operations[at];
        Deed deed = (Deed)(operation->opcode % DEEDS);
        while (play.is_meeting)
            schedule_wait(actor + 1);
        atomic_load_explicit(&play.meetings, memory_order_acquire);
        play.is_begun[at] = true;
        schedule_plan(operation->flags % 32, operation->flags / 32,
                      1 + operation->subject / ACTORS % (ACTORS - 1));
        if (deed == EXIT)
            return true;
        play.is_busy[actor] = true;
        do_deed(actor, deed, operation);
        REQUIRE(!schedule_holds_lock());
        atomic_fetch_add_explicit(&play.deeds_done[actor], 1, memory_order_release);
        play.is_busy[actor] = false;
        /* With no yields, the records run in their order. */
        size_t next = next_record(ACTORS);
        if (next < play.program->length)
            schedule_pass(actor_of(next));
    }
    return false;
}

static void set_stage(unsigned choices, bool has_limit) {
    static const MemoryBlockSource source = {
        .allocate = take_block, .free = give_block, .resize = resize_shared_block};
    static _Alignas(16) char buffer[BUFFER_SIZE];
    MemoryContextOptions options = {.init_block_size = 1024};
    if (choices % SUPPLIES == BY_SOURCE)
        options.source = &source;
    if (choices % SUPPLIES == BY_BUFFER) {
        options.buffer = buffer;
        options.buffer_size = sizeof buffer;
    }
    play.parent = MemoryContextCreateExtended(NULL, "parent", &options);
    bool is_small = choices / SUPPLIES % 2;
    play.shared = is_small ? ConcurrentContextCreate(play.parent, "shared", 0, 2048, 8192)
                           : ConcurrentContextCreate(play.parent, "shared", ALLOCSET_DEFAULT_SIZES);
    play.limit = has_limit ? (size_t)16384 << choices / 8 : 0;
    MemoryContextSetLimit(play.parent, play.limit);
    play.may_refuse = has_limit || options.buffer != NULL;
}

void fuzz_threads(const uint8_t *bytes, size_t length) {
    Program program;
    if (!decode_program(bytes, length, &program))
        return;
#ifndef __SANITIZE_THREAD__
    /* ThreadSanitizer leaves no room for the machine's region. */
    machine_restart();
#endif
    memset(&play, 0, sizeof play);
    play.program = &program;
    /* A quarantine would keep freed chunks in their lanes. */
    size_t quarantine = MemoryContextSetQuarantine(0);
    MemoryDefaultSource chosen = MemoryContextSetDefaultSource(MCXT_SOURCE_HEAP);
    unsigned sampling = bytes[0] > OP_sampling ? bytes[1] / 32 % 4 : 0;
    REQUIRE(MemoryContextSetProfileRate(sampling % 2) && MemoryContextSetGuardRate(sampling / 2));
    set_stage((unsigned)program.failing_request - 1, program.keeps_failing);
    play.empty_size = MemoryContextMemAllocated(play.shared, false);
    schedule_run(take_turn);

    audit_play(true);
    for (Slot *slot = play.slots; slot < play.slots + SLOTS; slot++)
        free_slot(slot);
    /* Every thread has gone, so no lane is left, unless a free was lost. */
    MemoryContextTrim(play.shared);
    REQUIRE(MemoryContextMemAllocated(play.shared, false) == play.empty_size);
    MemoryContextDelete(play.parent);
    REQUIRE(play.source_bytes == 0);
    REQUIRE(MemoryContextSetProfileRate(0) && MemoryContextSetGuardRate(0));
    MemoryContextSetDefaultSource(chosen);
    MemoryContextSetQuarantine(quarantine);
}

END_BY_TURNS
