/* Chooses a reduce's direction, tiles and buffers. */
#include "base/dtype.h"
#include "device/cpu/reduce.h"

enum {
    SHORT_ROW = 16,         /* a shorter one does not fill a vector */
    FEW_ROWS = 16,          /* fewer make too short a run for lanes that go across */
    TRANSPOSED_ROWS = 48,   /* fewer waste most of each cache line that a transposition reads */
    SHORT_SCAN = 12,        /* SHORT_ROW for a scan */
    SHORT_SINGLE_FOLD = 24, /* from here, one fold gains less across than a transposition costs */

    TILE_BYTES = 128 << 10,      /* of all that it touches, which stays in the second-level cache */
    SHORT_TILE_BYTES = 16 << 10, /* the same for short rows and the first-level cache */
    ROW_TILE_BYTES = 48 << 10,   /* for rows that later steps read again; a tile costs 50 ns */
    UNCACHED_BYTES = 512 << 10,  /* of a tile that is read once, in place */
    MOST_REREADS = 3,            /* each costs as much again, and earns as many bytes */
    STACKED_ELEMENTS = 32 << 10, /* in the lines of stacks that go down together */
    MOST_PARTIALS = 4096,        /* in a tile of several rows */
    LONGEST_SPAN = 256 * REDUCTION_BLOCK,
    SHORT_COLUMN = 2 * REDUCTION_PARTIALS, /* its partials are half as many as its elements */
    FEWEST_ACROSS = 64,
    ACROSS_BYTES = 4 << 10, /* memory is quick in runs of a page */
    LOCAL_POSITIONS = 2048,
    SCANNED_BYTES = 16 << 10, /* of prefixes, which each level passes through */
    SCANNED_LINE_BYTES = 2 << 10,

    LONGEST_WHOLE_ROW = 256 * REDUCTION_BLOCK,
    LONGEST_UNSHARED_ROW = 32 * REDUCTION_BLOCK, /* a longer one is worth several threads */
    CACHED_BYTES = 8 << 20, /* fetching far ahead only slows a call that touches less */
    STREAMED_ROW = 4 * REDUCTION_BLOCK,
    ROWS_PER_THREAD = 4,
    MOST_PAIRED = 4096 /* elements in a tile that combines spans */
};

static bool is_read_or_written(const TileOperand *operand) {
    return operand->role == ROLE_INPUT || operand->role == ROLE_POSITION ||
           operand->role == ROLE_OUTPUT;
}

static bool fills_tile(const TileOperand *operand) {
    if (operand->is_local) {
        return false;
    }
    return operand->role == ROLE_KEPT ||
           (is_read_or_written(operand) && operand->own.across != 0 && operand->own.along != 0);
}

/* Whether a tile of it is read from an array, or written to one. */
static bool lies_in_memory(const TileOperand *operand) {
    return fills_tile(operand) && operand->role != ROLE_POSITION && operand->array;
}

/* Short rows need many neighbours more than they need near ones. */
static void choose_row_axis(CpuReduce *reduce) {
    Loop *loop = &reduce->loop;
    int last = loop->rank - 1;
    for (int axis = last - 1; axis >= 0 && reduce->length < SHORT_ROW; axis--) {
        if (loop->shape[last] < FEW_ROWS && loop->shape[axis] > loop->shape[last]) {
            lw_swap_axes(loop, axis, last);
        }
    }
}

static void read_strides(const CpuReduce *reduce, TileOperand *operand) {
    const Operand *array = operand->array;
    if (array) {
        int64_t across = lw_plane_rows(reduce) > 1 ? array->strides[reduce->loop.rank - 1] : 0;
        operand->own = operand->seen = (Strides){across, array->along};
    }
}

/* Whether most bytes are closer to those of the next row than to the next in their own. */
static bool lies_across(const CpuReduce *reduce) {
    int64_t balance = 0;
    for (size_t i = 0; i < reduce->operand_count; i++) {
        const TileOperand *operand = &reduce->operands[i];
        if (lies_in_memory(operand)) {
            bool is_across = lw_magnitude(operand->own.across) < lw_magnitude(operand->own.along);
            balance += is_across ? operand->size : -operand->size;
        }
    }
    return balance > 0;
}

