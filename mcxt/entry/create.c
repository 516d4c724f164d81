/* Creating contexts. Nothing here raises an error until the very end, so TryCreate need not. */
#include "mcxt/entry/entry.h"
#include "mcxt/entry/sampling.h"
#include "mcxt/watchers/watchers.h"

#define REFUSE(...) (mcxt_error_record(MCXT_ERROR_INVALID_ARGUMENT, __VA_ARGS__), false)

MCXT_INLINE bool sizes_are_valid(const char *name, const MemoryContextOptions *options) {
    const mcxt_methods *methods = mcxt_kind_methods(options->kind);
    if (methods->sizes_are_valid != NULL) {
        /* A copy, so that the compiler can keep the options of every other kind in registers. */
        MemoryContextOptions copy = *options;
        return methods->sizes_are_valid(name, &copy);
    }
    if (options->chunk_size != 0)
        return REFUSE("memory context \"%s\" has a chunk size, but is not a Slab", name);
    return mcxt_size_option_is_valid(name, "initial block size", options->init_block_size,
                                     MCXT_MIN_BLOCK_SIZE, MCXT_LARGEST_BLOCK_OPTION) &&
           mcxt_size_option_is_valid(name, "maximum block size", options->max_block_size,
                                     options->init_block_size, MCXT_LARGEST_BLOCK_OPTION) &&
           (options->min_context_size == 0 ||
            mcxt_size_option_is_valid(name, "first block size", options->min_context_size,
                                      MCXT_MIN_BLOCK_SIZE, options->max_block_size));
}

MCXT_INLINE bool options_are_valid(const char *name, const MemoryContextOptions *options) {
    if (name == NULL)
        return REFUSE("a memory context needs a name, and this one is NULL");
    if ((unsigned)options->kind >= MCXT_KIND_COUNT)
        return REFUSE("invalid kind %d for memory context \"%s\"", (int)options->kind, name);
    if ((options->buffer == NULL) != (options->buffer_size == 0))
        return REFUSE("memory context \"%s\" needs both a buffer and its size, or neither", name);
    if (options->source != NULL && options->buffer != NULL)
        return REFUSE("memory context \"%s\" can't have both a source and a buffer", name);
    if (!mcxt_address_is_usable(options->buffer, options->buffer_size))
        return REFUSE(
            "the buffer of memory context \"%s\" reaches address 2^48, which can't be used", name);
    if (options->source != NULL && (!options->source->allocate || !options->source->free))
        return REFUSE("the source of memory context \"%s\" lacks allocate or free", name);
    return sizes_are_valid(name, options);
}

static uint32_t served_block_size(size_t size) {
    return (uint32_t)mcxt_round_down(mcxt_min(size, MCXT_MAX_BLOCK_SIZE), MCXT_BLOCK_ALIGNMENT);
}

static MCXT_NOINLINE MemoryContext create_with_source(const mcxt_methods *methods,
                                                      MemoryContext parent, const char *name,
                                                      MemoryContextOptions options,
                                                      size_t first_size, void *first_memory) {
    mcxt_thread.refusal = MCXT_REFUSED_BY_SOURCE;
    mcxt_source *source = mcxt_source_create(&options);
    if (source == NULL)
        return NULL;
    MemoryContext context =
        mcxt_blocks_create_context(methods, name, parent, source, first_size, first_memory);
    mcxt_blocks_drop_source(methods, source);
    return context;
}

/* Under a context of another copy of the library, whose source this one may not take from. */
static MCXT_COLD MemoryContext create_under_other_copy(const mcxt_methods *methods,
                                                       MemoryContext parent, const char *name,
                                                       size_t first_size, void *first_memory) {
    mcxt_thread.refusal = MCXT_REFUSED_BY_SOURCE;
    mcxt_source *source = mcxt_source_is_counted(parent->source) ? mcxt_source_adopt(parent->source)
                                                                 : mcxt_default_source();
    if (source == NULL)
        return NULL;
    MemoryContext context =
        mcxt_blocks_create_context(methods, name, parent, source, first_size, first_memory);
    mcxt_blocks_drop_source(methods, source);
    return context;
}

