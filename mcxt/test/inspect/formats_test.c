/* The exact output of each format, and writes that fail. json_test.c has a real parser's view. */
#include <errno.h>

#include "capture.h"

TEST(json_has_postgresqls_columns) {
    MemoryContext context = BumpContextCreate(CurrentMemoryContext, "a\"\\\n", 0, KB, KB);
    MemoryContextCounters counters = consumed(context);
    assert_string_equal(
        written(context, MCXT_STATS_JSON),
        psprintf("[\n{\"name\": \"a\\\"\\\\\\u000a\", \"ident\": null, \"type\": \"Bump\", "
                 "\"level\": 1, \"path\": [1], \"total_bytes\": %zu, \"total_nblocks\": %zu, "
                 "\"free_bytes\": %zu, \"free_chunks\": 0, \"used_bytes\": %zu}\n]\n",
                 counters.totalspace, counters.nblocks, counters.freespace,
                 counters.totalspace - counters.freespace));
}

TEST(folded_stacks_give_each_context_its_own_bytes) {
    MemoryContext root = create_under(CurrentMemoryContext, "root");
    MemoryContext b = create_under(root, "");
    MemoryContext a = create_under(root, "a");
    MemoryContext leaf = create_under(a, "leaf");
    grow_to(a, 20 * KB);
    assert_string_equal(written(root, MCXT_STATS_FOLDED),
                        psprintf("root %zu\nroot;a %zu\nroot;a;leaf %zu\nroot;_ %zu\n", held(root),
                                 held(a), held(leaf), held(b)));
}

TEST(the_deepest_folded_stack_takes_its_descendants) {
    MemoryContext root = create_under(CurrentMemoryContext, "root");
    MemoryContext last_shown = add_chain(root, 100);
    add_chain(last_shown, 50);
    const char *text = written(root, MCXT_STATS_FOLDED);
    assert_int_equal(count_lines(text), 101);
    assert_string_equal(strrchr(text, ' '),
                        psprintf(" %zu\n", MemoryContextMemAllocated(last_shown, true)));
}

TEST(hostile_names_stay_text) {
    static const struct {
        const char *name, *text, *folded;
    } cases[] = {
        {"a;b 12", "a;b 12", "a_b_12"},
        {"\"q\" %s%n\\", "\"q\" %s%n\\", "\"q\"_%s%n\\"},
        {"a\r\nb\t\x1b\x7f", "a  b   ", "a__b___"},
        {"\xc2\x9b\xe2\x80\xa8", "  ", "__"},
        {"\xc3\xa9\xe2\x82\xac\xf4\x8f\xbf\xbf", NULL, NULL},
        {"\xff\x80", REPLACEMENT REPLACEMENT, NULL},
        {"\xc0\x8a", REPLACEMENT REPLACEMENT, NULL},                                 /* overlong */
        {"\xed\xa0\x80", REPLACEMENT REPLACEMENT REPLACEMENT, NULL},                 /* surrogate */
        {"\xf4\x90\x80\x80", REPLACEMENT REPLACEMENT REPLACEMENT REPLACEMENT, NULL}, /* too high */
        {"a\xe2\x82", "a" REPLACEMENT REPLACEMENT, NULL},                            /* cut short */
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const char *text = cases[i].text != NULL ? cases[i].text : cases[i].name;
        const char *folded = cases[i].folded != NULL ? cases[i].folded : text;
        MemoryContext context = create_under(CurrentMemoryContext, cases[i].name);
        MemoryContextSetIdentifier(context, cases[i].name);
        const char *lines = written(context, MCXT_STATS_TEXT);
        assert_memory_equal(lines, psprintf("%s: ", text), strlen(text) + 2);
        ASSERT_CONTAINS(lines, psprintf("used: %s\nGrand total", text));
        assert_string_equal(written(context, MCXT_STATS_FOLDED),
                            psprintf("%s %zu\n", folded, held(context)));
    }
}

TEST(a_long_name_is_written_whole) {
    const char *name = psprintf("%05000d", 7);
    MemoryContext context = create_under(CurrentMemoryContext, name);
    for (int format = MCXT_STATS_TEXT; format <= MCXT_STATS_FOLDED; format++)
        ASSERT_CONTAINS(written(context, format), name);
    MemoryContextDelete(context);
}

TEST(a_failed_write_is_reported_however_the_file_is_buffered) {
    static const int modes[] = {_IOFBF, _IOLBF, _IONBF};
    add_chain(CurrentMemoryContext, 3);
    for (int format = MCXT_STATS_TEXT; format <= MCXT_STATS_FOLDED; format++) {
        for (size_t i = 0; i < LENGTH(modes); i++) {
            FILE *full = fopen("/dev/full", "w");
            assert_non_null(full);
            assert_int_equal(setvbuf(full, NULL, modes[i], BUFSIZ), 0);
            FlushErrorState();
            assert_false(MemoryContextStatsWrite(CurrentMemoryContext, full, format));
            assert_int_equal(errno, ENOSPC);
            assert_int_equal(mcxt_error_code(), MCXT_ERROR_SYSTEM);
            ASSERT_CONTAINS(mcxt_error_message(), strerror(ENOSPC));
            assert_false(MemoryContextSitesWrite(CurrentMemoryContext, full));
            (void)fclose(full);
        }
    }
}
