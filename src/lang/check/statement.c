/* Checks statements, definitions and the program as a whole. */
#include "lang/check/checker.h"

#include <string.h>

#include "lang/check/builtins.h"

static void check_block(Frame *frame, const Block *block);

static void assign(Frame *frame, const Expr *target, Value value) {
    Checker *checker = frame->checker;
    if (!lw_in_library(target->location) && !lw_is_axis(value)) {
        lw_require_number(frame, value);
    }
    bool is_global = target->kind == EXPR_GLOBAL;
    const char *name = is_global ? target->global->name : target->local.name;
    if (value.kind == VALUE_NODE && !value.node->name && !frame->gives_no_names) {
        value.node->name = name;
    } else if (value.kind == VALUE_TERM) {
        lw_name_term(value.term, name);
    }
    if (is_global) {
        checker->reassignments += target->global->is_read_in_definition &&
                                  checker->globals[target->global->slot].kind != VALUE_UNSET;
        checker->globals[target->global->slot] = value;
    } else {
        frame->locals[target->local.slot] = value;
    }
}

static void check_assignment(Frame *frame, const Statement *statement) {
    Value value = lw_check_expression(frame, statement->value);
    const ExprList *targets = &statement->targets;
    if (targets->count == 1) {
        assign(frame, targets->items[0], value);
        return;
    }
    value = lw_expand_tuple(frame, value);
    size_t count = value.kind == VALUE_TUPLE ? value.tuple.count : 1;
    if (count != targets->count) {
        lw_type_error(frame, "there are %zu names here, for %zu value%s", targets->count, count,
                      count == 1 ? "" : "s");
    }
    for (size_t i = 0; i < count; i++) {
        assign(frame, targets->items[i], value.tuple.items[i]);
    }
}

Value lw_stand_in(Value value) {
    return lw_is_python_number(value) ? lw_bool_value(false) : value;
}

static void set_results(Frame *frame, Value value) {
    Instance *instance = frame->instance;
    value = lw_expand_tuple(frame, value);
    const Value *values = value.kind == VALUE_TUPLE ? value.tuple.items : &value;
    size_t count = value.kind == VALUE_TUPLE ? value.tuple.count : 1;
    if (frame->returned) {
        for (size_t i = 0; i < count; i++) {
            lw_require_number(frame, values[i]);
        }
        *frame->returned = value;
        return;
    }
    bool is_top_level = instance == frame->checker->top_level;
    bool is_short = is_top_level && instance->platform == PLATFORM_SHADER;
    bool keeps_numbers = !is_top_level && !lw_in_library(instance->definition->location);
    instance->results = lw_arena_allocate(frame->checker->arena, count, sizeof(Node *));
    for (size_t i = 0; i < count; i++) {
        instance->results[i] = lw_as_node(frame, is_short        ? lw_shorten_weak(frame, values[i])
                                                 : keeps_numbers ? lw_stand_in(values[i])
                                                                 : values[i]);
    }
    frame->result = value;
    instance->result_count = count;
    instance->nodes =
        lw_arena_copy(frame->checker->arena, instance->nodes, instance->node_count, sizeof(Node *));
    instance->stack_size += instance->node_count;
    for (size_t i = 0; i < instance->node_count; i++) {
        instance->cost += lw_node_cost(instance->nodes[i]);
    }
    instance->is_operator = count == 1 && !is_top_level && !keeps_numbers &&
                            instance->inlined_size == instance->definition->parameter_count + 1 &&
                            instance->results[0]->kind == NODE_PRIMITIVE;
}

/* A program's outputs are counted from its text, so no variable may stand for several. */
static void check_return(Frame *frame, const Statement *statement) {
    Value value = lw_check_expression(frame, statement->value);
    ExprKind kind = statement->value->kind;
    if (!lw_in_library(statement->location) && kind != EXPR_TUPLE && kind != EXPR_CALL) {
        lw_require_number(frame, value);
    }
    set_results(frame, value);
}

static void check_loop(Frame *frame, const Statement *loop) {
    Value count = lw_check_expression(frame, loop->value);
    if (count.kind != VALUE_LITERAL || count.type.dtype != LW_INT64) {
        lw_type_error(frame, "range takes one integer literal");
    }
    for (int64_t i = 0; i < (int64_t)count.literal.integer; i++) {
        assign(frame, loop->targets.items[0], lw_integer_value(i));
        check_block(frame, &loop->body);
    }
}

static void check_branches(Frame *frame, const Statement *branches) {
    Value condition = lw_check_expression(frame, branches->value);
    if (condition.kind != VALUE_LITERAL || condition.type.dtype != LW_BOOL) {
        lw_type_error(frame, "if takes a literal bool, or rare(mask)");
    }
    check_block(frame, condition.literal.integer ? &branches->body : &branches->otherwise);
}