MCXT_INLINE MemoryContext acquire_context(MemoryContext parent, const char *name,
                                          const MemoryContextOptions *options, size_t first_size,
                                          void *first_memory) {
    if (!mcxt_watchers_allow_child(parent))
        return NULL;
    const mcxt_methods *methods = mcxt_methods_for_child(options->kind, parent);
    if (options->source != NULL || options->buffer != NULL)
        return create_with_source(methods, parent, name, *options, first_size, first_memory);
    if (parent != NULL && MCXT_UNLIKELY(!mcxt_source_is_own(parent->source)))
        return create_under_other_copy(methods, parent, name, first_size, first_memory);
    return mcxt_blocks_create_context(methods, name, parent,
                                      parent != NULL ? parent->source : mcxt_default_source(),
                                      first_size, first_memory);
}

/* Memory that the program lends for a context's first block. */
typedef struct first_block {
    char *memory;
    size_t size;
} first_block;

/* Leaves the aligned part of it, of a size that a block can have. */
static bool fit_first_block(const char *name, const MemoryContextOptions *options,
                            first_block *first) {
    const mcxt_methods *methods = mcxt_kind_methods(options->kind);
    if (!methods->has_keeper)
        return REFUSE("memory context \"%s\" can't be given a first block: a %s context keeps none",
                      name, methods->name);
    if (first->memory == NULL)
        return REFUSE("the first block of memory context \"%s\" is NULL", name);
    if (!mcxt_size_option_is_valid(name, "first block size", first->size, MCXT_MIN_BLOCK_SIZE,
                                   MCXT_LARGEST_BLOCK_OPTION))
        return false;
    if (!mcxt_address_is_usable(first->memory, first->size))
        return REFUSE(
            "the first block of memory context \"%s\" reaches address 2^48, which can't be used",
            name);
    size_t padding = mcxt_padding((uintptr_t)first->memory, MCXT_BLOCK_ALIGNMENT);
    *first = (first_block){first->memory + padding, served_block_size(first->size - padding)};
    return true;
}

/* Returns NULL, with the error recorded, on failure. The first block may be NULL. */
MCXT_INLINE MemoryContext create_context(MemoryContext parent, const char *name,
                                         const MemoryContextOptions *options, first_block *first) {
    if (parent != NULL)
        mcxt_require_context(parent, "the creation of a child");
    if (MCXT_UNLIKELY(!options_are_valid(name, options)) ||
        (first != NULL && !fit_first_block(name, options, first)))
        return NULL;
    size_t first_size = first != NULL ? first->size
                                      : served_block_size(options->min_context_size != 0
                                                              ? options->min_context_size
                                                              : options->init_block_size);
    MemoryContext context;
    do
        context = acquire_context(parent, name, options, first_size,
                                  first != NULL ? first->memory : NULL);
    while (MCXT_UNLIKELY(context == NULL) && mcxt_limit_relents(parent, NULL, first_size));
    if (MCXT_UNLIKELY(context == NULL)) {
        mcxt_record_out_of_memory(name, first_size);
        return NULL;
    }
    context->max_block_option = (uint32_t)options->max_block_size;
    context->chunk_size = (uint32_t)options->chunk_size;
    uint32_t init_block_size = served_block_size(options->init_block_size);
    /* A source has its own idea of the largest block, but should not make a small chunk large. */
    size_t largest =
        mcxt_max(mcxt_max(context->source->largest_block, init_block_size), ALLOCSET_SMALL_MAXSIZE);
    mcxt_watchers_inherit(context, parent);
    mcxt_start_kind(context, (uint32_t)first_size, init_block_size,
                    served_block_size(mcxt_min(options->max_block_size, largest)));
    mcxt_tree_link(context, parent);
    mcxt_offer_new_context(context);
    return context;
}

static MemoryContext created_or_raise(MemoryContext context) {
    if (context == NULL)
        mcxt_rethrow();
    return context;
}

static MemoryContext create_with_defaults(MemoryContext parent, const char *name,
                                          const MemoryContextOptions *options, first_block *first) {
    MemoryContextOptions filled = options != NULL ? *options : (MemoryContextOptions){0};
    if (filled.init_block_size == 0)
        filled.init_block_size = filled.max_block_size != 0 && filled.kind != MCXT_KIND_SLAB
                                     ? mcxt_min(filled.max_block_size, ALLOCSET_DEFAULT_INITSIZE)
                                     : ALLOCSET_DEFAULT_INITSIZE;
    if (filled.max_block_size == 0)
        filled.max_block_size = mcxt_max(mcxt_max(filled.init_block_size, filled.min_context_size),
                                         ALLOCSET_DEFAULT_MAXSIZE);
    return create_context(parent, name, &filled, first);
}

