/* Scans the rows that a tile holds, in the order of plan/task.h.
 *
 * It goes a level at a time: the second half of each subtree takes the last prefix of the first,
 * by the kernel that combines two values. Along a row that prefix is a uniform operand, and
 * generated code does the lowest levels in registers. Across rows it is a line.
 *
 * The levels above a span are its carries, of which one pass takes several. A thread that has whole
 * rows takes their spans in order, and makes the carries as it goes, so it reads the rows once.
 *
 * Where the steps around it only copy, as in a bare cumsum, the first pass reads the input and the
 * last writes the output. */
#include "device/cpu/fold.h"
#include "ir/passes.h"

enum { LEVELS_TAKEN = 8 }; /* by an element, roughly */

/* ---- Kernels ---- */

/* Combines its last input with each of the others in turn. */
static IrProgram chain_program(Arena *arena, const IrProgram *combine, size_t carries) {
    lw_dtype *operands = lw_arena_take(arena, carries + 2, sizeof *operands);
    for (size_t i = 0; i < carries + 2; i++) {
        operands[i] = combine->operands[0];
    }
    IrBuilder builder = lw_ir_builder(arena, operands, carries + 1, carries + 2);
    builder.program.tables = combine->tables;
    builder.program.table_count = combine->table_count;
    IrValue *renamed = lw_arena_take(arena, (size_t)combine->length, sizeof *renamed);
    IrInstruction store = {0};
    for (size_t carry = 0; carry < carries; carry++) {
        for (IrValue value = 0; value < combine->length; value++) {
            IrInstruction instruction = lw_ir_rename(combine->code[value], renamed);
            bool is_load = lw_ir_is_load(instruction.op);
            if (instruction.op == IR_STORE) {
                store = instruction;
            } else if (is_load && instruction.immediate == 1 && carry > 0) {
                renamed[value] = store.args[instruction.op == IR_LOAD_IMAGINARY];
            } else {
                instruction.immediate = !is_load                ? instruction.immediate
                                        : instruction.immediate ? carries
                                                                : carry;
                renamed[value] = lw_ir_add(&builder, instruction);
            }
        }
    }
    store.immediate = carries + 1;
    lw_ir_add(&builder, store);
    return builder.program;
}

static void free_chain(void *kernel) {
    lw_cpu_free(kernel);
}

static void build_chain(Arena *arena, Variant *variant, void *context) {
    (void)context;
    const uint8_t *carries = variant->key.detail;
    IrProgram program = chain_program(arena, &variant->key.stage->program, *carries);
    CpuKernel *kernel;
    lw_require(arena, lw_cpu_create(&program, variant->key.ir, &kernel));
    variant->code = kernel;
    variant->free = free_chain;
}

double lw_compile_cpu_scan(Queue *queue, CpuReduce *reduce, int64_t *kernel_bytes) {
    TileScan *scan = &reduce->scan;
    int levels = lw_lowest_bit((uint64_t)lw_power_above(reduce->spans));
    for (int i = 0; i < CHAIN_COUNT && (i == 0 || 1 << i <= levels); i++) {
        uint8_t carries = (uint8_t)(1 << i);
        IrVariant ir = {.uniform = lw_set_below(reduce->runs_across ? 0 : carries),
                        .rereads = true};
        VariantKey key = {scan->task->combine, ir, &carries, sizeof carries};
        scan->chains[i] = lw_get_variant(queue, &key, build_chain, NULL)->code;
        *kernel_bytes = lw_max(*kernel_bytes, (int64_t)lw_cpu_scratch_size(scan->chains[i]));
    }
    if (!lw_leaves_totals(scan->task)) {
        const TileStep *last = &reduce->steps[reduce->step_count - 1];
        double elements = (double)(reduce->loop.length * reduce->length);
        scan->copy_in = reduce->steps->is_copy ? reduce->steps : NULL;
        scan->copy_out = last->is_copy ? last : NULL;
        scan->fetches_ahead = lw_outgrows_cache(elements * (double)lw_element_bytes(reduce));
    }
    int64_t line = lw_padded_line(reduce->tile_rows, reduce->operands[scan->task->row].size);
    scan->lines = lw_reserve_scratch(reduce, (levels + 1) * line);
    return LEVELS_TAKEN * lw_cpu_cost(scan->chains[0]);
}

/* ---- One pass ---- */

/* How often a run repeats, and how far the carries, the run and its results move each time. */
typedef struct Repeat {
    int64_t count, earlier, later, result;
} Repeat;

static const Repeat ONCE = {1, 0, 0, 0};

/* 2^chain values for each row, which lie `stride` apart from row to row. */
typedef struct Carries {
    char *const *items;
    int chain;
    int64_t stride;
} Carries;

