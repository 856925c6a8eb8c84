/* How the CPU goes through a loop: tile by tile.
 *
 * The innermost axes of the loop make up a row, the next one counts the rows of a plane, and the
 * rest count planes. A plane is cut into bands of rows, and a band into tiles. Elements are
 * numbered in that order, and any range of them can be run. An operand that is neither dense nor
 * uniform is either strided, which the kernel deals with, or staged: its tile is copied through a
 * buffer. */
#ifndef LW_RUNTIME_SWEEP_H
#define LW_RUNTIME_SWEEP_H

#include "runtime/loop.h"
#include "runtime/pool.h"
#include "runtime/scratch.h"

typedef struct Sweep {
    Loop loop;
    int row_axis;
    int64_t rows, columns; /* of a plane */
    int64_t tile_rows, tile_columns;
    bool is_flat;       /* rows are short, so the kernel takes a whole tile as one run */
    OperandSet uniform; /* by the kernel's numbers */
    OperandSet strided; /* likewise */
    OperandSet staged;  /* by place in the loop */
    size_t buffer_bytes;

    CpuKernel *kernel; /* NULL copies the loop's first operand to its second */
    CpuStores stores;
    size_t scratch_size; /* for each thread */
    int64_t nanoseconds; /* a guess, for one thread */
    int threads;
    int64_t chunk; /* a thread takes a multiple of this many elements at a time */
} Sweep;

/* Between the rows of a buffer. Unless they must join up, an odd number of cache lines keeps a
 * column's elements from all competing for one set of the cache. */
static inline int64_t lw_buffer_pitch(const Sweep *sweep, int64_t columns, int64_t size) {
    size_t bytes = (size_t)(columns * size);
    return (int64_t)(sweep->is_flat ? bytes : lw_round_to_lines(bytes) | CPU_SCRATCH_ALIGNMENT);
}

static inline size_t lw_buffer_size(const Sweep *sweep, int64_t size) {
    int64_t pitch = lw_buffer_pitch(sweep, sweep->tile_columns, size);
    return lw_round_to_lines((size_t)(sweep->tile_rows * pitch));
}

/* Chooses the tiles for a simplified loop. That decides which operands are uniform or strided. */
void lw_tile_sweep(Sweep *sweep, const Loop *loop, bool has_kernel);
/* Completes the sweep with a kernel for those operands, and its lw_cpu_cost. */
void lw_set_sweep_kernel(Sweep *sweep, CpuKernel *kernel, double cost);

/* For outputs that are written in runs of this many elements, by a call that touches `bytes`. */
CpuStores lw_stores_for(int64_t run, double bytes);
/* How many threads may share work that would take one this long. */
int lw_threads_for(int64_t nanoseconds);
/* The most elements that are never worth a second thread, if each moves this many bytes. */
int64_t lw_serial_length(double cost, int64_t bytes);
/* How long one thread takes over so many of them. */
int64_t lw_guess_nanoseconds(double cost, int64_t bytes, int64_t length);

/* `scratch` is aligned, with scratch_size bytes for each thread. */
void lw_run_sweep(const Sweep *sweep, char *scratch);
void lw_run_sweep_range(const Sweep *sweep, int64_t begin, int64_t end, char *scratch);

#endif