/* A fold can store its results anywhere, but a later step may need them dense. */
static bool needs_buffer(const CpuReduce *reduce, const TileOperand *operand, bool whole_rows) {
    bool is_read_again = operand->role == ROLE_RESULT && operand->array && whole_rows;
    if (operand->role != ROLE_INPUT && operand->role != ROLE_OUTPUT && !is_read_again) {
        return operand->role == ROLE_POSITION || !operand->array;
    }
    Strides own = operand->own;
    bool goes_across = own.along == 0 || (own.across != 0 && reduce->runs_across);
    int64_t stride = goes_across ? own.across : own.along;
    return stride != 0 && stride != operand->size;
}

int64_t lw_element_bytes(const CpuReduce *reduce) {
    int64_t bytes = 0;
    for (size_t i = 0; i < reduce->operand_count; i++) {
        const TileOperand *operand = &reduce->operands[i];
        bool moves = operand->role == ROLE_KEPT ||
                     (is_read_or_written(operand) && operand->own.along != 0 && !operand->is_local);
        bytes += moves ? operand->size : 0;
    }
    return lw_max(bytes, 1);
}

static bool holds_tiles(const CpuReduce *reduce) {
    for (size_t i = 0; i < reduce->operand_count; i++) {
        const TileOperand *operand = &reduce->operands[i];
        if (operand->is_buffered && !operand->is_local &&
            (operand->role == ROLE_KEPT || operand->own.along != 0)) {
            return true;
        }
    }
    return false;
}

/* A tile that is read once, in place, need not fit in the cache. Its partials should. */
static void tile_across(CpuReduce *reduce, bool is_reread) {
    reduce->span = lw_min(reduce->length, REDUCTION_BLOCK);
    int64_t size = lw_element_bytes(reduce);
    int64_t most = lw_max(ACROSS_BYTES / size, REDUCTION_BLOCK);
    if (is_reread || holds_tiles(reduce)) {
        int64_t bytes = reduce->length < REDUCTION_PARTIALS ? SHORT_TILE_BYTES : TILE_BYTES;
        most = lw_min(most, bytes / size / reduce->span);
    } else if (!reduce->may_reorder && reduce->span <= SHORT_COLUMN) {
        most = lw_min(most, MOST_PARTIALS / lw_divide_up(reduce->span, 2));
    }
    /* The tiles are equal, so that the last is not too short for a period. */
    int64_t rows = lw_plane_rows(reduce);
    int64_t even = lw_divide_up(rows, lw_divide_up(rows, lw_max(most, FEWEST_ACROSS)));
    reduce->tile_rows = lw_min(rows, lw_divide_up(even, FEWEST_ACROSS) * FEWEST_ACROSS);
}

static void tile_along(CpuReduce *reduce, bool whole_rows, int64_t rereads) {
    int64_t bytes = rereads > 0           ? lw_min(rereads, MOST_REREADS) * ROW_TILE_BYTES
                    : holds_tiles(reduce) ? TILE_BYTES
                                          : UNCACHED_BYTES;
    int64_t elements = bytes / lw_element_bytes(reduce);
    int64_t fewest_rows = lies_across(reduce) ? lw_min(lw_plane_rows(reduce), TRANSPOSED_ROWS) : 1;
    int64_t span = REDUCTION_BLOCK;
    while (span < LONGEST_SPAN && 2 * span * fewest_rows <= elements) {
        span *= 2;
    }
    reduce->span = whole_rows ? reduce->length : lw_min(reduce->length, span);
    int64_t partials = lw_divide_up(reduce->span, REDUCTION_BLOCK) *
                       lw_min(lw_power_above(reduce->span), REDUCTION_PARTIALS);
    int64_t rows = lw_min(elements / reduce->span, MOST_PARTIALS / partials);
    rows = rows > CPU_GROUPS_AT_ONCE ? rows - rows % CPU_GROUPS_AT_ONCE : rows;
    reduce->tile_rows = lw_min(lw_plane_rows(reduce), lw_max(rows, fewest_rows));
}

/* Gives the task's span. Rows that are cut are read twice, which pays only if that gives work to
 * idle threads. */
