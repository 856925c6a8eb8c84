/* Differentiation, as a rewrite of the graph: grad(y, x) and derivative(y, x) become other calls as
 * soon as they are made, so nothing later knows of them. docs/reference/gradients.md is the guide.
 *
 * A function's rule is the library's definition d_NAME, which is run with nodes for values. It
 * takes a factor g and the call's operands, and gives g times the slope for each operand:
 *
 *   def d_multiply(g, x, y):
 *       return g * y, g * x
 *
 * grad walks from y back to x, and g is what y gains for a unit of the node at hand. derivative
 * walks from x to y, and g is what an operand gains for a unit of x. An element-wise rule serves
 * both. No rule conjugates a complex slope: grad does that once, at the end.
 *
 * Shapes. A graph has none, so a node's shape is the set of its sources: the inputs, and the
 * results of work along axes, that broadcast to it. On the way back, each g has a domain, the shape
 * over which it is still to be summed. The sum waits as long as it can, and is left out where the
 * sets are equal. So the gradient of an element-wise program has at most one, and that of tanh(x)
 * none.
 *
 * Choices. The side that `where` leaves out gets g = 0, and may have a slope that is NaN. So a
 * rule's product or quotient is guarded, and gives 0 for g = 0, if that g has come through
 * `chosen`.
 *
 * Errors. The gradient of sum(x, axis=5) is 1, which needs no axis. So where the result leaves out
 * a part of y that might be refused, it holds that part in `checked`, as a model for a type. */
#include "graph/graph.h"

#include "base/dtype.h"
#include "base/text.h"
#include "lang/library.h"

/* Each order of derivative is a few times larger than the last, and a refusal must be quick. */
enum { VISITS_PER_NODE = 12 };

typedef struct Shape {
    const lw_node **sources; /* by their indices */
    size_t count;
} Shape;

/* A part of a node's g. It broadcasts to its domain, and may be smaller. */
typedef struct Part {
    const lw_node *g;
    Shape domain;
    struct Part *next;
} Part;

typedef struct Facts {
    Shape shape;
    Shape sure_shape;     /* the sources that it has for every type: for some, it may be a bare 0 */
    bool may_be_unchosen; /* it has come through `chosen`, so a product with it needs a guard */
    bool is_active;       /* it changes with x */
    Part *parts;          /* for grad, each with another domain */
    const lw_node *tangent;  /* for derivative; NULL is 0 */
    const lw_node *obstacle; /* the call beneath it that keeps it from having a tangent */
} Facts;

typedef struct Rewrite {
    GraphBuilder *builder;
    Location location;
    const lw_node *y, *x;
    Listing listing; /* of y */
    Map facts;
    size_t *visits;
} Rewrite;

static void count_visits(const Rewrite *rewrite, size_t count) {
    *rewrite->visits += count;
    if (*rewrite->visits > MAX_VISITS) {
        lw_refuse_size(rewrite->builder->scratch);
    }
}

static const Function *function_of(const lw_node *node) {
    return lw_whole_node(node)->call.function;
}

/* Whether a call takes only a type or a shape from this operand. */
static bool is_model(const lw_node *node, size_t index) {
    return function_of(node) &&
           lw_same_name(function_of(node)->declaration->parameters[index].name, "model");
}

/* ---- Shapes, and the other facts ---- */

static bool is_same_shape(Shape a, Shape b) {
    return a.count == b.count &&
           (a.sources == b.sources || memcmp(a.sources, b.sources, a.count * sizeof(void *)) == 0);
}

static Shape broadcast(const Rewrite *rewrite, Shape a, Shape b) {
    if (!a.count || !b.count || a.sources == b.sources) {
        return a.count ? a : b;
    }
    count_visits(rewrite, a.count + b.count);
    Shape both = {lw_arena_take(rewrite->builder->scratch, a.count + b.count, sizeof(void *)), 0};
    for (size_t i = 0, j = 0; i < a.count || j < b.count; both.count++) {
        bool takes_a = j == b.count || (i < a.count && a.sources[i]->index <= b.sources[j]->index);
        j += takes_a && j < b.count && a.sources[i] == b.sources[j];
        both.sources[both.count] = takes_a ? a.sources[i++] : b.sources[j++];
    }
    return both.count == a.count ? a : both.count == b.count ? b : both;
}

