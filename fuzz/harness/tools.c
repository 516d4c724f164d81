#include "fuzz/harness/tools.h"

#include "fuzz/harness/run.h"
#include "mcxt/base/probe.h"
#include "mcxt/layout/thread.h"

/* Whether the tool would object to a use of this byte: of its value, or to any access. */
#if defined(MCXT_ASAN)
#include <sanitizer/asan_interface.h>
static bool is_hidden(const char *byte) { return __asan_address_is_poisoned(byte); }
static bool is_fresh(const char *byte) { return !is_hidden(byte); }
#elif defined(MCXT_MSAN)
#include <sanitizer/msan_interface.h>
static bool is_hidden(const char *byte) { return __msan_test_shadow(byte, 1) == 0; }
static bool is_fresh(const char *byte) { return is_hidden(byte); }
#elif defined(MCXT_VALGRIND)
#include <valgrind/memcheck.h>
static bool is_hidden(const char *byte) {
    return !RUNNING_ON_VALGRIND || VALGRIND_GET_VBITS(byte, &(char){0}, 1) == 3;
}
static bool is_fresh(const char *byte) {
    unsigned char undefined_bits = 0;
    return !RUNNING_ON_VALGRIND ||
           (VALGRIND_GET_VBITS(byte, &undefined_bits, 1) == 1 && undefined_bits == 0xff);
}
#else
static bool is_hidden(const char *byte) { return byte != NULL; }
static bool is_fresh(const char *byte) { return byte != NULL; }
#endif

#define TOOL_CALLS(X)                                                                              \
    X(pause)                                                                                       \
    X(resume)                                                                                      \
    X(written)                                                                                     \
    X(hide)                                                                                        \
    X(reveal)                                                                                      \
    X(open)                                                                                        \
    X(header_created)                                                                              \
    X(header_destroyed)                                                                            \
    X(context_created)                                                                             \
    X(context_reset)                                                                               \
    X(context_deleted)                                                                             \
    X(block_acquired) X(block_returned) X(chunk_allocated) X(chunk_freed) X(chunk_shrunk)

#define AS_CALL(name) CALL_##name,
enum { TOOL_CALLS(AS_CALL) OTHER_CALL, CALL_COUNT };

static size_t calls[CALL_COUNT];
static size_t at_mark[CALL_COUNT];

#define SINCE_MARK(name) (calls[CALL_##name] - at_mark[CALL_##name])

static bool counts_calls(void) { return HAS_PROBES && debug_variant() && !has_tool(); }

#ifdef MCXT_PATH_PROBES

/* The library must have noted a caller since this thread's last mark. */
static MCXT_THREAD_LOCAL bool is_caller_due;

#define AS_FUNCTION_NAME(name) "mcxt_tool_" #name,

UNTRACED static void count_call(const char *function) {
    static const char *const functions[] = {TOOL_CALLS(AS_FUNCTION_NAME)};
    static struct {
        const char *function;
        size_t call;
    } known[509];
    size_t at = (uintptr_t)function % (sizeof known / sizeof *known);
    if (known[at].function != function) {
        size_t call = 0;
        while (call < OTHER_CALL && strcmp(function, functions[call]) != 0)
            call++;
        known[at].function = function;
        known[at].call = call;
    }
    size_t call = known[at].call;
    calls[call]++;
    /* A tool shows the program's stack from this address on. */
    if (call == CALL_chunk_allocated || call == CALL_chunk_freed || call == CALL_context_created ||
        call == CALL_context_reset)
        REQUIRE(mcxt_thread.caller != NULL || !is_caller_due);
}

#endif

void tools_restart(void) {
    memset(calls, 0, sizeof calls);
#ifdef MCXT_PATH_PROBES
    mcxt_probe_on_tool = count_call;
#endif
}

void tools_mark(void) {
    memcpy(at_mark, calls, sizeof calls);
#ifdef MCXT_PATH_PROBES
    mcxt_thread.caller = NULL;
    is_caller_due = true;
#endif
}

static void check_red_zones(const char *chunk, size_t size) {
    REQUIRE(is_hidden(chunk - 1) && is_hidden(chunk + size) && is_hidden(chunk + size + 7));
}

void tools_check_allocation(const char *chunk, size_t size, bool is_zeroed) {
    check_red_zones(chunk, size);
    REQUIRE(size == 0 || is_zeroed || (is_fresh(chunk) && is_fresh(chunk + size - 1)));
    if (!counts_calls())
        return;
    REQUIRE(SINCE_MARK(chunk_allocated) == 1 && SINCE_MARK(chunk_freed) == 0);
    REQUIRE(SINCE_MARK(pause) >= 1 && SINCE_MARK(written) >= 2);
    REQUIRE(SINCE_MARK(hide) >= SINCE_MARK(block_acquired));
    REQUIRE(SINCE_MARK(reveal) >= SINCE_MARK(block_returned));
}

void tools_check_free(const char *chunk, bool is_held_back) {
    REQUIRE(!is_held_back || is_hidden(chunk));
    if (!counts_calls())
        return;
    REQUIRE(SINCE_MARK(chunk_freed) == 1 && SINCE_MARK(pause) >= 2);
    /* Its fill is hidden, or the whole of its block is, unless that waits for another thread. */
    REQUIRE(run.has_helper || SINCE_MARK(written) >= 1 || SINCE_MARK(hide) >= 1 ||
            SINCE_MARK(block_returned) >= 1);
}

void tools_check_resize(const char *chunk, size_t size, size_t old_size, bool has_moved) {
    check_red_zones(chunk, size);
    if (!counts_calls())
        return;
    REQUIRE(SINCE_MARK(chunk_allocated) == has_moved && SINCE_MARK(chunk_freed) == has_moved);
    REQUIRE(SINCE_MARK(chunk_shrunk) == (!has_moved && size < old_size));
    REQUIRE(SINCE_MARK(hide) >= SINCE_MARK(chunk_shrunk));
    REQUIRE(SINCE_MARK(written) >= (size != old_size));
}

void tools_check_reset(void) {
    if (!counts_calls())
        return;
    REQUIRE(SINCE_MARK(context_reset) >= 1 &&
            SINCE_MARK(context_reset) >= SINCE_MARK(context_deleted));
    /* What was opened to be filled or verified is hidden again. */
    REQUIRE(model.hook_count != 0 ||
            SINCE_MARK(hide) == SINCE_MARK(open) + SINCE_MARK(block_acquired));
}

void tools_check_balance(void) {
    if (!counts_calls())
        return;
    REQUIRE(calls[CALL_pause] == calls[CALL_resume]);
    REQUIRE(calls[CALL_header_created] == calls[CALL_header_destroyed]);
    REQUIRE(calls[CALL_context_created] == calls[CALL_context_deleted]);
    REQUIRE(calls[CALL_block_acquired] == calls[CALL_block_returned]);
    REQUIRE(calls[CALL_context_created] >= 1 &&
            calls[CALL_block_acquired] > calls[CALL_context_created]);
    REQUIRE(calls[CALL_reveal] == calls[CALL_block_returned] + calls[CALL_header_destroyed]);
}
