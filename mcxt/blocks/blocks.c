/* The life of blocks, and of the contexts that lie in them. */
#include "mcxt/blocks/blocks.h"

#include "mcxt/errors/errors.h"
#include "mcxt/source/address_map.h"

/* A context is not worth making with less room than this in its keeper. */
#define MIN_KEEPER_ROOM ((size_t)64)
/* Where memory is bounded, a context grows by this share, so that little lies unused at its end. */
#define BOUNDED_GROWTH_SHARE 16
/* But a block loses its header, and up to a chunk at its end. That may be this share of it. */
#define BOUNDED_LOSS_SHARE 24

/* Who asks for a block. While a context is being created, there is only its parent. */
typedef struct block_request {
    const mcxt_methods *methods;
    mcxt_source *source;
    MemoryContext accountant;
    MemoryContext context;
    MemoryContext parent;
    void *keeper_memory; /* if the program lends it */
} block_request;

static block_request request_for(MemoryContext context) {
    return (block_request){context->methods, context->source, context->accountant,
                           context,          context->parent, NULL};
}

/* What is at or below a Concurrent context may be in other threads' hands. */
static size_t trim_others(MemoryContext root, MemoryContext asker) {
    size_t freed = 0;
    for (MemoryContext each = root; each != NULL; each = each->is_concurrent
                                                             ? mcxt_next_after_subtree(each, root)
                                                             : mcxt_next_in_subtree(each, root)) {
        if (each == asker || each->is_concurrent)
            continue;
        size_t before = each->held_bytes;
        each->methods->trim(each, false);
        freed += before - each->held_bytes;
    }
    return freed;
}

MCXT_COLD bool mcxt_blocks_reclaim(const mcxt_methods *methods, mcxt_source *source,
                                   MemoryContext asker, MemoryContext parent) {
    mcxt_refusal refusal = mcxt_thread.refusal;
    MemoryContext limiter = mcxt_thread.refused_by;
    bool by_limit = refusal == MCXT_REFUSED_BY_LIMIT;
    MemoryContext root = asker;
    while (parent != NULL && !parent->is_concurrent &&
           (by_limit ? root != limiter : source->is_buffer && parent->source == source)) {
        root = parent;
        parent = parent->parent;
    }
    bool freed_any = trim_others(root, asker) != 0;
    if (refusal != MCXT_REFUSED_BY_LIMIT && methods->give_all_blocks != NULL)
        freed_any |= methods->give_all_blocks(source);
    mcxt_thread.refusal = refusal;
    mcxt_thread.refused_by = limiter;
    return freed_any;
}

static mcxt_block *take_from_source(const mcxt_methods *methods, mcxt_source *source, size_t size) {
    mcxt_block *block = mcxt_source_take(source, size);
    if (block == NULL && methods->give_all_blocks != NULL && methods->give_all_blocks(source))
        block = mcxt_source_take(source, size);
    return block;
}

/* Halves the size for as long as the source refuses it. */
static mcxt_block *take_allowed_block(const block_request *request, size_t wanted, size_t needed) {
    MemoryContext accountant = request->accountant;
    /* The heap would round it up anyway. */
    size_t unit = request->source == &mcxt_heap_source ? MCXT_GRANULE : MCXT_BLOCK_ALIGNMENT;
    for (size_t size = wanted;;) {
        size_t allowance = mcxt_allowance(accountant, needed);
        if (allowance < needed)
            return NULL;
        size = mcxt_min(mcxt_round_up(mcxt_max(size, needed), unit),
                        mcxt_round_down(allowance, MCXT_BLOCK_ALIGNMENT));
        if (accountant != NULL && !mcxt_accountants_charge(accountant, size))
            continue;
        mcxt_block *block = take_from_source(request->methods, request->source, size);
        if (MCXT_LIKELY(block != NULL))
            return block;
        mcxt_accountants_refund(accountant, size);
        if (size < needed + unit)
            return NULL;
        size /= 2;
    }
}

static MCXT_NOINLINE mcxt_block *take_block(const block_request *request, size_t wanted,
                                            size_t needed) {
    mcxt_block *block = take_allowed_block(request, wanted, needed);
    if (MCXT_UNLIKELY(block == NULL) &&
        mcxt_blocks_reclaim(request->methods, request->source, request->context, request->parent))
        block = take_allowed_block(request, wanted, needed);
    return block;
}