/* The operand whose shape alone a call has, or NULL. */
static const lw_node *shape_giver(const lw_node *node) {
    if (lw_calls(node, "like") || lw_calls(node, "one_less") || lw_calls(node, "zeros_like") ||
        lw_calls(node, "position") || lw_calls(node, "counted_like")) {
        return node->operands[0];
    }
    bool takes_last =
        lw_calls(node, "typed_like") || lw_calls(node, "sum_to") || lw_calls(node, "reshape_like");
    return takes_last ? node->operands[1] : NULL;
}

/* The listing's nodes are met in order, and a rule is short, so this never recurses deeply. */
static Facts *facts_of(Rewrite *rewrite, const lw_node *node) {
    Arena *scratch = rewrite->builder->scratch;
    Facts *facts = lw_map_find(&rewrite->facts, &node->index, sizeof node->index);
    if (facts) {
        return facts;
    }
    count_visits(rewrite, VISITS_PER_NODE + node->operand_count);
    facts = lw_arena_allocate(scratch, 1, sizeof *facts);
    lw_map_add(scratch, &rewrite->facts, &node->index, sizeof node->index, facts);
    size_t unchosen = 0;
    for (size_t i = 0; i < node->operand_count; i++) {
        const Facts *operand = facts_of(rewrite, node->operands[i]);
        facts->shape = broadcast(rewrite, facts->shape, operand->shape);
        facts->sure_shape = broadcast(rewrite, facts->sure_shape, operand->sure_shape);
        unchosen += operand->may_be_unchosen && !is_model(node, i);
    }
    if (shape_giver(node)) {
        facts->shape = facts_of(rewrite, shape_giver(node))->shape;
        facts->sure_shape = facts_of(rewrite, shape_giver(node))->sure_shape;
    } else if (lw_calls(node, "element_count") || lw_calls(node, "is_continuous")) {
        facts->shape = facts->sure_shape = (Shape){0};
    } else if (lw_calls(node, "if_complex")) {
        facts->sure_shape = (Shape){0};
    } else if (node->kind == LW_NODE_INPUT || lw_works_along_axes(node->kind)) {
        facts->shape = (Shape){lw_arena_copy(scratch, &node, 1, sizeof(void *)), 1};
        facts->sure_shape = facts->shape;
    }
    bool is_sum = lw_calls(node, "add") || lw_calls(node, "subtract");
    facts->may_be_unchosen = lw_calls(node, "chosen") || unchosen > (is_sum ? 1 : 0);
    return facts;
}

/* ---- New nodes ---- */

static const lw_node *call_library(Rewrite *rewrite, const char *name,
                                   const lw_node *const *operands) {
    const Function *function = lw_library_function(rewrite->builder->scratch, name);
    return lw_call_node(rewrite->builder, rewrite->location, (CallExpr){name, .function = function},
                        operands, function->declaration->parameter_count);
}

static const lw_node *call1(Rewrite *rewrite, const char *name, const lw_node *a) {
    return call_library(rewrite, name, &a);
}

static const lw_node *call2(Rewrite *rewrite, const char *name, const lw_node *a,
                            const lw_node *b) {
    return call_library(rewrite, name, (const lw_node *[]){a, b});
}

static const lw_node *number(Rewrite *rewrite, double value) {
    return lw_literal_node(rewrite->builder, (Literal){.dtype = LW_FLOAT64, .number = value});
}

/* NULL is 0. */
static const lw_node *add(Rewrite *rewrite, const lw_node *sum, const lw_node *term) {
    const lw_node *terms[] = {sum, term};
    const lw_node *result = sum ? lw_named_call_node(rewrite->builder, "+", terms, NULL, 2) : term;
    facts_of(rewrite, result);
    return result;
}

