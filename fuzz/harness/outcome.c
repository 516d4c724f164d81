/* From operands to a request, and from a request to the outcomes that are allowed. */
#include "fuzz/harness/run.h"

#define KNOWN_FLAGS (MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO | MCXT_ALLOC_NOFREE)
#define LARGEST_ALIGNMENT ((size_t)128 << 20)
/* No source gives this much, and no malloc. */
#define BEYOND_ANY_SUPPLY (UINT64_C(1) << 49)

/* More than the headers, red zones and rounding that come with any one request. */
enum { OVERHEAD = 1024 };

int flags_from(unsigned operand) {
    static const int unknown[] = {0x10, 0x100, 0x200, INT32_MIN};
    return (int)(operand % 16) | (operand >= 240 ? unknown[operand % 4] : 0);
}

size_t alignment_from(unsigned operand) {
    static const size_t rare[] = {0, 48, SIZE_MAX, 1 << 28, 1 << 27, 1 << 22, 1 << 16, 1 << 14};
    return operand >= 240 ? rare[operand % 8] : (size_t)1 << (operand + 4) % 14;
}

/* The room in a block after the context's newest chunk, if the source can tell. */
static size_t room_left(size_t context) {
    for (size_t i = model.live_count; i-- > 0;) {
        const ModelChunk *chunk = &model.chunks[model.live_chunks[i]];
        const Block *block = source_find((void *)chunk->address);
        if (chunk->context == context && block != NULL)
            return (uintptr_t)block->start + block->size - chunk->address - chunk->size;
    }
    return 512;
}

size_t size_for(Operation *op, size_t context) {
    size_t slab_size = model.contexts[context].chunk_size;
    if (slab_size != 0 && op->extra % 16 != 15)
        return slab_size;
    if (op->near_block_end)
        op->size += room_left(context);
    op->near_block_end = false;
    return op->size;
}

static bool is_too_large(const Request *request) {
    size_t most = request->flags & MCXT_ALLOC_HUGE ? SIZE_MAX / 2 : 0x3fffffff;
    return request->overflows || request->size > most;
}

static bool has_bad_size(const Request *request) {
    size_t slab_size = model.contexts[request->context].chunk_size;
    return is_too_large(request) || (slab_size != 0 && request->size != slab_size);
}

static bool has_bad_argument(const Request *request) {
    return (request->flags & ~KNOWN_FLAGS) || __builtin_popcountl(request->alignment) != 1 ||
           request->alignment > LARGEST_ALIGNMENT;
}

bool is_affordable(const Request *request) {
    if (has_bad_size(request) || has_bad_argument(request) || request->size >= BEYOND_ANY_SUPPLY)
        return true;
    Supply supply = model.contexts[request->context].supply;
    size_t bytes = request->size + request->alignment;
    bool is_untouched = HAS_PROBES && !(request->flags & MCXT_ALLOC_ZERO);
    if (supply == FROM_HEAP && !debug_variant())
        return request->size <= LARGEST_TOUCHED_ON_HEAP || is_untouched;
    if (supply == FROM_HEAP && request->size > NEVER_FILLED)
        return is_untouched && !has_tool() && !run.randomizes && bytes <= 4 * NEVER_FILLED;
    if (supply == FROM_HEAP || supply == FROM_MALLOC)
        return bytes <= (supply == FROM_HEAP ? 1 << 20 : LARGEST_TOUCHED);
    return request->size <= LARGEST_TOUCHED || !(request->flags & MCXT_ALLOC_ZERO);
}

void expect_error(int code) {
    arg.code = code;
    if (code == 0)
        VERIFY(raised == 0);
    else
        EXPECT(raised == arg.code);
}

/* Every other request that may return NULL is made while an earlier error is being handled. */
void attempt_request(void (*call)(unsigned form), unsigned form, const Request *request) {
    run.handles_error = (request->flags & MCXT_ALLOC_NO_OOM) && request->size % 2 == 0;
    if (run.handles_error)
        STEP(raise_and_catch(EARLIER_ERROR));
    else if (request->flags & MCXT_ALLOC_NO_OOM)
        STEP(FlushErrorState());
    attempt(call, form);
}

/* A request that returns NULL records why, but leaves alone what PG_RE_THROW would raise. */
static void check_error_aside(int code) {
    arg.code = code;
    EXPECT(mcxt_error_code() == arg.code);
    arg.code = run.handles_error ? EARLIER_ERROR : code;
    arg.flags = run.handles_error;
    VERIFY(code_of_rethrow() == arg.code && said("earlier") == arg.flags);
}

bool check_refusal(const Request *request) {
    bool bad_size = has_bad_size(request);
    bool bad_argument = has_bad_argument(request);
    if (!bad_size && !bad_argument)
        return false;
    if (request->quiet)
        EXPECT(raised == 0 && result == NULL && errno == ENOMEM);
    else if (bad_size && bad_argument)
        EXPECT(raised == MCXT_ERROR_INVALID_SIZE || raised == MCXT_ERROR_INVALID_ARGUMENT);
    else
        expect_error(bad_size ? MCXT_ERROR_INVALID_SIZE : MCXT_ERROR_INVALID_ARGUMENT);
    bool blames_size = request->quiet || raised == MCXT_ERROR_INVALID_SIZE;
    if (blames_size && !is_too_large(request))
        VERIFY(said("unexpected alloc chunk size"));
    else if (blames_size && (request->quiet || !request->overflows))
        VERIFY(said("invalid memory alloc request size"));
    if (request->quiet)
        check_error_aside(MCXT_ERROR_INVALID_SIZE);
    AGREE(raised);
    return true;
}

