/* A map on CUDA: how its kernel reaches each array, and the launches that cover its loop. */
#include <string.h>

#include "codegen/ptx/squares.h"
#include "device/cuda/cuda.h"

enum { SHORTEST_TRANSPOSED_AXIS = 16 };
enum { SHORTEST_SHARING_AXIS = 128, SHARING_ROWS = 8 };
/* Measured on an H200. A narrow square has one column. */
enum { MAX_SQUARE_ELEMENTS = 64, MAX_SCATTERED_ELEMENTS = 16, NARROW_SQUARE_BYTES = 32 };

/* Among the kernel's parameters. */
static size_t number_of(const CudaTask *code, const Operand *operand) {
    return code->task->steps->links[operand - code->loop.operands].number;
}

static size_t parameter_count(const CudaTask *code) {
    const Stage *stage = code->task->steps->stage;
    return stage ? stage->program.operand_count : 2;
}

static bool moves(const CudaTask *code, const Operand *operand) {
    return !lw_set_has(code->variant.uniform, number_of(code, operand));
}

static int64_t widest_size(const CudaTask *code, const Loop *loop) {
    int64_t widest = 1;
    for (size_t i = 0; i < loop->operand_count; i++) {
        if (moves(code, &loop->operands[i]) && loop->operands[i].role != ROLE_POSITION) {
            widest = lw_max(widest, loop->operands[i].size);
        }
    }
    return widest;
}

/* ---- How each operand is reached ---- */

/* Whether its address and its strides along the first `axes` are multiples of a power of two. */
static bool is_aligned(const Operand *operand, int axes, int64_t bytes) {
    uint64_t bits = lw_planned_address(operand);
    for (int axis = 0; axis < axes; axis++) {
        bits |= (uint64_t)operand->strides[axis];
    }
    return (bits & (uint64_t)(bytes - 1)) == 0;
}

static PtxAccess access_of(const Loop *loop, const Operand *operand, int64_t lanes) {
    int inner = loop->rank - 1;
    if (operand->role == ROLE_POSITION) {
        return PTX_COUNTED;
    }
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
        if (loop->operands[i].role == ROLE_OUTPUT &&
            !lw_ptx_is_vector_access(access_of(loop, &loop->operands[i], lanes))) {
            return false;
        }
    }
    return loop->rank == 1 || loop->shape[loop->rank - 1] % lanes == 0;
}

/* Whether several inputs, and most of those that are adjacent along a row, are not aligned. A warp
 * reads those quickest if its threads take one element each. */
static bool is_stencil(const Loop *loop) {
    int64_t adjacent = 0;
    int64_t shifted = 0;
    for (const Operand *operand = loop->operands; operand < loop->operands + loop->operand_count;
         operand++) {
        if (operand->role == ROLE_INPUT && operand->strides[loop->rank - 1] == operand->size) {
            adjacent++;
            shifted += !is_aligned(operand, loop->rank - 1, PTX_ALIGNMENT);
        }
    }
    return loop->rank > 1 && shifted > 2 && 2 * shifted > adjacent;
}

/* ---- Transpositions ---- */