static const lw_node *fill_shape(Rewrite *rewrite, const lw_node *g, Shape shape) {
    for (size_t i = 0; i < shape.count; i++) {
        Shape own = facts_of(rewrite, g)->sure_shape;
        if (broadcast(rewrite, own, (Shape){&shape.sources[i], 1}).count > own.count) {
            const lw_node *source = shape.sources[i];
            bool is_computed = source->kind != LW_NODE_INPUT; /* and need not be, for its shape */
            g = call2(rewrite, "shaped_like", g,
                      is_computed ? call1(rewrite, "zeros_like", source) : source);
        }
    }
    return g;
}

/* The type that a node casts to, or LW_NO_DTYPE. */
static lw_dtype cast_of(const lw_node *node) {
    return node->kind == LW_NODE_CALL && !function_of(node) ? lw_dtype_from_name(node->name)
                                                            : LW_NO_DTYPE;
}

static const lw_node *fit_type(Rewrite *rewrite, const lw_node *g, const lw_node *node) {
    return call2(rewrite, "like", g, node);
}

/* ---- Rules ---- */

static bool is_flat(const lw_node *node) {
    lw_dtype cast = cast_of(node);
    if (cast != LW_NO_DTYPE) {
        return !lw_dtype_is_float8(cast) && lw_dtype_kind(cast) < KIND_FLOAT;
    }
    if (function_of(node)) {
        return function_of(node)->declaration->is_flat;
    }
    return node->kind == LW_NODE_CALL && lw_same_name(node->name, "stop_gradient");
}

static bool passes_g_on(const lw_node *node) {
    return node->kind == LW_NODE_DECLARED || cast_of(node) != LW_NO_DTYPE;
}

/* By the node's name and not its function's, so `a if c else b` gets the rule of `where`. */
static const Definition *find_rule(Rewrite *rewrite, const char *prefix, const lw_node *node) {
    Arena *scratch = rewrite->builder->scratch;
    const Function *function = function_of(node) ? lw_library_function(scratch, node->name) : NULL;
    return function ? lw_library_rule(scratch, prefix, function) : NULL;
}

static bool has_rule(Rewrite *rewrite, const lw_node *node) {
    const Definition *rule = find_rule(rewrite, "d_", node);
    return passes_g_on(node) || (rule && !rule->raises);
}

static _Noreturn void refuse_function(Rewrite *rewrite, const lw_node *node) {
    Arena *scratch = rewrite->builder->scratch;
    const Definition *rule = find_rule(rewrite, "d_", node);
    lw_throw_at(
        scratch, LW_ERROR_TYPE, rewrite->location,
        "'%.100s' has no derivative%s%s; to treat it as a constant, put it in stop_gradient",
        node->name, rule ? ": " : "",
        rule ? lw_with_body(scratch, rule)->body.statements->message : "");
}

/* Each call that a rule makes comes here. */
static const lw_node *guard(void *context, const lw_node *call) {
    Rewrite *rewrite = context;
    bool is_product = lw_calls(call, "multiply");
    if (is_product || lw_calls(call, "divide")) {
        const lw_node *a = call->operands[0], *b = call->operands[1];
        bool guards_a = facts_of(rewrite, a)->may_be_unchosen;
        bool guards_b = is_product && facts_of(rewrite, b)->may_be_unchosen;
        if (guards_a && guards_b) {
            call = call2(rewrite, "product_of_chosen", a, b);
        } else if (guards_a) {
            call = call2(rewrite, is_product ? "chosen_times" : "chosen_over", a, b);
        } else if (guards_b) {
            call = call2(rewrite, "chosen_times", b, a);
        }
    }
    facts_of(rewrite, call);
    return call;
}

/* Gives a node for each operand, or for the first few. None is 0. If the first operand is a tuple,
 * it gives the node for the item with this number. */
