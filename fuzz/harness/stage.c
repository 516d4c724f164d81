#include "fuzz/harness/stage.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FILLED_HEAD = 20480, FILLED_TAIL = 256 };

MemoryContext contexts[SPARE_CHILD + 1];
char *chunks[CHUNK_SLOTS + SPARE_CHUNKS];
MemoryCursor cursors[CURSOR_SLOTS];
MemoryContextMark marks[MARK_SLOTS];
MemoryContextOptions options;
MemoryContextCounters counters;
size_t trimmed_bytes;
void *result;
int raised;
Hook hooks[HOOK_SLOTS];
size_t hooks_run;

#define TWICE(text) text text
const char *const names[NAME_COUNT] = {
    "plain",
    "",
    "quote\" back\\slash; %s %n",
    "line\nbreak\r\t\x01\x7f",
    "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80 \xe2\x80\xa8\xe2\x80\xa9 \xc2\x85",
    "\xff \xc0\x80 \xed\xa0\x80 \xe0\x80\x80 \xf4\x90\x80\x80 \xf0\x80\x80\x80 \x80 \xe2\x82",
    TWICE(TWICE("fifteen letters")) "!",
    TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE("long \xe2\x82\xac ")))))))};

bool said(const char *text) { return strstr(mcxt_error_message(), text) != NULL; }

bool said_as(const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return said(text);
}

void raise_and_catch(int code) { ATTEMPT(mcxt_raise(code, "earlier")); }

int code_of_rethrow(void) {
    PG_TRY();
    PG_RE_THROW();
    PG_END_TRY();
    return mcxt_error_code();
}

static const char *pattern_at(size_t offset) {
    static char pattern[FILLED_HEAD + PERIOD];
    if (pattern[0] == 0) {
        for (size_t i = 0; i < sizeof pattern; i++)
            pattern[i] = (char)((1 + i * 97) % PERIOD);
    }
    return pattern + offset % PERIOD;
}

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

void fill(char *chunk, size_t size, size_t seed) {
    memcpy(chunk, pattern_at(seed), least(size, FILLED_HEAD));
    if (size > FILLED_HEAD)
        memcpy(chunk + size - FILLED_TAIL, pattern_at(seed + size - FILLED_TAIL), FILLED_TAIL);
}

UNTRACED bool holds(const char *chunk, size_t size, size_t kept, size_t seed) {
    size_t tail = size - FILLED_TAIL;
    return memcmp(chunk, pattern_at(seed), least(kept, FILLED_HEAD)) == 0 &&
           (size <= FILLED_HEAD || kept <= tail ||
            memcmp(chunk + tail, pattern_at(seed + tail), kept - tail) == 0);
}

bool is_zero(const char *start, size_t size) {
    return size == 0 || (start[0] == 0 && memcmp(start, start + 1, size - 1) == 0);
}

bool are_apart(const char *first, size_t first_size, const char *second, size_t second_size) {
    return first != second && (first + first_size <= second || second + second_size <= first);
}

void flip(void *base, int offset, int bits) {
    ((volatile unsigned char *)base)[offset] ^= (unsigned char)bits;
}

const char *text_of(size_t length, size_t newlines) {
    static char text[LONGEST_TEXT + 1];
    memset(text, 'x', length - newlines);
    memset(text + length - newlines, '\n', newlines);
    text[length] = '\0';
    return text;
}

size_t format_into(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = pvsnprintf(buffer, size, format, arguments);
    va_end(arguments);
    return length;
}

static void act(Hook *hook) {
    MemoryContext own = contexts[hook->context];
    size_t operand = hook->operand;
    switch (hook->action) {
    case DO_NOTHING:
        break;
    case ALLOCATE:
        hook->got_memory =
            MemoryContextAllocExtended(own, operand, MCXT_ALLOC_NO_OOM | MCXT_ALLOC_NOFREE) != NULL;
        break;
    case RAISE:
        mcxt_raise(CALLBACK_ERROR, "raised by a callback");
    case CREATE_CHILD:
        contexts[operand] =
            MemoryContextTryCreate(own, names[0], &(MemoryContextOptions){.max_block_size = 1024});
        hook->got_memory = contexts[operand] != NULL;
        break;
    case REGISTER_NEXT:
        MemoryContextRegisterResetCallback(own, &hook[1].record);
        break;
    case DELETE_OTHER:
        MemoryContextDelete(contexts[operand]);
        break;
    case RESET_OTHER:
        MemoryContextReset(contexts[operand]);
        break;
    case RESET_ONLY_OTHER:
        MemoryContextResetOnly(contexts[operand]);
        break;
    case RESET_CHILDREN_OF_OTHER:
        MemoryContextResetChildren(contexts[operand]);
        break;
    case DETACH_OTHER:
        MemoryContextSetParent(contexts[operand], NULL);
        break;
    case SWITCH_TO_OTHER:
        mcxt_current_context = contexts[operand];
        break;
    case DISARM_PREVIOUS:
        hook[-1].action = DO_NOTHING;
        break;
    }
}

