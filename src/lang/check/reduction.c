/* The library's builtins that work along axes. */
#include <math.h>
#include <string.h>

#include "lang/check/builtins.h"

bool lw_is_axis(Value value) {
    const Value *items = value.kind == VALUE_TUPLE ? value.tuple.items : &value;
    size_t count = value.kind == VALUE_TUPLE ? value.tuple.count : value.kind != VALUE_NONE;
    for (size_t i = 0; i < count && i <= LW_MAX_RANK; i++) { /* more are refused when used */
        if (items[i].kind != VALUE_LITERAL || items[i].type.dtype != LW_INT64) {
            return false;
        }
    }
    return true;
}

static void read_axes(const Frame *frame, Value axis, Reduction *reduction) {
    if (!lw_is_axis(axis)) {
        lw_refuse_call(frame,
                       "axis must be an integer, a tuple of integers or None, written in the "
                       "program: it cannot be an input");
    }
    const Value *items = axis.kind == VALUE_TUPLE ? axis.tuple.items : &axis;
    size_t count = axis.kind == VALUE_TUPLE ? axis.tuple.count : axis.kind != VALUE_NONE;
    memset(reduction->axes, 0, sizeof reduction->axes);
    for (size_t i = 0; i < count; i++) {
        int64_t number = (int64_t)items[i].literal.integer;
        if (i == LW_MAX_RANK || number < -LW_MAX_RANK || number >= LW_MAX_RANK) {
            lw_throw_at(frame->checker->arena, LW_ERROR_VALUE, *frame->checker->site,
                        "axis is out of bounds: an array has at most %d axes", LW_MAX_RANK);
        }
        reduction->axes[i] = (int8_t)number;
    }
    reduction->axis_count = (int8_t)(axis.kind == VALUE_NONE ? ALL_AXES : (int)count);
}

/* The checker's one copy of it. */
static const Reduction *intern(Checker *checker, const Reduction *reduction) {
    size_t length = offsetof(Reduction, axes) + sizeof reduction->axes;
    Reduction *known = lw_map_find(&checker->reductions, reduction, length);
    if (!known) {
        known = lw_arena_copy(checker->arena, reduction, 1, sizeof *known);
        lw_map_add(checker->scratch, &checker->reductions, known, length, known);
    }
    return known;
}

static Value add_node(Frame *frame, NodeKind kind, lw_dtype dtype, const Value *operands,
                      size_t count, const Reduction *reduction) {
    if (frame->instance != frame->checker->top_level) {
        lw_type_error(frame, "only a definition with @reduces can work along axes");
    }
    Node *node = lw_add_node(frame, kind, (Type){dtype, false}, operands, count);
    node->reduction = intern(frame->checker, reduction);
    return count == 1 ? lw_node_value(node) : lw_add_results(frame, node, reduction->combine);
}

/* An infinity stands for the end of any type's range. */
static uint64_t identity_bits(Literal identity, lw_dtype dtype) {
    if (lw_dtype_kind(dtype) >= KIND_FLOAT) {
        return lw_literal_bits(identity, lw_dtype_component(dtype));
    }
    if (identity.dtype != LW_FLOAT64) {
        return identity.integer;
    }
    uint64_t ones = dtype == LW_BOOL ? 1 : UINT64_MAX >> (64 - 8 * lw_dtype_size(dtype));
    bool is_signed = dtype != LW_BOOL && !lw_dtype_is_unsigned(dtype);
    uint64_t largest = ones >> is_signed;
    return signbit(identity.number) ? ones - largest : largest;
}

