/* An output that overlaps shifted views of itself, as in a[1:-1] = a[:-2] + a[2:], with no copy of
 * a whole input. It is computed slab by slab into two buffers, and each slab is written only once
 * the next has been computed. */
#ifndef LW_RUNTIME_SHIFT_H
#define LW_RUNTIME_SHIFT_H

#include "runtime/call.h"

typedef struct Shift {
    OperandSet inputs; /* those that the slabs protect */
    int axis;          /* the output's, which slabs cut into layers */
    int64_t layers;    /* in each slab but the last */
    bool is_backward;
} Shift;

/* Looks among `operands`. It has no inputs unless the call has one large output on the CPU. */
Shift lw_find_shift(const Call *call, OperandSet operands);

void lw_add_shifted_passes(Call *call, const Shift *shift, OperandSet operands, IrVariant key);

#endif
