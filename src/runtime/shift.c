#include "runtime/shift.h"

#include "runtime/device.h"
#include "runtime/interrupt.h"
#include "runtime/overlap.h"

/* Two of these stay in the last-level cache, and one is worth several threads. */
enum { SLAB_BYTES = 2 << 20 };

/* ---- Finding ---- */

static int outermost_axis(const View *view) {
    int outermost = 0;
    for (int axis = 1; axis < view->rank; axis++) {
        if (lw_magnitude(lw_broadcast_stride(view, view->rank, axis)) >
            lw_magnitude(lw_broadcast_stride(view, view->rank, outermost))) {
            outermost = axis;
        }
    }
    return outermost;
}

/* How many layers of `other` a layer of `view` can reach past its own, towards lower addresses. */
static int64_t reach_down(const View *view, const View *other, int64_t extent, int64_t stride) {
    uintptr_t lowest = (uintptr_t)view->data + (uintptr_t)view->low;
    uintptr_t highest = (uintptr_t)other->data + (uintptr_t)other->high - 1;
    return (int64_t)(highest - lowest) / lw_magnitude(stride) - (extent - 1);
}

Shift lw_find_shift(const Call *call, OperandSet operands) {
    const View *output = &call->views[call->input_count];
    if (call->kernel->device != &lw_cpu_device || call->stream || call->runs_in_ranges ||
        call->output_count != 1 || output->length * output->size <= SLAB_BYTES) {
        return (Shift){0};
    }
    Shift shift = {.axis = outermost_axis(output)};
    int64_t extent = output->shape[shift.axis];
    int64_t stride = output->strides[shift.axis];
    int64_t down = 0;
    int64_t up = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        const View *input = &call->views[i];
        if (lw_set_has(operands, i) && stride != 0 &&
            lw_broadcast_stride(input, output->rank, shift.axis) == stride &&
            !lw_is_in_place(input, output) && lw_overlap(input, output) != OVERLAP_NONE) {
            lw_set_add(&shift.inputs, i);
            down = lw_max(down, reach_down(input, output, extent, stride));
            up = lw_max(up, reach_down(output, input, extent, stride));
        }
    }
    /* Only what lies behind is overwritten, so the slabs move towards the longer reach. */
    shift.is_backward = (down > up) == (stride > 0);
    int64_t layer_bytes = output->length / extent * output->size;
    shift.layers = lw_max(lw_max(lw_min(down, up), SLAB_BYTES / layer_bytes), 1);
    return 2 * shift.layers < extent ? shift : (Shift){0};
}

/* ---- Running ---- */

/* For the first slab and the first buffer. */
typedef struct SlabSweeps {
    const Sweep *compute, *write;
} SlabSweeps;

typedef struct Slabs {
    SlabSweeps whole, last;
    int64_t count;
    bool is_backward;
    int64_t *steps; /* from one slab to the next, by the kernel's numbers */
    size_t output;
    int64_t buffer_bytes;
} Slabs;

typedef struct SlabRun {
    const Slabs *slabs;
    char *scratch;
} SlabRun;

/* The buffer is the output of a sweep that computes, and the input of one that writes. */
static void run_slab(const SlabRun *run, int64_t turn, bool writes) {
    const Slabs *slabs = run->slabs;
    int64_t slab = slabs->is_backward ? slabs->count - 1 - turn : turn;
    const SlabSweeps *sweeps = slab == slabs->count - 1 ? &slabs->last : &slabs->whole;
    Sweep sweep = *(writes ? sweeps->write : sweeps->compute);
    LoopOperand moved[LW_MAX_OPERANDS];
    for (size_t i = 0; i < sweep.loop.operand_count; i++) {
        moved[i] = sweep.loop.operands[i];
        if (moved[i].is_output != writes) {
            moved[i].data += slab % 2 * slabs->buffer_bytes;
        } else {
            moved[i].data += slab * slabs->steps[writes ? slabs->output : moved[i].number];
        }
    }
    sweep.loop.operands = moved;
    lw_run_sweep(&sweep, run->scratch);
}

