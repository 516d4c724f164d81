/* Thread-local state as a program sees it, which on Windows may be across the edge of a DLL. */
#include "mcxt/test/support.h"

#ifdef _WIN32
#include <windows.h>
#endif

static void *switch_inline_and_ask_the_library(void *unused) {
    (void)unused;
    MemoryContext context = create_under(TopMemoryContext, "switched to");
    CurrentMemoryContext = context;
    bool library_sees_ours = GetMemoryChunkContext(pstrdup("text")) == context;
    mcxt_MemoryContextSwitchTo(TopMemoryContext);
    bool we_see_its = GetMemoryChunkContext(palloc(8)) == TopMemoryContext;
    return library_sees_ours && we_see_its ? context : NULL;
}

TEST(the_program_and_the_library_have_one_current_context) {
    assert_non_null(run_in_thread(switch_inline_and_ask_the_library, NULL));
}

/* gcc for Windows must keep this with its own, not in the library's small store. */
static _Thread_local char programs_own[16 * KB];

static void *use_own_variable(void *unused) {
    (void)unused;
    return is_zero(programs_own, sizeof programs_own) ? fill(programs_own, 16 * KB, 2) : NULL;
}

TEST(the_programs_thread_locals_are_left_alone) {
    fill(programs_own, sizeof programs_own, 1);
    assert_non_null(run_in_thread(use_own_variable, NULL));
    assert_true(is_filled(programs_own, sizeof programs_own, 1));
}

#ifdef _WIN32
static void count_reset(void *count) { ++*(int *)count; }

static DWORD WINAPI leave_a_callback(void *count) {
    MemoryContextCallback *callback = palloc_object(MemoryContextCallback);
    *callback = (MemoryContextCallback){.func = count_reset, .arg = count};
    MemoryContextRegisterResetCallback(TopMemoryContext, callback);
    return 0;
}

TEST(a_thread_that_windows_made_is_cleaned_up) {
    int resets = 0;
    HANDLE thread = CreateThread(NULL, 0, leave_a_callback, &resets, 0, NULL);
    assert_int_equal(WaitForSingleObject(thread, INFINITE), WAIT_OBJECT_0);
    CloseHandle(thread);
    assert_int_equal(resets, 1);
}
#endif
