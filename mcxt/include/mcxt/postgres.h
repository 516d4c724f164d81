/*
 * mcxt under code taken from PostgreSQL 17 or 18. Compile every file of that code with
 * `-include mcxt/postgres.h`, leave out utils/mmgr, and link mcxt. See docs/postgresql.md.
 *
 * This takes the place of palloc.h, memutils.h and memnodes.h. Errors, formatting and shared memory
 * stay PostgreSQL's own.
 */
#ifndef MCXT_POSTGRES_H
#define MCXT_POSTGRES_H

#if defined(MCXT_H) || defined(PALLOC_H) || defined(ELOG_H)
#error "mcxt/postgres.h must come first: compile with -include mcxt/postgres.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif
#include <c.h>
#ifdef __cplusplus
}
#endif

#define PALLOC_H
#define MEMUTILS_H
#define MEMNODES_H

/* ---- mcxt.h, less the names that the rest of PostgreSQL defines ---- */

#pragma push_macro("ALIGNOF_BUFFER")
#pragma push_macro("BUFFERALIGN")
#undef ALIGNOF_BUFFER
#undef BUFFERALIGN
#define add_size mcxt_inline_add_size
#define mul_size mcxt_inline_mul_size
#include "mcxt.h"
#undef add_size
#undef mul_size
#undef ALIGNOF_BUFFER
#undef BUFFERALIGN
#pragma pop_macro("ALIGNOF_BUFFER")
#pragma pop_macro("BUFFERALIGN")

#undef FlushErrorState
#undef PG_CATCH
#undef PG_END_TRY
#undef PG_FINALLY
#undef PG_RE_THROW
#undef PG_TRY
#undef ShmemAddrIsValid
#undef ShmemAlloc
#undef ShmemAllocNoError
#undef ShmemInitStruct
#undef psprintf
#undef pvsnprintf

