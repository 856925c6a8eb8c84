#include "runtime/call.h"

#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/float_state.h"
#include "base/memory.h"
#include "base/os.h"
#include "device/scratch.h"
#include "plan/overlap.h"
#include "plan/views/items.h"
#include "runtime/arguments.h"

enum { SMALL_TEMPORARY = 512 }; /* up to this, the arena holds it */

static size_t operand_count(const Call *call) {
    return call->program->input_count + call->program->output_count;
}

bool lw_overwrites_an_input(const Call *call) {
    for (size_t out = 0; out < call->program->output_count; out++) {
        for (size_t in = 0; in < call->program->input_count; in++) {
            if (lw_overlap(&call->inputs[in], &call->outputs[out]) != OVERLAP_NONE) {
                return true;
            }
        }
    }
    return false;
}

/* ---- Preparing ---- */

/* A plan may run long after it was checked, so it keeps the values that were checked. */
static const lw_array *keep_weak_values(Arena *arena, const lw_array *inputs, size_t count) {
    lw_array *kept = lw_arena_copy(arena, inputs, count, sizeof *kept);
    for (lw_array *input = kept; input < kept + count; input++) {
        if (input->flags & LW_WEAK) {
            input->data = lw_arena_copy(arena, input->data, 1, lw_dtype_size(input->dtype));
        }
    }
    return kept;
}

static Call check_arrays(Arena *arena, const Request *request, Signature *signature) {
    const Program *program = &signature->program;
    size_t input_count = program->input_count;
    lw_check_places(arena, program, 0, request->inputs, request->input_count,
                    request->is_on_device);
    for (size_t i = 0; i < program->output_count; i++) {
        lw_check_output(arena, program, input_count + i, &request->outputs[i],
                        signature->dtypes[input_count + i]);
    }
    lw_check_places(arena, program, input_count, request->outputs, request->output_count,
                    request->is_on_device);
    const lw_array *inputs =
        lw_complete_inputs(arena, signature, request->inputs, request->input_count, true);
    inputs = request->runs_in_ranges ? keep_weak_values(arena, inputs, input_count) : inputs;
    Call call = {.program = program,
                 .stages = signature->stages,
                 .splits = &signature->splits,
                 .mode = request->kernel->mode,
                 .inputs = lw_make_views(arena, program, 0, inputs, input_count, true),
                 .runs_in_ranges = request->runs_in_ranges,
                 .is_on_device = request->is_on_device,
                 .caller_queue = request->caller_queue};
    call.outputs =
        lw_make_views(arena, program, input_count, request->outputs, program->output_count, true);
    return call;
}

static void *allocate_on_host(PreparedCall *prepared, size_t bytes) {
    if (bytes <= SMALL_TEMPORARY) {
        return lw_arena_take(&prepared->arena, bytes, 1);
    }
    void *memory = lw_allocate(bytes);
    if (!memory) {
        lw_rethrow(&prepared->arena, LW_ERROR_MEMORY);
    }
    lw_os_prepare_to_fill(memory, bytes);
    return memory;
}

static uint64_t aligned_offset(uint64_t used) {
    return (used + DEVICE_ALIGNMENT - 1) / DEVICE_ALIGNMENT * DEVICE_ALIGNMENT;
}

/* On a GPU they share one allocation, since each would cost as much as a launch. */
static void allocate_on_device(PreparedCall *prepared) {
    const Buffer *buffers = prepared->schedule.buffers;
    uint64_t used = 0;
    for (const Buffer *buffer = buffers; buffer && used <= MAX_ARRAY_BYTES; buffer = buffer->next) {
        used = buffer->data ? used : aligned_offset(used) + (uint64_t)buffer->bytes;
    }
    if (used > MAX_ARRAY_BYTES) {
        lw_throw(&prepared->arena, LW_ERROR_MEMORY, "the call's temporaries are too large");
    }
    if (used > 0) {
        lw_require(&prepared->arena, prepared->queue.device->allocate(
                                         &prepared->queue, (size_t)used, &prepared->device_memory));
    }
    used = 0;
    for (const Buffer *buffer = buffers; buffer; buffer = buffer->next) {
        if (!buffer->data) {
            prepared->memory[buffer->number] =
                (char *)prepared->device_memory + aligned_offset(used);
            used = aligned_offset(used) + (uint64_t)buffer->bytes;
        }
    }
}

