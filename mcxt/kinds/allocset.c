/*
 * AllocSet: the general-purpose kind. Its free memory is in one of three places.
 *
 *   The freelists   hold freed chunks by size class, for the next request of that class.
 *   The cursor      is in a new block or in one run of free space, and requests are carved from it.
 *   The free space  is all the rest, merged, which serves any size; see free_space.h.
 *
 * The freelists are only a cache. They are bounded, and are emptied into the free space when they
 * overflow, or when they hold a quarter of the context and it is about to grow. They then stay
 * closed until a request does not fit at the cursor. So a long burst of frees goes straight to the
 * free space, and blocks go back as they empty.
 */
#include "mcxt/kinds/allocset.h"

#include "mcxt/os/pages.h"
#include "mcxt/source/address_map.h"

#define LISTS_SIZE mcxt_round_up(MCXT_CLASS_COUNT * sizeof(char *), 16)
/* The freelists may hold this share of what is in use, or this much in a small context. */
#define LIST_SHARE 8
#define LIST_FLOOR (128 * MCXT_KB)
#define SMALL_CONTEXT MCXT_MB
/* The cursor stops at any run this long, even for a request that it is too short for. */
#define USEFUL_RUN 128
/* Up to this size, a request that would get a block of its own first looks for a free run. */
#define LARGEST_IN_RUN (128 * MCXT_KB)

/* Header values below this are of chunks under 512 bytes, which cover under 64 bits of a bitmap. */
#define SHORT_VALUES ((uint64_t)33 << MCXT_HEADER_CLASS_SHIFT)

typedef mcxt_allocset allocset;

static allocset *allocset_of(MemoryContext context) { return (allocset *)(void *)context; }

static bool lists_are_open(const allocset *set) { return set->base.fast.freelists != NULL; }

static size_t listed_bytes(const allocset *set) {
    return set->list_bound - (size_t)set->base.fast.list_room;
}

static void forget_lists(allocset *set) {
    set->base.fast.freelists = NULL;
    set->base.fast.list_room = 0;
    set->list_bound = 0;
}

static void allocset_start(MemoryContext context) {
    allocset *set = allocset_of(context);
    set->space = (mcxt_free_space){0};
    set->has_freed = false;
    forget_lists(set);
    mcxt_space_clear_block(context->keeper);
}

/* In a context that is mostly free, the bound is lower: each listed chunk may hold a block. */
static size_t list_bound_now(const allocset *set) {
    size_t held = set->base.held_bytes - set->base.large_bytes;
    size_t used = held - set->space.bytes - listed_bytes(set);
    return mcxt_max(used / LIST_SHARE,
                    held <= SMALL_CONTEXT ? LIST_FLOOR : mcxt_min(LIST_FLOOR, used / 2));
}

static void announce_overwrite(MemoryContext context, char *start, size_t size) {
    if (MCXT_UNLIKELY(context->methods->before_overwrite != NULL))
        context->methods->before_overwrite(context, start, size);
}

/* The lists themselves lie among the chunks, so that an idle context is small. */
static void open_lists(allocset *set, void *memory) {
    announce_overwrite(&set->base, memory, LISTS_SIZE);
    mcxt_tool_open(memory, LISTS_SIZE);
    set->base.fast.freelists = memset(memory, 0, LISTS_SIZE);
    set->list_bound = list_bound_now(set);
    set->base.fast.list_room = (ptrdiff_t)set->list_bound;
}

static void free_by_address(allocset *set, char *start, size_t size) {
    mcxt_block *block = mcxt_block_of(&set->base, start);
    if (MCXT_UNLIKELY(block == NULL))
        mcxt_damaged_context(&set->base, "a freelist leads out of its context", start);
    mcxt_space_free(&set->space, block, start, size);
}

static MCXT_NOINLINE void close_lists(allocset *set) {
    if (!lists_are_open(set))
        return;
    char **lists = set->base.fast.freelists;
    forget_lists(set);
    for (size_t size_class = 1; size_class < MCXT_CLASS_COUNT; size_class++) {
        for (char *chunk = lists[size_class], *next; chunk != NULL; chunk = next) {
            next = mcxt_freelist_next(&set->base, chunk);
            free_by_address(set, chunk - MCXT_HEADER_SIZE, mcxt_class_strides[size_class]);
        }
    }
    mcxt_tool_hide(lists, LISTS_SIZE);
    free_by_address(set, (char *)lists, LISTS_SIZE);
}

