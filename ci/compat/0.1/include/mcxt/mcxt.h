/* Generated from mcxt's sources by ci/package/amalgamate.py. Edit those, not this. */

/* ---- mcxt/include/mcxt/mcxt.h ---- */
/*
 * mcxt: trees of memory contexts, each freed in one step.
 *
 * This is the only header to include. It is C11 and usable from C++. Define MCXT_NO_INLINE first
 * to make every allocation a call into the library.
 */
#ifndef MCXT_H
#define MCXT_H


/* ---- mcxt/include/mcxt/api/alloc.h ---- */
/*
 * Allocating. Every chunk is aligned to 8 bytes, and a request for 0 bytes gives a distinct chunk.
 * Unless a function says otherwise, it raises an error rather than return NULL.
 */
#ifndef MCXT_API_ALLOC_H
#define MCXT_API_ALLOC_H


/* ---- mcxt/include/mcxt/api/fast_path.h ---- */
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


/* ---- mcxt/include/mcxt/api/types.h ---- */
/* The version, limits, flags and types that the rest of the API shares. */
#ifndef MCXT_API_TYPES_H
#define MCXT_API_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>


/* ---- mcxt/include/mcxt/api/symbols.h ---- */
/*
 * Maps each source name to its linker symbol. The prefix lets mcxt link beside libraries that hold
 * PostgreSQL's own allocator. Inline functions are not listed: each calls its prefixed twin.
 */
#ifndef MCXT_API_SYMBOLS_H
#define MCXT_API_SYMBOLS_H

#define AllocSetContextCreate mcxt_AllocSetContextCreate
#define BumpContextCreate mcxt_BumpContextCreate
#define FlushErrorState mcxt_FlushErrorState
#define GenerationContextCreate mcxt_GenerationContextCreate
#define GetMemoryChunkContext mcxt_GetMemoryChunkContext
#define GetMemoryChunkSpace mcxt_GetMemoryChunkSpace
#define GetMemoryChunkUsableSize mcxt_GetMemoryChunkUsableSize
#define MemoryContextAllocAligned mcxt_MemoryContextAllocAligned
#define MemoryContextAllocHuge mcxt_MemoryContextAllocHuge
#define MemoryContextCalloc mcxt_MemoryContextCalloc
#define MemoryContextCheck mcxt_MemoryContextCheck
#define MemoryContextCreateExtended mcxt_MemoryContextCreateExtended
#define MemoryContextDelete mcxt_MemoryContextDelete
#define MemoryContextDeleteChildren mcxt_MemoryContextDeleteChildren
#define MemoryContextFailAllocation mcxt_MemoryContextFailAllocation
#define MemoryContextGetIdentifier mcxt_MemoryContextGetIdentifier
#define MemoryContextGetKind mcxt_MemoryContextGetKind
#define MemoryContextGetLimit mcxt_MemoryContextGetLimit
#define MemoryContextGetName mcxt_MemoryContextGetName
#define MemoryContextGetParent mcxt_MemoryContextGetParent
#define MemoryContextInit mcxt_MemoryContextInit
#define MemoryContextInitExtended mcxt_MemoryContextInitExtended
#define MemoryContextIsEmpty mcxt_MemoryContextIsEmpty
#define MemoryContextMalloc mcxt_MemoryContextMalloc
#define MemoryContextMemAllocated mcxt_MemoryContextMemAllocated
#define MemoryContextMemConsumed mcxt_MemoryContextMemConsumed
#define MemoryContextMemPeak mcxt_MemoryContextMemPeak
#define MemoryContextRealloc mcxt_MemoryContextRealloc
#define MemoryContextRegisterResetCallback mcxt_MemoryContextRegisterResetCallback
#define MemoryContextReset mcxt_MemoryContextReset
#define MemoryContextResetChildren mcxt_MemoryContextResetChildren
#define MemoryContextResetOnly mcxt_MemoryContextResetOnly
#define MemoryContextSetCacheLimit mcxt_MemoryContextSetCacheLimit
#define MemoryContextSetIdentifier mcxt_MemoryContextSetIdentifier
#define MemoryContextSetLimit mcxt_MemoryContextSetLimit
#define MemoryContextSetNoFree mcxt_MemoryContextSetNoFree
#define MemoryContextSetParent mcxt_MemoryContextSetParent
#define MemoryContextSetQuarantine mcxt_MemoryContextSetQuarantine
#define MemoryContextSetRandomize mcxt_MemoryContextSetRandomize
#define MemoryContextSitesWrite mcxt_MemoryContextSitesWrite
#define MemoryContextStats mcxt_MemoryContextStats
#define MemoryContextStatsDetail mcxt_MemoryContextStatsDetail
#define MemoryContextStatsWrite mcxt_MemoryContextStatsWrite
#define MemoryContextStrdup mcxt_MemoryContextStrdup
#define MemoryContextTrackPeak mcxt_MemoryContextTrackPeak
#define MemoryContextTrimCache mcxt_MemoryContextTrimCache
#define MemoryContextTryCreate mcxt_MemoryContextTryCreate
#define MemoryContextUnregisterResetCallback mcxt_MemoryContextUnregisterResetCallback
#define MemoryContextWalk mcxt_MemoryContextWalk
#define ShmemAddrIsValid mcxt_ShmemAddrIsValid
#define ShmemAlloc mcxt_ShmemAlloc
#define ShmemAllocNoError mcxt_ShmemAllocNoError
#define ShmemAttach mcxt_ShmemAttach
#define ShmemCreate mcxt_ShmemCreate
#define ShmemDetach mcxt_ShmemDetach
#define ShmemGetDefault mcxt_ShmemGetDefault
#define ShmemInitStruct mcxt_ShmemInitStruct
#define ShmemOffsetToPointer mcxt_ShmemOffsetToPointer
#define ShmemPointerToOffset mcxt_ShmemPointerToOffset
#define ShmemRemove mcxt_ShmemRemove
#define ShmemSegmentAlloc mcxt_ShmemSegmentAlloc
#define ShmemSegmentAllocNoError mcxt_ShmemSegmentAllocNoError
#define ShmemSegmentFreeSpace mcxt_ShmemSegmentFreeSpace
#define ShmemSegmentInitStruct mcxt_ShmemSegmentInitStruct
#define ShmemSegmentInitStructWith mcxt_ShmemSegmentInitStructWith
#define ShmemSegmentSize mcxt_ShmemSegmentSize
#define ShmemSegmentWalk mcxt_ShmemSegmentWalk
#define ShmemSetDefault mcxt_ShmemSetDefault
#define ShmemTryAttach mcxt_ShmemTryAttach
#define ShmemTryCreate mcxt_ShmemTryCreate
#define SlabContextCreate mcxt_SlabContextCreate
#define palloc_aligned mcxt_palloc_aligned
#define pchomp mcxt_pchomp
#define pfree mcxt_pfree
#define pnstrdup mcxt_pnstrdup
#define psprintf mcxt_psprintf
#define pstrdup mcxt_pstrdup
#define pvsnprintf mcxt_pvsnprintf
#define repalloc mcxt_repalloc
#define repalloc0 mcxt_repalloc0
#define repalloc_aligned mcxt_repalloc_aligned
#define repalloc_extended mcxt_repalloc_extended
#define repalloc_huge mcxt_repalloc_huge

#endif

/** The version of this header, in parts and as text. */
#define MCXT_VERSION_MAJOR 0
#define MCXT_VERSION_MINOR 1
#define MCXT_VERSION_PATCH 0
#define MCXT_VERSION "0.1.0"