static bool is_unchanged(Value before, Value after) {
    if (before.kind == VALUE_NODE) {
        return after.kind == VALUE_NODE && before.node == after.node;
    }
    return before.kind != VALUE_LITERAL ||
           (after.kind == VALUE_LITERAL && before.literal.dtype == after.literal.dtype &&
            before.literal.integer == after.literal.integer);
}

/* Only the numbers that existed before the block can be changed by it. */
static void check_rare(Frame *frame, const Statement *rare) {
    Value mask = lw_check_expression(frame, rare->value);
    lw_require_number(frame, mask);
    if (mask.type.dtype != LW_BOOL) {
        lw_type_error(frame, "rare takes a bool");
    }
    size_t count = frame->local_count;
    Value *before = lw_arena_copy(frame->checker->scratch, frame->locals, count, sizeof *before);
    check_block(frame, &rare->body);
    frame->location = &rare->location;
    for (size_t i = 0; i < count; i++) {
        Value arguments[] = {mask, frame->locals[i], before[i]};
        frame->locals[i] = before[i];
        if (!is_unchanged(before[i], arguments[1])) {
            lw_unify(frame, &arguments[1], 2);
            Node *node = lw_add_node(frame, NODE_PRIMITIVE, arguments[1].type, arguments, 3);
            node->primitive.op = IR_RARE_SELECT;
            frame->locals[i] = lw_node_value(node);
        }
    }
}

static void check_block(Frame *frame, const Block *block) {
    for (size_t i = 0; i < block->count; i++) {
        const Statement *statement = &block->statements[i];
        frame->location = &statement->location;
        switch (statement->kind) {
        case STATEMENT_ASSIGN:
            check_assignment(frame, statement);
            break;
        case STATEMENT_RETURN:
            check_return(frame, statement);
            break;
        case STATEMENT_FOR:
            check_loop(frame, statement);
            break;
        case STATEMENT_RARE:
            check_rare(frame, statement);
            break;
        case STATEMENT_IF:
            check_branches(frame, statement);
            break;
        case STATEMENT_RAISE:
            lw_refuse_call(frame, "%s", statement->message);
        }
    }
}

static Frame open_frame(Checker *checker, Instance *instance, const Location *location) {
    size_t count = instance->definition->local_count;
    lw_count_visits(checker, count);
    return (Frame){.checker = checker,
                   .instance = instance,
                   .locals = lw_arena_allocate(checker->scratch, count, sizeof(Value)),
                   .local_count = count,
                   .location = location};
}

static Value add_parameter(Frame *frame, const char *name, Type type) {
    Node *node = lw_add_node(frame, NODE_PARAMETER, type, NULL, 0);
    node->name = name;
    return lw_node_value(node);
}

Value lw_check_instance(Checker *checker, Instance *instance, const Type *parameters,
                        const Value *arguments) {
    const Definition *definition = instance->definition;
    Frame frame = open_frame(checker, instance, &definition->location);
    for (size_t i = 0; i < definition->parameter_count; i++) {
        frame.locals[i] = add_parameter(&frame, definition->parameters[i].name, parameters[i]);
        if (arguments && lw_is_python_number(arguments[i])) {
            frame.locals[i] = arguments[i];
        }
    }
    check_block(&frame, &definition->body);
    return frame.result;
}

Value lw_check_in_place(Frame *caller, const Definition *definition, const Value *arguments) {
    Checker *checker = caller->checker;
    lw_count_visits(checker, definition->local_count);
    Value returned = {0};
    Value *locals = lw_arena_allocate(checker->scratch, definition->local_count, sizeof *locals);
    memcpy(locals, arguments, definition->parameter_count * sizeof *locals);
    Frame frame = {.checker = checker,
                   .instance = caller->instance,
                   .locals = locals,
                   .local_count = definition->local_count,
                   .location = &definition->location,
                   .returned = &returned,
                   .is_in_users_code = !checker->instantiation,
                   .gives_no_names = definition->is_inline};
    check_block(&frame, &definition->body);
    return returned;
}

typedef struct Checking {
    const Program *program;
    const Type *inputs;
    Instance *top_level;
    bool has_host; /* which can compute `numbers` */
    const Numbers *numbers;
    Instance *checked;
} Checking;

/* Half of the free operands are left for reductions. */
static size_t room_for_numbers(const Program *program) {
    return program->numbers ? program->numbers->passed_count
                            : (LW_MAX_OPERANDS - program->input_count - program->output_count) / 2;
}

