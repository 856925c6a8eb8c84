#include "codegen/cpu/rules.h"

#include "base/dtype.h"

Vector lw_constant_lanes(Lowering *lowering, bool value) {
    return lw_splat(lowering, 8, value ? UINT64_MAX : 0);
}

/* An argument without its negation, if it has one. That toggles `is_negated`. */
static Vector strip_sign(Lowering *lowering, IrValue value, bool *is_negated) {
    const IrInstruction *source = lw_source(lowering, value);
    if (source->op != IR_NEGATE || lw_source(lowering, source->args[0])->op == IR_ABS) {
        return lw_vector_of(lowering, value);
    }
    *is_negated = !*is_negated;
    return lw_arg(lowering, source, 0);
}

FmaTerms lw_fma_terms(Lowering *lowering, const IrInstruction *fma) {
    FmaTerms terms = {.negates_product = false};
    terms.a = strip_sign(lowering, fma->args[0], &terms.negates_product);
    terms.b = strip_sign(lowering, fma->args[1], &terms.negates_product);
    terms.c = strip_sign(lowering, fma->args[2], &terms.negates_addend);
    return terms;
}

Choice lw_choice_of(Lowering *lowering, const IrInstruction *select) {
    LoweredValue mask = lw_mask_of(lowering, select->args[0], lw_width_of(select));
    return (Choice){.mask = mask.vector,
                    .if_set = select->args[mask.is_inverted ? 2 : 1],
                    .if_clear = select->args[mask.is_inverted ? 1 : 2]};
}

Vector lw_merge_mask(Lowering *lowering, LoweredValue mask) {
    const Selection *selection = lowering->machine.target->selection;
    Vector any = lw_single(mask.vector.low);
    if (mask.vector.high != mask.vector.low) {
        unsigned opcode = mask.is_inverted ? selection->mask_and : selection->mask_or;
        any = lw_binary(lowering, opcode, any, lw_single(mask.vector.high));
    }
    if (!mask.is_inverted) {
        return any;
    }
    return lw_binary(lowering, selection->mask_xor, any, selection->constant_mask(lowering, true));
}

Access lw_access_of(const Lowering *lowering, const IrInstruction *instruction) {
    const IrProgram *program = lowering->machine.program;
    lw_dtype dtype = program->operands[instruction->immediate];
    size_t offset = lowering->first_element * lw_dtype_size(dtype);
    Access access = {.place = {SPACE_ELEMENTS, (uint16_t)instruction->immediate, (int32_t)offset},
                     .dtype = dtype,
                     .part_size = lw_dtype_size(lw_dtype_component(dtype)),
                     .is_complex = lw_dtype_kind(dtype) == KIND_COMPLEX};
    if (instruction < program->code + program->loop_start) {
        access.place.space = SPACE_UNIFORM;
        access.place.offset = instruction->op == IR_LOAD_IMAGINARY ? (int32_t)access.part_size : 0;
    }
    return access;
}

Vector lw_whole_vectors(Lowering *lowering, Place place, size_t size) {
    size_t vector_size = lowering->machine.target->vector_size;
    Vector vector = lw_fetch(lowering, IN_MEMORY, place);
    if (size > vector_size) {
        vector.high = lw_fetch(lowering, IN_MEMORY, lw_advanced(place, vector_size)).low;
    }
    return vector;
}

static Virtual move_piece(Lowering *lowering, unsigned opcode, Place place, size_t size,
                          Virtual value) {
    const Virtual args[] = {value, NO_VIRTUAL, NO_VIRTUAL};
    unsigned bytes = size < PIECE_SIZE ? (unsigned)size : PIECE_SIZE;
    return lw_add_operation(lowering, opcode, bytes, args, place);
}

Vector lw_load_piece(Lowering *lowering, unsigned opcode, Place place, size_t size) {
    return lw_single(move_piece(lowering, opcode, place, size, NO_VIRTUAL));
}

void lw_store_piece(Lowering *lowering, unsigned opcode, Place place, size_t size, Virtual value) {
    move_piece(lowering, opcode, place, size, lw_read_before_stores(lowering, value));
}

/* ---- Gathers ---- */

enum { UNKNOWN_RISE = -1, DEEPEST_ADDRESS = 4, ELEMENT_SIZES = 4 };