/* Private spellings of what differs between C and C++, and of compiler attributes. */
#ifdef __cplusplus
#define MCXT_API extern "C" __attribute__((visibility("default")))
#define MCXT_ALIGNOF(type) alignof(type)
#else
#define MCXT_API extern __attribute__((visibility("default")))
#define MCXT_ALIGNOF(type) _Alignof(type)
#endif
#define MCXT_INLINE static inline __attribute__((always_inline, unused))
#define MCXT_NORETURN __attribute__((noreturn))
#define MCXT_MUST_USE __attribute__((warn_unused_result))
#define MCXT_PRINTF(format_at, arguments_at)                                                       \
    __attribute__((__format__(__printf__, format_at, arguments_at)))
#define MCXT_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define MCXT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/** A handle on a memory context. */
typedef struct MemoryContextData *MemoryContext;

/** Flag: allow up to MaxAllocHugeSize bytes. */
#define MCXT_ALLOC_HUGE 0x01
/** Flag: return NULL when memory is out. An invalid request is still an error. */
#define MCXT_ALLOC_NO_OOM 0x02
/** Flag: fill the chunk with zeros. */
#define MCXT_ALLOC_ZERO 0x04
/** Flag: the chunk is never freed or resized; it lives until its context is reset. */
#define MCXT_ALLOC_NOFREE 0x08

/** The largest request without MCXT_ALLOC_HUGE: 1 GB less a byte. */
#define MaxAllocSize ((size_t)0x3fffffff)
/** The largest request with MCXT_ALLOC_HUGE. */
#define MaxAllocHugeSize (SIZE_MAX / 2)
/** Whether palloc accepts this size. */
#define AllocSizeIsValid(size) ((size_t)(size) <= MaxAllocSize)
/** Whether MemoryContextAllocHuge accepts this size. */
#define AllocHugeSizeIsValid(size) ((size_t)(size) <= MaxAllocHugeSize)

/** Requests of this many bytes or more are buffers, and are aligned to ALIGNOF_BUFFER. */
#define MCXT_BUFFER_SIZE 8192
#ifndef BLCKSZ
/** PostgreSQL's name for MCXT_BUFFER_SIZE. Defining it otherwise does not affect the library. */
#define BLCKSZ MCXT_BUFFER_SIZE
#endif
/** The alignment of buffers: a cache line. */
#define ALIGNOF_BUFFER 64
/** Rounds a size or an address up to a multiple of ALIGNOF_BUFFER. */
#define BUFFERALIGN(value)                                                                         \
    (((uintptr_t)(value) + (ALIGNOF_BUFFER - 1)) & ~(uintptr_t)(ALIGNOF_BUFFER - 1))

#endif

/* glibc's default model costs a call in a shared library. musl can't dlopen this model. */
#ifdef __GLIBC__
#define MCXT_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#else
#define MCXT_THREAD_LOCAL __thread
#endif

/** This thread's current context. NULL stands for its top context, which may not exist yet. */
MCXT_API MCXT_THREAD_LOCAL MemoryContext mcxt_current_context;

/* Headers and links share memory with whatever the program last kept there. */
typedef uint64_t mcxt_word __attribute__((may_alias));

#define MCXT_HEADER_SIZE ((size_t)8)
#define MCXT_HEADER_FREE (UINT64_C(1) << 26)
#define MCXT_HEADER_VALUE_SHIFT 58
#define MCXT_CLASS_COUNT 41
#define MCXT_INLINE_CLASS_LIMIT 1024
#define MCXT_ROUND8(size) (((size) + 7) & ~(size_t)7)

/** The start of every context. */
typedef struct mcxt_fast_state {
    char *cursor; /* the uncarved part of the current block */
    char *end;
    uint64_t stamp;      /* what the headers of this block's chunks have in common */
    size_t class_from;   /* sizes from here ... */
    size_t class_count;  /* ... and this many of them get a size class and a header */
    size_t bump_limit;   /* plain requests up to this size are carved bare */
    size_t nofree_limit; /* so are nofree requests up to this one */
    char *freelists[MCXT_CLASS_COUNT];
} mcxt_fast_state;

/* Classes step by 8 bytes up to 128, then four to each doubling. The tables count in words. */
#define MCXT_CLASS_OF_WORDS(n)                                                                     \
    ((n) <= 16 ? (n) : (n) <= 32 ? ((n) + 51) / 4 : (n) <= 64 ? ((n) + 135) / 8 : ((n) + 335) / 16)
#define MCXT_STEP_OF_WORDS(n) ((n) <= 16 ? 1 : (n) <= 32 ? 4 : (n) <= 64 ? 8 : 16)
#define MCXT_STRIDE_OF_WORDS(n) (((((n)-1) | (MCXT_STEP_OF_WORDS(n) - 1)) + 2) * 8)
#define MCXT_TABLE4(f, n) f(n), f((n) + 1), f((n) + 2), f((n) + 3)
#define MCXT_TABLE16(f, n)                                                                         \
    MCXT_TABLE4(f, n), MCXT_TABLE4(f, (n) + 4), MCXT_TABLE4(f, (n) + 8), MCXT_TABLE4(f, (n) + 12)
#define MCXT_TABLE64(f, n)                                                                         \
    MCXT_TABLE16(f, n), MCXT_TABLE16(f, (n) + 16), MCXT_TABLE16(f, (n) + 32),                      \
        MCXT_TABLE16(f, (n) + 48)

/** The class, and the stride with its header, of 1 to 1,024 bytes, at index (size - 1) / 8. */
static const struct {
    uint16_t size_class[MCXT_INLINE_CLASS_LIMIT / 8];
    uint16_t stride[MCXT_INLINE_CLASS_LIMIT / 8];
} mcxt_class_table __attribute__((unused)) = {
    {MCXT_TABLE64(MCXT_CLASS_OF_WORDS, 1), MCXT_TABLE64(MCXT_CLASS_OF_WORDS, 65)},
    {MCXT_TABLE64(MCXT_STRIDE_OF_WORDS, 1), MCXT_TABLE64(MCXT_STRIDE_OF_WORDS, 65)}};

/*
 * A freelist link is multiplied and keyed on its own address, so that a write to any of its bytes
 * decodes to bits that no chunk's address has. AArch64 may keep a tag in the top byte.
 */
#define MCXT_LINK_DECODER UINT64_C(0x9e3779b97f4a7c15)
#ifdef __aarch64__
#define MCXT_LINK_CHECK UINT64_C(0x00ff000000000007)
#else
#define MCXT_LINK_CHECK UINT64_C(0xffff000000000007)
#endif

MCXT_INLINE uint64_t mcxt_link_decode(const char *chunk, uint64_t link) {
    return (link ^ (uintptr_t)chunk) * MCXT_LINK_DECODER;
}

/* What the low half of a header is keyed on. It covers the value, which lies in the high half. */
MCXT_INLINE uint32_t mcxt_header_mask(const char *header, uint64_t value) {
    return (uint32_t)((uintptr_t)header + value * 8);
}

