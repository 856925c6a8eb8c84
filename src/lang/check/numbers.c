/* The checker's side of Python's numbers, which lang/numbers.h explains.
 *
 * An operation on them adds no node. It gives a literal, or a *term*: a step that the host can
 * compute. Only where a term meets a type does it become a node, which is the first that applies of
 *   - a literal, or an input as it is;
 *   - a further input, which the host computes at each call;
 *   - the term's steps as code. Emitted text has no host, and a call has room for only so many. */
#include "lang/check/checker.h"

#include <string.h>

#include "base/memory.h"
#include "ir/float_bits.h"

struct Term {
    NumberStep step;
    uint32_t index;
    Type type;
    const char *function; /* the library's for this step; NULL if it gives its argument */
    const char *name;
    struct {
        const Instance *instance; /* that it was last written in */
        Value value;
    } code[2]; /* by whether it may be computed in floats */
};

static Value float_value(double number) {
    return lw_literal_value((Literal){.dtype = LW_FLOAT64, .number = number});
}

static bool is_known(Value value) {
    return value.kind == VALUE_LITERAL || value.term->step.op == OP_CONSTANT;
}

static Number number_of(Frame *frame, Value known) {
    if (known.kind == VALUE_TERM) {
        return known.term->step.constant;
    }
    return known.type.dtype == LW_FLOAT64
               ? (Number){.kind = NUMBER_FLOAT, .real = known.literal.number}
               : lw_integer_number(&frame->checker->term_table.calculator, known.literal.integer,
                                   known.type.dtype == LW_UINT64);
}

/* ---- Terms ---- */

static bool is_leaf(const NumberStep *step) {
    return step->op == OP_CONSTANT || step->op == OP_INPUT;
}

static Value term_value(Term *term) {
    return (Value){.kind = VALUE_TERM, .type = term->type, .term = term};
}

/* Equal steps are one term, so that they take one input. `identity` tells constants apart. */
static Value add_term(Frame *frame, NumberStep step, lw_dtype dtype, const char *function,
                      uint64_t identity) {
    Arena *scratch = frame->checker->scratch;
    TermTable *table = &frame->checker->term_table;
    uint64_t key[] = {(uint64_t)step.op << 16 | (uint64_t)step.constant.kind << 8 | dtype,
                      step.arguments[0], (uint64_t)step.arguments[1] << 32 | step.arguments[2],
                      identity};
    Term *term = lw_map_find(&table->terms_by_step, key, sizeof key);
    if (term) {
        return term_value(term);
    }
    if (table->term_count == MAX_TERMS) {
        lw_refuse_size(scratch);
    }
    bool is_short = frame->instance->platform == PLATFORM_SHADER && step.op != OP_CONSTANT;
    term = lw_arena_allocate(scratch, 1, sizeof *term);
    *term = (Term){.step = step,
                   .index = (uint32_t)table->term_count,
                   .type = {is_short ? lw_short_dtype(dtype) : dtype, true},
                   .function = function};
    table->terms = lw_arena_grow(scratch, table->terms, table->term_count, sizeof(Term *));
    table->terms[table->term_count++] = term;
    lw_map_add(scratch, &table->terms_by_step, lw_arena_copy(scratch, key, 1, sizeof key),
               sizeof key, term);
    return term_value(term);
}

static Value constant_term(Frame *frame, Number number, lw_dtype dtype, uint64_t identity) {
    return add_term(frame, (NumberStep){.op = OP_CONSTANT, .constant = number}, dtype, NULL,
                    identity);
}

static uint32_t index_of(Frame *frame, Value value) {
    if (value.kind == VALUE_LITERAL) {
        value =
            constant_term(frame, number_of(frame, value), value.type.dtype, value.literal.integer);
    }
    return value.term->index;
}

