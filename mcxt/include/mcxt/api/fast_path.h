/*
 * Private: the part of the allocator that is compiled into its callers.
 *
 * Each function here returns NULL when it can't serve a request, and the caller then asks the
 * library. The library picks a path for a context by opening or closing the size ranges below; the
 * debug variants close them all, so code compiled from this header works with every variant.
 */
#ifndef MCXT_API_FAST_PATH_H
#define MCXT_API_FAST_PATH_H

#include <string.h>

#include "alloc.h"

/*
 * The default model costs a call in a shared library. This one does not, but it puts all the
 * thread-locals of the file that defines the variable in the 1.6 KB that glibc keeps for everything
 * that dlopen loads. So a plug-in must ask for it. musl can't dlopen this model.
 */
#if defined(__GLIBC__) && (!defined(__PIC__) || defined(__PIE__) || defined(MCXT_STATIC_TLS) ||    \
                           defined(MCXT_SHARED_LIBRARY))
#define MCXT_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#else
#define MCXT_THREAD_LOCAL __thread
#endif

/** This thread's current context. NULL stands for its top context, which may not exist yet. */
#ifndef _WIN32
MCXT_API MCXT_THREAD_LOCAL MemoryContext mcxt_current_context;
#else
/* A DLL can't export a thread-local variable. Compilers merge these calls, as they do errno's. */
MCXT_API MemoryContext *mcxt_current_context_address(void) __attribute__((const));
#undef mcxt_current_context
#define mcxt_current_context (*mcxt_current_context_address())
#endif

/* Headers and links share memory with whatever the program last kept there. */
typedef uint64_t mcxt_word __attribute__((may_alias));

#define MCXT_HEADER_SIZE ((size_t)8)
#define MCXT_HEADER_CLASS_SHIFT 14
#define MCXT_INLINE_CLASS_LIMIT 1024
#define MCXT_ROUND8(size) (((size) + 7) & ~(size_t)7)

/** The start of every context. Programs compile this layout in, so no field may move. */
typedef struct mcxt_fast_state {
    char *cursor; /* the free space that is being carved */
    char *end;
    uint64_t stamp;      /* the secret of the headers that are written now */
    size_t class_from;   /* the first size that gets a size class and a header */
    size_t always_zero;  /* a program built against 0.1 reads this as class_count */
    size_t bump_limit;   /* plain requests up to this size are carved with no header */
    size_t nofree_limit; /* so are nofree requests up to this one */
    size_t class_count;  /* how many sizes, from class_from, get a class */
    char **freelists;    /* one for each class, or NULL */
    ptrdiff_t list_room; /* the bytes that the freelists may still take */
    size_t resize_limit; /* the library's own fast paths resize chunks up to this size */
} mcxt_fast_state;

/** The part of a Concurrent context that this thread last allocated from. */
typedef struct mcxt_lane_hint {
    mcxt_fast_state *lane;
    size_t not_key; /* the complement of that context's class_from, so that 0 matches none */
} mcxt_lane_hint;

#ifndef _WIN32
MCXT_API MCXT_THREAD_LOCAL mcxt_lane_hint mcxt_last_lane;
#else
MCXT_API mcxt_lane_hint *mcxt_last_lane_address(void) __attribute__((const));
#undef mcxt_last_lane
#define mcxt_last_lane (*mcxt_last_lane_address())
#endif

/** Whether that lane stands in for a context, all of whose own ranges are then closed. */
MCXT_INLINE bool mcxt_has_lane(const mcxt_fast_state *state) {
    return state->class_from == ~mcxt_last_lane.not_key;
}

/*
 * Classes step by 8 bytes up to 136. After that there are eight to each doubling, each 8 bytes more
 * than a round number, so that a chunk and its header fill a multiple of 16. These count in words.
 */
#define MCXT_CLASS_OF_WORDS(n)                                                                     \
    ((n) <= 17 ? (n) : (n) <= 33 ? ((n) + 18) / 2 : (n) <= 65 ? ((n) + 70) / 4 : ((n) + 206) / 8)
