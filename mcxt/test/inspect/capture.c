#include "capture.h"

#include <stdlib.h>
#include <unistd.h>

FILE *open_capture(void) {
    FILE *file = tmpfile();
    assert_non_null(file);
    return file;
}

const char *close_capture(FILE *file) {
    static char *text;
    off_t size = lseek(fileno(file), 0, SEEK_END);
    free(text);
    text = calloc((size_t)size + 1, 1);
    assert_int_equal(lseek(fileno(file), 0, SEEK_SET), 0);
    assert_int_equal(read(fileno(file), text, (size_t)size), size);
    assert_int_equal(fclose(file), 0);
    return text;
}

const char *written(MemoryContext context, MemoryContextStatsFormat format) {
    FILE *file = open_capture();
    assert_true(MemoryContextStatsWrite(context, file, format));
    return close_capture(file);
}

size_t count_lines(const char *text) {
    size_t lines = 0;
    for (; *text != '\0'; text++)
        lines += *text == '\n';
    return lines;
}

MemoryContext add_chain(MemoryContext parent, size_t length) {
    for (size_t i = 0; i < length; i++)
        parent = create_under(parent, "link");
    return parent;
}
