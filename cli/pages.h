/* What the command asks of the operating system's virtual memory. */
#ifndef LW_CLI_PAGES_H
#define LW_CLI_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* A file, mapped from its start. */
typedef struct Pages {
    char *start;
    size_t size;
    bool is_writable;
} Pages;

/* Sets `start`. A failure leaves its reason in errno. */
bool map_file(Pages *pages, FILE *file);
void unmap_file(const Pages *pages);

/* Closed pages take no memory, and touching one is a fault. Nothing written to them is lost. */
bool close_pages(const Pages *pages);
bool open_pages(const Pages *pages, size_t offset, size_t count);

/* It runs on the thread that faulted, as a signal handler does. `is_lost` says that the file could
 * not give the page. It gives whether to try again; otherwise the fault ends the process. */
typedef bool FaultHandler(const char *address, bool is_lost);
void catch_faults(FaultHandler *handler);

#endif
