#include "posix.h"

#ifdef _WIN32
#include <windows.h>

#include <psapi.h>

long sysconf(int name) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return name == _SC_PAGESIZE ? (long)system.dwPageSize : -1;
}

static DWORD access_for(int protection) {
    return protection == PROT_NONE ? PAGE_NOACCESS : PAGE_READWRITE;
}

void *mmap(void *address, size_t size, int protection, int flags, int file, long offset) {
    if (flags != (MAP_PRIVATE | MAP_ANONYMOUS) || file != -1 || offset != 0)
        return MAP_FAILED;
    void *start = VirtualAlloc(address, size, MEM_RESERVE | MEM_COMMIT, access_for(protection));
    return start != NULL ? start : MAP_FAILED;
}

int mprotect(void *start, size_t size, int protection) {
    DWORD old;
    return VirtualProtect(start, size, access_for(protection), &old) ? 0 : -1;
}

int munmap(void *start, size_t size) {
    (void)size;
    return VirtualFree(start, 0, MEM_RELEASE) ? 0 : -1;
}

int mincore(void *start, size_t size, unsigned char *states) {
    for (size_t at = 0; at < size; at += (size_t)sysconf(_SC_PAGESIZE)) {
        PSAPI_WORKING_SET_EX_INFORMATION page = {.VirtualAddress = (char *)start + at};
        if (!K32QueryWorkingSetEx(GetCurrentProcess(), &page, sizeof page))
            return -1;
        *states++ = page.VirtualAttributes.Valid;
    }
    return 0;
}
#endif
