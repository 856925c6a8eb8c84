/* A kernel keeps the plan of its latest short call. The next one often differs only in its arrays'
 * addresses, and planning would take longer than running it. */
#ifndef LW_RUNTIME_REPEAT_H
#define LW_RUNTIME_REPEAT_H

#include "runtime/call.h"

/* Room for a plan, so that keeping one allocates nothing. */
struct KeptPlan *lw_create_kept_plan(Arena *arena);

/* Keeps a planned call, if it is one short sweep over few operands and axes. */
void lw_keep_plan(const Call *call);

/* Runs the call if it is valid, and the kept plan suits it. It reports no errors. */
bool lw_try_repeating(lw_kernel *kernel, const lw_array *inputs, const lw_array *outputs);

#endif
