/* The operation that walks the tree and writes its statistics. */
#include "fuzz/harness/reports.h"
#include "fuzz/harness/run.h"

/* What a walk of the model meets, in order. */
typedef struct Stop {
    size_t context;
    size_t level;
    bool summed_up; /* the first of the children that a line of text sums up */
} Stop;

typedef struct Route {
    size_t skipped_visit; /* the visit, from 1, whose children are skipped */
    size_t max_level;
    size_t max_children;
    size_t count;
    Stop stops[CONTEXT_SLOTS];
} Route;

static void follow(Route *route, size_t context, size_t level) {
    route->stops[route->count++] = (Stop){context, level, false};
    if (route->count == route->skipped_visit)
        return;
    size_t shown = level <= route->max_level ? route->max_children : 0;
    for (size_t child = model_first_child(context); child != NO_CONTEXT;
         child = model_next_sibling(child)) {
        if (shown-- == 0) {
            route->stops[route->count++] = (Stop){child, level + 1, true};
            return;
        }
        follow(route, child, level + 1);
    }
}

static void check_walk(const Operation *op, size_t root) {
    arg.count = op->extra % 8;
    arg.choice = op->flags % 2 ? MCXT_WALK_STOP : MCXT_WALK_SKIP_CHILDREN;
    Route route = {arg.count, SIZE_MAX, SIZE_MAX, .count = 0};
    follow(&route, root, 1);
    bool stops = arg.choice == MCXT_WALK_STOP && arg.count - 1 < route.count;
    arg.flags = !stops;
    EXPECT(report_walk(contexts[arg.context], arg.count, arg.choice) == arg.flags);
    arg.count = stops ? arg.count : route.count;
    EXPECT(visit_count == arg.count);
    for (arg.slot = 0; arg.slot < arg.count; arg.slot++) {
        arg.other = route.stops[arg.slot].context;
        arg.value = route.stops[arg.slot].level;
        VERIFY(visits[arg.slot].context == contexts[arg.other]);
        VERIFY(visits[arg.slot].level == arg.value);
        VERIFY(visits[arg.slot].counters.totalspace ==
               MemoryContextMemAllocated(contexts[arg.other], false));
    }
}

/* Sets arg for a stop's line, and checks what every format must do with a name. */
static void check_name(const Stop *stop) {
    size_t name = model.contexts[stop->context].name;
    arg.size = MemoryContextMemAllocated(contexts[stop->context], false);
    arg.value = stop->level;
    if (stop->context == TOP)
        VERIFY(report_count(arg.slot, "TopMemoryContext") > 0);
    else if (name == 0)
        VERIFY(report_count(arg.slot, "plain") > 0);
    else if (name == 4)
        VERIFY(report_count(arg.slot, "caf\xc3\xa9") && report_count(arg.slot, "\xf0\x9f\x98\x80"));
    else if (name == 5)
        VERIFY(report_count(arg.slot, "\xef\xbf\xbd") >= 20);
}

static void check_text(const Route *route, bool indents) {
    arg.count = route->count + 1;
    EXPECT(report_lines() == arg.count);
    for (arg.slot = 0; arg.slot < route->count; arg.slot++) {
        const Stop *stop = &route->stops[arg.slot];
        const ModelContext *context = &model.contexts[stop->context];
        if (stop->summed_up) {
            arg.count = 0;
            for (size_t each = stop->context; each != NO_CONTEXT; each = model_next_sibling(each)) {
                Route below = {0, SIZE_MAX, SIZE_MAX, .count = 0};
                follow(&below, each, 1);
                arg.count += below.count;
            }
            VERIFY(report_count(arg.slot, "%d more child contexts", (int)arg.count) == 1);
            continue;
        }
        check_name(stop);
        VERIFY(report_count(arg.slot, ": %zu total in ", (size_t)arg.size) == 1);
        arg.flags = !indents;
        VERIFY(report_count(arg.slot, "level: %d; ", (int)arg.value) == arg.flags);
        arg.flags = context->label != NULL && strlen(context->label) > 100;
        VERIFY(report_count(arg.slot, "...\n") == arg.flags);
    }
    STEP(MemoryContextMemConsumed(contexts[arg.context], &counters));
    EXPECT(report_count(arg.slot,
                        "Grand total: %zu bytes in %zu blocks; %zu free (%zu chunks); %zu used\n",
                        counters.totalspace, counters.nblocks, counters.freespace,
                        counters.freechunks, counters.totalspace - counters.freespace));
}

