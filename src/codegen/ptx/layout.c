#include "codegen/ptx/layout.h"

#include <stdio.h>

#include "codegen/ptx/squares.h"
#include "ir/passes.h"

/* Past these, a larger tile only costs registers and compile time. */
enum { MAX_TILE_ELEMENTS = 32, MAX_TILE_BYTES = 256, MAX_TILE_INSTRUCTIONS = 1024 };

enum { BYTES_IN_FLIGHT = 32 };

/* What one element takes. */
typedef struct Cost {
    size_t instructions;
    size_t loaded_bytes;
    size_t moved_bytes;
    size_t widest_bytes;
} Cost;

OperandSet lw_ptx_used_operands(const IrProgram *program) {
    OperandSet used = {0};
    for (IrValue value = 0; value < program->length; value++) {
        IrOp op = program->code[value].op;
        if (lw_ir_is_load(op) || op == IR_STORE) {
            lw_set_add(&used, (size_t)program->code[value].immediate);
        }
    }
    return used;
}

size_t lw_ptx_strided_before(const PtxLayout *layout, OperandSet uniform, size_t operand) {
    size_t count = 0;
    for (size_t earlier = 0; earlier < operand; earlier++) {
        count += lw_ptx_has_strides(layout, uniform, earlier) && !layout->follows[earlier];
    }
    return count;
}

/* With several axes an input may be broadcast, and so come from the cache. Then only the widest
 * is sure to keep memory busy. */
static size_t add_load(size_t loaded_bytes, size_t size, const PtxLayout *layout) {
    if (layout->rank == 1) {
        return loaded_bytes + size;
    }
    return size > loaded_bytes ? size : loaded_bytes;
}

bool *lw_ptx_find_common(Arena *arena, const IrProgram *program, IrVariant variant,
                         const PtxLayout *layout, PtxAccess access) {
    for (size_t operand = 0; operand < program->input_count; operand++) {
        if (layout->accesses[operand] == access) {
            lw_set_add(&variant.uniform, operand);
        }
    }
    return lw_ir_find_uniform(arena, program, variant.uniform);
}

static size_t count_instructions(Arena *arena, const IrProgram *program, IrVariant variant,
                                 const PtxLayout *layout) {
    const bool *is_per_run = lw_ptx_find_common(arena, program, variant, layout, PTX_REPEATED);
    const bool *is_per_column = lw_ptx_find_common(arena, program, variant, layout, PTX_SHARED);
    size_t shares = 0;
    for (IrValue value = program->loop_start; value < program->length; value++) {
        shares += MAX_TILE_ELEMENTS / (is_per_run[value]      ? layout->max_lanes
                                       : is_per_column[value] ? layout->square_rows
                                                              : 1);
    }
    return shares / MAX_TILE_ELEMENTS;
}

static Cost measure_cost(Arena *arena, const IrProgram *program, IrVariant variant,
                         const PtxLayout *layout) {
    OperandSet used = lw_ptx_used_operands(program);
    Cost cost = {.instructions = count_instructions(arena, program, variant, layout)};
    for (size_t operand = 0; operand < program->operand_count; operand++) {
        if (lw_set_has(used, operand) && !lw_set_has(variant.uniform, operand)) {
            bool is_shared = layout->accesses[operand] == PTX_REPEATED && layout->max_lanes > 1;
            is_shared |=
                layout->accesses[operand] == PTX_SHARED || layout->accesses[operand] == PTX_COUNTED;
            size_t size = is_shared ? 1 : lw_dtype_size(program->operands[operand]);
            if (operand < program->input_count) {
                cost.loaded_bytes = add_load(cost.loaded_bytes, size, layout);
            }
            cost.moved_bytes += size;
            cost.widest_bytes = size > cost.widest_bytes ? size : cost.widest_bytes;
        }
    }
    return cost;
}

static bool tile_fits(size_t elements, Cost cost) {
    return elements <= MAX_TILE_ELEMENTS && elements * cost.moved_bytes <= MAX_TILE_BYTES &&
           elements * cost.instructions <= MAX_TILE_INSTRUCTIONS;
}

/* The more a thread computes, the longer its tile must be to keep memory busy. A longer one than
 * that costs a few percent. Measured on an H200. */
static size_t wanted_load_bytes(Cost cost, const PtxLayout *layout) {
    bool finds_each_address = layout->max_lanes == 1 && layout->rank > 1;
    if (cost.instructions <= 2 * cost.moved_bytes && !finds_each_address) {
        return 16;
    }
    return cost.instructions <= 4 * cost.moved_bytes ? 32 : 64;
}

/* A long tile is loaded as it is computed. All at once, its loads would spread over too much of
 * memory, and ptxas by itself may have only one in flight. */
