/* Takes each reduction of a program apart into its steps, which lang/check/steps.h describes.
 *
 * The reduction is checked by itself, for its operands' types. Its typed graph shows the sources,
 * and which arguments and earlier sources each step reads. So the formulas stay in the library.
 *
 * In the result, every call that is not along axes has the shape of all its operands. A gradient's
 * `like` takes only a type from its model, which therefore gives way to a stand-in. */
#include "graph/graph.h"

#include "lang/check/promotion.h"
#include "lang/check/steps.h"
#include "runtime/kernel.h"

typedef struct Expander {
    GraphBuilder *builder;
    lw_mode mode;
    Platform platform;
} Expander;

/* Takes one reduction apart. The sets in `reads` number its operands that vary, and then its
 * sources' results. */
typedef struct Splitter {
    GraphBuilder *builder;
    const lw_node *call;
    const lw_node **varying; /* each once: the typed graph's parameters */
    Type *types;
    size_t varying_count;
    const Node **sources;
    const lw_node **results; /* of the sources; a fold has one for each accumulator */
    size_t source_count, result_count;
    OperandSet *reads;      /* by each typed node */
    const lw_node **values; /* of the typed nodes that have one so far */
} Splitter;

static const Instance *check(const Expander *expander, const Listing *listing, const Type *types) {
    Arena *scratch = expander->builder->scratch;
    const Program *program = lw_program_from_listing(scratch, listing);
    return lw_check_program(scratch, program, types, expander->mode, expander->platform)->top_level;
}

static bool varies(const lw_node *node) {
    return !node->is_constant && node->kind != LW_NODE_TUPLE;
}

/* ---- One reduction ---- */

/* Something of that type with no shape, for an argument that a step does not read. */
static const lw_node *stand_in(GraphBuilder *builder, Type type) {
    Literal zero = {.dtype = type.is_weak ? lw_long_type(type).dtype : LW_INT64};
    zero.integer = zero.dtype == LW_UINT64 ? (uint64_t)INT64_MAX + 1 : 0;
    const lw_node *literal = lw_literal_node(builder, zero);
    return type.is_weak ? literal
                        : lw_named_call_node(builder, lw_dtype_name(type.dtype), &literal, NULL, 1);
}

static size_t find_varying(const Splitter *splitter, const lw_node *node) {
    size_t index = 0;
    while (index < splitter->varying_count && splitter->varying[index] != node) {
        index++;
    }
    return index;
}

static void pass_arguments(const Splitter *splitter, OperandSet reads, const lw_node **arguments) {
    for (size_t i = 0; i < splitter->call->operand_count; i++) {
        const lw_node *operand = splitter->call->operands[i];
        size_t index = find_varying(splitter, operand);
        bool is_unread = index < splitter->varying_count && !lw_set_has(reads, index);
        arguments[i] = is_unread ? stand_in(splitter->builder, splitter->types[index]) : operand;
    }
}

static const lw_node *add_step(const Splitter *splitter, StepOf kind, size_t number,
                               const lw_node *const *arguments, size_t count) {
    const char *name = lw_step_name(splitter->builder->scratch, splitter->call->name, kind, number);
    return lw_named_call_node(splitter->builder, name, arguments, NULL, count);
}

/* The map step with this number, which computes `typed`: the operand of the source whose result has
 * that number, or after the last source, the call's own value. */
static const lw_node *add_map(Splitter *splitter, const Node *typed, size_t number) {
    size_t count = splitter->call->operand_count;
    OperandSet reads = splitter->reads[typed->index];
    if (!splitter->values[typed->index]) {
        const lw_node **arguments =
            lw_arena_take(splitter->builder->scratch, count + number, sizeof(lw_node *));
        pass_arguments(splitter, reads, arguments);
        for (size_t i = 0; i < number; i++) {
            arguments[count++] = lw_set_has(reads, splitter->varying_count + i)
                                     ? splitter->results[i]
                                     : lw_none_node(splitter->builder);
        }
        splitter->values[typed->index] = add_step(splitter, STEP_OF_MAP, number, arguments, count);
    }
    return splitter->values[typed->index];
}

static const lw_node *add_axes(GraphBuilder *builder, const Node *source) {
    const Reduction *reduction = source->reduction;
    if (reduction->axis_count == ALL_AXES) {
        return lw_none_node(builder);
    }
    const lw_node *axes[LW_MAX_RANK] = {NULL};
    for (int i = 0; i < reduction->axis_count; i++) {
        axes[i] = lw_integer_node(builder, reduction->axes[i]);
    }
    size_t count = (size_t)reduction->axis_count;
    return count == 1 ? axes[0] : lw_tuple_node(builder, axes, count);
}