MCXT_INLINE uint64_t mcxt_header_encode(const char *header, uint64_t stamp, uint64_t value) {
    return stamp ^ mcxt_header_mask(header, value) ^ (value << MCXT_HEADER_VALUE_SHIFT);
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

/** Carves a chunk with no header. The size is at least 1 and far from overflow. */
MCXT_INLINE void *mcxt_fast_carve(mcxt_fast_state *state, size_t size) {
    mcxt_result carved = {state->cursor};
    uintptr_t next = (uintptr_t)carved.chunk + MCXT_ROUND8(size);
    if (MCXT_UNLIKELY(next > (uintptr_t)state->end))
        return NULL;
    state->cursor = carved.chunk + MCXT_ROUND8(size);
    return mcxt_not_null(carved.chunk);
}

/** Takes a chunk from its class's freelist, or else carves one. */
MCXT_INLINE void *mcxt_fast_classed(mcxt_fast_state *state, size_t size) {
    size_t index = (size - 1) / 8;
    size_t size_class;
    mcxt_result freed;
    /* No context opens a wider range, but gcc would warn a caller whose size is known to be large.
     */
    if (index >= MCXT_INLINE_CLASS_LIMIT / 8)
        __builtin_unreachable();
    size_class = mcxt_class_table.size_class[index];
    freed.chunk = state->freelists[size_class];
    if (MCXT_LIKELY(freed.chunk == NULL)) {
        char *header = state->cursor;
        size_t stride = mcxt_class_table.stride[index];
        if (MCXT_UNLIKELY((uintptr_t)header + stride > (uintptr_t)state->end))
            return NULL;
        state->cursor = header + stride;
        *(mcxt_word *)(void *)header = mcxt_header_encode(header, state->stamp, size_class);
        return mcxt_not_null(header + MCXT_HEADER_SIZE);
    }
    {
        mcxt_word *words = (mcxt_word *)(void *)freed.chunk;
        uint64_t next = mcxt_link_decode(freed.chunk, words[0]);
        if (MCXT_UNLIKELY(next & MCXT_LINK_CHECK))
            return NULL;
        state->freelists[size_class] = (char *)(uintptr_t)next;
        words[-1] ^= MCXT_HEADER_FREE;
        return freed.chunk;
    }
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
        if (MCXT_LIKELY(size - 1 < state->nofree_limit))
            served.chunk = (char *)mcxt_fast_carve(state, size);
    } else if (!(__builtin_constant_p(size) && size > MCXT_INLINE_CLASS_LIMIT) &&
               size - state->class_from < state->class_count) {
        served.chunk = (char *)mcxt_fast_classed(state, size);
    } else if (MCXT_LIKELY(size - 1 < state->bump_limit)) {
        served.chunk = (char *)mcxt_fast_carve(state, size);
    }
    if ((flags & MCXT_ALLOC_ZERO) && MCXT_LIKELY(served.chunk != NULL))
        return mcxt_not_null(memset(served.chunk, 0, size));
    return served.chunk;
}

/* The body of an inline allocation function: the fast path, or else its exported twin. */
#if defined(MCXT_NO_INLINE) || defined(MEMORY_CONTEXT_CHECKING)
#define MCXT_FAST_OR(context, size, flags, twin_call) return twin_call
#else
#define MCXT_FAST_OR(context, size, flags, twin_call)                                              \
    void *mcxt_chunk = mcxt_fast_alloc(context, size, flags);                                      \
    return MCXT_LIKELY(mcxt_chunk != NULL) ? mcxt_chunk : twin_call
#endif

#endif

/** The exported twins of the inline functions below, for other languages. */
MCXT_API void *mcxt_palloc(size_t size);
MCXT_API void *mcxt_palloc0(size_t size);
MCXT_API void *mcxt_palloc_extended(size_t size, int flags);
MCXT_API void *mcxt_palloc_nofree(size_t size);
MCXT_API void *mcxt_palloc0_nofree(size_t size);
MCXT_API void *mcxt_MemoryContextAlloc(MemoryContext context, size_t size);
MCXT_API void *mcxt_MemoryContextAllocZero(MemoryContext context, size_t size);
MCXT_API void *mcxt_MemoryContextAllocExtended(MemoryContext context, size_t size, int flags);
MCXT_API size_t mcxt_add_size(size_t a, size_t b);
MCXT_API size_t mcxt_mul_size(size_t a, size_t b);

/** Allocates in the current context. */
MCXT_INLINE void *palloc(size_t size) {
    MCXT_FAST_OR(mcxt_current_context, size, 0, mcxt_palloc(size));
}

/** Allocates zeroed memory in the current context. */
MCXT_INLINE void *palloc0(size_t size) {
    MCXT_FAST_OR(mcxt_current_context, size, MCXT_ALLOC_ZERO, mcxt_palloc0(size));
}

/** Allocates in the current context, with MCXT_ALLOC_ flags. */
MCXT_INLINE void *palloc_extended(size_t size, int flags) {
    MCXT_FAST_OR(mcxt_current_context, size, flags, mcxt_palloc_extended(size, flags));
}

/** Allocates a chunk that lives until reset. It has no header, and can't be freed or resized. */
MCXT_INLINE void *palloc_nofree(size_t size) {
    MCXT_FAST_OR(mcxt_current_context, size, MCXT_ALLOC_NOFREE, mcxt_palloc_nofree(size));
}

/** As palloc_nofree, zeroed. */
MCXT_INLINE void *palloc0_nofree(size_t size) {
    MCXT_FAST_OR(mcxt_current_context, size, MCXT_ALLOC_NOFREE | MCXT_ALLOC_ZERO,
                 mcxt_palloc0_nofree(size));
}

/** Allocates in the given context. */
MCXT_INLINE void *MemoryContextAlloc(MemoryContext context, size_t size) {
    MCXT_FAST_OR(context, size, 0, mcxt_MemoryContextAlloc(context, size));
}

/** Allocates zeroed memory in the given context. */
MCXT_INLINE void *MemoryContextAllocZero(MemoryContext context, size_t size) {
    MCXT_FAST_OR(context, size, MCXT_ALLOC_ZERO, mcxt_MemoryContextAllocZero(context, size));
}

/** Allocates in the given context, with MCXT_ALLOC_ flags. */
MCXT_INLINE void *MemoryContextAllocExtended(MemoryContext context, size_t size, int flags) {
    MCXT_FAST_OR(context, size, flags, mcxt_MemoryContextAllocExtended(context, size, flags));
}

/** Allocates up to MaxAllocHugeSize bytes in the given context. */
MCXT_API void *MemoryContextAllocHuge(MemoryContext context, size_t size);

/** Allocates in the current context at a multiple of alignment, a power of two up to 128 MB. */
MCXT_API void *palloc_aligned(size_t size, size_t alignment, int flags);

/** As palloc_aligned, in the given context. */
MCXT_API void *MemoryContextAllocAligned(MemoryContext context, size_t size, size_t alignment,
                                         int flags);

/**
 * malloc for another library's allocator hook: aligned to 16, with no 1 GB limit. On any failure it
 * returns NULL and sets errno to ENOMEM. Free the chunk with pfree.
 */
MCXT_API void *MemoryContextMalloc(MemoryContext context, size_t size);

/** calloc, on the terms of MemoryContextMalloc. */
MCXT_API void *MemoryContextCalloc(MemoryContext context, size_t count, size_t size);

/** Makes every allocation in the context nofree, or stops doing so. Returns the old setting. */
MCXT_API bool MemoryContextSetNoFree(MemoryContext context, bool nofree);

/** Returns a + b, or raises an error if that overflows. */
MCXT_INLINE size_t add_size(size_t a, size_t b) {
    size_t sum;
    return MCXT_UNLIKELY(__builtin_add_overflow(a, b, &sum)) ? mcxt_add_size(a, b) : sum;
}