static void check_json(const Route *route) {
    arg.count = route->count + 2;
    EXPECT(report_lines() == arg.count && report_count(0, "[\n") == 1);
    for (arg.slot = 1; arg.slot <= route->count; arg.slot++) {
        const Stop *stop = &route->stops[arg.slot - 1];
        const ModelContext *context = &model.contexts[stop->context];
        check_name(stop);
        VERIFY(report_count(arg.slot, "\"level\": %d, \"path\": [1", (int)arg.value) == 1);
        VERIFY(report_count(arg.slot, "%d], \"total_bytes\": %zu,", (int)arg.slot,
                            (size_t)arg.size) == 1);
        arg.flags = arg.slot < route->count;
        VERIFY(report_count(arg.slot, "},\n") == arg.flags);
        /* Ten keys and two or three strings, and only those, are in bare quotes. */
        arg.count = context->label != NULL ? 26 : 24;
        VERIFY(report_count(arg.slot, "\"") - report_count(arg.slot, "\\\"") == (int)arg.count);
        if (context->name == 2)
            VERIFY(report_count(arg.slot, "back\\\\slash") > 0);
    }
    VERIFY(report_count(arg.slot, "]\n") == 1);
}

static void check_folded(const Route *route) {
    arg.count = route->count;
    EXPECT(report_lines() == arg.count);
    for (arg.slot = 0; arg.slot < route->count; arg.slot++) {
        check_name(&route->stops[arg.slot]);
        VERIFY(report_count(arg.slot, ";") + 1 == (int)arg.value &&
               report_count(arg.slot, " ") == 1);
        VERIFY(report_count(arg.slot, " %zu\n", (size_t)arg.size) == 1);
        VERIFY(report_count(arg.slot, ";;") + report_count(arg.slot, "; ") == 0);
    }
}

static void check_sites(size_t root) {
    arg.flags = debug_variant() || run.profile_rate != 0;
    EXPECT(MemoryContextSitesWrite(contexts[arg.context], report_file(SIZE_MAX)) == arg.flags);
    arg.count = model_holdings(root, true).chunks;
    arg.size = model_holdings(root, true).bytes;
    /* Callbacks and marks allocate chunks that the model does not list. */
    if (run.profile_rate != 0)
        audit_samples();
    else if (!debug_variant())
        EXPECT(said("unavailable") && errno == ENOTSUP && report_count(0, "unavailable") == 1);
    else if (!model.has_unlisted_chunks)
        EXPECT(report_count(report_lines() - 1, "Grand total: %zu bytes in %zu chunks",
                            (size_t)arg.size, (size_t)arg.count) == 1);
}

/* Levels past the hundred and first are not spelled out, so that the output stays linear. */
static void check_deep_tree(const Operation *op) {
    arg.count = 100 + op->extra % 32;
    arg.choice = op->form % 3;
    STEP(contexts[SPARE_CONTEXT] = report_chain(arg.count));
    EXPECT(MemoryContextStatsWrite(contexts[SPARE_CONTEXT], report_file(SIZE_MAX), arg.choice));
    size_t levels = arg.choice == MCXT_STATS_FOLDED && arg.count > 101 ? 101 : arg.count;
    arg.count = 2 * levels - 1 + (arg.choice == MCXT_STATS_FOLDED ? 0 : 1 + (size_t)arg.choice);
    EXPECT(report_lines() == arg.count);
    STEP(MemoryContextDelete(contexts[SPARE_CONTEXT]));
    run.work += 1 << 20;
}