static const lw_node *run_rule(Rewrite *rewrite, const Definition *rule, const lw_node *node,
                               const lw_node *g, size_t number) {
    GraphBuilder *builder = rewrite->builder;
    size_t count = node->operand_count;
    if (!passes_g_on(node)) {
        const lw_node **arguments = lw_arena_take(builder->scratch, count + 3, sizeof(void *));
        arguments[0] = g;
        memcpy(arguments + 1, node->operands, count * sizeof(void *));
        if (node->operands[0]->kind == LW_NODE_TUPLE) {
            arguments[count + 1] = node->operands[0]->operands[number];
            arguments[count + 2] = lw_integer_node(builder, (int64_t)number);
        }
        g = lw_inline_rule(builder, rule, arguments, guard, rewrite);
    }
    return g->kind == LW_NODE_TUPLE ? g : lw_tuple_node(builder, &g, 1);
}

static const lw_node *item_of(const lw_node *tuple, size_t index) {
    bool is_zero = index >= tuple->operand_count || tuple->operands[index]->kind == LW_NODE_NONE;
    return is_zero ? NULL : tuple->operands[index];
}

static Rewrite start(GraphBuilder *builder, Location location, const lw_node *y, const lw_node *x,
                     size_t *visits) {
    lw_require_value(builder->scratch, location, y);
    lw_require_value(builder->scratch, location, x);
    while (x->kind == LW_NODE_DECLARED) {
        x = x->operands[0];
    }
    Rewrite rewrite = {builder, location, y, x, lw_list_beneath(builder->scratch, y), {0}, visits};
    Listing beneath_x = lw_list_beneath(builder->scratch, x);
    for (size_t i = 0; i < beneath_x.count; i++) {
        facts_of(&rewrite, beneath_x.items[i]->node);
    }
    facts_of(&rewrite, x)->is_active = true;
    for (size_t i = 0; i < rewrite.listing.count; i++) {
        const lw_node *node = rewrite.listing.items[i]->node;
        Facts *facts = facts_of(&rewrite, node);
        for (size_t j = 0; j < node->operand_count && !is_flat(node); j++) {
            facts->is_active |=
                facts_of(&rewrite, node->operands[j])->is_active && !is_model(node, j);
        }
    }
    return rewrite;
}

/* The number from which a rewrite starts. If the result would leave parts of y out, it brings those
 * along for their errors: all of a y that does not change with x, or what gives only indices. */
static const lw_node *seed(Rewrite *rewrite, double value) {
    const lw_node *y = rewrite->y;
    bool is_active = facts_of(rewrite, y)->is_active;
    bool needs_shapes = !is_active && facts_of(rewrite, y)->shape.count > 1;
    for (size_t i = 0; i < rewrite->listing.count; i++) {
        const lw_node *node = rewrite->listing.items[i]->node;
        needs_shapes |= is_active ? lw_calls(node, "position") || lw_calls(node, "element_count")
                                  : lw_works_along_axes(node->kind);
    }
    if (is_active && !needs_shapes) {
        return number(rewrite, value);
    }
    /* That is a weak bool, which changes no type. */
    y = call1(rewrite, "is_continuous", needs_shapes ? call1(rewrite, "checked", y) : y);
    return fit_type(rewrite, number(rewrite, value), y);
}

/* ---- grad ---- */

static void add_part(Rewrite *rewrite, const lw_node *node, const lw_node *g, Shape domain) {
    Part **part = &facts_of(rewrite, node)->parts;
    while (*part && !is_same_shape((*part)->domain, domain)) {
        count_visits(rewrite, 1);
        part = &(*part)->next;
    }
    if (!*part) {
        *part = lw_arena_allocate(rewrite->builder->scratch, 1, sizeof(Part));
        (*part)->domain = domain;
    }
    (*part)->g = add(rewrite, (*part)->g, g);
}

/* The node's whole g, whose domain is its own shape. */
static const lw_node *sum_parts(Rewrite *rewrite, const lw_node *node) {
    const Facts *facts = facts_of(rewrite, node);
    const lw_node *sum = NULL;
    for (const Part *part = facts->parts; part; part = part->next) {
        const lw_node *g = part->g;
        if (!is_same_shape(part->domain, facts->shape)) {
            g = call2(rewrite, "sum_to", fill_shape(rewrite, g, part->domain), node);
        }
        sum = add(rewrite, sum, g);
    }
    return sum;
}