MemoryContext MemoryContextTryCreate(MemoryContext parent, const char *name,
                                     const MemoryContextOptions *options) {
    MCXT_NOTE_CALLER();
    return create_with_defaults(parent, name, options, NULL);
}

MemoryContext MemoryContextTryCreateWithFirstBlock(MemoryContext parent, const char *name,
                                                   const MemoryContextOptions *options,
                                                   void *memory, size_t size) {
    MCXT_NOTE_CALLER();
    return create_with_defaults(parent, name, options, &(first_block){memory, size});
}

MemoryContext MemoryContextCreateWithFirstBlock(MemoryContext parent, const char *name,
                                                const MemoryContextOptions *options, void *memory,
                                                size_t size) {
    MCXT_NOTE_CALLER();
    return created_or_raise(
        create_with_defaults(parent, name, options, &(first_block){memory, size}));
}

MemoryContext MemoryContextCreateExtended(MemoryContext parent, const char *name,
                                          const MemoryContextOptions *options) {
    MCXT_NOTE_CALLER();
    return created_or_raise(create_with_defaults(parent, name, options, NULL));
}

static MCXT_NOINLINE MemoryContext create_growing_anew(MemoryContext parent, const char *name,
                                                       size_t min_context_size,
                                                       size_t init_block_size,
                                                       size_t max_block_size,
                                                       MemoryContextKind kind) {
    MemoryContextOptions options = {.kind = kind,
                                    .min_context_size = min_context_size,
                                    .init_block_size = init_block_size,
                                    .max_block_size = max_block_size};
    return created_or_raise(create_context(parent, name, &options, NULL));
}

/*
 * The sizes of a context that was deleted are known to be valid, and it is already laid out for
 * them.
 */
MCXT_INLINE MemoryContext create_growing(MemoryContextKind kind, MemoryContext parent,
                                         const char *name, size_t min_context_size,
                                         size_t init_block_size, size_t max_block_size) {
    const mcxt_methods *methods = mcxt_kind_methods(kind);
    MemoryContext context = mcxt_blocks_idle_context(init_block_size);
    if (context == NULL || !mcxt_has_methods_again(context, methods) || name == NULL ||
        min_context_size != 0 || context->init_block_size != init_block_size ||
        context->max_block_option != max_block_size || parent == NULL ||
        parent->magic != MCXT_CONTEXT_LIVE || mcxt_watchers_for_child(parent) != 0 ||
        parent->source != &mcxt_heap_source || parent->accountant != NULL || MCXT_FORCED_COLD)
        return create_growing_anew(parent, name, min_context_size, init_block_size, max_block_size,
                                   kind);
    mcxt_blocks_revive_context(context);
    context->name = name;
    mcxt_tree_link_unlocked(context, parent);
    methods->open_inline_path(context);
    mcxt_offer_started_context(context);
    return context;
}

MemoryContext AllocSetContextCreate(MemoryContext parent, const char *name, size_t min_context_size,
                                    size_t init_block_size, size_t max_block_size) {
    MCXT_NOTE_CALLER();
    return create_growing(MCXT_KIND_ALLOCSET, parent, name, min_context_size, init_block_size,
                          max_block_size);
}

MemoryContext GenerationContextCreate(MemoryContext parent, const char *name,
                                      size_t min_context_size, size_t init_block_size,
                                      size_t max_block_size) {
    MCXT_NOTE_CALLER();
    return create_growing(MCXT_KIND_GENERATION, parent, name, min_context_size, init_block_size,
                          max_block_size);
}

MemoryContext BumpContextCreate(MemoryContext parent, const char *name, size_t min_context_size,
                                size_t init_block_size, size_t max_block_size) {
    MCXT_NOTE_CALLER();
    return create_growing(MCXT_KIND_BUMP, parent, name, min_context_size, init_block_size,
                          max_block_size);
}

MemoryContext ConcurrentContextCreate(MemoryContext parent, const char *name,
                                      size_t min_context_size, size_t init_block_size,
                                      size_t max_block_size) {
    MCXT_NOTE_CALLER();
    return create_growing_anew(parent, name, min_context_size, init_block_size, max_block_size,
                               MCXT_KIND_CONCURRENT);
}

MemoryContext SlabContextCreate(MemoryContext parent, const char *name, size_t block_size,
                                size_t chunk_size) {
    MCXT_NOTE_CALLER();
    MemoryContextOptions options = {
        .kind = MCXT_KIND_SLAB, .init_block_size = block_size, .chunk_size = chunk_size};
    return created_or_raise(create_context(parent, name, &options, NULL));
}