static bool fold_alike(const Node *a, const Node *b) {
    return a->kind == b->kind && a->reduction->combine == b->reduction->combine &&
           memcmp(a->reduction->identities, b->reduction->identities,
                  sizeof a->reduction->identities) == 0 &&
           a->reduction->picks == b->reduction->picks && a->reduction->scans == b->reduction->scans;
}

static const lw_node *add_source(Splitter *splitter, const Node *source, size_t accumulator) {
    GraphBuilder *builder = splitter->builder;
    const lw_node *operands[MAX_ACCUMULATORS] = {NULL};
    for (size_t i = 0; i < source->argument_count; i++) {
        operands[i] =
            add_map(splitter, source->arguments[i], splitter->result_count - accumulator + i);
    }
    size_t count = FOLD_ARGUMENTS + splitter->call->operand_count;
    const lw_node **arguments = lw_arena_take(builder->scratch, count, sizeof(lw_node *));
    arguments[FOLD_OPERAND] = source->argument_count == 1
                                  ? operands[0]
                                  : lw_tuple_node(builder, operands, source->argument_count);
    arguments[FOLD_AXIS] = add_axes(builder, source);
    if (source->kind != NODE_REDUCE) {
        return add_step(splitter, lw_step_of_source(source), 0, arguments, 2);
    }
    arguments[FOLD_KEEPDIMS] = lw_bool_node(builder, source->reduction->keepdims);
    arguments[FOLD_ACCUMULATOR] = lw_integer_node(builder, (int64_t)accumulator);
    pass_arguments(splitter, (OperandSet){0}, arguments + FOLD_ARGUMENTS);
    /* Folds that are alike get one name, so that a repeated one is shared. */
    size_t first = 0;
    while (first < splitter->source_count && !fold_alike(splitter->sources[first], source)) {
        first++;
    }
    return add_step(splitter, lw_step_of_source(source), first, arguments, count);
}

/* A fold's further results follow it, as a call's do. */
static void follow_source(Splitter *splitter, const Node *source) {
    for (size_t i = 0; i < source->argument_count; i++) {
        size_t number = splitter->varying_count + splitter->result_count;
        lw_check_operand_count(splitter->builder->scratch, number + 1);
        lw_set_add(&splitter->reads[source->index + i], number);
        const lw_node *result = add_source(splitter, source, i);
        splitter->values[source->index + i] = splitter->results[splitter->result_count++] = result;
    }
    splitter->sources[splitter->source_count++] = source;
}

static void follow_node(Splitter *splitter, const Node *node) {
    OperandSet *reads = &splitter->reads[node->index];
    if (node->kind == NODE_PARAMETER) {
        lw_set_add(reads, node->index);
        splitter->values[node->index] = splitter->varying[node->index];
    } else if (lw_step_of_source(node) != NOT_A_STEP) {
        follow_source(splitter, node);
    } else if (!splitter->values[node->index]) {
        *reads = node->kind == NODE_RESULT ? splitter->reads[node->index - 1] : *reads;
        for (size_t i = 0; i < node->argument_count; i++) {
            *reads = lw_set_union(*reads, splitter->reads[node->arguments[i]->index]);
        }
    }
}

/* `types` has one for each of the call's operands that varies. */
static const lw_node *expand_call(const Expander *expander, const lw_node *call,
                                  const Type *types) {
    Arena *scratch = expander->builder->scratch;
    Splitter splitter = {.builder = expander->builder,
                         .call = call,
                         .varying = lw_arena_take(scratch, call->operand_count, sizeof(lw_node *)),
                         .types = lw_arena_take(scratch, call->operand_count, sizeof(Type))};
    for (size_t i = 0; i < call->operand_count; i++) {
        const lw_node *operand = call->operands[i];
        if (varies(operand) && find_varying(&splitter, operand) == splitter.varying_count) {
            splitter.types[splitter.varying_count] = types[i];
            splitter.varying[splitter.varying_count++] = operand;
        }
    }
    Listing listing = lw_list_nodes(scratch, splitter.varying, splitter.varying_count, &call, 1);
    const Instance *typed = check(expander, &listing, splitter.types);
    for (size_t i = 0; i < typed->node_count; i++) {
        if (typed->nodes[i]->kind == NODE_ARRANGE) {
            return call;
        }
    }
    splitter.sources = lw_arena_take(scratch, typed->node_count, sizeof(Node *));
    splitter.results = lw_arena_take(scratch, typed->node_count, sizeof(lw_node *));
    splitter.reads = lw_arena_allocate(scratch, typed->node_count, sizeof(OperandSet));
    splitter.values = lw_arena_allocate(scratch, typed->node_count, sizeof(lw_node *));
    for (size_t i = 0; i < typed->node_count; i++) {
        follow_node(&splitter, typed->nodes[i]);
    }
    return add_map(&splitter, typed->results[0], splitter.result_count);
}

