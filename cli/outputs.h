/* Where a program's outputs go: to .npy files, or to be printed. */
#ifndef LW_CLI_OUTPUTS_H
#define LW_CLI_OUTPUTS_H

#include "stored.h"

typedef struct Outputs {
    size_t count;
    const char *const *paths; /* NULL if they are printed */
    lw_layout layouts[LW_MAX_OPERANDS];
    Stored arrays[LW_MAX_OPERANDS];
    OutputFile files[LW_MAX_OPERANDS];
} Outputs;

/* Makes room for the arrays, once the count, the paths and the layouts are set. */
bool open_outputs(Outputs *outputs);
/* Until this, nobody can see any of them. */
bool deliver_outputs(Outputs *outputs);
void close_outputs(Outputs *outputs);

#endif
