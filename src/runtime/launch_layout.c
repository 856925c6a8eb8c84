#include "runtime/launch_layout.h"

#include <string.h>

#include "emit/ptx_squares.h"

/* What a launch may pass to a kernel. */
enum { PARAMETER_WORDS = 4096 / sizeof(int64_t) };
enum { SHORTEST_TRANSPOSED_AXIS = 16 };
/* Measured on an H200. A narrow square has one column. */
enum { MAX_SQUARE_ELEMENTS = 64, MAX_SCATTERED_ELEMENTS = 16, NARROW_SQUARE_BYTES = 32 };

static bool moves(const StreamLaunch *launch, const LoopOperand *operand) {
    return !lw_set_has(launch->uniform, operand->number);
}

static int64_t widest_size(const StreamLaunch *launch, const Loop *loop) {
    int64_t widest = 1;
    for (size_t i = 0; i < loop->operand_count; i++) {
        if (moves(launch, &loop->operands[i])) {
            widest = lw_max(widest, loop->operands[i].size);
        }
    }
    return widest;
}

/* A copy whose axes may be reordered, without the first if that only pads the rank. */
static Loop copy_loop(Arena *arena, const Loop *loop) {
    int first = loop->shape[0] == 1 ? 1 : 0;
    Loop copy = *loop;
    copy.rank -= first;
    size_t rank = (size_t)copy.rank;
    copy.shape = lw_arena_copy(arena, loop->shape + first, rank, sizeof(int64_t));
    copy.operands = lw_arena_copy(arena, loop->operands, loop->operand_count, sizeof(LoopOperand));
    for (size_t i = 0; i < loop->operand_count; i++) {
        copy.operands[i].strides =
            lw_arena_copy(arena, loop->operands[i].strides + first, rank, sizeof(int64_t));
    }
    return copy;
}

/* ---- How each operand is reached ---- */

/* Whether its address and its strides along the first `axes` are multiples of a power of two. */
static bool is_aligned(const LoopOperand *operand, int axes, int64_t bytes) {
    uint64_t bits = (uintptr_t)operand->data;
    for (int axis = 0; axis < axes; axis++) {
        bits |= (uint64_t)operand->strides[axis];
    }
    return (bits & (uint64_t)(bytes - 1)) == 0;
}

static PtxReach reach_of(const Loop *loop, const LoopOperand *operand, int64_t lanes) {
    int inner = loop->rank - 1;
    if (!is_aligned(operand, loop->rank, operand->size)) {
        return PTX_BYTEWISE;
    }
    if (operand->strides[inner] == 0) {
        return PTX_REPEATED;
    }
    if (operand->strides[inner] != operand->size ||
        !is_aligned(operand, inner, lanes * operand->size)) {
        return PTX_SCATTERED;
    }
    return lw_is_dense_from(loop, operand, 0) ? PTX_DENSE : PTX_PACKED;
}

/* A run lies within one row, and is stored whole. */
static bool takes_runs(const Loop *loop, int64_t lanes) {
    for (size_t i = 0; i < loop->operand_count; i++) {
        if (loop->operands[i].is_output && reach_of(loop, &loop->operands[i], lanes) > PTX_PACKED) {
            return false;
        }
    }
    return loop->rank == 1 || loop->shape[loop->rank - 1] % lanes == 0;
}

static void choose_reaches(StreamLaunch *launch, const Loop *loop, OperandSet on_host) {
    int64_t lanes = PTX_ALIGNMENT / widest_size(launch, loop);
    lanes = takes_runs(loop, lanes) ? lanes : 1;
    launch->layout.max_lanes = (uint8_t)lanes;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        if (!lw_set_has(on_host, operand->number)) {
            launch->layout.reaches[operand->number] = (uint8_t)reach_of(loop, operand, lanes);
        }
    }
}

/* ---- Transpositions ---- */

/* The long axis along which an operand's elements are closest, or else the inner one. */
static int closest_axis(const Loop *loop, const LoopOperand *operand) {
    int closest = loop->rank - 1;
    if (loop->shape[closest] < SHORTEST_TRANSPOSED_AXIS) {
        return closest;
    }
    for (int axis = 0; axis < loop->rank - 1; axis++) {
        if (operand->strides[axis] != 0 && loop->shape[axis] >= SHORTEST_TRANSPOSED_AXIS &&
            lw_magnitude(operand->strides[axis]) < lw_magnitude(operand->strides[closest])) {
            closest = axis;
        }
    }
    return closest;
}

