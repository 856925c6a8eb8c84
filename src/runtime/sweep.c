/* Runs a sweep. */
#include "runtime/sweep.h"

#include "base/float_state.h"
#include "runtime/copy.h"
#include "runtime/pool.h"

/* A rectangle of a plane: a tile, or the part of one that lies in the range. */
typedef struct Patch {
    int64_t row, column, rows, columns;
} Patch;

/* One thread's place in one operand. */
typedef struct Cursor {
    char *plane;
    char *buffer;       /* NULL unless it is staged */
    CpuStrided strided; /* what the kernel is given for a strided operand */
    const char *held;   /* the start of the row that `held_patch`, now in the buffer, began in */
    Patch held_patch;
} Cursor;

typedef struct Walk {
    const Sweep *sweep;
    Cursor *cursors;
    void **pointers; /* the kernel's operands */
    char *scratch;   /* the kernel's */
} Walk;

static Grid grid_at(const Walk *walk, size_t place, int64_t row, int64_t column) {
    const Loop *loop = &walk->sweep->loop;
    const LoopOperand *operand = &loop->operands[place];
    int row_axis = walk->sweep->row_axis;
    int64_t offset = row * operand->strides[row_axis] +
                     lw_offset_of(loop, operand, row_axis + 1, loop->rank - 1, column);
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it cannot see that a copy has operands. */
    return (Grid){walk->cursors[place].plane + offset, operand->strides[row_axis],
                  operand->strides[loop->rank - 1]};
}

/* How many of the patch's columns, from `done` on, lie along the innermost axis. */
static int64_t even_columns(const Sweep *sweep, const Patch *patch, int64_t done) {
    int64_t extent = sweep->loop.shape[sweep->loop.rank - 1];
    int64_t left = patch->columns - done;
    return extent == sweep->columns ? left : lw_min(left, extent - (patch->column + done) % extent);
}

/* Copies an input to its buffer, or an output from it. */
static void stage(const Walk *walk, size_t place, const Patch *patch) {
    const LoopOperand *operand = &walk->sweep->loop.operands[place];
    int64_t size = operand->size;
    int64_t pitch = lw_buffer_pitch(walk->sweep, patch->columns, size);
    for (int64_t done = 0, columns; done < patch->columns; done += columns) {
        columns = even_columns(walk->sweep, patch, done);
        Grid array = grid_at(walk, place, patch->row, patch->column + done);
        Grid buffer = {walk->cursors[place].buffer + done * size, pitch, size};
        lw_copy_grid(operand->is_output ? &array : &buffer, operand->is_output ? &buffer : &array,
                     patch->rows, columns, size);
    }
}

/* A broadcast input often gives the next patch what the buffer holds already. */
static void stage_input(const Walk *walk, size_t place, const Patch *patch) {
    const Sweep *sweep = walk->sweep;
    Cursor *cursor = &walk->cursors[place];
    const char *start =
        cursor->plane + patch->row * sweep->loop.operands[place].strides[sweep->row_axis];
    const Patch *held = &cursor->held_patch;
    if (cursor->held != start || held->column != patch->column || held->columns != patch->columns ||
        held->rows < patch->rows) {
        stage(walk, place, patch);
        cursor->held = start;
        cursor->held_patch = *patch;
    }
}

static CpuMover point_at_patch(const Walk *walk, size_t place, const Patch *patch) {
    const LoopOperand *operand = &walk->sweep->loop.operands[place];
    Cursor *cursor = &walk->cursors[place];
    void **pointer = &walk->pointers[operand->number];
    if (cursor->buffer) {
        if (!operand->is_output) {
            stage_input(walk, place, patch);
        }
        *pointer = cursor->buffer;
        return (CpuMover){operand->number, pointer, cursor->buffer,
                          lw_buffer_pitch(walk->sweep, patch->columns, operand->size)};
    }
    Grid array = grid_at(walk, place, patch->row, patch->column);
    if (lw_set_has(walk->sweep->strided, operand->number)) {
        *pointer = &cursor->strided;
        cursor->strided.stride = array.column_stride;
        pointer = &cursor->strided.data;
    }
    *pointer = array.data;
    return (CpuMover){operand->number, pointer, array.data, array.row_stride};
}

static void compute_patch(const Walk *walk, const Patch *patch) {
    const Sweep *sweep = walk->sweep;
    size_t count = sweep->loop.operand_count;
    CpuMover movers[LW_MAX_OPERANDS];
    CpuRows rows = {(size_t)patch->rows, (size_t)patch->columns, movers, 0};
    for (size_t i = 0; i < count; i++) {
        movers[rows.mover_count] = point_at_patch(walk, i, patch);
        rows.mover_count += movers[rows.mover_count].row_stride != 0;
    }
    if (sweep->is_flat) {
        rows.length *= rows.count;
        rows.count = 1;
    }
    lw_cpu_run_rows(sweep->kernel, walk->pointers, &rows, walk->scratch, sweep->stores);
    for (size_t i = 0; i < count; i++) {
        if (sweep->loop.operands[i].is_output && walk->cursors[i].buffer) {
            stage(walk, i, patch);
        }
    }
}

