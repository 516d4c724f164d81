/* One run of a program against the library and the model, and what its operations share. */
#ifndef FUZZ_RUN_H
#define FUZZ_RUN_H

#include "fuzz/harness/model.h"
#include "fuzz/harness/program.h"
#include "fuzz/harness/script.h"
#include "fuzz/harness/tools.h"

#ifdef MCXT_PATH_PROBES
enum { HAS_PROBES = true };
#else
enum { HAS_PROBES = false };
#endif

typedef enum Side { SIDE_INLINE, SIDE_EXPORTED, SIDE_COLD } Side;

/* Each operation is in one group. The first is what every target runs. */
typedef enum Group {
    COMMON = 0,
    BAD_POINTERS = 1,
    DAMAGE = 2,
    SOURCE_FAILURES = 4,
    SUNDRIES = 8, /* these two do not depend on a context's path, or on its source */
    OUTSIDERS = 16,
    SECOND_THREAD = 32
} Group;

Group group_of(Opcode opcode);

typedef struct Rules {
    Side side;
    bool compares;      /* the inline side records what it sees, and the others must match it */
    bool avoids_malloc; /* every block comes from the source, the heap or a buffer */
    bool source_fails;  /* from the start, as the input's header says */
    unsigned ignored;   /* the groups whose operations do nothing */
} Rules;

void run_program(Program *program, Rules rules);

enum { USUAL_QUARANTINE = 16 << 20 };

/* Writing more than this for one request would slow the fuzzers, and show nothing new. */
enum { LARGEST_TOUCHED = 300 << 10 };
/* The heap changes its ways at sizes up to 4 MB, and the debug variants at 32 MB. */
enum { LARGEST_TOUCHED_ON_HEAP = 9 << 20, NEVER_FILLED = 33 << 20 };

typedef struct Run {
    Rules rules;
    Program *program;
    size_t position;
    size_t work;            /* about how many bytes were touched; the run ends when that is many */
    size_t refusals_before; /* the source's and the system's, before the last attempt */
    size_t cache_limit;
    size_t quarantine;
    bool quarantine_was_set;
    bool handles_error; /* one was raised and caught just before the last request */
    bool was_tight; /* a limit or a refusal may have trimmed contexts, and emptied quarantines */
    bool has_waited;
    bool has_wreck;
    bool has_helper;
    bool has_cursor;
    size_t repeated_requests;
    bool has_concurrent;
    bool has_crowd[CROWD_SLOTS];
    size_t heap_bytes; /* in contexts and in the cache, after the last operation */
    size_t cached_bytes;
    const char *lent_block; /* the last that a context was given as its first */
    bool has_scratch;       /* a buffer that one context after another is given */
    bool randomizes;
    size_t profile_rate;
    bool has_sampled;
    bool has_profiled;
    bool profiles_all; /* every chunk has been sampled, outside buffers */
    bool has_lapped;   /* the pool of guarded chunks is using its slots again */
    size_t scopes;
} Run;

extern Run run;

#define AS_HANDLER(name) void op_##name(Operation *op);
OPERATIONS(AS_HANDLER)

static inline bool has_tool(void) {
    return debug_variant() && strcmp(mcxt_variant(), "checking") != 0;
}

static inline size_t refusals_so_far(void) { return source.refusals + machine.refusals; }

static inline bool is_resizable(const ModelChunk *chunk) {
    return chunk->freeable && !chunk->is_lent;
}

/* Runs operations until the end of the program or of a PG_TRY scope; returns the latter. */
const Operation *run_operations(void);
bool run_has_budget(void);

/* Runs call(form) under PG_TRY, and leaves its outcome in `raised` and `result`. */
void attempt(void (*call)(unsigned form), unsigned form);

/* A value that every side must see alike. It must be one that stays the same from run to run. */
#define AGREE(expression)                                                                          \
    do {                                                                                           \
        if (run.rules.compares && run_recall((size_t)(expression)))                                \
            VERIFY((size_t)(expression) == arg.value);                                             \
    } while (0)
