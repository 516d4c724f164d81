/* Drills of what the statistics say, to the letter. */
#include <unistd.h>

#include "fuzz/harness/drills.h"

/* Beyond this level, a line of statistics gives its level as a number. */
enum { SPELLED_LEVELS = 101 };

static struct {
    char text[1 << 17];
    size_t length;
} wanted;

MCXT_PRINTF(1, 2) static void want(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    wanted.length += (size_t)vsnprintf(wanted.text + wanted.length,
                                       sizeof wanted.text - wanted.length, format, arguments);
    va_end(arguments);
    REQUIRE(wanted.length < sizeof wanted.text);
}

static void require_wanted(void) {
    size_t size;
    const char *report = report_bytes(&size);
    if (strcmp(report, wanted.text) != 0)
        (void)fprintf(stderr, "wanted:\n%.2000s\ngot:\n%.2000s\n", wanted.text, report);
    REQUIRE(strcmp(report, wanted.text) == 0);
    wanted.text[wanted.length = 0] = '\0';
}

static void want_counters(const MemoryContextCounters *sum, const char *unit) {
    want("%zu %s in %zu blocks; %zu free (%zu chunks); %zu used", sum->totalspace, unit,
         sum->nblocks, sum->freespace, sum->freechunks, sum->totalspace - sum->freespace);
}

static void want_indent(size_t level, size_t indent, bool indents) {
    want("%*s", indents ? 2 * (int)(indent < SPELLED_LEVELS ? indent : SPELLED_LEVELS) : 0, "");
    if (!indents || indent > SPELLED_LEVELS)
        want("level: %zu; ", level);
}

/* A chain's counters. Each link has one chunk that was freed. */
static MemoryContextCounters sum_of_links(const MemoryContextCounters *each, size_t count) {
    return (MemoryContextCounters){count * each->nblocks, count, count * each->totalspace,
                                   count * each->freespace};
}

static void want_text(const MemoryContextCounters *each, size_t depth, size_t shown, bool indents) {
    for (size_t level = 1; level <= depth && level <= shown; level++) {
        want_indent(level, level - 1, indents);
        want("link: ");
        want_counters(each, "total");
        want("%s\n", level == 1 ? ": first" : "");
    }
    MemoryContextCounters sum = sum_of_links(each, depth - shown);
    if (depth > shown) {
        want_indent(shown, shown, indents);
        want("%zu more child contexts containing ", depth - shown);
        want_counters(&sum, "total");
        want("\n");
    }
    sum = sum_of_links(each, depth);
    want("Grand total: ");
    want_counters(&sum, "bytes");
    want("\n");
}

static void want_json(const MemoryContextCounters *each, size_t depth) {
    for (size_t level = 1; level <= depth; level++) {
        want("%s\n{\"name\": \"link\", \"ident\": %s, \"type\": \"Generation\", \"level\": %zu, "
             "\"path\": ",
             level == 1 ? "[" : ",", level == 1 ? "\"first\"" : "null", level);
        for (size_t above = 1; above <= level && level <= SPELLED_LEVELS; above++)
            want("%s%zu", above == 1 ? "[" : ", ", above);
        want("%s, \"total_bytes\": %zu, \"total_nblocks\": %zu, \"free_bytes\": %zu, "
             "\"free_chunks\": 1, \"used_bytes\": %zu}",
             level <= SPELLED_LEVELS ? "]" : "null", each->totalspace, each->nblocks,
             each->freespace, each->totalspace - each->freespace);
    }
    want("\n]\n");
}

void drill_statistics(void) {
    size_t depth = drill_choose(2) ? SPELLED_LEVELS + drill.size % 5 : 1 + drill.size % 5;
    MemoryContext root = NULL, link = NULL;
    for (size_t level = 1; level <= depth; level++) {
        link = GenerationContextCreate(link, "link", ALLOCSET_SMALL_SIZES);
        root = level == 1 ? link : root;
        MemoryContextAlloc(link, 8);
        pfree(MemoryContextAlloc(link, 8));
    }
    MemoryContextSetIdentifier(root, "first");
    MemoryContextCounters each;
    MemoryContextMemConsumed(link, &each);

    bool indents = drill_choose(2);
    size_t shown = depth - drill_choose(3) % depth;
    report_from_stderr(root, (int)shown - 1, 1, indents);
    want_text(&each, depth, shown, indents);
    require_wanted();
    REQUIRE(MemoryContextStatsWrite(root, report_file(SIZE_MAX), MCXT_STATS_JSON));
    want_json(&each, depth);
    require_wanted();
}

