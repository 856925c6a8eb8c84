/* One thread at a time has the kept plan. Another does not wait for it, but makes its own. */
#include "runtime/repeat.h"

#include "runtime/device.h"
#include "runtime/overlap.h"
#include "runtime/small.h"

enum {
    MOST_OPERANDS = 10,
    MOST_AXES = 4,
    MOST_NANOSECONDS = 100000 /* beside a longer call, planning is nothing */
};

/* All that planning read of an array, apart from its address. */
typedef struct KeptArray {
    lw_dtype dtype;
    int32_t rank;
    uint32_t flags;
    bool has_strides;
    uint16_t twins; /* a bit for each input that this output may be exactly */
    int64_t shape[MOST_AXES], strides[MOST_AXES];
    int64_t low, high; /* as in its View */
    int64_t start;     /* of the loop, which flips axes */
} KeptArray;

typedef struct KeptPlan {
    atomic_bool is_taken;
    const Signature *signature; /* NULL until there is a plan */
    Sweep sweep;                /* its loop lies in the members below */
    KeptArray arrays[MOST_OPERANDS];
    LoopOperand operands[MOST_OPERANDS];
    int64_t shape[MOST_AXES];
    int64_t strides[MOST_OPERANDS][MOST_AXES];
} KeptPlan;

KeptPlan *lw_create_kept_plan(Arena *arena) {
    KeptPlan *plan = lw_arena_take(arena, 1, sizeof *plan);
    atomic_init(&plan->is_taken, false);
    plan->signature = NULL;
    return plan;
}

static bool take(KeptPlan *plan) {
    return !atomic_exchange_explicit(&plan->is_taken, true, memory_order_acquire);
}

static void give_back(KeptPlan *plan) {
    atomic_store_explicit(&plan->is_taken, false, memory_order_release);
}

/* ---- Keeping ---- */

static bool can_keep(const Call *call) {
    const Pass *pass = call->passes;
    size_t count = call->input_count + call->output_count;
    if (call->kernel->device != &lw_cpu_device || call->whole->stages || count > MOST_OPERANDS ||
        !pass || pass->next || !call->whole->is_cached || !pass->variant->is_cached ||
        pass->sweep.nanoseconds > MOST_NANOSECONDS) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (call->views[i].rank > MOST_AXES || call->views[i].length == 0) {
            return false;
        }
    }
    return true;
}

static void keep_array(KeptArray *kept, const Call *call, size_t operand) {
    bool is_input = operand < call->input_count;
    const lw_array *array =
        is_input ? &call->inputs[operand] : &call->outputs[operand - call->input_count];
    const View *view = &call->views[operand];
    kept->dtype = array->dtype;
    kept->rank = array->rank;
    kept->flags = array->flags;
    kept->has_strides = array->strides != NULL;
    kept->low = view->low;
    kept->high = view->high;
    for (int axis = 0; axis < view->rank; axis++) {
        kept->shape[axis] = view->shape[axis];
        kept->strides[axis] = view->strides[axis];
    }
    kept->twins = 0;
    for (size_t i = 0; !is_input && i < call->input_count; i++) {
        kept->twins |= (uint16_t)(lw_is_in_place(&call->views[i], view) << i);
    }
}

static void keep_sweep(KeptPlan *plan, const Call *call) {
    const Loop *loop = &call->passes->sweep.loop;
    plan->sweep = call->passes->sweep;
    plan->sweep.loop.shape = plan->shape;
    plan->sweep.loop.operands = plan->operands;
    for (size_t i = 0; i < loop->operand_count; i++) {
        const LoopOperand *operand = &loop->operands[i];
        plan->operands[i] = *operand;
        plan->operands[i].strides = plan->strides[i];
        plan->arrays[operand->number].start = operand->data - call->views[operand->number].data;
        for (int axis = 0; axis < loop->rank; axis++) {
            plan->shape[axis] = loop->shape[axis];
            plan->strides[i][axis] = operand->strides[axis];
        }
    }
}

void lw_keep_plan(const Call *call) {
    KeptPlan *plan = call->kernel->kept_plan;
    if (!can_keep(call) || !take(plan)) {
        return;
    }
    plan->signature = call->whole;
    for (size_t i = 0; i < call->input_count + call->output_count; i++) {
        keep_array(&plan->arrays[i], call, i);
    }
    keep_sweep(plan, call);
    give_back(plan);
}

/* ---- Repeating ---- */

static bool matches(const KeptArray *kept, const lw_array *array) {
    if (array->dtype != kept->dtype || array->rank != kept->rank || array->flags != kept->flags ||
        (array->strides != NULL) != kept->has_strides || (array->rank > 0 && !array->shape)) {
        return false;
    }
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->shape[axis] != kept->shape[axis] ||
            (array->strides && array->strides[axis] != kept->strides[axis])) {
            return false;
        }
    }
    return lw_is_addressable(array->data, kept->low, kept->high);
}

/* Whether an output keeps clear of the operands before it, or is exactly its twin. */
static bool is_clear(const KeptArray *arrays, void *const *data, size_t output) {
    const KeptArray *kept = &arrays[output];
    for (size_t i = 0; i < output; i++) {
        bool is_twin = (kept->twins >> i & 1) && data[i] == data[output];
        if (!is_twin &&
            lw_bytes_meet((char *)data[output] + kept->low, (size_t)(kept->high - kept->low),
                          (char *)data[i] + arrays[i].low,
                          (size_t)(arrays[i].high - arrays[i].low))) {
            return false;
        }
    }
    return true;
}

static bool run_kept_sweep(KeptPlan *plan, void *const *data) {
    const Sweep *sweep = &plan->sweep;
    for (size_t i = 0; i < sweep->loop.operand_count; i++) {
        size_t number = plan->operands[i].number;
        plan->operands[i].data = (char *)data[number] + plan->arrays[number].start;
    }
    Scratch *scratch = lw_borrow_scratch((size_t)sweep->threads * sweep->scratch_size);
    if (!scratch) {
        return false;
    }
    lw_run_sweep(sweep, lw_align_scratch(scratch->memory));
    lw_return_scratch(scratch);
    return true;
}

static bool repeat(KeptPlan *plan, const lw_array *inputs, const lw_array *outputs) {
    const Lowered *lowered = &plan->signature->lowered;
    size_t input_count = lowered->program.input_count;
    void *data[MOST_OPERANDS];
    for (size_t i = 0; i < lowered->program.operand_count; i++) {
        const lw_array *array = i < input_count ? &inputs[i] : &outputs[i - input_count];
        data[i] = array->data;
        if (!matches(&plan->arrays[i], array) ||
            (i >= input_count && !is_clear(plan->arrays, data, i))) {
            return false;
        }
    }
    return plan->sweep.threads == lw_threads_for(plan->sweep.nanoseconds) &&
           lw_weak_integers_fit(&lowered->checks, data) && run_kept_sweep(plan, data);
}

bool lw_try_repeating(lw_kernel *kernel, const lw_array *inputs, const lw_array *outputs) {
    KeptPlan *plan = kernel->kept_plan;
    if (!take(plan)) {
        return false;
    }
    bool has_run = plan->signature && repeat(plan, inputs, outputs);
    give_back(plan);
    return has_run;
}
