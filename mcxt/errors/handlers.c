#include "mcxt/errors/handlers.h"

#include <stdatomic.h>
#include <stdio.h>

#include "mcxt/errors/errors.h"
#include "mcxt/errors/record.h"
#include "mcxt/errors/systems.h"
#include "mcxt/os/pages.h"
#include "mcxt/os/thread.h"
#include "mcxt/os/unwind.h"

/*
 * A handler that fails is called again, ever deeper. But one that leaves by longjmp does so unseen,
 * and the next error may also come from deeper. So each call leaves a footprint on the stack, and
 * the handler counts as failing once this many lie intact, each below the last.
 */
#define MOST_NESTED_CALLS 8

typedef struct mcxt_footprint {
    const volatile struct mcxt_footprint *outer;
    uintptr_t seal;
} mcxt_footprint;

static _Atomic(mcxt_error_handler) error_handler;

mcxt_error_handler mcxt_set_error_handler(mcxt_error_handler handler) {
    return atomic_exchange(&error_handler, handler);
}

void mcxt_set_error_hook(mcxt_error_hook hook, void *arg) {
    mcxt_thread.hook = (mcxt_hook_state){hook, arg, mcxt_thread.innermost_try};
}

static void forget_handler_calls(void) { mcxt_thread.handler_calls = (mcxt_handler_calls){0}; }

MCXT_NOINLINE void FlushErrorState(void) {
    mcxt_error_forget();
    if ((uintptr_t)__builtin_frame_address(0) > (uintptr_t)mcxt_thread.handler_calls.innermost)
        forget_handler_calls();
}

static uintptr_t footprint_seal(const volatile void *footprint, const volatile void *outer) {
    return (uintptr_t)mcxt_scramble((uintptr_t)footprint + 2 * (uintptr_t)outer);
}

/* A fiber's stack may have been unmapped. */
static bool is_in_memory(const volatile void *address) {
    size_t page = mcxt_os_page_size();
    return mcxt_os_is_on_own_stack(address) ||
           mcxt_os_resident_bytes((void *)mcxt_round_down((uintptr_t)address, page), page) != 0;
}

static MCXT_READS_OLD_STACK unsigned count_intact(const volatile mcxt_footprint *each) {
    unsigned count = 0;
    for (; count < MOST_NESTED_CALLS && each != NULL && is_in_memory(each) &&
           each->seal == footprint_seal(each, each->outer);
         each = each->outer)
        count++;
    return count;
}

static void note_handler_call(volatile mcxt_footprint *footprint) {
    mcxt_handler_calls *calls = &mcxt_thread.handler_calls;
    if ((uintptr_t)footprint >= (uintptr_t)calls->innermost)
        forget_handler_calls();
    if (calls->count == MOST_NESTED_CALLS)
        calls->count = count_intact(calls->innermost);
    if (calls->count == MOST_NESTED_CALLS) {
        (void)fputs(mcxt_error_history(), stderr);
        mcxt_fatal("the error handler keeps failing, after the errors above: %s",
                   mcxt_error_message());
    }
    mcxt_error_add_to_history(calls->count == 0);
    footprint->outer = calls->innermost;
    footprint->seal = footprint_seal(footprint, calls->innermost);
    *calls = (mcxt_handler_calls){footprint, calls->count + 1};
}

static void call_hook_or_handler(int code, const char *message) {
    mcxt_error_handler handler = atomic_load(&error_handler);
    if (mcxt_thread.hook.function != NULL)
        mcxt_thread.hook.function(code, message, mcxt_thread.hook.arg);
    else if (handler != NULL || (handler = mcxt_any_error_system()) != NULL)
        handler(code, message);
}

mcxt_personality mcxt_handler_personality;
MCXT_DEFINE_PERSONALITY(mcxt_handler_personality, forget_handler_calls)

static MCXT_NOINLINE void call_watching_for_throw(mcxt_error_handler function, int code,
                                                  const char *message) {
    MCXT_CALL_WITH_PERSONALITY(mcxt_handler_personality, function, code, message);
}

/* The attribute also keeps the footprint on the real stack, under ASan. */
MCXT_NOINLINE MCXT_READS_OLD_STACK void mcxt_call_handler(mcxt_error_handler first,
                                                          mcxt_explanation explanation) {
    _Alignas(sizeof(mcxt_footprint)) volatile mcxt_footprint footprint;
    note_handler_call(&footprint);
    /* The handler may jump out of any callback that is running. */
    mcxt_thread.in_callback = NULL;
    mcxt_thread.limit_call = (mcxt_limit_call){0};
    call_watching_for_throw(first != NULL ? first : call_hook_or_handler, mcxt_error_code(),
                            mcxt_error_message());
    (void)fprintf(stderr, "mcxt: ERROR: %s\n", mcxt_error_message());
    if (explanation.found_dead_try)
        (void)fputs("mcxt: no PG_TRY can catch that, since the innermost was left without ending. "
                    "If the thread was cancelled or exited there, or an exception passed, compile "
                    "that PG_TRY with -fexceptions. After a longjmp, call mcxt_recover.\n",
                    stderr);
    mcxt_fatal_uncaught(explanation.print, explanation.subject);
}