static void check_program(Arena *arena, Arena *scratch, void *context) {
    Checking *job = context;
    const Program *program = job->program;
    Instance *top_level = job->top_level;
    const Module *module = program->module;
    const Block *body = &module->top_level.body;
    Checker checker = {
        .arena = arena,
        .scratch = scratch,
        .globals = lw_arena_allocate(scratch, module->global_count, sizeof(Value)),
        .top_level = top_level,
        .term_table = {.program = program,
                       .is_planning = job->has_host,
                       .room = room_for_numbers(program),
                       .calculator = {.arena = scratch}},
        .inlines_program = module->reduces || program->is_inlined,
        .site = module->main ? &module->main->declaration->location : &body->statements->location,
    };
    const Location *start = checker.site;
    Frame frame = open_frame(&checker, top_level, start);

    Value *values = lw_arena_allocate(scratch, program->input_count, sizeof *values);
    for (size_t i = 0; i < program->input_count; i++) {
        values[i] = add_parameter(&frame, program->inputs[i].name, job->inputs[i]);
    }
    for (size_t i = 0; i < program->input_count - (program->numbers ? checker.term_table.room : 0);
         i++) {
        values[i] = lw_input_value(&frame, values[i].node, program->inputs[i].constant);
        if (!module->main) {
            checker.globals[module->top_level.parameters[i].slot] = values[i];
        }
    }
    check_block(&frame, body);
    if (module->main) {
        frame.location = start;
        set_results(&frame, lw_call(&frame, module->main, NULL, values, top_level->mode));
    }
    job->numbers = lw_list_host_steps(arena, &checker);
    if (checker.checked) {
        job->checked = lw_arena_copy(arena, top_level, 1, sizeof *top_level);
        job->checked->results = checker.checked;
        job->checked->result_count = checker.checked_count;
    }
}

static const TypedGraph *check(Arena *arena, Checking *job, lw_mode mode, Platform platform) {
    job->top_level = lw_arena_take(arena, 1, sizeof(Instance));
    *job->top_level = (Instance){
        .definition = &job->program->module->top_level, .mode = mode, .platform = platform};
    lw_with_scratch(arena, check_program, job);
    TypedGraph graph = {.top_level = job->top_level,
                        .input_count = job->program->input_count,
                        .checked = job->checked};
    if (!job->numbers) {
        lw_round_shared_outputs(arena, &graph);
    }
    return lw_arena_copy(arena, &graph, 1, sizeof graph);
}

const TypedGraph *lw_check_program(Arena *arena, const Program *program, const Type *inputs,
                                   lw_mode mode, Platform platform) {
    return check(arena, &(Checking){.program = program, .inputs = inputs}, mode, platform);
}

const TypedGraph *lw_check_for_calls(Arena *arena, const Program *program, const Type *inputs,
                                     lw_mode mode, Platform platform, Program *rest) {
    Checking job = {.program = program, .inputs = inputs, .has_host = !program->numbers};
    const TypedGraph *graph = check(arena, &job, mode, platform);
    if (!job.numbers) {
        return graph;
    }
    *rest = *program;
    rest->numbers = job.numbers;
    rest->input_count += job.numbers->passed_count;
    ProgramInput *all = lw_arena_take(arena, rest->input_count, sizeof *all);
    for (size_t i = 0; i < rest->input_count; i++) {
        all[i] = i < program->input_count ? program->inputs[i] : (ProgramInput){.name = "number"};
    }
    rest->inputs = all;
    return NULL;
}

typedef struct LibraryCall {
    const Function *function;
    lw_dtype dtype;
    Platform platform;
    const Instance *callee;
} LibraryCall;

static void check_library_call(Arena *arena, Arena *scratch, void *context) {
    LibraryCall *job = context;
    Checker checker = {.arena = arena, .scratch = scratch, .term_table.calculator.arena = scratch};
    const Definition *declaration = job->function->declaration;
    checker.site = &declaration->location;
    Instance caller = {.definition = declaration, .platform = job->platform};
    Frame frame = {.checker = &checker, .instance = &caller, .location = checker.site};
    frame.locals = lw_arena_take(scratch, declaration->parameter_count, sizeof(Value));
    for (size_t i = 0; i < declaration->parameter_count; i++) {
        frame.locals[i] = add_parameter(&frame, NULL, (Type){job->dtype, false});
    }
    job->callee = lw_call(&frame, job->function, NULL, frame.locals, LW_STRICT).node->callee;
}

const Instance *lw_check_library_function(Arena *arena, const char *name, lw_dtype dtype,
                                          Platform platform) {
    LibraryCall job = {lw_library_function(arena, name), dtype, platform, NULL};
    lw_with_scratch(arena, check_library_call, &job);
    return job.callee;
}
