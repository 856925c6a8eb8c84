#include "base/os.h"

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "base/spares.h"

#if defined(__APPLE__)
#include <TargetConditionals.h>
#include <libkern/OSCacheControl.h>
#include <pthread.h>
#endif

/* Most code fits in a page, and to map and touch a fresh one takes longer than to generate it. */
enum { SMALLEST_PAGE = 4096 };
static Spares spare_pages;

#if defined(__APPLE__) && TARGET_OS_OSX && defined(__aarch64__)

/* Such pages are writable or executable for each thread, never both. A hardened process gets them
 * only with the entitlement com.apple.security.cs.allow-jit. */
void *lw_os_map_code(const void *code, size_t bytes) {
    char *pages = bytes <= SMALLEST_PAGE ? lw_take_spare(&spare_pages) : NULL;
    pages = pages ? pages
                  : mmap(NULL, bytes, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_JIT, -1, 0);
    if (pages == MAP_FAILED) {
        return NULL;
    }
    pthread_jit_write_protect_np(false);
    memcpy(pages, code, bytes);
    pthread_jit_write_protect_np(true);
    sys_icache_invalidate(pages, bytes);
    return pages;
}

#elif defined(__APPLE__) && !TARGET_OS_OSX

/* Apple's other systems let mprotect succeed, and then kill a process that runs unsigned code. */
void *lw_os_map_code(const void *code, size_t bytes) {
    (void)code, (void)bytes;
    return NULL;
}

#else

#if defined(__APPLE__)
enum { CODE_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_JIT };
#else
enum { CODE_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS };
#endif

void *lw_os_map_code(const void *code, size_t bytes) {
    char *pages = bytes <= SMALLEST_PAGE ? lw_take_spare(&spare_pages) : NULL;
    if (pages && mprotect(pages, bytes, PROT_READ | PROT_WRITE) != 0) {
        munmap(pages, bytes);
        return NULL;
    }
    pages = pages ? pages : mmap(NULL, bytes, PROT_READ | PROT_WRITE, CODE_FLAGS, -1, 0);
    if (pages == MAP_FAILED) {
        return NULL;
    }
    memcpy(pages, code, bytes);
    __builtin___clear_cache(pages, pages + bytes);
    if (mprotect(pages, bytes, PROT_READ | PROT_EXEC) != 0) {
        munmap(pages, bytes);
        return NULL;
    }
    return pages;
}

#endif

void lw_os_unmap_code(void *code, size_t bytes) {
    if (bytes > SMALLEST_PAGE || !lw_leave_spare(&spare_pages, code)) {
        munmap(code, bytes);
    }
}

void lw_os_prepare_to_fill(void *memory, size_t bytes) {
#if defined(__linux__)
    const size_t huge_page = (size_t)2 << 20;
    if (bytes < 2 * huge_page) {
        return;
    }
    size_t head = (0 - (uintptr_t)memory) % huge_page;
    char *start = (char *)memory + head;
    unsigned char residence = 0;
    if (mincore(start, 1, &residence) == 0 && !(residence & 1)) {
        madvise(start, (bytes - head) / huge_page * huge_page, MADV_HUGEPAGE);
    }
#else
    (void)memory, (void)bytes;
#endif
}

void *lw_os_open_library(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

OsFunction *lw_os_find_function(void *library, const char *name) {
    /* ISO C has no cast from an object pointer to a function pointer. */
    void *address = dlsym(library, name);
    OsFunction *function;
    memcpy(&function, &address, sizeof function);
    return function;
}
