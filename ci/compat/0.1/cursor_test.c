/* Cursors, whose fields and whose step through a slice are compiled into the program. */
#include "harness.h"

TEST(cursor_serves_every_size) {
    FOR_EACH_KIND(kind) {
        MemoryContext context = new_context(kind);
        MemoryCursor cursor = MemoryCursorOpen(context);
        Ledger ledger = {0};
        for (size_t step = 0; step <= 9000; step += variant_is("valgrind") ? 97 : 1) {
            size_t size = kind == MCXT_KIND_SLAB ? SLAB_CHUNK : step;
            ledger_add(&ledger, MemoryCursorAlloc(&cursor, size), size);
            if (ledger.count == 500) {
                ledger_settle(&ledger);
                MemoryContextReset(context);
                MemoryCursorClose(&cursor);
                cursor = MemoryCursorOpen(context);
            }
        }
        MemoryCursorClose(&cursor);
        ledger_settle(&ledger);
    }
}

TEST(cursors_share_a_context_with_each_other_and_with_palloc) {
    FOR_EACH_KIND(kind) {
        MemoryContext context = new_context(kind);
        MemoryCursor cursors[] = {MemoryCursorOpen(context), mcxt_MemoryCursorOpen(context)};
        Ledger ledger = {0};
        for (size_t step = 0; step < rounds(10000); step++) {
            MemoryCursor *cursor = &cursors[random_below(2)];
            size_t size = random_size(kind);
            size_t choice = random_below(20);
            if (choice == 0) {
                MemoryCursorClose(cursor);
                *cursor = mcxt_MemoryCursorOpen(context);
            } else if (choice == 1) {
                mcxt_MemoryCursorClose(cursor);
                *cursor = MemoryCursorOpen(context);
            } else if (choice < 5) {
                ledger_add(&ledger, MemoryContextAlloc(context, size), size);
            } else if (choice < 8) {
                ledger_add(&ledger, mcxt_MemoryCursorAlloc(cursor, size), size);
            } else {
                ledger_add(&ledger, MemoryCursorAlloc(cursor, size), size);
            }
        }
        ledger_settle(&ledger);
    }
}

/* The library is not told how much of a slice is used, so none of it may count as free. */
TEST(cursor_keeps_its_slice_while_all_around_it_is_freed) {
    for (MemoryContextKind kind = MCXT_KIND_ALLOCSET; kind <= MCXT_KIND_SLAB; kind++) {
        MemoryContext context = new_context(kind);
        MemoryCursor cursor = MemoryCursorOpen(context);
        Ledger kept = {0};
        for (int round = 0; round < 8; round++) {
            size_t size = random_size(kind);
            Ledger passing = {0};
            for (size_t count = 0; count < rounds(1000); count++) {
                if (count % 100 == 10)
                    ledger_add(&kept, MemoryCursorAlloc(&cursor, SLAB_CHUNK), SLAB_CHUNK);
                ledger_add(&passing, MemoryContextAlloc(context, size), size);
            }
            while (passing.count > 0)
                pfree(ledger_take(&passing).start);
            ledger_settle(&passing);
        }
        ledger_settle(&kept);
    }
}

TEST(cursor_closed_after_a_reset_does_no_harm) {
    MemoryContext context = new_context(MCXT_KIND_BUMP);
    MemoryCursor stale = MemoryCursorOpen(context);
    MemoryCursorAlloc(&stale, 8);
    MemoryContextReset(context);
    MemoryCursor fresh = MemoryCursorOpen(context);
    Ledger ledger = {0};
    for (int count = 0; count < 40; count++) {
        if (count == 20)
            MemoryCursorClose(&stale);
        ledger_add(&ledger, MemoryCursorAlloc(&fresh, 8), 8);
        if (count >= 20)
            ledger_add(&ledger, MemoryContextAlloc(context, 8), 8);
    }
    ledger_settle(&ledger);
}

TEST(cursor_has_not_grown) {
    MemoryCursor *cursor = at_page_end(sizeof *cursor);
    *cursor = mcxt_MemoryCursorOpen(CurrentMemoryContext);
    Chunk chunk = filled_chunk(mcxt_MemoryCursorAlloc(cursor, 100), 100);
    ASSERT_RAISES(MCXT_ERROR_INVALID_SIZE, MemoryCursorAlloc(cursor, MaxAllocSize + 1));
    mcxt_MemoryCursorClose(cursor);
    filled_chunk(palloc(100), 100);
    check_chunk(chunk);
}