static mcxt_block *take_keeper(const block_request *request, size_t size, size_t needed) {
    if (request->keeper_memory == NULL)
        return take_block(request, size, needed);
    if (!mcxt_accountants_charge(request->accountant, size) &&
        !(mcxt_blocks_reclaim(request->methods, request->source, NULL, request->parent) &&
          mcxt_accountants_charge(request->accountant, size)))
        return NULL;
    mcxt_tool_memory_lent(request->keeper_memory, size);
    mcxt_block *keeper = mcxt_source_borrow(request->keeper_memory, size);
    if (keeper == NULL)
        mcxt_accountants_refund(request->accountant, size);
    return keeper;
}

/* The smallest block that has room for some bytes, whether of chunks or of a context. */
static size_t smallest_block(const mcxt_methods *methods, size_t room) {
    size_t size = sizeof(mcxt_block) + methods->kind_part_size + 8 + room;
    size += methods->bitmap_count * mcxt_block_bitmap_size(size + size / 16 + 64);
    return mcxt_round_up(size, MCXT_BLOCK_ALIGNMENT);
}

/* The first chunk, after its header, is aligned to 16. So then are all those of the malloc face. */
static inline void lay_out_block(const mcxt_methods *methods, mcxt_block *block,
                                 size_t context_size) {
    size_t kind_offset = sizeof *block + context_size;
    block->kind_offset = (uint16_t)kind_offset;
    block->is_large = false;
    block->start = (char *)block + ((kind_offset + methods->kind_part_size +
                                     methods->bitmap_count * mcxt_block_bitmap_size(block->size)) |
                                    MCXT_HEADER_SIZE);
}

/* Any thread may free a lane's chunks, so no free may take the inline path, or write to the map. */
static MCXT_NOINLINE void open_to_other_threads(mcxt_block *block) {
    static mcxt_fast_state closed;
    block->fast = &closed;
    mcxt_block_remember(block->start, block);
}

static inline void give_to_context(MemoryContext context, mcxt_block *block) {
    mcxt_block_set_context(block, context);
    block->fast = &context->fast;
    block->has_idle_context = false;
    block->stamp = context->fast.stamp;
    block->top = block->start;
    block->freed_bytes = 0;
    block->freed_chunks = 0;
    block->previous = NULL;
    block->next = NULL;
    if (MCXT_UNLIKELY(context->methods->is_lane))
        open_to_other_threads(block);
    if (MCXT_UNLIKELY(context->methods->block_taken != NULL))
        context->methods->block_taken(block);
}

void mcxt_block_adopt(MemoryContext context, mcxt_block *block) {
    give_to_context(context, block);
    block->next = context->blocks;
    mcxt_block_link(context, block);
    context->dirty = true;
    mcxt_add_held_bytes(context, block->size);
}

mcxt_block *mcxt_block_add(MemoryContext context, size_t wanted, size_t room) {
    size_t needed = smallest_block(context->methods, room);
    mcxt_block *block = context->accountant == NULL && wanted >= needed
                            ? mcxt_source_take_cached(context->source, wanted)
                            : NULL;
    if (block == NULL) {
        block_request request = request_for(context);
        block = take_block(&request, wanted, needed);
    }
    if (block != NULL) {
        lay_out_block(context->methods, block, 0);
        mcxt_block_adopt(context, block);
    }
    return block;
}

/*
 * A new block is about as large as all the others together. That doubles as the context grows, and
 * comes down again when it gives blocks up.
 */
mcxt_block *mcxt_blocks_grow(MemoryContext context, size_t room) {
    size_t counted = mcxt_counted_bytes(context);
    size_t aim = counted - mcxt_min(counted, context->large_bytes);
    size_t needed = smallest_block(context->methods, room);
    if (mcxt_is_bounded(context))
        aim = mcxt_max(aim / BOUNDED_GROWTH_SHARE, mcxt_min(aim, 2 * BOUNDED_LOSS_SHARE * needed));
    size_t wanted = context->init_block_size;
    while (wanted < context->max_block_size && (wanted <= aim / 2 || wanted < needed))
        wanted *= 2;
    return mcxt_block_add(context, mcxt_min(wanted, context->max_block_size), room);
}

static inline void give_block(MemoryContext context, mcxt_block *block) {
    if (MCXT_UNLIKELY(context->methods->give_block != NULL))
        context->methods->give_block(context, block);
    else if (MCXT_UNLIKELY(mcxt_is_borrowed(block)))
        mcxt_source_return_borrowed(block);
    else
        mcxt_source_give(context->source, block);
}

