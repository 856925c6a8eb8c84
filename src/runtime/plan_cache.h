/* A kernel keeps its latest short call, prepared. The next one often differs only in its arrays'
 * addresses, and preparing it would take longer than running it. For the same reason, it keeps the
 * layouts that lw_infer last found.
 *
 * One thread at a time has the cache. Another does not wait for it, but does the work itself. */
#ifndef LW_RUNTIME_PLAN_CACHE_H
#define LW_RUNTIME_PLAN_CACHE_H

#include "runtime/call.h"

typedef struct PlanCache PlanCache;

/* It has room for a call, so that keeping one allocates nothing. */
PlanCache *lw_create_plan_cache(Arena *arena);
void lw_free_plan_cache(PlanCache *cache);

/* Runs the call if it is valid, and the kept one suits it. It reports no errors. The inputs are
 * those of the signature's program. */
bool lw_try_cached_plan(PlanCache *cache, const Signature *signature, const lw_array *inputs,
                        const lw_array *outputs);
/* Prepares and runs a call in the kernel's cache, which keeps it if it is short. False, with
 * nothing done, if the cache is in use or the device has no use for it. */
bool lw_run_and_cache(const Request *request, lw_status *status);

/* For lw_cuda_launch: prepares and queues a call, with the last one's schedule if that suits. The
 * request has an array for each input and output. */
lw_status lw_queue_and_cache(Request request);

/* The cache for lw_infer. There is an array for each input, and a layout for each output. */
bool lw_try_cached_layouts(lw_kernel *kernel, const lw_array *inputs, lw_layout *outputs);
void lw_cache_layouts(lw_kernel *kernel, const Signature *signature, const lw_array *inputs,
                      const lw_layout *outputs);

#endif