/* Of the parameter with this name, or NULL. */
static const lw_node *operand_named(const lw_node *node, const char *name) {
    const Definition *declaration = function_of(node)->declaration;
    for (size_t i = 0; i < node->operand_count; i++) {
        if (lw_same_name(declaration->parameters[i].name, name)) {
            return node->operands[i];
        }
    }
    return NULL;
}

/* As in NumPy, even a scalar has axes 0 and -1. */
static bool suits_every_array(const lw_node *axis) {
    return axis->kind == LW_NODE_NONE || (axis->kind == LW_NODE_LITERAL &&
                                          (axis->value.integer == 0 || axis->value.integer == -1));
}

/* The g that a rule along axes takes. A fold's rule only broadcasts it, so it may stay small. */
static const lw_node *spread_along_axes(Rewrite *rewrite, const lw_node *g, const lw_node *node) {
    const lw_node *keepdims = operand_named(node, "keepdims");
    const lw_node *axis = operand_named(node, "axis");
    if (keepdims && facts_of(rewrite, g)->shape.count == 0) {
        return suits_every_array(axis) ? g : fit_type(rewrite, g, call1(rewrite, "checked", node));
    }
    if (keepdims && (axis->kind == LW_NODE_NONE ||
                     (keepdims->kind == LW_NODE_LITERAL && keepdims->value.integer))) {
        return g;
    }
    g = fill_shape(rewrite, g, facts_of(rewrite, node)->shape);
    if (!keepdims) {
        return g;
    }
    keepdims = lw_bool_node(rewrite->builder, true);
    const lw_node *model =
        call_library(rewrite, "any", (const lw_node *[]){node->operands[0], axis, keepdims});
    return call2(rewrite, "reshape_like", g, model);
}

/* `domain` is NULL for the operand's own shape. */
static void pass_back(Rewrite *rewrite, const lw_node *operand, const lw_node *share,
                      const Shape *domain) {
    if (share && facts_of(rewrite, operand)->is_active) {
        add_part(rewrite, operand, share, domain ? *domain : facts_of(rewrite, operand)->shape);
    }
}

static void step_back(Rewrite *rewrite, const lw_node *node) {
    const Facts *facts = facts_of(rewrite, node);
    if (!has_rule(rewrite, node)) {
        refuse_function(rewrite, node);
    }
    const Definition *rule = find_rule(rewrite, "d_", node);
    bool is_along_axes = lw_works_along_axes(node->kind);
    bool sums = is_along_axes || facts->parts->next;
    const lw_node *g = fit_type(rewrite, sums ? sum_parts(rewrite, node) : facts->parts->g, node);
    g = is_along_axes ? spread_along_axes(rewrite, g, node) : g;
    const lw_node *arrays = node->operands[0];
    if (arrays->kind == LW_NODE_TUPLE) {
        if (rule->parameter_count != node->operand_count + 3) {
            lw_require_value(rewrite->builder->scratch, rewrite->location, arrays);
        }
        for (size_t i = 0; i < arrays->operand_count; i++) {
            lw_require_value(rewrite->builder->scratch, rewrite->location, arrays->operands[i]);
            pass_back(rewrite, arrays->operands[i], item_of(run_rule(rewrite, rule, node, g, i), 0),
                      NULL);
        }
        return;
    }
    if (rule && rule->parameter_count != node->operand_count + 1) {
        lw_throw_at(rewrite->builder->scratch, LW_ERROR_TYPE, rewrite->location,
                    "'%s' takes a tuple of arrays", node->name);
    }
    const Shape *domain = is_along_axes ? NULL : sums ? &facts->shape : &facts->parts->domain;
    const lw_node *shares = run_rule(rewrite, rule, node, g, 0);
    for (size_t i = 0; i < node->operand_count; i++) {
        const lw_node *operand = node->operands[i];
        pass_back(rewrite, operand, operand->kind == LW_NODE_TUPLE ? NULL : item_of(shares, i),
                  domain);
    }
}