static void run_hook(void *argument) {
    Hook *hook = argument;
    REQUIRE(hook->turn == 0);
    hook->turn = ++hooks_run;
    hook->saw_empty = MemoryContextIsEmpty(contexts[hook->context]);
    if (!hook->catches) {
        act(hook);
        return;
    }
    PG_TRY();
    act(hook);
    PG_CATCH();
    hook->caught = mcxt_error_code();
    PG_END_TRY();
}

void prepare_hook(size_t slot, int action, bool catches, size_t context, size_t operand) {
    hooks[slot] = (Hook){.record = {run_hook, &hooks[slot], NULL},
                         .action = (Action)action,
                         .catches = catches,
                         .context = context,
                         .operand = operand};
}

size_t callbacks_within;

static void run_callback_within(void *record) {
    REQUIRE(((MemoryContextCallback *)record)->arg == record && callbacks_within-- > 0);
}

void register_callback_within(MemoryContext context) {
    MemoryContextCallback *record =
        MemoryContextAllocExtended(context, sizeof *record, MCXT_ALLOC_NO_OOM);
    if (record == NULL)
        return;
    *record = (MemoryContextCallback){run_callback_within, record, NULL};
    MemoryContextRegisterResetCallback(context, record);
    callbacks_within++;
}

void reset_repeatedly(MemoryContext context, size_t count) {
    while (count-- > 0)
        MemoryContextResetOnly(context);
}

MemoryContext current_within_scoped_switch(MemoryContext context) {
    MCXT_SCOPED_SWITCH(context);
    return CurrentMemoryContext;
}

static jmp_buf out_of_handler;

static void jump_from_handler(int code, const char *message) {
    raised = strcmp(message, "unhandled") == 0 ? code : 0;
    longjmp(out_of_handler, 1);
}

int code_seen_by_handler(int code) {
    mcxt_set_error_handler(jump_from_handler);
    if (setjmp(out_of_handler) == 0)
        mcxt_raise(code, "unhandled");
    return mcxt_set_error_handler(NULL) == jump_from_handler ? raised : 0;
}

char *page_after_a_hole(size_t seed) {
    static char *page;
    if (page == NULL) {
        size_t size = (size_t)sysconf(_SC_PAGESIZE);
        page = (char *)mmap(NULL, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + size;
        REQUIRE(mprotect(page, size, PROT_READ | PROT_WRITE) == 0);
    }
    fill(page, 128, seed);
    return page;
}

typedef struct Visit {
    int how;
    bool exited;
    MemoryContext top;
    MemoryContextCallback callback;
} Visit;

/* While its callbacks run, the top context is still the thread's. */
static void note_exit(void *argument) {
    Visit *visit = argument;
    visit->exited = TopMemoryContext == visit->top && palloc(8) != NULL;
}

static void *run_visit(void *argument) {
    Visit *visit = argument;
    ATTEMPT(MemoryContextDelete(contexts[TOP]));
    REQUIRE(raised == MCXT_ERROR_INVALID_OPERATION);
    char scrap[16];
    REQUIRE(!MemoryContextInitExtended(
        &(MemoryContextOptions){.buffer = scrap, .buffer_size = sizeof scrap}));
    ATTEMPT(pfree(page_after_a_hole(0) + 64));
    REQUIRE(raised == MCXT_ERROR_INVALID_POINTER);
    if (visit->how % 4 == 1)
        MemoryContextInit();
    else if (visit->how % 4 == 2)
        MemoryContextInitExtended(&(MemoryContextOptions){.source = &plain_source});
    void *chunk = visit->how % 4 == 3 ? palloc_aligned(24, 32, 0) : palloc(24);
    REQUIRE(GetMemoryChunkContext(chunk) == TopMemoryContext && TopMemoryContext != contexts[TOP]);

    visit->top = TopMemoryContext;
    visit->callback = (MemoryContextCallback){note_exit, visit, NULL};
    MemoryContextRegisterResetCallback(TopMemoryContext, &visit->callback);
    MemoryContextSwitchTo(MemoryContextTryCreate(TopMemoryContext, "visitor", NULL));
    if (visit->how & 4) {
        MemoryContextReset(MemoryContextSwitchTo(TopMemoryContext));
        MemoryContext elsewhere = MemoryContextTryCreate(NULL, "elsewhere", NULL);
        MemoryContextSwitchTo(elsewhere);
        MemoryContextDelete(TopMemoryContext);
        MemoryContextSwitchTo(NULL);
        MemoryContextDelete(elsewhere);
    }
    return NULL;
}

static void in_new_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, function, argument) == 0);
    pthread_join(thread, NULL);
}

