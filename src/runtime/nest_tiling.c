/* Chooses a nest's direction, tiles, buffers and threads. */
#include "runtime/nest.h"
#include "runtime/sweep.h"

enum {
    SHORT_ROW = 48, /* transposing a shorter row costs less than folding its partials */
    FEW_ROWS = 32,  /* fewer make too short a run for lanes that go across */

    TILE_BYTES = 128 << 10,      /* of all that it touches, which stays in the second-level cache */
    SHORT_TILE_BYTES = 16 << 10, /* the same for short rows and the first-level cache */
    ROW_TILE_BYTES = 32 << 10,   /* likewise for whole rows, which later steps read again */
    MOST_BLOCKS = 64,            /* in a tile of several rows, or in a span */
    FEWEST_ACROSS = 64,
    MOST_ACROSS = 1024,

    LONGEST_WHOLE_ROW = 256 * REDUCTION_BLOCK,
    LONGEST_UNSHARED_ROW = 32 * REDUCTION_BLOCK, /* a longer one is worth several threads */
    CACHED_BYTES = 8 << 20, /* fetching far ahead only slows a call that touches less */
    STREAMED_ROW = 4 * REDUCTION_BLOCK,
    ROWS_PER_THREAD = 4
};

static bool is_read_or_written(const NestOperand *operand) {
    return operand->role == ROLE_INPUT || operand->role == ROLE_POSITION ||
           operand->role == ROLE_OUTPUT;
}

static bool fills_tile(const NestOperand *operand) {
    return operand->role == ROLE_KEPT ||
           (is_read_or_written(operand) && operand->own.across != 0 && operand->own.along != 0);
}

static int64_t plane_rows(const Nest *nest) {
    return nest->loop.shape[nest->loop.rank - 1];
}

/* Short rows need many neighbours more than they need near ones. */
static void choose_row_axis(Nest *nest) {
    Loop *loop = &nest->loop;
    int last = loop->rank - 1;
    for (int axis = last - 1; axis >= 0 && nest->length < SHORT_ROW; axis--) {
        if (loop->shape[last] < FEW_ROWS && loop->shape[axis] > loop->shape[last]) {
            lw_swap_axes(loop, axis, last);
        }
    }
    for (size_t i = 0; i < nest->operand_count; i++) {
        NestOperand *operand = &nest->operands[i];
        if (operand->array && plane_rows(nest) > 1) {
            operand->own.across = operand->array->strides[last];
        }
    }
}

/* Whether most bytes are closer to those of the next row than to the next in their own. */
static bool lies_across(const Nest *nest) {
    int64_t balance = 0;
    for (size_t i = 0; i < nest->operand_count; i++) {
        const NestOperand *operand = &nest->operands[i];
        if (fills_tile(operand) && operand->role != ROLE_POSITION && operand->array) {
            bool is_across = lw_magnitude(operand->own.across) < lw_magnitude(operand->own.along);
            balance += is_across ? operand->size : -operand->size;
        }
    }
    return balance > 0;
}

static bool needs_buffer(const Nest *nest, const NestOperand *operand) {
    if (operand->role != ROLE_INPUT && operand->role != ROLE_OUTPUT) {
        return operand->role != ROLE_UNUSED && operand->role != ROLE_RESULT;
    }
    Strides own = operand->own;
    bool goes_across = own.along == 0 || (own.across != 0 && nest->runs_across);
    int64_t stride = goes_across ? own.across : own.along;
    return stride != 0 && stride != operand->size;
}

/* What each element of a tile brings into the cache. */
static int64_t element_bytes(const Nest *nest) {
    int64_t bytes = 0;
    for (size_t i = 0; i < nest->operand_count; i++) {
        const NestOperand *operand = &nest->operands[i];
        bool moves =
            operand->role == ROLE_KEPT || (is_read_or_written(operand) && operand->own.along != 0);
        bytes += moves ? operand->size : 0;
    }
    return lw_max(bytes, 1);
}

static bool holds_tiles(const Nest *nest) {
    for (size_t i = 0; i < nest->operand_count; i++) {
        if (nest->operands[i].is_buffered && fills_tile(&nest->operands[i])) {
            return true;
        }
    }
    return false;
}