static int64_t tile_scan(CpuReduce *reduce, const Task *task) {
    int64_t size = reduce->operands[task->scan.row].size;
    int64_t rows = lw_plane_rows(reduce);
    int64_t fewest_rows = reduce->runs_across   ? lw_min(rows, SCANNED_LINE_BYTES / size)
                          : lies_across(reduce) ? lw_min(rows, TRANSPOSED_ROWS)
                                                : 1;
    int64_t bytes =
        fewest_rows > FEW_ROWS && reduce->length >= SHORT_ROW ? TILE_BYTES : SCANNED_BYTES;
    int64_t span = lw_power_above(bytes / size / fewest_rows + 1) / 2;
    reduce->span = task->scan.is_cut ? task->span : lw_min(reduce->length, span);
    reduce->tile_rows = lw_min(rows, lw_max(bytes / size / reduce->span, fewest_rows));
    int64_t bands = reduce->loop.length / rows * lw_divide_up(rows, reduce->tile_rows);
    bool is_large = reduce->length * reduce->tile_rows > LONGEST_WHOLE_ROW;
    return is_large && 2 * bands <= lw_threads() ? reduce->span : reduce->length;
}

static bool suits_whole_rows(const CpuReduce *reduce) {
    if (reduce->runs_across) {
        return reduce->length <= REDUCTION_BLOCK;
    }
    if (reduce->length <= LONGEST_UNSHARED_ROW) {
        return true;
    }
    int threads = lw_threads();
    return reduce->length <= LONGEST_WHOLE_ROW && !lies_across(reduce) &&
           (threads == 1 || reduce->loop.length >= (int64_t)threads * ROWS_PER_THREAD);
}

/* A transposition wants an odd number of lines, so that a column does not compete for one set of
 * the cache. Other buffers are dense. */
static int64_t pitch_of(const TileOperand *operand, int64_t count) {
    int64_t bytes = count * operand->size;
    return operand->array ? (int64_t)(lw_round_to_lines((size_t)bytes) | CACHE_LINE) : bytes;
}

static void place_buffer(CpuReduce *reduce, TileOperand *operand) {
    int64_t size = operand->size;
    Strides *seen = &operand->seen;
    if (operand->is_local && operand->role == ROLE_POSITION) {
        *seen = (Strides){0, sizeof(int32_t)};
        reduce->local_positions = lw_min(lw_power_above(reduce->span), LOCAL_POSITIONS);
        operand->buffer = lw_reserve_scratch(
            reduce, (reduce->local_positions + CPU_LONGEST_PERIOD) * seen->along);
        return;
    }
    bool is_in_scan = operand->role == ROLE_KEPT && reduce->scan.task;
    if (is_in_scan && !reduce->runs_across) {
        int64_t group = lw_min(lw_power_above(reduce->span), CPU_WIDEST_SCAN);
        *seen = (Strides){lw_divide_up(reduce->span, group) * group * size, size};
        operand->buffer =
            lw_reserve_scratch(reduce, seen->across * reduce->tile_rows + CPU_SCAN_ROOM * size);
        return;
    }
    if (is_in_scan) {
        *seen = (Strides){size, lw_padded_line(reduce->tile_rows, size)};
    } else if (!fills_tile(operand)) {
        *seen = operand->own.along != 0 ? (Strides){0, size} : (Strides){size, 0};
    } else if (operand->is_streamed) {
        *seen = operand->own;
    } else if (reduce->runs_across) {
        *seen = (Strides){size, pitch_of(operand, reduce->tile_rows)};
    } else {
        *seen = (Strides){pitch_of(operand, reduce->span), size};
    }
    operand->buffer = lw_reserve_scratch(
        reduce, lw_max(seen->across * reduce->tile_rows, seen->along * reduce->span));
}

/* An output that is also an input is in the cache already. */
static bool can_stream(const CpuReduce *reduce, const TileOperand *output) {
    for (const TileOperand *input = reduce->operands; input < output; input++) {
        if (input->role == ROLE_INPUT && lw_start_together(input->array, output->array)) {
            return false;
        }
    }
    return !output->is_buffered && !reduce->runs_across && !reduce->scan.task;
}

