/* The field numbers are those of pprof's profile.proto. */
#include "fuzz/harness/profile_reader.h"

enum { MOST_ENTRIES = 1 << 14, LAST_FIELD = 14 };

/* A field's value: a number, or else bytes. */
typedef struct Field {
    uint64_t number;
    const unsigned char *at;
    const unsigned char *end;
} Field;

/* The profile's own fields, by their numbers. */
static struct {
    Field values[MOST_ENTRIES];
    size_t count;
} tables[LAST_FIELD + 1];

enum { SAMPLE_TYPES = 1, SAMPLES, MAPPINGS, LOCATIONS, FUNCTIONS, STRINGS, DROP_FRAMES };
enum { TIME_TAKEN = 9, PERIOD_TYPE = 11, SAMPLING_PERIOD, DEFAULT_TYPE = 14 };

UNTRACED static uint32_t little_endian(const unsigned char *bytes, size_t size) {
    uint32_t number = 0;
    while (size-- > 0)
        number = number << 8 | bytes[size];
    return number;
}

UNTRACED static Field gunzip_report(void) {
    static unsigned char plain[1 << 18];
    size_t size, length = 0;
    const unsigned char *at = (const unsigned char *)report_bytes(&size);
    const unsigned char *end = at + size;
    REQUIRE(size > 10 && memcmp(at, "\x1f\x8b\x08\x00", 4) == 0);
    at += 10;
    for (bool is_last = false; !is_last;) {
        REQUIRE(end - at >= 5 && at[0] <= 1);
        size_t stored = little_endian(at + 1, 2);
        REQUIRE(little_endian(at + 3, 2) == (stored ^ 0xffff) && stored <= (size_t)(end - at) - 5);
        is_last = at[0];
        memcpy(plain + length, at + 5, stored);
        length += stored;
        at += 5 + stored;
    }
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * length; bit++)
        crc = crc >> 1 ^ ((crc ^ plain[bit / 8] >> bit % 8) & 1 ? 0xedb88320 : 0);
    REQUIRE(end - at == 8 && little_endian(at, 4) == ~crc && little_endian(at + 4, 4) == length);
    return (Field){0, plain, plain + length};
}

UNTRACED static uint64_t read_varint(Field *message) {
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        REQUIRE(message->at < message->end && shift < 64);
        number |= (uint64_t)(*message->at & 0x7f) << shift;
        if (*message->at++ < 0x80)
            return number;
    }
}

/* Takes a message's next field, and returns its number. */
UNTRACED static size_t read_field(Field *message, Field *value) {
    uint64_t key = read_varint(message);
    *value = (Field){read_varint(message), NULL, NULL};
    REQUIRE((key % 8 == 0 || key % 8 == 2) && key / 8 >= 1 && key / 8 <= LAST_FIELD);
    if (key % 8 == 2) {
        REQUIRE(value->number <= (uint64_t)(message->end - message->at));
        value->at = message->at;
        value->end = message->at += value->number;
    }
    return (size_t)(key / 8);
}

/* The nth field with a number, from 0, which must be there. */
UNTRACED static Field field_of(Field message, size_t number, size_t nth) {
    Field value;
    while (read_field(&message, &value) != number || nth-- > 0)
        continue;
    return value;
}

UNTRACED static size_t count_of(Field message, size_t number) {
    size_t count = 0;
    for (Field value; message.at < message.end;)
        count += read_field(&message, &value) == number;
    return count;
}

static uint64_t number_of(Field message, size_t number) {
    return field_of(message, number, 0).number;
}

static Field string_at(uint64_t index) {
    REQUIRE(index < tables[STRINGS].count);
    return tables[STRINGS].values[index];
}

static bool string_is(uint64_t index, const char *text) {
    Field string = string_at(index);
    return string.number == strlen(text) && memcmp(string.at, text, strlen(text)) == 0;
}

static bool is_value_type(Field message, const char *type, const char *unit) {
    return string_is(number_of(message, 1), type) && string_is(number_of(message, 2), unit);
}

static Field only_field(size_t number) {
    REQUIRE(tables[number].count == 1);
    return tables[number].values[0];
}

