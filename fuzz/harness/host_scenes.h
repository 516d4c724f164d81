/*
 * More of the stage: what a host program does around the library. Each scene checks itself, and
 * leaves nothing behind.
 */
#ifndef FUZZ_HOST_SCENES_H
#define FUZZ_HOST_SCENES_H

#include "fuzz/harness/reports.h"

/* What an error may have to pass on its way out. The first four catch it. */
typedef enum Layer {
    IN_TRY,
    IN_TRY_CALL,
    UNDER_HOOK,
    UNDER_SYSTEM, /* a handler of an error system like PostgreSQL's */
    IN_RESET_CALLBACK,
    IN_LIMIT_CALLBACK,
    AFTER_FIBER,
    IN_OTHER_CONTEXT,
    LAYER_KINDS
} Layer;

enum { MOST_LAYERS = 8 };

/*
 * Raises an error inside layers, which are the octal digits of `layers` from the lowest. One that
 * catches it raises it again if its bit in `rethrowing` is set. If `jumps`, the innermost hook or
 * system is reached by a bare longjmp instead.
 */
void host_scene_nest(size_t layers, size_t count, size_t rethrowing, bool jumps);

/* Calls functions of every arity through mcxt_try_call, and moves a context that may not fit. */
void host_scene_try_call(size_t count, size_t size);

/* Releases a new thread's contexts early. */
void host_scene_release(int how);

/* Registers many reset callbacks, and unregisters every nth. The system may refuse their index. */
void host_scene_callbacks(size_t count, size_t nth, size_t refused_call);

/* Makes one of the mistakes that end the program, and checks what it is told. */
void host_scene_mistake(int which, size_t count);

enum { HOST_MISTAKES = 7 };

#endif
