/* The C++ header, and the C header as C++ sees it. */
#include <mcxt/mcxt.hpp>

#include <map>
#include <pthread.h>
#include <string>
#include <type_traits>
#include <vector>

extern "C" {
#include "support.h"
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

bool is_refused(mcxt::memory_resource &resource, size_t bytes, size_t alignment) {
    return throws<std::bad_alloc>([&] { ignore(resource.allocate(bytes, alignment)); });
}

void fill_containers(mcxt::memory_resource &resource) {
    std::pmr::map<int, std::pmr::string> names(&resource);
    std::pmr::vector<long> numbers(&resource);
    for (int i = 0; i < 500; i++) {
        names[i].assign(static_cast<size_t>(i), static_cast<char>('a' + i % 26));
        numbers.push_back(i);
        if (i % 3 == 2)
            names.erase(i - 1);
    }
    assert_int_equal(names.size(), 334);
    assert_int_equal(numbers[499], 499);
    assert_true(std::string_view(names[260]) == std::string(260, 'a'));
}

} // namespace

static_assert(!std::is_copy_constructible_v<mcxt::unique_context>);
static_assert(!std::is_copy_constructible_v<mcxt::scoped_switch>);
static_assert(sizeof(mcxt::unique_context) == sizeof(MemoryContext));

TEST(threads_may_each_make_a_resource_on_a_concurrent_context) {
    for (bool nofree : {false, true}) {
        MemoryContextOptions options = options_for(MCXT_KIND_CONCURRENT);
        mcxt::unique_context shared = mcxt::make_context(CurrentMemoryContext, "shared", options);
        MemoryContextSetNoFree(shared.get(), nofree);
        auto work = [&] {
            for (int round = 0; round < 20; round++) {
                mcxt::memory_resource resource(shared.get());
                fill_containers(resource);
            }
        };
        /* MinGW's own thread model has no std::thread. */
        auto start = [](void *arg) { return (*static_cast<decltype(work) *>(arg))(), arg; };
        pthread_t other;
        assert_int_equal(pthread_create(&other, nullptr, start, &work), 0);
        work();
        pthread_join(other, nullptr);
        assert_int_equal(MemoryContextGetNoFree(shared.get()), nofree);
        assert_int_equal(MemoryContextIsEmpty(shared.get()), !nofree);
    }
}

TEST(a_handle_deletes_its_context_once) {
    {
        mcxt::unique_context first = mcxt::make_context(CurrentMemoryContext, "owned");
        mcxt::unique_context second = std::move(first);
        assert_string_equal(MemoryContextGetName(second.get()), "owned");
        assert_false(MemoryContextIsEmpty(CurrentMemoryContext));
    }
    assert_true(MemoryContextIsEmpty(CurrentMemoryContext));
}

TEST(a_failed_creation_throws) {
    MemoryContextOptions options = {};
    options.init_block_size = 1;
    MemoryContext parent = CurrentMemoryContext;
    assert_true(
        throws<std::invalid_argument>([&] { (void)mcxt::make_context(parent, "bad", options); }));
    MemoryContextSetLimit(parent, 1);
    assert_true(throws<std::bad_alloc>([&] { (void)mcxt::make_context(parent, "starved"); }));
}

TEST(an_exception_unwinds_the_guard_and_then_the_handle) {
    MemoryContext start = CurrentMemoryContext;
    assert_true(throws<std::runtime_error>([&] {
        mcxt::unique_context scratch = mcxt::make_context(start, "scratch");
        mcxt::scoped_switch guard(scratch.get());
        assert_ptr_equal(GetMemoryChunkContext(palloc_object(int)), scratch.get());
        throw std::runtime_error("leaving");
    }));
    assert_ptr_equal(CurrentMemoryContext, start);
    assert_true(MemoryContextIsEmpty(start));
}

KIND_TEST(containers_live_in_the_context, ANY_SIZE_KINDS) {
    for (bool nofree : {false, true}) {
        MemoryContext context = create(kind);
        MemoryContextSetNoFree(context, nofree);
        mcxt::memory_resource resource(context);
        fill_containers(resource);
        assert_true(MemoryContextMemPeak(resource.context()) > 80 * KB);
        if (kind != MCXT_KIND_BUMP)
            assert_int_equal(MemoryContextSetNoFree(context, false), nofree);
        if (kind == MCXT_KIND_GENERATION)
            assert_int_equal(MemoryContextIsEmpty(context), !nofree);
    }
}

KIND_TEST(a_resource_honours_any_alignment, ALL_KINDS) {
    mcxt::memory_resource resource(create(kind));
    for (size_t alignment = 1; alignment <= 4096; alignment *= 2) {
        ignore(resource.allocate(CHUNK, 8));
        void *chunk = resource.allocate(CHUNK, alignment);
        ASSERT_ALIGNED(fill(chunk, CHUNK, 0), alignment);
        resource.deallocate(chunk, CHUNK, alignment);
    }
}

KIND_TEST(any_refusal_is_bad_alloc, ALL_KINDS) {
    MemoryContext context = create(kind);
    MemoryContextSetLimit(context, 50 * KB);
    mcxt::memory_resource resource(context);
    volatile size_t largest = SIZE_MAX; /* gcc warns of the constant */
    for (size_t alignment : {8, 16, 64}) {
        assert_true(is_refused(resource, MB, alignment));
        assert_true(is_refused(resource, largest, alignment));
        assert_int_equal(is_refused(resource, CHUNK + 1, alignment), kind == MCXT_KIND_SLAB);
    }
    assert_true(is_refused(resource, CHUNK, 256 * MB));
    assert_usable(context);
}

TEST(a_budget_stops_a_container_and_leaves_it_whole) {
    MemoryContextSetLimit(CurrentMemoryContext, 100 * KB);
    mcxt::memory_resource resource(CurrentMemoryContext);
    std::pmr::vector<size_t> numbers(&resource);
    assert_true(throws<std::bad_alloc>([&] {
        while (numbers.size() < MB)
            numbers.push_back(numbers.size());
    }));
    assert_int_equal(numbers.back(), numbers.size() - 1);
}

TEST(a_resource_equals_only_itself) {
    mcxt::memory_resource first(CurrentMemoryContext);
    mcxt::memory_resource second(create(MCXT_KIND_BUMP));
    assert_true(first.is_equal(first));
    assert_false(first.is_equal(second));
}

TEST(an_error_handler_may_throw) {
    mcxt_error_handler old = mcxt_set_error_handler(
        [](int /*code*/, const char *message) { throw std::length_error(message); });
    assert_true(throws<std::length_error>([] { palloc(MaxAllocSize + 1); }));
    mcxt_set_error_handler(old);
    assert_usable(CurrentMemoryContext);
}

namespace {

/* It is made before its thread first uses the library, and so is destroyed as late as can be. */
struct LateUser {
    void *chunk = nullptr;
    bool *was_intact = nullptr;

    ~LateUser() {
        *was_intact = is_filled(chunk, 20000, 5) && GetPointerContext(chunk) == TopMemoryContext;
        pfree(repalloc(chunk, 30000));
    }
};

void *leave_a_chunk_to_a_thread_local(void *was_intact) {
    thread_local LateUser user;
    user.was_intact = static_cast<bool *>(was_intact);
    user.chunk = fill(palloc(20000), 20000, 5);
    return nullptr;
}

} // namespace

TEST(a_thread_locals_destructor_may_use_its_threads_chunks) {
    bool was_intact = false;
    run_in_thread(leave_a_chunk_to_a_thread_local, &was_intact);
    assert_true(was_intact);
}
