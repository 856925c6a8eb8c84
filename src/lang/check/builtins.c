#include "lang/check/builtins.h"

#include <string.h>

#include "base/memory.h"
#include "lang/check/steps.h"

static lw_dtype require_type(const Frame *frame, Value value) {
    if (value.kind != VALUE_TYPE) {
        lw_type_error(frame, "the last argument must be a type");
    }
    return value.type.dtype;
}

static Value add_typed(Frame *frame, NodeKind kind, lw_dtype dtype, const Value *arguments,
                       size_t count) {
    return lw_node_value(lw_add_node(frame, kind, (Type){dtype, false}, arguments, count));
}

static Value add_primitive(Frame *frame, IrOp op, lw_dtype dtype, const Value *arguments) {
    size_t arity = (size_t)lw_ir_ops[op].arity;
    Value result = add_typed(frame, NODE_PRIMITIVE, dtype, arguments, arity);
    result.node->primitive.op = op;
    return result;
}

static Value check_cast(Frame *frame, const char *name, const Value *arguments) {
    return lw_convert(frame, arguments[0], lw_dtype_from_name(name));
}

static Value check_type(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    lw_require_number(frame, arguments[0]);
    return (Value){.kind = VALUE_TYPE, .type = {arguments[0].type.dtype, false}};
}

static Value check_astype(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    return lw_convert(frame, arguments[0], require_type(frame, arguments[1]));
}

static Value check_narrow(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    return lw_narrow(frame, arguments[0], require_type(frame, arguments[1]), frame->instance->mode);
}

static size_t register_size(lw_dtype dtype) {
    return lw_dtype_kind(dtype) == KIND_COMPLEX ? 0 : lw_ir_type_size(lw_ir_type_of(dtype));
}

static Value check_bitcast(Frame *frame, const char *name, const Value *arguments) {
    lw_dtype dtype = require_type(frame, arguments[1]);
    lw_require_number(frame, arguments[0]);
    if (register_size(dtype) != register_size(arguments[0].type.dtype) || !register_size(dtype)) {
        lw_type_error(frame, "%s needs two real types of one width, not %s and %s", name,
                      lw_dtype_name(arguments[0].type.dtype), lw_dtype_name(dtype));
    }
    return add_typed(frame, NODE_BITCAST, dtype, arguments, 1);
}

static Value check_is_uniform(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    return add_primitive(frame, IR_IS_UNIFORM, LW_BOOL, arguments);
}

static Value check_is_weak(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    lw_require_number(frame, arguments[0]);
    return lw_bool_value(arguments[0].type.is_weak);
}

static Value check_is_float8(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    lw_require_number(frame, arguments[0]);
    return lw_bool_value(lw_dtype_is_float8(arguments[0].type.dtype));
}

static Value check_twice_exponent(Frame *frame, const char *name, const Value *arguments) {
    (void)frame, (void)name;
    return lw_integer_value(lw_twice_exponent(arguments[0]));
}

static Value check_stop_gradient(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    lw_require_number(frame, arguments[0]);
    return arguments[0];
}

static Value check_shapes(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    Checker *checker = frame->checker;
    if (arguments[0].kind == VALUE_NODE && frame->instance == checker->top_level) {
        checker->checked =
            lw_arena_grow(checker->arena, checker->checked, checker->checked_count, sizeof(Node *));
        checker->checked[checker->checked_count++] = arguments[0].node;
    }
    return arguments[0];
}

static Value check_contracting(Frame *frame, const char *name, const Value *arguments) {
    if (arguments[0].kind != VALUE_NODE || arguments[0].node->kind != NODE_PRIMITIVE) {
        lw_type_error(frame, "%s takes a primitive", name);
    }
    arguments[0].node->primitive.contracts = true;
    return arguments[0];
}

static Value check_complex(Frame *frame, const char *name, const Value *arguments) {
    Value parts[] = {arguments[0], arguments[1]};
    lw_unify(frame, parts, 2);
    if (!lw_dtypes_have(DTYPES_FLOAT, parts[0].type.dtype)) {
        lw_type_error(frame, "%s takes float32 or float64", name);
    }
    lw_dtype dtype = parts[0].type.dtype == LW_FLOAT32 ? LW_COMPLEX64 : LW_COMPLEX128;
    return add_typed(frame, NODE_COMPLEX, dtype, parts, 2);
}

