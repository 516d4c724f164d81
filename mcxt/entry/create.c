/* Creating contexts. Nothing here raises an error until the very end, so that TryCreate need not.
 */
#include "mcxt/entry/entry.h"

#define LARGEST_BLOCK_SETTING ((size_t)1024 * 1024 * 1024)
/* Chunks above this fraction of the largest block get blocks of their own, to bound the waste. */
#define CHUNKS_PER_LARGEST_BLOCK 8

static const mcxt_methods *const methods_by_kind[] = {
    [MCXT_KIND_ALLOCSET] = &mcxt_allocset_methods,
    [MCXT_KIND_GENERATION] = &mcxt_generation_methods,
    [MCXT_KIND_SLAB] = &mcxt_slab_methods,
    [MCXT_KIND_BUMP] = &mcxt_bump_methods,
};

#define REFUSE(...) (mcxt_error_record(MCXT_ERROR_INVALID_ARGUMENT, __VA_ARGS__), false)

static bool block_size_is_valid(const char *name, const char *what, size_t size, size_t least,
                                size_t most) {
    if (size >= least && size <= most)
        return true;
    return REFUSE("invalid %s %zu for memory context \"%s\": it must be from %zu to %zu", what,
                  size, name, least, most);
}

static bool slab_sizes_are_valid(const char *name, const MemoryContextOptions *options) {
    if (!block_size_is_valid(name, "chunk size", options->chunk_size, 1, MaxAllocSize) ||
        !block_size_is_valid(name, "block size", options->init_block_size, 1,
                             LARGEST_BLOCK_SETTING))
        return false;
    /* The same answer in every variant: the debug ones enlarge a block if they must. */
    if (options->init_block_size >= MCXT_ROUND8(options->chunk_size) + MCXT_SLAB_BLOCK_OVERHEAD)
        return true;
    return REFUSE("block size %zu for slab is too small for %zu-byte chunks, in \"%s\"",
                  options->init_block_size, options->chunk_size, name);
}

static bool sizes_are_valid(const char *name, const MemoryContextOptions *options) {
    if (options->kind == MCXT_KIND_SLAB)
        return slab_sizes_are_valid(name, options);
    if (options->chunk_size != 0)
        return REFUSE("memory context \"%s\" has a chunk size, but is not a Slab", name);
    return block_size_is_valid(name, "initial block size", options->init_block_size,
                               MCXT_MIN_BLOCK_SIZE, LARGEST_BLOCK_SETTING) &&
           block_size_is_valid(name, "maximum block size", options->max_block_size,
                               options->init_block_size, LARGEST_BLOCK_SETTING) &&
           (options->min_context_size == 0 ||
            block_size_is_valid(name, "first block size", options->min_context_size,
                                MCXT_MIN_BLOCK_SIZE, options->max_block_size));
}

static bool options_are_valid(const char *name, const MemoryContextOptions *options) {
    if (name == NULL)
        return REFUSE("a memory context needs a name, and this one is NULL");
    if ((unsigned)options->kind > MCXT_KIND_BUMP)
        return REFUSE("invalid kind %d for memory context \"%s\"", (int)options->kind, name);
    if ((options->buffer == NULL) != (options->buffer_size == 0))
        return REFUSE("memory context \"%s\" needs both a buffer and its size, or neither", name);
    if (options->source != NULL && options->buffer != NULL)
        return REFUSE("memory context \"%s\" can't have both a source and a buffer", name);
    if (options->source != NULL && (!options->source->allocate || !options->source->free))
        return REFUSE("the source of memory context \"%s\" lacks allocate or free", name);
    return sizes_are_valid(name, options);
}

static uint32_t served_block_size(size_t size) {
    return (uint32_t)mcxt_round_down(mcxt_min(size, MCXT_MAX_BLOCK_SIZE), MCXT_BLOCK_ALIGNMENT);
}

static void set_sizes(MemoryContext context, const MemoryContextOptions *options) {
    context->init_block_size = served_block_size(options->init_block_size);
    if (options->kind != MCXT_KIND_SLAB) {
        context->max_block_size = served_block_size(options->max_block_size);
        context->chunk_limit = (uint32_t)mcxt_min(
            context->max_block_size / CHUNKS_PER_LARGEST_BLOCK, MCXT_BUFFER_SIZE - 1);
        return;
    }
    size_t size = options->chunk_size;
    context->chunk_size = (uint32_t)size;
    if (MCXT_HOOKS_SEE_CHUNKS)
        size = mcxt_slot_size(size, mcxt_effective_alignment(size, 8));
    context->slot_size = (uint32_t)size;
    context->chunk_limit = MCXT_MAX_BLOCK_SIZE / 2;
}