/* A literal, if one can hold it. It is of `kind`, or else a float. */
static Value known_value(Frame *frame, Number number, DtypeKind kind) {
    if (number.kind == NUMBER_FLOAT || (number.kind == NUMBER_SMALL && kind == KIND_FLOAT)) {
        return float_value(number.kind == NUMBER_FLOAT ? number.real : (double)number.small);
    }
    if (number.kind == NUMBER_SMALL) {
        return kind == KIND_BOOL ? lw_bool_value(number.small != 0)
                                 : lw_integer_value(number.small);
    }
    if (kind == KIND_INTEGER && lw_number_fits(number, LW_UINT64)) {
        return lw_literal_value(
            (Literal){.dtype = LW_UINT64, .integer = lw_integer_low_bits(number.large)});
    }
    lw_dtype dtype = kind == KIND_BOOL ? LW_BOOL : kind == KIND_INTEGER ? LW_INT64 : LW_FLOAT64;
    return constant_term(frame, number, dtype, frame->checker->term_table.term_count);
}

Value lw_large_value(Frame *frame, const Integer *integer) {
    return known_value(frame, (Number){.kind = NUMBER_LARGE, .large = integer}, KIND_INTEGER);
}

static bool has_digits(const Frame *frame, size_t input) {
    return frame->checker->top_level->nodes[input]->type.dtype == LW_UINT8;
}

Value lw_input_value(Frame *frame, Node *parameter, const lw_array *constant) {
    Value value = lw_node_value(parameter);
    if (!value.type.is_weak || lw_kind_of(value) == KIND_COMPLEX) {
        return value;
    }
    if (constant) {
        Calculator *calculator = &frame->checker->term_table.calculator;
        return known_value(frame, lw_read_weak_input(calculator, constant, lw_user_site(frame)),
                           lw_kind_of(value));
    }
    NumberStep step = {
        .op = OP_INPUT, .arguments = {parameter->index}, .site = lw_user_site(frame)};
    lw_dtype dtype =
        has_digits(frame, parameter->index) ? LW_INT64 : lw_long_type(value.type).dtype;
    value = add_term(frame, step, dtype, NULL, 0);
    value.term->name = parameter->name;
    return value;
}

void lw_name_term(Term *term, const char *name) {
    term->name = term->name ? term->name : name;
}

/* ---- Operations ---- */

typedef enum Typing {
    ARITHMETIC, /* a bool counts as an integer */
    QUOTIENT,
    COMPARISON,
    CHOICE, /* the operands' highest kind */
    BITWISE,
    SHIFT,
    LOGIC
} Typing;

typedef struct Operation {
    const char *function;
    NumberOp op;
    Typing typing;
    int64_t second; /* the step's second argument, if the function has only one */
} Operation;

static const Operation operations[] = {
    {"add", OP_ADD, ARITHMETIC, 0},
    {"subtract", OP_SUBTRACT, ARITHMETIC, 0},
    {"multiply", OP_MULTIPLY, ARITHMETIC, 0},
    {"divide", OP_DIVIDE, QUOTIENT, 0},
    {"floor_divide", OP_FLOOR_DIVIDE, ARITHMETIC, 0},
    {"mod", OP_MOD, ARITHMETIC, 0},
    {"trunc_divide", OP_TRUNC_DIVIDE, ARITHMETIC, 0},
    {"fmod", OP_FMOD, ARITHMETIC, 0},
    {"pow", OP_POW, ARITHMETIC, 0},
    {"square", OP_POW, ARITHMETIC, 2},
    {"negative", OP_NEGATIVE, ARITHMETIC, 0},
    {"positive", OP_MULTIPLY, ARITHMETIC, 1},
    {"abs", OP_ABS, ARITHMETIC, 0},
    {"equal", OP_EQUAL, COMPARISON, 0},
    {"not_equal", OP_NOT_EQUAL, COMPARISON, 0},
    {"less", OP_LESS, COMPARISON, 0},
    {"less_equal", OP_LESS_EQUAL, COMPARISON, 0},
    {"greater", OP_GREATER, COMPARISON, 0},
    {"greater_equal", OP_GREATER_EQUAL, COMPARISON, 0},
    {"where", OP_WHERE, CHOICE, 0},
    {"maximum", OP_MAXIMUM, CHOICE, 0},
    {"minimum", OP_MINIMUM, CHOICE, 0},
    {"bitwise_and", OP_AND, BITWISE, 0},
    {"bitwise_or", OP_OR, BITWISE, 0},
    {"bitwise_xor", OP_XOR, BITWISE, 0},
    {"invert", OP_XOR, SHIFT, -1},
    {"left_shift", OP_SHIFT_LEFT, SHIFT, 0},
    {"right_shift", OP_SHIFT_RIGHT, SHIFT, 0},
    {"keyword_not", OP_EQUAL, LOGIC, 0},
    {"keyword_and", OP_AND, LOGIC, 0},
    {"keyword_or", OP_OR, LOGIC, 0},
};