/* Streamed stores are slow at each end of a run, so a tile of short rows goes out in one piece. */
static void choose_stores(CpuReduce *reduce) {
    double bytes =
        (double)(lw_all_rows(reduce) * reduce->length) * (double)lw_element_bytes(reduce);
    bool are_long = reduce->length >= STREAMED_ROW;
    reduce->stores = lw_stores_for(reduce->tile_rows * reduce->span, bytes);
    bool is_large = reduce->stores == STORES_STREAMED;
    for (TileOperand *output = reduce->operands; output < reduce->operands + reduce->operand_count;
         output++) {
        if (output->role != ROLE_OUTPUT || output->own.along == 0) {
            continue;
        }
        bool streams = is_large && can_stream(reduce, output);
        output->is_streamed =
            streams && !are_long && output->own.across == reduce->length * output->size;
        output->is_buffered |= output->is_streamed;
        reduce->stores = streams && are_long ? reduce->stores : STORES_CACHED;
    }
}

void lw_place_tile_operands(CpuReduce *reduce) {
    reduce->spans = lw_divide_up(reduce->length, reduce->span);
    choose_stores(reduce);
    for (TileOperand *operand = reduce->operands;
         operand < reduce->operands + reduce->operand_count; operand++) {
        read_strides(reduce, operand); /* a result's have changed if there are several spans */
        if (operand->is_buffered) {
            place_buffer(reduce, operand);
            reduce->buffers_outputs |= operand->array && lw_is_written(operand->array);
        }
    }
}

/* Positions that only break ties need not be the true ones, nor have 64 bits. */
static void find_local_positions(const Task *task, CpuReduce *reduce) {
    if (!task->is_exact || task->stack.depth > 0 || task->row_length > INT32_MAX) {
        return;
    }
    for (const Step *step = task->steps; step < task->steps + task->step_count; step++) {
        for (size_t i = 0; step->stage->gives && i < step->link_count; i++) {
            Link link = step->links[i];
            TileOperand *operand = &reduce->operands[link.operand];
            operand->is_local |= operand->role != ROLE_INPUT && /* an earlier task's result */
                                 link.number < step->stages->input_count &&
                                 step->stages->inputs[link.number].breaks_ties;
        }
    }
}

static CpuReduce *start_reduce(Queue *queue, const Task *task) {
    size_t count = task->loop.operand_count;
    CpuReduce *reduce = lw_arena_take(queue->arena, 1, sizeof *reduce);
    *reduce = (CpuReduce){
        .loop = task->loop,
        .length = task->row_length,
        .may_reorder = task->may_reorder,
        .is_exact = task->is_exact,
        .stack = task->stack,
        .scan.task = task->scan.combine ? &task->scan : NULL,
        .operands = lw_arena_take(queue->arena, count + MOST_HEAD_VALUES, sizeof(TileOperand)),
        .operand_count = count};
    choose_row_axis(reduce);
    for (size_t i = 0; i < count; i++) {
        const Operand *operand = &task->loop.operands[i];
        reduce->operands[i] =
            (TileOperand){.role = operand->role == ROLE_SCALAR ? ROLE_INPUT : operand->role,
                          .size = operand->size,
                          .array = operand->buffer ? operand : NULL};
        read_strides(reduce, &reduce->operands[i]);
    }
    find_local_positions(task, reduce);
    return reduce;
}

/* Whether each operand that moves is dense over the tile, with these strides for each byte. */
static bool is_dense_with(const CpuReduce *reduce, Strides unit) {
    for (const TileOperand *operand = reduce->operands;
         operand < reduce->operands + reduce->operand_count; operand++) {
        Strides own = operand->own;
        bool is_dense =
            own.across == unit.across * operand->size && own.along == unit.along * operand->size;
        bool is_still = own.across == 0 && own.along == 0;
        bool is_per_row = operand->role != ROLE_INPUT && own.along == 0;
        if (!is_dense && !is_still && !is_per_row && !(operand->is_local && unit.along == 1)) {
            return false;
        }
    }
    return true;
}

/* Short rows that lie end to end and fill whole vectors are one long run. */
static bool is_one_run(const CpuReduce *reduce) {
    int64_t length = reduce->length;
    return length > 1 && length == lw_power_above(length) &&
           is_dense_with(reduce, (Strides){length, 1});
}

/* Along a row, each fold is slow on less than a period. That outweighs one transposition. */
static bool repays_transposing(const CpuReduce *reduce) {
    int transposed = 0;
    int results = 0;
    for (size_t i = 0; i < reduce->operand_count; i++) {
        transposed += lies_in_memory(&reduce->operands[i]);
        results += reduce->operands[i].role == ROLE_RESULT;
    }
    return transposed == 1 && reduce->length > SHORT_ROW &&
           reduce->length < (results > 1 ? REDUCTION_PARTIALS : SHORT_SINGLE_FOLD);
}