/* The long axis along which an operand's elements are closest, or else the inner one. */
static int closest_axis(const Loop *loop, const Operand *operand) {
    int closest = loop->rank - 1;
    if (loop->shape[closest] < SHORTEST_TRANSPOSED_AXIS || operand->role == ROLE_POSITION) {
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
static bool has_packed_columns(const Loop *loop, const Operand *operand, int64_t rows) {
    int down = loop->rank - 2;
    int64_t bytes = rows * operand->size;
    return bytes <= PTX_ALIGNMENT && operand->strides[down] == operand->size &&
           is_aligned(operand, down, bytes) && operand->strides[down + 1] % bytes == 0;
}

/* Gives whether any input's columns are packed. */
static bool choose_square_accesses(CudaTask *code, int64_t rows) {
    const Loop *loop = &code->loop;
    bool is_any_crossed = false;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const Operand *operand = &loop->operands[i];
        uint8_t *access = &code->key.layout.accesses[number_of(code, operand)];
        if (*access == PTX_DENSE && moves(code, operand)) {
            *access = PTX_PACKED;
        } else if (*access == PTX_SCATTERED && operand->role != ROLE_OUTPUT &&
                   has_packed_columns(loop, operand, rows)) {
            *access = PTX_CROSSED;
            is_any_crossed = true;
        }
    }
    return is_any_crossed;
}

/* Only packed columns repay a large square. */
static void choose_squares(CudaTask *code, int crossing) {
    Loop *loop = &code->loop;
    for (int axis = crossing; axis < loop->rank - 2; axis++) {
        lw_swap_axes(loop, axis, axis + 1);
    }
    int64_t lanes = code->key.layout.max_lanes;
    int64_t rows = lanes == 1 ? NARROW_SQUARE_BYTES / widest_size(code, loop) : lanes;
    rows = lw_min(rows, MAX_SQUARE_ELEMENTS / lanes);
    if (!choose_square_accesses(code, rows)) {
        rows = lw_min(rows, MAX_SCATTERED_ELEMENTS / lanes);
    }
    code->key.layout.square_rows = (uint8_t)rows;
}

/* ---- Rows that share their inputs ---- */

static bool is_shared_row(const CudaTask *code, const Operand *operand) {
    return code->key.layout.accesses[number_of(code, operand)] == PTX_PACKED &&
           operand->role == ROLE_INPUT && operand->strides[code->loop.rank - 2] == 0;
}

/* If most of the bytes are those of broadcast rows, as in a batch norm, squares load those once. */
static void share_rows(CudaTask *code) {
    const Loop *loop = &code->loop;
    PtxLayout *layout = &code->key.layout;
    if (loop->rank < 2 || layout->max_lanes == 1 ||
        loop->shape[loop->rank - 2] < SHORTEST_SHARING_AXIS) {
        return;
    }
    int64_t balance = 0;
    for (const Operand *operand = loop->operands; operand < loop->operands + loop->operand_count;
         operand++) {
        balance += is_shared_row(code, operand) ? operand->size
                   : moves(code, operand)       ? -operand->size
                                                : 0;
    }
    for (size_t i = 0; balance > 0 && i < loop->operand_count; i++) {
        const Operand *operand = &loop->operands[i];
        uint8_t *access = &layout->accesses[number_of(code, operand)];
        *access = is_shared_row(code, operand)                   ? PTX_SHARED
                  : *access == PTX_DENSE && moves(code, operand) ? PTX_PACKED
                                                                 : *access;
        layout->square_rows = SHARING_ROWS;
    }
}

/* ---- Planning ---- */

/* One element of an operand that is broadcast along the rows serves a run of any length. */
static int64_t widest_in_rows(const Loop *loop) {
    int64_t widest = 1;
    for (const Operand *operand = loop->operands; operand < loop->operands + loop->operand_count;
         operand++) {
        bool is_loaded = operand->strides[loop->rank - 1] != 0 && operand->role != ROLE_POSITION;
        widest = is_loaded ? lw_max(widest, operand->size) : widest;
    }
    return widest;
}

static void choose_accesses(CudaTask *code, const Loop *loop) {
    int64_t lanes = PTX_ALIGNMENT / widest_in_rows(loop);
    lanes = takes_runs(loop, lanes) && find_crossing_axis(loop) < 0
                ? lanes
                : PTX_ALIGNMENT / widest_size(code, loop);
    lanes = takes_runs(loop, lanes) && !is_stencil(loop) ? lanes : 1;
    code->key.layout.max_lanes = (uint8_t)lanes;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const Operand *operand = &loop->operands[i];
        bool is_by_value = operand->role != ROLE_INPUT && !moves(code, operand);
        if (!is_by_value) {
            code->key.layout.accesses[number_of(code, operand)] =
                (uint8_t)access_of(loop, operand, lanes);
        }
    }
}

static void find_followers(CudaTask *code) {
    const Loop *loop = &code->loop;
    PtxLayout *layout = &code->key.layout;
    for (size_t i = 1; i < loop->operand_count; i++) {
        const Operand *own = &loop->operands[i];
        size_t number = number_of(code, own);
        layout->follows[number] =
            number_of(code, own - 1) == number - 1 &&
            lw_ptx_has_strides(layout, code->variant.uniform, number - 1) &&
            lw_ptx_has_strides(layout, code->variant.uniform, number) &&
            memcmp(own->strides, own[-1].strides, (size_t)loop->rank * sizeof *own->strides) == 0;
    }
}

/* The kernel walks as many inner axes as its parameters have room for, which is at least two. */
static void choose_rank(CudaTask *code, const Loop *loop) {
    PtxLayout *layout = &code->key.layout;
    size_t room = PARAMETER_WORDS - 1 - sizeof(PtxPatch) / sizeof(int64_t);
    for (size_t operand = 0; operand < parameter_count(code); operand++) {
        /* A uniform one may be a complex128, with padding. */
        room -= lw_set_has(code->variant.uniform, operand) ? 3 : 1;
    }
    size_t arrays = lw_ptx_strided_before(layout, code->variant.uniform, parameter_count(code));
    layout->rank = (uint8_t)loop->rank;
    while (lw_ptx_geometry_words(layout->rank, arrays) > room) {
        layout->rank--;
    }
}

void lw_lay_out_cuda_map(Arena *arena, CudaTask *code) {
    Loop *loop = &code->loop;
    *loop = code->task->loop;
    if (loop->shape[0] == 1) { /* it only pads the rank */
        loop->rank--;
        loop->shape++;
        loop->operands = lw_arena_copy(arena, loop->operands, loop->operand_count, sizeof(Operand));
        for (size_t i = 0; i < loop->operand_count; i++) {
            loop->operands[i].strides++;
        }
    }
    for (size_t i = 0; i < loop->operand_count; i++) {
        if (lw_is_uniform_from(loop, &loop->operands[i], 0)) {
            lw_set_add(&code->variant.uniform, number_of(code, &loop->operands[i]));
        }
    }
    follow_output(&code->loop);
    choose_accesses(code, &code->loop);
    int crossing = find_crossing_axis(&code->loop);
    if (crossing >= 0) {
        choose_squares(code, crossing);
    } else {
        share_rows(code);
    }
    find_followers(code);
    choose_rank(code, &code->loop);
}