static Value check_part(Frame *frame, const char *name, const Value *arguments) {
    lw_dtype dtype = arguments[0].type.dtype;
    if (lw_dtype_kind(dtype) != KIND_COMPLEX) {
        lw_type_error(frame, "%s takes a complex number", name);
    }
    NodeKind kind = strcmp(name, "_real") == 0 ? NODE_REAL : NODE_IMAGINARY;
    return add_typed(frame, kind, lw_dtype_component(dtype), arguments, 1);
}

static Value require_tuple(Frame *frame, Value value) {
    value = lw_expand_tuple(frame, value);
    if (value.kind != VALUE_TUPLE) {
        lw_type_error(frame, "this needs a tuple of numbers");
    }
    return value;
}

static Value multiply_add(Frame *frame, Value a, Value b, Value c) {
    Value arguments[] = {a, b, c};
    return lw_call_library(frame, "fma", arguments, frame->instance->mode);
}

static Value check_horner(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    Value coefficients = require_tuple(frame, arguments[1]);
    size_t degree = coefficients.tuple.count - 1;
    Value sum = coefficients.tuple.items[degree];
    while (degree-- > 0) {
        sum = multiply_add(frame, sum, arguments[0], coefficients.tuple.items[degree]);
    }
    return sum;
}

/* Each round joins neighbouring terms, and squares the variable. */
static Value check_estrin(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    Value coefficients = require_tuple(frame, arguments[1]);
    size_t count = coefficients.tuple.count;
    Value *terms =
        lw_arena_copy(frame->checker->scratch, coefficients.tuple.items, count, sizeof *terms);
    Value power = arguments[0];
    for (; count > 1; count = (count + 1) / 2) {
        for (size_t i = 0; i < count; i += 2) {
            terms[i / 2] =
                i + 1 < count ? multiply_add(frame, terms[i + 1], power, terms[i]) : terms[i];
        }
        Value factors[] = {power, power};
        power = count > 2 ? lw_call_library(frame, "multiply", factors, LW_STRICT) : power;
    }
    return terms[0];
}

static const IrTable *make_table(Frame *frame, const ExprList *items, lw_dtype dtype) {
    size_t size = lw_dtype_size(dtype);
    void *entries = lw_arena_allocate(frame->checker->arena, items->count, size);
    for (size_t i = 0; i < items->count; i++) {
        const Expr *item = items->items[i];
        if (item->kind != EXPR_LITERAL ||
            lw_dtype_kind(item->literal.dtype) > lw_dtype_kind(dtype)) {
            lw_type_error(frame, "entry %zu is not a literal for %s", i, lw_dtype_name(dtype));
        }
        uint64_t bits = lw_literal_bits(item->literal, dtype);
        if (size == 4) {
            ((uint32_t *)entries)[i] = (uint32_t)bits;
        } else {
            ((uint64_t *)entries)[i] = bits;
        }
    }
    IrTable table = {lw_ir_type_of(dtype), items->count, entries};
    return lw_arena_copy(frame->checker->arena, &table, 1, sizeof table);
}

static Value check_lookup(Frame *frame, const char *name, const Value *arguments) {
    lw_dtype dtype = require_type(frame, arguments[2]);
    const ExprList *items = arguments[0].kind == VALUE_TABLE ? &arguments[0].table->operands : NULL;
    if (!items || (items->count & (items->count - 1)) != 0) {
        lw_type_error(frame, "%s takes a constant tuple whose length is a power of two", name);
    }
    lw_dtype index = arguments[1].type.dtype;
    if (lw_dtype_kind(index) != KIND_INTEGER || lw_dtype_size(dtype) != register_size(dtype) ||
        register_size(index) != register_size(dtype)) {
        lw_type_error(frame, "%s takes an integer index as wide as its entries", name);
    }
    Value result = add_typed(frame, NODE_LOOKUP, dtype, &arguments[1], 1);
    result.node->table = make_table(frame, items, dtype);
    return result;
}

/* IR_OP_COUNT if `name` is not an underscore and the name of a primitive that the library uses. */
static IrOp find_primitive(const char *name) {
    for (int op = IR_ADD; name[0] == '_' && op < IR_IS_UNIFORM; op++) {
        if (op != IR_BITCAST && lw_same_name(name + 1, lw_ir_ops[op].name)) {
            return (IrOp)op;
        }
    }
    return IR_OP_COUNT;
}