/* ---- The cursor ---- */

/*
 * Gives up the room at the cursor. A short end of a block with no bitmap is not worth starting one.
 */
static void empty_cursor(allocset *set) {
    MemoryContext context = &set->base;
    mcxt_block *block = context->current;
    size_t room = mcxt_room(context);
    context->dirty = true;
    if (room != 0 && (mcxt_space_has_bitmap(block) || room > block->size / 8))
        mcxt_space_free(&set->space, block, context->fast.cursor, room);
    context->fast.end = context->fast.cursor;
}

static void leave_block(allocset *set) {
    mcxt_block *block = set->base.current;
    mcxt_stop_carving(&set->base);
    if (block != NULL && block->freed_bytes == mcxt_block_capacity(block))
        mcxt_space_review(&set->space, block);
}

static void carve_run(allocset *set, mcxt_run run) {
    mcxt_space_take(&set->space, run.block, run.start, (size_t)(run.end - run.start));
    mcxt_carve_from(&set->base, run.block, run.start, run.end);
}

/*
 * Moves the cursor to its block's next useful run, or else out of the block. The run need not suit
 * the request: one large request must not take the cursor away from runs that small ones can fill.
 */
static void advance_cursor(allocset *set, const mcxt_shape *shape) {
    mcxt_block *block = set->base.current;
    char *from = set->base.fast.cursor;
    empty_cursor(set);
    mcxt_run run = {0};
    if (block != NULL && mcxt_space_has_bitmap(block)) {
        size_t least = mcxt_min(shape->stride, USEFUL_RUN);
        run = mcxt_space_next_run(block, from, least);
        if (run.start == from && !mcxt_shape_fits(shape, run.start, run.end))
            run = mcxt_space_next_run(block, run.end, least);
    }
    if (run.block != NULL)
        carve_run(set, run);
    else
        leave_block(set);
}

/* The functions that place a chunk return where its space starts, and write nothing there. */
static inline char *place_at_cursor(allocset *set, const mcxt_shape *shape) {
    MemoryContext context = &set->base;
    size_t padding = mcxt_shape_padding(shape, context->fast.cursor);
    char *start = mcxt_carve(context, padding + shape->stride);
    if (MCXT_UNLIKELY(padding != 0))
        mcxt_space_free(&set->space, context->current, start, padding);
    return start + padding;
}

static char *place_in_run(allocset *set, mcxt_run run, const mcxt_shape *shape) {
    mcxt_space_take(&set->space, run.block, run.end - shape->stride, shape->stride);
    return run.end - shape->stride;
}

/* ---- Allocating ---- */

static void allocset_trim(MemoryContext context, bool thorough);

/*
 * Returns a run that the request fits in. If it returns none, either the cursor is now in a new
 * block or memory is out: the caller looks at the cursor.
 */
static mcxt_run find_or_grow(allocset *set, const mcxt_shape *shape) {
    MemoryContext context = &set->base;
    mcxt_run run = mcxt_space_find(&set->space, shape);
    if (run.block == NULL && listed_bytes(set) > (context->held_bytes - context->large_bytes) / 4) {
        close_lists(set);
        run = mcxt_space_find(&set->space, shape);
    }
    if (run.block != NULL)
        return run;
    mcxt_block *block = mcxt_blocks_grow(context, mcxt_shape_most(shape));
    if (MCXT_UNLIKELY(block == NULL)) {
        /* A trim may make a run that fits, or give up blocks and so make room for another. */
        size_t held = context->held_bytes;
        allocset_trim(context, false);
        run = mcxt_space_find(&set->space, shape);
        if (run.block != NULL || context->held_bytes == held ||
            !(block = mcxt_blocks_grow(context, mcxt_shape_most(shape))))
            return run;
    }
    mcxt_space_clear_block(block);
    if (context->current == NULL) {
        mcxt_carve_rest_of(context, block);
        return run;
    }
    mcxt_space_start_bitmap(&set->space, block);
    return (mcxt_run){block, block->start,
                      block->start + mcxt_shape_padding(shape, block->start) + shape->stride};
}