static void take_turns(void *argument, int64_t begin, int64_t end) {
    const SlabRun *run = argument;
    for (int64_t turn = begin; turn < end; turn++) {
        if (turn < run->slabs->count) {
            run_slab(run, turn, false);
        }
        if (turn > 0) {
            run_slab(run, turn - 1, true);
        }
    }
}

static lw_status run_slabs(const Pass *pass, char *scratch) {
    const Slabs *slabs = pass->context;
    int64_t each = slabs->whole.compute->nanoseconds;
    int64_t total = each < INT64_MAX / slabs->count ? each * slabs->count : INT64_MAX;
    lw_run_in_slices(take_turns, &(SlabRun){slabs, scratch}, slabs->count + 1, 1, total);
    return LW_OK;
}

/* ---- Planning ---- */

static lw_status leave_to_run_slabs(const Pass *pass, char *scratch) {
    (void)pass, (void)scratch;
    return LW_OK;
}

static const Sweep *take_last_sweep(Call *call) {
    call->last_pass->run = leave_to_run_slabs;
    return &call->last_pass->sweep;
}

static View first_layers(Arena *arena, View view, int axis, int64_t layers) {
    int64_t *shape = lw_arena_copy(arena, view.shape, (size_t)view.rank, sizeof *shape);
    view.length = view.length / shape[axis] * layers;
    shape[axis] = layers;
    view.shape = shape;
    return view;
}

/* A dense view of the slab's shape, in its order in memory. It has no data yet. */
static View buffer_for(Arena *arena, const View *slab) {
    Loop loop = lw_loop_over(arena, slab->rank, slab->shape, slab, 1, 1, (OperandSet){1, 0});
    int64_t *strides = lw_arena_allocate(arena, (size_t)slab->rank, sizeof *strides);
    lw_strides_in_memory_order(&loop, slab->size, strides);
    return (View){.size = slab->size, .rank = slab->rank, .shape = slab->shape, .strides = strides};
}

static SlabSweeps add_sweeps(Call *call, const View *slab, char *buffers, OperandSet operands,
                             IrVariant key) {
    size_t output = call->input_count;
    View *views = lw_arena_copy(&call->arena, call->views, output + 1, sizeof *views);
    views[output] = buffer_for(&call->arena, slab);
    views[output].data = buffers;
    Loop loop =
        lw_loop_over(&call->arena, slab->rank, slab->shape, views, output + 1, output, operands);
    lw_simplify_loop(&loop);
    lw_cpu_device.add_passes(call, &loop, key);
    const Sweep *compute = take_last_sweep(call);
    lw_add_copy_pass(call, slab, &views[output]);
    return (SlabSweeps){compute, take_last_sweep(call)};
}

void lw_add_shifted_passes(Call *call, const Shift *shift, OperandSet operands, IrVariant key) {
    Arena *arena = &call->arena;
    const View *output = &call->views[call->input_count];
    int64_t extent = output->shape[shift->axis];
    View whole = first_layers(arena, *output, shift->axis, shift->layers);
    View last = first_layers(arena, *output, shift->axis, (extent - 1) % shift->layers + 1);
    Slabs *slabs = lw_arena_allocate(arena, 1, sizeof *slabs);
    *slabs = (Slabs){.count = (extent - 1) / shift->layers + 1,
                     .is_backward = shift->is_backward,
                     .steps = lw_arena_allocate(arena, call->input_count + 1, sizeof(int64_t)),
                     .output = call->input_count,
                     .buffer_bytes = whole.length * whole.size};
    for (size_t i = 0; i <= call->input_count; i++) {
        if (lw_set_has(operands, i)) {
            slabs->steps[i] =
                shift->layers * lw_broadcast_stride(&call->views[i], output->rank, shift->axis);
        }
    }
    char *buffers = lw_add_temporary(call, 2 * slabs->buffer_bytes);
    slabs->whole = add_sweeps(call, &whole, buffers, operands, key);
    slabs->last = add_sweeps(call, &last, buffers, operands, key);
    Pass *pass = lw_add_pass(call);
    pass->context = slabs;
    pass->run = run_slabs;
}