#define MCXT_STEP_OF_WORDS(n) ((n) <= 17 ? 1 : (n) <= 33 ? 2 : (n) <= 65 ? 4 : 8)
#define MCXT_STRIDE_OF_WORDS(n) (((((n) + 6) | (MCXT_STEP_OF_WORDS(n) - 1)) - 5) * 8)
#define MCXT_TABLE4(f, n) f(n), f((n) + 1), f((n) + 2), f((n) + 3)
#define MCXT_TABLE16(f, n)                                                                         \
    MCXT_TABLE4(f, n), MCXT_TABLE4(f, (n) + 4), MCXT_TABLE4(f, (n) + 8), MCXT_TABLE4(f, (n) + 12)
#define MCXT_TABLE64(f, n)                                                                         \
    MCXT_TABLE16(f, n), MCXT_TABLE16(f, (n) + 16), MCXT_TABLE16(f, (n) + 32),                      \
        MCXT_TABLE16(f, (n) + 48)

#define MCXT_CLASS_ENTRY(n)                                                                        \
    {                                                                                              \
        MCXT_CLASS_OF_WORDS(n) << MCXT_HEADER_CLASS_SHIFT, MCXT_CLASS_OF_WORDS(n),                 \
            MCXT_STRIDE_OF_WORDS(n)                                                                \
    }

typedef struct mcxt_class_entry {
    uint32_t header; /* a header's value, less the size */
    uint16_t size_class;
    uint16_t stride; /* the bytes that a chunk takes with its header */
} mcxt_class_entry;

/** For 1 to 1,024 bytes, at index (size - 1) / 8. */
static const mcxt_class_entry mcxt_class_table[MCXT_INLINE_CLASS_LIMIT / 8]
    __attribute__((unused)) = {MCXT_TABLE64(MCXT_CLASS_ENTRY, 1),
                               MCXT_TABLE64(MCXT_CLASS_ENTRY, 65)};

/*
 * Headers and links are multiplied by one of these when written, and by the other when read. Their
 * product is 1, and a stray write to any byte reads back as a number that is far out of range.
 */
#define MCXT_SCRAMBLER UINT64_C(0x9e3779b97f4a7c15)
#define MCXT_UNSCRAMBLER UINT64_C(0xf1de83e19937733d)

/* Bits that no chunk's address has. AArch64 may keep a tag in the top byte. */
#ifdef __aarch64__
#define MCXT_LINK_CHECK UINT64_C(0x00ff000000000007)
#else
#define MCXT_LINK_CHECK UINT64_C(0xffff000000000007)
#endif

MCXT_INLINE uint64_t mcxt_link_decode(const char *chunk, uint64_t link) {
    return (link ^ (uintptr_t)chunk) * MCXT_UNSCRAMBLER;
}

MCXT_INLINE uint64_t mcxt_header_encode(const char *chunk, uint64_t stamp, uint64_t value) {
    return (value * MCXT_UNSCRAMBLER) ^ stamp ^ (uintptr_t)chunk;
}

/* Lets the compiler drop the caller's test for NULL on the paths that succeed. */
MCXT_INLINE void *mcxt_not_null(void *chunk) {
    if (chunk == NULL)
        __builtin_unreachable();
    return chunk;
}

/*
 * Holds a chunk that will be returned. gcc would merge a plain local with the caller's variable,
 * and then warn that a longjmp to the caller's PG_TRY might clobber it.
 */
typedef struct mcxt_result {
    char *chunk;
} mcxt_result;

/* clang would keep an array and an index apart, and then run out of registers. */
#ifdef __clang__
#define MCXT_IN_ONE_REGISTER(pointer, size)                                                        \
    do {                                                                                           \
        if (!__builtin_constant_p(size))                                                           \
            __asm__("" : "+r"(pointer));                                                           \
    } while (0)
#else
#define MCXT_IN_ONE_REGISTER(pointer, size) ((void)0)
#endif

/** Carves a chunk with no header. The size is at least 1 and far from overflow. */
MCXT_INLINE void *mcxt_fast_carve(mcxt_fast_state *state, size_t size) {
    mcxt_result carved = {state->cursor};
    uintptr_t next = (uintptr_t)carved.chunk + MCXT_ROUND8(size);
    if (MCXT_UNLIKELY(next > (uintptr_t)state->end))
        return NULL;
    state->cursor = carved.chunk + MCXT_ROUND8(size);
    return mcxt_not_null(carved.chunk);
}

/**
 * Takes a chunk from a class's freelist, or else carves one, and writes its header. It declines a
 * chunk whose address has any of the misaligned bits.
 */
