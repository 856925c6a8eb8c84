#include "pages.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

static int access_to(const Pages *pages) {
    return PROT_READ | (pages->is_writable ? PROT_WRITE : 0);
}

bool map_file(Pages *pages, FILE *file) {
    void *start = mmap(NULL, pages->size, access_to(pages), MAP_SHARED, fileno(file), 0);
    pages->start = start == MAP_FAILED ? NULL : start;
    return pages->start != NULL;
}

void unmap_file(const Pages *pages) {
    munmap(pages->start, pages->size);
}

bool close_pages(const Pages *pages) {
    return mprotect(pages->start, pages->size, PROT_NONE) == 0 &&
           madvise(pages->start, pages->size, MADV_DONTNEED) == 0;
}

bool open_pages(const Pages *pages, size_t offset, size_t count) {
    return mprotect(pages->start + offset, count, access_to(pages)) == 0;
}

static FaultHandler *fault_handler;

static void handle_signal(int number, siginfo_t *fault, void *context) {
    (void)context;
    int saved = errno;
#if defined(__APPLE__)
    bool is_lost = false; /* SIGBUS is also for closed pages there. */
#else
    bool is_lost = number == SIGBUS;
#endif
    if (!fault_handler(fault->si_addr, is_lost)) {
        signal(number, SIG_DFL);
    }
    errno = saved;
}

void catch_faults(FaultHandler *handler) {
    fault_handler = handler;
    const struct sigaction action = {.sa_sigaction = handle_signal, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
}