static void reopen_lists(allocset *set) {
    mcxt_shape shape = mcxt_shape_of(LISTS_SIZE, 8, MCXT_ALLOC_NOFREE);
    mcxt_run run;
    if (mcxt_room(&set->base) >= 2 * LISTS_SIZE)
        open_lists(set, place_at_cursor(set, &shape));
    else if (set->space.bytes >= 2 * LISTS_SIZE &&
             (run = mcxt_space_find(&set->space, &shape)).block != NULL)
        open_lists(set, place_in_run(set, run, &shape));
}

static MCXT_NOINLINE char *place_elsewhere(allocset *set, mcxt_shape shape) {
    MemoryContext context = &set->base;
    advance_cursor(set, &shape);
    mcxt_run run = {0};
    if (!mcxt_fits_at_cursor(context, &shape))
        run = find_or_grow(set, &shape);
    if (run.block != NULL && context->current == NULL) {
        carve_run(set, mcxt_space_next_run(run.block, run.start, 8));
        run.block = NULL;
    }
    if (run.block == NULL && !mcxt_fits_at_cursor(context, &shape))
        return NULL;
    char *start = run.block != NULL ? place_in_run(set, run, &shape) : place_at_cursor(set, &shape);
    if (set->has_freed && !lists_are_open(set))
        reopen_lists(set);
    return start;
}

static char *take_listed(allocset *set, const mcxt_shape *shape) {
    MemoryContext context = &set->base;
    char **list = &context->fast.freelists[mcxt_value_class(shape->value)];
    char *chunk = *list;
    if (chunk == NULL || mcxt_padding((uintptr_t)chunk, shape->alignment) != 0)
        return NULL;
    *list = mcxt_freelist_next(context, chunk);
    context->fast.list_room += (ptrdiff_t)shape->stride;
    return mcxt_header_write(chunk, context->fast.stamp, shape->value);
}

/*
 * A highly aligned chunk gets a block of its own if its alignment is too great for a shared one, or
 * if the next chunk's header alone would cost another whole unit of alignment.
 */
static bool is_too_aligned(MemoryContext context, size_t size, size_t alignment) {
    return alignment >= MCXT_LARGE_ALIGNMENT &&
           (alignment > mcxt_min(mcxt_chunk_limit(context), MCXT_BUFFER_SIZE) ||
            mcxt_padding(size, alignment) < MCXT_HEADER_SIZE);
}

static char *place_large_in_run(allocset *set, size_t size, size_t alignment, int flags) {
    if (size > mcxt_min(LARGEST_IN_RUN, set->space.bytes) ||
        is_too_aligned(&set->base, size, alignment))
        return NULL;
    mcxt_shape shape = mcxt_shape_of(size, alignment, flags);
    mcxt_run run = mcxt_space_find(&set->space, &shape);
    if (run.block == NULL)
        return NULL;
    char *chunk = mcxt_shape_start(&shape, place_in_run(set, run, &shape), run.block->stamp);
    return mcxt_zero_if_asked(chunk, size, flags);
}

static MCXT_NOINLINE void *alloc_large(allocset *set, size_t size, size_t alignment, int flags) {
    MemoryContext context = &set->base;
    void *chunk =
        (flags & MCXT_ALLOC_CREEPING) ? NULL : place_large_in_run(set, size, alignment, flags);
    if (chunk != NULL || (chunk = mcxt_large_alloc(context, size, alignment, flags)) != NULL)
        return chunk;
    /* mcxt_large_alloc trims the context before it fails, so a run may fit now. */
    return place_large_in_run(set, size, alignment, flags);
}

