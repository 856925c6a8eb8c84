/* The shortest way to a kernel's code, for dense arrays that one thread soon gets through. */
#ifndef LW_RUNTIME_DENSE_CALL_H
#define LW_RUNTIME_DENSE_CALL_H

#include "plan/overlap.h"
#include "runtime/kernel.h"

/* Whether an output lies over a dense input in any way but exactly. */
static inline bool lw_overlaps_partly(const void *output, size_t output_bytes, const void *input,
                                      size_t input_bytes) {
    return lw_bytes_meet(output, output_bytes, input, input_bytes) &&
           (output != input || output_bytes != input_bytes);
}

/* NULL unless an earlier call has compiled it. */
static inline const Variant *lw_find_dense_variant(Signature *signature, OperandSet uniform) {
    VariantKey key = {.stage = signature->dense_stage, .ir.uniform = uniform};
    return key.stage ? lw_find_variant(lw_cached_variants(&signature->variants), &key) : NULL;
}

/* Runs the call if it is valid, dense and small, and its code exists. It reports no errors. The
 * inputs are those of the signature's program. */
bool lw_try_dense_call(Signature *signature, const lw_array *inputs, const lw_array *outputs);

#endif
