/* MemoryContextStats and the walker. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture.h"

/* With a max_level of INT_MIN, it calls MemoryContextStats. */
static const char *detail(MemoryContext context, int max_level, int max_children, bool indent) {
    FILE *file = open_capture();
    int real_stderr = dup(STDERR_FILENO);
    dup2(fileno(file), STDERR_FILENO);
    if (max_level == INT_MIN)
        MemoryContextStats(context);
    else
        MemoryContextStatsDetail(context, max_level, max_children, indent);
    (void)fflush(stderr); /* Windows buffers it when it is a file */
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    return close_capture(file);
}

static const char *stats(MemoryContext context) { return detail(context, INT_MIN, 0, true); }

/* The text without the counters that end each line. */
static const char *outline(const char *text) {
    char *result = pstrdup(text);
    char *out = result;
    for (; *text != '\0'; text = strchr(text, '\n') + 1) {
        const char *end = strstr(text, " in ") - strlen(" total");
        while (*--end != ' ')
            continue;
        out += sprintf(out, "%.*s|", (int)(end - text), text);
    }
    return result;
}

static const char *counters_text(MemoryContextCounters counters, const char *unit) {
    return psprintf("%zu %s in %zu blocks; %zu free (%zu chunks); %zu used", counters.totalspace,
                    unit, counters.nblocks, counters.freespace, counters.freechunks,
                    counters.totalspace - counters.freespace);
}

/* root has a, b and c; a has a1 and a2; a1 has x. */
static MemoryContext sample_tree(void) {
    MemoryContext root = create_under(CurrentMemoryContext, "root");
    create_under(root, "c");
    create_under(root, "b");
    MemoryContext a = create_under(root, "a");
    create_under(a, "a2");
    create_under(create_under(a, "a1"), "x");
    return root;
}

KIND_TEST(lines_have_postgresqls_form, ALL_KINDS) {
    MemoryContext context = create(kind);
    grow_to(context, 64 * KB);
    void *chunk = MemoryContextAlloc(context, CHUNK);
    MemoryContextAlloc(context, CHUNK);
    if (kind != MCXT_KIND_BUMP)
        pfree(chunk);
    MemoryContextSetIdentifier(context, "SELECT 1");
    MemoryContextCounters counters = consumed(context);
    assert_string_equal(stats(context),
                        psprintf("%s: %s: SELECT 1\nGrand total: %s\n",
                                 MemoryContextGetName(context), counters_text(counters, "total"),
                                 counters_text(counters, "bytes")));
}

TEST(limits_sum_up_what_they_leave_out) {
    static const struct {
        int max_level, max_children;
        const char *outline;
    } cases[] = {
        {3, 3, "root:|  a:|    a1:|      x:|    a2:|  b:|  c:|"},
        {2, 3, "root:|  a:|    a1:|      1 more child contexts containing|    a2:|  b:|  c:|"},
        {1, 9, "root:|  a:|    3 more child contexts containing|  b:|  c:|"},
        {9, 2, "root:|  a:|    a1:|      x:|    a2:|  b:|  1 more child contexts containing|"},
        {0, 9, "root:|  6 more child contexts containing|"},
        {9, 0, "root:|  6 more child contexts containing|"},
        {-1, -1, "root:|  6 more child contexts containing|"},
    };
    MemoryContext root = sample_tree();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const char *text = detail(root, cases[i].max_level, cases[i].max_children, true);
        assert_string_equal(outline(text), psprintf("%sGrand total:|", cases[i].outline));
        ASSERT_CONTAINS(text, counters_text(consumed(root), "bytes"));
    }
}

TEST(the_log_form_has_levels_for_indents) {
    assert_string_equal(outline(detail(sample_tree(), 1, 1, false)),
                        "level: 1; root:|level: 2; a:|level: 2; 3 more child contexts containing|"
                        "level: 1; 2 more child contexts containing|Grand total:|");
}

TEST(stats_shows_a_hundred_children) {
    MemoryContext root = create_under(CurrentMemoryContext, "root");
    MemoryContext first = create_under(root, "child");
    for (int i = 0; i < 100; i++)
        create_under(root, "child");
    const char *text = stats(root);
    assert_int_equal(count_lines(text), 103);
    ASSERT_CONTAINS(text, psprintf("\n  1 more child contexts containing %s\n",
                                   counters_text(consumed(first), "total")));
}

TEST(children_are_counted_across_deep_siblings) {
    MemoryContext root = create_under(CurrentMemoryContext, "root");
    for (int i = 0; i < 3; i++)
        add_chain(root, 300);
    const char *text = detail(root, INT_MAX, 2, true);
    assert_int_equal(count_lines(text), 603);
    ASSERT_CONTAINS(text, "\n  300 more child contexts");
    ASSERT_CONTAINS(text, " level: 301; link: ");
}

TEST(a_long_identifier_is_cut_between_characters) {
    MemoryContext context = create_under(CurrentMemoryContext, "named");
    MemoryContextSetIdentifier(context, psprintf("%0100d", 0));
    ASSERT_CONTAINS(stats(context), psprintf("used: %0100d\n", 0));
    MemoryContextSetIdentifier(context, psprintf("%099d\xc3\xa9", 0));
    ASSERT_CONTAINS(stats(context), psprintf("used: %099d...\n", 0));
}