static void copy_patch(const Walk *walk, const Patch *patch) {
    for (int64_t done = 0, columns; done < patch->columns; done += columns) {
        columns = even_columns(walk->sweep, patch, done);
        Grid from = grid_at(walk, 0, patch->row, patch->column + done);
        Grid to = grid_at(walk, 1, patch->row, patch->column + done);
        lw_copy_grid(&to, &from, patch->rows, columns, walk->sweep->loop.operands[0].size);
    }
}

/* The largest patch that starts at this index of a plane and has at most `limit` elements. */
static Patch patch_at(const Sweep *sweep, int64_t index, int64_t limit) {
    Patch patch;
    patch.row = index / (sweep->tile_rows * sweep->columns) * sweep->tile_rows;
    patch.rows = lw_min(sweep->tile_rows, sweep->rows - patch.row);
    index -= patch.row * sweep->columns;
    patch.column = index / (patch.rows * sweep->tile_columns) * sweep->tile_columns;
    patch.columns = lw_min(sweep->tile_columns, sweep->columns - patch.column);
    index -= patch.column * patch.rows;
    if (index == 0 && patch.rows * patch.columns <= limit) {
        return patch;
    }
    int64_t row = index / patch.columns;
    int64_t column = index % patch.columns;
    if (column != 0 || limit < patch.columns) {
        return (Patch){patch.row + row, patch.column + column, 1,
                       lw_min(patch.columns - column, limit)};
    }
    return (Patch){patch.row + row, patch.column, lw_min(patch.rows - row, limit / patch.columns),
                   patch.columns};
}

static void walk_plane(const Walk *walk, int64_t plane, int64_t begin, int64_t end) {
    const Sweep *sweep = walk->sweep;
    for (size_t i = 0; i < sweep->loop.operand_count; i++) {
        const LoopOperand *operand = &sweep->loop.operands[i];
        int64_t offset =
            plane ? lw_offset_of(&sweep->loop, operand, 0, sweep->row_axis - 1, plane) : 0;
        walk->cursors[i].plane = operand->data + offset;
    }
    while (begin < end) {
        Patch patch = patch_at(sweep, begin, end - begin);
        if (sweep->kernel) {
            compute_patch(walk, &patch);
        } else {
            copy_patch(walk, &patch);
        }
        begin += patch.rows * patch.columns;
    }
}

/* Gives what is left of the scratch memory. */
static char *hand_out_buffers(const Sweep *sweep, Cursor *cursors, char *scratch) {
    for (size_t i = 0; i < sweep->loop.operand_count; i++) {
        cursors[i] = (Cursor){0};
        if (sweep->kernel && lw_set_has(sweep->staged, i)) {
            cursors[i].buffer = scratch;
            scratch += lw_buffer_size(sweep, sweep->loop.operands[i].size);
        }
    }
    return scratch;
}

void lw_run_sweep_range(const Sweep *sweep, int64_t begin, int64_t end, char *scratch) {
    Cursor cursors[LW_MAX_OPERANDS];
    void *pointers[LW_MAX_OPERANDS];
    Walk walk = {sweep, cursors, pointers, hand_out_buffers(sweep, cursors, scratch)};
    int64_t plane_length = sweep->rows * sweep->columns;
    FloatState saved = lw_enter_default_floats();
    for (int64_t plane = begin / plane_length; plane * plane_length < end; plane++) {
        int64_t start = plane * plane_length;
        walk_plane(&walk, plane, lw_max(begin - start, 0), lw_min(end - start, plane_length));
    }
    lw_restore_floats(saved);
}

/* ---- Several threads ---- */

typedef struct SharedSweep {
    const Sweep *sweep;
    char *scratch;
} SharedSweep;

static void run_chunk(void *argument, int thread, int64_t begin, int64_t end) {
    const SharedSweep *shared = argument;
    lw_run_sweep_range(shared->sweep, begin, end,
                       shared->scratch + (size_t)thread * shared->sweep->scratch_size);
}

void lw_run_sweep(const Sweep *sweep, char *scratch) {
    SharedSweep shared = {sweep, scratch};
    lw_share_range(run_chunk, &shared, sweep->loop.length, sweep->chunk, sweep->threads,
                   sweep->nanoseconds);
}
