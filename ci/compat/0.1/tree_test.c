/* The tree, callbacks, and the structs through which the library describes contexts. */
#include <stdio.h>
#include <unistd.h>

#include "harness.h"

static MemoryContext child_of(MemoryContext parent, const char *name) {
    return AllocSetContextCreate(parent, name, ALLOCSET_SMALL_SIZES);
}

TEST(inline_and_exported_switches_agree) {
    MemoryContext first = CurrentMemoryContext;
    MemoryContext second = child_of(first, "second");
    assert_ptr_equal(MemoryContextSwitchTo(second), first);
    assert_ptr_equal(mcxt_GetCurrentMemoryContext(), second);
    assert_ptr_equal(GetMemoryChunkContext(pstrdup("exported")), second);
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, MemoryContextDelete(second));
    assert_ptr_equal(mcxt_MemoryContextSwitchTo(first), second);
    assert_ptr_equal(GetMemoryChunkContext(palloc(8)), first);
    CurrentMemoryContext = second;
    assert_ptr_equal(GetMemoryChunkContext(mcxt_palloc(8)), second);
}

TEST(contexts_are_described_and_moved) {
    FOR_EACH_KIND(kind) { assert_int_equal(MemoryContextGetKind(new_context(kind)), kind); }
    MemoryContext parent = child_of(CurrentMemoryContext, "parent");
    MemoryContext child = child_of(parent, "child");
    assert_string_equal(MemoryContextGetName(child), "child");
    MemoryContextCopyAndSetIdentifier(child, "label");
    assert_string_equal(MemoryContextGetIdentifier(child), "label");
    Chunk chunk = filled_chunk(MemoryContextAlloc(child, 100), 100);
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, MemoryContextSetParent(parent, child));
    MemoryContextSetParent(child, CurrentMemoryContext);
    MemoryContextDelete(parent);
    assert_ptr_equal(MemoryContextGetParent(child), CurrentMemoryContext);
    check_chunk(chunk);
    MemoryContextReset(child);
    assert_null(MemoryContextGetIdentifier(child));
    MemoryContextDeleteChildren(CurrentMemoryContext);
    assert_true(MemoryContextIsEmpty(CurrentMemoryContext));
}

static char trace[64];

static void note(void *text) {
    size_t length = strlen(trace);
    (void)snprintf(trace + length, sizeof trace - length, "%s", (const char *)text);
}

static void check_trace(const char *expected) {
    assert_string_equal(trace, expected);
    trace[0] = '\0';
}

/* The library owns the record's link, which a program may leave unset. */
static MemoryContextCallback *watch(MemoryContext context, MemoryContextCallback *callback,
                                    MemoryContextCallbackFunction function, const char *text) {
    callback->func = function;
    callback->arg = MemoryContextStrdup(context, text);
    MemoryContextRegisterResetCallback(context, callback);
    return callback;
}

static MemoryContextCallback *record_in(MemoryContext context) {
    return MemoryContextAlloc(context, sizeof(MemoryContextCallback));
}

TEST(callbacks_run_once_children_first_and_newest_first) {
    MemoryContext parent = child_of(CurrentMemoryContext, "parent");
    MemoryContext child = child_of(parent, "child");
    watch(parent, record_in(parent), note, "a");
    MemoryContextCallback *cancelled = watch(parent, record_in(parent), note, "x");
    watch(parent, at_page_end(sizeof(MemoryContextCallback)), note, "b");
    watch(child, record_in(child), note, "c");
    MemoryContextUnregisterResetCallback(parent, cancelled);
    MemoryContextReset(parent);
    check_trace("cba");
    MemoryContextDelete(parent);
    check_trace("");
}

static void note_and_raise(void *text) {
    note(text);
    mcxt_raise(MCXT_ERROR_USER, "in a callback");
}

static void catch_and_note(void *text) {
    ASSERT_RAISES(MCXT_ERROR_USER, mcxt_raise(MCXT_ERROR_USER, "kept inside"));
    note(pstrdup(text));
}

TEST(an_error_in_a_callback_stops_a_delete_that_can_be_repeated) {
    MemoryContext context = child_of(CurrentMemoryContext, "watched");
    watch(context, record_in(context), note, "a");
    watch(context, record_in(context), note_and_raise, "b");
    watch(context, record_in(context), catch_and_note, "c");
    ASSERT_RAISES(MCXT_ERROR_USER, MemoryContextDelete(context));
    check_trace("cb");
    MemoryContextDelete(context);
    check_trace("a");
}