/* A tile that is read once, in place, need not fit in the cache. */
static void tile_across(Nest *nest, bool whole_rows) {
    nest->span = lw_min(nest->length, REDUCTION_BLOCK);
    int64_t bytes = nest->length < SHORT_ROW ? SHORT_TILE_BYTES : TILE_BYTES;
    int64_t rows = bytes / element_bytes(nest) / nest->span / FEWEST_ACROSS * FEWEST_ACROSS;
    rows = whole_rows || holds_tiles(nest) ? rows : MOST_ACROSS;
    nest->tile_rows = lw_min(plane_rows(nest), lw_min(lw_max(rows, FEWEST_ACROSS), MOST_ACROSS));
}

static void tile_along(Nest *nest, bool whole_rows) {
    bool is_small = nest->rereads_tiles && nest->halves_quickly;
    int64_t elements = (is_small ? ROW_TILE_BYTES : TILE_BYTES) / element_bytes(nest);
    int64_t fewest_rows = lies_across(nest) ? plane_rows(nest) : 1;
    int64_t blocks = 1;
    while (blocks < MOST_BLOCKS && 2 * blocks * REDUCTION_BLOCK * fewest_rows <= elements) {
        blocks *= 2;
    }
    nest->span = whole_rows ? nest->length : lw_min(nest->length, blocks * REDUCTION_BLOCK);
    int64_t slots = lw_slots_for(lw_parts_in(nest->span, REDUCTION_BLOCK));
    int64_t rows = lw_min(elements / nest->span, MOST_BLOCKS / slots);
    nest->tile_rows = lw_min(plane_rows(nest), lw_max(rows, fewest_rows));
}

static bool suits_whole_rows(const Nest *nest) {
    if (nest->runs_across) {
        return nest->length <= REDUCTION_BLOCK;
    }
    if (nest->length <= LONGEST_UNSHARED_ROW) {
        return true;
    }
    int threads = lw_threads();
    return nest->length <= LONGEST_WHOLE_ROW && !lies_across(nest) &&
           (threads == 1 || nest->loop.length >= (int64_t)threads * ROWS_PER_THREAD);
}

static size_t reserve(Nest *nest, int64_t bytes) {
    size_t offset = nest->scratch_size;
    nest->scratch_size += lw_round_to_lines((size_t)bytes);
    return offset;
}

/* An odd number of cache lines, as in a sweep. */
static int64_t pitch_of(int64_t bytes) {
    return (int64_t)(lw_round_to_lines((size_t)bytes) | CPU_SCRATCH_ALIGNMENT);
}

static void place_buffer(Nest *nest, NestOperand *operand) {
    int64_t size = operand->size;
    Strides *seen = &operand->seen;
    if (!fills_tile(operand)) {
        *seen = operand->own.along != 0 ? (Strides){0, size} : (Strides){size, 0};
    } else if (operand->is_streamed) {
        *seen = operand->own;
    } else if (nest->runs_across) {
        *seen = (Strides){size, pitch_of(nest->tile_rows * size)};
    } else {
        *seen = (Strides){pitch_of(nest->span * size), size};
    }
    operand->buffer =
        reserve(nest, lw_max(seen->across * nest->tile_rows, seen->along * nest->span));
}

/* An output that is also an input is in the cache already. */
static bool can_stream(const Nest *nest, const NestOperand *output) {
    for (const NestOperand *input = nest->operands; input < output; input++) {
        if (input->role == ROLE_INPUT && input->array->data == output->array->data) {
            return false;
        }
    }
    return !output->is_buffered && !nest->runs_across;
}

/* Streamed stores are slow at each end of a run, so a tile of short rows goes out in one piece. */
static void choose_stores(Nest *nest) {
    double bytes = (double)(nest->loop.length * nest->length) * (double)element_bytes(nest);
    bool are_long = nest->length >= STREAMED_ROW;
    nest->stores = lw_stores_for(nest->tile_rows * nest->span, bytes);
    bool is_large = nest->stores == STORES_STREAMED;
    for (NestOperand *output = nest->operands; output < nest->operands + nest->operand_count;
         output++) {
        if (output->role != ROLE_OUTPUT || output->own.along == 0) {
            continue;
        }
        bool streams = is_large && can_stream(nest, output);
        output->is_streamed =
            streams && !are_long && output->own.across == nest->length * output->size;
        output->is_buffered |= output->is_streamed;
        nest->stores = streams && are_long ? nest->stores : STORES_CACHED;
    }
}

