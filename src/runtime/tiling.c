/* Chooses a sweep's tiles, stores and threads. */
#include <stdatomic.h>

#include "base/os_machine.h"
#include "runtime/sweep.h"

enum {
    /* Rows are joined into long runs when staging them costs less than a kernel call for each. */
    SHORT_ROW = 32,        /* that is so below this length, */
    CHEAP_ROW = 256,       /* and up to this one */
    CHEAP_ROW_BYTES = 256, /* if less than this must be staged anew for each row */
    SMALL_PLANE = 64,      /* up to this, a whole plane serves as a row */

    /* All of a tile's buffers. They stay in the first-level cache, unless the arrays are so large
     * that long runs matter more. */
    STAGING_BYTES = 8 << 10,
    LARGE_STAGING_BYTES = 32 << 10,
    SMALLEST_TILE = 256,
    WHOLE_VECTORS = 32, /* a multiple of this leaves the kernel no tail, which is slower */

    /* Memory is quick only in long runs, so these tiles fill much of the second-level cache. */
    TRANSPOSED_STAGING_BYTES = 256 << 10,
    /* Read at a stretch from an operand that runs down the tile. */
    LINES_FROM_MEMORY = 4,
    LINES_FROM_CACHE = 2,

    TRANSPOSED_LINE_BYTES = 24 << 10, /* most of the first-level cache */
    CACHE_LINE = 64,

    STREAMED_RUN = 1024 /* a shorter run of streamed stores does not repay its head and its fence */
};

/* Rates for data that is in the cache: guessing low only delays the second thread. */
static const double nanoseconds_per_byte = 0.0125;
static const double nanoseconds_to_move = 0.15; /* an element that is strided or staged */

enum {
    NANOSECONDS_PER_THREAD = 10000, /* twice the share from which one that is awake helps */
    NANOSECONDS_PER_CHUNK = 4000    /* an eighth of this is slower, and so is four times as much */
};

static bool is_scattered(const Loop *loop, const LoopOperand *operand, int first_axis) {
    return !lw_is_dense_from(loop, operand, first_axis) &&
           !lw_is_uniform_from(loop, operand, first_axis);
}

static bool has_short_rows(const Loop *loop) {
    int row_axis = loop->rank - 2;
    int64_t rows = loop->shape[row_axis];
    int64_t columns = loop->shape[row_axis + 1];
    if (rows == 1 || columns > CHEAP_ROW) {
        return false;
    }
    int64_t bytes = 0;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        if (operand->strides[row_axis] != 0 && is_scattered(loop, operand, row_axis)) {
            bytes += columns * operand->size;
        }
    }
    return columns < SHORT_ROW || (rows >= SHORT_ROW && bytes < CHEAP_ROW_BYTES);
}

/* The axis along which its elements are closest. */
static int closest_axis(const Loop *loop, const LoopOperand *operand) {
    int closest = loop->rank - 1;
    for (int axis = closest - 1; axis >= 0; axis--) {
        int64_t stride = lw_magnitude(operand->strides[axis]);
        if (stride != 0 && stride < lw_magnitude(operand->strides[closest])) {
            closest = axis;
        }
    }
    return closest;
}

static int64_t cache_bytes(void) {
    static _Atomic int64_t known;
    if (atomic_load(&known) == 0) {
        atomic_store(&known, lw_os_cache_bytes());
    }
    return atomic_load(&known);
}

/* An element that has no close neighbour brings a whole line into the cache. */
static double bytes_touched(const Loop *loop) {
    double total = 0;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        int64_t gap = lw_magnitude(operand->strides[closest_axis(loop, operand)]);
        double bytes = (double)lw_max(operand->size, lw_min(gap, CACHE_LINE));
        for (int axis = 0; axis < loop->rank; axis++) {
            bytes *= operand->strides[axis] ? (double)loop->shape[axis] : 1;
        }
        total += bytes;
    }
    return total;
}

/* Streamed stores start to win when the arrays fill three quarters of the last-level cache. */
static bool outgrows_cache(double bytes) {
    /* Asking the system would slow a small first call, and no last-level cache is so small. */
    return bytes > (1 << 20) && bytes > 0.75 * (double)cache_bytes();
}

/* If a staged operand is transposed, makes its closest axis count the rows, and gives its size. */
static int64_t face_transposed_operand(Sweep *sweep) {
    Loop *loop = &sweep->loop;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        int axis = lw_set_has(sweep->staged, i) ? closest_axis(loop, operand) : loop->rank - 1;
        if (axis != loop->rank - 1) {
            lw_swap_axes(loop, axis, sweep->row_axis);
            sweep->rows = loop->shape[sweep->row_axis];
            return operand->size;
        }
    }
    return 0;
}

