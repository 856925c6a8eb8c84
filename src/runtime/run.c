/* The ways to call a kernel. lw_run takes the shortest of three that serves:
 *
 *   the dense call   small, dense arrays go straight to code that exists
 *   the plan cache   arrays like the last call's run its tasks again
 *   preparing        anything else is checked, scheduled and compiled
 *
 * Only the last reports errors: the first two just decline. */
#include "runtime/arguments.h"
#include "runtime/dense_call.h"
#include "runtime/interrupt.h"
#include "runtime/plan_cache.h"

static inline bool has_all_arrays(const lw_kernel *kernel, const void *inputs, size_t input_count,
                                  const void *outputs, size_t output_count) {
    return kernel && inputs && outputs && input_count == kernel->program.input_count &&
           output_count == kernel->program.output_count;
}

static inline bool try_short_ways(lw_kernel *kernel, Signature *signature, const lw_array *inputs,
                                  const lw_array *outputs) {
    return lw_try_dense_call(signature, inputs, outputs) ||
           lw_try_cached_plan(kernel->plan_cache, signature, inputs, outputs);
}

/* The same, after adding the numbers that the host computes. It declines LW_DIGITS. */
static bool try_with_numbers(lw_kernel *kernel, Signature *signature, const lw_array *inputs,
                             const lw_array *outputs) {
    size_t count = kernel->program.input_count;
    lw_array all[LW_MAX_OPERANDS];
    uint64_t values[LW_MAX_OPERANDS];
    for (size_t i = 0; i < count; i++) {
        all[i] = inputs[i];
        uint32_t flags = inputs[i].flags & ~(uint32_t)LW_READ_ONLY;
        bool is_plain = flags == LW_WEAK && inputs[i].rank == 0 && inputs[i].data &&
                        inputs[i].dtype != LW_UINT8;
        if (flags & LW_WEAK && !is_plain) {
            return false;
        }
    }
    lw_describe_numbers(signature->program.numbers, all + count, values);
    return lw_compute_numbers(signature->program.numbers, inputs, values) == LW_OK &&
           try_short_ways(kernel, signature, all, outputs);
}

lw_status lw_run(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                 const lw_array *outputs, size_t output_count) {
    bool is_complete = has_all_arrays(kernel, inputs, input_count, outputs, output_count);
    Signature *signature = is_complete ? lw_find_signature(kernel, inputs) : NULL;
    if (signature &&
        (signature->program.numbers ? try_with_numbers(kernel, signature, inputs, outputs)
                                    : try_short_ways(kernel, signature, inputs, outputs))) {
        return LW_OK;
    }
    Request request = lw_request(kernel, inputs, input_count, outputs, output_count);
    lw_status status = LW_OK;
    return is_complete && lw_run_and_cache(&request, &status) ? status
                                                              : lw_prepare_and_run(&request);
}

lw_status lw_cuda_launch(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                         const lw_array *outputs, size_t output_count, void *stream) {
    if (kernel && kernel->device != &lw_cuda_device) {
        return lw_fail(LW_ERROR_VALUE, "lw_cuda_launch needs a kernel compiled for LW_CUDA");
    }
    Request request = lw_request(kernel, inputs, input_count, outputs, output_count);
    request.is_on_device = true;
    request.caller_queue = stream;
    return has_all_arrays(kernel, inputs, input_count, outputs, output_count)
               ? lw_queue_and_cache(request)
               : lw_prepare_and_run(&request);
}

/* ---- Stopping a call ---- */

typedef struct StoppableCall {
    Request request;
    int (*should_stop)(void *context);
    void *context;
    bool overwrites_an_input;
} StoppableCall;

static void find_overwritten_input(Arena *arena, void *context) {
    StoppableCall *call = context;
    const Request *request = &call->request;
    const Program *program = &request->kernel->program;
    size_t count = request->input_count;
    Call views = {.program = program,
                  .inputs = lw_make_views(arena, program, 0, request->inputs, count, true)};
    views.outputs =
        lw_make_views(arena, program, count, request->outputs, request->output_count, true);
    call->overwrites_an_input = lw_overwrites_an_input(&views);
}

/* To stop a call that overwrites an input would destroy that input, so it finishes. */
static bool ask_host(void *context) {
    StoppableCall *call = context;
    Arena arena = {0};
    lw_status status = lw_try(&arena, find_overwritten_input, call);
    lw_arena_free(&arena);
    return status == LW_OK && !call->overwrites_an_input && call->should_stop(call->context) != 0;
}

lw_status lw_run_interruptible(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                               const lw_array *outputs, size_t output_count,
                               int (*should_stop)(void *context), void *context) {
    StoppableCall call = {.request = lw_request(kernel, inputs, input_count, outputs, output_count),
                          .should_stop = should_stop,
                          .context = context};
    Watch watch = {.should_stop = ask_host, .context = &call};
    lw_set_watch(should_stop ? &watch : NULL);
    lw_status status = lw_run(kernel, inputs, input_count, outputs, output_count);
    lw_set_watch(NULL);
    return watch.has_stopped
               ? lw_fail(LW_ERROR_INTERRUPTED, "the call was stopped before it had finished")
               : status;
}

/* ---- Describing the outputs ---- */

typedef struct Inference {
    lw_kernel *kernel;
    const lw_array *inputs;
    size_t input_count;
    lw_layout *outputs;
    size_t output_count;
    Signature *signature;
} Inference;

static void infer(Arena *arena, void *context) {
    Inference *job = context;
    lw_check_inputs(arena, job->kernel, job->inputs, job->input_count);
    lw_check_output_count(arena, &job->kernel->program, job->outputs, job->output_count);
    job->signature = lw_get_signature(arena, job->kernel, job->inputs);
    lw_describe_call(arena, job->kernel, job->signature, job->inputs, job->outputs);
    if (!job->signature->only_stage) { /* A map's layouts cost no more to find than to look up. */
        lw_cache_layouts(job->kernel, job->signature, job->inputs, job->outputs);
    }
}

lw_status lw_infer(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                   lw_layout *outputs, size_t output_count) {
    if (has_all_arrays(kernel, inputs, input_count, outputs, output_count) &&
        lw_try_cached_layouts(kernel, inputs, outputs)) {
        return LW_OK;
    }
    uint64_t room[PLANNING_WORDS];
    Arena arena = {.next = (char *)room, .left = sizeof room};
    Inference job = {kernel, inputs, input_count, outputs, output_count, NULL};
    lw_status status = lw_try(&arena, infer, &job);
    lw_release_signature(job.signature);
    lw_arena_free(&arena);
    return status;
}
