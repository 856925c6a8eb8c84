/* The syntax tree of a program, or of a part of the library.
 *
 * Operators and subscripts are calls in it: `a + b` is add(a, b), with the symbol "+". The parser
 * gives each variable its slot as it reads. A call may come before its definition, so a second
 * pass, *binding*, finds each call's function and puts its arguments in the parameters' order. */
#ifndef LW_LANG_SYNTAX_TREE_H
#define LW_LANG_SYNTAX_TREE_H

#include "base/map.h"
#include "base/once.h"
#include "lang/lang.h"
#include "lang/syntax/literal.h"

typedef struct Expr Expr;
typedef struct Function Function;
typedef struct Builtin Builtin;

typedef struct ExprList {
    Expr **items;
    size_t count;
} ExprList;

typedef enum ExprKind {
    EXPR_LITERAL,
    EXPR_LOCAL,
    EXPR_GLOBAL,
    EXPR_TYPE,
    EXPR_NONE,
    EXPR_NAME, /* a string: a function's name, or a choice such as pad's mode */
    EXPR_TUPLE,
    EXPR_ITEM,    /* operands: the tuple and the index */
    EXPR_SAVE,    /* its operand, also kept in a local: the b of a < b < c */
    EXPR_KEYWORD, /* an argument with its `name`, until it is bound */
    EXPR_CALL
} ExprKind;

/* A name at the top level: a program's input or variable, or a library constant. */
typedef struct Global {
    const char *name;
    Location first_use;
    size_t slot;
    size_t read_count;
    bool is_assigned;
    bool is_read_in_definition;
    bool is_read_first; /* at the top level, before any assignment */
    const Expr *constant;
} Global;

typedef struct Local {
    const char *name;
    size_t slot;
} Local;

typedef struct CallExpr {
    const char *name;
    const char *symbol; /* the operator that it was written as, or NULL */
    /* Binding sets one of these, and puts the operands in the parameters' order. */
    const Function *function;
    const Builtin *builtin;
} CallExpr;

struct Expr {
    ExprKind kind;
    bool is_parenthesised;
    uint8_t nesting; /* of a call */
    Location location;
    ExprList operands;
    union {
        Literal literal;
        Local local;
        Global *global;
        lw_dtype dtype;
        const char *name;
        CallExpr call;
    };
};

typedef struct Block {
    struct Statement *statements;
    size_t count;
} Block;

typedef enum StatementKind {
    STATEMENT_ASSIGN, /* targets = value */
    STATEMENT_RETURN,
    STATEMENT_FOR,  /* for targets[0] in range(value): body */
    STATEMENT_RARE, /* if rare(value): body */
    STATEMENT_IF,   /* if value: body else: otherwise, where the value is a literal */
    STATEMENT_RAISE
} StatementKind;

typedef struct Statement {
    StatementKind kind;
    Location location;
    ExprList targets; /* locals, or at the top level globals */
    Expr *value;
    Block body, otherwise;
    const char *message;
} Statement;

typedef struct Parameter {
    const char *name;
    Location location;
    uint32_t dtypes; /* a bit for each type in the annotation; 0 if there is none */
    Expr *default_value;
    size_t slot; /* for a parameter of the top level, the slot of its global */
} Parameter;

/* What a weak integer does where it meets an integer type that cannot hold it. */
typedef enum WeakOverflow { OVERFLOW_REFUSED, OVERFLOW_WIDENED, OVERFLOW_SATURATED } WeakOverflow;

/* The arguments of @public; NULL where one is left out. */
typedef struct Publication {
    const char *group, *aliases;
    const char *strict, *fast, *fast64, *gpu, *shader;
    const char *complex, *fast_complex, *shader_complex;
    const char *size; /* what a real error is measured against, if not the result */
    WeakOverflow overflow;
    /* These follow from the group. */
    bool promotes_integers_to_float64; /* and not to the narrowest float that holds them */
    bool only_chooses;                 /* it compares or picks, and does no arithmetic */
    bool takes_float8;                 /* it only moves elements */
} Publication;