void mcxt_block_release(mcxt_block *block) {
    MemoryContext context = block->context;
    *(block->previous != NULL ? &block->previous->next : &context->blocks) = block->next;
    if (block->next != NULL)
        block->next->previous = block->previous;
    if (block->is_large)
        context->large_bytes -= block->size;
    mcxt_add_held_bytes(context, 0 - block->size);
    give_block(context, block);
}

static inline size_t context_size_of(const mcxt_methods *methods) {
    return mcxt_round_up(methods->context_size, MCXT_BLOCK_ALIGNMENT);
}

/* The kind's own fields are left to its start method. */
static inline MemoryContext start_context(const block_request *request, const char *name,
                                          mcxt_block *own_block) {
    MemoryContext context = (MemoryContext)(void *)(own_block + 1);
    /* In parts, since gcc would clear the whole with an instruction that is slow to start. */
#pragma GCC unroll 8
    for (size_t at = 0; at < sizeof *context; at += 64)
        memset((char *)context + at, 0, mcxt_min(64, sizeof *context - at));
    context->magic = MCXT_CONTEXT_LIVE;
    context->fast.stamp = mcxt_new_stamp();
    mcxt_set_methods(context, request->methods);
    context->name = name;
    context->source = request->source;
    context->parent = request->parent;
    context->accountant = request->accountant;
    context->borrows_keeper = request->keeper_memory != NULL;
    mcxt_source_add_user(request->source);
    give_to_context(context, own_block);
    return context;
}

/*
 * A context lies apart from its keeper if it has none, or if a watcher may hold the keeper back
 * after a reset. A block that it takes only for the watcher's sake does not count against a limit.
 */
static MCXT_NOINLINE MemoryContext create_apart(const block_request *request, const char *name,
                                                size_t first_size) {
    const mcxt_methods *methods = request->methods;
    size_t size = sizeof(mcxt_block) + context_size_of(methods);
    block_request own_request = *request;
    if (methods->has_keeper)
        own_request.accountant = NULL;
    mcxt_block *own_block = take_block(&own_request, size, size);
    if (own_block == NULL)
        return NULL;
    mcxt_block *keeper = NULL;
    if (methods->has_keeper &&
        !(keeper = take_keeper(request, first_size, smallest_block(methods, MIN_KEEPER_ROOM)))) {
        mcxt_source_give(request->source, own_block);
        return NULL;
    }
    own_block->is_large = false;
    own_block->start = (char *)own_block + size;
    MemoryContext context = start_context(request, name, own_block);
    context->dirty = true;
    if (keeper == NULL) {
        mcxt_add_held_bytes(context, own_block->size);
        return context;
    }
    lay_out_block(methods, keeper, 0);
    context->keeper = keeper;
    mcxt_block_adopt(context, keeper);
    mcxt_carve_rest_of(context, keeper);
    return context;
}

MemoryContext mcxt_blocks_create_context(const mcxt_methods *methods, const char *name,
                                         MemoryContext parent, mcxt_source *source,
                                         size_t first_size, void *first_memory) {
    MemoryContext accountant = parent != NULL ? parent->accountant : NULL;
#define REQUEST (&(block_request){methods, source, accountant, NULL, parent, first_memory})
    if (MCXT_UNLIKELY(!methods->has_keeper || methods->give_block != NULL))
        return create_apart(REQUEST, name, first_size);
    size_t context_size = context_size_of(methods);
    mcxt_block *keeper = accountant == NULL && first_memory == NULL
                             ? mcxt_source_take_cached(source, first_size)
                             : NULL;
    if (MCXT_UNLIKELY(keeper == NULL) &&
        !(keeper = take_keeper(REQUEST, first_size,
                               smallest_block(methods, context_size + MIN_KEEPER_ROOM))))
        return NULL;
    lay_out_block(methods, keeper, context_size);
    MemoryContext context = start_context(REQUEST, name, keeper);
    context->blocks = context->keeper = context->current = keeper;
    context->fast.cursor = keeper->start;
    context->fast.end = (char *)keeper + keeper->size;
    mcxt_add_held_bytes(context, keeper->size);
    return context;
}

bool mcxt_blocks_replace_keeper(MemoryContext context) {
    /* Just the old one's size, which a limit may have chosen. */
    mcxt_block *keeper = take_from_source(context->methods, context->source, context->keeper->size);
    if (keeper == NULL)
        return false;
    /* It does not count until the old one has gone, so that no peak sees both. */
    context->exempt_bytes += keeper->size;
    context->held_bytes += keeper->size;
    lay_out_block(context->methods, keeper, 0);
    give_to_context(context, keeper);
    keeper->next = context->blocks;
    mcxt_block_link(context, keeper);
    context->keeper = keeper;
    return true;
}