static void walk_badly(unsigned form) {
    if (form == 0)
        CALL(MemoryContextWalk(contexts[arg.context], NULL, NULL));
    else if (form == 1)
        CALL(MemoryContextStatsWrite(contexts[arg.context], NULL, MCXT_STATS_TEXT));
    else if (form == 2)
        CALL(MemoryContextStatsWrite(contexts[arg.context], report_file(0), 3));
    else
        CALL(report_unruly_walk(contexts[arg.context]));
}

static void check_bad_walk(unsigned form, size_t root) {
    size_t child = model_first_child(root);
    attempt(walk_badly, form);
    expect_error(form < 3              ? MCXT_ERROR_INVALID_ARGUMENT
                 : child != NO_CONTEXT ? MCXT_ERROR_INVALID_OPERATION
                                       : 0);
    if (form == 3 && child != NO_CONTEXT)
        model_move(child, NO_CONTEXT);
}

static void check_written(const Operation *op, size_t root, int format) {
    static void (*const checks[])(const Route *) = {NULL, check_json, check_folded};
    Route route = {0, SIZE_MAX, SIZE_MAX, .count = 0};
    follow(&route, root, 1);
    arg.choice = format;
    if (op->flags % 8 == 7) {
        arg.size = route.count * (op->extra % 4);
        EXPECT(!MemoryContextStatsWrite(contexts[arg.context], report_file(arg.size), arg.choice));
        EXPECT(errno == ENOSPC && mcxt_error_code() == MCXT_ERROR_SYSTEM);
        return;
    }
    EXPECT(MemoryContextStatsWrite(contexts[arg.context], report_file(SIZE_MAX), arg.choice));
    EXPECT(report_is_text());
    if (format == MCXT_STATS_TEXT)
        check_text(&route, true);
    else
        checks[format](&route);
}

static void check_printed(const Operation *op, size_t root) {
    static const int limits[] = {100, 0, 1, 2, 3, -1};
    arg.offset = limits[op->extra % 6];
    arg.code = limits[op->extra / 6 % 6];
    arg.flags = op->flags % 2 == 0;
    Route route = {0, arg.offset < 0 ? 0 : (size_t)arg.offset, arg.code < 0 ? 0 : (size_t)arg.code,
                   .count = 0};
    follow(&route, root, 1);
    STEP(report_from_stderr(contexts[arg.context], arg.offset, arg.code, arg.flags));
    EXPECT(report_is_text());
    check_text(&route, arg.flags);
}

void op_report(Operation *op) {
    size_t root = arg.context = model_pick_context(op->subject);
    unsigned form = op->form % 8;
    run.work += 1 << 17;
    /* The two slow checks need rare operands. */
    if (op->flags == 254 && op->subject >= 240)
        check_deep_tree(op);
    else if (op->flags == 255)
        check_sites(root);
    else if (form < 3)
        check_written(op, root, (int)form);
    else if (form < 5)
        check_printed(op, root);
    else if (form < 7)
        check_walk(op, root);
    else
        check_bad_walk(op->extra % 4, root);
}

/* However a stream buffers, a lost write is reported, and an earlier failure is not. */
void op_failing_stream(Operation *op) {
    arg.context = model_pick_context(op->subject);
    arg.choice = op->form % 2 ? _IOLBF : _IOFBF;
    arg.flags = op->flags % 2;
    /* A second failure with no errno leaves no trace. */
    arg.code = op->extra % 4 == 3 ? -1 : op->extra % 4 == 2 && !arg.flags ? 0 : ENOSPC;
    arg.offset = arg.code != 0 ? arg.code : EIO;
    run.work += 1 << 17;
    if (arg.code < 0)
        EXPECT(report_to_stream(contexts[arg.context], arg.choice, -1, arg.flags));
    else
        EXPECT(!report_to_stream(contexts[arg.context], arg.choice, arg.code, arg.flags) &&
               errno == arg.offset);
}
