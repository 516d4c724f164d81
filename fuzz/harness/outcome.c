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
            return (uintptr_t)block->start + block->size - chunk->address - chunk->filled;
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
    if (model.contexts[request->context].supply == FROM_MALLOC)
        return request->size + request->alignment <= LARGEST_TOUCHED;
    return request->size <= LARGEST_TOUCHED || !(request->flags & MCXT_ALLOC_ZERO);
}

void expect_error(int code) {
    arg.code = code;
    if (code == 0)
        VERIFY(raised == 0);
    else
        EXPECT(raised == arg.code);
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
    if (raised == MCXT_ERROR_INVALID_SIZE && !is_too_large(request))
        VERIFY(said("unexpected alloc chunk size"));
    else if (raised == MCXT_ERROR_INVALID_SIZE && !request->overflows)
        VERIFY(said("invalid memory alloc request size"));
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
            gaps += own.nblocks + (model.contexts[slot].kind == MCXT_KIND_SLAB);
        }
    }
    return debug_variant() || taken > supplied->buffer_size
               ? 0
               : (supplied->buffer_size - taken) / gaps;
}

bool has_cause_to_fail(const ModelContext *supplied, size_t limited, size_t bytes) {
    if (source.refusals > run.refusals_before || bytes >= BEYOND_ANY_SUPPLY)
        return true;
    /* A size class adds up to a quarter. */
    size_t needed = bytes + (bytes < MCXT_BUFFER_SIZE ? bytes / 4 : 0) + OVERHEAD;
    for (; limited != NO_CONTEXT; limited = model.contexts[limited].parent) {
        size_t limit = model.contexts[limited].limit;
        if (limit != 0 && MemoryContextMemAllocated(contexts[limited], true) + needed > limit)
            return true;
    }
    return supplied->supply == FROM_BUFFER && needed > sure_gap(supplied);
}

bool check_grant(const Request *request, bool counts_for_injection) {
    bool injected = counts_for_injection && model_failure_is_due(request->context);
    AGREE(result == NULL);
    if (!injected && result != NULL)
        return true;
    run.has_failed = true;
    size_t bytes = request->size + request->alignment;
    if (!injected && !has_cause_to_fail(&model.contexts[request->context], request->context, bytes))
        EXPECT(result != NULL);
    if (request->flags & MCXT_ALLOC_NO_OOM) {
        EXPECT(raised == 0 && result == NULL);
        if (request->quiet)
            VERIFY(errno == ENOMEM);
    } else {
        EXPECT(raised == MCXT_ERROR_OUT_OF_MEMORY && said("out of memory"));
        /* Only a limit that refused is named. */
        if (injected)
            VERIFY(!said("has a limit"));
        else if (source.refusals == run.refusals_before && bytes < BEYOND_ANY_SUPPLY &&
                 model.contexts[request->context].supply != FROM_BUFFER)
            VERIFY(said("has a limit") || strlen(mcxt_error_message()) > 2000);
    }
    audit_chunks();
    return false;
}
