/* From a graph to a syntax tree: `def main`, with a statement and a local for each call. */
#include "graph/graph.h"

#include "lang/check/steps.h"
#include "runtime/kernel.h"

typedef struct TreeWriter {
    Arena *arena;
    const Listing *listing;
    Expr **values; /* what stands for each listed node as an operand */
} TreeWriter;

static const char *copy_name(Arena *arena, const char *name) {
    return lw_copy_text(arena, name, strlen(name));
}

static Expr *new_expr(Arena *arena, ExprKind kind, Location location) {
    Expr *expr = lw_arena_allocate(arena, 1, sizeof *expr);
    expr->kind = kind;
    expr->location = location;
    return expr;
}

static Expr *new_local(Arena *arena, size_t slot) {
    Expr *expr = new_expr(arena, EXPR_LOCAL, lw_location_without_text("main"));
    expr->local.slot = slot;
    return expr;
}

static ExprList values_of(const TreeWriter *writer, const lw_node *const *nodes, size_t count) {
    ExprList list = {lw_arena_take(writer->arena, count, sizeof(Expr *)), count};
    for (size_t i = 0; i < count; i++) {
        list.items[i] = writer->values[lw_find_listed(writer->listing, nodes[i])->position];
    }
    return list;
}

/* With room for so many parameters and statements, and none of either yet. */
static Function *new_function(Arena *arena, const char *name, size_t parameters,
                              size_t statements) {
    Function *function = lw_arena_allocate(arena, 1, sizeof *function);
    function->declaration = lw_arena_take(arena, 1, sizeof(Definition));
    *function->declaration =
        (Definition){.name = name,
                     .location = lw_location_without_text(name),
                     .parameters = lw_arena_take(arena, parameters, sizeof(Parameter)),
                     .body.statements = lw_arena_take(arena, statements, sizeof(Statement))};
    return function;
}

static Expr *add_parameter(Arena *arena, Definition *definition, const char *name, lw_dtype dtype) {
    definition->parameters[definition->parameter_count++] =
        (Parameter){.name = copy_name(arena, name),
                    .location = definition->location,
                    .dtypes = dtype == LW_NO_DTYPE ? 0 : 1u << dtype};
    return new_local(arena, definition->local_count++);
}

static void add_return(Definition *definition, Expr *value) {
    definition->body.statements[definition->body.count++] =
        (Statement){.kind = STATEMENT_RETURN, .location = definition->location, .value = value};
}

/* Gives the local that holds the value. */
static Expr *add_assignment(Arena *arena, Definition *definition, Expr *value) {
    Expr *local = new_local(arena, definition->local_count++);
    definition->body.statements[definition->body.count++] =
        (Statement){.kind = STATEMENT_ASSIGN,
                    .location = value->location,
                    .targets = {lw_arena_copy(arena, &local, 1, sizeof(Expr *)), 1},
                    .value = value};
    return local;
}

/* def declared(name: dtype): return name */
static CallExpr declaring_call(Arena *arena, const lw_node *node) {
    Function *function = new_function(arena, "declared", 1, 1);
    Definition *definition = function->declaration;
    add_return(definition, add_parameter(arena, definition, node->name, node->dtype));
    return (CallExpr){.name = definition->name, .function = function};
}

static Expr *write_call(const TreeWriter *writer, const lw_node *node) {
    Arena *arena = writer->arena;
    CallExpr call = lw_whole_node(node)->call;
    if (node->kind == LW_NODE_DECLARED) {
        call = declaring_call(arena, node);
    } else {
        call.name = call.function ? call.function->declaration->name : copy_name(arena, call.name);
        call.symbol = call.symbol ? copy_name(arena, call.symbol) : NULL;
    }
    /* Only a rule calls a private function, whose name would tell the user nothing. */
    bool is_private = node->kind != LW_NODE_DECLARED && strchr(node->name, '@');
    const char *culprit = is_private ? "a derivative" : call.name;
    Location location = lw_location_without_text(call.symbol ? call.symbol : culprit);
    Expr *expr = new_expr(arena, EXPR_CALL, location);
    expr->call = call;
    expr->operands = values_of(writer, node->operands, node->operand_count);
    return expr;
}

static Expr *write_tuple(const TreeWriter *writer, const lw_node *const *items, size_t count) {
    Expr *expr = new_expr(writer->arena, EXPR_TUPLE, lw_location_without_text("main"));
    expr->operands = values_of(writer, items, count);
    return expr;
}

static Expr *write_node(const TreeWriter *writer, Module *module, const lw_node *node) {
    Definition *main = module->main->declaration;
    if (node->kind == LW_NODE_LITERAL) {
        Expr *expr = new_expr(writer->arena, EXPR_LITERAL, main->location);
        expr->literal = lw_node_literal(node);
        return expr;
    }
    if (node->kind == LW_NODE_NONE) {
        return new_expr(writer->arena, EXPR_NONE, main->location);
    }
    if (node->kind == LW_NODE_STRING) {
        Expr *expr = new_expr(writer->arena, EXPR_NAME, main->location);
        expr->name = copy_name(writer->arena, node->name);
        return expr;
    }
    if (node->kind == LW_NODE_TUPLE) {
        return write_tuple(writer, node->operands, node->operand_count);
    }
    Expr *call = write_call(writer, node);
    module->reduces |= lw_call_reduces(&call->call);
    return add_assignment(writer->arena, main, call);
}

const Program *lw_program_from_listing(Arena *arena, const Listing *listing) {
    size_t input_count = listing->input_count;
    Module *module = lw_arena_allocate(arena, 1, sizeof *module);
    module->main = new_function(arena, "main", input_count, listing->count - input_count + 1);
    Definition *main = module->main->declaration;
    module->top_level.location = main->location;

    TreeWriter writer = {arena, listing, lw_arena_take(arena, listing->count, sizeof(Expr *))};
    ProgramInput *inputs = lw_arena_take(arena, input_count, sizeof *inputs);
    for (size_t i = 0; i < input_count; i++) {
        const Listed *input = listing->items[i];
        lw_dtype dtype = input->node->kind == LW_NODE_INPUT ? input->node->dtype : LW_NO_DTYPE;
        writer.values[i] = add_parameter(arena, main, input->name, dtype);
        inputs[i] = (ProgramInput){.name = main->parameters[i].name, .dtype = dtype};
    }
    bool checks_shapes = false; /* which only the top level can do */
    for (size_t i = input_count; i < listing->count; i++) {
        writer.values[i] = write_node(&writer, module, listing->items[i]->node);
        checks_shapes |= lw_calls(listing->items[i]->node, "checked");
    }
    add_return(main, write_tuple(&writer, listing->outputs, listing->output_count));
    Program program = {.inputs = inputs,
                       .input_count = input_count,
                       .output_count = listing->output_count,
                       .may_reduce = module->reduces,
                       .module = module,
                       .is_inlined = checks_shapes};
    return lw_arena_copy(arena, &program, 1, sizeof program);
}

typedef struct Conversion {
    const lw_node *node;
    const Program *program;
} Conversion;

static void convert(Arena *arena, Arena *scratch, void *context) {
    Conversion *job = context;
    Listing listing = lw_list_program(scratch, job->node);
    job->program = lw_program_from_listing(arena, &listing);
}

static const Program *make_program(Arena *arena, const void *node) {
    Conversion job = {.node = node};
    lw_with_scratch(arena, convert, &job);
    return job.program;
}

lw_status lw_graph_compile(const lw_node *program, const lw_options *options, lw_kernel **kernel) {
    return lw_create_kernel(make_program, program, options, kernel);
}