/* ---- The program ---- */

static bool needs_type(const lw_node *node, size_t index) {
    return (node->kind == LW_NODE_REDUCTION || (lw_calls(node, "like") && index == 1)) &&
           varies(node->operands[index]);
}

/* The types of the operands that need one, in the listing's order. */
static const Node *const *check_operands(const Expander *expander, Listing listing,
                                         const lw_array *inputs) {
    Arena *scratch = expander->builder->scratch;
    Type *types = lw_arena_take(scratch, listing.input_count, sizeof *types);
    for (size_t i = 0; i < listing.input_count; i++) {
        types[i] = inputs[i].flags & LW_DIGITS ? (Type){LW_INT64, true} : lw_type_of(&inputs[i]);
        if (!lw_dtype_name(types[i].dtype) ||
            (types[i].is_weak && !lw_dtypes_have(DTYPES_WEAK, types[i].dtype))) {
            lw_throw(scratch, LW_ERROR_TYPE, "input '%.100s' has no valid type",
                     listing.items[i]->name);
        }
    }
    const lw_node **operands = NULL;
    size_t count = 0;
    for (size_t i = listing.input_count; i < listing.count; i++) {
        const lw_node *node = listing.items[i]->node;
        for (size_t j = 0; j < node->operand_count; j++) {
            if (needs_type(node, j)) {
                operands = lw_arena_grow(scratch, operands, count, sizeof(lw_node *));
                operands[count++] = node->operands[j];
            }
        }
    }
    listing.outputs = operands;
    listing.output_count = count;
    return count ? check(expander, &listing, types)->results : NULL;
}

/* With no types to go by, one that the parameter takes. All overloads give the same shapes. */
static Type any_type_for(const lw_node *call, size_t index) {
    const Definition *declaration = lw_whole_node(call)->call.function->declaration;
    uint32_t allowed = declaration->parameters[index].dtypes;
    lw_dtype declared = call->operands[index]->dtype;
    lw_dtype dtype =
        !allowed || lw_dtypes_have(allowed, LW_FLOAT32) ? LW_FLOAT32 : lw_first_dtype(allowed);
    return (Type){declared != LW_NO_DTYPE ? declared : dtype, false};
}

typedef struct Expansion {
    const lw_node *program;
    const lw_array *inputs;
    size_t input_count;
    const lw_options *options;
} Expansion;

static Expander start_expander(GraphBuilder *builder, const lw_options *options) {
    if (!options) {
        return (Expander){builder, LW_STRICT, PLATFORM_IEEE};
    }
    lw_require(builder->scratch, lw_check_options(options));
    const Device *device = lw_find_device(options->device);
    lw_mode mode = lw_settle_mode(options->mode, device->platform, device->has_builtins);
    return (Expander){builder, mode, device->platform};
}

static const lw_node *build_expansion(GraphBuilder *builder, const void *context) {
    const Expansion *job = context;
    Arena *scratch = builder->scratch;
    Expander expander = start_expander(builder, job->options);
    Listing listing = lw_list_program(scratch, job->program);
    lw_check_nodes(builder, &job->program, 1);
    const Node *const *typed = NULL;
    if (job->inputs) {
        lw_check_input_count(scratch, listing.input_count, job->input_count);
        typed = check_operands(&expander, listing, job->inputs);
    }
    const lw_node **expanded = lw_arena_take(scratch, listing.count, sizeof(lw_node *));
    for (size_t i = 0; i < listing.count; i++) {
        const lw_node *node = expanded[i] = listing.items[i]->node;
        if (i < listing.input_count) {
            continue;
        }
        const lw_node **operands = lw_replace_operands(scratch, &listing, expanded, node);
        Type *types = lw_arena_allocate(scratch, node->operand_count, sizeof *types);
        for (size_t j = 0; j < node->operand_count; j++) {
            if (needs_type(node, j)) {
                types[j] = typed ? (*typed++)->type : any_type_for(node, j);
                operands[j] = lw_calls(node, "like") ? stand_in(builder, types[j]) : operands[j];
            }
        }
        expanded[i] = lw_with_operands(builder, node, operands);
        if (node->kind == LW_NODE_REDUCTION) {
            expanded[i] = expand_call(&expander, expanded[i], types);
        }
    }
    const lw_node *outputs = lw_program_outputs(job->program);
    outputs = lw_with_operands(builder, outputs,
                               lw_replace_operands(scratch, &listing, expanded, outputs));
    return lw_program_node(builder, lw_program_inputs(job->program), outputs);
}

lw_status lw_graph_expand(lw_graph *graph, const lw_node *program, const lw_array *inputs,
                          size_t input_count, const lw_options *options, const lw_node **result) {
    Expansion job = {program, inputs, input_count, options};
    return lw_build_node(graph, build_expansion, &job, result);
}
