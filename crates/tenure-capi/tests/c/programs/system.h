/* What the test programs need of the system, on POSIX and on Windows. Include it first. */

#define _DEFAULT_SOURCE

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <windows.h>

#define SCRATCH ""

static inline size_t page_size(void) { return 4096; }
static inline void *map_pages(size_t bytes) { return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }
static inline bool allow_access(void *pages, size_t bytes, bool is_allowed) {
    return VirtualProtect(pages, bytes, is_allowed ? PAGE_READWRITE : PAGE_NOACCESS, &(DWORD){0});
}
static inline bool make_directory(char *pattern) { return _mktemp(pattern) && !mkdir(pattern); }
#else
#include <sys/mman.h>

/* Where a directory may be made. */
#define SCRATCH "/tmp/"

static inline size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }
static inline void *map_pages(size_t bytes) { return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0); }
static inline bool allow_access(void *pages, size_t bytes, bool is_allowed) {
    return !mprotect(pages, bytes, is_allowed ? PROT_READ | PROT_WRITE : PROT_NONE);
}
static inline bool make_directory(char *pattern) { return mkdtemp(pattern); }
#endif
