#include "parser.h"

#include <stdlib.h>
#include <string.h>

/* Each bug has a function of its own in the reports. */
#define STEP static __attribute__((noinline))

/* clang-format off */
#define BUGS(X) \
    X(overrun) X(underrun) X(use_after_free) X(use_after_reset) X(double_free) \
    X(double_free_on_error) X(double_free_on_oom) X(interior_free) X(oversized) X(malloc_leak) \
    X(context_leak) X(forgotten_child)
/* clang-format on */
#define AS_ENUM(name) BUG_##name,
#define AS_TEXT(name) #name,

static enum { BUGS(AS_ENUM) NO_BUG } planted = NO_BUG;

bool plant_bug(const char *name) {
    static const char *const names[] = {BUGS(AS_TEXT) "none"};
    for (planted = 0; planted < NO_BUG && strcmp(name, names[planted]) != 0;)
        planted++;
    return strcmp(name, names[planted]) == 0;
}

typedef struct Parser {
    MemoryContext whole; /* lives for the whole input */
    char *last_line;     /* the first field of the line before */
    char **fields;       /* of this line */
    size_t count;
    size_t capacity;
    size_t digest;
} Parser;

STEP char *copy_text(const char *text, size_t length) {
    char *copy = palloc(length + 1);
    copy[length] = '\0';
    return memcpy(copy, text, length);
}

STEP char *unquote(const char *quoted) {
    size_t length = strlen(quoted) - 1;
    volatile char *plain = palloc(length + (planted != BUG_overrun));
    size_t used = 0;
    for (const char *at = quoted + 1; *at != '\0'; at++) {
        if (*at != '\\')
            plain[used++] = *at;
    }
    plain[used] = '\0';
    return (char *)plain;
}

STEP void trim_spaces(char *field, size_t length) {
    bool stops_at_start = planted != BUG_underrun || field[0] != ' ';
    for (char *end = field + length; (end > field || !stops_at_start) && end[-1] == ' ';)
        *--end = '\0';
}

STEP char *drop_comment(char *field) {
    pfree(field);
    if (planted == BUG_double_free)
        pfree(field);
    return copy_text("", 0);
}

STEP MCXT_NORETURN void reject_number(char *field) {
    if (planted == BUG_double_free_on_error)
        pfree(field);
    mcxt_raise(MCXT_ERROR_USER, "a sign needs a number");
}

STEP char *drop_sign(char *field) {
    if (field[1] < '0' || field[1] > '9') {
        pfree(field);
        reject_number(field);
    }
    char *digits = copy_text(field + 1, strlen(field + 1));
    pfree(planted == BUG_interior_free ? field + 1 : field);
    return digits;
}

STEP char *make_padding(const char *field) {
    int width = field[1] - '0';
    if (width > 9 || (width < 0 && planted != BUG_oversized))
        mcxt_raise(MCXT_ERROR_USER, "a width is one digit");
    char *padding = palloc((size_t)width + 1);
    padding[width] = '\0';
    return memset(padding, '.', (size_t)width);
}

/* Upper case is only a nicety, so with memory out the field is dropped and parsing goes on. */
STEP char *shout(char *field, size_t length) {
    char *loud = palloc_extended(length + 1, MCXT_ALLOC_NO_OOM);
    if (loud == NULL && planted == BUG_double_free_on_oom)
        pfree(field);
    for (size_t at = 0; loud != NULL && at <= length; at++)
        loud[at] = (char)(field[at] & ~0x20);
    pfree(field);
    return loud != NULL ? loud : copy_text("", 0);
}

STEP void look_up_user(Parser *parser, const char *field) {
    char *volatile name = strdup(field);
    parser->digest += name != NULL;
    if (planted != BUG_malloc_leak)
        free(name);
    name = NULL;
} /* NOLINT(clang-analyzer-unix.Malloc) */

STEP void expand_variable(Parser *parser, size_t length) {
    MemoryContext place = planted == BUG_context_leak ? TopMemoryContext : parser->whole;
    memset(MemoryContextAlloc(place, length), 0, length);
}

STEP void include_file(void) {
    MemoryContext file = AllocSetContextCreate(TopMemoryContext, "include", ALLOCSET_SMALL_SIZES);
    if (planted != BUG_forgotten_child)
        MemoryContextDelete(file);
}

STEP char *repeat_last_line(const Parser *parser) {
    const char *last = parser->last_line != NULL ? parser->last_line : "";
    return *(const volatile char *)last != '\0' ? copy_text(last, strlen(last)) : copy_text("", 0);
}

STEP char *parse_field(Parser *parser, const char *text, size_t length) {
    char *field = copy_text(text, length);
    trim_spaces(field, length);
    switch (field[0]) {
    case '"':
        return unquote(field);
    case '#':
        return drop_comment(field);
    case '+':
        return drop_sign(field);
    case '*':
        return make_padding(field);
    case '!':
        return shout(field, length);
    case '^':
        return repeat_last_line(parser);
    case '@':
        look_up_user(parser, field);
        return field;
    case '$':
        expand_variable(parser, length);
        return field;
    case '<':
        include_file();
        return field;
    default:
        return field;
    }
}

STEP void add_field(Parser *parser, char *field) {
    char **fields = parser->fields;
    if (parser->count == parser->capacity) {
        parser->capacity *= 2;
        parser->fields = repalloc(fields, parser->capacity * sizeof *fields);
    }
    (planted == BUG_use_after_free ? fields : parser->fields)[0] = parser->fields[0];
    parser->fields[parser->count++] = field;
    parser->digest = 31 * parser->digest + (unsigned char)field[0];
}

STEP void parse_line(Parser *parser, const char *text, const char *end) {
    parser->count = 0;
    parser->capacity = 2;
    parser->fields = palloc(parser->capacity * sizeof *parser->fields);
    parser->fields[0] = NULL;
    for (const char *at = text;; at++) {
        if (at != end && *at != ',' && *at != '=')
            continue;
        add_field(parser, parse_field(parser, text, (size_t)(at - text)));
        if (at == end)
            break;
        text = at + 1;
    }
    char *first = parser->fields[0];
    size_t size = strlen(first) + 1;
    parser->last_line = planted == BUG_use_after_reset
                            ? first
                            : memcpy(MemoryContextAlloc(parser->whole, size), first, size);
}

size_t parse_lines(const char *text, size_t length) {
    Parser parser = {.whole = CurrentMemoryContext};
    MemoryContext line = AllocSetContextCreate(parser.whole, "line", ALLOCSET_SMALL_SIZES);
    MemoryContextSwitchTo(line);
    for (size_t start = 0, end; start < length; start = end + 1) {
        const char *newline = memchr(text + start, '\n', length - start);
        end = newline != NULL ? (size_t)(newline - text) : length;
        parse_line(&parser, text + start, text + end);
        MemoryContextReset(line);
    }
    MemoryContextSwitchTo(parser.whole);
    MemoryContextDelete(line);
    return parser.digest;
}
