/* NumPy's .npy format, versions 1 to 3, as numpy.lib.format describes it. */
#ifndef LW_CLI_NPY_H
#define LW_CLI_NPY_H

#include "stored.h"

/* Checks that the data is all there, and reads NumPy's V2 as bfloat16. A regular file's data stays
 * where it is, and a pipe's is copied. The array starts zeroed but for its name, and takes charge
 * of the file: close the array whether or not this succeeds. */
bool npy_open(FILE *file, Stored *array);

enum { NPY_MAX_HEADER = 1024 };

/* Writes the header for a dense layout, and returns its size. */
size_t npy_format_header(const lw_layout *layout, char header[NPY_MAX_HEADER]);

#endif
