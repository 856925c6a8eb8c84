#include "runtime/plan_cache.h"

#include <string.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "runtime/pool.h"

enum { MOST_NANOSECONDS = 100000 }; /* a longer task hides the cost of preparing it */

/* What an array has that its view does not show. */
typedef struct ArrayFacts {
    uint8_t flags;
    bool has_strides;
} ArrayFacts;

/* Everything about the inputs that the outputs' layouts depend on. */
typedef struct LayoutKey {
    bool has_values; /* of the scalars, from which a slice's bounds may follow */
    size_t count;
    int64_t words[128];
} LayoutKey;

typedef struct Layouts {
    LayoutKey key;
    lw_layout outputs[];
} Layouts;

typedef struct KeptCall {
    PreparedCall prepared;
    ArrayFacts facts[LW_MAX_OPERANDS];
    uint64_t room[PLANNING_WORDS];
} KeptCall;

struct PlanCache {
    atomic_bool is_taken;
    _Atomic(Layouts *) layouts; /* the last that lw_infer found; NULL while a thread has them */
    _Atomic(KeptCall *) queued; /* likewise, the last call on a GPU's arrays */
    bool has_call;
    int thread_setting;
    KeptCall kept; /* the last call on the CPU */
};

PlanCache *lw_create_plan_cache(Arena *arena) {
    PlanCache *cache = lw_arena_take(arena, 1, sizeof *cache);
    atomic_init(&cache->is_taken, false);
    atomic_init(&cache->layouts, NULL);
    atomic_init(&cache->queued, NULL);
    cache->has_call = false;
    return cache;
}

static bool take(PlanCache *cache) {
    return !atomic_exchange_explicit(&cache->is_taken, true, memory_order_acquire);
}

static void give_back(PlanCache *cache) {
    atomic_store_explicit(&cache->is_taken, false, memory_order_release);
}

static void drop_call(PlanCache *cache) {
    if (cache->has_call) {
        lw_free_call(&cache->kept.prepared);
    }
    cache->has_call = false;
}

static void free_queued(KeptCall *queued) {
    if (queued) {
        lw_free_call(&queued->prepared);
        lw_release(queued);
    }
}

/* In a forked child it may still be taken, and half made. */
void lw_free_plan_cache(PlanCache *cache) {
    lw_release(atomic_load(&cache->layouts));
    free_queued(atomic_load(&cache->queued));
    if (take(cache)) {
        drop_call(cache);
    }
}

/* ---- Keeping ---- */

/* A task with no stage is a copy. It is there for an overlap, which the next call may lack. */
static bool is_worth_keeping(const PreparedCall *prepared, int64_t most_nanoseconds) {
    for (const Task *task = prepared->schedule.tasks; task; task = task->next) {
        if (!task->steps->stage || task->nanoseconds > most_nanoseconds) {
            return false;
        }
    }
    return true;
}

static void note_arrays(ArrayFacts *facts, const lw_array *arrays, size_t count) {
    for (size_t i = 0; i < count; i++) {
        facts[i] = (ArrayFacts){(uint8_t)arrays[i].flags, arrays[i].strides != NULL};
    }
}

static void note_facts(KeptCall *kept, const Request *request) {
    size_t inputs = kept->prepared.call.program->input_count;
    memset(kept->facts, 0, inputs * sizeof *kept->facts); /* for the host's numbers */
    note_arrays(kept->facts, request->inputs, request->input_count);
    note_arrays(kept->facts + inputs, request->outputs, request->output_count);
}

bool lw_run_and_cache(const Request *request, lw_status *status) {
    PlanCache *cache = request->kernel->plan_cache;
    if (!request->kernel->device->run_range || !take(cache)) {
        return false;
    }
    drop_call(cache);
    PreparedCall *prepared = &cache->kept.prepared;
    *status = lw_prepare_call(prepared, request, cache->kept.room);
    cache->thread_setting = lw_thread_setting();
    if (*status == LW_OK) {
        *status = lw_run_call(prepared);
    }
    cache->has_call = *status == LW_OK && is_worth_keeping(prepared, MOST_NANOSECONDS);
    if (cache->has_call) {
        note_facts(&cache->kept, request);
    } else {
        lw_free_call(prepared);
    }
    give_back(cache);
    return true;
}

/* ---- Running it again ---- */

/* Whether an array differs from one of the kept call's only in its address. */
static inline bool matches(const KeptCall *kept, size_t operand, const lw_array *array) {
    const View *view = lw_operand_view(&kept->prepared.call, operand);
    ArrayFacts facts = kept->facts[operand];
    if (array->dtype != view->dtype || array->rank != view->rank || array->flags != facts.flags ||
        (array->strides != NULL) != facts.has_strides || (array->rank > 0 && !array->shape)) {
        return false;
    }
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->shape[axis] != view->shape[axis] ||
            (array->strides && array->strides[axis] != view->strides[axis])) {
            return false;
        }
    }
    return true;
}

static bool run_again(PlanCache *cache, const lw_array *inputs, const lw_array *outputs) {
    PreparedCall *prepared = &cache->kept.prepared;
    const Call *call = &prepared->call;
    size_t input_count = call->program->input_count;
    for (size_t i = 0; i < input_count + call->program->output_count; i++) {
        const lw_array *array = i < input_count ? &inputs[i] : &outputs[i - input_count];
        if (!matches(&cache->kept, i, array)) {
            return false;
        }
        prepared->memory[i] = array->data;
    }
    return cache->thread_setting == lw_thread_setting() &&
           lw_can_run_again(prepared, prepared->memory) && lw_run_call(prepared) == LW_OK;
}

