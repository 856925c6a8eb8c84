/* A kernel keeps the plan of its latest short call. The next one often differs only in its arrays'
 * addresses, and planning would take longer than running it. */
#ifndef LW_RUNTIME_REPEAT_H
#define LW_RUNTIME_REPEAT_H

#include "runtime/call.h"

/* Room for a plan, so that keeping one allocates nothing. */
struct KeptPlan *lw_create_kept_plan(Arena *arena);
void lw_free_kept_plan(struct KeptPlan *plan);

/* Drops the kept plan, and gives its PLANNING_WORDS for the next one. NULL if it is in use. */
void *lw_take_plan_memory(lw_kernel *kernel);
/* For a call that was planned in that memory. This keeps it if it ran, is short, and has few
 * operands and axes. Otherwise it frees the call. */
void lw_return_plan_memory(Call *call, bool has_run);

/* Runs the call if it is valid, and the kept plan suits it. It reports no errors. */
bool lw_try_repeating(lw_kernel *kernel, const lw_array *inputs, const lw_array *outputs);

#endif