static size_t count_groups_ahead(PtxTile tile, Cost cost) {
    size_t ahead = 2;
    while (ahead < tile.groups && ahead * tile.lanes * cost.loaded_bytes < BYTES_IN_FLIGHT) {
        ahead *= 2;
    }
    return tile.lanes > 1 && ahead < tile.groups ? ahead : 0;
}

/* A square is worth twice the usual room. */
static PtxTile choose_square(Cost cost, const PtxLayout *layout) {
    PtxTile square = {.lanes = layout->max_lanes, .groups = layout->square_rows};
    while (lw_ptx_tile_size(square) > 1 && !tile_fits(lw_ptx_tile_size(square) / 2, cost)) {
        *(square.lanes > square.groups ? &square.lanes : &square.groups) /= 2;
    }
    square.groups_ahead = square.lanes > 1 ? square.groups : 0;
    return square;
}

PtxTile lw_ptx_choose_tile(Arena *arena, const IrProgram *program, IrVariant variant,
                           const PtxLayout *layout) {
    Cost cost = measure_cost(arena, program, variant, layout);
    if (layout->square_rows > 0) {
        return choose_square(cost, layout);
    }
    PtxTile tile = {.lanes = 1, .groups = 1};
    while (tile_fits(2 * lw_ptx_tile_size(tile), cost)) {
        if (tile.lanes < layout->max_lanes && 2 * tile.lanes * cost.widest_bytes <= PTX_ALIGNMENT) {
            tile.lanes *= 2;
        } else if (lw_ptx_tile_size(tile) * cost.loaded_bytes < wanted_load_bytes(cost, layout)) {
            tile.groups *= 2;
        } else {
            break;
        }
    }
    tile.groups_ahead = count_groups_ahead(tile, cost);
    return tile;
}

void lw_ptx_print_parameters(Text *text, const IrProgram *program, IrVariant variant,
                             const PtxLayout *layout) {
    lw_print(text, "    .param .u64 count");
    for (size_t operand = 0; operand < program->operand_count; operand++) {
        size_t size = lw_dtype_size(program->operands[operand]);
        if (lw_ptx_is_by_value(layout, variant.uniform, operand)) {
            lw_print(text, ",\n    .param .align %zu .b8 operand%zu[%zu]", size, operand, size);
        } else {
            lw_print(text, ",\n    .param .u64 operand%zu", operand);
        }
    }
    lw_ptx_declare_geometry(text, layout->rank,
                            lw_ptx_strided_before(layout, variant.uniform, program->operand_count));
    if (layout->square_rows > 0) {
        lw_ptx_declare_patch(text);
    }
}

/* ---- Places ---- */

/* Elements from one of a thread's runs to its next. */
static size_t group_stride(PtxTile tile) {
    return PTX_BLOCK_THREADS * tile.lanes;
}

static PtxRegister first_index(PtxWriter *writer, PtxTile tile) {
    PtxRegister block = lw_ptx_define(writer, PTX_B32, "mov.u32 %%ctaid.x");
    PtxRegister thread = lw_ptx_define(writer, PTX_B32, "mov.u32 %%tid.x");
    PtxRegister in_block =
        lw_ptx_define(writer, PTX_B64, "mul.wide.u32 %s, %zu", thread.name, tile.lanes);
    return lw_ptx_define(writer, PTX_B64, "mad.wide.u32 %s, %zu, %s", block.name,
                         group_stride(tile) * tile.groups, in_block.name);
}

/* With lane = step mod lanes, the index is first + lane + (step - lane) * threads. */
static PtxRegister index_at(PtxWriter *writer, PtxTile tile, PtxRegister first, PtxRegister step) {
    PtxRegister lane = lw_ptx_define(writer, PTX_B32, "and.b32 %s, %zu", step.name, tile.lanes - 1);
    PtxRegister rest = lw_ptx_define(writer, PTX_B32, "sub.u32 %s, %s", step.name, lane.name);
    PtxRegister offset = lw_ptx_define(writer, PTX_B32, "mad.lo.u32 %s, %d, %s", rest.name,
                                       PTX_BLOCK_THREADS, lane.name);
    return lw_ptx_define(writer, PTX_B64, "mad.wide.u32 %s, 1, %s", offset.name, first.name);
}

PtxPlace lw_ptx_first_place(PtxWriter *writer, const PtxLayout *layout, OperandSet uniform,
                            PtxTile tile) {
    PtxPlace place = {.layout = layout, .uniform = uniform};
    if (layout->square_rows > 0) {
        place.position = lw_ptx_find_square(writer, layout->rank, tile);
    } else {
        place.index = first_index(writer, tile);
    }
    return place;
}

PtxPlace lw_ptx_place_at(PtxWriter *writer, const PtxPlace *first, PtxTile tile, PtxRegister step) {
    PtxPlace place = *first;
    if (first->layout->square_rows > 0) {
        place.position = lw_ptx_in_square(writer, &first->position, tile, step);
    } else {
        place.index = index_at(writer, tile, first->index, step);
    }
    return place;
}

