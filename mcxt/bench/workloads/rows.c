/*
 * Formats rows as text, as a database's COPY does: each field becomes a string of its own, they
 * are joined into a line, and the region is reset after each row. An operation is one row.
 */
#include "mcxt/bench/region.h"

enum { ROWS = 4000, NUMBER_FIELDS = 5, FIELDS = 8, MAX_DIGITS = 20 };

typedef struct Text {
    char *bytes;
    size_t length;
} Text;

static const char *const words[] = {
    "ok", "pending", "Reykjavik", "a\ttab", "C:\\data\\rows", "two\nlines of a longer remark",
};

void bench_setup(void) { peer_setup(); }

BENCH_INLINE char *alloc_text(Region *region, size_t size) {
    char *bytes = region_alloc(region, size);
    region_keep(region, bytes);
    return bytes;
}

BENCH_INLINE Text format_number(Region *region, size_t number) {
    char *end = alloc_text(region, MAX_DIGITS) + MAX_DIGITS;
    char *digit = end;
    do {
        *--digit = (char)('0' + number % 10);
        number /= 10;
    } while (number != 0);
    return (Text){digit, (size_t)(end - digit)};
}

BENCH_INLINE Text escape_word(Region *region, const char *word) {
    Text text = {alloc_text(region, 2 * strlen(word)), 0};
    for (; *word != '\0'; word++) {
        if (*word == '\t' || *word == '\n' || *word == '\\')
            text.bytes[text.length++] = '\\';
        text.bytes[text.length++] = *word;
    }
    return text;
}

BENCH_INLINE Text format_row(Region *region, size_t row) {
    Text *fields = (Text *)(void *)alloc_text(region, FIELDS * sizeof(Text));
    size_t length = 0;
    for (size_t i = 0; i < FIELDS; i++) {
        if (i < NUMBER_FIELDS)
            fields[i] = format_number(region, row << (2 * i));
        else
            fields[i] = escape_word(region, words[(row + i) % (sizeof words / sizeof words[0])]);
        length += fields[i].length + 1;
    }
    Text line = {alloc_text(region, length), 0};
    for (size_t i = 0; i < FIELDS; i++) {
        memcpy(line.bytes + line.length, fields[i].bytes, fields[i].length);
        line.length += fields[i].length;
        line.bytes[line.length++] = i + 1 < FIELDS ? '\t' : '\n';
    }
    return line;
}

BENCH_INLINE void copy_out(Pass *pass) {
    Region region;
    pass->ops_per_batch = ROWS;
    region_open(&region, KIND_ALLOCSET, 0);
    while (pass_next_batch(pass)) {
        uint32_t checksum = 0;
        for (size_t row = 0; row < ROWS; row++) {
            Text line = format_row(&region, row);
            checksum = checksum * 31 + (uint8_t)line.bytes[line.length / 2];
            use_chunk(line.bytes);
            region_reset(&region);
        }
        pass->checksum = checksum;
    }
    region_close(&region);
}

PLACED(copy_out)

const Workload bench_workloads[] = {
    {"copy_out", {PLACED_COPIES(copy_out)}},
    {NULL, {NULL}},
};
