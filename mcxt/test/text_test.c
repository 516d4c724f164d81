/* The string functions. */
#include "support.h"

#include <string.h>
#include <wchar.h>

static char *letters(size_t length) {
    char *text = palloc(length + 1);
    for (size_t i = 0; i < length; i++)
        text[i] = (char)('a' + i % 26);
    text[length] = '\0';
    return text;
}

TEST(copies_land_in_the_right_context) {
    MemoryContext other = create(MCXT_KIND_ALLOCSET);
    char *copy = MemoryContextStrdup(other, "elsewhere");
    assert_string_equal(copy, "elsewhere");
    assert_ptr_equal(GetMemoryChunkContext(copy), other);
    char *copies[] = {pstrdup(""), pnstrdup("a", 0), pchomp("\n\n"), psprintf("%s", "")};
    for (size_t i = 0; i < LENGTH(copies); i++) {
        assert_string_equal(copies[i], "");
        assert_ptr_equal(GetMemoryChunkContext(copies[i]), CurrentMemoryContext);
    }
}

TEST(pnstrdup_stops_at_the_length_or_the_terminator) {
    assert_string_equal(pnstrdup("abcdef", 3), "abc");
    assert_string_equal(pnstrdup("abc", 3), "abc");
    assert_string_equal(pnstrdup("abc", SIZE_MAX), "abc");
    char *unterminated = memset(palloc(8), 'x', 8);
    assert_string_equal(pnstrdup(unterminated, 8), "xxxxxxxx");
}

TEST(pchomp_drops_only_trailing_newlines) {
    assert_string_equal(pchomp("line\n\n\n"), "line");
    assert_string_equal(pchomp("\na\nb"), "\na\nb");
    assert_string_equal(pchomp("line \r\n"), "line \r");
    assert_string_equal(pchomp(""), "");
}

TEST(psprintf_formats_any_length) {
    assert_string_equal(psprintf("%d %s %.2f%%", -7, "up", 1.5), "-7 up 1.50%");
    const char *text = letters(70000);
    for (size_t length = 0; length < 70000; length = next_size(length)) {
        char *result = psprintf("%.*s%d", (int)length, text, 5);
        assert_true(memcmp(result, text, length) == 0);
        assert_string_equal(result + length, "5");
        pfree(result);
    }
}

KIND_TEST(long_strings_work_where_nothing_can_be_freed, ANY_SIZE_KINDS) {
    const char *texts[] = {letters(10), letters(5000), letters(50000)};
    MemoryContext context = create(kind);
    MemoryContextSetNoFree(context, kind != MCXT_KIND_BUMP);
    MemoryContextSwitchTo(context);
    for (size_t i = 0; i < LENGTH(texts); i++) {
        assert_string_equal(psprintf("%s", texts[i]), texts[i]);
        assert_string_equal(pchomp(psprintf("%s\n", texts[i])), texts[i]);
        assert_string_equal(pstrdup(texts[i]), texts[i]);
        assert_string_equal(pnstrdup(texts[i], 60000), texts[i]);
    }
}

TEST(psprintf_allocates_once) {
    const char *text = letters(5000);
    MemoryContextFailAllocation(CurrentMemoryContext, 2, true);
    assert_string_equal(psprintf("%s", text), text);
    ASSERT_OUT_OF_MEMORY(psprintf("%s", text));
    ASSERT_OUT_OF_MEMORY(pstrdup(text));
    assert_int_equal(MemoryContextFailAllocation(CurrentMemoryContext, 0, false), 2);
}

MCXT_PRINTF(3, 4) static size_t format_into(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t result = pvsnprintf(buffer, size, format, arguments);
    va_end(arguments);
    return result;
}

TEST(pvsnprintf_returns_the_length_or_the_size_needed) {
    assert_int_equal(format_into(NULL, 0, "%d", 12345), 6);
    assert_int_equal(format_into(palloc(1), 1, "%d", 12345), 6);
    assert_int_equal(format_into(palloc(5), 5, "%d", 12345), 6);
    char *buffer = palloc(6);
    assert_int_equal(format_into(buffer, 6, "%d", 12345), 5);
    assert_string_equal(buffer, "12345");
}

TEST(a_format_that_fails_is_an_error) {
    const wchar_t surrogate[] = {0xd800, 0};
    char buffer[16];
    ASSERT_RAISES(MCXT_ERROR_SYSTEM, "vsnprintf failed", psprintf("%ls", surrogate));
    ASSERT_RAISES(MCXT_ERROR_SYSTEM, "vsnprintf failed",
                  format_into(buffer, sizeof buffer, "%ls", surrogate));
}
