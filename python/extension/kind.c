#include "kind.h"

#include "dlpack.h"
#include "openmp.h"

/* A kernel on a small tensor takes less time than a few Python calls, so plain tensors are read
 * here. This refuses nothing: whatever is unusual goes to lanewise._kinds, which has the rules. */
static struct {
    atomic_bool is_read;
    _Atomic(const DlExchangeApi *) api; /* NULL until the rest is set */
    PyObject *kind;
    /* The rest are the parts that Torch.shortcut gives, and describes. */
    PyObject *tensor_type, *parameter_type, *exchange_api, *empty_like, *is_grad_enabled;
    PyObject *is_conj, *is_neg, *storage_offset, *is_inference, *new_empty_strided;
    PyObject *is_inference_mode, *increment_versions, *mode_tests, *has_transforms;
    PyObject *forward_ad, *requires_grad, *current_level, *attach_node;
    PyObject *openmp_entry, *count_threads;
} torch;

/* The references are kept for good. */
#define READ_PART(name) ((torch.name = PyMapping_GetItemString(parts, #name)) != NULL)

static bool read_shortcut(PyObject *kind, PyObject *parts) {
    if (!(READ_PART(tensor_type) && READ_PART(parameter_type) && READ_PART(exchange_api) &&
          READ_PART(empty_like) && READ_PART(is_grad_enabled) && READ_PART(is_conj) &&
          READ_PART(is_neg) && READ_PART(storage_offset) && READ_PART(is_inference) &&
          READ_PART(new_empty_strided) && READ_PART(is_inference_mode) &&
          READ_PART(increment_versions) && READ_PART(mode_tests) && READ_PART(has_transforms) &&
          READ_PART(forward_ad) && READ_PART(requires_grad) && READ_PART(current_level) &&
          READ_PART(attach_node) && READ_PART(openmp_entry) && READ_PART(count_threads))) {
        return false;
    }
    torch.kind = Py_NewRef(kind);
    set_openmp(PyLong_AsVoidPtr(torch.openmp_entry), torch.count_threads);
    if (PyCapsule_IsValid(torch.exchange_api, "dlpack_exchange_api")) {
        const DlExchangeApi *api = PyCapsule_GetPointer(torch.exchange_api, "dlpack_exchange_api");
        torch.api = api->major == 1 && api->view ? api : NULL;
    }
    atomic_store(&torch.is_read, true);
    return true;
}

bool find_shortcut(PyObject *kind) {
    if (atomic_load(&torch.is_read)) {
        return true;
    }
    PyObject *parts = PyObject_CallMethod(kind, "shortcut", NULL);
    bool ok = parts != NULL;
    Py_BEGIN_CRITICAL_SECTION(kind);
    ok = ok && (parts == Py_None || atomic_load(&torch.is_read) || read_shortcut(kind, parts));
    Py_END_CRITICAL_SECTION();
    Py_XDECREF(parts);
    return ok;
}

bool is_tensor(const Operand *operand) {
    return torch.api && operand->kind == torch.kind;
}

static bool is_plain_tensor(PyObject *value) {
    PyObject *type = (PyObject *)Py_TYPE(value);
    return torch.api && (type == torch.tensor_type || type == torch.parameter_type);
}

/* These three each take over a new reference, or NULL. */
static bool is_false(PyObject *answer) {
    bool result = answer == Py_False || (answer && answer != Py_True && PyObject_Not(answer) == 1);
    Py_XDECREF(answer);
    return result;
}

static bool is_true(PyObject *answer) {
    Py_XDECREF(answer);
    return answer == Py_True;
}

static bool has_returned(PyObject *answer) {
    Py_XDECREF(answer);
    return answer != NULL;
}

static PyObject *call_on(PyObject *function, PyObject *value) {
    return PyObject_CallFunctionObjArgs(function, value, NULL);
}

static bool view_plain_tensor(Operand *operand, PyObject *value) {
    DlTensor tensor;
    return torch.api->view(value, &tensor) == 0 && view_tensor(operand, &tensor) &&
           operand->view.data;
}

/* A tensor with no memory gives its offset from NULL as an address. Asking for the offset takes
 * time, and is needless above 64 TiB, where most real addresses are. */
