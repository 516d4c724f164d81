// C++ exceptions that pass through the library.
#include <mcxt/mcxt.hpp>

#include <vector>

extern "C" {
#include "mcxt/test/support.h"
}

namespace {

template <typename Exception, typename Body> bool throws(Body body) {
    try {
        body();
    } catch (const Exception &) {
        return true;
    }
    return false;
}

void add_callback(MemoryContext context, MemoryContextCallbackFunction function, void *arg) {
    auto *callback = palloc_object(MemoryContextCallback);
    *callback = {function, arg, nullptr};
    MemoryContextRegisterResetCallback(context, callback);
}

void throw_it(void * /*unused*/) { throw std::range_error("in a callback"); }

void reset_it(void *context) { MemoryContextReset(static_cast<MemoryContext>(context)); }

void overask() { palloc(MaxAllocSize + 1); }

} // namespace

TEST(an_exception_out_of_a_callback_stops_the_operation_cleanly) {
    for (auto operation : {MemoryContextReset, MemoryContextDelete, MemoryContextResetChildren,
                           MemoryContextDeleteChildren}) {
        MemoryContext root = create(MCXT_KIND_ALLOCSET);
        MemoryContext other = create(MCXT_KIND_ALLOCSET);
        add_callback(create_under(root, "child"), reset_it, other);
        add_callback(other, throw_it, nullptr);
        assert_true(throws<std::range_error>([&] { operation(root); }));
        MemoryContextDelete(other);
        MemoryContextDelete(root);
    }
}

TEST(an_exception_out_of_a_limit_callback_ends_the_request) {
    MemoryContext limited = create(MCXT_KIND_ALLOCSET);
    MemoryContextSetLimit(limited, 16 * KB);
    MemoryContextSetLimitCallback(
        limited, [](MemoryContext, size_t, void *) -> bool { throw std::range_error("full"); },
        nullptr);
    for (int round = 0; round < 2; round++)
        assert_true(throws<std::range_error>([&] { (void)MemoryContextAlloc(limited, MB); }));
    MemoryContextDelete(limited);
}

TEST(a_callback_that_catches_one_is_still_in_a_callback) {
    static MemoryContext outer;
    static MemoryContext inner;
    outer = create(MCXT_KIND_ALLOCSET);
    inner = create(MCXT_KIND_ALLOCSET);
    add_callback(inner, throw_it, nullptr);
    add_callback(
        outer,
        [](void *) {
            assert_true(throws<std::range_error>([] { MemoryContextReset(inner); }));
            MemoryContextDelete(inner);
            ASSERT_RAISES(MCXT_ERROR_INVALID_OPERATION, "callback", MemoryContextDelete(outer));
        },
        nullptr);
    MemoryContextDelete(outer);
}

TEST(an_exception_ends_the_try_of_a_call) {
    auto throw_then_fail = [] {
        uintptr_t argument = 0;
        assert_true(throws<std::range_error>([&] {
            mcxt_try_call(reinterpret_cast<mcxt_any_function>(throw_it), 1, &argument, nullptr);
        }));
        overask();
    };
    ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, "invalid memory", throw_then_fail());
}

TEST(a_guard_turns_errors_into_exceptions_inside_a_try) {
    auto throw_then_jump = [] {
        try {
            mcxt::scoped_exceptions guard;
            std::vector<int> needs_its_destructor(100);
            ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, "invalid memory", overask());
            MemoryContextDelete(CurrentMemoryContext);
        } catch (const mcxt::error &error) {
            assert_int_equal(error.code(), MCXT_ERROR_INVALID_OPERATION);
            ASSERT_CONTAINS(error.what(), "cannot delete the current");
        }
        overask();
    };
    ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, "invalid memory", throw_then_jump());
}

namespace {

// The gap leaves each earlier error's part of the stack as it was.
__attribute__((noinline)) int fail_ever_deeper(int levels) { // NOLINT(misc-no-recursion)
    char gap[32 * KB];
    __asm__ volatile("" : : "r"(gap) : "memory");
    int caught = throws<mcxt::error>(overask) ? 1 : 0;
    caught += levels > 1 ? fail_ever_deeper(levels - 1) : 0;
    __asm__ volatile("" : : "r"(gap) : "memory");
    return caught;
}

} // namespace

TEST(a_hook_that_throws_from_ever_deeper_is_not_failing) {
    mcxt::scoped_exceptions guard;
    assert_int_equal(fail_ever_deeper(30), 30);
}