/* An outer axis that is some operand's closest, or -1. */
static int find_crossing_axis(const Loop *loop) {
    for (size_t i = 0; i < loop->operand_count; i++) {
        int closest = closest_axis(loop, &loop->operands[i]);
        if (closest != loop->rank - 1) {
            return closest;
        }
    }
    return -1;
}

/* The cache gathers scattered loads, but not scattered stores. So the last operand, an output,
 * chooses the inner axis even if the inputs outvoted it. */
static void follow_output(Loop *loop) {
    lw_swap_axes(loop, closest_axis(loop, &loop->operands[loop->operand_count - 1]),
                 loop->rank - 1);
}

/* Whether a column of so many rows is one aligned access. */
static bool has_packed_columns(const Loop *loop, const LoopOperand *operand, int64_t rows) {
    int down = loop->rank - 2;
    int64_t bytes = rows * operand->size;
    return bytes <= PTX_ALIGNMENT && operand->strides[down] == operand->size &&
           is_aligned(operand, down, bytes) && operand->strides[down + 1] % bytes == 0;
}

/* Gives whether any input's columns are packed. */
static bool choose_square_reaches(StreamLaunch *launch, int64_t rows) {
    const Loop *loop = &launch->loop;
    bool is_any_crossed = false;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        uint8_t *reach = &launch->layout.reaches[operand->number];
        if (*reach == PTX_DENSE && moves(launch, operand)) {
            *reach = PTX_PACKED;
        } else if (*reach == PTX_SCATTERED && !operand->is_output &&
                   has_packed_columns(loop, operand, rows)) {
            *reach = PTX_CROSSED;
            is_any_crossed = true;
        }
    }
    return is_any_crossed;
}

/* Only packed columns repay a large square. */
static void choose_squares(StreamLaunch *launch, int crossing) {
    Loop *loop = &launch->loop;
    for (int axis = crossing; axis < loop->rank - 2; axis++) {
        lw_swap_axes(loop, axis, axis + 1);
    }
    int64_t lanes = launch->layout.max_lanes;
    int64_t rows = lanes == 1 ? NARROW_SQUARE_BYTES / widest_size(launch, loop) : lanes;
    rows = lw_min(rows, MAX_SQUARE_ELEMENTS / lanes);
    if (!choose_square_reaches(launch, rows)) {
        rows = lw_min(rows, MAX_SCATTERED_ELEMENTS / lanes);
    }
    launch->layout.square_rows = (uint8_t)rows;
}

/* ---- Planning ---- */

/* The kernel walks as many inner axes as its parameters have room for, which is at least two. */
static void choose_rank(StreamLaunch *launch, const Loop *loop) {
    PtxLayout *layout = &launch->layout;
    size_t room = PARAMETER_WORDS - 1 - sizeof(PtxPatch) / sizeof(int64_t);
    for (size_t operand = 0; operand < launch->operand_count; operand++) {
        room -= lw_set_has(launch->uniform, operand) ? 3 : 1; /* a complex128, and its padding */
    }
    size_t arrays = lw_ptx_strided_before(layout, launch->uniform, launch->operand_count);
    layout->rank = (uint8_t)loop->rank;
    while (lw_ptx_geometry_words(layout->rank, arrays) > room) {
        layout->rank--;
    }
}

StreamLaunch *lw_plan_launch(Arena *arena, const Loop *loop, size_t operand_count,
                             OperandSet on_host, IrVariant *key) {
    for (size_t i = 0; i < loop->operand_count; i++) {
        if (lw_is_uniform_from(loop, &loop->operands[i], 0)) {
            lw_set_add(&key->uniform, loop->operands[i].number);
        }
    }
    StreamLaunch *launch = lw_arena_allocate(arena, 1, sizeof *launch);
    launch->uniform = key->uniform;
    launch->operand_count = operand_count;
    launch->loop = copy_loop(arena, loop);
    follow_output(&launch->loop);
    choose_reaches(launch, &launch->loop, on_host);
    int crossing = find_crossing_axis(&launch->loop);
    if (crossing >= 0) {
        choose_squares(launch, crossing);
    }
    choose_rank(launch, &launch->loop);
    return launch;
}

/* ---- Launching ---- */

