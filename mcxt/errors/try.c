/* The last error, and the jump to PG_TRY or to the handler. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "mcxt/errors/errors.h"
#include "mcxt/os/pages.h"
#include "mcxt/os/thread.h"

#define MESSAGE_SIZE 4001
#define RESERVED_THREADS 8

typedef struct thread_messages {
    char last[MESSAGE_SIZE];
    char aside[MESSAGE_SIZE];
} thread_messages;

static MCXT_THREAD_LOCAL int last_code;
static MCXT_THREAD_LOCAL int aside_code; /* of a later error, if one was recorded aside */
/* Mapped at the first error: too large to be thread-local, and malloc may be what has failed. */
static MCXT_THREAD_LOCAL thread_messages *messages;
static _Atomic(mcxt_error_handler) error_handler;

static size_t messages_size(void) { return mcxt_round_up(sizeof *messages, mcxt_os_page_size()); }

/* A thread's first error may well be that the system refuses memory. */
static thread_messages reserve[RESERVED_THREADS];
static atomic_bool reserve_is_taken[RESERVED_THREADS];

static thread_messages *take_from_reserve(void) {
    for (size_t at = 0; at < RESERVED_THREADS; at++) {
        if (!atomic_exchange(&reserve_is_taken[at], true))
            return &reserve[at];
    }
    return NULL;
}

static void give_up_messages(void) {
    if (mcxt_within(messages, reserve, sizeof reserve))
        atomic_store(&reserve_is_taken[messages - reserve], false);
    else if (messages != NULL)
        mcxt_os_unmap(messages, messages_size());
    messages = NULL;
    FlushErrorState();
}

static bool has_messages(void) {
    if (messages == NULL) {
        messages = mcxt_os_map(messages_size());
        messages = messages != NULL ? messages : take_from_reserve();
        mcxt_at_thread_exit(MCXT_EXIT_ERROR, give_up_messages);
    }
    return messages != NULL;
}

MCXT_PRINTF(2, 0) static void record_error(int code, const char *format, va_list arguments) {
    /* The arguments may include the previous message. */
    char message[MESSAGE_SIZE] = "";
    (void)vsnprintf(message, sizeof message, format, arguments);
    if (has_messages())
        memcpy(messages->last, message, strlen(message) + 1);
    mcxt_note_error_site();
    last_code = code == MCXT_ERROR_NONE ? MCXT_ERROR_USER : code;
    aside_code = MCXT_ERROR_NONE;
}

void mcxt_error_record_aside(int code, const char *message) {
    if (has_messages())
        (void)snprintf(messages->aside, MESSAGE_SIZE, "%s", message);
    aside_code = code;
}

void mcxt_error_record(int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record_error(code, format, arguments);
    va_end(arguments);
}

void mcxt_raise(int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record_error(code, format, arguments);
    va_end(arguments);
    mcxt_error_throw(NULL, NULL);
}

void mcxt_rethrow(void) {
    if (mcxt_error_code() == MCXT_ERROR_NONE)
        mcxt_raise(MCXT_ERROR_INVALID_OPERATION, "PG_RE_THROW called with no error to rethrow");
    if (last_code == MCXT_ERROR_NONE)
        mcxt_raise(aside_code, "%s", mcxt_error_message());
    aside_code = MCXT_ERROR_NONE;
    mcxt_error_throw(NULL, NULL);
}

void mcxt_error_throw(void (*explain)(const void *subject), const void *subject) {
    mcxt_try_frame *frame = mcxt_thread.innermost_try;
    if (frame != NULL) {
        mcxt_thread.innermost_try = frame->outer;
        mcxt_thread.in_callback = frame->in_callback;
        mcxt_current_context = frame->current;
        MCXT_LONGJMP(frame->jump);
    }
    /* The handler may jump out of any callback that is running. */
    mcxt_thread.in_callback = NULL;
    mcxt_error_handler handler = atomic_load(&error_handler);
    if (handler != NULL)
        handler(last_code, mcxt_error_message());
    mcxt_fatal_uncaught(explain, subject);
}

int mcxt_error_code(void) { return aside_code != MCXT_ERROR_NONE ? aside_code : last_code; }

const char *mcxt_error_message(void) {
    if (mcxt_error_code() == MCXT_ERROR_NONE)
        return "";
    if (messages == NULL)
        return "out of memory";
    return aside_code != MCXT_ERROR_NONE ? messages->aside : messages->last;
}

void FlushErrorState(void) { last_code = aside_code = MCXT_ERROR_NONE; }

mcxt_error_handler mcxt_set_error_handler(mcxt_error_handler handler) {
    return atomic_exchange(&error_handler, handler);
}

void mcxt_try_enter(mcxt_try_frame *frame) {
    frame->outer = mcxt_thread.innermost_try;
    frame->current = mcxt_current_context;
    frame->in_callback = mcxt_thread.in_callback;
    frame->must_rethrow = false;
    mcxt_thread.innermost_try = frame;
}

void mcxt_try_leave(mcxt_try_frame *frame) { mcxt_thread.innermost_try = frame->outer; }

void mcxt_try_forget(MemoryContext context) {
    for (mcxt_try_frame *frame = mcxt_thread.innermost_try; frame != NULL; frame = frame->outer) {
        if (frame->current == context)
            frame->current = context->parent;
    }
}
