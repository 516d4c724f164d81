#include "mcxt/base/readable.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef MCXT_VALGRIND
#include <valgrind/valgrind.h>
#else
#define VALGRIND_DISABLE_ERROR_REPORTING (void)0
#define VALGRIND_ENABLE_ERROR_REPORTING (void)0
#endif

/* FUTEX_CMP_REQUEUE_PRIVATE, whose header musl does not ship. */
#define COMPARE_AND_REQUEUE (4 | 128)

bool mcxt_word_is_readable(const void *address) {
#ifdef SYS_futex
    /* Waking and moving no thread only reads the word, and every sandbox allows a futex call. */
    int saved_errno = errno;
    uint32_t unused = 0;
    VALGRIND_DISABLE_ERROR_REPORTING;
    long result = syscall(SYS_futex, address, (long)COMPARE_AND_REQUEUE, 0L, 0L, &unused, 0L);
    VALGRIND_ENABLE_ERROR_REPORTING;
    bool readable = result >= 0 || errno != EFAULT;
    errno = saved_errno;
    return readable;
#else
    (void)address;
    return true;
#endif
}