static void *allocset_alloc(MemoryContext context, size_t size, size_t alignment, int flags) {
    allocset *set = allocset_of(context);
    if (MCXT_UNLIKELY(mcxt_is_large(context, size) || is_too_aligned(context, size, alignment)) &&
        !mcxt_inline_would_carve(context, size, alignment, flags))
        return alloc_large(set, size, alignment, flags);
    mcxt_shape shape = mcxt_shape_of(size, alignment, flags);
    char *chunk = NULL;
    if (lists_are_open(set) && shape.header != 0 && mcxt_value_is_classed(shape.value))
        chunk = take_listed(set, &shape);
    if (chunk == NULL) {
        char *start = mcxt_fits_at_cursor(context, &shape) ? place_at_cursor(set, &shape)
                                                           : place_elsewhere(set, shape);
        if (MCXT_UNLIKELY(start == NULL))
            return NULL;
        chunk = mcxt_shape_start(&shape, start, context->fast.stamp);
    }
    return mcxt_zero_if_asked(chunk, size, flags);
}

/* ---- Freeing ---- */

static void free_part(mcxt_block *block, char *start, size_t size) {
    allocset *set = allocset_of(block->context);
    set->has_freed = set->base.dirty = true;
    if (start + size == set->base.fast.cursor)
        set->base.fast.cursor = start;
    else
        mcxt_space_free(&set->space, block, start, size);
}

/* The first free opens the lists. Later, lists that are full are widened or else closed. */
static void make_list_room(allocset *set) {
    MemoryContext context = &set->base;
    if (!set->has_freed && mcxt_room(context) >= 2 * LISTS_SIZE) {
        set->has_freed = context->dirty = true;
        open_lists(set, mcxt_carve(context, LISTS_SIZE));
    } else if (lists_are_open(set)) {
        size_t bound = list_bound_now(set);
        if (bound < set->list_bound + set->list_bound / 4 + MCXT_BUFFER_SIZE) {
            close_lists(set);
            return;
        }
        context->fast.list_room += (ptrdiff_t)(bound - set->list_bound);
        set->list_bound = bound;
    }
}

static MCXT_NOINLINE void free_in_general(char *chunk, mcxt_block *block, uint64_t value) {
    MemoryContext context = block->context;
    if (!mcxt_value_is_valid(value)) {
        mcxt_large_free(chunk, block, value);
        return;
    }
    size_t stride = mcxt_value_stride(value);
    if (mcxt_value_is_classed(value)) {
        if (context->fast.list_room < (ptrdiff_t)stride)
            make_list_room(allocset_of(context));
        if (mcxt_fast_free(&context->fast, chunk, value))
            return;
    }
    mcxt_header_set_freed(chunk);
    free_part(block, chunk - MCXT_HEADER_SIZE, stride);
}

/* The inline path has usually declined already, because the lists are closed. */
static MCXT_HOT void allocset_free(void *pointer, mcxt_block *block, uint64_t value) {
    allocset *set = allocset_of(block->context);
    if (MCXT_UNLIKELY(value >= SHORT_VALUES || lists_are_open(set) || !set->has_freed ||
                      !mcxt_space_has_bitmap(block))) {
        free_in_general(pointer, block, value);
        return;
    }
    size_t stride = mcxt_value_stride(value);
    if (stride >= 64 * 8)
        __builtin_unreachable();
    mcxt_header_set_freed(pointer);
    mcxt_space_mark(&set->space, block, (char *)pointer - MCXT_HEADER_SIZE, stride);
}

static void *allocset_resize(const mcxt_chunk *chunk, size_t size, bool must_stay) {
    return mcxt_resize_by_header(chunk, size, must_stay, free_part);
}

static void discard_free_pages(mcxt_block *block) {
    size_t page = mcxt_os_page_size();
    for (mcxt_run run = {.end = block->start};
         (run = mcxt_space_next_run(block, run.end, page)).block != NULL;) {
        char *from = mcxt_align_up(run.start, page);
        size_t size = mcxt_round_down((size_t)(run.end - from), page);
        if (size == 0)
            continue;
        announce_overwrite(block->context, from, size);
        mcxt_os_discard(from, size);
    }
}

