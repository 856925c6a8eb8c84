/* The module lanewise._core: its functions, and errors as Python exceptions. */
#include "extension.h"

#include "openmp.h"
#include "operand.h"

static PyObject *exception_for(lw_status status) {
    switch (status) {
    case LW_ERROR_TYPE:
        return PyExc_TypeError;
    case LW_ERROR_MEMORY:
        return PyExc_MemoryError;
    case LW_ERROR_DEVICE:
        return PyExc_RuntimeError;
    default:
        return PyExc_ValueError;
    }
}

bool check_status(lw_status status) {
    if (status != LW_OK) {
        PyErr_Format(exception_for(status), "%s", lw_error_message());
    }
    return status == LW_OK;
}

PyObject *tuple_of_integers(const int64_t *values, int count, int64_t unit) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(values[i] / unit);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

bool parse_choice(PyObject *text, const char *what, const char *const *choices, int *index) {
    for (int i = 0; choices[i]; i++) {
        if (PyUnicode_CompareWithASCIIString(text, choices[i]) == 0) {
            *index = i;
            return true;
        }
    }
    char list[128] = "";
    for (int i = 0; choices[i]; i++) {
        size_t used = strlen(list);
        const char *separator = i == 0 ? "" : choices[i + 1] ? ", " : " or ";
        PyOS_snprintf(list + used, sizeof list - used, "%s'%s'", separator, choices[i]);
    }
    PyErr_Format(PyExc_ValueError, "%s must be %s, not %R", what, list, text);
    return false;
}

static PyObject *set_threads(PyObject *Py_UNUSED(module), PyObject *argument) {
    Py_ssize_t count = PyNumber_AsSsize_t(argument, PyExc_ValueError);
    if (count == -1 && PyErr_Occurred()) {
        return NULL;
    }
    if (count < INT_MIN || count > INT_MAX) {
        return PyErr_Format(PyExc_ValueError, "cannot use %zd threads", count);
    }
    int previous = lw_threads();
    PyThreadState *thread = PyEval_SaveThread();
    lw_status status = lw_set_threads((int)count);
    PyEval_RestoreThread(thread);
    return check_status(status) ? PyLong_FromLong(previous) : NULL;
}

/* {dtype name: (strict bound, fast bound)} on the CPU. */
static PyObject *describe_bounds(const lw_function *function) {
    PyObject *bounds = PyDict_New();
    for (lw_dtype dtype = LW_BOOL; bounds && lw_dtype_name(dtype); dtype++) {
        if (!(function->dtypes >> dtype & 1)) {
            continue;
        }
        PyObject *pair = Py_BuildValue("ss", lw_function_bound(function, dtype, LW_STRICT, LW_CPU),
                                       lw_function_bound(function, dtype, LW_FAST, LW_CPU));
        if (!pair || PyDict_SetItemString(bounds, lw_dtype_name(dtype), pair) < 0) {
            Py_CLEAR(bounds);
        }
        Py_XDECREF(pair);
    }
    return bounds;
}

static PyObject *list_functions(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && lw_function_at(i); i++) {
        const lw_function *function = lw_function_at(i);
        PyObject *row =
            Py_BuildValue("sssssNNIz", function->name, function->parameters, function->aliases,
                          function->group, function->description, describe_bounds(function),
                          PyBool_FromLong(function->reduces), (unsigned)function->result_count,
                          lw_derivative_bound(function, LW_FLOAT32, LW_STRICT, LW_CPU));
        if (!row || PyList_Append(list, row) < 0) {
            Py_CLEAR(list);
        }
        Py_XDECREF(row);
    }
    return list;
}

bool suggest_wgpu(void) {
    static _Atomic(PyObject *) found; /* kept for good, since the library does not copy it */
    if (atomic_load(&found)) {        /* The thread that found it may not have said so yet. */
        lw_suggest_webgpu_library(PyBytes_AsString(atomic_load(&found)));
        return true;
    }
    PyObject *module = PyImport_ImportModule("lanewise._wgpu");
    PyObject *path = module ? PyObject_CallMethod(module, "find_library", NULL) : NULL;
    Py_XDECREF(module);
    if (!path || path == Py_None) {
        Py_XDECREF(path);
        return path != NULL;
    }
    lw_suggest_webgpu_library(PyBytes_AsString(keep_first(&found, path)));
    return true;
}

