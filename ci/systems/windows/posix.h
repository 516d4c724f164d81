/*
 * The few POSIX calls that portable tests make and MinGW lacks. Every test file starts with this.
 */
#ifndef MCXT_SYSTEMS_WINDOWS_POSIX_H
#define MCXT_SYSTEMS_WINDOWS_POSIX_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { _SC_PAGESIZE };
long sysconf(int name);

enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 1, MAP_ANONYMOUS = 2 };
#define MAP_FAILED ((void *)-1)

/** Only anonymous memory, which is either inaccessible or writable, and is unmapped whole. */
void *mmap(void *address, size_t size, int protection, int flags, int file, long offset);
int mprotect(void *start, size_t size, int protection);
int munmap(void *start, size_t size);

/** Whether each page is in the working set. */
int mincore(void *start, size_t size, unsigned char *states);

#ifdef __cplusplus
}
#endif

#endif