#ifdef __cplusplus
extern "C" {
#endif

/** PostgreSQL's own, from psprintf.c. */
extern char *psprintf(const char *format, ...) pg_attribute_printf(1, 2);
extern size_t pvsnprintf(char *buffer, size_t size, const char *format, va_list arguments)
    pg_attribute_printf(3, 0);

/* Before they moved to utils/mmgr, shmem.c defined these two, and it may define them over these. */
#define MCXT_REPLACEABLE_INLINE extern inline __attribute__((gnu_inline, always_inline))

/** Returns a + b, or raises an error if that overflows. */
MCXT_REPLACEABLE_INLINE Size add_size(Size a, Size b) {
    Size sum;
    return __builtin_add_overflow(a, b, &sum) ? mcxt_add_size(a, b) : sum;
}

/** Returns a * b, or raises an error if that overflows. */
MCXT_REPLACEABLE_INLINE Size mul_size(Size a, Size b) {
    Size product;
    return __builtin_mul_overflow(a, b, &product) ? mcxt_mul_size(a, b) : product;
}

/* ---- What only PostgreSQL's code needs of the three headers ---- */

/** A context. Its fields are private. */
typedef struct MemoryContextData MemoryContextData;

/** Whether this is a live context. */
MCXT_INLINE bool MemoryContextIsValid(MemoryContext context) {
    return context != NULL && GetPointerContext(context) == context;
}

/** Does nothing: mcxt allows allocation in any critical section. */
MCXT_INLINE void MemoryContextAllowInCriticalSection(MemoryContext context, bool allow) {
    (void)context;
    (void)allow;
}

/** This thread's context for elog.c, under its top context. It is made on first use. */
#define ErrorContext (*mcxt_error_context_slot())

#undef MemoryContextInit
/** Makes this thread's TopMemoryContext and ErrorContext now, while there is memory for them. */
MCXT_INLINE void MemoryContextInit(void) { (void)mcxt_error_context_slot(); }

/** The server's standard contexts. Each is NULL until your code sets it. */
__attribute__((weak)) MemoryContext CacheMemoryContext, CurTransactionContext, MessageContext,
    PortalContext, PostmasterContext, TopTransactionContext;

/*
 * ---- Private: following PostgreSQL's jumps ----
 *
 * Each of its handlers gets a recovery point. So an ereport may leave a reset callback, and an
 * error of mcxt's can go to the nearer of that handler and a PG_TRY of mcxt's own.
 */

typedef struct mcxt_pg_handler {
    sigjmp_buf jump;
    mcxt_recovery_point point;
} mcxt_pg_jump_buffer[1];

/* The address of PG_exception_stack, which some trees make thread-local. */
__attribute__((weak, visibility("hidden"))) __thread mcxt_pg_jump_buffer **mcxt_pg_handlers;

MCXT_INLINE struct mcxt_pg_handler *mcxt_pg_prepare(struct mcxt_pg_handler *handler,
                                                    mcxt_pg_jump_buffer **handlers) {
    mcxt_pg_handlers = handlers;
    mcxt_save_recovery_point(&handler->point);
    return handler;
}

static MCXT_NORETURN __attribute__((unused)) void mcxt_pg_jump(struct mcxt_pg_handler *handler,
                                                               int value) {
    mcxt_recover(&handler->point);
    siglongjmp(handler->jump, value);
}

#if defined(__GLIBC__)
#undef sigsetjmp
#define sigsetjmp(buffer, saves_mask)                                                              \
    __sigsetjmp(mcxt_pg_prepare(buffer, &PG_exception_stack)->jump, saves_mask)
#elif !defined(sigsetjmp)
#define sigsetjmp(buffer, saves_mask)                                                              \
    sigsetjmp(mcxt_pg_prepare(buffer, &PG_exception_stack)->jump, saves_mask)
#else
#error "mcxt/postgres.h does not know this system's sigsetjmp"
#endif
#undef siglongjmp
#define siglongjmp mcxt_pg_jump
#define sigjmp_buf mcxt_pg_jump_buffer

/* If this file hides PostgreSQL's of the same name, the end of this file finds that one. */
#include <postgres.h>

/*
 * ---- Private: raising mcxt's errors by ereport ----
 *
 * The code in hand may have only a part of elog.c, or stand-ins for it, so every reference is weak.
 */

#pragma weak PG_exception_stack
#define MCXT_PG_TEXT(name) #name
#define MCXT_PG_IF_PRESENT(name) __attribute__((weakref(MCXT_PG_TEXT(name))))
static bool mcxt_pg_start(int level, const char *domain) MCXT_PG_IF_PRESENT(errstart);
static bool mcxt_pg_start_cold(int level, const char *domain) __attribute__((cold))
MCXT_PG_IF_PRESENT(errstart_cold);
static int mcxt_pg_code(int sqlstate) MCXT_PG_IF_PRESENT(errcode);
static int mcxt_pg_message(const char *format, ...) MCXT_PG_IF_PRESENT(errmsg_internal);
static int mcxt_pg_translated(const char *format, ...) MCXT_PG_IF_PRESENT(errmsg);
static int mcxt_pg_detail(const char *format, ...) MCXT_PG_IF_PRESENT(errdetail);
static void mcxt_pg_finish(const char *file, int line, const char *function)
    MCXT_PG_IF_PRESENT(errfinish);
static void mcxt_pg_rethrow(void) MCXT_NORETURN MCXT_PG_IF_PRESENT(pg_re_throw);

static int mcxt_pg_sqlstate(int code, const char *message) {
    if (code == MCXT_ERROR_OUT_OF_MEMORY)
        return ERRCODE_OUT_OF_MEMORY;
    /* As from add_size and mul_size. A request that is merely too large is an internal error. */
    if (code == MCXT_ERROR_INVALID_SIZE && strstr(message, "overflows") != NULL)
        return ERRCODE_PROGRAM_LIMIT_EXCEEDED;
    return ERRCODE_INTERNAL_ERROR;
}

static void mcxt_pg_report(int code, const char *message) {
    bool (*start)(int, const char *) = mcxt_pg_start ? mcxt_pg_start : mcxt_pg_start_cold;
    int (*say)(const char *, ...) = mcxt_pg_message ? mcxt_pg_message : mcxt_pg_translated;
    const char *colon = code == MCXT_ERROR_OUT_OF_MEMORY ? strstr(message, ": ") : NULL;
    if (!start || !say || !mcxt_pg_finish || !start(ERROR, NULL))
        return;
    if (mcxt_pg_code)
        mcxt_pg_code(mcxt_pg_sqlstate(code, message));
    if (colon != NULL && mcxt_pg_detail) {
        say("%.*s", (int)(colon - message), message);
        mcxt_pg_detail("%s", colon + 2);
    } else {
        say("%s", message);
    }
    mcxt_pg_finish(__FILE__, __LINE__, __func__);
}

static const mcxt_recovery_point *mcxt_pg_innermost_handler(void) {
    if (!mcxt_pg_rethrow || mcxt_pg_handlers == NULL || *mcxt_pg_handlers == NULL)
        return NULL;
    return &(**mcxt_pg_handlers)->point;
}

/* One for each program or shared library, however many of its files include this. */
__attribute__((weak, visibility("hidden"))) mcxt_error_system mcxt_pg_errors;

__attribute__((constructor(101))) static void mcxt_pg_load(void) {
    mcxt_add_error_system(&mcxt_pg_errors, mcxt_pg_innermost_handler, mcxt_pg_report);
}

__attribute__((destructor(105))) static void mcxt_pg_unload(void) {
    mcxt_remove_error_system(&mcxt_pg_errors);
}

#ifdef __cplusplus
}
#endif

#elif !defined(POSTGRES_H)
/* The release archive is flat, so its folder may come before PostgreSQL's in the search path. */
#pragma GCC system_header
#include_next <postgres.h>
#endif