/* Leaves out those that cannot be used. */
static bool add_devices(PyObject *devices, lw_device device) {
    int count = 0;
    lw_device_count(device, &count);
    bool ok = true;
    for (int index = 0; ok && index < count; index++) {
        char text[256];
        if (lw_describe_device(device, index, text, sizeof text) == LW_OK) {
            char name[32];
            PyOS_snprintf(name, sizeof name, "%s:%d", lw_device_name(device), index);
            PyObject *description = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
            ok = description &&
                 PyDict_SetItemString(devices, device == LW_CPU ? "cpu" : name, description) == 0;
            Py_XDECREF(description);
        }
    }
    return ok;
}

static PyObject *list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *devices = suggest_wgpu() ? PyDict_New() : NULL;
    for (lw_device device = LW_CPU; devices && lw_device_name(device); device++) {
        if (!add_devices(devices, device)) {
            Py_CLEAR(devices);
        }
    }
    return devices;
}

static PyObject *list_dtypes(void) {
    PyObject *names = PyFrozenSet_New(NULL);
    for (lw_dtype dtype = LW_BOOL; names && lw_dtype_name(dtype); dtype++) {
        PyObject *name = PyUnicode_FromString(lw_dtype_name(dtype));
        if (!name || PySet_Add(names, name) < 0) {
            Py_CLEAR(names);
        }
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *compare_with_snapshot(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *value = NULL;
    PyObject *snapshot = NULL;
    bool same = PyArg_ParseTuple(arguments, "OO", &value, &snapshot) && is_same(value, snapshot);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(same);
}

static PyObject *count_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLong(lw_threads());
}

/* Assigning to __call__ would also replace the slot that a call goes through, and slow it. */
static PyObject *show_call(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *type = NULL;
    PyObject *function = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyType_Type, &type, &function)) {
        return NULL;
    }
    PyObject *attributes = PyObject_GenericGetDict(type, NULL);
    bool ok = attributes && PyDict_SetItemString(attributes, "__call__", function) == 0;
    Py_XDECREF(attributes);
    PyType_Modified((PyTypeObject *)type);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"show_call", show_call, METH_VARARGS,
     "show_call(type, function, /)\n--\n\n"
     "Give a type a __call__ in Python, for torch.compile to read. Calls still go to C."},
    {"read_arrow", read_arrow, METH_O,
     "read_arrow(exported, /)\n--\n\nThe format and the chunks of an Arrow column."},
    {"threads", count_threads, METH_NOARGS, "threads()\n--\n\nHow many threads a call may use."},
    {"is_same", compare_with_snapshot, METH_VARARGS,
     "is_same(value, snapshot, /)\n--\n\nWhether they are equal in type and bits, as a guard "
     "asks."},
    {"find_boxes", find_boxes, METH_VARARGS, NULL},
    {"run_boxes", run_boxes, METH_VARARGS, NULL},
    {"devices", list_devices, METH_NOARGS,
     "devices()\n--\n\n"
     "Map each device that can be used, such as 'opencl:0', to what its driver calls it."},
    {"set_threads", set_threads, METH_O,
     "set_threads(count, /)\n--\n\n"
     "Set how many threads a call may use, and return the previous number.\n\n"
     "0 restores the default: LANEWISE_THREADS, or else the cores that the process may use."},
    {"list_functions", list_functions, METH_NOARGS,
     "list_functions()\n--\n\nFor each function, the fields of lanewise._functions.Function."},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "lanewise._core",
    .m_size = -1,
    .m_methods = methods,
};

/* Takes a new reference, or NULL. */
static bool add_object(PyObject *module, const char *name, PyObject *object) {
    bool ok = PyModule_AddObjectRef(module, name, object) == 0;
    Py_XDECREF(object);
    return ok;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
    if (!start_operands() || !start_openmp()) {
        return NULL;
    }
    PyObject *module = PyModule_Create(&definition);
    if (!module) {
        return NULL;
    }
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    if (!add_object(module, "Kernel", create_kernel_type()) ||
        !add_object(module, "Graph", create_graph_type()) ||
        !add_object(module, "Node", create_node_type()) ||
        !add_object(module, "Dispatcher", create_dispatcher_type()) ||
        !add_object(module, "dtype_names", list_dtypes()) ||
        !add_object(module, "version", PyUnicode_FromString(lw_version()))) {
        Py_CLEAR(module);
    }
    return module;
}
