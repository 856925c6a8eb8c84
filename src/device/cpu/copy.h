/* Copies between strided layouts. */
#ifndef LW_DEVICE_CPU_COPY_H
#define LW_DEVICE_CPU_COPY_H

#include <stdint.h>

/* Elements of any alignment; the strides are in bytes. */
typedef struct Grid {
    char *data;
    int64_t row_stride, column_stride;
} Grid;

/* The grids do not overlap, and `size` is a dtype's. No byte between elements is written. */
void lw_copy_grid(const Grid *to, const Grid *from, int64_t rows, int64_t columns, int64_t size);

/* Evenly spaced integers. */
typedef struct Counting {
    int64_t first, row_step, column_step;
} Counting;

/* Writes them as integers of 4 or 8 bytes. */
void lw_count_into_grid(const Grid *to, Counting from, int64_t rows, int64_t columns, int64_t size);

/* memcpy, but past the cache where the processor allows. */
void lw_copy_streamed(char *to, const char *from, int64_t bytes);

/* Asks for these bytes to be brought into the second-level cache, which leaves the first to the
 * work in hand. It reads none, so any address will do. */
void lw_prefetch(const char *start, int64_t offset, int64_t bytes);

#endif