/* What one launch covers of the loop. The axes before the kernel's own have length 1. */
typedef struct Part {
    const StreamLaunch *launch;
    int64_t first[LW_MAX_RANK], shape[LW_MAX_RANK];
} Part;

typedef struct Parameters {
    void *arguments[LW_MAX_OPERANDS + 2];
    CuPointer pointers[LW_MAX_OPERANDS];
    int64_t geometry[PARAMETER_WORDS];
    PtxPatch patch;
} Parameters;

static void pass_operands(const Part *part, Parameters *parameters, int64_t *strides) {
    /* An unused operand has no data, but the driver still copies its parameter. */
    static uint64_t widest_value[2];
    const StreamLaunch *launch = part->launch;
    const Loop *loop = &launch->loop;
    int rank = launch->layout.rank;
    for (size_t operand = 0; operand < launch->operand_count; operand++) {
        parameters->arguments[operand] = widest_value;
    }
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        CuPointer *pointer = &parameters->pointers[i];
        *pointer = (uintptr_t)operand->data;
        for (int axis = 0; axis < loop->rank; axis++) {
            *pointer += (uint64_t)(part->first[axis] * operand->strides[axis]);
        }
        bool is_value = lw_ptx_is_by_value(&launch->layout, launch->uniform, operand->number);
        parameters->arguments[operand->number] = is_value ? (void *)operand->data : (void *)pointer;
        if (lw_ptx_has_strides(&launch->layout, launch->uniform, operand->number)) {
            memcpy(strides, operand->strides + loop->rank - rank, (size_t)rank * sizeof *strides);
            strides += rank;
        }
    }
}

static lw_status queue_whole_part(const Part *part) {
    const StreamLaunch *launch = part->launch;
    int rank = launch->layout.rank;
    int64_t shape[LW_MAX_RANK];
    memcpy(shape, part->shape + launch->loop.rank - rank, (size_t)rank * sizeof *shape);
    Parameters parameters;
    uint64_t count = 1;
    if (launch->layout.square_rows > 0) {
        parameters.patch = lw_ptx_cut_plane(shape + rank - 2, launch->module->launch.tile);
        count = (uint64_t)parameters.patch.down.extent * parameters.patch.across.extent;
    }
    for (int axis = 0; axis < rank; axis++) {
        count *= (uint64_t)shape[axis];
    }
    pass_operands(part, &parameters, lw_ptx_write_shape(parameters.geometry, rank, shape));
    parameters.arguments[launch->operand_count] = parameters.geometry;
    parameters.arguments[launch->operand_count + 1] = &parameters.patch;
    return lw_cuda_launch_module(launch->module, parameters.arguments, launch->operand_count + 2,
                                 count, launch->stream);
}

/* The axis to halve so that the kernel can index a part, or -1 if it can already. */
static int axis_to_halve(const Part *part, int64_t length) {
    const PtxLayout *layout = &part->launch->layout;
    int inner = part->launch->loop.rank - 1;
    int axis = 0;
    while (axis < inner && part->shape[axis] == 1) {
        axis++;
    }
    bool has_squares = layout->square_rows > 0;
    if (axis > inner - layout->rank &&
        length <= (has_squares ? PTX_MAX_SQUARES_LENGTH : PTX_MAX_STRIDED_LENGTH)) {
        return -1;
    }
    return has_squares && axis == inner - 1 && part->shape[axis] < part->shape[inner] ? inner
                                                                                      : axis;
}

static lw_status queue_part(Part *part, int64_t length) {
    int axis = axis_to_halve(part, length);
    if (axis < 0) {
        return queue_whole_part(part);
    }
    int64_t whole = part->shape[axis];
    int64_t half = whole / 2;
    if (half > PTX_ALIGNMENT) {
        half -= half % PTX_ALIGNMENT; /* runs and squares stay aligned */
    }
    part->shape[axis] = half;
    lw_status status = queue_part(part, length / whole * half);
    part->first[axis] += half;
    part->shape[axis] = whole - half;
    if (status == LW_OK) {
        status = queue_part(part, length / whole * (whole - half));
    }
    part->first[axis] -= half;
    part->shape[axis] = whole;
    return status;
}

lw_status lw_queue_launch(const StreamLaunch *launch) {
    Part part = {.launch = launch};
    memcpy(part.shape, launch->loop.shape, (size_t)launch->loop.rank * sizeof *part.shape);
    return queue_part(&part, launch->loop.length);
}
