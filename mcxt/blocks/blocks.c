/* The life of blocks, and of the contexts that lie in them. */
#include "mcxt/blocks/blocks.h"

#include "mcxt/errors/errors.h"

/* A context is not worth making with less room than this in its keeper. */
#define MIN_KEEPER_ROOM ((size_t)64)

static mcxt_block *take_from_source(mcxt_source *source, size_t size) {
    mcxt_block *block = mcxt_source_take(source, size);
    if (block == NULL && mcxt_hook_drain_blocks(source))
        block = mcxt_source_take(source, size);
    return block;
}

/* A block of up to the wanted size that the limits and the source allow, or NULL. */
static mcxt_block *take_block(mcxt_source *source, MemoryContext meter, mcxt_block_size size) {
    size_t needed = mcxt_round_up(size.needed, MCXT_BLOCK_ALIGNMENT);
    size_t allowance = mcxt_allowance(meter, needed);
    if (allowance < needed)
        return NULL;
    size_t bytes = mcxt_min(size.wanted, allowance);
    for (;; bytes /= 2) {
        bytes = mcxt_max(mcxt_round_down(bytes, MCXT_BLOCK_ALIGNMENT), needed);
        mcxt_block *block = take_from_source(source, bytes);
        if (MCXT_LIKELY(block != NULL) || bytes == needed)
            return block;
    }
}

static void prepare_block(mcxt_source *source, mcxt_block *block, size_t extra_header,
                          bool holds_context) {
    block->start = (char *)(block + 1) + extra_header;
    block->top = block->start;
    block->freed_bytes = 0;
    block->freed_chunks = 0;
    mcxt_hook_block_acquired(source, block, holds_context);
}

static void link_block(MemoryContext context, mcxt_block *block) {
    block->context = context;
    block->previous = NULL;
    block->next = context->blocks;
    if (block->next != NULL)
        block->next->previous = block;
    context->blocks = block;
    context->held_bytes += block->size;
}

static void unlink_and_release(MemoryContext context, mcxt_block *block) {
    *(block->previous != NULL ? &block->previous->next : &context->blocks) = block->next;
    if (block->next != NULL)
        block->next->previous = block->previous;
    context->held_bytes -= block->size;
    mcxt_hook_block_released(context, block);
}

mcxt_block *mcxt_block_add(MemoryContext context, mcxt_block_size size, size_t kind_header) {
    mcxt_block *block = take_block(context->source, context->meter, size);
    if (block == NULL)
        return NULL;
    prepare_block(context->source, block, kind_header, false);
    link_block(context, block);
    context->dirty = true;
    mcxt_account(context);
    return block;
}

/*
 * A new block is about as large as all the others together. That doubles as the context grows, and
 * comes down again when a Generation gives blocks up.
 */
bool mcxt_blocks_grow(MemoryContext context, size_t bytes) {
    size_t small_bytes =
        context->counted_bytes - mcxt_min(context->counted_bytes, context->large_bytes);
    mcxt_block_size size = {context->init_block_size, sizeof(mcxt_block) + bytes};
    while (size.wanted < context->max_block_size &&
           (size.wanted <= small_bytes / 2 || size.wanted < size.needed))
        size.wanted *= 2;
    size.wanted = mcxt_min(size.wanted, context->max_block_size);
    mcxt_block *block = mcxt_block_add(context, size, 0);
    if (block != NULL)
        mcxt_carve_from(context, block);
    return block != NULL;
}

void mcxt_block_release(mcxt_block *block) {
    MemoryContext context = block->context;
    unlink_and_release(context, block);
    mcxt_account(context);
}

void mcxt_block_rewind(mcxt_block *block) {
    MemoryContext context = block->context;
    block->top = mcxt_block_top(block);
    if (block == context->keeper && block->top > context->keeper_used)
        context->keeper_used = block->top;
    mcxt_hook_block_rewound(block);
    block->top = block->start;
    block->freed_bytes = 0;
    block->freed_chunks = 0;
    if (block == context->current)
        context->fast.cursor = block->start;
}

static void adopt_keeper(MemoryContext context, mcxt_block *keeper) {
    link_block(context, keeper);
    context->keeper = keeper;
    /* Its earlier owners may have left headers anywhere in it. */
    context->keeper_used = mcxt_block_end(keeper);
}

/* A home that is apart from the keeper only for the hooks' sake does not count against a limit. */
static mcxt_block *take_home(mcxt_source *source, MemoryContext meter, size_t context_size,
                             size_t first_size) {
    size_t alone = sizeof(mcxt_block) + context_size;
    if (first_size == 0)
        return take_block(source, meter, (mcxt_block_size){alone, alone});
    if (MCXT_HOOKS_SEPARATE_HOME)
        return take_block(source, NULL, (mcxt_block_size){MCXT_MIN_BLOCK_SIZE, alone});
    return take_block(source, meter, (mcxt_block_size){first_size, alone + MIN_KEEPER_ROOM});
}

