#include "input.h"

#include <mcxt/mcxt.h>

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

#define LARGEST_FILE ((size_t)256 * 1024 * 1024)

static Text read_all(FILE *file) {
    size_t capacity = (size_t)64 * 1024;
    size_t length = 0;
    char *bytes = palloc(capacity);
    while ((length += fread(bytes + length, 1, capacity - length, file)) == capacity) {
        if (capacity == LARGEST_FILE)
            mcxt_raise(MCXT_ERROR_USER, "the demo reads only files under 256 MB");
        capacity *= 2;
        bytes = repalloc(bytes, capacity);
    }
    if (ferror(file))
        mcxt_raise(MCXT_ERROR_USER, "%s", strerror(errno));
    return (Text){repalloc(bytes, length), length};
}

static bool starts_with(Text text, const char *prefix, size_t length) {
    return text.length >= length && memcmp(text.bytes, prefix, length) == 0;
}

/* JSON starts with an ASCII character, so without a mark the zero bytes give UTF-16 away. */
static const char *wide_encoding_of(Text text) {
    if (text.length < 2 || (text.bytes[0] == 0 && text.bytes[1] == 0))
        return NULL;
    if (starts_with(text, "\xff\xfe", 2) || text.bytes[1] == 0)
        return "UTF-16LE";
    if (starts_with(text, "\xfe\xff", 2) || text.bytes[0] == 0)
        return "UTF-16BE";
    return NULL;
}

static Text to_utf8(Text text, const char *encoding) {
    size_t room = text.length / 2 * 3;
    char *start = palloc(room);
    char *to = start;
    char *from = (char *)text.bytes;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        mcxt_raise(MCXT_ERROR_USER, "this system can't read %s: save it as UTF-8", encoding);
    size_t result = iconv(converter, &from, &text.length, &to, &room);
    iconv_close(converter);
    if (result == (size_t)-1)
        mcxt_raise(MCXT_ERROR_USER, "neither UTF-8 nor valid %s", encoding);
    return (Text){start, (size_t)(to - start)};
}

static void close_file(void *file) { (void)fclose(file); }

Text read_text(const char *path) {
    MemoryContextCallback *closer = palloc_object(MemoryContextCallback);
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (file == NULL)
        mcxt_raise(MCXT_ERROR_USER, "%s", strerror(errno));
    /* The file closes with the context, whether or not an error comes first. */
    *closer = (MemoryContextCallback){.func = close_file, .arg = file};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, closer);

    Text text = read_all(file);
    const char *encoding = wide_encoding_of(text);
    if (encoding != NULL)
        text = to_utf8(text, encoding);
    if (starts_with(text, "\xef\xbb\xbf", 3))
        text = (Text){text.bytes + 3, text.length - 3};
    if (text.length == 0)
        mcxt_raise(MCXT_ERROR_USER, "the file is empty");
    return text;
}
