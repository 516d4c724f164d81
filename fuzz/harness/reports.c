#include "fuzz/harness/reports.h"

#include <locale.h>
#include <signal.h>
#include <wchar.h>

static char report[1 << 18];
static size_t report_size;
static size_t report_capacity;

MemoryContextInfo visits[CONTEXT_SLOTS];
size_t visit_count;

/* The bytes may come from a buffer of libc's, whose writes MSan does not see. */
#ifdef __has_feature
#if __has_feature(memory_sanitizer)
#include <sanitizer/msan_interface.h>
#define MARK_INITIALISED __msan_unpoison
#endif
#endif
#ifndef MARK_INITIALISED
#define MARK_INITIALISED(start, size) ((void)0)
#endif

static ssize_t append(void *cookie, const char *bytes, size_t size) {
    (void)cookie;
    if (size > report_capacity - report_size) {
        errno = ENOSPC;
        return 0;
    }
    memcpy(report + report_size, bytes, size);
    MARK_INITIALISED(report + report_size, size);
    report[report_size += size] = '\0';
    return (ssize_t)size;
}

FILE *report_file(size_t capacity) {
    static FILE *file;
    if (file == NULL) {
        file = fopencookie(NULL, "w", (cookie_io_functions_t){.write = append});
        REQUIRE(file != NULL && setvbuf(file, NULL, _IONBF, 0) == 0);
    }
    clearerr(file);
    report[report_size = 0] = '\0';
    report_capacity = capacity < sizeof report ? capacity : sizeof report - 1;
    return file;
}

static ssize_t write_or_fail(void *error, const char *bytes, size_t size) {
    (void)bytes;
    if (*(int *)error < 0)
        return (ssize_t)size;
    errno = *(int *)error;
    return 0;
}

bool report_to_stream(MemoryContext context, int buffering, int error, bool spoilt) {
    static char buffer[1 << 15];
    int failure = spoilt ? EPIPE : -1;
    FILE *file = fopencookie(&failure, "w", (cookie_io_functions_t){.write = write_or_fail});
    REQUIRE(file != NULL && setvbuf(file, buffer, buffering, sizeof buffer) == 0);
    REQUIRE((fputc('x', file) == EOF || fflush(file) != 0) == spoilt);
    failure = error;
    bool written = MemoryContextStatsWrite(context, file, MCXT_STATS_TEXT);
    int outcome = errno;
    fclose(file);
    errno = outcome;
    return written;
}

void report_from_stderr(MemoryContext context, int max_level, int max_children, bool indents) {
    FILE *real = stderr;
    stderr = report_file(SIZE_MAX);
    if (max_level == 100 && max_children == 100 && indents)
        MemoryContextStats(context);
    else
        MemoryContextStatsDetail(context, max_level, max_children, indents);
    stderr = real;
}

static sigjmp_buf out_of_abort;

static void jump_from_abort(int signal_number) { siglongjmp(out_of_abort, signal_number); }

bool report_of_abort_in(void (*function)(void *), void *argument) {
    FILE *real = stderr;
    struct sigaction engines;
    volatile bool aborted = true;
    stderr = report_file(SIZE_MAX);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = jump_from_abort}, &engines);
    if (sigsetjmp(out_of_abort, 1) == 0) {
        function(argument);
        aborted = false;
    }
    sigaction(SIGABRT, &engines, NULL);
    stderr = real;
    return aborted;
}

bool report_of_abort(void *pointer) { return report_of_abort_in(pfree, pointer); }

const char *report_bytes(size_t *size) {
    *size = report_size;
    return report;
}

UNTRACED size_t report_lines(void) {
    size_t lines = 0;
    for (size_t at = 0; at < report_size; at++)
        lines += report[at] == '\n';
    return lines;
}

UNTRACED bool report_is_text(void) {
    static locale_t utf8;
    if (utf8 == NULL)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    REQUIRE(utf8 != NULL);
    locale_t before = uselocale(utf8);
    size_t at = 0;
    while (at < report_size) {
        wchar_t code = (unsigned char)report[at];
        size_t length = code < 0x80 ? 1 : mbrtowc(&code, report + at, 4, &(mbstate_t){0});
        if (length > 4 || (code < 0x20 && code != '\n') || (code >= 0x7f && code <= 0x9f) ||
            code == 0x2028 || code == 0x2029 || code > 0x10ffff)
            break;
        at += length;
    }
    uselocale(before);
    return at == report_size;
}

UNTRACED int report_count(size_t line, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int count = 0;
    for (size_t at = 0, number = 0; at < report_size && number <= line; at++) {
        size_t same = 0;
        while (number == line && same < length && report[at + same] == text[same])
            same++;
        count += same == length;
        number += report[at] == '\n';
    }
    return count;
}

typedef struct Turn {
    size_t nth;
    MemoryContextWalkAction action;
} Turn;

static MemoryContextWalkAction record_visit(const MemoryContextInfo *info, void *argument) {
    const Turn *turn = argument;
    REQUIRE(visit_count < CONTEXT_SLOTS);
    visits[visit_count++] = *info;
    return visit_count == turn->nth ? turn->action : MCXT_WALK_CONTINUE;
}

bool report_walk(MemoryContext context, size_t nth, int action) {
    visit_count = 0;
    return MemoryContextWalk(context, record_visit, &(Turn){nth, (MemoryContextWalkAction)action});
}

static MemoryContextWalkAction detach_child(const MemoryContextInfo *info, void *argument) {
    (void)argument;
    if (info->level == 2)
        MemoryContextSetParent(info->context, NULL);
    return MCXT_WALK_SKIP_CHILDREN * (info->level == 2);
}

void report_unruly_walk(MemoryContext context) { MemoryContextWalk(context, detach_child, NULL); }

MemoryContext report_chain(size_t length) {
    MemoryContext root = AllocSetContextCreate(NULL, "root", ALLOCSET_SMALL_SIZES);
    for (MemoryContext last = root; --length > 0;) {
        SlabContextCreate(last, "leaf", 1024, 8);
        last = SlabContextCreate(last, "link", 1024, 8);
    }
    return root;
}