/* By how much a value rises from each lane to the next. */
static int64_t rise_of(const Lowering *lowering, IrValue value, int depth) {
    const IrInstruction *source = lw_source(lowering, value);
    if (value < lowering->machine.program->loop_start) {
        return 0;
    }
    if (source->op == IR_LOAD) {
        return lw_set_has(lowering->machine.consecutive, source->immediate) ? 1 : UNKNOWN_RISE;
    }
    if (depth == 0 || (source->op != IR_ADD && source->op != IR_SHIFT_LEFT)) {
        return UNKNOWN_RISE;
    }
    int64_t first = rise_of(lowering, source->args[0], depth - 1);
    if (source->op == IR_ADD) {
        int64_t second = rise_of(lowering, source->args[1], depth - 1);
        return first < 0 || second < 0 ? UNKNOWN_RISE : first + second;
    }
    const IrInstruction *count = lw_source(lowering, source->args[1]);
    bool is_known = first >= 0 && count->op == IR_CONSTANT && count->immediate < ELEMENT_SIZES;
    return is_known ? first << count->immediate : UNKNOWN_RISE;
}

Vector lw_gather_packed(Lowering *lowering, const IrInstruction *gather, unsigned load_opcode,
                        GatherRegister *gather_register) {
    size_t size = lw_dtype_size((lw_dtype)gather->immediate);
    size_t lanes = lowering->machine.lanes;
    size_t count = lanes * size > lowering->machine.target->vector_size ? 2 : 1;
    size_t bytes = lanes * size / count;
    bool are_neighbours = rise_of(lowering, gather->args[0], DEEPEST_ADDRESS) == (int64_t)size;
    Virtual registers[2];
    for (size_t i = 0; i < count; i++) {
        if (are_neighbours) {
            Vector addresses = lw_arg(lowering, gather, 0);
            Vector half = lw_single(i ? addresses.high : addresses.low);
            registers[i] =
                lw_unary_with(lowering, load_opcode, (unsigned)lw_lowest_bit(bytes), half).low;
        } else {
            registers[i] = gather_register(lowering, gather, i * lanes / 2, bytes);
        }
    }
    return count == 1 ? lw_single(registers[0]) : (Vector){registers[0], registers[1]};
}

Vector lw_gather_piece(Lowering *lowering, unsigned opcode, const IrInstruction *gather,
                       size_t first) {
    size_t size = lw_dtype_size((lw_dtype)gather->immediate);
    size_t held = lowering->machine.target->vector_size / sizeof(uint64_t);
    Vector addresses = lw_arg(lowering, gather, 0);
    unsigned immediate = (unsigned)(first % held * ELEMENT_SIZES) + (unsigned)lw_lowest_bit(size);
    Vector piece = lw_unary_with(lowering, opcode, immediate,
                                 lw_single(first < held ? addresses.low : addresses.high));
    return lw_is_split(lowering) && held * size < PIECE_SIZE
               ? lw_binary_with(lowering, opcode + 1, immediate, lw_single(addresses.high), piece)
               : piece;
}

GatheredPiece lw_gathered_piece(const Operation *operation, size_t vector_size) {
    unsigned size = 1U << operation->immediate % ELEMENT_SIZES;
    unsigned held = (unsigned)(vector_size / sizeof(uint64_t));
    return (GatheredPiece){size, operation->immediate / ELEMENT_SIZES,
                           held * size < PIECE_SIZE ? held : PIECE_SIZE / size};
}

/* ---- Scans ---- */

Vector lw_spreading_order(Lowering *lowering, size_t group, size_t offset, size_t width) {
    uint32_t order[LARGEST_VECTOR / 4];
    for (size_t byte = 0; byte < LARGEST_VECTOR; byte += 4) {
        order[byte / 4] = (uint32_t)(byte - byte % group + offset + byte % width) / 4;
    }
    return lw_pooled(lowering, order);
}

Vector lw_odd_pieces(Lowering *lowering, size_t piece) {
    uint8_t bytes[LARGEST_VECTOR];
    for (size_t i = 0; i < LARGEST_VECTOR; i++) {
        bytes[i] = i & piece ? UINT8_MAX : 0;
    }
    return lw_pooled(lowering, bytes);
}
