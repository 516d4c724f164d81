/* Reset callbacks: their order, and what they may do. */
#include "support.h"

#include <string.h>

/* A callback that adds its letter to the log, and then does its action. */
typedef struct Probe {
    MemoryContextCallback callback;
    char letter;
    MemoryContext target;
    void (*action)(MemoryContext target);
} Probe;

static char calls[32];

static void run_probe(void *arg) {
    const Probe *probe = arg;
    strncat(calls, &probe->letter, 1);
    if (probe->action != NULL)
        probe->action(probe->target);
}

/* The record lies in the context itself, as is usual. */
static Probe *add_acting_probe(MemoryContext context, char letter, void (*action)(MemoryContext),
                               MemoryContext target) {
    Probe *probe = MemoryContextAlloc(context, CHUNK);
    *probe = (Probe){{run_probe, probe, NULL}, letter, target, action};
    MemoryContextRegisterResetCallback(context, &probe->callback);
    return probe;
}

static Probe *add_probe(MemoryContext context, char letter) {
    return add_acting_probe(context, letter, NULL, NULL);
}

/* Asserts on the calls since the last time. */
#define ASSERT_CALLS(expected)                                                                     \
    assert_string_equal(calls, expected);                                                          \
    calls[0] = '\0'

KIND_TEST(callbacks_run_once_newest_first, ALL_KINDS) {
    void (*const operations[])(MemoryContext) = {MemoryContextReset, MemoryContextResetOnly,
                                                 MemoryContextDelete};
    MemoryContext context = create(kind);
    for (size_t i = 0; i < LENGTH(operations); i++) {
        add_probe(context, 'a');
        add_probe(context, 'b');
        add_probe(context, 'c');
        MemoryContextResetChildren(context);
        MemoryContextDeleteChildren(context);
        ASSERT_CALLS("");
        operations[i](context);
        ASSERT_CALLS("cba");
    }
}

