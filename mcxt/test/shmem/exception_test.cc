// A C++ exception out of an initialiser.
#include <stdexcept>

#include <mcxt/mcxt.h>

extern "C" {
#include "mcxt/test/support.h"
}

namespace {

void write_and_throw(void *structure, size_t size, void *) {
    fill(structure, size, 2);
    throw std::runtime_error("no luck");
}

bool check_zeros(void *structure, size_t size, void *) { return is_zero(structure, size); }

void *obtain(void *segment) {
    return ShmemSegmentTryInitStructWith(static_cast<ShmemSegment>(segment), "table", 100,
                                         check_zeros, nullptr);
}

size_t abandoned;

void catch_then_raise(ShmemSegment segment) {
    try {
        ShmemSegmentInitStructWith(segment, "table", 100, write_and_throw, nullptr);
    } catch (const std::runtime_error &) {
        abandoned = ShmemAbandonInitializers(0);
        mcxt_raise(MCXT_ERROR_USER, "for the outer PG_TRY");
    }
}

} // namespace

TEST(an_exception_unlocks_the_structure_as_it_passes) {
    ShmemSegment segment = ShmemCreate(nullptr, MB, nullptr);
    ASSERT_RAISES(MCXT_ERROR_USER, "for the outer PG_TRY", catch_then_raise(segment));
#ifdef __ELF__
    assert_int_equal(abandoned, 0);
#endif
    assert_non_null(run_in_thread(obtain, segment));
    ShmemDetach(segment);
}
