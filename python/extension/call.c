/* A call imports its operands, chooses the CPU or the GPU that holds them, allocates the outputs
 * that were not given, runs the kernel, and collects the results. */
#include "call.h"

#include "graph.h"
#include "kind.h"
#include "openmp.h"

enum {
    /* A call with no more operands than this allocates nothing for them. */
    STACK_OPERANDS = 12,
    /* Below this, a call is over before another thread could make use of the GIL. */
    MIN_ELEMENTS_WITHOUT_GIL = 512
};

typedef struct Call {
    const Kernel *kernel;
    lw_kernel *handle;
    const Operand *model; /* new results are of its kind and on its device; NULL for NumPy */
    bool has_out;         /* the caller has passed an output */
    bool has_kind;        /* an operand is another library's */
    bool was_stopped;
    size_t count;
    Operand *operands; /* inputs, then outputs */
    lw_array views[LW_MAX_OPERANDS];
    Operand stack[STACK_OPERANDS];
} Call;

static bool begin_call(Call *call, const Kernel *kernel) {
    call->kernel = kernel;
    call->handle = kernel->handle;
    call->model = NULL;
    call->has_out = call->has_kind = call->was_stopped = false;
    call->count = kernel->input_count + kernel->output_count;
    call->operands = call->count <= STACK_OPERANDS ? call->stack : PyMem_New(Operand, call->count);
    if (!check_memory(call->operands)) {
        return false;
    }
    for (size_t i = 0; i < call->count; i++) {
        PyObject *name = i < kernel->input_count
                             ? PyTuple_GetItem(kernel->input_names, (Py_ssize_t)i)
                             : kernel->out_name;
        init_operand(&call->operands[i], name);
    }
    return true;
}

static void end_call(Call *call) {
    for (size_t i = 0; i < call->count; i++) {
        release_operand(&call->operands[i]);
    }
    if (call->operands != call->stack) {
        PyMem_Free(call->operands);
    }
}

static const lw_array *gather_views(Call *call) {
    for (size_t i = 0; i < call->count; i++) {
        call->views[i] = call->operands[i].view;
    }
    return call->views;
}

static bool import_operands(Call *call, PyObject *const *values) {
    size_t inputs = call->kernel->input_count;
    for (size_t i = 0; i < call->count; i++) {
        Operand *operand = &call->operands[i];
        if (i < inputs ? !import_input(operand, values[i])
                       : values[i] && !import_output(operand, values[i])) {
            return false;
        }
        call->has_out |= i >= inputs && values[i];
        call->has_kind |= operand->kind != NULL;
    }
    return true;
}

/* The first operand on a GPU, or else the first input that has a kind. */
static const Operand *find_model(const Call *call) {
    const Operand *model = NULL;
    for (size_t i = 0; i < call->count; i++) {
        const Operand *operand = &call->operands[i];
        if (operand->gpu >= 0) {
            return operand;
        }
        if (!model && operand->kind && i < call->kernel->input_count) {
            model = operand;
        }
    }
    return model;
}

static bool is_on_gpu(const Call *call) {
    return call->model && call->model->gpu >= 0;
}

/* Only a scalar input may stay on the CPU. Two libraries would each have a stream of their own. */
static bool check_beside_gpu(const Operand *operand, const Operand *model, bool is_input) {
    if (operand->gpu < 0) {
        if (!operand->owner || (is_input && operand->view.rank == 0)) {
            return true;
        }
        PyErr_Format(PyExc_ValueError, "%R is on cuda:%d, but %R is on the CPU", model->name,
                     model->gpu, operand->name);
    } else if (operand->gpu != model->gpu) {
        PyErr_Format(PyExc_ValueError, "%R is on cuda:%d, but %R is on cuda:%d", model->name,
                     model->gpu, operand->name, operand->gpu);
    } else if (operand->kind != model->kind) {
        PyErr_Format(PyExc_TypeError, "%R is a %S, but %R is a %S; convert one with from_dlpack",
                     model->name, model->kind, operand->name, operand->kind);
    }
    return !PyErr_Occurred();
}

