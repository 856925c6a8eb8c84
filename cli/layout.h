/* Dense arrays, in C or Fortran order. */
#ifndef LW_CLI_LAYOUT_H
#define LW_CLI_LAYOUT_H

#include <lanewise/lanewise.h>
#include <stdbool.h>

/* The axis that comes at this place in memory, where place 0 varies fastest. */
int axis_at(int place, int rank, bool is_fortran);

/* How many axes have more than one element. */
int count_long_axes(const lw_layout *layout);

/* Sets the strides from the type and shape. False if the size is too large to address. */
bool make_dense(lw_layout *layout, bool is_fortran, size_t *bytes);

/* Whether the layout is dense in Fortran order and not in C order. */
bool is_only_fortran(const lw_layout *layout);

/* The view points into the layout. */
lw_array view_layout(const lw_layout *layout, void *data);

bool is_complex(lw_dtype dtype);
bool is_float8(lw_dtype dtype);
bool is_floating(lw_dtype dtype); /* real or complex */
bool is_signed_integer(lw_dtype dtype);

#endif
