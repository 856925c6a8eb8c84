/* Interval arithmetic on a program's integers.
 *
 * A load of uint8 lies in [0, 255], so the sum of two lies in [0, 510]. A result that may wrap gets
 * the whole range of its type. The library computes narrow types in 32 bits and wraps each result,
 * so ranges show which wraps, clamps and comparisons change nothing, and how few bits a value
 * needs. */
#include "ir/ranges.h"

#include <math.h>

#include "base/dtype.h"
#include "base/integers.h"
#include "ir/float_bits.h"

static size_t bits_of(IrType type) {
    return 8 * lw_ir_type_size(type);
}

/* ---- Idioms ---- */

static bool negates(const IrProgram *program, IrValue value, IrValue x) {
    const IrInstruction *source = &program->code[value];
    return source->op == IR_SUBTRACT && source->args[1] == x &&
           lw_ir_is_constant(program, source->args[0], 0);
}

IrValue lw_ir_absolute_of(const IrProgram *program, IrValue value) {
    const IrInstruction *max = &program->code[value];
    bool matches = max->op == IR_MAX && lw_ir_is_integer(max->type) &&
                   negates(program, max->args[1], max->args[0]);
    return matches ? max->args[0] : IR_NONE;
}

IrValue lw_ir_extension_of(const IrProgram *program, IrValue value, size_t *bits) {
    const IrInstruction *down = &program->code[value];
    if (down->op != IR_SHIFT_RIGHT_SIGNED) {
        return IR_NONE;
    }
    const IrInstruction *up = &program->code[down->args[0]];
    const IrInstruction *count = &program->code[down->args[1]];
    if (up->op != IR_SHIFT_LEFT || up->args[1] != down->args[1] || count->op != IR_CONSTANT ||
        count->immediate >= bits_of(down->type)) {
        return IR_NONE;
    }
    *bits = bits_of(down->type) - (size_t)count->immediate;
    return up->args[0];
}

/* ---- Ranges ---- */

static const IrRange any_range = {INT64_MIN, INT64_MAX};

IrRange lw_range_of_dtype(lw_dtype dtype) {
    size_t bits = 8 * lw_dtype_size(dtype);
    return lw_dtype_is_unsigned(dtype) && bits < 32 ? lw_unsigned_range(bits)
                                                    : lw_signed_range(bits);
}

static IrRange between(int64_t a, int64_t b) {
    return (IrRange){lw_min(a, b), lw_max(a, b)};
}

static IrRange range_of_sum(IrOp op, IrRange a, IrRange b) {
    if (!lw_range_is_within(lw_range_union(a, b), lw_signed_range(63))) {
        return any_range;
    }
    return op == IR_ADD ? (IrRange){a.least + b.least, a.greatest + b.greatest}
                        : (IrRange){a.least - b.greatest, a.greatest - b.least};
}

static IrRange range_of_product(IrRange a, IrRange b) {
    if (!lw_range_is_within(lw_range_union(a, b), lw_signed_range(32))) {
        return any_range;
    }
    return lw_range_union(between(a.least * b.least, a.least * b.greatest),
                          between(a.greatest * b.least, a.greatest * b.greatest));
}

/* Above the bits that either argument needs, the result only repeats its sign. */
static IrRange range_of_logic(IrOp op, IrRange a, IrRange b) {
    if (op == IR_AND && (a.least >= 0 || b.least >= 0)) {
        return (IrRange){0, lw_min(a.least >= 0 ? a.greatest : INT64_MAX,
                                   b.least >= 0 ? b.greatest : INT64_MAX)};
    }
    IrRange both = lw_range_union(a, b);
    int64_t ones = lw_max(both.greatest, ~both.least);
    for (int distance = 1; distance < 64; distance *= 2) {
        ones |= ones >> distance;
    }
    return (IrRange){both.least < 0 ? ~ones : 0, ones};
}