static void release_temporaries(PreparedCall *prepared) {
    if (prepared->device_memory) {
        prepared->queue.device->release(&prepared->queue, prepared->device_memory);
        return;
    }
    for (const Buffer *buffer = prepared->schedule.buffers; buffer; buffer = buffer->next) {
        if (!buffer->data && buffer->bytes > SMALL_TEMPORARY) {
            lw_release(prepared->memory[buffer->number]);
        }
    }
}

/* The call's arrays, in a table that has room for a schedule's buffers. */
static void **list_addresses(Arena *arena, const Call *call, const Schedule *schedule) {
    void **memory = lw_arena_allocate(arena, schedule->buffer_count, sizeof *memory);
    for (size_t i = 0; i < operand_count(call); i++) {
        memory[i] = lw_operand_view(call, i)->buffer->data;
    }
    return memory;
}

/* Temporaries lie where the call's arrays do. */
static void place_buffers(PreparedCall *prepared) {
    const Call *call = &prepared->call;
    void **memory = prepared->memory = list_addresses(&prepared->arena, call, &prepared->schedule);
    if (call->is_on_device) {
        allocate_on_device(prepared);
    }
    for (const Buffer *buffer = prepared->schedule.buffers; buffer; buffer = buffer->next) {
        if (!memory[buffer->number]) {
            memory[buffer->number] =
                buffer->data ? buffer->data : allocate_on_host(prepared, (size_t)buffer->bytes);
        }
    }
}

static bool may_borrow(PreparedCall *prepared, const PreparedCall *earlier) {
    return earlier && earlier->signature == prepared->signature &&
           earlier->queue.index == prepared->queue.index &&
           lw_can_run_again(earlier,
                            list_addresses(&prepared->arena, &prepared->call, &earlier->schedule));
}

/* In `x[1:] = y`, written over x, no piece copies x[0], which is in its place already. That is
 * wrong for any other output. A schedule without pieces stays right, but the overlap may be why it
 * has several tasks. */
static bool depends_on_overlap(const Call *call, const Schedule *schedule) {
    bool may_be_unfused = schedule->tasks && schedule->tasks->next && !call->runs_in_ranges;
    return (call->stages->pieces || may_be_unfused) && lw_overwrites_an_input(call);
}

/* Listing the items of those values finds their shapes, and so their errors. */
static void check_unneeded_shapes(Arena *arena, Signature *signature, Call call) {
    call.stages = lw_uncut_stages(arena, signature, signature->splits.graph->checked);
    lw_list_items(arena, &call, call.inputs, NULL);
}

static void schedule_and_compile(PreparedCall *prepared) {
    if (prepared->signature->splits.graph->checked) {
        check_unneeded_shapes(&prepared->arena, prepared->signature, prepared->call);
    }
    prepared->schedule = lw_schedule_for(&prepared->queue);
    for (Task *task = prepared->schedule.tasks; task; task = task->next) {
        lw_compile_task(&prepared->queue, task);
    }
    prepared->depends_on_overlap = depends_on_overlap(&prepared->call, &prepared->schedule);
}

typedef struct Preparation {
    PreparedCall *prepared;
    const Request *request;
} Preparation;

static void prepare(Arena *arena, void *context) {
    PreparedCall *prepared = ((Preparation *)context)->prepared;
    const Request *request = ((Preparation *)context)->request;
    lw_kernel *kernel = request->kernel;
    lw_check_inputs(arena, kernel, request->inputs, request->input_count);
    if (!request->check) {
        lw_check_output_count(arena, &kernel->program, request->outputs, request->output_count);
    }
    prepared->signature = lw_get_signature(arena, kernel, request->inputs);
    prepared->call =
        (request->check ? request->check : check_arrays)(arena, request, prepared->signature);
    prepared->queue = (Queue){.device = kernel->device,
                              .index = kernel->device_index,
                              .call = &prepared->call,
                              .arena = arena,
                              .cache = &prepared->signature->variants};
    lw_open_queue(&prepared->queue);
    prepared->has_borrowed = may_borrow(prepared, request->earlier);
    if (prepared->has_borrowed) {
        prepared->schedule = request->earlier->schedule;
    } else {
        schedule_and_compile(prepared);
    }
    for (const Task *task = prepared->schedule.tasks; task; task = task->next) {
        if (task->scratch_size > prepared->scratch_size) {
            prepared->scratch_size = task->scratch_size;
        }
    }
    place_buffers(prepared);
}

