/*
 * A program of cases that may end in a report. Each argument is "NAME WORD...", and runs in a
 * process of its own; cases.py reads the output. Forking is far cheaper than starting a tool.
 */
#ifndef MCXT_TEST_DEBUG_CASES_H
#define MCXT_TEST_DEBUG_CASES_H

#include <mcxt/mcxt.h>

/** Keeps a function in the stacks that tests read. */
#define NAMED_FRAME __attribute__((noinline))

void register_case(const char *name, void (*body)(void));

/** Defines a case. It starts in the AllocSet "TopMemoryContext/outer", which is deleted after. */
#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void) { register_case(#name, name); } \
    NAMED_FRAME static void name(void)

/** Whether the case's argument has this word. */
bool has_word(const char *word);

/** The last word of the argument, as a number. */
size_t case_number(void);

/** An AllocSet named "victim", under the current context. */
MemoryContext create_victim(void);

/** Prints the address that a report must name, and returns it. */
char *announce(void *address);

/** Accesses that the compiler can't remove. A read decides a branch, as MSan requires. */
void write_byte(char *address);
void read_byte(const char *address);

/** Prints "survived" and exits at once, so that no later check can make the report. */
MCXT_NORETURN void stop_here(void);

/** palloc, compiled as in a program that has no variant's define. */
void *alloc_by_inline_path(MemoryContext context, size_t size);

#endif
