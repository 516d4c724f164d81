#include "mcxt/os/pages.h"

#include "mcxt/base/probe.h"
#include "mcxt/os/mappings.h"

#if !MCXT_OS_WINDOWS
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define SMALLEST_PAGE 4096

static void restore_errno(const int *saved) { errno = *saved; }

/* Programs count on freeing, at least, to leave errno alone. */
#define KEEP_ERRNO const int saved_errno __attribute__((cleanup(restore_errno), unused)) = errno

size_t mcxt_os_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

void *mcxt_os_map_lasting(size_t size) {
    KEEP_ERRNO;
    if (MCXT_REFUSED(MCXT_CALL_MAP, size))
        return NULL;
    void *start =
        MCXT_PROBED(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start != MAP_FAILED ? start : NULL;
}

bool mcxt_os_unmap_lasting(void *start, size_t size) {
    KEEP_ERRNO;
    return !MCXT_REFUSED(MCXT_CALL_UNMAP, size) && MCXT_PROBED(munmap, start, size) == 0;
}

bool mcxt_os_discard(void *start, size_t size) {
    KEEP_ERRNO;
    if (MCXT_REFUSED(MCXT_CALL_DISCARD, size))
        return false;
    if (MCXT_OS_LINUX_CALLS)
        return madvise(start, size, MADV_DONTNEED) == 0;
    /* Elsewhere no advice promises zeros. New pages replace the old ones in one step. */
    return mmap(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) != MAP_FAILED;
}

size_t mcxt_os_resident_bytes(void *start, size_t size) {
    KEEP_ERRNO;
    unsigned char pages[MCXT_HUGE_PAGE / SMALLEST_PAGE] = {0};
    /* Systems differ on the sign of its characters. */
    if (mincore(start, size, (void *)pages) != 0)
        return 0;
    size_t count = 0;
    for (size_t at = 0; at < sizeof pages; at++)
        count += pages[at] & 1;
    return count * mcxt_os_page_size();
}
#endif

#if MCXT_OS_LINUX_CALLS
void *mcxt_os_remap(void *start, size_t old_size, size_t size) {
    KEEP_ERRNO;
    if (MCXT_REFUSED(MCXT_CALL_REMAP, size))
        return NULL;
    mcxt_mappings_remove(start, old_size);
    void *moved = MCXT_PROBED(mremap, start, old_size, size, MREMAP_MAYMOVE);
    if (moved != MAP_FAILED)
        mcxt_mappings_add(moved, size);
    else
        mcxt_mappings_add(start, old_size);
    return moved != MAP_FAILED ? moved : NULL;
}

void mcxt_os_prefer_huge_pages(void *start, size_t size, bool huge) {
    KEEP_ERRNO;
    (void)madvise(start, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}
#else
/* Other systems can't move pages, and choose the size of pages by themselves. */

void *mcxt_os_remap(void *start, size_t old_size, size_t size) {
    return (void)start, (void)old_size, (void)size, NULL;
}

void mcxt_os_prefer_huge_pages(void *start, size_t size, bool huge) {
    (void)start, (void)size, (void)huge;
}
#endif