/* The kernel loops over the longer of the two repeats. */
static void combine_runs(Tile *tile, Carries carries, char *later, char *result, int64_t length,
                         Repeat a, Repeat b) {
    Repeat outer = a.count < b.count ? a : b;
    Repeat inner = a.count < b.count ? b : a;
    CpuTable *table = &tile->table;
    int count = 1 << carries.chain;
    for (int64_t i = 0; i < outer.count; i++) {
        for (int k = 0; k < count; k++) {
            table->operands[k] = carries.items[k] + i * outer.earlier;
            table->row_strides[k] = inner.earlier;
        }
        table->operands[count] = later + i * outer.later;
        table->row_strides[count] = inner.later;
        table->operands[count + 1] = result + i * outer.result;
        table->row_strides[count + 1] = inner.result;
        lw_cpu_run_rows(tile->reduce->scan.chains[carries.chain], table, (size_t)inner.count,
                        (size_t)length, lw_kernel_scratch(tile), STORES_CACHED);
    }
}

/* In each row and each repeat, `length` prefixes from `later` on take the carries. */
static void carry_into(Tile *tile, Carries carries, Grid later, Grid result, int64_t length,
                       Repeat repeat) {
    if (tile->reduce->runs_across) {
        int64_t size = later.row_stride;
        /* Only lines in the scratch memory are combined in place, and those are padded. */
        bool is_padded = later.data == result.data;
        combine_runs(tile, carries, later.data, result.data,
                     is_padded ? lw_padded_line(tile->rows, size) / size : tile->rows,
                     (Repeat){length, 0, later.column_stride, result.column_stride}, repeat);
    } else {
        combine_runs(tile, carries, later.data, result.data, length,
                     (Repeat){tile->rows, carries.stride, later.row_stride, result.row_stride},
                     repeat);
    }
}

/* ---- Copies that need no pass of their own ---- */

static Grid grid_of(const Tile *tile, size_t operand) {
    Strides seen = tile->reduce->operands[operand].seen;
    return (Grid){tile->data[operand], seen.across, seen.along};
}

/* Generated code takes whole groups, and must not read past an input. */
static bool is_read_in_groups(const Tile *tile, const TileLink *link) {
    int64_t size = tile->reduce->operands[link->operand].size;
    return !tile->reduce->runs_across && link->seen.along == size &&
           (tile->rows == 1 || link->seen.across == tile->length * size) &&
           tile->rows * tile->length % CPU_WIDEST_SCAN == 0;
}

bool lw_scan_replaces(const Tile *tile, const TileStep *step) {
    const TileScan *scan = &tile->reduce->scan;
    if (step && step == scan->copy_in) {
        return is_read_in_groups(tile, &step->links[0]) && is_read_in_groups(tile, &step->links[1]);
    }
    return step && step == scan->copy_out && tile->span > 0; /* which has carries to take */
}

/* ---- Within a span ---- */

static Grid at_element(Grid rows, int64_t element) {
    rows.data += element * rows.column_stride;
    return rows;
}

/* Memory would be idle while the tile is scanned. So that time is used to fetch the same elements
 * of its outputs, and of the next tile's inputs. */
static void fetch_ahead(const Tile *tile, int64_t first, int64_t count) {
    const CpuReduce *reduce = tile->reduce;
    for (size_t i = 0; i < reduce->operand_count; i++) {
        const TileOperand *operand = &reduce->operands[i];
        bool is_dense = operand->own.along == operand->size &&
                        (tile->rows == 1 || operand->own.across == tile->length * operand->size);
        if (is_dense && (operand->role == ROLE_INPUT || operand->role == ROLE_OUTPUT)) {
            int64_t ahead = operand->role == ROLE_INPUT ? tile->rows * tile->length : 0;
            lw_prefetch(tile->data[i], (ahead + first) * operand->size, count * operand->size);
        }
    }
}

/* Scans within groups of up to `length` elements, and gives their length. */
static int64_t scan_in_registers(Tile *tile, Grid rows, int64_t length) {
    const CpuReduce *reduce = tile->reduce;
    int64_t count = (tile->rows - 1) * rows.row_stride / rows.column_stride + length;
    int64_t piece = reduce->scan.fetches_ahead ? CPU_WIDEST_SCAN : count;
    const TileStep *copy = reduce->scan.copy_in;
    Grid elements = lw_scan_replaces(tile, copy) ? grid_of(tile, copy->links[0].operand) : rows;
    size_t width = 1;
    for (int64_t done = 0; !reduce->runs_across && done < count; done += piece) {
        if (reduce->scan.fetches_ahead && done < tile->rows * length) {
            fetch_ahead(tile, done, piece);
        }
        width = lw_cpu_scan(reduce->scan.chains[0], (size_t)lw_power_above(length),
                            at_element(elements, done).data, at_element(rows, done).data,
                            (size_t)piece, lw_kernel_scratch(tile));
    }
    return (int64_t)width;
}

