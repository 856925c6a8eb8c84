/* The public graph: a program without types. docs/reference/graph.md is its guide.
 *
 * It stands beside the syntax tree, and not between the parser and the checker: text is compiled
 * from its own tree, which keeps its carets and names. There is a way across in each direction.
 *
 *   text -> syntax tree -> typed graph        inline.c   syntax tree -> graph
 *              |    ^                         compile.c  graph -> syntax tree
 *              v    |                         print.c    graph -> text
 *              graph <- nodes.c               expand.c   graph -> graph, with simple reductions
 *                                             gradient.c graph -> graph, differentiated
 *
 * A call's node holds what binding found for it, so the checker sees the same call either way. */
#ifndef LW_GRAPH_GRAPH_H
#define LW_GRAPH_GRAPH_H

#include <lanewise/graph.h>

#include "lang/syntax/tree.h"

struct lw_graph {
    Arena arena; /* holds all of this */
    Map nodes;   /* by their contents */
    Map names;   /* each has one copy, so that nodes compare them by address */
};

typedef struct GraphNode {
    lw_node stated; /* first, so that the rest can be found from it */
    const lw_graph *graph;
    CallExpr call;
    size_t serial; /* 0, unless lw_distinct_node has set it apart from equal nodes */
} GraphNode;

static inline const GraphNode *lw_whole_node(const lw_node *node) {
    return (const GraphNode *)node;
}

/* Whether the node is a call of this function of the library. */
static inline bool lw_calls(const lw_node *node, const char *name) {
    const Function *function = lw_whole_node(node)->call.function;
    return function && lw_same_name(function->declaration->name, name);
}

static inline bool lw_works_along_axes(lw_node_kind kind) {
    return kind == LW_NODE_REDUCTION || kind == LW_NODE_FOLD || kind == LW_NODE_COUNT ||
           kind == LW_NODE_POSITION || kind == LW_NODE_SCAN || kind == LW_NODE_ARRANGEMENT;
}

static inline Literal lw_node_literal(const lw_node *node) {
    return (Literal){.dtype = node->dtype, .integer = node->value.unsigned_integer};
}

static inline const lw_node *lw_program_inputs(const lw_node *program) {
    return program->operands[0];
}

static inline const lw_node *lw_program_outputs(const lw_node *program) {
    return program->operands[1];
}

/* ---- nodes.c ---- */

/* Adds nodes to a graph. Both arenas throw to the same place. */
typedef struct GraphBuilder {
    lw_graph *graph;
    Arena *scratch;
} GraphBuilder;

/* Runs `build` for a function of the API, and stores the node that it gives. */
lw_status lw_build_node(lw_graph *graph, const lw_node *(*build)(GraphBuilder *, const void *job),
                        const void *job, const lw_node **result);

/* Refuses a list from the caller that holds anything but this graph's nodes. */
void lw_check_nodes(GraphBuilder *builder, const lw_node *const *nodes, size_t count);
/* Refuses None, a string, a tuple or a program. */
void lw_require_value(Arena *arena, Location location, const lw_node *node);
void lw_require_program(Arena *arena, const lw_node *node);
void lw_check_input_count(Arena *arena, size_t wanted, size_t given);

const lw_node *lw_input_node(GraphBuilder *builder, const char *name, lw_dtype dtype);
const lw_node *lw_literal_node(GraphBuilder *builder, Literal literal);
const lw_node *lw_integer_node(GraphBuilder *builder, int64_t integer);
const lw_node *lw_bool_node(GraphBuilder *builder, bool truth);
const lw_node *lw_none_node(GraphBuilder *builder);
const lw_node *lw_string_node(GraphBuilder *builder, Location location, const char *text);
const lw_node *lw_tuple_node(GraphBuilder *builder, const lw_node *const *items, size_t count);
const lw_node *lw_declared_node(GraphBuilder *builder, Location location, const lw_node *value,
                                const char *name, lw_dtype dtype);
/* For a call that is bound to the library, with an operand for each parameter. */
const lw_node *lw_call_node(GraphBuilder *builder, Location location, CallExpr call,
                            const lw_node *const *operands, size_t count);
/* The same node, on as many other operands. */
const lw_node *lw_with_operands(GraphBuilder *builder, const lw_node *node,
                                const lw_node *const *operands);
/* A copy that is equal to no other node, until lw_with_operands copies it in turn. */
const lw_node *lw_distinct_node(GraphBuilder *builder, const lw_node *node);
/* Each argument is a tuple. */
const lw_node *lw_program_node(GraphBuilder *builder, const lw_node *inputs,
                               const lw_node *outputs);

/* ---- inline.c ---- */

/* As lw_graph_call. */
const lw_node *lw_named_call_node(GraphBuilder *builder, const char *function,
                                  const lw_node *const *arguments, const char *const *keywords,
                                  size_t count);

/* Runs a rule of differentiation. A default stands in for None, and each call that it makes is
 * replaced by what `revise` gives. */
const lw_node *lw_inline_rule(GraphBuilder *builder, const Definition *rule,
                              const lw_node **arguments,
                              const lw_node *(*revise)(void *context, const lw_node *call),
                              void *context);

/* ---- gradient.c ---- */

/* Both add their work to `*visits`, and refuse more than MAX_VISITS. */
const lw_node *lw_grad_node(GraphBuilder *builder, Location location, const lw_node *y,
                            const lw_node *x, size_t *visits);
const lw_node *lw_derivative_node(GraphBuilder *builder, Location location, const lw_node *y,
                                  const lw_node *x, size_t *visits);

/* ---- listing.c ---- */

typedef struct Listed {
    const lw_node *node;
    size_t position; /* in the listing */
    size_t uses;
    const char *name; /* an input's */
} Listed;

/* A program's inputs, and then each node that its outputs need, after its operands. The order
 * depends on the program alone, and not on the order in which its nodes were made. */
typedef struct Listing {
    Listed **items;
    size_t count, input_count;
    const lw_node *const *outputs;
    size_t output_count;
    Map by_node;
    Map names;
    size_t names_tried;   /* by lw_fresh_name */
    bool takes_any_input; /* and not only those that were listed first */
} Listing;

Listing lw_list_nodes(Arena *arena, const lw_node *const *inputs, size_t input_count,
                      const lw_node *const *outputs, size_t output_count);
Listing lw_list_program(Arena *arena, const lw_node *program);
/* A node and all that it is computed from, with the inputs where they are met. */
Listing lw_list_beneath(Arena *arena, const lw_node *node);
Listed *lw_find_listed(const Listing *listing, const lw_node *node);
/* The parent's operands, each replaced by the entry of `replacements` at its position. */
const lw_node **lw_replace_operands(Arena *arena, const Listing *listing,
                                    const lw_node **replacements, const lw_node *parent);
/* A name that no input has, and that has not been given before. */
const char *lw_fresh_name(Arena *arena, Listing *listing);

/* ---- compile.c ---- */

/* The program that parsing the listing's text would give. It shares nothing with the graph. */
const Program *lw_program_from_listing(Arena *arena, const Listing *listing);

#endif