bool lw_try_cached_plan(PlanCache *cache, const Signature *signature, const lw_array *inputs,
                        const lw_array *outputs) {
    if (!take(cache)) {
        return false;
    }
    bool has_run = cache->has_call && cache->kept.prepared.signature == signature &&
                   run_again(cache, inputs, outputs);
    give_back(cache);
    return has_run;
}

/* ---- Calls on a GPU's arrays ---- */

/* A GPU's code also depends on each array's alignment. */
static bool all_match(const KeptCall *kept, size_t first, const lw_array *arrays, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const View *view = lw_operand_view(&kept->prepared.call, first + i);
        uintptr_t distance = (uintptr_t)arrays[i].data - lw_view_address(view);
        if (!matches(kept, first + i, &arrays[i]) ||
            (!view->buffer->is_scalar && distance % DEVICE_ALIGNMENT != 0)) {
            return false;
        }
    }
    return true;
}

/* Each needs its own stream and temporaries, so it is prepared anew, and borrows only the schedule.
 * Even a long one is kept, since the host may have thousands to queue. */
lw_status lw_queue_and_cache(Request request) {
    KeptCall *fresh = lw_allocate(sizeof *fresh);
    if (!fresh) {
        return LW_ERROR_MEMORY;
    }
    PlanCache *cache = request.kernel->plan_cache;
    KeptCall *last = atomic_exchange(&cache->queued, NULL);
    if (last && all_match(last, 0, request.inputs, request.input_count) &&
        all_match(last, last->prepared.call.program->input_count, request.outputs,
                  request.output_count)) {
        request.earlier = &last->prepared;
    }
    PreparedCall *prepared = &fresh->prepared;
    lw_status status = lw_prepare_call(prepared, &request, fresh->room);
    if (status == LW_OK) {
        status = lw_run_call(prepared);
    }
    bool is_kept = status == LW_OK && !prepared->has_borrowed && !prepared->queue.uncached &&
                   is_worth_keeping(prepared, INT64_MAX);
    if (is_kept) {
        note_facts(fresh, &request);
    }
    lw_end_call(prepared);
    free_queued(is_kept ? last : fresh);
    free_queued(atomic_exchange(&cache->queued, is_kept ? fresh : last));
    return status;
}

/* ---- The outputs' layouts ---- */

static bool add_to_key(LayoutKey *key, const lw_array *input) {
    enum { OWN_WORDS = 5, ROOM = sizeof key->words / sizeof *key->words };
    bool has_value =
        key->has_values && input->rank == 0 && !(input->flags & LW_ON_DEVICE) && input->data;
    if (input->rank < 0 || input->rank > LW_MAX_RANK || (input->rank > 0 && !input->shape) ||
        input->flags & LW_DIGITS || !lw_dtype_name(input->dtype) ||
        key->count + OWN_WORDS + 2 * (size_t)input->rank > ROOM) {
        return false;
    }
    int64_t *words = key->words + key->count;
    words[0] = input->dtype;
    words[1] = input->flags;
    words[2] = input->rank * 4 + has_value * 2 + (input->strides != NULL);
    words[3] = words[4] = 0;
    if (has_value) {
        memcpy(&words[3], input->data, lw_dtype_size(input->dtype));
    }
    key->count += OWN_WORDS;
    for (int axis = 0; axis < input->rank; axis++) {
        key->words[key->count++] = input->shape[axis];
        key->words[key->count++] = input->strides ? input->strides[axis] : 0;
    }
    return true;
}

static bool make_key(LayoutKey *key, const lw_array *inputs, size_t count, bool has_values) {
    key->has_values = has_values;
    key->count = 0;
    bool fits = true;
    for (size_t i = 0; fits && i < count; i++) {
        fits = add_to_key(key, &inputs[i]);
    }
    return fits;
}

static void put_back(PlanCache *cache, Layouts *layouts) {
    lw_release(atomic_exchange(&cache->layouts, layouts));
}

bool lw_try_cached_layouts(lw_kernel *kernel, const lw_array *inputs, lw_layout *outputs) {
    PlanCache *cache = kernel->plan_cache;
    Layouts *last = atomic_load(&cache->layouts) ? atomic_exchange(&cache->layouts, NULL) : NULL;
    if (!last) {
        return false;
    }
    LayoutKey key;
    bool fits = make_key(&key, inputs, kernel->program.input_count, last->key.has_values) &&
                key.count == last->key.count &&
                memcmp(key.words, last->key.words, key.count * sizeof *key.words) == 0;
    if (fits) {
        memcpy(outputs, last->outputs, kernel->program.output_count * sizeof *outputs);
    }
    put_back(cache, last);
    return fits;
}

void lw_cache_layouts(lw_kernel *kernel, const Signature *signature, const lw_array *inputs,
                      const lw_layout *outputs) {
    size_t bytes = kernel->program.output_count * sizeof *outputs;
    Layouts *layouts = atomic_exchange(&kernel->plan_cache->layouts, NULL);
    layouts = layouts ? layouts : lw_allocate(sizeof *layouts + bytes);
    if (layouts && make_key(&layouts->key, inputs, kernel->program.input_count,
                            signature->stages->pieces != NULL)) {
        memcpy(layouts->outputs, outputs, bytes);
        put_back(kernel->plan_cache, layouts);
    } else {
        lw_release(layouts);
    }
}