/** Returns a * b, or raises an error if that overflows. */
MCXT_INLINE size_t mul_size(size_t a, size_t b) {
    size_t product;
    return MCXT_UNLIKELY(__builtin_mul_overflow(a, b, &product)) ? mcxt_mul_size(a, b) : product;
}

/* Private: the body of the typed forms. */
MCXT_INLINE void *mcxt_alloc_typed(size_t size, size_t alignment, int flags) {
    return alignment <= 8 ? palloc_extended(size, flags) : palloc_aligned(size, alignment, flags);
}

/** Allocates one object of a type, with the type's alignment. */
#define palloc_object(type) ((type *)mcxt_alloc_typed(sizeof(type), MCXT_ALIGNOF(type), 0))
/** As palloc_object, zeroed. */
#define palloc0_object(type)                                                                       \
    ((type *)mcxt_alloc_typed(sizeof(type), MCXT_ALIGNOF(type), MCXT_ALLOC_ZERO))
/** Allocates an array with the type's alignment. A count that overflows is an error. */
#define palloc_array(type, count)                                                                  \
    ((type *)mcxt_alloc_typed(mul_size(sizeof(type), count), MCXT_ALIGNOF(type), 0))
/** As palloc_array, zeroed. */
#define palloc0_array(type, count)                                                                 \
    ((type *)mcxt_alloc_typed(mul_size(sizeof(type), count), MCXT_ALIGNOF(type), MCXT_ALLOC_ZERO))

#endif

/* ---- mcxt/include/mcxt/api/context.h ---- */
/*
 * The tree of contexts. One thread at a time may use a tree.
 *
 * An operation that would delete the current context, or disturb one whose callback is running, is
 * an error, raised before anything is freed.
 */
#ifndef MCXT_API_CONTEXT_H
#define MCXT_API_CONTEXT_H


/* ---- mcxt/include/mcxt/api/create.h ---- */
/*
 * Creating contexts, and where their blocks come from.
 *
 * A parent may be NULL, which starts a detached tree. A name is not copied: it must outlive the
 * context. Block sizes run from 1 KB to 1 GB, and those above 8 MB are served as 8 MB. A Slab's
 * need only hold one chunk.
 */
#ifndef MCXT_API_CREATE_H
#define MCXT_API_CREATE_H


/** The min, init and max sizes for a context that may hold much. */
#define ALLOCSET_DEFAULT_MINSIZE 0
#define ALLOCSET_DEFAULT_INITSIZE ((size_t)8 * 1024)
#define ALLOCSET_DEFAULT_MAXSIZE ((size_t)8 * 1024 * 1024)
#define ALLOCSET_DEFAULT_SIZES                                                                     \
    ALLOCSET_DEFAULT_MINSIZE, ALLOCSET_DEFAULT_INITSIZE, ALLOCSET_DEFAULT_MAXSIZE

/** The sizes for a context that holds little. */
#define ALLOCSET_SMALL_MINSIZE 0
#define ALLOCSET_SMALL_INITSIZE ((size_t)1024)
#define ALLOCSET_SMALL_MAXSIZE ((size_t)8 * 1024)
#define ALLOCSET_SMALL_SIZES ALLOCSET_SMALL_MINSIZE, ALLOCSET_SMALL_INITSIZE, ALLOCSET_SMALL_MAXSIZE

/** The sizes for a context that starts small and may grow large. */
#define ALLOCSET_START_SMALL_SIZES                                                                 \
    ALLOCSET_SMALL_MINSIZE, ALLOCSET_SMALL_INITSIZE, ALLOCSET_DEFAULT_MAXSIZE

/** Block sizes for a Slab. */
#define SLAB_DEFAULT_BLOCK_SIZE ((size_t)8 * 1024)
#define SLAB_LARGE_BLOCK_SIZE ((size_t)8 * 1024 * 1024)

/**
 * Creates a general-purpose context. Its first block, which survives resets, has min_context_size
 * bytes, or init_block_size if that is 0. Later blocks double from init_block_size to
 * max_block_size.
 */
MCXT_API MemoryContext AllocSetContextCreate(MemoryContext parent, const char *name,
                                             size_t min_context_size, size_t init_block_size,
                                             size_t max_block_size);

/** Creates a context for chunks that are freed in about the order of their allocation. */
MCXT_API MemoryContext GenerationContextCreate(MemoryContext parent, const char *name,
                                               size_t min_context_size, size_t init_block_size,
                                               size_t max_block_size);

/** Creates a context whose chunks have no header, and are freed only by a reset. */
MCXT_API MemoryContext BumpContextCreate(MemoryContext parent, const char *name,
                                         size_t min_context_size, size_t init_block_size,
                                         size_t max_block_size);

/** Creates a context for chunks of exactly one size. */
MCXT_API MemoryContext SlabContextCreate(MemoryContext parent, const char *name, size_t block_size,
                                         size_t chunk_size);

/** The kinds of context. */
typedef enum MemoryContextKind {
    MCXT_KIND_ALLOCSET,
    MCXT_KIND_GENERATION,
    MCXT_KIND_SLAB,
    MCXT_KIND_BUMP
} MemoryContextKind;

/** Your own supply of blocks. Its functions must return: they may not raise an error or jump. */
typedef struct MemoryBlockSource {
    /** Returns size bytes aligned to 16, or NULL. */
    void *(*allocate)(void *arg, size_t size);
    /** Takes back a block, with the size that it was last given. */
    void (*free)(void *arg, void *block, size_t size);
    /** May be NULL. Resizes a block as realloc does, or returns NULL and leaves it intact. */
    void *(*resize)(void *arg, void *block, size_t old_size, size_t size);
    /** Passed to each function. */
    void *arg;
} MemoryBlockSource;

/** Everything that can be chosen about a new context. A field left zero takes its default. */
typedef struct MemoryContextOptions {
    /** An AllocSet by default. */
    MemoryContextKind kind;
    /** As for AllocSetContextCreate; ALLOCSET_DEFAULT_SIZES by default. */
    size_t min_context_size;
    /** For a Slab, the size of every block. */
    size_t init_block_size;
    size_t max_block_size;
    /** For a Slab only, which needs it. */
    size_t chunk_size;
    /** Where this context and its future children get blocks; the parent's source by default. */
    const MemoryBlockSource *source;
    /** In place of a source: memory that they use until the last of them is deleted. */
    void *buffer;
    size_t buffer_size;
} MemoryContextOptions;

/** Creates a context of any kind. The options, which may be NULL, and their source are copied. */
MCXT_API MemoryContext MemoryContextCreateExtended(MemoryContext parent, const char *name,
                                                   const MemoryContextOptions *options);

/** As MemoryContextCreateExtended, but returns NULL on failure; mcxt_error_message says why. */
MCXT_API MemoryContext MemoryContextTryCreate(MemoryContext parent, const char *name,
                                              const MemoryContextOptions *options);

/** Makes this thread's top context now, if it has none. Otherwise first use makes it. */
MCXT_API void MemoryContextInit(void);

/**
 * Makes this thread's top context with options, such as a buffer. Returns false, with the reason in
 * mcxt_error_message, on failure or if the thread already has one.
 */
MCXT_API bool MemoryContextInitExtended(const MemoryContextOptions *options);

/** Bounds this thread's cache of blocks from malloc, 16 MB at first. Returns the old bound. */
MCXT_API size_t MemoryContextSetCacheLimit(size_t bytes);