/* Writes a number in UTF-8's form of a given length, whether or not that is allowed. */
static void encode_character(char *text, uint32_t code, size_t length) {
    text[length] = '\0';
    for (size_t at = length - 1; at > 0; at--, code >>= 6)
        text[at] = (char)(0x80 | code % 64);
    text[0] = (char)(length == 1 ? code : 0xff00U >> length | code);
}

static void check_character(uint32_t code, size_t length) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000, UINT32_MAX};
    char name[8], shown[32] = "";
    encode_character(name, code, length);
    bool is_valid = code >= least[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11;
    bool is_control = code < 0x20 || code - 0x7f <= 0x20 || code >> 1 == 0x2028 >> 1;
    for (size_t at = 0; at < length; at++)
        memcpy(shown + 3 * at, "\xef\xbf\xbd", 4);
    const char *plain = is_valid ? name : shown;
    is_control &= is_valid;
    MemoryContext context = BumpContextCreate(NULL, name, ALLOCSET_SMALL_SIZES);
    MemoryContextStatsWrite(context, report_file(SIZE_MAX), MCXT_STATS_FOLDED);
    want("%s 1024\n", is_control || (is_valid && code == ' ') ? "_" : plain);
    require_wanted();
    MemoryContextStatsWrite(context, report_file(SIZE_MAX), MCXT_STATS_TEXT);
    REQUIRE(report_count(0, "%s: 1024 total", is_control ? " " : plain) == 1);
    MemoryContextStatsWrite(context, report_file(SIZE_MAX), MCXT_STATS_JSON);
    REQUIRE(is_control ? report_count(1, "\"name\": \"\\u%04x\"", (unsigned)code) == 1
                       : report_count(1, "\"name\": \"%s\"", plain) == 1);
}

/* Each character on either side of a change in its treatment, in each length that can hold it. */
void drill_names(void) {
    static const uint32_t edges[] = {0x20,   0x7f,   0x80,   0xa0,    0x800,   0x2028,
                                     0x202a, 0xd800, 0xe000, 0x10000, 0x110000};
    static const uint32_t most[] = {0, 0x7f, 0x7ff, 0xffff, 0x1fffff, 0x3ffffff};
    for (size_t at = 0; at < 2 * sizeof edges / sizeof *edges; at++) {
        for (size_t length = 1; length <= 5; length++) {
            if (edges[at / 2] - at % 2 <= most[length])
                check_character(edges[at / 2] - at % 2, length);
        }
    }
    /* No character starts with this byte, whatever follows it. */
    MemoryContextStatsWrite(drill_context(NULL, "\xf8\x90\x80\x80"), report_file(SIZE_MAX),
                            MCXT_STATS_TEXT);
    REQUIRE(report_is_text());
    MemoryContext context = drill_context(NULL, "named");
    for (size_t length = 99; length <= 101; length++) {
        MemoryContextSetIdentifier(context, text_of(length, 0));
        MemoryContextStatsWrite(context, report_file(SIZE_MAX), MCXT_STATS_TEXT);
        REQUIRE(report_count(0, "x...\n") == (length > 100));
    }
}

/* Each use is a site of its own, since the barrier keeps it from being merged or jumped to. */
#define AT_NEW_SITE(context, size)                                                                 \
    (mcxt_MemoryContextAlloc(context, size), __extension__({                                       \
         __asm__ volatile("" : : "i"(__COUNTER__) : "memory");                                     \
     }))

enum { MANY_SITES_COUNT = 20 };

/* The sizes are 1 to 20, in no order. */
static __attribute__((noinline)) void allocate_at_many_sites(MemoryContext context) {
    size_t turn = 0;
#define NEXT_SITE() AT_NEW_SITE(context, 1 + turn++ * 7 % MANY_SITES_COUNT)
#define FOUR_SITES() NEXT_SITE(), NEXT_SITE(), NEXT_SITE(), NEXT_SITE()
    FOUR_SITES(), FOUR_SITES(), FOUR_SITES(), FOUR_SITES(), FOUR_SITES();
}

