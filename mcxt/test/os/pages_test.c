/* What the heap assumes of pages, which each system supplies in its own way. */
#include <sys/mman.h>

#include "mcxt/os/pages.h"
#include "mcxt/os/win32.h"
#include "mcxt/test/support.h"

#define SIZE MCXT_LARGEST_PAGE

#if MCXT_OS_WINDOWS
static DWORD state_of(const char *page) {
    MEMORY_BASIC_INFORMATION region;
    assert_int_equal(VirtualQuery(page, &region, sizeof region), sizeof region);
    return region.State;
}

static bool has_memory(char *page) { return state_of(page) == MEM_COMMIT; }

static bool has_addresses(char *page) { return state_of(page) != MEM_FREE; }
#else
static bool has_memory(char *page) { return msync(page, mcxt_os_page_size(), MS_ASYNC) == 0; }

static bool has_addresses(char *page) { return has_memory(page); }
#endif

/* Makes two mappings that touch, and returns the lower. */
static char *map_neighbours(void) {
    char *mappings[64];
    char *lower = NULL;
    size_t count = 0;
    for (; lower == NULL; count++) {
        assert_true(count < LENGTH(mappings));
        mappings[count] = mcxt_os_map(SIZE);
        assert_non_null(mappings[count]);
        for (size_t i = 0; i < count; i++) {
            if (mappings[i] + SIZE == mappings[count] || mappings[count] + SIZE == mappings[i])
                lower = (char *)mcxt_min((uintptr_t)mappings[i], (uintptr_t)mappings[count]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (!mcxt_within(mappings[i], lower, 2 * SIZE))
            assert_true(mcxt_os_unmap(mappings[i], SIZE));
    }
    return lower;
}

TEST(a_discard_may_span_two_mappings) {
    size_t page = mcxt_os_page_size();
    char *pair = fill(map_neighbours(), 2 * SIZE, 1);
    char *last = fill(pair + 2 * SIZE - page, page, 2);
    assert_true(mcxt_os_discard(pair + page, 2 * SIZE - 2 * page));
    assert_true(is_filled(pair, page, 1) && is_filled(last, page, 2));
    assert_true(is_zero(pair + page, 2 * SIZE - 2 * page));
    assert_true(is_filled(fill(pair, 2 * SIZE, 3), 2 * SIZE, 3));
    assert_true(mcxt_os_unmap(pair, 2 * SIZE));
    assert_false(has_addresses(pair) || has_addresses(last));
}

TEST(mappings_may_be_unmapped_in_any_parts) {
    size_t page = mcxt_os_page_size();
    char *first = fill(map_neighbours(), page, 1);
    char *last = fill(first + 2 * SIZE - page, page, 2);
    assert_true(mcxt_os_unmap(first + page, 2 * SIZE - 2 * page));
    for (char *at = first + page; at < last; at += page)
        assert_false(has_memory(at));
    assert_true(is_filled(first, page, 1) && is_filled(last, page, 2));

    assert_true(mcxt_os_unmap(first, page));
    assert_false(has_addresses(first) || has_addresses(first + SIZE - page));
    assert_true(is_filled(last, page, 2));
    assert_true(mcxt_os_unmap(last, page));
    assert_false(has_addresses(first + SIZE) || has_addresses(last));
}

TEST(the_heap_gives_back_addresses_that_it_has_split_and_merged) {
    MemoryContext context = create_from(FROM_HEAP, MCXT_KIND_ALLOCSET, 0);
    char *chunks[8];
    for (size_t i = 0; i < LENGTH(chunks); i++)
        chunks[i] = repalloc(MemoryContextAlloc(context, 16 * MB), 5 * MB + i * 100 * KB);
    MemoryContextDelete(context);
    MemoryContextSetQuarantine(0);
    MemoryContextTrimCache();
    size_t kept = 0;
    for (size_t i = 0; i < LENGTH(chunks); i++)
        kept += has_addresses(mcxt_align_up(chunks[i] + 3 * MB, SIZE));
    assert_int_equal(kept, 0);
}
