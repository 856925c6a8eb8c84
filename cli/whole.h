/* Runs a kernel over stored arrays in one call, as a program that reduces needs. */
#ifndef LW_CLI_WHOLE_H
#define LW_CLI_WHOLE_H

#include "stored.h"

/* Lets the library keep large intermediate results in files. It comes before any other call. */
bool use_files_for_large_blocks(void);

/* It may replace an input by a copy that is easier to read. */
bool run_whole(lw_kernel *kernel, lw_device device, Stored *inputs, const Stored *outputs);

#endif