/* The entry of a table that has an id. Every entry starts with its own. */
UNTRACED static Field entry_with_id(size_t table, uint64_t id) {
    for (size_t at = 0;; at++) {
        REQUIRE(at < tables[table].count);
        if (field_of(tables[table].values[at], 1, 0).number == id)
            return tables[table].values[at];
    }
}

static void check_preamble(void) {
    const Field *types = tables[SAMPLE_TYPES].values;
    REQUIRE(tables[SAMPLE_TYPES].count == 4 && string_is(0, ""));
    REQUIRE(is_value_type(types[0], "alloc_objects", "count"));
    REQUIRE(is_value_type(types[1], "alloc_space", "bytes"));
    REQUIRE(is_value_type(types[2], "inuse_objects", "count"));
    REQUIRE(is_value_type(types[3], "inuse_space", "bytes"));
    REQUIRE(is_value_type(only_field(PERIOD_TYPE), "space", "bytes"));
    REQUIRE(string_is(only_field(DEFAULT_TYPE).number, "inuse_space"));
    REQUIRE(only_field(TIME_TAKEN).number != 0 && string_at(only_field(DROP_FRAMES).number).number);
}

static bool is_name(uint64_t index) {
    Field string = string_at(index);
    return string.number != 0 && memchr(string.at, 0, string.number) == NULL;
}

static void check_code(void) {
    size_t build_ids = 0;
    for (size_t at = 0; at < tables[MAPPINGS].count; at++) {
        Field mapping = tables[MAPPINGS].values[at];
        REQUIRE(number_of(mapping, 2) < number_of(mapping, 3) && count_of(mapping, 4) == 1);
        REQUIRE(is_name(number_of(mapping, 5)));
        build_ids += string_at(number_of(mapping, 6)).number == 40;
    }
    /* The C library has one. */
    REQUIRE(build_ids != 0);
    size_t named = 0;
    for (size_t at = 0; at < tables[LOCATIONS].count; at++) {
        Field location = tables[LOCATIONS].values[at];
        Field mapping = entry_with_id(MAPPINGS, number_of(location, 2));
        REQUIRE(entry_with_id(LOCATIONS, number_of(location, 1)).at == location.at);
        REQUIRE(number_of(mapping, 2) <= number_of(location, 3));
        REQUIRE(number_of(location, 3) < number_of(mapping, 3));
        if (count_of(location, 4) == 0)
            continue;
        Field function = entry_with_id(FUNCTIONS, number_of(field_of(location, 4, 0), 1));
        REQUIRE(is_name(number_of(function, 2)) && is_name(number_of(function, 3)));
        named++;
    }
    REQUIRE(named == tables[FUNCTIONS].count);
}

static void add_sample(ProfileTotals *totals, Field sample, const char *path) {
    Field label = field_of(sample, 3, 0);
    REQUIRE(count_of(sample, 2) == 4 && string_is(number_of(label, 1), "context"));
    REQUIRE(count_of(sample, 1) != 0 || string_is(number_of(label, 2), "(forgotten)"));
    for (size_t left = count_of(sample, 1); left > 0; left--)
        entry_with_id(LOCATIONS, field_of(sample, 1, left - 1).number);
    if (path != NULL && !string_is(number_of(label, 2), path))
        return;
    totals->allocated_chunks += field_of(sample, 2, 0).number;
    totals->allocated_bytes += field_of(sample, 2, 1).number;
    totals->live_chunks += field_of(sample, 2, 2).number;
    totals->live_bytes += field_of(sample, 2, 3).number;
}

ProfileTotals profile_in_report(const char *path) {
    for (size_t number = 0; number <= LAST_FIELD; number++)
        tables[number].count = 0;
    for (Field profile = gunzip_report(), value; profile.at < profile.end;) {
        size_t number = read_field(&profile, &value);
        REQUIRE(tables[number].count < MOST_ENTRIES);
        tables[number].values[tables[number].count++] = value;
    }
    check_preamble();
    check_code();
    ProfileTotals totals = {.period = only_field(SAMPLING_PERIOD).number};
    for (size_t at = 0; at < tables[SAMPLES].count; at++)
        add_sample(&totals, tables[SAMPLES].values[at], path);
    return totals;
}