MemoryContext mcxt_blocks_create_context(const mcxt_methods *methods, const char *name,
                                         MemoryContext parent, mcxt_source *source,
                                         size_t first_size) {
    MemoryContext meter = parent != NULL ? parent->meter : NULL;
    size_t context_size = mcxt_round_up(methods->context_size, MCXT_BLOCK_ALIGNMENT);
    mcxt_block *home = take_home(source, meter, context_size, first_size);
    if (home == NULL)
        return NULL;
    mcxt_block *keeper = first_size != 0 ? home : NULL;
    if (keeper != NULL && MCXT_HOOKS_SEPARATE_HOME) {
        keeper = take_block(source, meter,
                            (mcxt_block_size){first_size, sizeof(mcxt_block) + MIN_KEEPER_ROOM});
        if (keeper == NULL) {
            mcxt_source_give(source, home);
            return NULL;
        }
        prepare_block(source, keeper, 0, false);
    }
    prepare_block(source, home, context_size, true);

    MemoryContext context = memset(home + 1, 0, context_size);
    home->context = context;
    home->next = home->previous = NULL;
    context->magic = MCXT_CONTEXT_LIVE;
    context->methods = methods;
    context->name = name;
    context->source = source;
    context->meter = meter;
    context->dirty = keeper != home;
    mcxt_source_add_user(source);
    if (keeper != NULL)
        adopt_keeper(context, keeper);
    else
        context->held_bytes = home->size;
    mcxt_carve_from(context, keeper);
    mcxt_account(context);
    mcxt_hook_context_created(context);
    return context;
}

static void release_all_but(MemoryContext context, const mcxt_block *kept) {
    mcxt_carve_from(context, NULL);
    for (mcxt_block *block = context->blocks, *next; block != NULL; block = next) {
        next = block->next;
        if (block != kept)
            unlink_and_release(context, block);
    }
    context->large_bytes = 0;
}

/* Under a quarantine a used keeper is exchanged for another, if the source has one to spare. */
static bool exchange_keeper(MemoryContext context) {
    mcxt_block *old = context->keeper;
    if (old->top == old->start || !mcxt_hook_would_hold_block(old->size))
        return false;
    mcxt_block *fresh = take_from_source(context->source, old->size);
    if (fresh == NULL)
        return false;
    prepare_block(context->source, fresh, 0, false);
    unlink_and_release(context, old);
    adopt_keeper(context, fresh);
    return true;
}

static void rewind_keeper(MemoryContext context) {
    mcxt_block *keeper = context->keeper;
    mcxt_block_rewind(keeper);
    if (mcxt_key_is_last(keeper->stamp)) {
        size_t used = (size_t)(context->keeper_used - keeper->start);
        mcxt_tool_open(keeper->start, used);
        memset(keeper->start, 0, used);
        mcxt_tool_hide(keeper->start, used);
        context->keeper_used = keeper->start;
    }
    keeper->stamp = mcxt_stamp(keeper, keeper->stamp + MCXT_TAG_KEY_UNIT);
}

void mcxt_blocks_reset(MemoryContext context) {
    mcxt_hook_context_reset(context, false);
    release_all_but(context, context->keeper);
    if (context->keeper != NULL && !exchange_keeper(context))
        rewind_keeper(context);
    mcxt_carve_from(context, context->keeper);
    mcxt_account(context);
    context->resets++;
    context->dirty = context->keeper != mcxt_home_block(context);
}

void mcxt_blocks_drop_source(mcxt_source *source) {
    if (mcxt_source_drop_user(source)) {
        mcxt_hook_drain_blocks(source);
        mcxt_source_destroy(source);
    }
}

void mcxt_blocks_destroy_context(MemoryContext context) {
    mcxt_source *source = context->source;
    mcxt_block *home = mcxt_home_block(context);
    mcxt_hook_context_reset(context, true);
    release_all_but(context, home);
    if (context->meter != NULL)
        mcxt_meters_add(context->meter, 0 - context->counted_bytes);
    context->magic = ~MCXT_CONTEXT_LIVE;
    mcxt_hook_context_deleted(context);
    mcxt_hook_block_released(context, home);
    mcxt_blocks_drop_source(source);
}

size_t mcxt_blocks_carved_bytes(MemoryContext context) {
    size_t bytes = 0;
    MCXT_FOR_BLOCKS(block, context) { bytes += (size_t)(mcxt_block_top(block) - block->start); }
    return bytes;
}

void mcxt_blocks_audit(MemoryContext context) {
    size_t held = context->keeper != NULL ? 0 : mcxt_home_block(context)->size;
    const mcxt_block *previous = NULL;
    MCXT_FOR_BLOCKS(block, context) {
        if (block->context != context || block->previous != previous ||
            block->stamp != mcxt_stamp(block, block->stamp) || block->start < (char *)(block + 1) ||
            mcxt_block_top(block) < block->start || mcxt_block_top(block) > mcxt_block_end(block))
            mcxt_damaged_context(context, "a block's header is corrupt", block);
        held += block->size;
        previous = block;
    }
    if (held != context->held_bytes)
        mcxt_damaged_context(context, "its blocks do not add up to its size", context);
}