/** Gives this thread's cached blocks back to malloc. Returns their size. */
MCXT_API size_t MemoryContextTrimCache(void);

#endif

/** The exported twins of TopMemoryContext, CurrentMemoryContext and MemoryContextSwitchTo. */
MCXT_API MemoryContext mcxt_GetTopMemoryContext(void);
MCXT_API MemoryContext mcxt_GetCurrentMemoryContext(void);
MCXT_API MemoryContext mcxt_MemoryContextSwitchTo(MemoryContext context);

/* Private: the address of the current context, once there is one. */
MCXT_INLINE MemoryContext *mcxt_current_slot(void) {
    if (MCXT_UNLIKELY(mcxt_current_context == NULL))
        (void)mcxt_GetCurrentMemoryContext();
    return &mcxt_current_context;
}

/** The root of this thread's contexts. It is made on first use, and deleted at the thread's exit.
 */
#define TopMemoryContext (mcxt_GetTopMemoryContext())

/** The context in which this thread's palloc allocates; at first, TopMemoryContext. */
#define CurrentMemoryContext (*mcxt_current_slot())

/** Makes a context current, and returns the one that was. */
MCXT_INLINE MemoryContext MemoryContextSwitchTo(MemoryContext context) {
#if defined(MCXT_NO_INLINE) || defined(MEMORY_CONTEXT_CHECKING)
    return mcxt_MemoryContextSwitchTo(context);
#else
    MemoryContext old = CurrentMemoryContext;
    mcxt_current_context = context;
    return old;
#endif
}

/* Private: the body of MCXT_SCOPED_SWITCH. */
MCXT_INLINE void mcxt_switch_back(const MemoryContext *old) { mcxt_current_context = *old; }
#define MCXT_JOIN(a, b) a##b
#define MCXT_SCOPE_NAME(number) MCXT_JOIN(mcxt_scope_, number)

/** Makes a context current until the enclosing block is left, by any means but a longjmp. */
#define MCXT_SCOPED_SWITCH(context)                                                                \
    const MemoryContext MCXT_SCOPE_NAME(__COUNTER__)                                               \
        __attribute__((cleanup(mcxt_switch_back), unused)) = MemoryContextSwitchTo(context)

/** Deletes the context's children, runs its callbacks, and frees all its chunks. */
MCXT_API void MemoryContextReset(MemoryContext context);

/** Runs the context's callbacks and frees all its chunks. Its children stay as they are. */
MCXT_API void MemoryContextResetOnly(MemoryContext context);

/** Does MemoryContextResetOnly to every descendant, children before their parent. */
MCXT_API void MemoryContextResetChildren(MemoryContext context);

/** Deletes the context and all its descendants, children before their parent. */
MCXT_API void MemoryContextDelete(MemoryContext context);

/** Deletes all the context's descendants. */
MCXT_API void MemoryContextDeleteChildren(MemoryContext context);

/**
 * Moves a context, with its descendants, under a new parent, or detaches it if that is NULL. A
 * cycle is an error; so is a move that would break a limit above the new place.
 */
MCXT_API void MemoryContextSetParent(MemoryContext context, MemoryContext parent);

/** The context's parent, or NULL. */
MCXT_API MemoryContext MemoryContextGetParent(MemoryContext context);

/** The name that the context was created with. */
MCXT_API const char *MemoryContextGetName(MemoryContext context);

/** The context's kind. */
MCXT_API MemoryContextKind MemoryContextGetKind(MemoryContext context);

/**
 * Labels the context in statistics; NULL removes the label. The text is not copied. It may lie in
 * the context itself, in which case a reset removes it.
 */
MCXT_API void MemoryContextSetIdentifier(MemoryContext context, const char *identifier);

/** Labels the context with a copy of the text, made in the context itself. */
#define MemoryContextCopyAndSetIdentifier(context, identifier)                                     \
    MemoryContextSetIdentifier(context, MemoryContextStrdup(context, identifier))

/** The context's label, or NULL. */
MCXT_API const char *MemoryContextGetIdentifier(MemoryContext context);

/** A function to run before a context's chunks are freed. */
typedef void (*MemoryContextCallbackFunction)(void *arg);

/** A callback's record. You fill in func and arg and keep it alive, often in the context itself. */
typedef struct MemoryContextCallback {
    MemoryContextCallbackFunction func;
    void *arg;
    struct MemoryContextCallback *next;
} MemoryContextCallback;

/**
 * Runs the callback once, at the context's next reset or delete: children first, newest first. If
 * it raises an error, that operation stops there, and every remaining context is still valid.
 */
MCXT_API void MemoryContextRegisterResetCallback(MemoryContext context,
                                                 MemoryContextCallback *callback);

/** Cancels a callback. One that is not registered is ignored. */
MCXT_API void MemoryContextUnregisterResetCallback(MemoryContext context,
                                                   MemoryContextCallback *callback);

#endif

/* ---- mcxt/include/mcxt/api/cursor.h ---- */
/*
 * Cursors: nofree allocation for tight loops. A cursor is a local variable that holds a slice of a
 * context, so the compiler can keep it in registers as long as its address does not escape.
 */
#ifndef MCXT_API_CURSOR_H
#define MCXT_API_CURSOR_H


/** A cursor. Its fields are private. Don't use two copies of one. */
typedef struct MemoryCursor {
    char *next;
    char *end;
    MemoryContext context;
    uint64_t resets;
} MemoryCursor;

/** The exported twins of the inline functions below, for other languages. */
MCXT_API MemoryCursor mcxt_MemoryCursorOpen(MemoryContext context);
MCXT_API void *mcxt_MemoryCursorAlloc(MemoryCursor *cursor, size_t size);
MCXT_API void mcxt_MemoryCursorClose(MemoryCursor *cursor);

/** Private: a chunk, and the end of the slice that it starts. */
typedef struct mcxt_slice {
    char *chunk;
    char *end;
} mcxt_slice;

/** Private: the slow paths. They take the fields by value, so that the cursor does not escape. */
MCXT_API uint64_t mcxt_cursor_begin(MemoryContext context);
MCXT_API mcxt_slice mcxt_cursor_refill(MemoryContext context, uint64_t resets, char *next,
                                       char *end, size_t size);
MCXT_API void mcxt_cursor_give_back(MemoryContext context, uint64_t resets, char *next, char *end);

/** Opens a cursor. It is valid until the context is reset or deleted; then open another. */
MCXT_INLINE MemoryCursor MemoryCursorOpen(MemoryContext context) {
    MemoryCursor cursor = {NULL, NULL, context, mcxt_cursor_begin(context)};
    return cursor;
}

/* Private: moves the cursor to a new slice, past its first chunk. */
MCXT_INLINE void *mcxt_cursor_adopt(MemoryCursor *cursor, mcxt_slice slice, size_t size) {
    cursor->next = slice.chunk + (size == 0 ? 8 : MCXT_ROUND8(size));
    cursor->end = slice.end;
    return slice.chunk;
}

/** Allocates a nofree chunk in the cursor's context, on the terms of palloc_nofree. */
MCXT_INLINE void *MemoryCursorAlloc(MemoryCursor *cursor, size_t size) {
    mcxt_result carved = {cursor->next};
    if (MCXT_UNLIKELY(size - 1 >= MCXT_BUFFER_SIZE - 1 ||
                      (uintptr_t)carved.chunk + MCXT_ROUND8(size) > (uintptr_t)cursor->end))
        return mcxt_cursor_adopt(
            cursor,
            mcxt_cursor_refill(cursor->context, cursor->resets, carved.chunk, cursor->end, size),
            size);
    cursor->next = carved.chunk + MCXT_ROUND8(size);
    return carved.chunk;
}

