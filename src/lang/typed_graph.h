/* The typed graph: a program's calls and variables, with every type and overload resolved.
 * Promotions are calls of casts in it, and loops are unrolled. */
#ifndef LW_LANG_TYPED_GRAPH_H
#define LW_LANG_TYPED_GRAPH_H

#include "lang/arrangement.h"
#include "lang/syntax/tree.h"

typedef struct Node Node;
typedef struct Instance Instance;

typedef enum NodeKind {
    NODE_PARAMETER,
    NODE_GLOBAL,  /* `global`, a node of the top level, seen from inside a definition */
    NODE_LITERAL, /* `bits`; a complex one is purely imaginary */
    NODE_CALL,    /* the first result of `callee` */
    NODE_RESULT,  /* its next result: these follow it directly */
    NODE_PRIMITIVE,
    NODE_LOOKUP,
    NODE_BITCAST, /* also between types that share a register type, such as int8 and int32 */
    NODE_COMPLEX,
    NODE_REAL,
    NODE_IMAGINARY,
    /* Only a piece has this: the element at an offset, from the start of the table that its first
     * argument is. That is a parameter, which no other node reads. See plan/views/views.h. */
    NODE_GATHER,
    /* Only the top level has these. A program that has any has no NODE_GLOBAL, and calls only
     * the library: its own definitions are inlined. plan/stages.h takes them out. */
    NODE_ARRANGE, /* its arrays' elements, in other places */
    NODE_REDUCE,  /* it has a result for each argument, which follow it as a call's do */
    NODE_COUNT,   /* how many of its argument's elements lie along the axes */
    NODE_POSITION /* each one's index along them */
} NodeKind;

enum { ALL_AXES = -1, MAX_ACCUMULATORS = 4 };

/* Equal ones have one address. A count or a position has only the axes. */
typedef struct Reduction {
    /* It takes a partial for each of the node's arguments, and then an element for each. */
    const Instance *combine;
    uint64_t identities[MAX_ACCUMULATORS]; /* their bits; a complex one is real */
    bool keepdims;
    /* It gives one of the elements, whatever their order. An empty axis is an error. */
    bool picks;
    bool scans;               /* it gives every prefix along one axis, and has no identity */
    int8_t axis_count;        /* or ALL_AXES */
    int8_t axes[LW_MAX_RANK]; /* as written, so a negative one counts from the end */
} Reduction;

struct Node {
    NodeKind kind;
    uint32_t index; /* in its instance */
    Type type;
    bool is_rounded;      /* a 16-bit float that may not stay wide: see lw_round_shared_outputs */
    const char *name;     /* of the first variable that holds it, or NULL */
    const Location *site; /* in the user's program; NULL in an instance of the library's */
    const Node **arguments;
    size_t argument_count;
    union {
        const Node *global;
        uint64_t bits;
        const Instance *callee;
        const IrTable *table;
        const Reduction *reduction;
        const Arrangement *arrangement;
        struct {
            IrOp op;
            bool contracts;
        } primitive;
    };
};

/* A definition for one set of argument types, one mode and one platform. */
struct Instance {
    const Definition *definition;
    lw_mode mode;
    Platform platform;
    Node **nodes; /* the parameters first; each comes after its arguments */
    size_t node_count;
    const Node **results;
    size_t result_count;
    size_t inlined_size; /* its nodes and those of every call, however deep */
    size_t stack_size;   /* its nodes and those of its deepest chain of calls */
    int64_t cost;        /* of its primitives and those of every call, in additions */
    bool is_operator;    /* it is the library's, and one primitive of its parameters */
};

/* An IR instruction takes a few nodes: an operator's call, its parameters and the primitive. This
 * is generous for that, and stops a program that doubles at each step before it costs. */
enum { MAX_INLINED_NODES = 40 * LW_MAX_INSTRUCTIONS };

struct TypedGraph {
    const Instance *top_level;
    size_t input_count;
    bool shares_values; /* it is a stage, and another may compute some of the same values */
    /* NULL, or the top level with other results: values that a gradient does not need. A call
     * computes none of them, but refuses shapes that they would refuse. */
    const Instance *checked;
};

static inline bool lw_is_about_axes(const Node *node) {
    return node->kind == NODE_REDUCE || node->kind == NODE_COUNT || node->kind == NODE_POSITION;
}

static inline size_t lw_result_count(const Node *node) {
    return node->kind == NODE_CALL     ? node->callee->result_count
           : node->kind == NODE_REDUCE ? node->argument_count
                                       : 1;
}

/* By index, whether a result depends on the node. */
const bool *lw_find_live_nodes(Arena *arena, const Instance *instance);

/* Two nodes with the same key and the same arguments have the same value. */
void lw_node_key(const Node *node, uint64_t key[2]);
int64_t lw_node_cost(const Node *node);

/* These build a top level. Once it is complete, add its node_count to its stack_size. */
Instance *lw_start_instance(Arena *arena, const Instance *model, size_t result_count);
/* A copy whose arguments the caller fills in. */
Node *lw_append_node(Arena *arena, Instance *instance, const Node *model);
/* The same register as another type: a 16-bit float may go through memory as a float32. */
const Node *lw_relabel_node(Arena *arena, Instance *instance, const Node *value, lw_dtype dtype);

/* Fast mode leaves a 16-bit result in float32 until it is stored. This marks the nodes of each such
 * value that is both an output and an operand, so that it is one number in both roles. */
void lw_round_shared_outputs(Arena *arena, const TypedGraph *graph);

/* A library function whose arguments all have one type, in strict mode. */
const Instance *lw_check_library_function(Arena *arena, const char *name, lw_dtype dtype,
                                          Platform platform);

#endif
