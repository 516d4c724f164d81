/*
 * What the debug variants tell a tool. Under a real one, these ask it what it thinks of a chunk. In
 * the checking variant, they count the calls that the probes report. Otherwise they do nothing.
 */
#ifndef FUZZ_TOOLS_H
#define FUZZ_TOOLS_H

#include <stdbool.h>
#include <stddef.h>

void tools_restart(void);

/* Starts counting the calls of one request, free or reset. */
void tools_mark(void);

/* Each of these checks what has happened since the mark. */
void tools_check_allocation(const char *chunk, size_t size, bool is_zeroed);
/* If the chunk is held back, its memory is still the library's. */
void tools_check_free(const char *chunk, bool is_held_back);
void tools_check_resize(const char *chunk, size_t size, size_t old_size, bool has_moved);
void tools_check_reset(void);

/* Once every context and block is gone, all that was begun has been ended. */
void tools_check_balance(void);

#endif
