/* The JSON format, as jansson reads it. */
#include <jansson.h>

#include "capture.h"

static json_t *parsed(MemoryContext context) {
    json_error_t error;
    json_t *rows = json_loads(written(context, MCXT_STATS_JSON), JSON_REJECT_DUPLICATES, &error);
    if (rows == NULL)
        fail_msg("line %d: %s", error.line, error.text);
    return rows;
}

static json_t *cell(const json_t *rows, size_t row, const char *column) {
    return json_object_get(json_array_get(rows, row), column);
}

KIND_TEST(rows_hold_the_contexts_counters, ALL_KINDS) {
    static const char *const types[] = {"AllocSet", "Generation", "Slab", "Bump", "Concurrent"};
    MemoryContext context = create(kind);
    grow_to(context, 64 * KB);
    MemoryContextSetIdentifier(context, "label");
    MemoryContextCounters counters = consumed(context);
    json_t *expected =
        json_pack("[{ss ss ss si s[i] sI sI sI sI sI}]", "name", MemoryContextGetName(context),
                  "ident", "label", "type", types[kind], "level", 1, "path", 1, "total_bytes",
                  (json_int_t)counters.totalspace, "total_nblocks", (json_int_t)counters.nblocks,
                  "free_bytes", (json_int_t)counters.freespace, "free_chunks",
                  (json_int_t)counters.freechunks, "used_bytes",
                  (json_int_t)(counters.totalspace - counters.freespace));
    json_t *rows = parsed(context);
    assert_true(json_equal(rows, expected));
    json_decref(rows);
    json_decref(expected);
}

TEST(a_path_holds_the_row_numbers_of_the_ancestors) {
    MemoryContext root = create_under(CurrentMemoryContext, "root");
    add_chain(root, 2);
    add_chain(root, 101);
    json_t *rows = parsed(root);
    json_t *last_path = json_pack("[iii]", 1, 103, 104);
    assert_int_equal(json_array_size(rows), 104);
    assert_int_equal(json_array_size(cell(rows, 100, "path")), 101);
    assert_true(json_is_null(cell(rows, 101, "path")));
    assert_int_equal(json_integer_value(cell(rows, 101, "level")), 102);
    assert_true(json_equal(cell(rows, 103, "path"), last_path));
    json_decref(last_path);
    json_decref(rows);
}

/* jansson's own test of UTF-8 says which names must come back unchanged. */
TEST(any_bytes_make_valid_json) {
    static const unsigned char edges[] = {1,    '\n', '"',  ';',  '\\', 'a',  0x7f, 0x80, 0x8f,
                                          0x90, 0x9f, 0xa0, 0xa8, 0xbf, 0xc0, 0xc2, 0xdf, 0xe0,
                                          0xe2, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xff};
    char name[5] = "";
    MemoryContext context = create_under(CurrentMemoryContext, name);
    MemoryContextSetIdentifier(context, name);
    uint64_t state = 1;
    for (int round = 0; round < 10000; round++) {
        memset(name, 0, sizeof name);
        for (int at = 0; at <= round % 4; at++)
            name[at] = (char)edges[next_random(&state) % sizeof edges];
        json_t *rows = parsed(context);
        json_t *if_valid = json_string(name);
        assert_true(json_equal(cell(rows, 0, "name"), cell(rows, 0, "ident")));
        if (if_valid != NULL)
            assert_true(json_equal(cell(rows, 0, "name"), if_valid));
        else
            ASSERT_CONTAINS(json_string_value(cell(rows, 0, "name")), REPLACEMENT);
        json_decref(if_valid);
        json_decref(rows);
    }
    MemoryContextDelete(context);
}