static inline void give_all_but(MemoryContext context, const mcxt_block *kept, bool deleting) {
    if (MCXT_UNLIKELY(context->methods->before_reset != NULL))
        context->methods->before_reset(context, deleting);
    kept = deleting ? kept : context->keeper;
    for (mcxt_block *block = context->blocks, *next; block != NULL; block = next) {
        next = block->next;
        if (block != kept)
            give_block(context, block);
    }
}

void mcxt_blocks_reset(MemoryContext context) {
    give_all_but(context, NULL, false);
    mcxt_block *keeper = context->keeper;
    size_t counted = mcxt_counted_bytes(context);
    context->held_bytes = keeper != NULL ? keeper->size : mcxt_own_block(context)->size;
    context->large_bytes = 0;
    context->exempt_bytes = 0;
    mcxt_count_change(context, context->held_bytes - counted, 0);

    context->blocks = keeper;
    context->current = NULL;
    context->fast.stamp = mcxt_new_stamp();
    if (keeper != NULL) {
        keeper->next = keeper->previous = NULL;
        keeper->stamp = context->fast.stamp;
        mcxt_block_rewind(keeper);
        mcxt_carve_rest_of(context, keeper);
    } else {
        mcxt_stop_carving(context);
    }
    context->resets++;
    context->dirty = keeper != mcxt_own_block(context);
}

void mcxt_blocks_drop_source(const mcxt_methods *methods, mcxt_source *source) {
    if (!mcxt_source_drop_user(source))
        return;
    if (methods->give_all_blocks != NULL)
        methods->give_all_blocks(source);
    mcxt_source_destroy(source);
}

void mcxt_blocks_destroy_in_full(MemoryContext context) {
    const mcxt_methods *methods = context->methods;
    mcxt_source *source = context->source;
    mcxt_block *own_block = mcxt_own_block(context);
    give_all_but(context, own_block, true);
    if (context->accountant != NULL)
        mcxt_accountants_add(context, 0 - mcxt_counted_bytes(context), 0);
    context->magic = ~MCXT_CONTEXT_LIVE;
    give_block(context, own_block);
    mcxt_blocks_drop_source(methods, source);
}

static bool block_is_sound(MemoryContext context, const mcxt_block *block) {
    return block->context == context && mcxt_block_is_sealed(block) &&
           block->start >= mcxt_block_memory(block) && mcxt_block_top(block) >= block->start &&
           mcxt_block_top(block) <= mcxt_block_end(block) &&
           mcxt_block_of(context, block->start) == block;
}

static bool cursor_is_sound(MemoryContext context) {
    const mcxt_block *block = context->current;
    return block == NULL ||
           (block->start <= context->fast.cursor && context->fast.cursor <= context->fast.end &&
            context->fast.end <= mcxt_block_end(block));
}

MemoryContextCounters mcxt_blocks_measure(MemoryContext context) {
    /* A thread that is done with a Concurrent context may still be exiting, and leave its lane. */
    bool locked = mcxt_lock_concurrent_if(context->is_concurrent);
    mcxt_freed freed = context->methods->count_freed(context);
    MemoryContextCounters counters = {.nblocks = freed.lane_blocks,
                                      .freechunks = freed.chunks,
                                      .totalspace = mcxt_counted_bytes(context),
                                      .freespace = freed.bytes - context->exempt_bytes};
    MCXT_FOR_BLOCKS(block, context) {
        counters.nblocks++;
        /* The end of a large block is its chunk's room to grow, and no other can use it. */
        if (!block->is_large)
            counters.freespace += (size_t)(mcxt_block_end(block) - mcxt_block_top(block));
    }
    mcxt_unlock_concurrent_if(locked);
    return counters;
}

void mcxt_blocks_audit(MemoryContext context) {
    /* The bytes of lanes are their kind's to audit. */
    if (context->is_concurrent)
        return;
    size_t held = context->keeper != NULL ? 0 : mcxt_own_block(context)->size;
    size_t large = 0;
    const mcxt_block *previous = NULL;
    MCXT_FOR_BLOCKS(block, context) {
        if (block->previous != previous || !block_is_sound(context, block))
            mcxt_damaged_context(context, "a block's header is corrupt", block);
        held += block->size;
        large += block->is_large ? block->size : 0;
        previous = block;
    }
    if (!cursor_is_sound(context))
        mcxt_damaged_context(context, "its cursor disagrees with its block's header", context);
    if (held != context->held_bytes || large != context->large_bytes)
        mcxt_damaged_context(context, "its blocks do not add up to its size", context);
}