static void choose_rows(Sweep *sweep) {
    const Loop *loop = &sweep->loop;
    sweep->is_flat = has_short_rows(loop);
    sweep->row_axis = loop->rank - 2;
    sweep->columns = loop->shape[loop->rank - 1];
    while (sweep->is_flat && sweep->row_axis > 0 &&
           sweep->columns * loop->shape[sweep->row_axis] <= SMALL_PLANE) {
        sweep->columns *= loop->shape[sweep->row_axis--];
    }
    sweep->rows = loop->shape[sweep->row_axis];
}

/* Whether the cache lines that a transposed operand's row touches last until the next row. A power
 * of two in the stride leaves them fewer of the cache's sets. */
static bool keeps_its_lines(const Sweep *sweep, int64_t stride) {
    int64_t distance = lw_magnitude(stride);
    return sweep->columns <= TRANSPOSED_LINE_BYTES / lw_max(distance & -distance, CACHE_LINE);
}

/* A kernel moves strided elements one by one, which overlaps with its other work. Staging is
 * quicker where shuffles move many at once, or where a tile saves trips to memory. */
static bool is_better_strided(const Sweep *sweep, const LoopOperand *operand) {
    const Loop *loop = &sweep->loop;
    int64_t size = operand->size;
    int64_t stride = operand->strides[loop->rank - 1];
    if (sweep->is_flat || sweep->columns < SHORT_ROW) {
        return false;
    }
    int axis = closest_axis(loop, operand);
    if (axis != loop->rank - 1) {
        return size >= 8 && axis == sweep->row_axis && keeps_its_lines(sweep, stride);
    }
    return size >= 4 || operand->is_output || (stride != -size && stride != 2 * size);
}

static void classify_operands(Sweep *sweep, bool has_kernel) {
    const Loop *loop = &sweep->loop;
    int first_axis = sweep->is_flat ? sweep->row_axis : loop->rank - 1;
    size_t dense_count = 0;
    for (size_t i = 0; i < loop->operand_count; i++) {
        if (lw_is_uniform_from(loop, &loop->operands[i], first_axis)) {
            lw_set_add(&sweep->uniform, loop->operands[i].number);
        } else {
            dense_count++;
        }
    }
    size_t strided_count = 0;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        if (!is_scattered(loop, operand, first_axis)) {
            continue;
        }
        if (has_kernel && is_better_strided(sweep, operand) &&
            lw_cpu_takes_strides(strided_count + 1, dense_count - 1)) {
            lw_set_add(&sweep->strided, operand->number);
            strided_count++;
            dense_count--;
        } else {
            lw_set_add(&sweep->staged, i);
        }
    }
}

/* The bytes of buffer that one element needs. */
static int64_t staged_bytes_of(const Sweep *sweep) {
    int64_t bytes = 0;
    for (size_t i = 0; i < sweep->loop.operand_count; i++) {
        bytes += lw_set_has(sweep->staged, i) ? sweep->loop.operands[i].size : 0;
    }
    return bytes;
}

static int64_t in_whole_vectors(int64_t count) {
    return count > WHOLE_VECTORS ? count - count % WHOLE_VECTORS : count;
}

static int64_t elements_in(int64_t bytes, int64_t element_bytes) {
    return lw_max(in_whole_vectors(bytes / element_bytes), SMALLEST_TILE);
}

static void choose_tile(Sweep *sweep, int64_t staged_bytes) {
    int64_t transposed_size = sweep->is_flat ? 0 : face_transposed_operand(sweep);
    bool is_large = staged_bytes != 0 && outgrows_cache(bytes_touched(&sweep->loop));
    if (staged_bytes == 0) {
        sweep->tile_rows = sweep->rows;
        sweep->tile_columns = sweep->columns;
    } else if (transposed_size != 0) {
        int64_t lines = is_large ? LINES_FROM_MEMORY : LINES_FROM_CACHE;
        int64_t rows = lines * CACHE_LINE / transposed_size;
        sweep->tile_rows = lw_min(sweep->rows, rows);
        sweep->tile_columns =
            lw_min(sweep->columns, elements_in(TRANSPOSED_STAGING_BYTES / rows, staged_bytes));
    } else {
        int64_t length = elements_in(is_large ? LARGE_STAGING_BYTES : STAGING_BYTES, staged_bytes);
        sweep->tile_columns = lw_min(sweep->columns, length);
        sweep->tile_rows = lw_min(sweep->rows, in_whole_vectors(length / sweep->tile_columns));
    }
}

