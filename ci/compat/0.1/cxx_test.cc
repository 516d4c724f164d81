// mcxt.hpp, all of which is compiled into the program.
#include <mcxt/mcxt.hpp>
#include <vector>

#include "harness.h"

template <typename Exception, typename Action> static bool throws(Action action) {
    try {
        action();
    } catch (const Exception &) {
        return true;
    }
    return false;
}

TEST(cxx_containers_live_in_a_context) {
    for (MemoryContextKind kind : {MCXT_KIND_ALLOCSET, MCXT_KIND_GENERATION, MCXT_KIND_BUMP}) {
        MemoryContextOptions options = {};
        options.kind = kind;
        mcxt::unique_context context = mcxt::make_context(CurrentMemoryContext, "cxx", options);
        mcxt::scoped_switch guard(context.get());
        assert_ptr_equal(mcxt_GetCurrentMemoryContext(), context.get());
        mcxt::memory_resource resource(context.get());
        std::pmr::vector<size_t> numbers(&resource);
        for (size_t i = 0; i < 5000; i++)
            numbers.push_back(i * i);
        for (size_t i = 0; i < 5000; i++)
            assert_int_equal(numbers[i], i * i);
        assert_true(MemoryContextMemAllocated(context.get(), false) >= 5000 * sizeof(size_t));
        for (size_t alignment = 1; alignment <= 256; alignment *= 2) {
            void *chunk = resource.allocate(24, alignment);
            ASSERT_ALIGNED(chunk, alignment);
            resource.deallocate(chunk, 24, alignment);
        }
    }
    assert_true(MemoryContextIsEmpty(CurrentMemoryContext));
}

TEST(cxx_failures_are_exceptions) {
    MemoryContextOptions slab = {};
    slab.kind = MCXT_KIND_SLAB;
    assert_true(
        throws<std::invalid_argument>([&] { (void)mcxt::make_context(nullptr, "", slab); }));
    mcxt::memory_resource one_size(new_context(MCXT_KIND_SLAB));
    assert_true(throws<std::bad_alloc>([&] { ignore(one_size.allocate(SLAB_CHUNK + 1, 8)); }));
    mcxt::memory_resource limited(CurrentMemoryContext);
    MemoryContextSetLimit(CurrentMemoryContext, 1);
    assert_true(throws<std::bad_alloc>([&] { ignore(limited.allocate(MB, 16)); }));
    assert_true(throws<std::bad_alloc>([] { (void)mcxt::make_context(CurrentMemoryContext, ""); }));
}