static bool has_memory(const Operand *operand, PyObject *value) {
    if ((uint64_t)(uintptr_t)operand->view.data >> 46) {
        return true;
    }
    PyObject *number = call_on(torch.storage_offset, value);
    Py_ssize_t offset = number ? PyLong_AsSsize_t(number) : -1;
    Py_XDECREF(number);
    return offset >= 0 &&
           (uintptr_t)operand->view.data != (size_t)offset * lw_dtype_size(operand->view.dtype);
}

static bool is_as_stored(const Operand *operand, PyObject *value) {
    bool is_complex = operand->view.dtype == LW_COMPLEX64 || operand->view.dtype == LW_COMPLEX128;
    return is_false(call_on(torch.is_neg, value)) &&
           (!is_complex || is_false(call_on(torch.is_conj, value)));
}

static bool needs_gradient(PyObject *value) {
    return is_true(PyObject_GetAttr(value, torch.requires_grad)) &&
           is_true(PyObject_CallNoArgs(torch.is_grad_enabled));
}

static bool may_be_written(PyObject *value) {
    return is_false(call_on(torch.is_inference, value)) ||
           (!PyErr_Occurred() && is_true(PyObject_CallNoArgs(torch.is_inference_mode)));
}

bool import_by_shortcut(Operand *operand, PyObject *value, bool is_output) {
    if (!is_plain_tensor(value)) {
        return false;
    }
    operand->kind = Py_NewRef(torch.kind);
    bool is_followed = needs_gradient(value);
    if (!PyErr_Occurred() && view_plain_tensor(operand, value) && has_memory(operand, value) &&
        is_as_stored(operand, value) && (!is_output || may_be_written(value))) {
        operand->needs_gradient = is_followed;
        operand->owner = Py_NewRef(value);
        return true;
    }
    PyErr_Clear(); /* The long way gives the reason. */
    Py_CLEAR(operand->kind);
    return false;
}

/* torch.func's transforms mind plain tensors only if they get a node. */
static bool is_torch_in_no_mode(bool needs_node) {
    PyObject *level = look_up(torch.forward_ad, torch.current_level);
    bool is_plain = level && PyLong_AsLong(level) < 0;
    Py_XDECREF(level);
    for (Py_ssize_t i = 0; is_plain && i < Py_SIZE(torch.mode_tests); i++) {
        is_plain = is_false(PyObject_CallNoArgs(PyTuple_GetItem(torch.mode_tests, i)));
    }
    return is_plain && (!needs_node || is_false(PyObject_CallNoArgs(torch.has_transforms)));
}

/* A weak number has no kind, and no owner unless it is very long. */
static bool has_only_tensors_and_numbers(const Operand *operands, size_t count) {
    for (const Operand *each = operands; each < operands + count; each++) {
        if (each->owner && !(each->kind && is_plain_tensor(each->owner))) {
            return false;
        }
    }
    return true;
}

bool check_modes(const Operand *operands, size_t count, bool has_out, bool *needs_node) {
    bool has_tensor = false;
    for (const Operand *each = operands; each < operands + count; each++) {
        has_tensor |= each->kind && is_plain_tensor(each->owner);
        *needs_node |= each->needs_gradient;
    }
    bool is_simple = !*needs_node || (!has_out && has_only_tensors_and_numbers(operands, count));
    if (!has_tensor || (is_simple && is_torch_in_no_mode(*needs_node))) {
        return true;
    }
    for (const Operand *each = operands; !PyErr_Occurred() && each < operands + count; each++) {
        if (each->kind && is_plain_tensor(each->owner)) {
            Py_XDECREF(PyObject_CallMethod(each->kind, "check", "OO", each->owner, each->name));
        }
    }
    return !PyErr_Occurred();
}

/* lanewise._operator.autograd describes the arguments. */
PyObject *attach_node(Kernel *kernel, PyObject *results, PyObject *const *inputs) {
    Py_ssize_t count = (Py_ssize_t)kernel->input_count;
    PyObject *arguments = PyTuple_New(count + 1);
    bool has_numbers = false;
    for (Py_ssize_t i = 0; arguments && i < count; i++) {
        has_numbers |= !is_plain_tensor(inputs[i]);
        PyTuple_SetItem(arguments, i, Py_NewRef(inputs[i]));
    }
    PyObject *rest =
        arguments ? PyTuple_Pack(3, kernel, results, has_numbers ? Py_True : Py_False) : NULL;
    PyObject *attached = rest && PyTuple_SetItem(arguments, count, rest) == 0
                             ? PyObject_CallObject(torch.attach_node, arguments)
                             : NULL;
    Py_XDECREF(arguments);
    Py_DECREF(results);
    return attached;
}