static const Operation *find_operation(const char *function) {
    for (size_t i = 0; i < LW_COUNT(operations); i++) {
        if (lw_same_name(function, operations[i].function)) {
            return &operations[i];
        }
    }
    return NULL;
}

/* Whether it can take integers out of their range. */
static bool can_grow(const Operation *operation) {
    NumberOp op = operation->op;
    bool divides = op == OP_FLOOR_DIVIDE || op == OP_MOD || op == OP_TRUNC_DIVIDE || op == OP_FMOD;
    return op == OP_SHIFT_LEFT || (operation->typing == ARITHMETIC && !divides);
}

static Value add_step(Frame *frame, NumberOp op, const char *function, DtypeKind kind, Value x,
                      Value y, Value z) {
    NumberStep step = {.op = op, .site = lw_user_site(frame)};
    if (is_known(x) && is_known(y) && is_known(z)) {
        Number number =
            lw_apply_step(&frame->checker->term_table.calculator, &step, number_of(frame, x),
                          number_of(frame, y), number_of(frame, z));
        return known_value(frame, number, kind);
    }
    Value arguments[] = {x, y, z};
    lw_dtype dtype = kind == KIND_BOOL ? LW_BOOL : kind == KIND_INTEGER ? LW_INT64 : LW_FLOAT64;
    for (size_t i = 0; i < LW_COUNT(arguments); i++) {
        step.arguments[i] = index_of(frame, arguments[i]);
        bool is_unsigned = lw_long_type(arguments[i].type).dtype == LW_UINT64;
        dtype = kind == KIND_INTEGER && is_unsigned ? LW_UINT64 : dtype;
    }
    return add_term(frame, step, dtype, function, 0);
}

bool lw_is_integer_operation(const char *function, bool *counts_bools) {
    const Operation *operation = find_operation(function);
    Typing typing = operation ? operation->typing : LOGIC;
    *counts_bools = operation && (typing == ARITHMETIC || can_grow(operation));
    return typing == ARITHMETIC || typing == SHIFT || typing == BITWISE;
}

bool lw_fold_numbers(Frame *frame, const char *function, const Value *arguments, size_t count,
                     Value *result) {
    if (lw_same_name(function, "reciprocal") && lw_kind_of(arguments[0]) <= KIND_INTEGER) {
        return lw_fold_numbers(frame, "divide", (Value[]){lw_integer_value(1), arguments[0]}, 2,
                               result);
    }
    bool keeps_0_and_1 = lw_same_name(function, "sign") || lw_same_name(function, "conj");
    if (keeps_0_and_1 && lw_kind_of(arguments[0]) == KIND_BOOL) {
        return lw_fold_numbers(frame, "positive", arguments, 1, result);
    }
    const Operation *operation = find_operation(function);
    if (!operation) {
        return false;
    }
    Value x = arguments[0];
    Value y = count > 1 ? arguments[1] : lw_integer_value(operation->second);
    Value last = arguments[count - 1];
    Value first = arguments[operation->op == OP_WHERE];
    DtypeKind kind = lw_kind_of(first) > lw_kind_of(last) ? lw_kind_of(first) : lw_kind_of(last);
    Typing typing = operation->typing;
    if (((typing == BITWISE || typing == SHIFT) && kind == KIND_FLOAT) ||
        (typing == LOGIC && kind != KIND_BOOL)) {
        return false; /* the library has the message */
    }
    if (typing == LOGIC && count == 2) { /* a fault on the side that Python skips does not count */
        bool is_and = operation->op == OP_AND;
        *result = add_step(frame, OP_WHERE, "where", kind, x, is_and ? y : x, is_and ? x : y);
        return true;
    }
    bool is_reciprocal = operation->op == OP_POW && y.kind == VALUE_LITERAL &&
                         y.type.dtype == LW_INT64 && (int64_t)y.literal.integer < 0;
    if (typing == QUOTIENT || is_reciprocal) {
        kind = KIND_FLOAT;
    } else if (typing == COMPARISON) {
        kind = KIND_BOOL;
    } else if ((typing == ARITHMETIC || typing == SHIFT) && kind == KIND_BOOL) {
        kind = KIND_INTEGER;
    }
    *result = add_step(frame, operation->op, operation->function, kind, x, y, count > 2 ? last : y);
    return true;
}