static IrRange range_of_shift(const IrInstruction *shift, IrRange x, IrRange count) {
    int64_t last = (int64_t)bits_of(shift->type) - 1;
    int64_t fewest = count.least < 0 ? 0 : lw_min(count.least, last);
    int64_t most = count.least < 0 ? last : lw_min(count.greatest, last);
    if (shift->op == IR_SHIFT_LEFT) {
        return most > 30 ? any_range : range_of_product(x, (IrRange){1 << fewest, 1 << most});
    }
    if (shift->op == IR_SHIFT_RIGHT && x.least < 0) {
        return fewest == 0 ? any_range : lw_unsigned_range((size_t)(last + 1 - fewest));
    }
    return (IrRange){lw_min(x.least >> fewest, x.least >> most),
                     lw_max(x.greatest >> fewest, x.greatest >> most)};
}

static IrRange range_of_max(const IrProgram *program, IrValue value, IrRange a, IrRange b) {
    IrRange range = {lw_max(a.least, b.least), lw_max(a.greatest, b.greatest)};
    bool may_wrap = a.least == lw_signed_range(bits_of(program->code[value].type)).least;
    if (lw_ir_absolute_of(program, value) != IR_NONE && !may_wrap) {
        range.least = lw_max(range.least, 0);
    }
    return range;
}

double lw_ir_float_constant(const IrInstruction *source) {
    return source->op != IR_CONSTANT ? NAN
           : source->type == IR_F32  ? lw_float_from_bits((uint32_t)source->immediate)
                                     : lw_double_from_bits(source->immediate);
}

IrRange lw_ir_clamped_range(const IrProgram *program, IrValue value) {
    const IrInstruction *min = &program->code[value];
    if (min->op != IR_MIN || program->code[min->args[0]].op != IR_MAX) {
        return any_range;
    }
    double least = lw_ir_float_constant(&program->code[program->code[min->args[0]].args[1]]);
    double greatest = lw_ir_float_constant(&program->code[min->args[1]]);
    bool is_known = -0x1p31 <= least && least <= greatest && greatest <= 0x1p31;
    return is_known ? (IrRange){(int64_t)least, (int64_t)greatest} : any_range;
}

/* As if the type had no end. */
static IrRange unwrapped_range(const IrProgram *program, const IrRange *ranges, IrValue value) {
    const IrInstruction *instruction = &program->code[value];
    const IrValue *args = instruction->args;
    IrRange a = args[0] == IR_NONE ? any_range : ranges[args[0]];
    IrRange b = args[1] == IR_NONE ? any_range : ranges[args[1]];
    switch (instruction->op) {
    case IR_CONSTANT: {
        int64_t number = instruction->type == IR_I32 ? (int32_t)instruction->immediate
                                                     : (int64_t)instruction->immediate;
        return (IrRange){number, number};
    }
    case IR_LOAD:
        return lw_range_of_dtype(program->operands[instruction->immediate]);
    case IR_ADD:
    case IR_SUBTRACT:
        return range_of_sum(instruction->op, a, b);
    case IR_MULTIPLY:
        return range_of_product(a, b);
    case IR_MIN:
        return (IrRange){lw_min(a.least, b.least), lw_min(a.greatest, b.greatest)};
    case IR_MAX:
        return range_of_max(program, value, a, b);
    case IR_AND:
    case IR_OR:
    case IR_XOR:
        return range_of_logic(instruction->op, a, b);
    case IR_NOT:
        return (IrRange){~a.greatest, ~a.least};
    case IR_SHIFT_LEFT:
    case IR_SHIFT_RIGHT:
    case IR_SHIFT_RIGHT_SIGNED:
        return range_of_shift(instruction, a, b);
    case IR_SELECT:
        return lw_range_union(b, ranges[args[2]]);
    case IR_CONVERT:
        return lw_ir_is_integer(program->code[args[0]].type)
                   ? a
                   : lw_ir_clamped_range(program, args[0]);
    case IR_ZERO_EXTEND:
        return a.least >= 0 ? a : lw_unsigned_range(32);
    default:
        return any_range;
    }
}

IrRange *lw_ir_find_ranges(Arena *arena, const IrProgram *program) {
    IrRange *ranges = lw_arena_take(arena, (size_t)program->length, sizeof *ranges);
    for (IrValue value = 0; value < program->length; value++) {
        IrType type = program->code[value].type;
        ranges[value] = any_range;
        if (lw_ir_is_integer(type)) {
            IrRange range = unwrapped_range(program, ranges, value);
            IrRange whole = lw_signed_range(bits_of(type));
            ranges[value] = lw_range_is_within(range, whole) ? range : whole;
        }
    }
    return ranges;
}