void visit_thread(int how) {
    Visit visit = {.how = how};
    size_t bytes = source.bytes;
    in_new_thread(run_visit, &visit);
    REQUIRE(visit.exited && source.bytes == bytes);
}

void use_heap_once(size_t size) {
    MemoryDefaultSource chosen = MemoryContextSetDefaultSource(MCXT_SOURCE_HEAP);
    MemoryContext context = AllocSetContextCreate(NULL, "brief", ALLOCSET_SMALL_SIZES);
    MemoryContextSetDefaultSource(chosen);
    fill(MemoryContextAlloc(context, size), size, 0);
    MemoryContextDelete(context);
}

typedef struct Bequest {
    size_t size;
    int how;
    char *chunk;
} Bequest;

/* With no page for its message, an error still has its code. */
static void *fail_while_starved(void *argument) {
    use_heap_once(100);
    Machine before = machine;
    machine.is_reliable = false;
    machine_fail(ALL_CALLS, 1, true);
    ATTEMPT(pfree(argument));
    REQUIRE(raised == MCXT_ERROR_INVALID_POINTER && mcxt_error_message()[0] != '\0');
    REQUIRE(MemoryContextMalloc(contexts[TOP], SIZE_MAX) == NULL);
    REQUIRE(mcxt_error_code() == MCXT_ERROR_INVALID_SIZE);
    ATTEMPT(result = palloc_aligned(8, 32, MCXT_ALLOC_NO_OOM));
    REQUIRE(raised == 0);
    ATTEMPT(result = palloc(8));
    REQUIRE(raised == (result != NULL ? 0 : MCXT_ERROR_OUT_OF_MEMORY));
    machine.is_reliable = before.is_reliable;
    machine_fail(before.failing_calls, before.until_failure, before.keeps_failing);
    return NULL;
}

static void *leave_chunk(void *argument) {
    Bequest *bequest = argument;
    fill(bequest->chunk = palloc(bequest->size), bequest->size, 0);
    if (bequest->how % 2)
        in_new_thread(fail_while_starved, page_after_a_hole(0));
    return NULL;
}

static void *free_dead_threads_chunk(void *chunk) {
    MemoryContextInit();
    ATTEMPT(pfree(chunk));
    REQUIRE(raised == MCXT_ERROR_INVALID_POINTER && said("already freed"));
    return NULL;
}

char *chunk_of_dead_thread(size_t size, int how) {
    Bequest bequest = {size, how, NULL};
    in_new_thread(leave_chunk, &bequest);
    if (how >= 2)
        in_new_thread(free_dead_threads_chunk, bequest.chunk);
    return bequest.chunk;
}

#ifdef MCXT_PATH_PROBES

extern MCXT_THREAD_LOCAL bool mcxt_probe_force_cold;
extern void (*mcxt_probe_on_fatal)(const char *report);

static void raise_fatal_report(const char *report) { mcxt_raise(FATAL_ERROR, "%s", report); }

void force_cold_paths(bool forced) { mcxt_probe_force_cold = forced; }

void catch_fatal_reports(bool caught) { mcxt_probe_on_fatal = caught ? raise_fatal_report : NULL; }

#else

void force_cold_paths(bool forced) { (void)forced; }

void catch_fatal_reports(bool caught) { (void)caught; }

#endif