Value lw_as_weak_float(Frame *frame, Value value) {
    return lw_kind_of(value) == KIND_FLOAT
               ? value
               : lw_call_binary(frame, "multiply", value, float_value(1));
}

Value lw_require_whole(Frame *frame, Value number) {
    return add_step(frame, OP_WHOLE, NULL, lw_kind_of(number), number, number, number);
}

/* ---- Beside integer arrays ---- */

static bool has_host(const Frame *frame) {
    const TermTable *table = &frame->checker->term_table;
    return table->is_planning || (table->program && table->program->numbers);
}

/* Whether the device gets it whole as the caller gave it. A shader's integers are too short. */
static bool is_plain_input(const Frame *frame, Value value) {
    return value.kind == VALUE_TERM && value.term->step.op == OP_INPUT &&
           !has_digits(frame, value.term->step.arguments[0]) &&
           (lw_kind_of(value) != KIND_INTEGER || frame->instance->platform != PLATFORM_SHADER);
}

bool lw_is_at_hand(Frame *frame, Value integer, lw_dtype dtype) {
    return is_known(integer) ? lw_number_fits(number_of(frame, integer), dtype)
                             : is_plain_input(frame, integer);
}

Value lw_saturate(Frame *frame, Value number, lw_dtype dtype) {
    bool is_unsigned = lw_dtype_is_unsigned(dtype);
    uint64_t largest = UINT64_MAX >> (64 - 8 * lw_dtype_size(dtype) + !is_unsigned);
    uint64_t least = is_unsigned ? 0 : ~largest;
    /* In code, a number cannot pass a bound that its type does not hold. */
    bool is_exact = is_known(number) || has_host(frame);
    lw_dtype own = number.type.dtype;
    if (is_exact || lw_integer_fits(least, false, own)) {
        number = lw_call_binary(frame, "maximum", number, lw_integer_value((int64_t)least));
    }
    if (is_exact || lw_integer_fits(largest, true, own)) {
        Literal bound = {.dtype = largest > INT64_MAX ? LW_UINT64 : LW_INT64, .integer = largest};
        number = lw_call_binary(frame, "minimum", number, lw_literal_value(bound));
    }
    return number;
}

/* A number outside the array's type compares with every element as it does with 0. */
static Value compare_with_array(Frame *frame, const char *function, const Value *arguments,
                                size_t side) {
    Value array = arguments[1 - side];
    array = lw_kind_of(array) == KIND_BOOL ? lw_convert(frame, array, LW_INT32) : array;
    Value nearest = lw_saturate(frame, arguments[side], array.type.dtype);
    Value pair[2];
    pair[side] = lw_convert(frame, nearest, array.type.dtype);
    pair[1 - side] = array;
    Value inside = lw_call_binary(frame, function, pair[0], pair[1]);
    pair[side] = arguments[side];
    pair[1 - side] = lw_integer_value(0);
    Value outside = lw_call_binary(frame, function, pair[0], pair[1]);
    return lw_call_where(frame, lw_call_binary(frame, "equal", nearest, arguments[side]), inside,
                         outside);
}