static bool compile_for_gpu(Kernel *kernel, const Operand *model) {
    lw_options options = kernel->options;
    if (options.device != LW_CPU && options.device != LW_CUDA) {
        PyErr_Format(PyExc_ValueError, "%R is on cuda:%d, but the kernel's device is '%s'",
                     model->name, model->gpu, lw_device_name(options.device));
        return false;
    }
    options.device = LW_CUDA;
    const char *source = kernel->source ? PyUnicode_AsUTF8AndSize(kernel->source, NULL) : NULL;
    lw_kernel *made = NULL;
    lw_kernel *first = NULL;
    bool ok = kernel->source ? source && check_status(lw_compile(source, &options, &made))
                             : compile_again(kernel->handle, &options, &made);
    if (ok && !atomic_compare_exchange_strong(&kernel->gpu_handle, &first, made)) {
        lw_kernel_free(made); /* another thread was quicker */
    }
    return ok;
}

/* Arrays on a GPU are computed there. */
static bool choose_place(Call *call, Kernel *kernel) {
    call->model = find_model(call);
    if (!is_on_gpu(call)) {
        return true;
    }
    for (size_t i = 0; i < call->count; i++) {
        if (!check_beside_gpu(&call->operands[i], call->model, i < kernel->input_count)) {
            return false;
        }
    }
    bool ok = kernel->gpu_handle || compile_for_gpu(kernel, call->model);
    call->handle = kernel->gpu_handle;
    return ok;
}

static bool allocate_result(const Call *call, Operand *output, const lw_layout *layout) {
    return call->model ? allocate_like(output, layout, call->model, call->operands)
                       : allocate_output(output, layout);
}

static bool allocate_with_layouts(Call *call, lw_layout *layouts) {
    const Kernel *kernel = call->kernel;
    if (!check_status(lw_infer(call->handle, gather_views(call), kernel->input_count, layouts,
                               kernel->output_count))) {
        return false;
    }
    for (size_t i = 0; i < kernel->output_count; i++) {
        Operand *output = &call->operands[kernel->input_count + i];
        if (!output->owner && !allocate_result(call, output, &layouts[i])) {
            return false;
        }
    }
    return true;
}

static bool allocate_missing_outputs(Call *call) {
    size_t first_missing = call->kernel->input_count;
    while (first_missing < call->count && call->operands[first_missing].owner) {
        first_missing++;
    }
    if (first_missing == call->count) {
        return true;
    }
    lw_layout single;
    size_t count = call->kernel->output_count;
    lw_layout *layouts = count == 1 ? &single : PyMem_New(lw_layout, count);
    bool ok = check_memory(layouts) && allocate_with_layouts(call, layouts);
    if (layouts != &single) {
        PyMem_Free(layouts);
    }
    return ok;
}

static bool is_tiny(const Call *call) {
    for (size_t i = 0; i < call->count; i++) {
        const lw_array *view = &call->operands[i].view;
        uint64_t elements = 1;
        for (int axis = 0; axis < view->rank; axis++) {
            elements *= (uint64_t)view->shape[axis];
        }
        if (elements >= MIN_ELEMENTS_WITHOUT_GIL) {
            return false;
        }
    }
    return call->kernel->options.device == LW_CPU;
}

/* Runs Python's signal handlers, and leaves their exception set. */
static int has_handler_raised(void *thread) {
    PyEval_RestoreThread(thread);
    int result = PyErr_CheckSignals();
    PyEval_SaveThread();
    return result;
}

/* The library finishes a call that overwrites its input, but cannot know that of a copied input. */
static bool can_stop(const Call *call) {
    bool has_copy = false;
    for (size_t i = 0; i < call->count; i++) {
        has_copy |= call->operands[i].is_copy;
    }
    return !(has_copy && call->has_out);
}

