#include "layout.h"

int axis_at(int place, int rank, bool is_fortran) {
    return is_fortran ? place : rank - 1 - place;
}

int count_long_axes(const lw_layout *layout) {
    int count = 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        count += layout->shape[axis] > 1;
    }
    return count;
}

bool make_dense(lw_layout *layout, bool is_fortran, size_t *bytes) {
    int64_t stride = (int64_t)lw_dtype_size(layout->dtype);
    bool is_empty = false;
    for (int place = 0; place < layout->rank; place++) {
        int axis = axis_at(place, layout->rank, is_fortran);
        int64_t length = layout->shape[axis];
        layout->strides[axis] = stride;
        if (length == 0) {
            is_empty = true;
        } else if (stride > PTRDIFF_MAX / 2 / length) { /* half, to leave room for a header */
            return false;
        } else {
            stride *= length;
        }
    }
    *bytes = is_empty ? 0 : (size_t)stride;
    return true;
}

bool is_only_fortran(const lw_layout *layout) {
    int64_t previous_stride = 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        if (layout->shape[axis] == 1) {
            continue;
        }
        if (layout->shape[axis] == 0 || layout->strides[axis] <= previous_stride) {
            return false;
        }
        previous_stride = layout->strides[axis];
    }
    return count_long_axes(layout) > 1;
}

lw_array view_layout(const lw_layout *layout, void *data) {
    return (lw_array){.data = data,
                      .dtype = layout->dtype,
                      .rank = layout->rank,
                      .shape = layout->shape,
                      .strides = layout->strides};
}

bool is_complex(lw_dtype dtype) {
    return dtype == LW_COMPLEX64 || dtype == LW_COMPLEX128;
}

bool is_float8(lw_dtype dtype) {
    return dtype >= LW_FLOAT8_E4M3FN && dtype <= LW_FLOAT8_E5M2FNUZ;
}

bool is_floating(lw_dtype dtype) {
    return dtype == LW_FLOAT16 || dtype == LW_BFLOAT16 || dtype == LW_FLOAT32 ||
           dtype == LW_FLOAT64 || is_complex(dtype) || is_float8(dtype);
}

bool is_signed_integer(lw_dtype dtype) {
    return dtype == LW_INT8 || dtype == LW_INT16 || dtype == LW_INT32 || dtype == LW_INT64;
}
