/* Mapped files, of which only a bounded part is in memory at a time.
 *
 * Their pages start closed. A fault opens those around it, and once too many are open, all are
 * closed again. So the bound holds in whatever order the library's threads go through them. */
#ifndef LW_CLI_WINDOW_H
#define LW_CLI_WINDOW_H

#include "stored.h"

enum { WINDOW_BYTES = 128 << 20 };

/* Comes before the first mapping. Without the bound, pages are open as in any mapped file. */
void start_window(bool is_bounded);

/* Gives the first element of an array that lies in a file, or NULL. No other thread may be using
 * any mapping during these two. */
char *map_stored(const Stored *array, bool is_writable);
/* False if the data is no mapping's. */
bool unmap_stored(const void *data);

/* How much of the mapped bytes lies before the furthest that has been touched, from 0 to 1. */
double window_progress(void);

#endif
