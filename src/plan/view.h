/* Where an array's elements lie.
 *
 * A view names a buffer, not an address. Whoever runs a schedule supplies each buffer's address, so
 * one schedule serves other arrays of the same layout, and any device's memory. */
#ifndef LW_PLAN_VIEW_H
#define LW_PLAN_VIEW_H

#include "base/arena.h"
#include "base/integers.h"
#include "base/operand_set.h"

/* No array spans more, so that its size fits a ptrdiff_t, and sums and differences of a few offsets
 * cannot overflow. The product of two numbers of SAFE_FACTOR_BITS is within that. */
#if PTRDIFF_MAX > INT32_MAX
#define MAX_ARRAY_BYTES (INT64_MAX / 8)
#define SAFE_FACTOR_BITS 30
#else
#define MAX_ARRAY_BYTES INT32_MAX
#define SAFE_FACTOR_BITS 15
#endif

typedef struct Buffer {
    size_t number; /* in the table of addresses */
    /* Its address when the call was planned, which decides overlap and alignment. It is NULL for a
     * temporary, which overlaps nothing and is aligned for any access. */
    char *data;
    bool is_scalar;   /* one element in the host's memory, which a GPU takes by value */
    bool is_position; /* that is an int64, and a view's offset and strides count on from it */
    /* These two are for a schedule's own. */
    int64_t bytes;
    const struct Buffer *next;
} Buffer;

typedef struct View {
    const Buffer *buffer;
    int64_t offset; /* in bytes, of the element whose indices are all 0 */
    lw_dtype dtype;
    int rank;
    int64_t size; /* of an element */
    const int64_t *shape;
    const int64_t *strides; /* never NULL */
    int64_t length;         /* how many elements */
    int64_t low, high;      /* its bytes lie from offset + low up to offset + high */
    bool is_table;          /* its rank is 0, and a NODE_GATHER may read any element up to `high` */
} View;

/* Whether a * b is at most MAX_ARRAY_BYTES. It seldom needs to divide. */
static inline bool lw_product_fits(uint64_t a, uint64_t b) {
    return (a | b) >> SAFE_FACTOR_BITS == 0 || b == 0 || a <= MAX_ARRAY_BYTES / b;
}

/* Its stride along one of `rank` axes to which it is broadcast. */
static inline int64_t lw_broadcast_stride(const View *view, int rank, int axis) {
    int own = axis - (rank - view->rank);
    return own < 0 || view->shape[own] == 1 ? 0 : view->strides[own];
}

/* Where it lay when the call was planned. */
static inline uintptr_t lw_view_address(const View *view) {
    return (uintptr_t)view->buffer->data + (uintptr_t)view->offset;
}

bool lw_same_shape(const View *a, const View *b);
/* "(2, 3)", for messages. */
const char *lw_shape_text(Arena *arena, int rank, const int64_t *shape);

/* Sets `low` and `high`. False if the view spans too many bytes. */
bool lw_measure_view(View *view);

/* The one with the longest stride. */
int lw_outermost_axis(const View *view);

/* Dense strides for elements of `size` bytes, which follow the chosen views' order in memory. As
 * with NumPy's order 'K', C order wins wherever they disagree, or if none is chosen. */
void lw_dense_strides(int rank, const int64_t *shape, int64_t size, const View *views,
                      OperandSet chosen, int64_t *strides);
/* A view with those strides and a copy of the shape. It has no buffer yet. */
View lw_dense_view(Arena *arena, lw_dtype dtype, int rank, const int64_t *shape, const View *views,
                   OperandSet chosen);

/* The view, broadcast to a shape of its own rank. */
View lw_stretch_view(Arena *arena, View view, const int64_t *shape);
/* The part of a view from `first` on along one of `rank` axes to which it is broadcast. */
View lw_slice_view(Arena *arena, View view, int rank, int axis, int64_t first, int64_t count);

#endif