TEST(callbacks_run_children_first) {
    const struct {
        void (*operation)(MemoryContext);
        const char *calls;
    } cases[] = {{MemoryContextReset, "ngor"},
                 {MemoryContextDelete, "ngor"},
                 {MemoryContextResetChildren, "ngo"},
                 {MemoryContextDeleteChildren, "ngo"},
                 {MemoryContextResetOnly, "r"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        MemoryContext root = create(MCXT_KIND_ALLOCSET);
        MemoryContext older = create_under(root, "older");
        add_probe(older, 'o');
        add_probe(create_under(older, "grandchild"), 'g');
        add_probe(create_under(root, "newer"), 'n');
        add_probe(root, 'r');
        cases[i].operation(root);
        ASSERT_CALLS(cases[i].calls);
        MemoryContextReset(CurrentMemoryContext);
        calls[0] = '\0';
    }
}

KIND_TEST(a_callback_runs_in_an_empty_context_and_can_be_reused, ALL_KINDS) {
    MemoryContext context = create(kind);
    Probe probe = {{run_probe, &probe, NULL}, 'a', NULL, NULL};
    for (int i = 0; i < 2; i++) {
        MemoryContextRegisterResetCallback(context, &probe.callback);
        MemoryContextReset(context);
        MemoryContextReset(context);
        ASSERT_CALLS("a");
    }
}

TEST(a_callback_needs_a_function_and_is_registered_once) {
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    MemoryContextCallback blank = {NULL, NULL, NULL};
    Probe *probe = add_probe(context, 'a');
    const int code = MCXT_ERROR_INVALID_ARGUMENT;
    ASSERT_RAISES(code, "function", MemoryContextRegisterResetCallback(context, &blank));
    ASSERT_RAISES(code, "already", MemoryContextRegisterResetCallback(context, &probe->callback));
    MemoryContextDelete(context);
    ASSERT_CALLS("a");
}

TEST(any_callback_can_be_cancelled) {
    const char *const expected[] = {"cb", "ca", "ba"};
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    for (size_t i = 0; i < 3; i++) {
        Probe *probes[3];
        for (size_t j = 0; j < 3; j++)
            probes[j] = add_probe(context, (char)('a' + j));
        MemoryContextUnregisterResetCallback(context, &probes[i]->callback);
        MemoryContextUnregisterResetCallback(context, &probes[i]->callback);
        MemoryContextUnregisterResetCallback(CurrentMemoryContext, &probes[(i + 1) % 3]->callback);
        MemoryContextReset(context);
        ASSERT_CALLS(expected[i]);
    }
}

static void allocate_much(MemoryContext context) { grow_to(context, 50 * KB); }

static void add_late_probe(MemoryContext context) { add_probe(context, 'l'); }

static void create_child_with_probe(MemoryContext context) {
    add_probe(create_under(context, "late"), 'l');
}

KIND_TEST(what_a_callback_adds_to_its_context_goes_too, ALL_KINDS) {
    const struct {
        void (*action)(MemoryContext);
        const char *calls;
    } cases[] = {{allocate_much, "a"}, {add_late_probe, "al"}, {create_child_with_probe, "al"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        WatchedSource watched;
        MemoryContext context = create_watched(kind, &watched);
        add_acting_probe(context, 'a', cases[i].action, context);
        MemoryContextReset(context);
        ASSERT_CALLS(cases[i].calls);
        assert_true(MemoryContextIsEmpty(context));
        add_acting_probe(context, 'a', cases[i].action, context);
        delete_watched(context, &watched);
        ASSERT_CALLS(cases[i].calls);
    }
}

TEST(a_callback_may_create_a_sibling) {
    MemoryContext root = create(MCXT_KIND_ALLOCSET);
    add_acting_probe(create_under(root, "child"), 'a', create_child_with_probe, root);
    MemoryContextReset(root);
    ASSERT_CALLS("al");
    assert_true(MemoryContextIsEmpty(root));
}

static void move_to_the_top(MemoryContext context) {
    MemoryContextSetParent(context, TopMemoryContext);
}

TEST(a_callback_may_remove_the_sibling_that_comes_next) {
    void (*const operations[])(MemoryContext) = {MemoryContextReset, MemoryContextDelete,
                                                 MemoryContextResetChildren};
    for (size_t i = 0; i < 2 * LENGTH(operations); i++) {
        MemoryContext root = create(MCXT_KIND_ALLOCSET);
        add_probe(create_under(root, "last"), 'c');
        MemoryContext next = create_under(root, "next");
        add_probe(next, 'b');
        add_acting_probe(create_under(root, "first"), 'a',
                         i % 2 ? move_to_the_top : MemoryContextDelete, next);
        operations[i / 2](root);
        if (i % 2)
            MemoryContextDelete(next);
        ASSERT_CALLS(i % 2 ? "acb" : "abc");
    }
}

TEST(a_callback_may_delete_another_tree) {
    MemoryContext owner = create(MCXT_KIND_ALLOCSET);
    MemoryContext owned = create_under(NULL, "owned");
    add_probe(owned, 'b');
    add_acting_probe(owner, 'a', MemoryContextDelete, owned);
    MemoryContextDelete(owner);
    ASSERT_CALLS("ab");
}

TEST(a_callback_may_not_pull_its_own_context_away) {
    const struct {
        void (*action)(MemoryContext);
        bool on_parent;
    } cases[] = {{MemoryContextDelete, false},        {MemoryContextReset, false},
                 {MemoryContextResetOnly, false},     {move_to_the_top, false},
                 {MemoryContextDelete, true},         {MemoryContextReset, true},
                 {MemoryContextDeleteChildren, true}, {MemoryContextResetChildren, true}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        MemoryContext parent = create(MCXT_KIND_ALLOCSET);
        MemoryContext child = create_under(parent, "child");
        add_probe(child, 'b');
        add_acting_probe(child, 'a', cases[i].action, cases[i].on_parent ? parent : child);
        ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "callback", MemoryContextDelete(parent));
        ASSERT_CALLS("a");
        assert_ptr_equal(MemoryContextGetParent(child), parent);
        MemoryContextDelete(parent);
        ASSERT_CALLS("b");
    }
}

static void raise_an_error(MemoryContext context) {
    mcxt_raise(MCXT_ERROR_USER, "trouble in %s", MemoryContextGetName(context));
}

KIND_TEST(an_error_in_a_callback_stops_the_operation_cleanly, ALL_KINDS) {
    void (*const operations[])(MemoryContext) = {MemoryContextReset, MemoryContextDelete,
                                                 MemoryContextResetChildren,
                                                 MemoryContextDeleteChildren};
    for (size_t i = 0; i < LENGTH(operations); i++) {
        WatchedSource watched;
        MemoryContext root = create_watched(kind, &watched);
        MemoryContext child = create_under(root, "child");
        add_probe(root, 'r');
        add_probe(child, 'c');
        add_acting_probe(child, 'b', raise_an_error, child);
        add_probe(create_under(child, "leaf"), 'a');
        ASSERT_RAISES(MCXT_ERROR_USER, "trouble in child", operations[i](root));
        ASSERT_CALLS("ab");
        assert_ptr_equal(MemoryContextGetParent(child), root);
        assert_usable(child);
        delete_watched(root, &watched);
        ASSERT_CALLS("cr");
    }
}

static void catch_an_error_then_delete(MemoryContext context) {
    ATTEMPT(raise_an_error(context));
    ATTEMPT(MemoryContextDelete(context));
}

TEST(a_callback_that_catches_an_error_is_still_in_a_callback) {
    MemoryContext context = create(MCXT_KIND_ALLOCSET);
    add_probe(context, 'b');
    add_acting_probe(context, 'a', catch_an_error_then_delete, context);
    MemoryContextReset(context);
    assert_int_equal(mcxt_error_code(), MCXT_ERROR_INVALID_OPERATION);
    ASSERT_CALLS("ab");
}

static void switch_to(MemoryContext context) { MemoryContextSwitchTo(context); }

TEST(a_callback_that_switches_leaves_no_deleted_context_current) {
    MemoryContext start = CurrentMemoryContext;
    for (size_t i = 0; i < 3; i++) {
        MemoryContext root = create(MCXT_KIND_ALLOCSET);
        MemoryContext sibling = create_under(root, "sibling");
        MemoryContext child = create_under(root, "child");
        MemoryContext targets[] = {root, sibling, child};
        add_acting_probe(child, 'a', switch_to, targets[i]);
        ATTEMPT(MemoryContextDelete(root));
        ASSERT_CALLS("a");
        assert_ptr_equal(CurrentMemoryContext, start);
        assert_usable(CurrentMemoryContext);
    }
}
