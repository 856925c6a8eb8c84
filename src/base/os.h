/* What differs between operating systems. One file for each system implements it. */
#ifndef LW_BASE_OS_H
#define LW_BASE_OS_H

#include <stdbool.h>
#include <stddef.h>

#if defined(_WIN32)
#define LW_BY_SYSTEM(others, apple, windows) windows
#elif defined(__APPLE__)
#define LW_BY_SYSTEM(others, apple, windows) apple
#else
#define LW_BY_SYSTEM(others, apple, windows) others
#endif

/* Copies machine code to pages of its own, aligned to at least 4096 bytes, and only then makes them
 * executable. NULL if the process may not, or is out of memory. */
void *lw_os_map_code(const void *code, size_t bytes);
void lw_os_unmap_code(void *code, size_t bytes);

/* For memory that is about to be written throughout. If it is large and has not been touched yet,
 * this asks for huge pages, whose first touch costs several times less. */
void lw_os_prepare_to_fill(void *memory, size_t bytes);

/* NULL if it is not found. A library stays loaded. */
void *lw_os_open_library(const char *name);
typedef void OsFunction(void);
OsFunction *lw_os_find_function(void *library, const char *name);

#endif
