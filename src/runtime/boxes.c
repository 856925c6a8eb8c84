/* lw_find_boxes and lw_run_boxes.
 *
 * Cutting a box out of an output is a slice, and plan/views/ already pushes slices down to the
 * inputs. So here every program is treated as one that moves elements, and plan/views/boxes.c sees
 * which boxes of the inputs are left. To run it, those boxes are replaced by the caller's parts. */
#include "plan/views/boxes.h"

#include "runtime/arguments.h"
#include "runtime/call.h"

typedef struct BoxJob {
    Request request; /* first, for check_boxes. It has an output for each wanted box */
    const lw_box *wanted;
    const lw_array *parts;
    size_t part_count;
} BoxJob;

static void check_wanted(Arena *arena, const Program *program, const lw_box *wanted, size_t count) {
    OperandSet seen = {0};
    for (size_t i = 0; i < count; i++) {
        if (!wanted || wanted[i].index >= program->output_count ||
            lw_set_has(seen, wanted[i].index)) {
            lw_throw(arena, LW_ERROR_VALUE,
                     "each wanted box must name another of the program's %zu outputs",
                     program->output_count);
        }
        lw_set_add(&seen, wanted[i].index);
    }
}

/* It has no outputs yet. */
static Call describe_call(Arena *arena, const Request *request, Signature *signature,
                          BoxRequest boxes) {
    const Program *program = &signature->program;
    check_wanted(arena, program, boxes.wanted, boxes.wanted_count);
    const lw_array *inputs =
        lw_complete_inputs(arena, signature, request->inputs, request->input_count, true);
    return (Call){.program = program,
                  .stages = lw_uncut_stages(arena, signature, signature->splits.graph->top_level),
                  .splits = &signature->splits,
                  .mode = request->kernel->mode,
                  .inputs = lw_views_with_scalars(arena, program, inputs),
                  .boxes = lw_arena_copy(arena, &boxes, 1, sizeof boxes)};
}

/* ---- Finding ---- */

typedef struct Search {
    Request request;
    BoxRequest boxes;
    lw_box *needed;
    size_t capacity, count;
    Signature *signature;
} Search;

static void find(Arena *arena, void *context) {
    Search *job = context;
    const Request *request = &job->request;
    lw_check_inputs(arena, request->kernel, request->inputs, request->input_count);
    job->signature = lw_get_signature(arena, request->kernel, request->inputs);
    Call call = describe_call(arena, request, job->signature, job->boxes);
    job->count = lw_list_boxes(arena, &call, job->needed, job->capacity);
}

lw_status lw_find_boxes(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                        const lw_box *wanted, size_t wanted_count, lw_box *needed, size_t capacity,
                        size_t *count) {
    if (!count || (!needed && capacity > 0)) {
        return lw_fail(LW_ERROR_VALUE, "lw_find_boxes's %s is NULL", count ? "list" : "count");
    }
    Arena arena = {0};
    Search job = {.request = lw_request(kernel, inputs, input_count, NULL, 0),
                  .boxes = {.wanted = wanted, .wanted_count = wanted_count},
                  .needed = needed,
                  .capacity = capacity};
    lw_status status = lw_inlined_kernel(&job.request.kernel);
    status = status == LW_OK ? lw_try(&arena, find, &job) : status;
    *count = job.count;
    lw_release_signature(job.signature);
    lw_arena_free(&arena);
    return status;
}

/* ---- Running ---- */

static const View *check_parts(Arena *arena, const BoxJob *job) {
    Program one = {.inputs = &(ProgramInput){.name = "part"}, .input_count = 1};
    View *views = lw_arena_take(arena, job->part_count, sizeof *views);
    for (size_t i = 0; i < job->part_count; i++) {
        lw_check_description(arena, &one, 0, &job->parts[i]);
        lw_check_places(arena, &one, 0, &job->parts[i], 1, false);
        views[i] = *lw_make_views(arena, &one, 0, &job->parts[i], 1, true);
    }
    return views;
}

/* An output that is not wanted is empty. */
static const View *check_outputs(Arena *arena, const BoxJob *job, const Signature *signature) {
    static const int64_t nothing = 0;
    const Program *program = &signature->program;
    size_t first = program->input_count;
    lw_array *all = lw_arena_take(arena, program->output_count, sizeof *all);
    for (size_t i = 0; i < program->output_count; i++) {
        all[i] = (lw_array){.dtype = signature->dtypes[first + i], .rank = 1, .shape = &nothing};
    }
    for (size_t i = 0; i < job->request.output_count; i++) {
        size_t index = job->wanted[i].index;
        lw_check_output(arena, program, first + index, &job->request.outputs[i], all[index].dtype);
        all[index] = job->request.outputs[i];
    }
    lw_check_places(arena, program, first, all, program->output_count, false);
    return lw_make_views(arena, program, first, all, program->output_count, true);
}

static Call check_boxes(Arena *arena, const Request *request, Signature *signature) {
    const BoxJob *job = (const BoxJob *)request;
    lw_check_places(arena, &signature->program, 0, request->inputs, request->input_count, false);
    for (size_t i = 0; i < request->input_count; i++) {
        if (request->inputs[i].rank == 0 && !request->inputs[i].data) {
            lw_throw(arena, LW_ERROR_VALUE, "%s has NULL data",
                     lw_input_text(arena, &signature->program, i));
        }
    }
    BoxRequest boxes = {job->wanted, request->output_count, check_parts(arena, job),
                        job->part_count};
    Call call = describe_call(arena, request, signature, boxes);
    call.outputs = check_outputs(arena, job, signature);
    return call;
}

lw_status lw_run_boxes(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                       const lw_box *wanted, const lw_array *outputs, size_t wanted_count,
                       const lw_array *parts, size_t part_count) {
    if ((!outputs && wanted_count > 0) || (!parts && part_count > 0)) {
        return lw_fail(LW_ERROR_VALUE, "the list of %s is NULL",
                       !outputs && wanted_count > 0 ? "outputs" : "parts");
    }
    BoxJob job = {.request = lw_request(kernel, inputs, input_count, outputs, wanted_count),
                  .wanted = wanted,
                  .parts = parts,
                  .part_count = part_count};
    job.request.check = check_boxes;
    lw_status status = lw_inlined_kernel(&job.request.kernel);
    return status == LW_OK ? lw_prepare_and_run(&job.request) : status;
}
