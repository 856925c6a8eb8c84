/* The fused case on the CPU: one nest does it all, and nothing but the outputs goes back to
 * memory. */
#include "base/dtype.h"
#include "runtime/fusion.h"
#include "runtime/reduce_cpu.h"

/* The nest's operands are the last stage's. */
static void set_operands(const Fusion *fusion, NestBuilder *builder) {
    Call *call = fusion->call;
    const Extent *extent = fusion->extent;
    const View *views = lw_fusion_views(fusion);
    lw_read_sources(builder, fusion->arrays);
    for (size_t i = 0; i < fusion->plan->source_count; i++) {
        const PlanSource *source = &fusion->plan->sources[i];
        if (source->kind == SOURCE_RESULT || source->kind == SOURCE_KEPT) {
            lw_set_role(builder, i, source->kind == SOURCE_KEPT ? ROLE_KEPT : ROLE_LOCAL_RESULT,
                        (int64_t)lw_dtype_size(source->dtype));
        }
    }
    for (size_t i = 0; i < call->output_count; i++) {
        size_t operand = fusion->plan->source_count + i;
        lw_set_role(builder, operand, ROLE_OUTPUT, views[operand].size);
    }
    lw_set_nest_shape(builder, views, extent->rank, extent->result.shape, fusion->axis,
                      extent->length);
}

static void add_folding_step(const Fusion *fusion, NestBuilder *builder, size_t index) {
    const Stage *stage = &fusion->plan->stages[index];
    Step *step = lw_open_step(builder, lw_stage_reads(stage));
    for (size_t i = 0; i < stage->output_count; i++) {
        size_t source = stage->gives[i];
        size_t output = fusion->plan->source_count + i;
        if (fusion->plan->sources[source].kind == SOURCE_KEPT) {
            lw_add_link(builder, step, output, source);
        } else {
            lw_add_fold(builder, step, source, source, output);
        }
    }
    lw_close_step(builder, step, fusion->lowered->stages[index]);
}

static void add_output_step(const Fusion *fusion, NestBuilder *builder, bool is_per_row) {
    OperandSet operands = {0};
    for (size_t i = 0; i < fusion->call->output_count; i++) {
        if ((fusion->forms[i] != FORM_WHOLE) == is_per_row) {
            operands = lw_set_union(operands, lw_last_stage(fusion)->reads[i]);
            lw_set_add(&operands, fusion->plan->source_count + i);
        }
    }
    if (!lw_set_equal(operands, (OperandSet){0})) {
        Step *step = lw_open_step(builder, operands);
        step->is_per_row = is_per_row;
        lw_close_step(builder, step, fusion->lowered->stages[fusion->plan->stage_count - 1]);
    }
}

static bool has_whole_output(const Fusion *fusion) {
    for (size_t i = 0; i < fusion->call->output_count; i++) {
        if (fusion->forms[i] == FORM_WHOLE) {
            return true;
        }
    }
    return false;
}

static bool halves_quickly(const Fusion *fusion) {
    const Stages *stages = fusion->call->whole->stages;
    for (size_t i = 0; i < stages->general.plan->source_count; i++) {
        if (stages->combines[i] && !lw_find_halving(&stages->combines[i]->lowered.program)) {
            return false;
        }
    }
    return true;
}

bool lw_add_row_pass(Call *call) {
    Fusion fusion;
    if (!lw_find_fusion(call, &fusion)) {
        return false;
    }
    const ReductionPlan *plan = fusion.plan;
    NestBuilder builder =
        lw_nest_builder(call, plan->source_count + call->output_count, plan->stage_count + 1);
    set_operands(&fusion, &builder);
    builder.nest->rereads_tiles = plan->stage_count > 2 || has_whole_output(&fusion);
    builder.nest->halves_quickly = halves_quickly(&fusion);
    if (!lw_tile_nest(builder.nest, true)) {
        return false;
    }
    for (size_t i = 0; i + 1 < plan->stage_count; i++) {
        add_folding_step(&fusion, &builder, i);
    }
    add_output_step(&fusion, &builder, true);
    add_output_step(&fusion, &builder, false);
    lw_add_nest_pass(&builder);
    return true;
}
