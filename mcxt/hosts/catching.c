/* Calls that return failure, for a program whose frames a longjmp must not cross. */
#include "mcxt/errors/errors.h"
#include "mcxt/os/unwind.h"

typedef uintptr_t any_word;

/*
 * C leaves a call through another type undefined. Every supported ABI passes an integer or a
 * pointer in one register or stack slot, whatever its type, and a foreign caller relies on just
 * that.
 */
static MCXT_CALLS_ANY_TYPE any_word call_with_words(mcxt_any_function function, size_t count,
                                                    const any_word *words) {
#define W any_word
    switch (count) {
    case 0:
        return ((W(*)(void))function)();
    case 1:
        return ((W(*)(W))function)(words[0]);
    case 2:
        return ((W(*)(W, W))function)(words[0], words[1]);
    case 3:
        return ((W(*)(W, W, W))function)(words[0], words[1], words[2]);
    case 4:
        return ((W(*)(W, W, W, W))function)(words[0], words[1], words[2], words[3]);
    case 5:
        return ((W(*)(W, W, W, W, W))function)(words[0], words[1], words[2], words[3], words[4]);
    case 6:
        return ((W(*)(W, W, W, W, W, W))function)(words[0], words[1], words[2], words[3], words[4],
                                                  words[5]);
    default:
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT,
                   "mcxt_try_call called with %zu arguments: it takes at most 6", count);
    }
}

static void call_and_store(mcxt_any_function function, size_t count, const any_word *words,
                           volatile any_word *value) {
    if (function == NULL || (count != 0 && words == NULL))
        mcxt_raise(MCXT_ERROR_INVALID_ARGUMENT, "mcxt_try_call called with %s",
                   function == NULL ? "a NULL function" : "NULL arguments");
    *value = call_with_words(function, count, words);
}

mcxt_personality mcxt_try_call_personality;
MCXT_DEFINE_PERSONALITY(mcxt_try_call_personality, mcxt_try_leave_innermost)

static MCXT_NOINLINE void call_ending_try_on_throw(mcxt_any_function function, size_t count,
                                                   const any_word *words,
                                                   volatile any_word *value) {
    __typeof__(call_and_store) *call = call_and_store;
    MCXT_CALL_WITH_PERSONALITY(mcxt_try_call_personality, call, function, count, words, value);
}

bool mcxt_try_call(mcxt_any_function function, size_t count, const uintptr_t *arguments,
                   uintptr_t *result) {
    volatile bool returned = false;
    volatile any_word value = 0;
    PG_TRY();
    call_ending_try_on_throw(function, count, arguments, &value);
    returned = true;
    PG_CATCH();
    PG_END_TRY();
    if (result != NULL)
        *result = value;
    return returned;
}

bool MemoryContextTrySetParent(MemoryContext context, MemoryContext parent) {
    volatile bool moved = false;
    PG_TRY();
    MemoryContextSetParent(context, parent);
    moved = true;
    PG_CATCH();
    PG_END_TRY();
    return moved;
}