/* However its blocks lie in a buffer, one of the gaps between them is at least this large. */
static size_t sure_gap(const ModelContext *supplied) {
    size_t taken = OVERHEAD;
    size_t gaps = 2;
    for (size_t slot = TOP; slot < CONTEXT_SLOTS; slot++) {
        if (model.contexts[slot].live &&
            model.contexts[slot].supply_number == supplied->supply_number) {
            MemoryContextCounters own;
            MemoryContextMemConsumed(contexts[slot], &own);
            taken += MemoryContextMemAllocated(contexts[slot], false);
            gaps += own.nblocks + (model.contexts[slot].kind == MCXT_KIND_SLAB ||
                                   model.contexts[slot].kind == MCXT_KIND_CONCURRENT);
        }
    }
    return debug_variant() || taken > supplied->buffer_size
               ? 0
               : (supplied->buffer_size - taken) / gaps;
}

size_t bytes_needed(const ModelContext *context, size_t bytes) {
    /* A Slab's slots are as wide as the most that any request has needed. */
    if (context->kind == MCXT_KIND_SLAB)
        bytes += context->widest_alignment * (debug_variant() ? 3 : 2);
    /* A lane holds its own structure too. */
    if (context->kind == MCXT_KIND_CONCURRENT)
        bytes += OVERHEAD;
    /* A size class adds up to an eighth, and a block's bitmaps a thirty-second. */
    return bytes +
           (bytes < 2 * MCXT_BUFFER_SIZE ? bytes / 6
            : debug_variant()            ? bytes / 16
                                         : 0) +
           OVERHEAD +
           (context->supply != FROM_HEAP ? 0
            : bytes < 250 << 10          ? 1024
                                         : 4096);
}

bool has_cause_to_fail(const ModelContext *supplied, size_t limited, size_t bytes) {
    if (refusals_so_far() > run.refusals_before || bytes >= BEYOND_ANY_SUPPLY)
        return true;
    size_t needed = bytes_needed(supplied, bytes);
    for (; limited != NO_CONTEXT; limited = model.contexts[limited].parent) {
        size_t limit = model.contexts[limited].limit;
        if (limit != 0 && MemoryContextMemAllocated(contexts[limited], true) + needed > limit)
            return true;
    }
    return supplied->supply == FROM_BUFFER && needed > sure_gap(supplied);
}

/* The nearest context, from this one up, whose limit the last error names; or NO_CONTEXT. */
static size_t limiter_named(size_t context) {
    while (context != NO_CONTEXT &&
           !said_as("has a limit of %zu bytes", model.contexts[context].limit))
        context = model.contexts[context].parent;
    return context;
}

/* Only a limit that refused is named. */
static void check_cause_is_named(const Request *request, bool injected) {
    arg.size = request->size;
    VERIFY(said_as("out of memory: Failed on request of size %zu ", (size_t)arg.size));
    if (injected)
        VERIFY(!said("has a limit"));
    else if (refusals_so_far() == run.refusals_before && request->size < BEYOND_ANY_SUPPLY &&
             model.contexts[request->context].supply != FROM_BUFFER)
        VERIFY(said("has a limit"));
    REQUIRE(!said("has a limit") || limiter_named(request->context) != NO_CONTEXT);
}

/* Before memory is called out, those who share it give up what they hold free. */
static void check_all_was_tried(const Request *request) {
    const ModelContext *context = &model.contexts[request->context];
    size_t root = limiter_named(request->context);
    if (root == NO_CONTEXT && context->supply == FROM_BUFFER &&
        refusals_so_far() == run.refusals_before) {
        root = request->context;
        while (model.contexts[model.contexts[root].parent].supply_number == context->supply_number)
            root = model.contexts[root].parent;
    }
    /* What is at or below a Concurrent context may be in another thread's hands. */
    if (!run.has_concurrent)
        audit_trimmed(root);
    /* A block that was had, but could not be entered in the books, goes back to the cache. */
    arg.size = bytes_needed(context, request->size + request->alignment) + 4096;
    if (root == NO_CONTEXT && machine.refusals > 0 && source.refusals == 0 &&
        (context->supply == FROM_HEAP || context->supply == FROM_MALLOC) &&
        request->size < BEYOND_ANY_SUPPLY)
        VERIFY(MemoryContextProcessTotals().cached <= arg.size);
}

bool check_grant(const Request *request, bool counts_for_injection) {
    ModelContext *context = &model.contexts[request->context];
    bool injected = counts_for_injection && model_failure_is_due(request->context);
    model_note_request(request->context, request->alignment);
    AGREE(result == NULL);
    if (!injected && result != NULL)
        return true;
    run.was_tight = true;
    size_t bytes = request->size + request->alignment * (debug_variant() ? 2 : 1);
    if (!injected && !has_cause_to_fail(context, request->context, bytes))
        EXPECT(result != NULL);
    if (request->flags & MCXT_ALLOC_NO_OOM)
        EXPECT(raised == 0 && result == NULL && errno == ENOMEM);
    else
        EXPECT(raised == MCXT_ERROR_OUT_OF_MEMORY);
    check_cause_is_named(request, injected);
    if (!injected)
        check_all_was_tried(request);
    if (request->flags & MCXT_ALLOC_NO_OOM)
        check_error_aside(MCXT_ERROR_OUT_OF_MEMORY);
    audit_chunks();
    return false;
}
