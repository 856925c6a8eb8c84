/* A nest of loops over several operands, with as few axes as their strides allow. */
#ifndef LW_RUNTIME_LOOP_H
#define LW_RUNTIME_LOOP_H

#include "runtime/view.h"

typedef struct LoopOperand {
    char *data;
    int64_t *strides;
    int64_t size;
    size_t number; /* among the kernel's operands */
    bool is_output;
    bool is_scalar; /* its rank was 0 */
    int owner;      /* its View's */
} LoopOperand;

typedef struct Loop {
    int rank;
    int64_t *shape; /* outermost first */
    int64_t length;
    LoopOperand *operands; /* inputs first */
    size_t operand_count;
} Loop;

/* The chosen views, broadcast to `shape`. Those from `input_count` on are outputs. */
Loop lw_loop_over(Arena *arena, int rank, const int64_t *shape, const View *views,
                  size_t view_count, size_t input_count, OperandSet chosen);

/* Dense strides for elements of `size` bytes that follow the operands' order in memory. As with
 * NumPy's order 'K', C order wins wherever they disagree. */
void lw_strides_in_memory_order(const Loop *loop, int64_t size, int64_t *strides);

/* Flips, sorts and merges the axes of a loop that is not empty. It leaves at least two, of which
 * only the first may have length 1, unless there is a single element. */
void lw_simplify_loop(Loop *loop);
/* The same without the flips, so that it touches no operand's data. */
void lw_simplify_unflipped(Loop *loop);

void lw_swap_axes(Loop *loop, int a, int b);

/* The offset of the element with this index among the axes from `first` to `last`. */
static inline int64_t lw_offset_of(const Loop *loop, const LoopOperand *operand, int first,
                                   int last, int64_t index) {
    int64_t offset = 0;
    for (int axis = last; axis > first; axis--) {
        offset += index % loop->shape[axis] * operand->strides[axis];
        index /= loop->shape[axis];
    }
    return offset + index * operand->strides[first];
}

/* How an operand lies over the axes from `first` on. */
bool lw_is_uniform_from(const Loop *loop, const LoopOperand *operand, int first);
bool lw_is_dense_from(const Loop *loop, const LoopOperand *operand, int first);

#endif
