#include "runtime/loop.h"

#include <string.h>

Loop lw_loop_over(Arena *arena, int rank, const int64_t *shape, const View *views,
                  size_t view_count, size_t input_count, OperandSet chosen) {
    size_t room = (size_t)lw_max(rank, 2);
    Loop loop = {.rank = rank, .length = 1};
    loop.operands = lw_arena_allocate(arena, view_count, sizeof *loop.operands);
    loop.shape = lw_arena_allocate(arena, (1 + view_count) * room, sizeof *loop.shape);
    for (int axis = 0; axis < rank; axis++) {
        loop.shape[axis] = shape[axis];
        loop.length *= shape[axis];
    }
    for (size_t i = 0; i < view_count; i++) {
        if (!lw_set_has(chosen, i)) {
            continue;
        }
        const View *view = &views[i];
        int64_t *strides = loop.shape + (1 + loop.operand_count) * room;
        for (int axis = 0; axis < rank; axis++) {
            strides[axis] = lw_broadcast_stride(view, rank, axis);
        }
        loop.operands[loop.operand_count++] = (LoopOperand){
            view->data, strides, view->size, i, i >= input_count, view->rank == 0, view->owner};
    }
    return loop;
}

static void swap(int64_t *values, int a, int b) {
    int64_t value = values[a];
    values[a] = values[b];
    values[b] = value;
}

void lw_swap_axes(Loop *loop, int a, int b) {
    swap(loop->shape, a, b);
    for (size_t i = 0; i < loop->operand_count; i++) {
        swap(loop->operands[i].strides, a, b);
    }
}

static void copy_axis(Loop *loop, int to, int from) {
    loop->shape[to] = loop->shape[from];
    for (size_t i = 0; i < loop->operand_count; i++) {
        loop->operands[i].strides[to] = loop->operands[i].strides[from];
    }
}

/* ---- Order ---- */

typedef struct Votes {
    int keep, exchange;
} Votes;

/* An operand that is broadcast along either axis has no opinion. Outputs break a tie. */
static Votes vote_on_order(const Loop *loop, int outer, int inner) {
    Votes votes = {0};
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        int64_t outer_stride = lw_magnitude(operand->strides[outer]);
        int64_t inner_stride = lw_magnitude(operand->strides[inner]);
        if (outer_stride != 0 && inner_stride != 0) {
            *(outer_stride < inner_stride ? &votes.exchange : &votes.keep) +=
                operand->is_output ? 3 : 2;
        }
    }
    return votes;
}

static void find_memory_order(const Loop *loop, int *order) {
    for (int axis = loop->rank - 1; axis >= 0; axis--) {
        int place = axis;
        for (int next = axis + 1; next < loop->rank; next++) {
            Votes votes = vote_on_order(loop, axis, order[next]);
            if (votes.keep > 0) {
                break;
            }
            place = votes.exchange > 0 ? next : place;
        }
        memmove(&order[axis], &order[axis + 1], (size_t)(place - axis) * sizeof *order);
        order[place] = axis;
    }
}

void lw_strides_in_memory_order(const Loop *loop, int64_t size, int64_t *strides) {
    int order[LW_MAX_RANK];
    find_memory_order(loop, order);
    for (int place = loop->rank - 1; place >= 0; place--) {
        strides[order[place]] = size;
        size *= lw_max(loop->shape[order[place]], 1);
    }
}

/* The majority decides, so that the fewest operands need staging. */
static void sort_axes(Loop *loop) {
    for (int axis = 1; axis < loop->rank; axis++) {
        for (int inner = axis; inner > 0; inner--) {
            Votes votes = vote_on_order(loop, inner - 1, inner);
            if (votes.exchange <= votes.keep) {
                break;
            }
            lw_swap_axes(loop, inner - 1, inner);
        }
    }
}

/* ---- Simplifying ---- */

static void drop_unit_axes(Loop *loop) {
    int kept = 0;
    for (int axis = 0; axis < loop->rank; axis++) {
        if (loop->shape[axis] != 1) {
            copy_axis(loop, kept++, axis);
        }
    }
    loop->rank = kept;
}

static void flip_if_backward(Loop *loop, int axis) {
    int balance = 0;
    for (size_t i = 0; i < loop->operand_count; i++) {
        int64_t stride = loop->operands[i].strides[axis];
        balance += (stride > 0) - (stride < 0);
    }
    for (size_t i = 0; balance < 0 && i < loop->operand_count; i++) {
        LoopOperand *operand = &loop->operands[i];
        operand->data += operand->strides[axis] * (loop->shape[axis] - 1);
        operand->strides[axis] = -operand->strides[axis];
    }
}

static bool can_merge(const Loop *loop, int outer, int inner) {
    for (size_t i = 0; i < loop->operand_count; i++) {
        const int64_t *strides = loop->operands[i].strides;
        if (strides[outer] != strides[inner] * loop->shape[inner]) {
            return false;
        }
    }
    return true;
}

static void merge_axes(Loop *loop) {
    int kept = 0;
    for (int axis = 0; axis < loop->rank; axis++) {
        if (kept > 0 && can_merge(loop, kept - 1, axis)) {
            loop->shape[axis] *= loop->shape[--kept];
        }
        copy_axis(loop, kept++, axis);
    }
    loop->rank = kept;
}

/* An array of one element counts as dense, so that it runs the code of a longer one. */
static void pad_to_two_axes(Loop *loop) {
    for (size_t i = 0; i < loop->operand_count; i++) {
        LoopOperand *operand = &loop->operands[i];
        int64_t lone_stride = operand->is_scalar && !operand->is_output ? 0 : operand->size;
        operand->strides[1] = loop->rank == 1 ? operand->strides[0] : lone_stride;
        operand->strides[0] = operand->strides[1] * loop->length;
    }
    loop->shape[0] = 1;
    loop->shape[1] = loop->length;
    loop->rank = 2;
}

void lw_simplify_loop(Loop *loop) {
    for (int axis = 0; axis < loop->rank; axis++) {
        if (loop->shape[axis] > 1) {
            flip_if_backward(loop, axis);
        }
    }
    lw_simplify_unflipped(loop);
}

void lw_simplify_unflipped(Loop *loop) {
    drop_unit_axes(loop);
    sort_axes(loop);
    merge_axes(loop);
    if (loop->rank < 2) {
        pad_to_two_axes(loop);
    }
}

bool lw_is_uniform_from(const Loop *loop, const LoopOperand *operand, int first) {
    for (int axis = first; axis < loop->rank; axis++) {
        if (operand->strides[axis] != 0) {
            return false;
        }
    }
    return true;
}

bool lw_is_dense_from(const Loop *loop, const LoopOperand *operand, int first) {
    int64_t stride = operand->size;
    for (int axis = loop->rank - 1; axis >= first; axis--) {
        if (operand->strides[axis] != stride) {
            return false;
        }
        stride *= loop->shape[axis];
    }
    return true;
}