/* Its loads and stores keep every bit. */
static IrProgram copying_program(Arena *arena, int64_t size) {
    static const lw_dtype by_size[] = {
        [1] = LW_UINT8, [2] = LW_UINT16, [4] = LW_UINT32, [8] = LW_UINT64, [16] = LW_COMPLEX128};
    lw_dtype dtype = by_size[size];
    IrBuilder builder = lw_ir_builder(
        arena, lw_arena_copy(arena, (lw_dtype[]){dtype, dtype}, 2, sizeof dtype), 1, 2);
    IrValue real = lw_ir_typed(&builder, IR_LOAD, lw_ir_type_of(dtype), IR_NONE, 0);
    IrValue imaginary = dtype == LW_COMPLEX128
                            ? lw_ir_typed(&builder, IR_LOAD_IMAGINARY, IR_F64, IR_NONE, 0)
                            : IR_NONE;
    lw_ir_store(&builder, 1, real, imaginary);
    return builder.program;
}

PtxLaunch lw_print_cuda_map(PtxModule *module, const char *entry, const CudaTask *code) {
    const Stage *stage = code->task->steps->stage;
    IrProgram program =
        stage ? stage->program : copying_program(module->text.arena, code->loop.operands->size);
    return lw_ptx_add_map(module, entry, &program, code->variant, &code->key.layout);
}

/* ---- Launching ---- */

/* Gives the count that the kernel takes. */
static uint64_t pass_geometry(const CudaPart *part, CudaLauncher *launcher) {
    const CudaTask *code = part->code;
    const PtxLayout *layout = &code->key.layout;
    const Loop *loop = &code->loop;
    int rank = layout->rank;
    int64_t shape[LW_MAX_RANK];
    memcpy(shape, part->shape + loop->rank - rank, (size_t)rank * sizeof *shape);
    PtxPatch patch = {0};
    uint64_t count = 1;
    if (layout->square_rows > 0) {
        patch = lw_ptx_cut_plane(shape + rank - 2, code->rule.tile);
        count = (uint64_t)patch.down.extent * patch.across.extent;
    }
    for (int axis = 0; axis < rank; axis++) {
        count *= (uint64_t)shape[axis];
    }
    size_t arrays = lw_ptx_strided_before(layout, code->variant.uniform, parameter_count(code));
    size_t words = lw_ptx_geometry_words(rank, arrays);
    if (words > 0) {
        int64_t *strides = lw_ptx_write_shape(lw_add_parameter(launcher, words), rank, shape);
        for (size_t i = 0; i < loop->operand_count; i++) {
            const Operand *operand = &loop->operands[i];
            size_t number = number_of(code, operand);
            if (lw_ptx_has_strides(layout, code->variant.uniform, number) &&
                !layout->follows[number]) {
                memcpy(strides, operand->strides + loop->rank - rank,
                       (size_t)rank * sizeof *strides);
                strides += rank;
            }
        }
    }
    if (layout->square_rows > 0) {
        memcpy(lw_add_parameter(launcher, sizeof patch / sizeof(int64_t)), &patch, sizeof patch);
    }
    return count;
}

/* The axes before the kernel's own have length 1. */
static lw_status queue_whole_part(const CudaPart *part) {
    const CudaTask *code = part->code;
    const Loop *loop = &code->loop;
    const Operand *operand = loop->operands;
    for (size_t number = 0; number < parameter_count(code); number++) {
        /* An operand that is not used still has a parameter, which may be a complex128. */
        int64_t *words = lw_add_parameter(part->launcher, 2);
        words[0] = words[1] = 0;
        if (operand < loop->operands + loop->operand_count && number_of(code, operand) == number) {
            int64_t offset = 0;
            for (int axis = 0; axis < loop->rank; axis++) {
                offset += part->first[axis] * operand->strides[axis];
            }
            lw_pass_operand(part->launcher, words, operand++, offset);
        }
    }
    return lw_send_launch(part->launcher, code, pass_geometry(part, part->launcher));
}

/* The axis to halve so that the kernel can index a part, or -1 if it can already. */
static int axis_to_halve(const CudaPart *part, int64_t length) {
    const PtxLayout *layout = &part->code->key.layout;
    int inner = part->code->loop.rank - 1;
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

lw_status lw_launch_cuda_map(CudaPart *part, int64_t length) {
    int axis = axis_to_halve(part, length);
    if (axis < 0) {
        return queue_whole_part(part);
    }
    int64_t half = part->shape[axis] / 2;
    if (half > PTX_ALIGNMENT) {
        half -= half % PTX_ALIGNMENT; /* runs and squares stay aligned */
    }
    return lw_launch_halves(part, length, axis, half, lw_launch_cuda_map);
}
