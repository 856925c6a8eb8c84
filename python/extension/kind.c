#include "kind.h"

#include "dlpack.h"

/* A kernel on a small tensor takes less time than a few Python calls. */
static struct {
    const DlExchangeApi *api; /* NULL until the rest is set */
    PyObject *type, *kind, *empty_like;
    PyObject *requires_grad, *is_conj, *is_neg; /* names */
} torch;

bool find_shortcut(PyObject *arrays_module) {
    if (torch.type) {
        return true;
    }
    /* The tuple is kept for good, and holds what `torch` borrows. */
    PyObject *parts = PyObject_CallMethod(arrays_module, "torch_shortcut", NULL);
    if (!parts || parts == Py_None) {
        Py_XDECREF(parts);
        return parts != NULL;
    }
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(parts, "OOOO", &torch.type, &capsule, &torch.kind, &torch.empty_like)) {
        return false;
    }
    torch.requires_grad = PyUnicode_InternFromString("requires_grad");
    torch.is_conj = PyUnicode_InternFromString("is_conj");
    torch.is_neg = PyUnicode_InternFromString("is_neg");
    if (!torch.requires_grad || !torch.is_conj || !torch.is_neg) {
        return false;
    }
    if (PyCapsule_IsValid(capsule, "dlpack_exchange_api")) {
        const DlExchangeApi *api = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
        torch.api = api->major == 1 && api->view ? api : NULL;
    }
    return true;
}

static bool is_shortcut_kind(const Operand *operand) {
    return torch.api && operand->kind == torch.kind;
}

static bool is_plain_tensor(PyObject *value) {
    return torch.api && (PyObject *)Py_TYPE(value) == torch.type;
}

/* Takes a new reference, or NULL. */
static bool is_false(PyObject *answer) {
    Py_XDECREF(answer);
    return answer == Py_False;
}

static bool view_plain_tensor(Operand *operand, PyObject *value) {
    DlTensor tensor;
    return torch.api->view(value, &tensor) == 0 && view_tensor(operand, &tensor);
}

bool import_by_shortcut(Operand *operand, PyObject *value) {
    if (!is_plain_tensor(value)) {
        return false;
    }
    operand->kind = Py_NewRef(torch.kind);
    if (is_false(PyObject_GetAttr(value, torch.requires_grad)) &&
        is_false(PyObject_CallMethodObjArgs(value, torch.is_neg, NULL)) &&
        is_false(PyObject_CallMethodObjArgs(value, torch.is_conj, NULL)) &&
        view_plain_tensor(operand, value)) {
        operand->owner = Py_NewRef(value);
        return true;
    }
    PyErr_Clear(); /* The long way gives the reason. */
    Py_CLEAR(operand->kind);
    return false;
}

/* ---- Results ---- */

static bool has_layout(const Operand *operand, const lw_layout *layout) {
    const lw_array *view = &operand->view;
    size_t bytes = (size_t)layout->rank * sizeof(int64_t);
    return view->dtype == layout->dtype && view->rank == layout->rank && view->strides &&
           memcmp(view->shape, layout->shape, bytes) == 0 &&
           memcmp(view->strides, layout->strides, bytes) == 0;
}

static PyObject *tuple_of(const int64_t *values, int count, int64_t unit) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(values[i] / unit);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

static PyObject *create_array(const lw_layout *layout, const Operand *model) {
    if (is_plain_tensor(model->owner) && has_layout(model, layout)) {
        return PyObject_CallFunctionObjArgs(torch.empty_like, model->owner, NULL);
    }
    PyObject *shape = tuple_of(layout->shape, layout->rank, 1);
    int64_t size = (int64_t)lw_dtype_size(layout->dtype);
    PyObject *strides = shape ? tuple_of(layout->strides, layout->rank, size) : NULL;
    return PyObject_CallMethod(model->kind, "empty", "NNsi", shape, strides,
                               lw_dtype_name(layout->dtype), model->gpu);
}

static bool view_result(Operand *operand) {
    if (is_plain_tensor(operand->result)) {
        operand->owner = Py_NewRef(operand->result);
        return view_plain_tensor(operand, operand->owner);
    }
    operand->owner =
        PyObject_CallMethod(operand->kind, "export", "OO", operand->result, operand->name);
    return operand->owner && view_dlpack(operand, operand->owner);
}

bool allocate_like(Operand *operand, const lw_layout *layout, const Operand *model) {
    operand->kind = Py_NewRef(model->kind);
    operand->result = create_array(layout, model);
    return operand->result && view_result(operand);
}

PyObject *finish_in_kind(const Operand *operand, PyObject *const *inputs, size_t input_count) {
    if (is_shortcut_kind(operand)) {
        return Py_NewRef(operand->result);
    }
    PyObject *tuple = PyTuple_New((Py_ssize_t)input_count);
    for (size_t i = 0; tuple && i < input_count; i++) {
        PyTuple_SetItem(tuple, (Py_ssize_t)i, Py_NewRef(inputs[i]));
    }
    return PyObject_CallMethod(operand->kind, "finish", "ON", operand->result, tuple);
}

bool find_stream(const Operand *operand, void **stream) {
    if (is_shortcut_kind(operand)) {
        return torch.api->current_stream(DL_CUDA, operand->gpu, stream) == 0;
    }
    PyObject *handle = PyObject_CallMethod(operand->kind, "stream", "i", operand->gpu);
    *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    return !PyErr_Occurred();
}