static void allocset_trim(MemoryContext context, bool thorough) {
    allocset *set = allocset_of(context);
    close_lists(set);
    empty_cursor(set);
    leave_block(set);
    for (mcxt_block *block = context->blocks, *next; block != NULL; block = next) {
        next = block->next;
        if (!block->is_large)
            mcxt_space_expose(&set->space, block);
    }
    MCXT_FOR_BLOCKS(block, context) {
        if (thorough && context->source == &mcxt_heap_source && !block->is_large &&
            !mcxt_is_borrowed(block) && mcxt_space_has_bitmap(block))
            discard_free_pages(block);
    }
}

/* ---- Asking ---- */

/* Room at the cursor that is not also past the top of its block. */
static size_t room_in_run(MemoryContext context) {
    return context->current != NULL && mcxt_space_has_bitmap(context->current) ? mcxt_room(context)
                                                                               : 0;
}

bool mcxt_allocset_has_only_free_space(MemoryContext context) {
    MCXT_FOR_BLOCKS(block, context) {
        if (block->is_large ||
            mcxt_block_used_bytes(block) != (block == context->current ? room_in_run(context) : 0))
            return false;
    }
    return true;
}

static bool allocset_is_empty(MemoryContext context) {
    return !allocset_of(context)->has_freed && mcxt_allocset_has_only_free_space(context);
}

static mcxt_freed allocset_count_freed(MemoryContext context) {
    allocset *set = allocset_of(context);
    mcxt_freed freed = {0};
    for (size_t size_class = 1; size_class < MCXT_CLASS_COUNT && lists_are_open(set);
         size_class++) {
        size_t count = mcxt_freelist_count(context, context->fast.freelists[size_class]);
        freed.chunks += count;
        freed.bytes += count * mcxt_class_strides[size_class];
    }
    MCXT_FOR_BLOCKS(block, context) {
        mcxt_freed runs = mcxt_space_count(block);
        /* Padding and the ends of blocks were never chunks. */
        freed.chunks += set->has_freed ? runs.chunks : 0;
        freed.bytes += runs.bytes;
    }
    if (freed.bytes != listed_bytes(set) + set->space.bytes)
        mcxt_damaged_context(context, "its free chunks do not add up", context);
    freed.bytes += room_in_run(context) + (lists_are_open(set) ? LISTS_SIZE : 0);
    return freed;
}

static bool is_listed(MemoryContext context, const char *chunk, uint64_t value) {
    if (!lists_are_open(allocset_of(context)) || !mcxt_value_is_classed(value))
        return false;
    const char *each = context->fast.freelists[mcxt_value_class(value)];
    while (each != NULL && each != chunk)
        each = mcxt_freelist_next(context, each);
    return each != NULL;
}

static void allocset_explain(const char *address, const mcxt_block *block, mcxt_finding *finding) {
    MemoryContext context = block->context;
    const allocset *set = allocset_of(context);
    bool is_free =
        mcxt_space_holds(block, address) ||
        mcxt_within(address, context->fast.cursor, room_in_run(context)) ||
        (lists_are_open(set) && mcxt_within(address, context->fast.freelists, LISTS_SIZE));
    if (is_free)
        mcxt_explain_unused(block, finding);
    else
        mcxt_explain_by_headers(address, block, finding, is_listed);
    /* Past a block's top too, since the cursor moves back over a chunk that is freed there. */
    if (set->has_freed && (finding->what == MCXT_FOUND_RESET || finding->what == MCXT_FOUND_GONE))
        finding->what = MCXT_FOUND_FREED;
}

const mcxt_methods mcxt_allocset_methods = {
    .alloc = allocset_alloc,
    .free = allocset_free,
    .resize = allocset_resize,
    .find = mcxt_find_by_header,
    .explain = allocset_explain,
    .start = allocset_start,
    .open_inline_path = mcxt_open_classed_path,
    .trim = allocset_trim,
    .is_empty = allocset_is_empty,
    .count_freed = allocset_count_freed,
    .name = "AllocSet",
    .kind = MCXT_KIND_ALLOCSET,
    .context_size = sizeof(allocset),
    .kind_part_size = sizeof(mcxt_block_space),
    .bitmap_count = 1,
    .has_keeper = true,
    .can_free = true,
    .empties_only_by_reset = true,
};