static Value check_primitive(Frame *frame, const char *name, const Value *arguments) {
    IrOp op = find_primitive(name);
    if ((op == IR_MIN || op == IR_MAX) && frame->is_in_users_code &&
        lw_is_python_number(arguments[0]) &&
        lw_is_python_number(arguments[1])) { /* see call_with_python_integers */
        return lw_call_library(frame, op == IR_MIN ? "minimum" : "maximum", arguments, LW_STRICT);
    }
    const IrOpInfo *info = &lw_ir_ops[op];
    size_t arity = (size_t)info->arity;
    Value operands[3] = {{0}};
    memcpy(operands, arguments, arity * sizeof *operands);
    size_t conditions = op == IR_SELECT;
    lw_unify(frame, operands + conditions, arity - conditions);

    lw_dtype from = operands[arity - 1].type.dtype;
    lw_dtype to = info->result == RESULT_STATED ? require_type(frame, arguments[arity])
                  : info->result == RESULT_MASK ? LW_BOOL
                                                : from;
    bool types_fit =
        op == IR_SELECT ? operands[0].type.dtype == LW_BOOL : lw_dtype_kind(from) != KIND_COMPLEX;
    if (!types_fit || !((info->types >> lw_ir_type_of(from)) & 1) ||
        !lw_ir_loop(op, lw_ir_type_of(to), lw_ir_type_of(from))) {
        lw_type_error(frame, "%s does not take %s to %s", name, lw_dtype_name(from),
                      lw_dtype_name(to));
    }
    return add_primitive(frame, op, to, operands);
}

static const Builtin cast = {NULL, 1, check_cast};
static const Builtin primitive = {NULL, 0, check_primitive};
static const Builtin step = {NULL, 0, lw_check_step};
static const Builtin stop_gradient = {"stop_gradient", 1, check_stop_gradient};
/* graph/gradient.c has rewritten these before a program is checked. */
static const Builtin grad = {"grad", 2, NULL};
static const Builtin derivative = {"derivative", 2, NULL};
static const Builtin *const gradient_builtins[] = {&stop_gradient, &grad, &derivative};
static const Builtin library_builtins[] = {
    {"type", 1, check_type},
    {"astype", 2, check_astype},
    {"narrow", 2, check_narrow},
    {"bitcast", 2, check_bitcast},
    {"is_uniform", 1, check_is_uniform},
    {"is_weak", 1, check_is_weak},
    {"is_float8", 1, check_is_float8},
    {"twice_exponent", 1, check_twice_exponent},
    {"horner", 2, check_horner},
    {"estrin", 2, check_estrin},
    {"lookup", 3, check_lookup},
    {"check_shapes", 1, check_shapes},
    {"contracting", 1, check_contracting},
    {"reduce", 5, lw_check_reduce},
    {"pick", 5, lw_check_reduce},
    {"scan", 3, lw_check_scan},
    {"element_count", 2, lw_check_index},
    {"position", 2, lw_check_index},
    {"arrange", 3, lw_check_arrange},
    {"written", 3, lw_check_written},
    {"_complex", 2, check_complex},
    {"_real", 1, check_part},
    {"_imag", 1, check_part},
};

bool lw_differentiates(const CallExpr *call) {
    return call->builtin == &grad || call->builtin == &derivative;
}

const Builtin *lw_find_builtin(const char *name, Location location) {
    if (lw_dtype_from_name(name) != LW_NO_DTYPE) {
        return &cast;
    }
    for (size_t i = 0; i < LW_COUNT(gradient_builtins); i++) {
        if (lw_same_name(name, gradient_builtins[i]->name)) {
            return gradient_builtins[i];
        }
    }
    if (!lw_in_library(location)) {
        return lw_step_kind(name) != NOT_A_STEP ? &step : NULL;
    }
    for (size_t i = 0; i < LW_COUNT(library_builtins); i++) {
        if (lw_same_name(name, library_builtins[i].name)) {
            return &library_builtins[i];
        }
    }
    return find_primitive(name) != IR_OP_COUNT ? &primitive : NULL;
}

size_t lw_builtin_arity(Arena *arena, const Expr *call) {
    const Builtin *builtin = call->call.builtin;
    const char *name = call->call.name;
    if (builtin == &step) {
        return lw_step_arity(arena, name, call->location);
    }
    if (builtin != &primitive) {
        return builtin->arity;
    }
    const IrOpInfo *info = &lw_ir_ops[find_primitive(name)];
    return (size_t)info->arity + (info->result == RESULT_STATED);
}