static bool should_fold_across(const CpuReduce *reduce, bool is_reread, bool runs_in_ranges) {
    int64_t rows = lw_plane_rows(reduce);
    if (reduce->length < SHORT_ROW) {
        return rows > reduce->length && (is_reread || !is_one_run(reduce));
    }
    if (lies_across(reduce)) {
        return rows >= FEW_ROWS || (!is_reread && is_dense_with(reduce, (Strides){1, rows}));
    }
    /* A range may be a single row, and stacks stay fused only along the rows. */
    return rows >= FEWEST_ACROSS && !runs_in_ranges && reduce->stack.depth == 0 &&
           repays_transposing(reduce);
}

/* Along a row, the interpreter would take the lowest levels an element at a time. */
static bool should_scan_across(const CpuReduce *reduce) {
    int64_t rows = lw_plane_rows(reduce);
    int64_t length = reduce->length;
    if (lies_across(reduce) || !lw_cpu_generates_code()) {
        return rows > length || rows >= FEW_ROWS;
    }
    return rows > length && length < SHORT_SCAN && !is_one_run(reduce);
}

int64_t lw_choose_cpu_span(Queue *queue, Task *task) {
    CpuReduce *reduce = task->tiling = start_reduce(queue, task);
    if (task->order == ORDER_PAIRS) {
        reduce->runs_across = true;
        reduce->span = lw_min(reduce->length, REDUCTION_BLOCK);
        reduce->tile_rows =
            lw_min(lw_plane_rows(reduce), MOST_PAIRED / lw_max(reduce->span, REDUCTION_PARTIALS));
        return reduce->span;
    }
    bool has_stacks = task->stack.depth > 0;
    bool whole_rows = (task->step_count > 1 || has_stacks) && !reduce->scan.task;
    bool is_reread = lw_count_passes(task) > 1;
    reduce->runs_across = reduce->scan.task
                              ? should_scan_across(reduce)
                              : should_fold_across(reduce, is_reread, queue->call->runs_in_ranges);
    if (has_stacks && reduce->runs_across) {
        return 0;
    }
    if (whole_rows && !suits_whole_rows(reduce)) {
        if (!queue->call->runs_in_ranges) {
            return 0;
        }
        reduce->runs_across = false; /* a plan has no other way, and across takes only one block */
    }
    for (size_t i = 0; i < reduce->operand_count; i++) {
        reduce->operands[i].is_buffered = needs_buffer(reduce, &reduce->operands[i], whole_rows);
    }
    if (reduce->scan.task) {
        return tile_scan(reduce, task);
    }
    if (reduce->runs_across) {
        tile_across(reduce, is_reread);
    } else {
        tile_along(reduce, whole_rows, (int64_t)lw_count_passes(task) - 1);
    }
    if (has_stacks && !reduce->may_reorder) {
        reduce->stacked_tiles = STACKED_ELEMENTS / reduce->length / reduce->tile_rows;
    }
    return reduce->span;
}

/* ---- Prefetching ---- */

static bool is_new_in_each_tile(const CpuReduce *reduce, const TileOperand *operand) {
    return operand->role == ROLE_INPUT &&
           (reduce->loop.length == 1 ? operand->own.along != 0 : fills_tile(operand));
}

/* Whether the inputs are too large for the cache, and each tile's follow the last one's. */
static bool should_fetch_ahead(const CpuReduce *reduce) {
    for (const TileOperand *input = reduce->operands;
         input < reduce->operands + reduce->operand_count; input++) {
        int64_t row = reduce->length * input->size;
        bool runs_down = reduce->stack.depth > 0 && input->array && input->array->down == row;
        bool has_gaps = reduce->loop.length > 1 && input->own.across != row && !runs_down;
        if (is_new_in_each_tile(reduce, input) && (input->is_buffered || has_gaps)) {
            return false;
        }
    }
    return !reduce->runs_across && (!reduce->scan.task || lw_leaves_totals(reduce->scan.task)) &&
           lw_all_rows(reduce) * reduce->length > CACHED_BYTES / lw_element_bytes(reduce);
}

bool lw_is_fetched_ahead(const CpuReduce *reduce, const TileOperand *operand) {
    return is_new_in_each_tile(reduce, operand) && should_fetch_ahead(reduce);
}
