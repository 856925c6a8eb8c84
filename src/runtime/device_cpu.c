#include <stdio.h>

#include "runtime/device.h"
#include "runtime/reduce_cpu.h"
#include "runtime/scratch.h"

static lw_status count_cpu(const Device *device, int *count) {
    (void)device;
    *count = 1;
    return LW_OK;
}

static lw_status describe_cpu(const Device *device, int index, char *text, size_t capacity) {
    (void)device, (void)index;
    snprintf(text, capacity, "CPU (%s)", lw_instruction_set());
    return LW_OK;
}

static int64_t bytes_per_element(const IrProgram *program, IrVariant key) {
    OperandSet still = lw_set_union(key.uniform, key.omitted);
    size_t bytes = 0;
    for (size_t i = 0; i < program->operand_count; i++) {
        bytes += lw_set_has(still, i) ? 0 : lw_dtype_size(program->operands[i]);
    }
    return (int64_t)bytes;
}

static lw_status create_cpu(const Signature *signature, Variant *variant) {
    const IrProgram *program = &signature->lowered.program;
    CpuKernel *kernel;
    lw_status status = lw_cpu_create(program, variant->key, &kernel);
    if (status != LW_OK) {
        return status;
    }
    variant->code = kernel;
    variant->cost = lw_cpu_cost(kernel);
    variant->small_length =
        lw_serial_length(variant->cost, bytes_per_element(program, variant->key));
    variant->fits_stack = lw_cpu_scratch_size(kernel) <= STACK_SCRATCH_BYTES;
    return LW_OK;
}

static void free_cpu(void *code) {
    lw_cpu_free(code);
}

static lw_status run_sweep(const Pass *pass, char *scratch) {
    lw_run_sweep(&pass->sweep, scratch);
    return LW_OK;
}

static void add_cpu_pass(Call *call, const Loop *loop, IrVariant key) {
    Pass *pass = lw_add_pass(call);
    lw_tile_sweep(&pass->sweep, loop, true);
    key.strided = pass->sweep.strided;
    key.uniform = lw_set_union(key.uniform, pass->sweep.uniform);
    pass->variant = lw_get_variant(&call->arena, call->signature, key);
    lw_set_sweep_kernel(&pass->sweep, pass->variant->code, pass->variant->cost);
    pass->run = run_sweep;
}

void lw_add_copy_pass(Call *call, const View *to, const View *from) {
    View views[] = {*from, *to};
    Loop loop = lw_loop_over(&call->arena, to->rank, to->shape, views, 2, 1, (OperandSet){3, 0});
    lw_simplify_loop(&loop);
    Pass *pass = lw_add_pass(call);
    lw_tile_sweep(&pass->sweep, &loop, false);
    lw_set_sweep_kernel(&pass->sweep, NULL, 0);
    pass->run = run_sweep;
}

const Device lw_cpu_device = {
    .name = "cpu",
    .count = count_cpu,
    .describe = describe_cpu,
    .create = create_cpu,
    .free = free_cpu,
    .add_passes = add_cpu_pass,
    .add_reductions = lw_add_cpu_reductions,
};