static bool compute(Call *call) {
    const Kernel *kernel = call->kernel;
    const lw_array *inputs = gather_views(call);
    const lw_array *outputs = inputs + kernel->input_count;
    if (is_tiny(call)) {
        return check_status(
            lw_run(kernel->handle, inputs, kernel->input_count, outputs, kernel->output_count));
    }
    bool has_tensor = call->model && is_tensor(call->model);
    if (has_tensor && !join_openmp()) {
        return false;
    }
    PyThreadState *thread = PyEval_SaveThread();
    lw_status status = lw_run_interruptible(kernel->handle, inputs, kernel->input_count, outputs,
                                            kernel->output_count,
                                            can_stop(call) ? has_handler_raised : NULL, thread);
    PyEval_RestoreThread(thread);
    if (has_tensor) {
        leave_openmp();
    }
    call->was_stopped = status == LW_ERROR_INTERRUPTED;
    return !call->was_stopped && check_status(status);
}

static bool launch(Call *call) {
    const Kernel *kernel = call->kernel;
    const lw_array *views = gather_views(call);
    void *stream = NULL;
    if (!find_stream(call->model, &stream)) {
        return false;
    }
    PyThreadState *thread = PyEval_SaveThread();
    lw_status status = lw_cuda_launch(call->handle, views, kernel->input_count,
                                      views + kernel->input_count, kernel->output_count, stream);
    PyEval_RestoreThread(thread);
    return check_status(status);
}

static bool mark_outputs_written(const Call *call, PyObject *const *values) {
    bool ok = true;
    for (size_t i = call->kernel->input_count; i < call->count; i++) {
        if (values[i] && call->operands[i].kind) {
            ok &= mark_written(&call->operands[i], values[i]);
        }
    }
    return ok;
}

static PyObject *finish_output(Call *call, PyObject *const *values, size_t index) {
    Operand *output = &call->operands[index];
    if (values[index]) {
        return finish_imported(output, values[index]);
    }
    return output->kind
               ? finish_in_kind(output, call->kernel, index - call->kernel->input_count, values)
               : finish_allocated(output);
}

static PyObject *collect_results(Call *call, PyObject *const *values) {
    const Kernel *kernel = call->kernel;
    if (kernel->output_count == 1) {
        return finish_output(call, values, kernel->input_count);
    }
    PyObject *results = PyTuple_New((Py_ssize_t)kernel->output_count);
    for (size_t i = 0; results && i < kernel->output_count; i++) {
        PyObject *result = finish_output(call, values, kernel->input_count + i);
        if (!result || PyTuple_SetItem(results, (Py_ssize_t)i, result) < 0) {
            Py_CLEAR(results);
        }
    }
    return results;
}

PyObject *run_kernel(Kernel *kernel, PyObject *const *values) {
    Call call;
    if (!begin_call(&call, kernel)) {
        return NULL;
    }
    bool needs_node = false;
    bool ok =
        import_operands(&call, values) &&
        (!call.has_kind || (check_modes(call.operands, call.count, call.has_out, &needs_node) &&
                            choose_place(&call, kernel))) &&
        allocate_missing_outputs(&call) && (is_on_gpu(&call) ? launch(&call) : compute(&call));
    if (call.has_out && call.has_kind && (ok || call.was_stopped)) {
        ok &= mark_outputs_written(&call, values);
    }
    PyObject *results = ok ? collect_results(&call, values) : NULL;
    end_call(&call);
    return results && needs_node ? attach_node(kernel, results, values) : results;
}

static bool import_examples(Call *call, PyObject *const *examples) {
    for (size_t i = 0; i < call->kernel->input_count; i++) {
        if (!examples[i]) {
            describe_array(&call->operands[i], lw_input_dtype(call->kernel->handle, i));
        } else if (!import_example(&call->operands[i], examples[i])) {
            return false;
        }
    }
    return true;
}

PyObject *emit_kernel(const Kernel *kernel, PyObject *const *examples, Emitter *emit,
                      const lw_emit_options *options) {
    Call call;
    if (!begin_call(&call, kernel)) {
        return NULL;
    }
    PyObject *result =
        import_examples(&call, examples) ? emit(kernel, gather_views(&call), options) : NULL;
    end_call(&call);
    return result;
}