MCXT_INLINE void *mcxt_fast_take(mcxt_fast_state *state, const mcxt_class_entry *entry, size_t size,
                                 uintptr_t misaligned) {
    mcxt_result taken;
    char **list = state->freelists;
    MCXT_IN_ONE_REGISTER(entry, size);
    if (list != NULL && (taken.chunk = *(list += entry->size_class)) != NULL) {
        uint64_t next;
        MCXT_IN_ONE_REGISTER(list, size);
        if (MCXT_UNLIKELY((uintptr_t)taken.chunk & misaligned))
            return NULL;
        next = mcxt_link_decode(taken.chunk, *(mcxt_word *)(void *)taken.chunk);
        if (MCXT_UNLIKELY(next & MCXT_LINK_CHECK))
            return NULL;
        *list = (char *)(uintptr_t)next;
        state->list_room += entry->stride;
    } else {
        char *header = state->cursor;
        if (MCXT_UNLIKELY((uintptr_t)header + entry->stride > (uintptr_t)state->end ||
                          (((uintptr_t)header + MCXT_HEADER_SIZE) & misaligned)))
            return NULL;
        state->cursor = header + entry->stride;
        taken.chunk = header + MCXT_HEADER_SIZE;
    }
    ((mcxt_word *)(void *)taken.chunk)[-1] =
        mcxt_header_encode(taken.chunk, state->stamp, entry->header + size);
    return mcxt_not_null(taken.chunk);
}

/** Serves a size that is in the context's range of classes. */
MCXT_INLINE void *mcxt_fast_classed(mcxt_fast_state *state, size_t size) {
    size_t index = (size - 1) / 8;
    /* No range is wider, but gcc would warn a caller whose size is known to be large. */
    if (index >= MCXT_INLINE_CLASS_LIMIT / 8)
        __builtin_unreachable();
    return mcxt_fast_take(state, &mcxt_class_table[index], size, 0);
}

MCXT_INLINE bool mcxt_gets_class(const mcxt_fast_state *state, size_t size) {
    return !(__builtin_constant_p(size) && size > MCXT_INLINE_CLASS_LIMIT) &&
           size - state->class_from < state->class_count;
}

/** The whole fast path of an allocation. */
MCXT_INLINE void *mcxt_fast_alloc(MemoryContext context, size_t size, int flags) {
    mcxt_fast_state *state = (mcxt_fast_state *)(void *)context;
    mcxt_result served = {NULL};
    if (MCXT_UNLIKELY(state == NULL || (unsigned)flags >= 2 * MCXT_ALLOC_NOFREE))
        return NULL;
    /* A constant size that is out of range compiles to the call alone. */
    if (__builtin_constant_p(size) && size - 1 >= MCXT_BUFFER_SIZE)
        return NULL;
    if (flags & MCXT_ALLOC_NOFREE) {
        if (MCXT_LIKELY(size - 1 < state->nofree_limit) ||
            (mcxt_has_lane(state) && size - 1 < (state = mcxt_last_lane.lane)->nofree_limit))
            served.chunk = (char *)mcxt_fast_carve(state, size);
    } else if (mcxt_gets_class(state, size) ||
               (MCXT_UNLIKELY(size - 1 >= state->bump_limit) && mcxt_has_lane(state) &&
                mcxt_gets_class(state = mcxt_last_lane.lane, size))) {
        served.chunk = (char *)mcxt_fast_classed(state, size);
    } else if (MCXT_LIKELY(size - 1 < state->bump_limit)) {
        served.chunk = (char *)mcxt_fast_carve(state, size);
    }
    if ((flags & MCXT_ALLOC_ZERO) && MCXT_LIKELY(served.chunk != NULL))
        return mcxt_not_null(memset(served.chunk, 0, size));
    return served.chunk;
}

/* The body of an inline allocation function: the fast path, or else the exported function. */
#if defined(MCXT_NO_INLINE) || defined(MEMORY_CONTEXT_CHECKING)
#define MCXT_FAST_OR(context, size, flags, call) return call
#else
#define MCXT_FAST_OR(context, size, flags, call)                                                   \
    void *mcxt_chunk = mcxt_fast_alloc(context, size, flags);                                      \
    return MCXT_LIKELY(mcxt_chunk != NULL) ? mcxt_chunk : call
#endif

#endif