TEST(stats_keeps_the_error_that_is_being_handled) {
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    MemoryContextSetLimit(context, held(context));
    ASSERT_OUT_OF_MEMORY(MemoryContextAlloc(context, MB));
    ASSERT_CONTAINS(stats(context), "Grand total");
    assert_int_equal(mcxt_error_code(), MCXT_ERROR_OUT_OF_MEMORY);
}

typedef struct Trail {
    const char *at_name;
    MemoryContextWalkAction action;
    bool deletes_children;
    char text[128];
    size_t bytes;
} Trail;

static MemoryContextWalkAction leave_trail(const MemoryContextInfo *info, void *arg) {
    Trail *trail = arg;
    const char *name = MemoryContextGetName(info->context);
    (void)sprintf(strchr(trail->text, '\0'), "%s@%zu ", name, info->level);
    trail->bytes += info->counters.totalspace;
    if (strcmp(name, trail->at_name) != 0)
        return MCXT_WALK_CONTINUE;
    if (trail->deletes_children)
        MemoryContextDeleteChildren(info->context);
    return trail->action;
}

TEST(a_walk_goes_on_skips_or_stops) {
    MemoryContext root = sample_tree();
    create_under(CurrentMemoryContext, "newer sibling");
    MemoryContextSetParent(root, NULL);
    MemoryContextSetParent(root, CurrentMemoryContext);
    Trail all = {.at_name = ""};
    assert_true(MemoryContextWalk(root, leave_trail, &all));
    assert_string_equal(all.text, "root@1 a@2 a1@3 x@4 a2@3 b@2 c@2 ");
    assert_int_equal(all.bytes, MemoryContextMemAllocated(root, true));

    Trail skip = {.at_name = "a", .action = MCXT_WALK_SKIP_CHILDREN};
    assert_true(MemoryContextWalk(root, leave_trail, &skip));
    assert_string_equal(skip.text, "root@1 a@2 b@2 c@2 ");

    Trail stop = {.at_name = "x", .action = MCXT_WALK_STOP};
    assert_false(MemoryContextWalk(root, leave_trail, &stop));
    assert_string_equal(stop.text, "root@1 a@2 a1@3 x@4 ");

    Trail prune = {.at_name = "a", .deletes_children = true};
    assert_true(MemoryContextWalk(root, leave_trail, &prune));
    assert_string_equal(prune.text, skip.text);
}

static MemoryContextWalkAction detach_child(const MemoryContextInfo *info, void *arg) {
    (void)arg;
    if (info->level == 2)
        MemoryContextSetParent(info->context, NULL);
    return MCXT_WALK_CONTINUE;
}

TEST(bad_arguments_and_visitors_are_errors) {
    MemoryContext root = create_under(CurrentMemoryContext, "root");
    MemoryContext child = create_under(root, "child");
    int code = MCXT_ERROR_INVALID_ARGUMENT;
    ASSERT_RAISES(code, "MemoryContextStats", MemoryContextStats(NULL));
    ASSERT_RAISES(code, "MemoryContextStatsDetail", MemoryContextStatsDetail(NULL, 1, 1, true));
    ASSERT_RAISES(code, "MemoryContextWalk", MemoryContextWalk(NULL, detach_child, NULL));
    ASSERT_RAISES(code, "NULL visitor", MemoryContextWalk(root, NULL, NULL));
    ASSERT_RAISES(code, "NULL file", MemoryContextStatsWrite(root, NULL, MCXT_STATS_TEXT));
    ASSERT_RAISES(code, "NULL file", MemoryContextSitesWrite(root, NULL));
    ASSERT_RAISES(code, "format 3", MemoryContextStatsWrite(root, stdout, 3));
    ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "out of the tree",
                  MemoryContextWalk(root, detach_child, NULL));
    MemoryContextDelete(child);
}

static void *print_in_every_way(void *root) {
    FILE *null = fopen(NULL_DEVICE, "w");
    bool all_written = MemoryContextStatsWrite(root, null, MCXT_STATS_TEXT) &&
                       MemoryContextStatsWrite(root, null, MCXT_STATS_JSON) &&
                       MemoryContextStatsWrite(root, null, MCXT_STATS_FOLDED);
    return fclose(null) == 0 && all_written ? (void *)stats(root) : "a write failed";
}

TEST(a_long_chain_prints_on_a_small_stack) {
    /*
     * A million take a gigabyte, so one build has them. Recursion would overflow on the rest too.
     */
    const char *build = getenv("MCXT_BUILD");
    size_t length = build != NULL && strcmp(build, "release") == 0 ? 1000000 : 10000;
    MemoryContext root = create_under(CurrentMemoryContext, "root");
    add_chain(root, length);
    const char *text = run_in_thread(print_in_every_way, root);
    ASSERT_CONTAINS(text, psprintf(" %zu more child contexts", length - 100));
    ASSERT_CONTAINS(text, counters_text(consumed(root), "bytes"));
}