static bool is_call_of(const Node *node, const char *function) {
    const Definition *callee = node->kind == NODE_CALL ? node->callee->definition : NULL;
    return callee && lw_in_library(callee->location) && lw_same_name(callee->name, function);
}

/* It looks through casts, since the negation of a narrow integer ends in one. */
static bool is_negation(const Node *node) {
    while (node->kind == NODE_BITCAST || is_call_of(node, lw_dtype_name(node->type.dtype))) {
        node = node->arguments[0];
    }
    return is_call_of(node, "negative");
}

bool lw_meet_integer_array(Frame *frame, const char *function, Value arguments[2], Value *result) {
    size_t side = lw_is_python_number(arguments[1]);
    Value number = arguments[side];
    Value array = arguments[1 - side];
    if (!lw_is_python_number(number) || lw_kind_of(number) != KIND_INTEGER ||
        array.kind != VALUE_NODE || lw_kind_of(array) > KIND_INTEGER) {
        return false;
    }
    const Operation *operation = find_operation(function);
    if (operation && operation->op == OP_POW && side == 1) {
        arguments[1] = add_step(frame, OP_EXPONENT, NULL, KIND_INTEGER, number, number, number);
    }
    if (operation && operation->op == OP_POW && side == 0 && is_negation(array.node)) {
        lw_throw_at(frame->checker->arena, LW_ERROR_VALUE, *lw_user_site(frame),
                    "this power of integers would truncate to 0; write a float, as in 10.0 ** -i");
    }
    lw_dtype dtype = lw_kind_of(array) == KIND_BOOL ? LW_INT32 : array.type.dtype;
    if (!operation || lw_is_at_hand(frame, number, dtype)) {
        return false;
    }
    if (operation->op == OP_DIVIDE) {
        arguments[side] = lw_as_weak_float(frame, number);
    } else if (operation->typing == COMPARISON && (is_known(number) || has_host(frame))) {
        *result = compare_with_array(frame, function, arguments, side);
        return true;
    }
    return false;
}

/* ---- Becoming a node ---- */

static Value top_level_input(Frame *frame, size_t index) {
    return lw_import_global(frame, frame->checker->top_level->nodes[index]);
}

static Value known_as(Frame *frame, Value known, lw_dtype dtype) {
    uint64_t bits = lw_number_bits(&frame->checker->term_table.calculator, number_of(frame, known),
                                   dtype, lw_user_site(frame));
    if (lw_dtype_kind(dtype) == KIND_FLOAT) {
        return float_value(dtype == LW_FLOAT32 ? (double)lw_float_from_bits((uint32_t)bits)
                                               : lw_double_from_bits(bits));
    }
    lw_dtype weak = dtype == LW_BOOL || dtype == LW_UINT64 ? dtype : LW_INT64;
    return lw_literal_value((Literal){.dtype = weak, .integer = bits});
}

/* Gives its place among the uses, or SIZE_MAX if the plan has no such use. */
static size_t use_term(Frame *frame, const Term *term, lw_dtype dtype) {
    Arena *scratch = frame->checker->scratch;
    TermTable *table = &frame->checker->term_table;
    const Numbers *planned = table->program ? table->program->numbers : NULL;
    const NumberUse *uses = planned ? planned->uses : table->uses;
    size_t count = planned ? planned->passed_count : table->use_count;
    for (size_t i = 0; i < count && i < table->room; i++) {
        if (uses[i].term == term->index && uses[i].dtype == dtype) {
            return i;
        }
    }
    if (!table->is_planning) {
        return SIZE_MAX;
    }
    table->uses = lw_arena_grow(scratch, table->uses, count, sizeof *uses);
    table->uses[table->use_count++] = (NumberUse){0, term->index, dtype, lw_user_site(frame)};
    return count < table->room ? count : SIZE_MAX;
}

/* Whether the step's arguments may be computed in floats. That keeps emitted text from wrapping or
 * truncating wherever the value ends up as a float. */