/**
 * Gives the rest of the slice back, if the context has carved nothing since. The chunks live on.
 * Closing is optional: it saves at most 32 KB until the next reset. It is harmless after a reset,
 * and not allowed after a delete.
 */
MCXT_INLINE void MemoryCursorClose(MemoryCursor *cursor) {
    mcxt_cursor_give_back(cursor->context, cursor->resets, cursor->next, cursor->end);
    cursor->next = NULL;
    cursor->end = NULL;
}

#endif

/* ---- mcxt/include/mcxt/api/debug.h ---- */
/* Checks, and settings of the debug variants. Every variant has these functions. */
#ifndef MCXT_API_DEBUG_H
#define MCXT_API_DEBUG_H


/**
 * Audits the subtree's links, blocks and freelists. The debug variants also verify every sentinel
 * and all freed memory. Damage is reported on stderr, and the program aborts.
 */
MCXT_API void MemoryContextCheck(MemoryContext context);

/**
 * Sets, for all threads, how many bytes of freed blocks are held back from reuse: at first 4 MB, 16
 * MB with a tool, or MCXT_QUARANTINE_BYTES from the environment. Each context also holds back a
 * sixteenth as much in freed chunks. 0 turns it off. Returns the old bound, always 0 in release.
 */
MCXT_API size_t MemoryContextSetQuarantine(size_t bytes);

/**
 * Sets, for all threads, whether new chunks are filled with changing bytes: off at first, unless
 * MCXT_RANDOMIZE=1 is in the environment. Returns the old setting, always false in release.
 */
MCXT_API bool MemoryContextSetRandomize(bool randomize);

/** The variant of the library that is linked: "release", "checking", "valgrind", "asan", "msan". */
MCXT_API const char *mcxt_variant(void);

#endif

/* ---- mcxt/include/mcxt/api/error.h ---- */
/* Raising and catching errors. */
#ifndef MCXT_API_ERROR_H
#define MCXT_API_ERROR_H

#include <setjmp.h>


/** What went wrong. A program's own codes start at MCXT_ERROR_USER. */
enum {
    MCXT_ERROR_NONE = 0,
    /** The source, a limit or an injected failure refused the memory. */
    MCXT_ERROR_OUT_OF_MEMORY = 1,
    /** A request is too large, overflows, or is the wrong size for a Slab. */
    MCXT_ERROR_INVALID_SIZE = 2,
    /** An alignment, block size, flag or other argument is not allowed. */
    MCXT_ERROR_INVALID_ARGUMENT = 3,
    /** A pointer is not a live chunk that can be freed. */
    MCXT_ERROR_INVALID_POINTER = 4,
    /** The operation would damage the tree, as deleting the current context would. */
    MCXT_ERROR_INVALID_OPERATION = 5,
    /** A call to the operating system or the C library failed. */
    MCXT_ERROR_SYSTEM = 6,
    /** A shared memory segment is foreign, truncated, corrupt or of another version. */
    MCXT_ERROR_INVALID_SEGMENT = 7,
    MCXT_ERROR_USER = 1000
};

/** The code of this thread's last error, or MCXT_ERROR_NONE after FlushErrorState. */
MCXT_API int mcxt_error_code(void);

/** The text of this thread's last error, or "". It is valid until the next error or flush. */
MCXT_API const char *mcxt_error_message(void);

/** Forgets this thread's last error. Call it in a PG_CATCH that does not rethrow. */
MCXT_API void FlushErrorState(void);

/** Raises an error of your own. The message is cut at 4,000 bytes. */
MCXT_API void mcxt_raise(int code, const char *format, ...) MCXT_NORETURN MCXT_PRINTF(2, 3);

/** Raises this thread's last error again; the function behind PG_RE_THROW. */
MCXT_API void mcxt_rethrow(void) MCXT_NORETURN;

/** Receives an error that no PG_TRY catches. It may exit, jump or throw; if it returns, abort. */
typedef void (*mcxt_error_handler)(int code, const char *message);

/** Sets the handler for all threads and returns the old one. NULL is the default handler. */
MCXT_API mcxt_error_handler mcxt_set_error_handler(mcxt_error_handler handler);

/** Private: what PG_TRY keeps on the stack. */
typedef struct mcxt_try_frame {
    jmp_buf jump;
    struct mcxt_try_frame *outer;
    MemoryContext current;
    MemoryContext in_callback;
    volatile bool must_rethrow;
} mcxt_try_frame;

/** Private: makes the frame the innermost. */
MCXT_API void mcxt_try_enter(mcxt_try_frame *frame);
/** Private: makes the frame's outer one the innermost. Repeating it is harmless. */
MCXT_API void mcxt_try_leave(mcxt_try_frame *frame);

/**
 * PG_TRY(); { ... } PG_CATCH(); { ... } PG_END_TRY();
 *
 * An error in the first block jumps to the second, with the context that was current at PG_TRY
 * current again. Locals that the first block changes and the second reads must be volatile. To nest
 * without -Wshadow warnings, give all three macros the same suffix: PG_TRY(2).
 */
