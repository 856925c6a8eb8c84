/* What the parts of the type checker share.
 *
 * The checker runs a program on types instead of numbers, and records each step as a node of the
 * typed graph. With an int8 array x, `exp(x) * 2` goes so:
 *
 *   x          is a Value that holds a parameter's node, of type int8
 *   exp(x)     picks an overload, adds the casts that promote x, and adds a call
 *   2          is a Value that holds a literal. It has no node yet, since it has no type
 *   ... * 2    gives it the other operand's type, and adds its node and another call
 *
 * A definition is usually checked once for each list of argument types. That gives an *instance*,
 * which later calls share. One that needs more of its arguments than their types, such as an axis,
 * is checked *in place*: its nodes go into its caller's instance, as if it were written there. */
#ifndef LW_LANG_CHECK_CHECKER_H
#define LW_LANG_CHECK_CHECKER_H

#include "lang/check/promotion.h"
#include "lang/library.h"
#include "lang/typed_graph.h"

typedef enum ValueKind {
    VALUE_UNSET,
    VALUE_LITERAL, /* becomes a node only once its type is known */
    VALUE_TERM,    /* so does any other Python number */
    VALUE_CHOICE,  /* and a choice between Python integers, element by element */
    VALUE_NODE,
    VALUE_TYPE,
    VALUE_NONE,
    VALUE_NAME,
    VALUE_TUPLE,
    VALUE_TABLE /* a library constant's tuple, not read until it is needed */
} ValueKind;

typedef struct Term Term;

typedef struct Value {
    ValueKind kind;
    Type type;
    union {
        Literal literal;
        Term *term;
        const struct Choice *choice;
        Node *node;
        const char *name;
        struct {
            struct Value *items;
            size_t count;
        } tuple;
        const Expr *table;
    };
} Value;

/* An expression that waits for its operands. */
typedef struct Pending {
    const Expr *expr;
    size_t started; /* how many of them */
} Pending;

/* Expressions nest too deeply for a small thread's stack, so they have stacks of their own. */
typedef struct Stacks {
    Pending *pending;
    size_t pending_count, pending_capacity;
    Value *values;
    size_t value_count, value_capacity;
} Stacks;

enum { MAX_TERMS = 4 * LW_MAX_INSTRUCTIONS };

/* The program's terms, which numbers.c explains, and those of them that the host must compute. */
typedef struct TermTable {
    const Program *program;
    bool is_planning; /* this check finds the uses. Otherwise it follows the program's, if any */
    size_t room;      /* how many further inputs the host may pass */
    Calculator calculator;
    Term **terms;
    size_t term_count;
    Map terms_by_step;
    Map choices; /* by the node that each has become */
    NumberUse *uses;
    size_t use_count;
} TermTable;

typedef struct Checker {
    Arena *arena;   /* for the graph */
    Arena *scratch; /* for all else */
    Stacks stacks;
    Value *globals;
    /* How often a global that some definition reads has been assigned again. An instance sees the
     * globals as they were at its call, so a new count needs a new instance. */
    uint32_t reassignments;
    const Instance *top_level;
    Map targets; /* from a function and its arguments' types to how it is called */
    unsigned char key[sizeof(uintptr_t) + sizeof(uint32_t) + LW_MAX_OPERANDS]; /* of `targets` */
    const struct Instantiation *instantiation; /* the innermost shared instance being checked */
    Map own_instances;                         /* of the program's definitions */
    Map reductions;
    TermTable term_table;
    const Node **checked; /* for TypedGraph.checked */
    size_t checked_count;
    bool inlines_program; /* it reduces, so its definitions are checked in place */
    size_t node_count, visit_count;
    const Location *site; /* the innermost call in the user's program */
} Checker;

/* One instance that is being checked. */
typedef struct Frame {
    Checker *checker;
    Instance *instance;
    Value *locals;
    size_t local_count;
    const Location *location; /* of the call or statement at hand */
    Value *returned;          /* NULL unless a definition is being checked in place */
    Value result;             /* of an instance */
    bool is_in_users_code;    /* it is checked in place, and not within a shared instance */
    bool gives_no_names;      /* it is @inline, so its caller's variables name its values */
} Frame;

static inline void lw_count_visits(Checker *checker, size_t count) {
    checker->visit_count += count;
    if (checker->visit_count > MAX_VISITS) {
        lw_refuse_size(checker->arena);
    }
}

/* Whether the values at hand are the user's: in the program's own code, or in a definition that is
 * checked in place there. They follow Python's rules, whereas the library's literals may wrap. */
static inline bool lw_has_users_values(const Frame *frame) {
    return frame->is_in_users_code || !lw_in_library(*frame->location);
}

/* The place in the user's program that has led here. */
static inline const Location *lw_user_site(const Frame *frame) {
    return lw_in_library(*frame->location) ? frame->checker->site : frame->location;
}

static inline DtypeKind lw_kind_of(Value value) {
    return lw_dtype_kind(value.type.dtype);
}

/* A weak bool, integer or float that is the same for every element. */
static inline bool lw_is_python_number(Value value) {
    return value.kind == VALUE_TERM ||
           (value.kind == VALUE_LITERAL && value.type.dtype != LW_COMPLEX128);
}

/* ---- builder.c ---- */

LW_PRINTF(2) _Noreturn void lw_type_error(const Frame *frame, const char *format, ...);
/* The same, but it always points at the user's call, for a mistake in that call's arguments. */
LW_PRINTF(2) _Noreturn void lw_refuse_call(const Frame *frame, const char *format, ...);