static const Instance *find_combine(Frame *frame, Value name, const Value *operands, size_t count) {
    const Function *function =
        name.kind == VALUE_NAME ? lw_library_function(frame->checker->arena, name.name) : NULL;
    if (!function || function->declaration->parameter_count != 2 * count) {
        lw_type_error(frame, "the first argument must be the name, in quotes, of a function that "
                             "takes the partials and then the elements");
    }
    Value arguments[2 * MAX_ACCUMULATORS];
    for (size_t i = 0; i < 2 * count; i++) {
        arguments[i] = operands[i % count];
    }
    Value combined = lw_call(frame, function, NULL, arguments, frame->instance->mode);
    const Node *call = combined.kind == VALUE_TUPLE ? combined.tuple.items->node : combined.node;
    bool keeps_types = call->kind == NODE_CALL && call->callee->result_count == count;
    for (size_t i = 0; keeps_types && i < count; i++) {
        keeps_types = call->arguments[i] == operands[i].node &&
                      call->callee->results[i]->type.dtype == operands[i].type.dtype;
    }
    if (!keeps_types) {
        lw_type_error(frame, "%s must take and give the operands' own types", name.name);
    }
    return call->callee;
}

Value lw_reduce_along(Frame *frame, const Value *operands, Reduction reduction, Value axis,
                      Value keepdims) {
    if (keepdims.kind != VALUE_LITERAL || lw_kind_of(keepdims) > KIND_INTEGER) {
        lw_refuse_call(frame, "keepdims must be True or False, written in the program");
    }
    if (reduction.scans && axis.kind == VALUE_TUPLE) {
        lw_refuse_call(frame,
                       "a scan runs along one axis, or along all with None, so axis cannot be a "
                       "tuple");
    }
    reduction.keepdims = keepdims.literal.integer != 0;
    read_axes(frame, axis, &reduction);
    return add_node(frame, NODE_REDUCE, operands->type.dtype, operands,
                    reduction.combine->result_count, &reduction);
}

/* The operand and the identity are single values, or tuples with one for each accumulator. */
Value lw_check_reduce(Frame *frame, const char *name, const Value *arguments) {
    bool is_tuple = arguments[1].kind == VALUE_TUPLE;
    size_t count = is_tuple ? arguments[1].tuple.count : 1;
    if (is_tuple && (arguments[2].kind != VALUE_TUPLE || arguments[2].tuple.count != count ||
                     count < 2 || count > MAX_ACCUMULATORS)) {
        lw_type_error(frame, "a tuple needs 2 to %d operands, and an identity for each",
                      MAX_ACCUMULATORS);
    }
    Reduction reduction = {.picks = strcmp(name, "pick") == 0};
    Value operands[MAX_ACCUMULATORS];
    for (size_t i = 0; i < count; i++) {
        Value operand = is_tuple ? arguments[1].tuple.items[i] : arguments[1];
        Value identity = is_tuple ? arguments[2].tuple.items[i] : arguments[2];
        if (identity.kind != VALUE_LITERAL) {
            lw_type_error(frame, "the identity must be a literal");
        }
        operands[i] = lw_convert(frame, operand, operand.type.dtype);
        reduction.identities[i] = identity_bits(identity.literal, operand.type.dtype);
    }
    reduction.combine = find_combine(frame, arguments[0], operands, count);
    return lw_reduce_along(frame, operands, reduction, arguments[3], arguments[4]);
}

Value lw_check_scan(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    Value operand = lw_convert(frame, arguments[1], arguments[1].type.dtype);
    Reduction reduction = {.combine = find_combine(frame, arguments[0], &operand, 1),
                           .scans = true};
    return lw_reduce_along(frame, &operand, reduction, arguments[2], lw_bool_value(true));
}

Value lw_check_index(Frame *frame, const char *name, const Value *arguments) {
    NodeKind kind = strcmp(name, "position") == 0 ? NODE_POSITION : NODE_COUNT;
    if (kind == NODE_POSITION && arguments[1].kind == VALUE_TUPLE) {
        lw_refuse_call(frame,
                       "an index runs along one axis, or along all with None, so axis cannot be a "
                       "tuple");
    }
    Reduction reduction = {0};
    read_axes(frame, arguments[1], &reduction);
    return add_node(frame, kind, lw_index_dtype(frame), arguments, 1, &reduction);
}