static bool passes_floats(const Frame *frame, const Term *term, bool in_floats) {
    const Operation *operation = term->function ? find_operation(term->function) : NULL;
    if (has_host(frame) || !operation) {
        return false;
    }
    if (lw_dtype_kind(term->type.dtype) != KIND_INTEGER) {
        return true;
    }
    return in_floats && (operation->typing == CHOICE || can_grow(operation));
}

static Value write_leaf(Frame *frame, Term *term, bool in_floats) {
    Value value = term_value(term);
    if (term->step.op == OP_INPUT && has_digits(frame, term->step.arguments[0])) {
        lw_throw_at(frame->checker->arena, LW_ERROR_VALUE, *lw_user_site(frame),
                    "input '%s' has more than 64 bits, which this code cannot take at run time; "
                    "make it a constant or a float",
                    term->name);
    }
    if (term->step.op == OP_INPUT) {
        return top_level_input(frame, term->step.arguments[0]);
    }
    bool is_shader = frame->instance->platform == PLATFORM_SHADER;
    lw_dtype dtype = term->type.dtype;
    bool is_long = lw_kind_of(value) == KIND_INTEGER &&
                   !lw_number_fits(term->step.constant, is_shader ? LW_INT32 : dtype);
    return known_as(frame, value, in_floats && is_long ? LW_FLOAT64 : dtype);
}

static Value write_step(Frame *frame, const Term *term, bool in_floats) {
    Value arguments[3];
    const Operation *operation = term->function ? find_operation(term->function) : NULL;
    NumberOp op = term->step.op;
    bool grows = in_floats && (op == OP_MULTIPLY || op == OP_POW || op == OP_SHIFT_LEFT);
    for (size_t i = 0; i < 3; i++) {
        Value value =
            frame->checker->term_table.terms[term->step.arguments[i]]->code[in_floats].value;
        if (!operation) {
            return value;
        }
        bool counts = operation->typing == ARITHMETIC || operation->typing == SHIFT ||
                      operation->typing == QUOTIENT;
        if (counts && lw_kind_of(value) == KIND_BOOL) {
            value = lw_call_where(frame, value, lw_integer_value(1), lw_integer_value(0));
        }
        bool is_float = grows || (op == OP_POW && lw_dtype_kind(term->type.dtype) == KIND_FLOAT);
        arguments[i] = is_float ? lw_as_weak_float(frame, value) : value;
    }
    if (grows && op == OP_SHIFT_LEFT) {
        Value scale = lw_call_library(frame, "exp2", &arguments[1], frame->instance->mode);
        return lw_call_binary(frame, "multiply", arguments[0], scale);
    }
    return lw_call_library(frame, term->function, arguments, frame->instance->mode);
}

/* A chain of terms may be as long as the program, so this keeps a stack of its own. */
static Value write_code(Frame *frame, Term *root, bool root_in_floats) {
    typedef struct Waiting {
        Term *term;
        bool in_floats;
        struct Waiting *below;
    } Waiting;
    Arena *scratch = frame->checker->scratch;
    for (Waiting *top = &(Waiting){root, root_in_floats, NULL}; top;) {
        Term *term = top->term;
        if (term->code[top->in_floats].instance == frame->instance) {
            top = top->below;
            continue;
        }
        lw_count_visits(frame->checker, 1);
        Waiting next = {NULL, passes_floats(frame, term, top->in_floats), top};
        for (size_t i = 0; !is_leaf(&term->step) && !next.term && i < 3; i++) {
            Term *argument = frame->checker->term_table.terms[term->step.arguments[i]];
            next.term =
                argument->code[next.in_floats].instance == frame->instance ? NULL : argument;
        }
        if (next.term) {
            top = lw_arena_copy(scratch, &next, 1, sizeof next);
            continue;
        }
        Value value = is_leaf(&term->step) ? write_leaf(frame, term, top->in_floats)
                                           : write_step(frame, term, next.in_floats);
        if (value.kind == VALUE_NODE && !value.node->name) {
            value.node->name = term->name;
        }
        if (term->step.op != OP_CONSTANT) {
            use_term(frame, term, term->type.dtype); /* the host checks that the device can */
        }
        term->code[top->in_floats].instance = frame->instance;
        term->code[top->in_floats].value = value;
    }
    return root->code[root_in_floats].value;
}