PtxRegister lw_ptx_is_outside(PtxWriter *writer, const PtxPlace *place) {
    if (place->layout->square_rows > 0) {
        return lw_ptx_is_past_rows(writer, &place->position);
    }
    PtxRegister count = lw_ptx_define(writer, PTX_B64, "ld.param.u64 [count]");
    return lw_ptx_define(writer, PTX_PREDICATE, "setp.ge.u64 %s, %s", place->index.name,
                         count.name);
}

/* ---- Addresses ---- */

static PtxAddress start_of(PtxWriter *writer, const PtxLayout *layout, size_t operand) {
    PtxRegister pointer = lw_ptx_define(writer, PTX_B64, "ld.param.u64 [operand%zu]", operand);
    if (layout->accesses[operand] == PTX_COUNTED) {
        return (PtxAddress){.base = pointer};
    }
    return (PtxAddress){.space = "global",
                        .base =
                            lw_ptx_define(writer, PTX_B64, "cvta.to.global.u64 %s", pointer.name),
                        .is_unaligned = layout->accesses[operand] == PTX_BYTEWISE};
}

PtxAddress lw_ptx_uniform_address(PtxWriter *writer, const PtxLayout *layout, size_t operand) {
    if (layout->accesses[operand] != PTX_DENSE) {
        return start_of(writer, layout, operand);
    }
    PtxAddress address = {.space = "param"};
    snprintf(address.base.name, sizeof address.base.name, "operand%u", (uint8_t)operand);
    return address;
}

static PtxRun flat_run(PtxWriter *writer, const PtxPlace *first, size_t distance) {
    PtxRun run = {.first = first, .distance = distance};
    if (lw_ptx_strided_before(first->layout, first->uniform, LW_MAX_OPERANDS) > 0) {
        PtxRegister narrow = lw_ptx_define(writer, PTX_B32, "cvt.u32.u64 %s", first->index.name);
        PtxRegister index =
            lw_ptx_define(writer, PTX_B32, "add.u32 %s, %zu", narrow.name, distance);
        run.position = lw_ptx_position(writer, first->layout->rank, index);
    }
    return run;
}

PtxRun *lw_ptx_runs(PtxWriter *writer, const PtxPlace *first, PtxTile tile) {
    PtxRun *runs = lw_arena_allocate(writer->code.arena, tile.groups, sizeof *runs);
    for (size_t group = 0; group < tile.groups; group++) {
        runs[group] = first->layout->square_rows > 0
                          ? (PtxRun){first, group, first->position}
                          : flat_run(writer, first, group * group_stride(tile));
    }
    return runs;
}

static size_t array_number(const PtxRun *run, size_t operand) {
    return lw_ptx_strided_before(run->first->layout, run->first->uniform, operand + 1) - 1;
}

static PtxAddress advance(PtxWriter *writer, const PtxRun *run, size_t operand, PtxAddress address,
                          int axis, size_t steps) {
    PtxRegister stride =
        lw_ptx_stride(writer, run->position.rank, array_number(run, operand), axis);
    address.base = lw_ptx_define(writer, PTX_B64, "mad.lo.u64 %s, %zu, %s", stride.name, steps,
                                 address.base.name);
    return address;
}

PtxAddress lw_ptx_run_address(PtxWriter *writer, const PtxRun *run, size_t operand,
                              lw_dtype dtype) {
    const PtxLayout *layout = run->first->layout;
    PtxAddress address = start_of(writer, layout, operand);
    if (!lw_ptx_has_strides(layout, run->first->uniform, operand)) {
        address.base =
            lw_ptx_define(writer, PTX_B64, "mad.lo.u64 %s, %zu, %s", run->first->index.name,
                          lw_dtype_size(dtype), address.base.name);
        address.offset = run->distance * lw_dtype_size(dtype);
        return address;
    }
    size_t leader = operand;
    while (layout->follows[leader]) {
        leader--;
    }
    if (leader < operand) { /* ptxas computes the leader's address only once */
        PtxRegister distance = lw_ptx_define(writer, PTX_B64, "sub.u64 %s, %s", address.base.name,
                                             start_of(writer, layout, leader).base.name);
        PtxRegister base = lw_ptx_run_address(writer, run, leader, dtype).base;
        address.base = lw_ptx_define(writer, PTX_B64, "add.u64 %s, %s", base.name, distance.name);
        return address;
    }
    address.base =
        lw_ptx_strided_address(writer, address.base, array_number(run, operand), &run->position);
    return layout->square_rows > 0
               ? advance(writer, run, operand, address, layout->rank - 2, run->distance)
               : address;
}

PtxAddress lw_ptx_next_lane(PtxWriter *writer, const PtxRun *run, size_t operand,
                            PtxAddress address) {
    return advance(writer, run, operand, address, run->position.rank - 1, 1);
}