/* A source of the context's own, with one user; or NULL if its memory is refused. */
static mcxt_source *create_source(const MemoryContextOptions *options) {
    mcxt_thread.refused_by = NULL;
    if (options->source != NULL)
        return mcxt_source_create(options->source);
    MemoryBlockSource supply;
    bool fits = mcxt_buffer_supply(options->buffer, options->buffer_size, &supply);
    return fits ? mcxt_source_create(&supply) : NULL;
}

static MemoryContext acquire_context(MemoryContext parent, const char *name,
                                     const MemoryContextOptions *options, size_t first_size) {
    const mcxt_methods *methods = methods_by_kind[options->kind];
    if (options->source == NULL && options->buffer == NULL)
        return mcxt_blocks_create_context(methods, name, parent,
                                          parent != NULL ? parent->source : &mcxt_malloc_source,
                                          first_size);
    mcxt_source *source = create_source(options);
    if (source == NULL)
        return NULL;
    MemoryContext context = mcxt_blocks_create_context(methods, name, parent, source, first_size);
    mcxt_blocks_drop_source(source);
    return context;
}

/* Returns NULL, with the error recorded, on failure. */
static MemoryContext create_context(MemoryContext parent, const char *name,
                                    const MemoryContextOptions *options) {
    if (parent != NULL)
        mcxt_require_context(parent, "the creation of a child");
    if (!options_are_valid(name, options))
        return NULL;
    size_t first_size = served_block_size(
        options->min_context_size != 0 ? options->min_context_size : options->init_block_size);
    MemoryContext context = NULL;
    if (parent == NULL || !mcxt_must_fail(parent))
        context = acquire_context(parent, name, options,
                                  options->kind == MCXT_KIND_SLAB ? 0 : first_size);
    if (context == NULL) {
        mcxt_record_out_of_memory(name, first_size);
        return NULL;
    }
    set_sizes(context, options);
    context->failure_plan = parent != NULL ? parent->failure_plan : 0;
    context->methods->start(context);
    mcxt_choose_paths(context);
    mcxt_tree_link(context, parent);
    return context;
}

static MemoryContext created_or_raise(MemoryContext context) {
    if (context == NULL)
        mcxt_rethrow();
    return context;
}

MemoryContext MemoryContextTryCreate(MemoryContext parent, const char *name,
                                     const MemoryContextOptions *options) {
    MemoryContextOptions filled = options != NULL ? *options : (MemoryContextOptions){0};
    if (filled.init_block_size == 0)
        filled.init_block_size = filled.max_block_size != 0 && filled.kind != MCXT_KIND_SLAB
                                     ? mcxt_min(filled.max_block_size, ALLOCSET_DEFAULT_INITSIZE)
                                     : ALLOCSET_DEFAULT_INITSIZE;
    if (filled.max_block_size == 0)
        filled.max_block_size = mcxt_max(mcxt_max(filled.init_block_size, filled.min_context_size),
                                         ALLOCSET_DEFAULT_MAXSIZE);
    return create_context(parent, name, &filled);
}

MemoryContext MemoryContextCreateExtended(MemoryContext parent, const char *name,
                                          const MemoryContextOptions *options) {
    return created_or_raise(MemoryContextTryCreate(parent, name, options));
}

static MemoryContext create_growing(MemoryContextKind kind, MemoryContext parent, const char *name,
                                    size_t min_context_size, size_t init_block_size,
                                    size_t max_block_size) {
    MemoryContextOptions options = {.kind = kind,
                                    .min_context_size = min_context_size,
                                    .init_block_size = init_block_size,
                                    .max_block_size = max_block_size};
    return created_or_raise(create_context(parent, name, &options));
}

MemoryContext AllocSetContextCreate(MemoryContext parent, const char *name, size_t min_context_size,
                                    size_t init_block_size, size_t max_block_size) {
    return create_growing(MCXT_KIND_ALLOCSET, parent, name, min_context_size, init_block_size,
                          max_block_size);
}

MemoryContext GenerationContextCreate(MemoryContext parent, const char *name,
                                      size_t min_context_size, size_t init_block_size,
                                      size_t max_block_size) {
    return create_growing(MCXT_KIND_GENERATION, parent, name, min_context_size, init_block_size,
                          max_block_size);
}

MemoryContext BumpContextCreate(MemoryContext parent, const char *name, size_t min_context_size,
                                size_t init_block_size, size_t max_block_size) {
    return create_growing(MCXT_KIND_BUMP, parent, name, min_context_size, init_block_size,
                          max_block_size);
}

MemoryContext SlabContextCreate(MemoryContext parent, const char *name, size_t block_size,
                                size_t chunk_size) {
    MemoryContextOptions options = {
        .kind = MCXT_KIND_SLAB, .init_block_size = block_size, .chunk_size = chunk_size};
    return created_or_raise(create_context(parent, name, &options));
}
