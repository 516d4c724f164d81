/* Blocks from a user's source, and from a buffer. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

/* The debug variants keep each context's own record apart, uncounted. */
static void assert_supplied(const WatchedSource *watched, size_t bytes) {
    assert_in_range(watched->live_bytes - watched->record_bytes, bytes,
                    is_release() ? bytes : bytes + 4 * KB);
}

KIND_TEST(a_tree_takes_every_block_from_its_source, ALL_KINDS) {
    WatchedSource watched;
    MemoryContext root = create_watched(kind, &watched);
    MemoryContext leaf = create_under(create_under(root, "child"), "leaf");
    grow_to(root, 50 * KB);
    MemoryContextAlloc(leaf, 100 * KB);
    assert_supplied(&watched, MemoryContextMemAllocated(root, true));
    MemoryContextReset(root);
    if (is_release())
        assert_supplied(&watched, held(root));
    delete_watched(root, &watched);
}

TEST(the_source_is_copied) {
    WatchedSource watched;
    MemoryContext context = create_watched(MCXT_KIND_ALLOCSET, &watched);
    memset(&watched.source, 0, sizeof watched.source);
    grow_to(context, 50 * KB);
    delete_watched(context, &watched);
}

TEST(a_child_can_have_a_source_of_its_own) {
    WatchedSource outer;
    WatchedSource inner;
    MemoryContext root = create_watched(MCXT_KIND_ALLOCSET, &outer);
    watch_source(&inner, false);
    MemoryContextOptions options = {.source = &inner.source};
    MemoryContext child = MemoryContextCreateExtended(root, "child", &options);
    MemoryContextAlloc(create_under(child, "leaf"), 20 * KB);
    assert_supplied(&outer, held(root));
    assert_supplied(&inner, MemoryContextMemAllocated(child, true));
    delete_watched(root, &outer);
    assert_int_equal(inner.live_blocks, 0);
}

TEST(a_moved_child_keeps_its_source_after_the_root_is_gone) {
    WatchedSource watched;
    MemoryContext root = create_watched(MCXT_KIND_ALLOCSET, &watched);
    MemoryContext child = create_under(root, "child");
    MemoryContextSetParent(child, CurrentMemoryContext);
    MemoryContextDelete(root);
    grow_to(create_under(child, "leaf"), 50 * KB);
    assert_true(watched.live_bytes >= 50 * KB);
    delete_watched(child, &watched);
}

KIND_TEST(resize_is_used_if_there_is_one, RESIZING_KINDS) {
    for (int can_resize = 0; can_resize < 2; can_resize++) {
        WatchedSource watched;
        watch_source(&watched, can_resize);
        MemoryContextOptions options = {kind, .source = &watched.source};
        MemoryContext context = MemoryContextCreateExtended(NULL, "resizing", &options);
        void *chunk = fill(MemoryContextAlloc(context, 2 * MB), 20000, 0);
        assert_true(is_filled(repalloc(chunk, 3 * MB), 20000, 0));
        if (is_release())
            assert_int_equal(watched.resizes, can_resize);
        assert_in_range(held(context), 3 * MB, 4 * MB);
        delete_watched(context, &watched);
    }
}

KIND_TEST(a_source_of_small_blocks_is_asked_for_less, ANY_SIZE_KINDS) {
    WatchedSource watched;
    MemoryContext context = create_watched(kind, &watched);
    watched.refuse_above = 20 * KB;
    grow_to(context, 200 * KB);
    delete_watched(context, &watched);
}

static MemoryContext create_in_buffer(MemoryContextKind kind, void *buffer, size_t size) {
    MemoryContextOptions options = options_for(kind);
    options.buffer = buffer;
    options.buffer_size = size;
    return MemoryContextTryCreate(CurrentMemoryContext, "in a buffer", &options);
}

KIND_TEST(a_buffer_of_any_alignment_is_filled_and_never_overrun, ALL_KINDS) {
    const size_t size = 40 * KB + 5;
    for (size_t offset = 1; offset <= 64; offset += 9) {
        char *memory = malloc(size + 2 * offset);
        fill(memory, size + 2 * offset, 0);
        char *buffer = memory + offset;
        MemoryContext context = create_in_buffer(kind, buffer, size);
        for (char *chunk = NULL; (chunk = MemoryContextMalloc(context, CHUNK)) != NULL;) {
            assert_true(chunk >= buffer && chunk + CHUNK <= buffer + size);
            ASSERT_ALIGNED(fill(chunk, CHUNK, 1), 16);
        }
        ASSERT_OUT_OF_MEMORY(grow_to(context, size + 1));
        assert_in_range(held(context), size - 2 * KB, size);
        MemoryContextDelete(context);
        assert_true(is_filled(memory, offset, 0) &&
                    is_filled(buffer + size, offset, size + offset));
        /* The buffer is the caller's again, with no poison left in it. */
        assert_true(is_filled(fill(buffer, size, 2), size, 2));
        free(memory);
    }
}

KIND_TEST(a_buffer_is_usable_or_clearly_too_small, ALL_KINDS) {
    for (size_t size = 1; size < 12 * KB; size += 1 + size / 16) {
        void *buffer = malloc(size);
        FlushErrorState();
        MemoryContext context = create_in_buffer(kind, buffer, size);
        if (context != NULL) {
            exhaust(context);
            MemoryContextDelete(context);
        } else {
            assert_true(size < 2 * KB);
            assert_int_not_equal(mcxt_error_code(), MCXT_ERROR_NONE);
        }
        free(buffer);
    }
}

TEST(a_buffer_joins_its_free_space_up_again) {
    const size_t size = 256 * KB;
    MemoryContext root = create_in_buffer(MCXT_KIND_ALLOCSET, palloc(size), size);
    MemoryContext children[8] = {NULL};
    uint64_t state = 3;
    for (size_t i = 0; i < scaled(20000); i++) {
        MemoryContext *child = &children[next_random(&state) % LENGTH(children)];
        if (*child != NULL)
            MemoryContextDelete(*child);
        *child = MemoryContextTryCreate(root, "child", NULL);
        if (*child != NULL)
            MemoryContextMalloc(*child, next_random(&state) % (40 * KB));
    }
    MemoryContextReset(root);
    assert_non_null(MemoryContextMalloc(root, size - 12 * KB));
}

TEST(a_buffer_may_lie_on_the_stack) {
    char buffer[16 * KB];
    MemoryContext root = create_in_buffer(MCXT_KIND_BUMP, buffer, sizeof buffer);
    MemoryContext child = create_under(root, "child");
    MemoryContextSetParent(child, CurrentMemoryContext);
    MemoryContextDelete(root);
    char *copy = MemoryContextStrdup(child, "on the stack");
    assert_in_range((uintptr_t)copy - (uintptr_t)buffer, 0, sizeof buffer);
    assert_true(exhaust(child) > 50);
    MemoryContextDelete(child);
}