/* The type in which the host hands a number over, on its way to `dtype`. */
static lw_dtype ready_dtype(const Frame *frame, Value number, lw_dtype dtype) {
    if (lw_kind_of(number) == KIND_BOOL ||
        (lw_kind_of(number) == KIND_INTEGER && lw_dtype_kind(dtype) == KIND_INTEGER)) {
        return lw_kind_of(number) == KIND_BOOL ? LW_BOOL : dtype;
    }
    bool is_short = frame->instance->platform == PLATFORM_SHADER && !is_known(number);
    return is_short || lw_dtype_component(dtype) == LW_FLOAT32 ? LW_FLOAT32 : LW_FLOAT64;
}

Value lw_settle_number(Frame *frame, Value number, lw_dtype dtype) {
    if (number.kind == VALUE_LITERAL) {
        bool must_fit = lw_kind_of(number) == KIND_INTEGER && lw_dtype_kind(dtype) == KIND_INTEGER;
        return must_fit && lw_has_users_values(frame) ? known_as(frame, number, dtype) : number;
    }
    if (dtype == LW_BOOL && lw_kind_of(number) != KIND_BOOL) {
        return lw_settle_number(
            frame, lw_call_binary(frame, "not_equal", number, lw_integer_value(0)), dtype);
    }
    lw_dtype ready = ready_dtype(frame, number, dtype);
    if (is_known(number)) {
        return known_as(frame, number, ready);
    }
    bool is_float = lw_dtype_kind(ready) == KIND_FLOAT;
    if (is_plain_input(frame, number) && (is_float || ready == number.type.dtype)) {
        return top_level_input(frame, number.term->step.arguments[0]);
    }
    size_t place = use_term(frame, number.term, ready);
    if (place == SIZE_MAX) {
        return write_code(frame, number.term, is_float && !has_host(frame));
    }
    const TermTable *table = &frame->checker->term_table;
    if (table->is_planning) { /* this graph will be thrown away */
        return lw_node_value(lw_add_node(frame, NODE_LITERAL, (Type){ready, false}, NULL, 0));
    }
    return top_level_input(frame, table->program->input_count - table->room + place);
}

/* ---- What the host computes ---- */

const Numbers *lw_list_host_steps(Arena *home, Checker *checker) {
    TermTable *table = &checker->term_table;
    if (table->use_count == 0) {
        return NULL;
    }
    /* For each term that is needed, first 1 and then its place among the steps. */
    uint32_t *places = lw_arena_allocate(checker->scratch, table->term_count, sizeof *places);
    for (size_t i = 0; i < table->use_count; i++) {
        places[table->uses[i].term] = 1;
    }
    size_t count = 0;
    for (size_t i = table->term_count; i-- > 0;) {
        const NumberStep *step = &table->terms[i]->step;
        for (size_t k = 0; places[i] && !is_leaf(step) && k < 3; k++) {
            places[step->arguments[k]] = 1;
        }
        count += places[i];
    }
    NumberStep *steps = lw_arena_take(home, count, sizeof *steps);
    for (size_t i = 0, next = 0; i < table->term_count; i++) {
        if (!places[i]) {
            continue;
        }
        NumberStep step = table->terms[i]->step;
        for (size_t k = 0; !is_leaf(&step) && k < 3; k++) {
            step.arguments[k] = places[step.arguments[k]];
        }
        if (step.constant.kind == NUMBER_LARGE) {
            step.constant.large = lw_copy_integer(home, step.constant.large);
        }
        places[i] = (uint32_t)next;
        steps[next++] = step;
    }
    NumberUse *uses = lw_arena_copy(home, table->uses, table->use_count, sizeof *uses);
    for (size_t i = 0; i < table->use_count; i++) {
        uses[i].step = places[uses[i].term];
    }
    Numbers numbers = {steps, count, uses, table->use_count,
                       table->use_count < table->room ? table->use_count : table->room};
    return lw_arena_copy(home, &numbers, 1, sizeof numbers);
}
