/* The operation that reads a setting from the environment, as people type it. */
#include <stdlib.h>

#include "fuzz/harness/reports.h"
#include "fuzz/harness/run.h"
#include "mcxt/os/settings.h"

#define NAME "MCXT_FUZZ_SETTING"
#define PICK(table, operand) (table)[(operand) % (sizeof(table) / sizeof *(table))]

enum { OTHERWISE = 77 };

/* What a text means, by how it was put together. */
typedef struct Meaning {
    bool is_blank;
    bool is_number;
    size_t number;
    int word; /* its place among the switch's words, or -1 */
} Meaning;

static const char *const spaces[] = {"", " ", "\t ", "\r\n"};
static const char *const switch_words[] = {"no", "yes", "off", "on", "false", "true", NULL};

/* The order and number of the rows in these tables are part of the format. */
static Meaning write_number(const Operation *op, char *text, size_t size) {
    static const struct {
        const char *text;
        int shift; /* -1 if it is no unit */
    } units[] = {{"", 0},     {"K", 10},   {"m", 20},     {"G", 30},       {"b", 0},   {"kB", 10},
                 {"MiB", 20}, {"gib", 30}, {"T", -1},     {"ib", -1},      {"kk", -1}, {"Mi", -1},
                 {"k b", -1}, {".5", -1},  {"bytes", -1}, {"\xc2\xb5", -1}};
    static const char *const tails[] = {"", "", "", "", "", "", "0", "9"};
    const char *tail = PICK(tails, op->subject / 4);
    int shift = PICK(units, op->extra).shift;
    snprintf(text, size, "%s%zu%s%s%s", op->subject >= 224 ? "00" : "", op->size, tail,
             PICK(spaces, op->extra / 16), PICK(units, op->extra).text);
    Meaning meaning = {.number = op->size, .word = -1};
    bool overflows = tail[0] != '\0' && meaning.number > (SIZE_MAX - (size_t)(tail[0] - '0')) / 10;
    if (tail[0] != '\0')
        meaning.number = meaning.number * 10 + (size_t)(tail[0] - '0');
    meaning.is_number = !overflows && shift >= 0 && meaning.number <= SIZE_MAX >> shift;
    meaning.number <<= meaning.is_number ? shift : 0;
    return meaning;
}

static Meaning write_word(const Operation *op, char *text, size_t size) {
    static const struct {
        const char *text;
        int word;
    } words[] = {{"no", 0},   {"YES", 1}, {"oFf", 2},    {"on", 3},  {"FALSE", 4}, {"true", 5},
                 {"", -1},    {"o", -1},  {"only", -1},  {"-1", -1}, {"k", -1},    {"on off", -1},
                 {"y@s", -1}, {"[", -1},  {"maybe", -1}, {"+1", -1}};
    snprintf(text, size, "%s", PICK(words, op->extra).text);
    return (Meaning){.is_blank = text[0] == '\0', .word = PICK(words, op->extra).word};
}

void op_setting(Operation *op) {
    /* setenv would keep a copy of every value for ever. */
    static char variable[128];
    char text[64];
    Meaning meaning = (op->flags % 2 ? write_word : write_number)(op, text, sizeof text);
    snprintf(variable, sizeof variable, NAME "=%s%s%s", PICK(spaces, op->subject), text,
             PICK(spaces, op->flags / 2));
    if (trace_file != NULL)
        fprintf(trace_file, "// reads \"%s\" by form %d\n", text, op->form % 3);
    REQUIRE(putenv(variable) == 0);

    FILE *real = stderr;
    stderr = report_file(SIZE_MAX);
    bool otherwise = op->form / 4 % 2;
    size_t value = op->form % 3 == 0   ? mcxt_setting_number(NAME, OTHERWISE)
                   : op->form % 3 == 1 ? mcxt_setting_choice(NAME, switch_words, OTHERWISE)
                                       : mcxt_setting_switch(NAME, otherwise);
    stderr = real;
    unsetenv(NAME);

    bool takes_number = meaning.is_number && op->form % 3 != 1;
    bool takes_word = meaning.word >= 0 && op->form % 3 != 0;
    if (op->form % 3 != 2)
        REQUIRE(value == (takes_number ? meaning.number
                          : takes_word ? (size_t)meaning.word
                                       : OTHERWISE));
    else if (takes_number || takes_word)
        REQUIRE(value == (takes_number ? meaning.number != 0 : meaning.word % 2 != 0));
    else
        REQUIRE(value == otherwise);
    bool complains = !takes_number && !takes_word && !meaning.is_blank;
    REQUIRE(report_count(0, "mcxt: ignoring " NAME "=") == complains);
    REQUIRE((report_lines() != 0) == complains);
    if (complains && op->form % 3 != 0)
        REQUIRE(report_count(report_lines() - 1, " off, on, false, true\n") == 1);
    run.work += 1 << 13;
}