const lw_node *lw_grad_node(GraphBuilder *builder, Location location, const lw_node *y,
                            const lw_node *x, size_t *visits) {
    Rewrite rewrite = start(builder, location, y, x, visits);
    x = rewrite.x;
    if (facts_of(&rewrite, y)->is_active) {
        add_part(&rewrite, y, seed(&rewrite, 1), facts_of(&rewrite, y)->shape);
    }
    for (size_t i = rewrite.listing.count; i-- > 0;) {
        const lw_node *node = rewrite.listing.items[i]->node;
        if (node != x && facts_of(&rewrite, node)->parts) {
            step_back(&rewrite, node);
        }
    }
    const lw_node *g = sum_parts(&rewrite, x);
    g = call1(&rewrite, "conj", fit_type(&rewrite, g ? g : seed(&rewrite, 0), x));
    g = fill_shape(&rewrite, g, facts_of(&rewrite, x)->shape);
    return call2(&rewrite, "typed_like", call1(&rewrite, "differentiable", x), g);
}

/* ---- derivative ---- */

static void step_forward(Rewrite *rewrite, const lw_node *node) {
    Facts *facts = facts_of(rewrite, node);
    const Definition *rule = find_rule(rewrite, "d_forward_", node);
    bool is_obstacle = !rule && (lw_works_along_axes(node->kind) || !has_rule(rewrite, node));
    rule = rule ? rule : find_rule(rewrite, "d_", node);
    for (size_t i = 0; i < node->operand_count && !facts->obstacle; i++) {
        const Facts *operand = facts_of(rewrite, node->operands[i]);
        if ((!operand->tangent && !operand->obstacle) || is_model(node, i)) {
            continue;
        }
        if (node->kind == LW_NODE_TUPLE) {
            facts->tangent = operand->tangent ? operand->tangent : facts->tangent;
            facts->obstacle = operand->obstacle;
            continue;
        }
        if (is_obstacle) {
            facts->obstacle = operand->obstacle ? operand->obstacle : node;
            break;
        }
        /* An obstacle does not count beneath an operand that has no slope. */
        const lw_node *g = operand->obstacle ? number(rewrite, 1) : operand->tangent;
        g = item_of(run_rule(rewrite, rule, node, g, 0), i);
        if (g) {
            facts->obstacle = operand->obstacle;
            facts->tangent = add(rewrite, facts->tangent, g);
        }
    }
    if (facts->tangent && node->kind != LW_NODE_TUPLE) {
        facts->tangent = fit_type(rewrite, facts->tangent, node);
    }
}

const lw_node *lw_derivative_node(GraphBuilder *builder, Location location, const lw_node *y,
                                  const lw_node *x, size_t *visits) {
    Rewrite rewrite = start(builder, location, y, x, visits);
    x = rewrite.x;
    facts_of(&rewrite, x)->tangent =
        call2(&rewrite, "like", seed(&rewrite, 1), call1(&rewrite, "differentiable", x));
    for (size_t i = 0; i < rewrite.listing.count; i++) {
        const lw_node *node = rewrite.listing.items[i]->node;
        if (node != x && facts_of(&rewrite, node)->is_active) {
            step_forward(&rewrite, node);
        }
    }
    const Facts *facts = facts_of(&rewrite, y);
    if (facts->obstacle && lw_works_along_axes(facts->obstacle->kind)) {
        lw_throw_at(builder->scratch, LW_ERROR_TYPE, location,
                    "derivative goes element by element, but '%.100s' mixes the variable's "
                    "elements; use grad",
                    facts->obstacle->name);
    }
    if (facts->obstacle) {
        refuse_function(&rewrite, facts->obstacle);
    }
    const lw_node *g = facts->tangent ? facts->tangent : seed(&rewrite, 0);
    return call2(&rewrite, "typed_like", y, fill_shape(&rewrite, g, facts->shape));
}