/* What is made of one of the library's definitions when it is first needed, and then shared. */
typedef struct OnDemand {
    Once with_body;
    _Atomic(struct SharedInstance *) instances;
} OnDemand;

/* One `def`, or the top level of a program. Its first locals are its parameters. */
typedef struct Definition {
    const char *name;
    Location location;      /* of its name */
    const char *body_start; /* past the docstring */
    Parameter *parameters;
    size_t parameter_count;
    size_t keyword_only_count; /* of the last ones, which follow a bare `*` */
    size_t local_count;
    Block body;
    ExprList calls; /* in the module's scratch memory */
    int nesting;
    Span docstring;
    const Publication *publication;
    Platform only; /* PLATFORM_IEEE for a definition that serves them all */
    bool is_fast;
    bool is_native;
    bool is_strict;
    bool raises;                   /* its body is a raise */
    OnDemand *on_demand;           /* set if only its header has been parsed */
    bool reduces;                  /* it has @reduces, so it is checked in place in its caller */
    bool arranges;                 /* it has @arranges: the same, but it moves elements */
    bool is_inline;                /* it is checked in place too, but goes element by element */
    bool is_flat;                  /* its derivative is 0 wherever it has one */
    const Publication *derivative; /* set for a rule of differentiation, with its bound if any */
} Definition;

/* Whether a parameter takes only a number or an array. Otherwise it is a setting of a function that
 * works along axes, such as `axis`, and may also be given None, a string or a tuple. */
static inline bool lw_takes_number(const Definition *definition, size_t index) {
    const Parameter *parameter = &definition->parameters[index];
    return !definition->reduces || parameter->dtypes ||
           (definition->publication && !definition->arranges &&
            index + definition->keyword_only_count < definition->parameter_count &&
            strcmp(parameter->name, "axis") != 0);
}

/* A name that can be called. */
struct Function {
    Definition **overloads;
    size_t overload_count;
    Definition *declaration; /* the public overload, or else the first */
};

typedef struct Module {
    Arena *scratch; /* holds its maps and lists, which last only until it is bound */
    Map functions_by_name;
    Function **functions;
    size_t function_count;
    Map globals_by_name;
    Global **globals;
    size_t global_count;
    Definition top_level;
    size_t argument_count; /* of the calls that are bound, defaults included */
    bool reduces;          /* some call in it is of a definition that does */
    bool differentiates;   /* some call in it is of grad or derivative */
    const Function *main;  /* if it stands in for the last line */
} Module;

/* These add to a module: a whole program, or the one item of the library that is at `start`. */
void lw_parse(Arena *arena, const Source *source, Module *module);
/* All but the body. */
Definition *lw_parse_header(Arena *arena, Location start, Module *module);
/* Gives a copy of the header that has its body. */
Definition *lw_parse_body(Arena *arena, const Definition *header, Module *module);
const Expr *lw_parse_constant(Arena *arena, Location start, Module *module);

/* A limit on the front end's work: it counts expressions, arguments and variables each time that
 * they are met. The limit on instructions is not enough, since all of these may fold away. */
enum { MAX_VISITS = 40 * LW_MAX_INSTRUCTIONS };

/* For a program that passes this or another limit on the way to its instructions. */
_Noreturn void lw_refuse_size(Arena *arena);

/* Refuses more inputs and outputs than the limit. */
void lw_check_operand_count(Arena *arena, size_t count);

/* If a call's name is an operator's symbol, makes it the call that parsing the operator gives. */
bool lw_make_operator(Arena *arena, Expr *call);

/* Resolves each call in a definition, or in the module's top level. */
void lw_bind(Arena *arena, const Definition *definition, Module *module);

/* A public function's description, without its `dtypes` and `result_count`. */
const lw_function *lw_describe(Arena *arena, const Function *function);

Function *lw_find_function(const Module *module, const char *name);
/* Whether a call that is bound is of grad or derivative. */
bool lw_differentiates(const CallExpr *call);
/* `location` decides whether the library's own builtins count. */
const Builtin *lw_find_builtin(const char *name, Location location);

#endif