/* ---- Results ---- */

static bool has_layout(const Operand *operand, const lw_layout *layout) {
    const lw_array *view = &operand->view;
    size_t bytes = (size_t)layout->rank * sizeof(int64_t);
    return view->dtype == layout->dtype && view->rank == layout->rank && view->strides &&
           memcmp(view->shape, layout->shape, bytes) == 0 &&
           memcmp(view->strides, layout->strides, bytes) == 0;
}

/* PyTorch is quickest to make a tensor from another. This finds one with the whole layout, or else
 * with the type and device. */
static const Operand *find_likeness(const lw_layout *layout, int gpu, const Operand *operands,
                                    const Operand *end) {
    const Operand *found = NULL;
    for (const Operand *each = operands; each < end; each++) {
        if (each->view.dtype == layout->dtype && each->gpu == gpu && each->kind &&
            is_plain_tensor(each->owner)) {
            if (has_layout(each, layout)) {
                return each;
            }
            found = each;
        }
    }
    return found;
}

static PyObject *create_array(const lw_layout *layout, const Operand *model,
                              const Operand *likeness) {
    if (likeness && has_layout(likeness, layout)) {
        return call_on(torch.empty_like, likeness->owner);
    }
    PyObject *shape = tuple_of_integers(layout->shape, layout->rank, 1);
    int64_t size = (int64_t)lw_dtype_size(layout->dtype);
    PyObject *strides = shape ? tuple_of_integers(layout->strides, layout->rank, size) : NULL;
    if (likeness) {
        return PyObject_CallFunction(torch.new_empty_strided, "ONN", likeness->owner, shape,
                                     strides);
    }
    return PyObject_CallMethod(model->kind, "empty", "NNsi", shape, strides,
                               lw_dtype_name(layout->dtype), model->gpu);
}

static bool view_result(Operand *operand) {
    if (is_plain_tensor(operand->result) && view_plain_tensor(operand, operand->result)) {
        operand->owner = Py_NewRef(operand->result);
        return true;
    }
    PyErr_Clear(); /* The long way gives the reason. */
    operand->owner = PyObject_CallMethod(operand->kind, "export_result", "O", operand->result);
    return operand->owner && view_dlpack(operand, operand->owner);
}

bool allocate_like(Operand *operand, const lw_layout *layout, const Operand *model,
                   const Operand *first) {
    const Operand *likeness =
        is_tensor(model) ? find_likeness(layout, model->gpu, first, operand) : NULL;
    operand->kind = Py_NewRef(model->kind);
    operand->result = create_array(layout, model, likeness);
    return operand->result && view_result(operand);
}

PyObject *finish_in_kind(const Operand *operand, const Kernel *kernel, size_t index,
                         PyObject *const *inputs) {
    if (is_tensor(operand)) {
        return Py_NewRef(operand->result);
    }
    PyObject *tuple = PyTuple_New((Py_ssize_t)kernel->input_count);
    for (size_t i = 0; tuple && i < kernel->input_count; i++) {
        PyTuple_SetItem(tuple, (Py_ssize_t)i, Py_NewRef(inputs[i]));
    }
    return PyObject_CallMethod(operand->kind, "finish", "OOnN", operand->result, kernel,
                               (Py_ssize_t)index, tuple);
}

bool mark_written(const Operand *operand, PyObject *value) {
    PyObject *type = NULL;
    PyObject *error = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    bool ok = has_returned(is_plain_tensor(value)
                               ? PyObject_CallFunction(torch.increment_versions, "((O))", value)
                               : PyObject_CallMethod(operand->kind, "mark_written", "(O)", value));
    if (type) {
        PyErr_Restore(type, error, traceback);
    }
    return ok;
}

bool find_stream(const Operand *operand, void **stream) {
    if (is_tensor(operand)) {
        return torch.api->current_stream(DL_CUDA, operand->gpu, stream) == 0;
    }
    PyObject *handle = PyObject_CallMethod(operand->kind, "stream", "i", operand->gpu);
    *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    return !PyErr_Occurred();
}
