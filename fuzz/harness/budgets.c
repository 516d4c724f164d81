/*
 * The operations that fill a budget to the brim, in contexts of their own. Most of a limit or a
 * buffer must be usable, whatever sizes have been there before.
 */
#include "fuzz/harness/budget_scenes.h"
#include "fuzz/harness/run.h"

typedef enum Scene { SAME_CONTEXT, SURVIVORS, SIBLING, ARRAY, SCENES } Scene;

static void create_budget(const Operation *op, size_t budget, bool is_buffer) {
    arg.size = budget;
    if (is_buffer)
        STEP(options = (MemoryContextOptions){.buffer = source_lend_buffer(arg.size, 0),
                                              .buffer_size = arg.size});
    else if (op->flags % 4 == 1)
        STEP(options = (MemoryContextOptions){.source = &plain_source});
    else
        STEP(options = (MemoryContextOptions){.source = NULL});
    STEP(options.init_block_size = 1024);
    STEP(contexts[SPARE_CONTEXT] = MemoryContextCreateExtended(NULL, "budget", &options));
    if (!is_buffer)
        STEP(MemoryContextSetLimit(contexts[SPARE_CONTEXT], arg.size));
}

static void create_filler(MemoryContextKind kind, size_t size) {
    arg.choice = (int)kind;
    arg.size = kind == MCXT_KIND_SLAB ? size : 0;
    STEP(contexts[SPARE_CHILD] = MemoryContextCreateExtended(
             contexts[SPARE_CONTEXT], "filler",
             &(MemoryContextOptions){.kind = arg.choice, .chunk_size = arg.size}));
}

static void open_filling(size_t alignment) {
    arg.alignment = alignment;
    STEP(crowd_open(SPARE_CROWD, contexts[SPARE_CHILD], arg.alignment, 0, true, true));
}

static void fill_up(size_t size, size_t budget, size_t percent) {
    arg.size = size;
    EXPECT(crowd_grow(SPARE_CROWD, CROWD_SIZE, arg.size, 0) == NULL);
    /* A debug variant has larger block headers, and another bitmap. */
    arg.size = budget / 100 * (debug_variant() ? percent - 10 : percent);
    EXPECT(crowds[SPARE_CROWD].space >= arg.size);
    EXPECT(crowd_is_intact(SPARE_CROWD));
}

static void fill_twice(const Operation *op, Scene scene, size_t budget) {
    MemoryContextKind kind = scene == SURVIVORS ? MCXT_KIND_ALLOCSET : op->subject % 3;
    /* A Slab's block, of 8 KB, loses up to a chunk at its end. */
    size_t spread = kind == MCXT_KIND_SLAB ? 128 : budget / 512;
    size_t first = 48 + op->size % spread;
    size_t second =
        kind == MCXT_KIND_SLAB && scene != SIBLING ? first : 48 + op->extra * spread / 256;
    size_t alignment = op->flags / 4 % 4 == 3 ? 16 : 8;
    create_filler(kind, first);
    open_filling(alignment);
    fill_up(first, budget, 90);
    arg.count = scene == SURVIVORS ? 500 : 0;
    arg.choice = op->subject / 4 % 3;
    STEP(crowd_thin(SPARE_CROWD, arg.count, arg.choice));
    if (scene == SIBLING) {
        create_filler(kind, second);
        open_filling(alignment);
    }
    /* Survivors keep blocks that were sized for smaller chunks, and split each in two. */
    fill_up(second, budget, scene == SURVIVORS ? 80 : 90);
}

static void grow_array(const Operation *op, size_t budget) {
    arg.offset = 512 + (int)(op->size % 4096);
    STEP(chunks[SPARE_CHUNK] = MemoryContextAlloc(contexts[SPARE_CONTEXT], crept_size = 8));
    STEP(fill(chunks[SPARE_CHUNK], crept_size, 0));
    EXPECT(crowd_creep(SPARE_CHUNK, 0, arg.offset, SIZE_MAX) == NULL);
    arg.size = budget / 100 * 85;
    EXPECT(crept_size >= arg.size);
}

void op_fill_budget(Operation *op) {
    Scene scene = (Scene)(op->form % SCENES);
    /* It costs as much as many runs. In a debug variant, a chunk that grows must often move. */
    if (op->flags < 240 || (scene == ARRAY && debug_variant()))
        return;
    size_t budget = (size_t)(256 << 10) << op->form / SCENES % 2;
    create_budget(op, budget, scene == ARRAY || op->flags % 4 == 2);
    if (scene == ARRAY)
        grow_array(op, budget);
    else
        fill_twice(op, scene, budget);
    STEP(MemoryContextCheck(contexts[SPARE_CONTEXT]));
    STEP(MemoryContextDelete(contexts[SPARE_CONTEXT]));
    run.work += 1 << 20;
}

void op_spill(Operation *op) {
    arg.choice = op->subject % (MCXT_KIND_CONCURRENT + 1);
    arg.flags = op->form % NEEDS;
    arg.code = op->flags % REMEDIES;
    arg.size = 100 + op->size % 900;
    arg.count = op->extra % 3;
    STEP(budget_scene_spill(arg.choice, arg.flags, arg.code, arg.size, arg.count));
    run.work += 1 << 18;
}

void op_baseline(Operation *op) {
    arg.choice = op->subject % (MCXT_KIND_CONCURRENT + 1);
    arg.count = op->form % 32;
    arg.value = op->flags % 5;
    arg.other = op->extra % 3;
    arg.size = 1 + op->size % 500;
    STEP(budget_scene_baseline(arg.choice, arg.count, arg.value, arg.other, arg.size));
    run.work += 1 << 16;
}