lw_status lw_prepare_call(PreparedCall *prepared, const Request *request, uint64_t *room) {
    *prepared = (PreparedCall){
        .arena = {.next = (char *)room, .left = room ? PLANNING_WORDS * sizeof *room : 0}};
    FloatState saved = lw_enter_default_floats();
    lw_status status = lw_try(&prepared->arena, prepare, &(Preparation){prepared, request});
    lw_restore_floats(saved);
    return status;
}

void lw_end_call(PreparedCall *prepared) {
    if (prepared->memory) {
        release_temporaries(prepared);
    }
    lw_close_queue(&prepared->queue);
    prepared->memory = NULL;
    prepared->queue = (Queue){.index = prepared->queue.index};
}

void lw_free_call(PreparedCall *prepared) {
    lw_end_call(prepared);
    lw_release_signature(prepared->signature);
    lw_arena_free(&prepared->arena);
}

/* ---- Running ---- */

static void prepare_dense_outputs(const PreparedCall *prepared) {
    const Call *call = &prepared->call;
    for (const View *output = call->outputs; output < call->outputs + call->program->output_count;
         output++) {
        int64_t bytes = output->length * output->size;
        if (output->high - output->low == bytes) {
            lw_os_prepare_to_fill((char *)prepared->memory[output->buffer->number] + output->low,
                                  (size_t)bytes);
        }
    }
}

typedef struct IndexChecks {
    const IndexCheck *check;
    void *const *memory;
} IndexChecks;

static void check_indices(Arena *arena, void *context) {
    const IndexChecks *job = context;
    for (const IndexCheck *check = job->check; check; check = check->next) {
        const void *found = job->memory[check->buffer];
        bool is_unsigned = lw_dtype_is_unsigned(check->dtype);
        int64_t index = lw_dtype_size(check->dtype) == sizeof index ? *(const int64_t *)found
                        : is_unsigned ? (int64_t) * (const uint32_t *)found
                                      : *(const int32_t *)found;
        bool is_negative = index < 0 && !is_unsigned;
        uint64_t magnitude = is_negative ? 0 - (uint64_t)index : (uint64_t)index;
        if (magnitude - is_negative >= (uint64_t)check->length ||
            (is_negative && !check->counts_back)) {
            lw_throw_at(arena, LW_ERROR_VALUE, *check->site,
                        "index %s%" PRIu64 " is out of range for an axis of length %" PRId64,
                        is_negative ? "-" : "", magnitude, check->length);
        }
    }
}

lw_status lw_run_call(PreparedCall *prepared) {
    Scratch *scratch = lw_borrow_scratch(prepared->scratch_size);
    if (!scratch) {
        return LW_ERROR_MEMORY;
    }
    if (!prepared->call.is_on_device) {
        prepare_dense_outputs(prepared);
    }
    lw_status status = LW_OK;
    for (const Task *task = prepared->schedule.tasks; task && status == LW_OK; task = task->next) {
        status = lw_launch_task(&prepared->queue, task, prepared->memory,
                                lw_align_scratch(scratch->memory));
        if (task->checks && status == LW_OK) {
            status = lw_try(&prepared->arena, check_indices,
                            &(IndexChecks){task->checks, prepared->memory});
        }
    }
    lw_return_scratch(scratch);
    return status;
}

lw_status lw_prepare_and_run(const Request *request) {
    uint64_t room[PLANNING_WORDS];
    PreparedCall prepared;
    lw_status status = lw_prepare_call(&prepared, request, room);
    if (status == LW_OK) {
        status = lw_run_call(&prepared);
    }
    lw_free_call(&prepared);
    return status;
}

/* ---- Other addresses ---- */

/* The plan cache and lw_plan_run_on run a schedule again on arrays that lie elsewhere. The schedule
 * was made for the overlaps of the first arrays, so the new ones must not overlap in other ways. */

/* A lone task's last step reads each element before it writes the one in its place. */
static bool may_run_in_place(const PreparedCall *prepared, const View *input, const View *output) {
    const Task *task = prepared->schedule.tasks;
    const Step *last = task && !task->next ? &task->steps[task->step_count - 1] : NULL;
    for (size_t i = 0; last && !last->is_per_row && i < last->link_count; i++) {
        if (task->loop.operands[last->links[i].operand].buffer == output->buffer) {
            return true;
        }
    }
    return lw_is_in_place(input, output); /* so the scheduler has seen it */
}

static bool lie_as_planned(const Call *call, void *const *memory, size_t a, size_t b) {
    return (uintptr_t)memory[a] - (uintptr_t)memory[b] ==
           lw_view_address(lw_operand_view(call, a)) - lw_view_address(lw_operand_view(call, b));
}