/* On the first side, records the value. On the others, sets arg.value to the recorded one. */
bool run_recall(size_t seen);

/* A call whose function is inline: that function on one side, and its exported twin on the rest. */
#define TWIN(function, arguments)                                                                  \
    (run.rules.side == SIDE_INLINE ? CALL(result = function arguments)                             \
                                   : CALL(result = mcxt_##function arguments))

/* outcome.c: what a request must lead to. */

typedef struct Request {
    size_t context;
    size_t size;
    size_t alignment; /* any value; 8 if the function takes none */
    int flags;
    bool quiet;     /* the malloc face: any failure is NULL */
    bool overflows; /* the size is a sum or product that does not fit */
} Request;

/* MCXT_ALLOC_ flags from an operand, now and then invalid. */
int flags_from(unsigned operand);
/* A power of two from an operand, or now and then an invalid alignment. */
size_t alignment_from(unsigned operand);
/* The operation's size, as it applies to a context. */
size_t size_for(Operation *op, size_t context);

/* A size near one at which the heap changes its ways. It uses the subject's upper four bits. */
size_t big_size(const Operation *op);

/* Whether the request can be tried without using much real memory. */
bool is_affordable(const Request *request);
/* attempt(), for a request that check_refusal and check_grant will judge. */
void attempt_request(void (*call)(unsigned form), unsigned form, const Request *request);
/* Whether the request is invalid. If so, checks that the last attempt was refused as such. */
bool check_refusal(const Request *request);
/* Checks the last attempt of a valid request, and returns whether it gave memory. */
bool check_grant(const Request *request, bool counts_for_injection);
/* The most that a context may have to grow by, to serve this many bytes. */
size_t bytes_needed(const ModelContext *context, size_t bytes);
/* Whether something outside the library explains why a context could not get this many bytes. */
bool has_cause_to_fail(const ModelContext *supplied, size_t limited, size_t bytes);
void expect_error(int code);

/* audit.c: what must hold of chunks and contexts. */

/* Checks the chunk in `result`, fills it, and enters it in the model. */
void adopt_chunk(size_t slot, const Request *request, bool freeable);
void audit_chunk(size_t slot);
void audit_chunks(void);
void audit_context(size_t slot);
/* The checks that follow every operation. */
void audit_budgets(Opcode last);
void audit_everything(void);

/* sampling.c: what must hold of samples. */

void audit_samples(void);
bool is_guarded(uintptr_t address);

/* heap.c: what must hold of the memory that is held. */

/* The process's totals add up, and its cache keeps to its bounds. */
void audit_totals(Opcode last);
/* The contexts of a subtree have given up every block that holds no chunk. */
void audit_trimmed(size_t root);

/* Whether a request gives a chunk that can be freed. */
bool is_freeable(const Request *request);
/* Allocates in a context as op_allocate would. Returns whether that gave a chunk. */
bool allocate_plainly(size_t context, size_t size);
/* Deletes a context as op_delete would. Returns the error that stopped it, or 0. */
int delete_context(size_t context);
/* Passes a pointer near a chunk to the function that the operation's flags choose. */
void use_pointer(const Operation *op, size_t chunk, int offset);
/*
 * The same with any pointer, unless it is a live chunk that can be freed; and checks the refusal.
 * Returns true if it is in no live chunk, and the library has said that it may have been freed.
 */
bool use_any_pointer(const Operation *op, size_t slot, int offset);
/* Whether the library still takes an address for that of a context which was never deleted. */
bool is_in_abandoned_context(uintptr_t address);
/* Follows another thread's releases, which this thread's limit does not bind. */
void restore_cache_limit(void);
void detach_segment(void);
/* Makes the top context, if it has been deleted. */
void ensure_top(void);

#endif
