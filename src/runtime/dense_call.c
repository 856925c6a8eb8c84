#include "runtime/dense_call.h"

/* Beyond any dense_length, and low enough that no product here overflows. */
enum { LONGEST = 1 << 24 };

typedef struct DenseCall {
    const Signature *signature;
    const lw_array *model; /* every operand but a scalar has this one's shape */
    size_t length;
    OperandSet uniform;
    void *operands[LW_MAX_OPERANDS];
    size_t bytes[LW_MAX_OPERANDS];
} DenseCall;

/* 0 if it is empty, long or malformed. */
static size_t length_if_short(const lw_array *array) {
    if (array->rank < 0 || array->rank > LW_MAX_RANK || (array->rank > 0 && !array->shape)) {
        return 0;
    }
    uint64_t length = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        uint64_t extent = (uint64_t)array->shape[axis];
        length *= extent;
        if ((extent | length) >= LONGEST) {
            return 0;
        }
    }
    return (size_t)length;
}

static inline bool is_dense_like(const lw_array *array, const lw_array *model, int64_t size) {
    if (array->rank != model->rank || (array->rank > 0 && !array->shape)) {
        return false;
    }
    int64_t stride = size;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        int64_t extent = array->shape[axis];
        if (extent != model->shape[axis] ||
            (array->strides && array->strides[axis] != stride && extent != 1)) {
            return false;
        }
        stride *= extent;
    }
    return true;
}

static inline bool take_data(DenseCall *call, size_t operand, const lw_array *array, size_t bytes) {
    call->operands[operand] = array->data;
    call->bytes[operand] = bytes;
    return array->data && bytes <= UINTPTR_MAX - (uintptr_t)array->data;
}

static inline bool take_input(DenseCall *call, size_t operand, const lw_array *input) {
    size_t size = call->signature->sizes[operand];
    if (input->rank == 0) {
        lw_set_add(&call->uniform, operand);
        return (input->flags & ~(uint32_t)(LW_WEAK | LW_READ_ONLY)) == 0 &&
               take_data(call, operand, input, size);
    }
    return (input->flags & ~(uint32_t)LW_READ_ONLY) == 0 &&
           is_dense_like(input, call->model, (int64_t)size) &&
           take_data(call, operand, input, size * call->length);
}

static bool take_output(DenseCall *call, size_t operand, const lw_array *output) {
    const Program *program = &call->signature->program;
    size_t size = call->signature->sizes[operand];
    size_t bytes = size * call->length;
    if (output->flags != 0 || output->dtype != call->signature->dtypes[operand] ||
        !is_dense_like(output, call->model, (int64_t)size)) {
        return false;
    }
    for (size_t i = 0; i < operand; i++) {
        if (!lw_bytes_meet(output->data, bytes, call->operands[i], call->bytes[i])) {
            continue;
        }
        if (i >= program->input_count || lw_set_has(call->uniform, i) ||
            lw_overlaps_partly(output->data, bytes, call->operands[i], call->bytes[i])) {
            return false;
        }
    }
    return take_data(call, operand, output, bytes);
}

bool lw_try_dense_call(Signature *signature, const lw_array *inputs, const lw_array *outputs) {
    const Program *program = &signature->program;
    DenseCall call;
    call.length = signature->dense_stage ? length_if_short(&outputs[0]) : 0;
    if (call.length == 0) {
        return false;
    }
    call.signature = signature;
    call.model = &outputs[0];
    call.uniform = signature->unused;
    for (size_t i = 0; i < program->input_count; i++) {
        if (!take_input(&call, i, &inputs[i])) {
            return false;
        }
    }
    for (size_t i = 0; i < program->output_count; i++) {
        if (!take_output(&call, program->input_count + i, &outputs[i])) {
            return false;
        }
    }
    const Variant *variant = lw_find_dense_variant(signature, call.uniform);
    return variant && (int64_t)call.length <= variant->dense_length &&
           variant->run_dense(variant->code, call.operands, call.length);
}