/* Sites are listed by their bytes, and each names the code that called the library. */
void drill_sites(void) {
    DRILL_AVOID(SLABS | CONCURRENTS);
    bool samples = drill_choose(2);
    MemoryContextSetProfileRate(samples);
    MemoryContext root = drill_context(NULL, "root");
    MemoryContext child = drill_context(root, "child");
    size_t size = MANY_SITES_COUNT + drill.size;
    for (volatile int turn = 0; turn < 2; turn++)
        drill_allocate(turn == 0 ? root : child, size);
    allocate_at_many_sites(root);
    size_t length;
    bool is_written = MemoryContextSitesWrite(root, report_file(SIZE_MAX));
    const char *text = report_bytes(&length);
    REQUIRE(is_written == (samples || debug_variant()) && text[length - 1] == '\n');
    if (!is_written) {
        REQUIRE(report_count(0, "allocation sites are unavailable: ") == 1);
        return;
    }
    want("%zu bytes in 2 chunks: ", 2 * size);
    REQUIRE(strncmp(text, wanted.text, wanted.length) == 0);
    REQUIRE(samples ? STACK_NAMES_CODE(text, drill_allocate) : NAMES_CODE(text, drill_allocate));
    REQUIRE(strstr(text, "(unknown)") == NULL || access("/proc/self/exe", F_OK) != 0);
    for (size_t bytes = MANY_SITES_COUNT; bytes > 0; bytes--) {
        wanted.length = 0;
        want("\n%zu bytes in 1 chunks: ", bytes);
        text = drill_after(text, wanted.text);
    }
    drill_after(text, " in 22 chunks from 21 sites\n");
    machine_fail(TABLES, 1 + drill_choose(2), true);
    REQUIRE(samples || (!MemoryContextSitesWrite(root, report_file(SIZE_MAX)) && errno == ENOMEM));
}

/* A baseline sees a gain in bytes or in chunks, and nothing where one chunk replaced another. */
void drill_growth(void) {
    if (!debug_variant())
        return;
    DRILL_AVOID(SLABS | BUMPS);
    MemoryContext root = drill_context(NULL, "root");
    MemoryContext child = drill_context(root, "child");
    drill_allocate(child, 3 * drill.size);
    MemoryContextReset(child);
    drill_free(drill_allocate(root, drill.size));
    char *chunk = drill_allocate(root, drill.size);
    MemoryBaseline baseline = MemoryBaselineCreate(root);
    drill_free(chunk);
    chunk = mcxt_MemoryContextAlloc(root, drill.size);
    REQUIRE(MemoryBaselineGrowth(baseline, false).chunks == 0);
    chunk = repalloc(chunk, drill.size + 1);
    REQUIRE(MemoryBaselineGrowth(baseline, false).chunks == 1);
    drill_free(chunk);
    /* Two empty chunks are more than one, though they take fewer bytes. */
    char *empty[] = {drill_allocate(root, 0), drill_allocate(root, 0)};
    MemoryGrowth growth = MemoryBaselineGrowth(baseline, false);
    REQUIRE(growth.chunks == 1 && growth.bytes == 0);
    drill_free(empty[0]), drill_free(empty[1]);

    drill_allocate(root, drill.size + MANY_SITES_COUNT + 1);
    allocate_at_many_sites(child);
    growth = MemoryBaselineGrowth(baseline, true);
    REQUIRE(growth.chunks == MANY_SITES_COUNT && growth.contexts == 0);
    const char *text = drill_after(drill_printed(), "chunks were gained in context \"root\"\n");
    text = drill_after(text, "Direct leak of 21 byte(s) in 0 object(s) allocated from:\n");
    REQUIRE(NAMES_CODE(text, drill_allocate));
    for (size_t bytes = MANY_SITES_COUNT; bytes > 0; bytes--) {
        wanted.length = 0;
        want("\"root/child\"\nDirect leak of %zu byte(s) in 1 object(s)", bytes);
        text = drill_after(text, wanted.text);
    }
    catch_fatal_reports(false);
    REQUIRE(report_of_abort_in((void (*)(void *))MemoryBaselineCheck, baseline));
    REQUIRE(report_count(1, "chunks were gained") == 1);
}