/* Each context holds 100 KB in chunks that the inline path served. */
static MemoryContext sample_tree(void) {
    MemoryContext root = child_of(CurrentMemoryContext, "r");
    MemoryContext older = child_of(root, "a");
    MemoryContext newer = child_of(root, "b");
    MemoryContext all[] = {root, older, newer, child_of(newer, "c")};
    for (size_t i = 0; i < 400 * LENGTH(all); i++)
        MemoryContextAlloc(all[i % LENGTH(all)], 256);
    return root;
}

typedef struct Walk {
    MemoryContextWalkAction at_b;
    MemoryContextCounters sum;
} Walk;

static MemoryContextWalkAction visit(const MemoryContextInfo *info, void *arg) {
    Walk *walk = arg;
    const char *name = MemoryContextGetName(info->context);
    note(psprintf("%s%zu ", name, info->level));
    MemoryContextCounters own = info->counters;
    assert_int_equal(own.totalspace, MemoryContextMemAllocated(info->context, false));
    assert_in_range(own.totalspace - own.freespace, 100 * KB, own.totalspace);
    assert_in_range(own.nblocks, 1, 400);
    assert_int_equal(own.freechunks, 0);
    walk->sum.nblocks += own.nblocks;
    walk->sum.totalspace += own.totalspace;
    walk->sum.freespace += own.freespace;
    return name[0] == 'b' ? walk->at_b : MCXT_WALK_CONTINUE;
}

TEST(the_walker_and_the_counters_agree) {
    MemoryContext root = sample_tree();
    Walk walk = {.at_b = MCXT_WALK_CONTINUE};
    assert_true(MemoryContextWalk(root, visit, &walk));
    check_trace("r1 b2 c3 a2 ");
    MemoryContextCounters *consumed = at_page_end(sizeof *consumed);
    MemoryContextMemConsumed(root, consumed);
    assert_memory_equal(consumed, &walk.sum, sizeof walk.sum);
    assert_int_equal(consumed->totalspace, MemoryContextMemAllocated(root, true));

    assert_true(MemoryContextWalk(root, visit, &(Walk){.at_b = MCXT_WALK_SKIP_CHILDREN}));
    check_trace("r1 b2 a2 ");
    assert_false(MemoryContextWalk(root, visit, &(Walk){.at_b = MCXT_WALK_STOP}));
    check_trace("r1 b2 ");
}

TEST(the_peak_outlasts_a_reset) {
    MemoryContextTrackPeak(CurrentMemoryContext);
    MemoryContextDelete(sample_tree());
    assert_true(MemoryContextMemPeak(CurrentMemoryContext) >= 400 * KB);
}

/* Closes the file, and asserts that it has the text. */
static void check_file(FILE *file, const char *part) {
    char text[4096] = "";
    rewind(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    (void)fclose(file);
    if (strstr(text, part) == NULL)
        fail_msg("\"%s\" does not contain \"%s\"", text, part);
}

TEST(each_format_of_statistics_keeps_its_number) {
    static const char *const signs[] = {[MCXT_STATS_TEXT] = "\nGrand total: ",
                                        [MCXT_STATS_JSON] = "\"total_nblocks\"",
                                        [MCXT_STATS_FOLDED] = "r;b;c "};
    MemoryContext root = sample_tree();
    for (size_t format = 0; format < LENGTH(signs); format++) {
        FILE *file = tmpfile();
        assert_true(MemoryContextStatsWrite(root, file, (MemoryContextStatsFormat)format));
        check_file(file, signs[format]);
    }
    FILE *file = tmpfile();
    assert_int_equal(MemoryContextSitesWrite(root, file), !variant_is("release"));
    check_file(file, "\n");
}

TEST(statistics_go_to_stderr) {
    MemoryContext root = sample_tree();
    FILE *file = tmpfile();
    int saved = dup(STDERR_FILENO);
    dup2(fileno(file), STDERR_FILENO);
    MemoryContextStatsDetail(root, 100, 100, false);
    MemoryContextStats(root);
    dup2(saved, STDERR_FILENO);
    close(saved);
    check_file(fdopen(dup(fileno(file)), "r"), "level: 3; c: ");
    check_file(file, "\n    c: ");
}

TEST(settings_return_their_old_values) {
    size_t limit = MemoryContextSetCacheLimit(0);
    MemoryContextDelete(sample_tree());
    assert_int_equal(MemoryContextSetCacheLimit(limit), 0);
    bool is_debug = !variant_is("release");
    size_t quarantine = MemoryContextSetQuarantine(MB);
    assert_int_equal(MemoryContextSetQuarantine(quarantine), is_debug ? MB : 0);
    assert_false(MemoryContextSetRandomize(true));
    assert_int_equal(MemoryContextSetRandomize(false), is_debug);
}