void lw_tile_sweep(Sweep *sweep, const Loop *loop, bool has_kernel) {
    *sweep = (Sweep){.loop = *loop};
    choose_rows(sweep);
    classify_operands(sweep, has_kernel);
    choose_tile(sweep, staged_bytes_of(sweep));
    for (size_t i = 0; i < loop->operand_count; i++) {
        if (lw_set_has(sweep->staged, i)) {
            sweep->buffer_bytes += lw_buffer_size(sweep, loop->operands[i].size);
        }
    }
}

/* An output that is also an input is in the cache already, and a staged one is read again. */
static bool can_stream(const Sweep *sweep, size_t output) {
    const LoopOperand *operands = sweep->loop.operands;
    for (size_t i = 0; i < output; i++) {
        if (operands[i].data == operands[output].data) {
            return false;
        }
    }
    return !lw_set_has(sweep->staged, output);
}

CpuStores lw_stores_for(int64_t run, double bytes) {
    return run >= STREAMED_RUN && outgrows_cache(bytes) ? STORES_STREAMED : STORES_CACHED;
}

static CpuStores choose_stores(const Sweep *sweep) {
    const Loop *loop = &sweep->loop;
    for (size_t i = 0; i < loop->operand_count; i++) {
        if (loop->operands[i].is_output && !can_stream(sweep, i)) {
            return STORES_CACHED;
        }
    }
    int64_t run = sweep->tile_columns * (sweep->is_flat ? sweep->tile_rows : 1);
    return lw_stores_for(run, bytes_touched(loop));
}

/* Arithmetic and memory traffic overlap, so the slower sets the pace. */
static double element_nanoseconds(double cost, int64_t bytes) {
    double traffic = (double)bytes * nanoseconds_per_byte;
    return cost > traffic ? cost : traffic;
}

static int64_t total_nanoseconds(double each, int64_t length) {
    double total = each * (double)length;
    return total < 0x1p63 ? (int64_t)total : INT64_MAX;
}

int64_t lw_guess_nanoseconds(double cost, int64_t bytes, int64_t length) {
    return total_nanoseconds(element_nanoseconds(cost, bytes), length);
}

static double sweep_element_nanoseconds(const Sweep *sweep, double cost) {
    const Loop *loop = &sweep->loop;
    int64_t bytes = 0;
    int moved_count = 0;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        if (!lw_set_has(sweep->uniform, operand->number)) {
            bytes += operand->size;
            bool is_staged = lw_set_has(sweep->staged, i) && operand->strides[sweep->row_axis] != 0;
            moved_count += is_staged || lw_set_has(sweep->strided, operand->number);
        }
    }
    return element_nanoseconds(cost, bytes) + moved_count * nanoseconds_to_move;
}

/* Threads share out whole tiles, unless there are too few. */
static int64_t chunk_step(const Sweep *sweep) {
    if (sweep->buffer_bytes == 0) {
        return WHOLE_VECTORS;
    }
    int64_t most = sweep->loop.length / sweep->threads / CHUNKS_PER_THREAD / sweep->tile_columns;
    int64_t rows = sweep->tile_rows;
    while (rows > lw_max(most, 1)) {
        rows /= 2;
    }
    return rows * sweep->tile_columns;
}

int lw_threads_for(int64_t nanoseconds) {
    int64_t worthwhile = nanoseconds / NANOSECONDS_PER_THREAD;
    return worthwhile < 2 ? 1 : (int)lw_min(worthwhile, lw_threads());
}

static void choose_threads(Sweep *sweep, double cost) {
    double each = sweep_element_nanoseconds(sweep, cost);
    sweep->nanoseconds = total_nanoseconds(each, sweep->loop.length);
    sweep->threads = lw_threads_for(sweep->nanoseconds);
    if (sweep->nanoseconds >= NANOSECONDS_PER_CHUNK) {
        int64_t step = chunk_step(sweep);
        sweep->chunk = ((int64_t)(NANOSECONDS_PER_CHUNK / each) / step + 1) * step;
    }
}

void lw_set_sweep_kernel(Sweep *sweep, CpuKernel *kernel, double cost) {
    sweep->kernel = kernel;
    choose_threads(sweep, cost);
    sweep->stores = choose_stores(sweep);
    sweep->scratch_size =
        kernel ? sweep->buffer_bytes + lw_round_to_lines(lw_cpu_scratch_size(kernel)) : 0;
}

int64_t lw_serial_length(double cost, int64_t bytes) {
    return (int64_t)(2 * NANOSECONDS_PER_THREAD / element_nanoseconds(cost, bytes));
}