bool lw_tile_nest(Nest *nest, bool whole_rows) {
    choose_row_axis(nest);
    int64_t rows = plane_rows(nest);
    nest->runs_across =
        nest->length < SHORT_ROW ? rows > nest->length : rows >= FEW_ROWS && lies_across(nest);
    if (whole_rows && !suits_whole_rows(nest)) {
        return false;
    }
    for (size_t i = 0; i < nest->operand_count; i++) {
        nest->operands[i].is_buffered = needs_buffer(nest, &nest->operands[i]);
        nest->operands[i].seen = nest->operands[i].own;
    }
    if (nest->runs_across) {
        tile_across(nest, whole_rows);
    } else {
        tile_along(nest, whole_rows);
    }
    nest->spans = lw_parts_in(nest->length, nest->span);
    choose_stores(nest);
    for (size_t i = 0; i < nest->operand_count; i++) {
        if (nest->operands[i].is_buffered) {
            place_buffer(nest, &nest->operands[i]);
            nest->buffers_outputs |= nest->operands[i].role == ROLE_OUTPUT;
        }
    }
    return true;
}

static bool is_new_in_each_tile(const Nest *nest, const NestOperand *operand) {
    return operand->role == ROLE_INPUT &&
           (nest->loop.length == 1 ? operand->own.along != 0 : fills_tile(operand));
}

/* Whether the inputs are too large for the cache, and each tile's follow the last one's. */
static bool should_fetch_ahead(const Nest *nest) {
    for (const NestOperand *input = nest->operands; input < nest->operands + nest->operand_count;
         input++) {
        bool has_gaps = nest->loop.length > 1 && input->own.across != nest->length * input->size;
        if (is_new_in_each_tile(nest, input) && (input->is_buffered || has_gaps)) {
            return false;
        }
    }
    return !nest->runs_across &&
           nest->loop.length * nest->length > CACHED_BYTES / element_bytes(nest);
}

OperandSet lw_fetched_in_step(const Nest *nest, const Step *step) {
    OperandSet fetched = {0};
    bool fetches = !step->is_per_row && should_fetch_ahead(nest);
    for (size_t i = 0; fetches && i < step->link_count; i++) {
        if (is_new_in_each_tile(nest, &nest->operands[step->links[i].operand])) {
            lw_set_add(&fetched, step->links[i].number);
        }
    }
    return fetched;
}

OperandSet lw_uniform_in_step(const Nest *nest, const Step *step) {
    OperandSet uniform = {0};
    for (size_t i = 0; i < step->link_count; i++) {
        const NestOperand *operand = &nest->operands[step->links[i].operand];
        bool goes_across = nest->runs_across || step->is_per_row;
        if (operand->role != ROLE_OUTPUT &&
            (goes_across ? operand->seen.across : operand->seen.along) == 0) {
            lw_set_add(&uniform, step->links[i].number);
        }
    }
    return uniform;
}

/* The steps take turns, so their partials share memory. */
static void place_partials(Nest *nest) {
    int64_t slots = lw_slots_for(lw_parts_in(nest->span, REDUCTION_BLOCK));
    int64_t count = REDUCTION_PARTIALS * slots * nest->tile_rows;
    int64_t copies = nest->runs_across ? 1 : 2; /* a tail needs spare ones */
    size_t start = nest->scratch_size;
    size_t end = start;
    int64_t widest = 0;
    for (Step *step = nest->steps; step < nest->steps + nest->step_count; step++) {
        nest->scratch_size = start;
        for (Fold *fold = step->folds; fold < step->folds + step->fold_count; fold++) {
            fold->partials = reserve(nest, copies * count * fold->size);
            widest = lw_max(widest, fold->size);
        }
        end = nest->scratch_size > end ? nest->scratch_size : end;
    }
    nest->scratch_size = end;
    nest->spare = reserve(nest, nest->runs_across ? 0 : count * widest);
}

static void place_kernel_scratch(Nest *nest) {
    int64_t bytes = 0;
    for (const Step *step = nest->steps; step < nest->steps + nest->step_count; step++) {
        bytes = lw_max(bytes, (int64_t)lw_cpu_scratch_size(step->kernel));
        for (size_t i = 0; i < step->fold_count; i++) {
            const CpuKernel *combine = step->folds[i].combine;
            bytes = lw_max(bytes, combine ? (int64_t)lw_cpu_scratch_size(combine) : 0);
        }
    }
    nest->kernel_scratch = reserve(nest, bytes);
}

void lw_finish_nest(Nest *nest, double cost) {
    place_partials(nest);
    place_kernel_scratch(nest);
    int64_t elements = nest->loop.length * nest->length;
    nest->nanoseconds = lw_guess_nanoseconds(cost, element_bytes(nest), elements);
    nest->threads = lw_threads_for(nest->nanoseconds);
}
