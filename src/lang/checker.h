/* What the parts of the type checker share. It runs each definition on types instead of numbers,
 * once for each set of argument types, and records the steps as the typed graph. */
#ifndef LW_LANG_CHECKER_H
#define LW_LANG_CHECKER_H

#include "lang/graph.h"
#include "lang/library.h"
#include "lang/promotion.h"

typedef enum ValueKind {
    VALUE_UNSET,
    VALUE_LITERAL, /* becomes a node only once its type is known */
    VALUE_NODE,
    VALUE_TYPE,
    VALUE_NONE,
    VALUE_NAME,
    VALUE_TUPLE,
    VALUE_TABLE /* a library constant's tuple, not read until it is needed */
} ValueKind;

typedef struct Value {
    ValueKind kind;
    Type type;
    union {
        Literal literal;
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

typedef struct Checker {
    Arena *arena;   /* for the graph */
    Arena *scratch; /* for all else */
    Stacks stacks;
    Value *globals;
    uint32_t reassignments; /* of globals that definitions read, and see as at their call */
    const Instance *top_level;
    Map targets;   /* from a function and its arguments' types to how it is called */
    Map instances; /* from a definition and its parameters' types */
    unsigned char key[sizeof(uintptr_t) + sizeof(uint32_t) + LW_MAX_OPERANDS]; /* for those two */
    Map reductions;
    bool inlines_program; /* it reduces, so its definitions are checked in place */
    size_t node_count, visit_count;
    const Location *site; /* the innermost call in the user's program */
} Checker;

/* One instance that is being checked. */
typedef struct Frame {
    Checker *checker;
    Instance *instance;
    Value *locals;
    const Location *location; /* of the call or statement at hand */
    Value *returned;          /* NULL unless a definition is being checked in place */
} Frame;

static inline void lw_count_visits(Checker *checker, size_t count) {
    checker->visit_count += count;
    if (checker->visit_count > MAX_VISITS) {
        lw_refuse_size(checker->arena);
    }
}

/* ---- graph_builder.c ---- */

LW_PRINTF(2) _Noreturn void lw_type_error(const Frame *frame, const char *format, ...);

/* Literals among the arguments keep their weak types. */
Node *lw_add_node(Frame *frame, NodeKind kind, Type type, const Value *arguments, size_t count);
Value lw_node_value(Node *node);
Value lw_literal_value(Literal literal);
/* Refuses a tuple or a type. */
void lw_require_number(const Frame *frame, Value value);
Node *lw_as_node(Frame *frame, Value value);
/* Adds a call of a finished instance. Several results come as a tuple. */
Value lw_add_call(Frame *frame, const Instance *callee, const Value *arguments);

/* ---- check.c, check_expression.c ---- */

/* Fills in an instance whose definition and mode are set. */
void lw_check_instance(Checker *checker, Instance *instance, const Type *parameters);
/* Adds a definition's nodes to its caller's instance. So its arguments may be axes. */
Value lw_check_in_place(Frame *caller, const Definition *definition, const Value *arguments);
Value lw_check_expression(Frame *frame, const Expr *expr);
/* A tuple or table as a tuple. */
Value lw_expand_tuple(Frame *frame, Value value);

/* ---- check_call.c ---- */

/* `symbol` names the function in messages if it is not NULL. */
Value lw_call(Frame *frame, const Function *function, const char *symbol, const Value *arguments,
              lw_mode mode);
Value lw_call_library(Frame *frame, const char *name, const Value *arguments, lw_mode mode);

/* ---- convert.c ---- */

/* The cast, whether written or implied. */
Value lw_convert(Frame *frame, Value value, lw_dtype dtype);
/* A weak value as a shader holds it at run time: still weak, with 32 bits. */
Value lw_shorten_weak(Frame *frame, Value value);
/* A carrier's value back in its narrow type. Fast mode does not round a float. */
Value lw_narrow(Frame *frame, Value value, lw_dtype dtype, lw_mode mode);
/* Converts each to their common type. */
void lw_unify(Frame *frame, Value *values, size_t count);

#endif
