/* Turns a loop over device memory into a PTX layout and the launches that cover it. */
#ifndef LW_RUNTIME_LAUNCH_LAYOUT_H
#define LW_RUNTIME_LAUNCH_LAYOUT_H

#include "gpu/cuda_module.h"
#include "runtime/loop.h"

typedef struct StreamLaunch {
    PtxLayout layout;
    OperandSet uniform;
    size_t operand_count;
    Loop loop; /* the kernel walks its innermost axes */
    /* The caller sets these. */
    const CudaModule *module;
    CuStream stream;
} StreamLaunch;

/* `loop` is simplified, and its uniform inputs are added to `key`. */
StreamLaunch *lw_plan_launch(Arena *arena, const Loop *loop, size_t operand_count,
                             OperandSet on_host, IrVariant *key);
lw_status lw_queue_launch(const StreamLaunch *launch);

#endif