/* Literals among the arguments keep their weak types. */
Node *lw_add_node(Frame *frame, NodeKind kind, Type type, const Value *arguments, size_t count);
Value lw_node_value(Node *node);
Value lw_literal_value(Literal literal);
Value lw_integer_value(int64_t integer);
Value lw_bool_value(bool truth);
/* Refuses a tuple, a type, a string or None. */
void lw_require_number(const Frame *frame, Value value);
Node *lw_as_node(Frame *frame, Value value);
/* A node of the top level, in any instance. */
Value lw_import_global(Frame *frame, Node *global);
/* Adds a call of a finished instance. Several results come as a tuple. */
Value lw_add_call(Frame *frame, const Instance *callee, const Value *arguments);
/* The tuple of a node that was just added, and of the further results that `callee` has. */
Value lw_add_results(Frame *frame, Node *first, const Instance *callee);

/* ---- statement.c, expression.c ---- */

/* Fills in an instance whose definition and mode are set. For a program's own definition, Python
 * numbers among `arguments` go in as they are, and this gives what it returns. */
Value lw_check_instance(Checker *checker, Instance *instance, const Type *parameters,
                        const Value *arguments);
/* A Python number goes in and out of such an instance as a Value, and not through the graph. This
 * gives the dummy literal that takes its place there, or any other value as it is. */
Value lw_stand_in(Value value);
/* Adds a definition's nodes to its caller's instance. So its arguments may be axes. */
Value lw_check_in_place(Frame *caller, const Definition *definition, const Value *arguments);
Value lw_check_expression(Frame *frame, const Expr *expr);
/* A tuple or table as a tuple. */
Value lw_expand_tuple(Frame *frame, Value value);

/* ---- instances.c ---- */

/* `definition` is one of the library's, as its function lists it. */
const Instance *lw_library_instance(Frame *frame, const Definition *definition, const Type *types,
                                    lw_mode mode, Platform platform);

/* ---- call.c ---- */

/* `symbol` names the function in messages if it is not NULL. */
Value lw_call(Frame *frame, const Function *function, const char *symbol, const Value *arguments,
              lw_mode mode);
Value lw_call_library(Frame *frame, const char *name, const Value *arguments, lw_mode mode);
/* These two are in the frame's mode. */
Value lw_call_binary(Frame *frame, const char *name, Value x, Value y);
Value lw_call_where(Frame *frame, Value condition, Value x, Value y);
/* Twice the exponent, if it is a literal that literal_powers.lw takes. Otherwise 0. */
int64_t lw_twice_exponent(Value exponent);

/* ---- numbers.c ---- */

/* `constant` is its value if that is known, and otherwise NULL. */
Value lw_input_value(Frame *frame, Node *parameter, const lw_array *constant);
Value lw_large_value(Frame *frame, const Integer *integer);
void lw_name_term(Term *term, const char *name);
/* For Python numbers alone. False unless the library's `function` is one of Python's operations. */
bool lw_fold_numbers(Frame *frame, const char *function, const Value *arguments, size_t count,
                     Value *result);
/* Whether that operation gives an integer for integers. If so, `*counts_bools` says whether it
 * takes a mask as 0 and 1, as + does, or as truth values, as & does. */
bool lw_is_integer_operation(const char *function, bool *counts_bools);
/* Whether a Python integer needs no work on the host: it is known to fit, or is a plain input. */
bool lw_is_at_hand(Frame *frame, Value integer, lw_dtype dtype);
Value lw_as_weak_float(Frame *frame, Value value);
/* Refuses an integer that a negative power makes a fraction. */
Value lw_require_whole(Frame *frame, Value number);
/* The nearest number that an integer type holds. */
Value lw_saturate(Frame *frame, Value number, lw_dtype dtype);
/* Fits a Python integer to an integer array beside it. True if that settles the call's result. */
bool lw_meet_integer_array(Frame *frame, const char *function, Value arguments[2], Value *result);
/* A literal or a node that converts to `dtype` as the number should. */
Value lw_settle_number(Frame *frame, Value number, lw_dtype dtype);
/* The steps that the host must compute at each call, allocated in `home`; NULL if none. */
const Numbers *lw_list_host_steps(Arena *home, Checker *checker);

/* ---- choices.c ---- */

/* where(c, n, m) waits to see whether it meets a float, if n or m may be no int32. */
bool lw_defer_choice(Frame *frame, const char *function, const Value arguments[3], Value *result);
/* After any other call of three arguments: records it, if it chose between Python integers. */
void lw_note_choice(Frame *frame, const char *function, const Value arguments[3], Value result);
/* Does arithmetic on the arms of choices, if that is what the call is. */
bool lw_fold_choices(Frame *frame, const char *function, const Value *arguments, size_t count,
                     Value *result);
/* Gives a node, which is a weak float or a weak integer. */
Value lw_make_choice(Frame *frame, Value value, bool meets_float);

/* ---- convert.c ---- */

/* The cast, whether written or implied. */
Value lw_convert(Frame *frame, Value value, lw_dtype dtype);
/* A weak value for arithmetic with a 16-bit float: of that type, but rounded only to float32. */
Value lw_convert_unrounded(Frame *frame, Value value, lw_dtype dtype);
/* The same register, seen as another type. */
Value lw_relabel(Frame *frame, Value value, lw_dtype dtype);
/* Rounds a 16-bit float that may have come from lw_convert_unrounded. */
Value lw_round_again(Frame *frame, Value value, lw_mode mode);
/* The same value, but weak. */
Value lw_weaken(Frame *frame, Value value);
/* A weak value as a shader holds it at run time: still weak, with 32 bits. */
Value lw_shorten_weak(Frame *frame, Value value);
/* A carrier's value back in its narrow type. Fast mode does not round a float. */
Value lw_narrow(Frame *frame, Value value, lw_dtype dtype, lw_mode mode);
/* Converts each to their common type. */
void lw_unify(Frame *frame, Value *values, size_t count);

#endif
