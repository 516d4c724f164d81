/*
 * Noticing a C++ exception, or a thread's cancellation, as it passes one of the library's frames.
 *
 * -fexceptions would do that too, but programs compile the library with flags of their own, and it
 * would then need libgcc_s. So a function names its own personality routine, which the unwinder
 * calls for that frame, as the Itanium C++ ABI lays down. Where that is not possible the macros do
 * nothing, and an exception is as unseen as a longjmp.
 */
#ifndef MCXT_OS_UNWIND_H
#define MCXT_OS_UNWIND_H

#include "mcxt/base/compiler.h"

/** How many bytes at the end of a jmp_buf setjmp never writes: in glibc, half of a signal mask. */
#ifdef __GLIBC__
#define MCXT_JUMP_SPARE_SIZE 64
#else
#define MCXT_JUMP_SPARE_SIZE 0
#endif

typedef int mcxt_personality(int version, int actions, uint64_t language, void *exception,
                             void *frame);

/** Defines a routine that calls a function as the frame is left. Declare it with the type above. */
#define MCXT_DEFINE_PERSONALITY(name, on_leaving)                                                  \
    MCXT_HIDDEN __attribute__((used)) int name(int version, int actions, uint64_t language,        \
                                               void *exception, void *frame) {                     \
        enum { CLEANUP_PHASE = 2, CONTINUE_UNWINDING = 8 };                                        \
        (void)version, (void)language, (void)exception, (void)frame;                               \
        if (actions & CLEANUP_PHASE)                                                               \
            (on_leaving)();                                                                        \
        return CONTINUE_UNWINDING;                                                                 \
    }

#if defined(__ELF__) && defined(__GCC_HAVE_DWARF2_CFI_ASM) && !defined(__arm__)
/* 0x1b: the routine's address is stored in 32 bits, relative to where it is stored. */
#define MCXT_PERSONALITY_DIRECTIVE(name) ".cfi_personality 0x1b, " #name
#else
#define MCXT_PERSONALITY_DIRECTIVE(name) ""
#endif

/**
 * Calls through a function pointer, under a routine. It must be the whole body of a function that
 * is never inlined. The assembly also keeps the callee from being inlined, or jumped to.
 */
#define MCXT_CALL_WITH_PERSONALITY(name, function, ...)                                            \
    do {                                                                                           \
        __asm__ volatile(MCXT_PERSONALITY_DIRECTIVE(name) : "+r"(function));                       \
        (function)(__VA_ARGS__);                                                                   \
        __asm__ volatile("");                                                                      \
    } while (0)

#endif
