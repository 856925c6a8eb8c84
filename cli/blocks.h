/* Runs an element-wise kernel over stored arrays, a block at a time. */
#ifndef LW_CLI_BLOCKS_H
#define LW_CLI_BLOCKS_H

#include "stored.h"

/* The outputs have the shapes that lw_infer gives, in either order. `activity` names the work in
 * the line of progress. */
bool run_in_blocks(lw_kernel *kernel, const Stored *inputs, const Stored *outputs,
                   const char *activity);

#endif