#define PG_TRY(...)                                                                                \
    do {                                                                                           \
        mcxt_try_frame mcxt_frame##__VA_ARGS__ __attribute__((cleanup(mcxt_try_leave)));           \
        mcxt_try_enter(&mcxt_frame##__VA_ARGS__);                                                  \
        if (setjmp(mcxt_frame##__VA_ARGS__.jump) == 0) {

/** Starts the block that runs after an error. */
#define PG_CATCH(...)                                                                              \
    }                                                                                              \
    else {

/** In place of PG_CATCH: starts a block that runs either way. An error then goes on outward. */
#define PG_FINALLY(...)                                                                            \
    }                                                                                              \
    else {                                                                                         \
        mcxt_frame##__VA_ARGS__.must_rethrow = true;                                               \
    }                                                                                              \
    {                                                                                              \
        mcxt_try_leave(&mcxt_frame##__VA_ARGS__);

/** Ends a PG_TRY. */
#define PG_END_TRY(...)                                                                            \
    }                                                                                              \
    if (mcxt_frame##__VA_ARGS__.must_rethrow)                                                      \
        mcxt_rethrow();                                                                            \
    }                                                                                              \
    while (0)

/** In a PG_CATCH: passes the error to the next PG_TRY outward. */
#define PG_RE_THROW() mcxt_rethrow()

#endif

/* ---- mcxt/include/mcxt/api/inspect.h ---- */
/* Asking about chunks and contexts. */
#ifndef MCXT_API_INSPECT_H
#define MCXT_API_INSPECT_H


/** The context that owns a chunk. Any pointer that pfree would refuse is an error, as is NULL. */
MCXT_API MemoryContext GetMemoryChunkContext(void *pointer);

/** The bytes that a chunk takes up, with its header and rounding. */
MCXT_API size_t GetMemoryChunkSpace(void *pointer);

/** The bytes of a chunk that may be used, at least its requested size; 0 for NULL. */
MCXT_API size_t GetMemoryChunkUsableSize(void *pointer);

/**
 * Whether the context has no child and holds no chunk. An AllocSet that has served a small chunk is
 * not empty until it is reset.
 */
MCXT_API bool MemoryContextIsEmpty(MemoryContext context);

/** The bytes in the context's blocks, and if recurse is set, in its descendants' too. */
MCXT_API size_t MemoryContextMemAllocated(MemoryContext context, bool recurse);

/** A summary of memory use. */
typedef struct MemoryContextCounters {
    size_t nblocks;    /**< blocks held */
    size_t freechunks; /**< chunks that were freed and not yet reused or given back */
    size_t totalspace; /**< bytes in those blocks */
    size_t freespace;  /**< the part of them that is in no live chunk or header */
} MemoryContextCounters;

/** Sets consumed to the sum over the context and its descendants. */
MCXT_API void MemoryContextMemConsumed(MemoryContext context, MemoryContextCounters *consumed);

#endif

/* ---- mcxt/include/mcxt/api/limit.h ---- */
/* Budgets, peaks and injected failures. */
#ifndef MCXT_API_LIMIT_H
#define MCXT_API_LIMIT_H


/**
 * Caps the block bytes of the context and all its descendants; 0 removes the cap. Past the cap,
 * memory is out. A cap below present usage frees nothing, and allows no new block.
 */
MCXT_API void MemoryContextSetLimit(MemoryContext context, size_t bytes);

/** The context's own cap, or 0. */
MCXT_API size_t MemoryContextGetLimit(MemoryContext context);

/** Starts measuring the peak of the context's subtree, or starts again. So does a first limit. */
MCXT_API void MemoryContextTrackPeak(MemoryContext context);

/**
 * The most block bytes that the subtree has held since measuring began. Until then: the larger of
 * the context's own peak and the subtree's present size.
 */
MCXT_API size_t MemoryContextMemPeak(MemoryContext context);

/**
 * For tests: makes this thread's nth allocation from now, in the subtree, find memory out; if
 * persistent, all later ones too. Creating a child and growing a chunk count as allocations. A
 * thread has one such plan at a time, and nth = 0 ends it. Returns the number of allocations that
 * the previous plan refused. A context that MemoryContextSetParent moves neither joins nor leaves
 * it.
 */
MCXT_API size_t MemoryContextFailAllocation(MemoryContext context, size_t nth, bool persistent);

#endif

/* ---- mcxt/include/mcxt/api/resize.h ---- */
/*
 * Freeing and resizing. A pointer that is freed, reset, nofree, from a Bump context, interior or
 * foreign is an error. A resized chunk keeps its context and alignment; on failure it is intact.
 */
#ifndef MCXT_API_RESIZE_H
#define MCXT_API_RESIZE_H


/** Frees a chunk. NULL is ignored. */
MCXT_API void pfree(void *pointer);

/** Resizes a chunk, which may move. A size of 0 does not free it, and NULL is an error. */
MCXT_API void *repalloc(void *pointer, size_t size) MCXT_MUST_USE;

/** Grows a chunk of old_size bytes, and zeroes the new part. */
MCXT_API void *repalloc0(void *pointer, size_t old_size, size_t size) MCXT_MUST_USE;

/**
 * repalloc with MCXT_ALLOC_ flags. ZERO clears what lies beyond the old GetMemoryChunkUsableSize;
 * NOFREE moves the contents to a nofree chunk.
 */
MCXT_API void *repalloc_extended(void *pointer, size_t size, int flags) MCXT_MUST_USE;

/** repalloc up to MaxAllocHugeSize bytes. */
MCXT_API void *repalloc_huge(void *pointer, size_t size) MCXT_MUST_USE;

/** repalloc_extended that also raises the chunk's alignment to at least the one given. */
MCXT_API void *repalloc_aligned(void *pointer, size_t size, size_t alignment,
                                int flags) MCXT_MUST_USE;

/**
 * realloc, on the terms of MemoryContextMalloc. The context is used only when the pointer is NULL.
 * A size of 0 does not free the chunk, so NULL always means failure.
 */
MCXT_API void *MemoryContextRealloc(MemoryContext context, void *pointer,
                                    size_t size) MCXT_MUST_USE;

/** Private: repalloc0 with an alignment, for repalloc0_array. */
MCXT_API void *mcxt_repalloc0_aligned(void *pointer, size_t old_size, size_t size,
                                      size_t alignment) MCXT_MUST_USE;

/** Resizes an array. A count that overflows is an error. */
#define repalloc_array(pointer, type, count)                                                       \
    ((type *)(MCXT_ALIGNOF(type) <= 8 ? repalloc(pointer, mul_size(sizeof(type), count))           \
                                      : repalloc_aligned(pointer, mul_size(sizeof(type), count),   \
                                                         MCXT_ALIGNOF(type), 0)))
/** Grows an array of old_count elements, and zeroes the new ones. */
#define repalloc0_array(pointer, type, old_count, count)                                           \
    ((type *)mcxt_repalloc0_aligned(pointer, mul_size(sizeof(type), old_count),                    \
                                    mul_size(sizeof(type), count), MCXT_ALIGNOF(type)))

#endif

/* ---- mcxt/include/mcxt/api/shmem.h ---- */
/*
 * Shared memory: segments that processes allocate from together. Nothing in one is ever freed.
 *
 * New memory is zeroed and aligned to 8, or for BLCKSZ bytes or more, to the segment's buffer
 * alignment. Any thread may call these functions, and a process may be killed in any of them. A
 * segment that proves damaged raises MCXT_ERROR_INVALID_SEGMENT. See docs/shared-memory.md.
 */
#ifndef MCXT_API_SHMEM_H
#define MCXT_API_SHMEM_H


/** One process's handle on a segment. A child of fork inherits it. */
typedef struct ShmemSegmentData *ShmemSegment;

/** A place in a segment, the same in every process. 0 stands for NULL. */
typedef uint64_t ShmemOffset;

/** The longest name of a structure, in bytes. */
#define MCXT_SHMEM_NAME_MAX 63

/** What can be chosen about a segment. A field left zero takes its default. */
typedef struct ShmemOptions {
    /** For a new segment: a power of two from ALIGNOF_BUFFER, the default, to the page size. */
    size_t buffer_alignment;
    /** For a new named segment: its permissions, whatever the umask; 0600 by default. */
    unsigned mode;
    /** For ShmemCreate: if the name is taken, attach to that segment, whatever its size. */
    bool attach_if_exists;
    /** For attaching: accept a segment that belongs to another user. */
    bool any_owner;
} ShmemOptions;

/**
 * Creates a segment of size bytes, rounded up to a multiple of 4,096, and attaches to it. The name
 * is as for shm_open, its leading slash optional. With NULL the segment is anonymous, and only
 * children of fork share it. The options may be NULL.
 */
MCXT_API ShmemSegment ShmemCreate(const char *name, size_t size, const ShmemOptions *options);

/** Attaches to a named segment, at any address. The options may be NULL. */
MCXT_API ShmemSegment ShmemAttach(const char *name, const ShmemOptions *options);

/** As ShmemCreate, but returns NULL on failure; errno and mcxt_error_message say why. */
MCXT_API ShmemSegment ShmemTryCreate(const char *name, size_t size, const ShmemOptions *options);

/** As ShmemAttach, but returns NULL on failure; errno and mcxt_error_message say why. */
MCXT_API ShmemSegment ShmemTryAttach(const char *name, const ShmemOptions *options);

/** Unmaps a segment from this process and frees the handle. NULL is ignored. */
MCXT_API void ShmemDetach(ShmemSegment segment);

/** Removes a name; its segment lasts until the last detach. Returns false if there was none. */
MCXT_API bool ShmemRemove(const char *name);

/**
 * Chooses, for all threads, the segment of the functions that take none, and returns the old
 * choice. It is NULL at first, and again once that segment is detached.
 */
MCXT_API ShmemSegment ShmemSetDefault(ShmemSegment segment);

/** The default segment, or NULL. */
MCXT_API ShmemSegment ShmemGetDefault(void);

/** Allocates in the default segment, or raises an error. */
MCXT_API void *ShmemAlloc(size_t size);

/** As ShmemAlloc, but returns NULL if there is no room. */
MCXT_API void *ShmemAllocNoError(size_t size);

/**
 * Finds or creates a named structure in the default segment; a different size is an error. Of all
 * callers, exactly one gets *found false. The others may see the structure before that one has
 * filled it in, so unless all zeros is a valid state, use ShmemSegmentInitStructWith.
 */
MCXT_API void *ShmemInitStruct(const char *name, size_t size, bool *found);

/** Whether an address lies in the default segment. */
MCXT_API bool ShmemAddrIsValid(const void *address);

/** ShmemAlloc in the given segment. */
MCXT_API void *ShmemSegmentAlloc(ShmemSegment segment, size_t size);

/** ShmemAllocNoError in the given segment. */
MCXT_API void *ShmemSegmentAllocNoError(ShmemSegment segment, size_t size);

/** ShmemInitStruct in the given segment. */
MCXT_API void *ShmemSegmentInitStruct(ShmemSegment segment, const char *name, size_t size,
                                      bool *found);

/**
 * Fills in a zeroed structure. It must return or raise an mcxt error. It may allocate and
 * initialise other structures, but not create, attach or detach a segment.
 */
typedef void (*ShmemInitializer)(void *structure, size_t size, void *arg);

/**
 * Finds or creates a named structure, and returns it only once an initialiser has finished with it.
 * While one runs, other callers wait. If it is killed or raises an error, the next starts afresh.
 */
MCXT_API void *ShmemSegmentInitStructWith(ShmemSegment segment, const char *name, size_t size,
                                          ShmemInitializer initialize, void *arg);

/** The offset of a pointer into the segment's allocated part. Any other but NULL is an error. */
MCXT_API ShmemOffset ShmemPointerToOffset(ShmemSegment segment, const void *pointer);

/** The pointer for an offset; an error unless size bytes from there are in the allocated part. */
MCXT_API void *ShmemOffsetToPointer(ShmemSegment segment, ShmemOffset offset, size_t size);

/** The segment's size in bytes. */
MCXT_API size_t ShmemSegmentSize(ShmemSegment segment);

/** The bytes that are not yet allocated. */
MCXT_API size_t ShmemSegmentFreeSpace(ShmemSegment segment);

/** A named structure, in a listing. Fields may be added at the end. */
typedef struct ShmemStructInfo {
    const char *name; /**< valid during the visit */
    ShmemOffset offset;
    size_t size;
    bool ready; /**< false until an initialiser that it awaits has finished */
} ShmemStructInfo;

/** Receives one structure, and returns false to stop. It may not detach the segment. */
typedef bool (*ShmemVisitor)(const ShmemStructInfo *info, void *arg);

/** Lists the named structures, newest first. Returns false if the visitor stopped it. */
MCXT_API bool ShmemSegmentWalk(ShmemSegment segment, ShmemVisitor visitor, void *arg);

#endif

/* ---- mcxt/include/mcxt/api/stats.h ---- */
/*
 * Seeing where memory went. Everything here uses constant stack and allocates in no context.
 * docs/inspecting.md describes the formats.
 */
#ifndef MCXT_API_STATS_H
#define MCXT_API_STATS_H

#include <stdio.h>


/** Prints the subtree's statistics on stderr: MemoryContextStatsDetail(context, 100, 100, true). */
MCXT_API void MemoryContextStats(MemoryContext context);

/**
 * Prints a line on stderr for each context, then a grand total. One line sums up the contexts more
 * than max_level below this one, or after a parent's first max_children. With print_to_stderr
 * false, the lines take the form of PostgreSQL's log: "level: N; " in place of an indent.
 */
MCXT_API void MemoryContextStatsDetail(MemoryContext context, int max_level, int max_children,
                                       bool print_to_stderr);

/** What a walk knows about one context. Fields may be added at the end. */
typedef struct MemoryContextInfo {
    MemoryContext context;
    size_t level;                   /**< 1 for the root of the walk */
    MemoryContextCounters counters; /**< the context's own, without its descendants */
} MemoryContextInfo;

/** How a walk goes on. */
typedef enum MemoryContextWalkAction {
    MCXT_WALK_CONTINUE,
    MCXT_WALK_SKIP_CHILDREN,
    MCXT_WALK_STOP
} MemoryContextWalkAction;

/**
 * Receives one context. It may allocate, raise an error, or change the context's descendants. It
 * may not delete or move the context or an ancestor.
 */
typedef MemoryContextWalkAction (*MemoryContextVisitor)(const MemoryContextInfo *info, void *arg);

/** Visits a subtree: parents first, newest child first. Returns false if the visitor stopped it. */
MCXT_API bool MemoryContextWalk(MemoryContext context, MemoryContextVisitor visitor, void *arg);

/** The formats of MemoryContextStatsWrite. */
typedef enum MemoryContextStatsFormat {
    MCXT_STATS_TEXT,  /**< the lines of MemoryContextStats, for every context */
    MCXT_STATS_JSON,  /**< an array of rows of PostgreSQL's pg_backend_memory_contexts */
    MCXT_STATS_FOLDED /**< folded stacks, for flame-graph tools */
} MemoryContextStatsFormat;

/**
 * Writes the subtree's statistics as UTF-8, and flushes the file. If a write fails, it returns
 * false, and errno and mcxt_error_message say why.
 */
MCXT_API bool MemoryContextStatsWrite(MemoryContext context, FILE *file,
                                      MemoryContextStatsFormat format);

/**
 * Writes the subtree's live bytes by allocation site, most first, and flushes the file. It takes a
 * table from malloc. It fails as MemoryContextStatsWrite does, and always in the release variant,
 * where it writes a line that says so.
 */
MCXT_API bool MemoryContextSitesWrite(MemoryContext context, FILE *file);

#endif

/* ---- mcxt/include/mcxt/api/text.h ---- */
/* Strings. Each result takes exactly one allocation, so these work in Bump and nofree contexts. */
#ifndef MCXT_API_TEXT_H
#define MCXT_API_TEXT_H

#include <stdarg.h>


/** Copies a string into the given context. */
MCXT_API char *MemoryContextStrdup(MemoryContext context, const char *string);

/** Copies a string into the current context. */
MCXT_API char *pstrdup(const char *string);

/** Copies at most length bytes of a string, and terminates the copy. */
MCXT_API char *pnstrdup(const char *string, size_t length);

/** Copies a string without its trailing newlines. */
MCXT_API char *pchomp(const char *string);

/** Formats into a new chunk in the current context. */
MCXT_API char *psprintf(const char *format, ...) MCXT_PRINTF(1, 2);

/**
 * Formats into a buffer. If the text fits, returns its length, which is below size; if not, returns
 * the size of the buffer that it needs. A format that fails, or needs over 1 GB, is an error.
 */
MCXT_API size_t pvsnprintf(char *buffer, size_t size, const char *format, va_list arguments)
    MCXT_PRINTF(3, 0);

#endif

#endif
