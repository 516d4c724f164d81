/*
 * The operations that act as a host program does. Each plays a scene that the model does not see.
 */
#include "fuzz/harness/host_scenes.h"
#include "fuzz/harness/run.h"

void op_nest_handlers(Operation *op) {
    arg.value = (size_t)op->subject << 16 | (size_t)op->form << 8 | op->flags;
    arg.count = op->extra % MOST_LAYERS;
    arg.size = op->size % 128;
    arg.choice = op->extra / MOST_LAYERS % 4 == 3;
    STEP(host_scene_nest(arg.value, arg.count, arg.size, arg.choice));
    run.work += 1 << 15;
}

void op_host(Operation *op) {
    arg.size = op->size % 4096;
    arg.count = op->extra % 8;
    arg.choice = op->subject % HOST_MISTAKES;
    if (op->form % 4 == 0) {
        STEP(host_scene_try_call(arg.count, arg.size));
    } else if (op->form % 4 == 1) {
        STEP(host_scene_release(arg.choice));
    } else if (op->form % 4 == 2) {
        arg.count = 1 + op->extra;
        arg.value = op->flags % 4;
        STEP(host_scene_callbacks(arg.size, arg.count, arg.value));
    } else if (!has_tool()) {
        STEP(host_scene_mistake(arg.choice, arg.size));
    }
    run.work += 1 << 17;
}
