#include "runtime/reduce_cpu.h"

NestBuilder lw_nest_builder(Call *call, size_t operand_count, size_t most_steps) {
    Nest *nest = lw_arena_allocate(&call->arena, 1, sizeof *nest);
    nest->operands = lw_arena_allocate(&call->arena, operand_count, sizeof *nest->operands);
    nest->operand_count = operand_count;
    nest->steps = lw_arena_allocate(&call->arena, most_steps, sizeof *nest->steps);
    return (NestBuilder){call, nest, 0};
}

void lw_set_role(NestBuilder *builder, size_t operand, Role role, int64_t size) {
    builder->nest->operands[operand] = (NestOperand){.role = role, .size = size};
}

void lw_read_sources(NestBuilder *builder, OperandSet reads) {
    const Call *call = builder->call;
    const ReductionPlan *plan = call->whole->stages->general.plan;
    for (size_t i = 0; i < plan->source_count; i++) {
        if (lw_set_has(reads, i)) {
            Role role = plan->sources[i].kind == SOURCE_POSITION ? ROLE_POSITION : ROLE_INPUT;
            lw_set_role(builder, i, role, call->views[i].size);
        }
    }
}

void lw_set_nest_shape(NestBuilder *builder, const View *views, int rank, const int64_t *shape,
                       int axis, int64_t length) {
    Nest *nest = builder->nest;
    OperandSet arrays = {0};
    for (size_t i = 0; i < nest->operand_count; i++) {
        Role role = nest->operands[i].role;
        if (role != ROLE_UNUSED && role != ROLE_LOCAL_RESULT && role != ROLE_KEPT) {
            lw_set_add(&arrays, i);
        }
    }
    nest->length = length;
    nest->loop = lw_loop_over(&builder->call->arena, rank, shape, views, nest->operand_count,
                              nest->operand_count, arrays);
    for (size_t i = 0; i < nest->loop.operand_count; i++) {
        const LoopOperand *array = &nest->loop.operands[i];
        nest->operands[array->number].array = array;
        nest->operands[array->number].own.along = axis == NO_AXIS ? 0 : array->strides[axis];
    }
    lw_simplify_unflipped(&nest->loop);
}

void lw_add_link(NestBuilder *builder, Step *step, size_t number, size_t operand) {
    step->links = lw_arena_grow(&builder->call->arena, step->links, step->link_count, sizeof(Link));
    step->links[step->link_count++] =
        (Link){number, operand, builder->nest->operands[operand].seen};
}

Step *lw_open_step(NestBuilder *builder, OperandSet reads) {
    Nest *nest = builder->nest;
    Step *step = &nest->steps[nest->step_count++];
    /* These may stay empty, and C does not allow even NULL + 0. */
    step->links = lw_arena_allocate(&builder->call->arena, 0, sizeof(Link));
    step->folds = lw_arena_allocate(&builder->call->arena, 0, sizeof(Fold));
    for (size_t i = 0; i < nest->operand_count; i++) {
        if (lw_set_has(reads, i)) {
            lw_add_link(builder, step, i, i);
        }
    }
    return step;
}

void lw_add_fold(NestBuilder *builder, Step *step, size_t source, size_t input, size_t output) {
    Call *call = builder->call;
    const Stages *stages = call->whole->stages;
    Fold fold = {input, output, input, .size = call->views[source].size};
    lw_write_identity(&stages->general.plan->sources[source], fold.identity);
    for (size_t filled = (size_t)fold.size; filled < sizeof fold.identity; filled *= 2) {
        memcpy((char *)fold.identity + filled, fold.identity, filled);
    }
    Signature *combine = stages->combines[source];
    fold.halving = builder->nest->runs_across ? NULL : lw_find_halving(&combine->lowered.program);
    if (!fold.halving) {
        fold.combine = lw_borrow_variant(call, combine, (IrVariant){0})->code;
    }
    step->folds = lw_arena_grow(&call->arena, step->folds, step->fold_count, sizeof fold);
    step->folds[step->fold_count++] = fold;
    lw_set_add(&step->partials, input);
    lw_set_add(&step->partials, output);
}

void lw_close_step(NestBuilder *builder, Step *step, Signature *code) {
    const IrProgram *program = &code->lowered.program;
    OperandSet used = step->partials;
    for (size_t i = 0; i < step->link_count; i++) {
        lw_set_add(&used, step->links[i].number);
    }
    IrVariant key = {.uniform = lw_uniform_in_step(builder->nest, step),
                     .fetched_ahead = lw_fetched_in_step(builder->nest, step),
                     .rereads = step > builder->nest->steps};
    for (size_t i = 0; i < program->operand_count; i++) {
        if (!lw_set_has(used, i)) {
            lw_set_add(i < program->input_count ? &key.uniform : &key.omitted, i);
        }
    }
    const Variant *variant = lw_borrow_variant(builder->call, code, key);
    step->kernel = variant->code;
    builder->cost += variant->cost;
}

static lw_status run_nest(const Pass *pass, char *scratch) {
    lw_run_nest(pass->nest, scratch);
    return LW_OK;
}

void lw_add_nest_pass(NestBuilder *builder) {
    Nest *nest = builder->nest;
    lw_finish_nest(nest, builder->cost);
    Pass *pass = lw_add_pass(builder->call);
    pass->nest = nest;
    pass->scratch_size = (size_t)nest->threads * nest->scratch_size;
    pass->run = run_nest;
}