/* The elements from `first` up to `end` take the prefix before `middle`. */
static void join_halves(Tile *tile, Grid rows, int64_t middle, int64_t first, int64_t end,
                        Repeat repeat) {
    char *last = at_element(rows, middle - 1).data;
    Grid later = at_element(rows, first);
    carry_into(tile, (Carries){&last, 0, rows.row_stride}, later, later, end - first, repeat);
}

static void scan_rows(Tile *tile, Grid rows, int64_t length, bool only_totals) {
    for (int64_t half = scan_in_registers(tile, rows, length); half < length; half *= 2) {
        int64_t step = 2 * half * rows.column_stride;
        int64_t whole = length / (2 * half);
        join_halves(tile, rows, half, only_totals ? 2 * half - 1 : half, 2 * half,
                    (Repeat){whole, step, step, step});
        int64_t middle = (2 * whole + 1) * half;
        if (middle < length) {
            join_halves(tile, rows, middle, middle, length, ONCE);
        }
    }
}

/* One element of each row. */
static void copy_column(const Tile *tile, Grid to, Grid from) {
    lw_copy_grid(&(Grid){to.data, 0, to.row_stride}, &(Grid){from.data, 0, from.row_stride}, 1,
                 tile->rows, tile->reduce->operands[tile->reduce->scan.task->row].size);
}

/* The spans are whole, so their length is a power of two. */
static void store_totals(Tile *tile, Grid rows, size_t operand) {
    const CpuReduce *reduce = tile->reduce;
    int64_t length = tile->length;
    while (!reduce->runs_across && length >= CPU_WIDEST_GROUP &&
           lw_cpu_pair(reduce->scan.chains[0], rows.data,
                       (size_t)(tile->rows * length / CPU_WIDEST_GROUP), lw_kernel_scratch(tile))) {
        length /= CPU_WIDEST_GROUP;
        rows.row_stride /= CPU_WIDEST_GROUP;
    }
    scan_rows(tile, rows, length, true);
    copy_column(tile, (Grid){tile->data[operand], reduce->operands[operand].seen.across, 0},
                at_element(rows, length - 1));
}

/* ---- Between spans ---- */

/* It holds the total of 2^level spans, if the span's number has that bit. */
static Grid line_of(const Tile *tile, int level) {
    const CpuReduce *reduce = tile->reduce;
    int64_t size = reduce->operands[reduce->scan.task->row].size;
    int64_t line = lw_padded_line(reduce->tile_rows, size);
    return (Grid){tile->scratch + reduce->scan.lines + level * line, size, 0};
}

static void take_lines(Tile *tile, uint64_t levels, Grid rows, Grid result, int64_t length) {
    while (levels != 0) {
        int chain = CHAIN_COUNT - 1;
        while (chain > 0 && 1 << chain > lw_count_bits(levels)) {
            chain--;
        }
        char *lines[1 << (CHAIN_COUNT - 1)];
        for (int i = 0; i < 1 << chain; i++, levels &= levels - 1) {
            lines[i] = line_of(tile, lw_lowest_bit(levels)).data;
        }
        carry_into(tile, (Carries){lines, chain, line_of(tile, 0).row_stride}, rows,
                   levels ? rows : result, length, ONCE);
    }
}

static void fetch_lines(Tile *tile, size_t operand) {
    Strides own = tile->reduce->operands[operand].own;
    for (int64_t end = tile->span; end > 0; end &= end - 1) {
        copy_column(tile, line_of(tile, lw_lowest_bit((uint64_t)end)),
                    (Grid){tile->data[operand] + (end - 1) * own.along, own.across, 0});
    }
}

/* The lines carry as the bits of a counter do. */
static void add_line(Tile *tile, Grid rows) {
    int level = lw_lowest_bit((uint64_t)tile->span + 1);
    copy_column(tile, line_of(tile, level), at_element(rows, tile->length - 1));
    take_lines(tile, ((uint64_t)1 << level) - 1, line_of(tile, level), line_of(tile, level), 1);
}

void lw_scan_tile(Tile *tile) {
    const Scan *scan = tile->reduce->scan.task;
    Grid rows = grid_of(tile, scan->row);
    if (lw_leaves_totals(scan)) {
        store_totals(tile, rows, lw_totals_operand(scan));
        return;
    }
    scan_rows(tile, rows, tile->length, false);
    if (scan->is_cut) {
        fetch_lines(tile, scan->carries);
    } else if (tile->span + 1 < tile->reduce->spans) {
        add_line(tile, rows);
    }
    const TileStep *copy = tile->reduce->scan.copy_out;
    Grid result = lw_scan_replaces(tile, copy) ? grid_of(tile, copy->links[1].operand) : rows;
    take_lines(tile, (uint64_t)tile->span, rows, result, tile->length);
}