static bool is_safe_beside(const PreparedCall *prepared, void *const *memory, size_t output,
                           size_t other) {
    const Call *call = &prepared->call;
    const View *planned[] = {lw_operand_view(call, output), lw_operand_view(call, other)};
    Buffer buffers[] = {{.data = memory[output]}, {.data = memory[other]}};
    View moved[] = {*planned[0], *planned[1]};
    moved[0].buffer = &buffers[0];
    moved[1].buffer = &buffers[1];
    bool is_input = other < call->program->input_count;
    if (call->stages->pieces) {
        return lie_as_planned(call, memory, output, other) ||
               lw_overlap(&moved[0], &moved[1]) == OVERLAP_NONE;
    }
    return (is_input && lw_set_has(prepared->signature->unused, other)) ||
           (is_input && lw_is_in_place(&moved[1], &moved[0]) &&
            may_run_in_place(prepared, planned[1], planned[0])) ||
           lw_overlap(&moved[0], &moved[1]) == OVERLAP_NONE;
}

/* Whether two arrays that overlapped have moved apart. */
static bool has_lost_overlap(const Call *call, void *const *memory, size_t output, size_t other) {
    const View *a = lw_operand_view(call, output);
    const View *b = lw_operand_view(call, other);
    return !lie_as_planned(call, memory, output, other) && lw_overlap(a, b) != OVERLAP_NONE;
}

bool lw_keeps_decisions(const PreparedCall *prepared, void *const *memory) {
    for (const Decision *made = prepared->schedule.decisions; made; made = made->next) {
        if (memcmp(memory[made->input], made->value, made->size) != 0) {
            return false;
        }
    }
    return true;
}

bool lw_suits_addresses(const PreparedCall *prepared, void *const *memory, size_t *operand,
                        size_t *other) {
    const Call *call = &prepared->call;
    for (size_t i = 0; i < operand_count(call); i++) {
        const View *view = lw_operand_view(call, i);
        *operand = *other = i;
        if (view->length > 0 && !lw_is_addressable(memory[i], view)) {
            return false;
        }
        for (size_t j = 0; i >= call->program->input_count && view->length > 0 && j < i; j++) {
            const View *earlier = lw_operand_view(call, j);
            if ((prepared->depends_on_overlap && has_lost_overlap(call, memory, i, j)) ||
                (earlier->length > 0 &&
                 lw_bytes_meet((char *)memory[i] + view->low, (size_t)(view->high - view->low),
                               (char *)memory[j] + earlier->low,
                               (size_t)(earlier->high - earlier->low)) &&
                 !is_safe_beside(prepared, memory, i, j))) {
                *other = j;
                return false;
            }
        }
    }
    return true;
}

/* ---- Calls without data ---- */

/* A slice's bounds, and the like, may follow from scalars. */
static bool has_scalar_values(const lw_array *inputs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].flags & LW_WEAK && !inputs[i].data) {
            return false;
        }
    }
    return true;
}

Call lw_describe_call(Arena *arena, const lw_kernel *kernel, const Signature *signature,
                      const lw_array *inputs, lw_layout *layouts) {
    const Program *program = &signature->program;
    size_t count = kernel->program.input_count;
    bool has_values = signature->stages->pieces && has_scalar_values(inputs, count);
    inputs = lw_complete_inputs(arena, signature, inputs, count, has_values);
    Call call = {.program = program,
                 .stages = signature->stages,
                 .mode = kernel->mode,
                 .inputs = has_values ? lw_views_with_scalars(arena, program, inputs)
                                      : lw_make_views(arena, program, 0, inputs,
                                                      program->input_count, false)};
    if (call.stages->pieces) {
        lw_lay_out_views(arena, &call, layouts);
        return call;
    }
    const View *views = signature->only_stage ? call.inputs : lw_find_shapes(arena, &call).views;
    for (size_t i = 0; i < program->output_count; i++) {
        lw_layout *layout = &layouts[i];
        OperandSet reads = lw_last_stage(call.stages)->reads[i];
        layout->dtype = signature->dtypes[program->input_count + i];
        lw_broadcast(arena, &call, views, reads, layout);
        lw_check_size(arena, program, program->input_count + i, layout);
        lw_dense_strides(layout->rank, layout->shape, (int64_t)lw_dtype_size(layout->dtype), views,
                         reads, layout->strides);
    }
    return call;
}
