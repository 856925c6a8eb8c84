/* The type lanewise.Kernel: making one, and matching a call's arguments to its operands. */
#include "emit.h"
#include "graph.h"

/* lanewise._wrapped, and the errors by which an operand says that the call must go on there. */
static PyObject *wrapped_module, *diverting_errors;

static const char *const modes[] = {
    [LW_STRICT] = "strict", [LW_FAST] = "fast", [LW_NATIVE] = "native", NULL};

bool parse_options(PyObject *mode, const char *device, lw_options *options) {
    int mode_index = LW_STRICT;
    bool ok = !mode || parse_choice(mode, "mode", modes, &mode_index);
    *options = (lw_options){.size = sizeof *options, .mode = mode_index};
    return ok && check_status(lw_choose_device(options, device)) &&
           (options->device != LW_WEBGPU || suggest_wgpu());
}

static bool compile_source(Kernel *kernel, PyObject *source) {
    if (node_of(source)) {
        return check_status(lw_graph_compile(node_of(source), &kernel->options, &kernel->handle));
    }
    Py_ssize_t length = 0;
    kernel->source =
        PyArg_Parse(source, "U:compile", &source) ? PyUnicode_FromObject(source) : NULL;
    const char *text = kernel->source ? PyUnicode_AsUTF8AndSize(kernel->source, &length) : NULL;
    if (!text) {
        return false;
    }
    if (strlen(text) != (size_t)length) {
        PyErr_SetString(PyExc_ValueError, "the program contains a null character");
        return false;
    }
    return check_status(lw_compile(text, &kernel->options, &kernel->handle));
}

static bool name_operands(Kernel *kernel) {
    kernel->input_count = lw_input_count(kernel->handle);
    kernel->output_count = lw_output_count(kernel->handle);
    kernel->input_names = PyTuple_New((Py_ssize_t)kernel->input_count);
    if (!kernel->input_names) {
        return false;
    }
    for (size_t i = 0; i < kernel->input_count; i++) {
        PyObject *name = PyUnicode_InternFromString(lw_input_name(kernel->handle, i));
        if (!name || PyTuple_SetItem(kernel->input_names, (Py_ssize_t)i, name) < 0) {
            return false;
        }
    }
    kernel->out_name = PyUnicode_InternFromString("out");
    return kernel->out_name != NULL;
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"", "mode", "device", NULL};
    PyObject *source = NULL;
    PyObject *mode = NULL;
    const char *device = "cpu";
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|$Us:compile", names, &source, &mode,
                                     &device)) {
        return NULL;
    }
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (!self) {
        return NULL;
    }
    Kernel *kernel = (Kernel *)self;
    if (!parse_options(mode, device, &kernel->options) || !compile_source(kernel, source) ||
        !name_operands(kernel)) {
        Py_CLEAR(self);
    }
    return self;
}

const lw_kernel *kernel_of(PyObject *object) {
    bool is_kernel = PyType_GetSlot(Py_TYPE(object), Py_tp_new) == kernel_new;
    return is_kernel ? ((Kernel *)object)->handle : NULL;
}

static void kernel_dealloc(PyObject *self) {
    Kernel *kernel = (Kernel *)self;
    PyObject *type = (PyObject *)Py_TYPE(self);
    lw_kernel_free(kernel->handle);
    lw_kernel_free(kernel->gpu_handle);
    Py_XDECREF(kernel->source);
    Py_XDECREF(atomic_load(&kernel->printed));
    Py_XDECREF(kernel->input_names);
    Py_XDECREF(kernel->out_name);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* The index of the input with this name, or else the number of inputs. */
static size_t find_input(const Kernel *kernel, PyObject *name) {
    /* Keywords are nearly always interned, so the first pass compares no text. */
    for (size_t i = 0; i < kernel->input_count; i++) {
        if (PyTuple_GetItem(kernel->input_names, (Py_ssize_t)i) == name) {
            return i;
        }
    }
    Py_ssize_t index = PySequence_Index(kernel->input_names, name);
    if (index < 0) {
        PyErr_Clear();
        return kernel->input_count;
    }
    return (size_t)index;
}

static bool bind_keyword(const Kernel *kernel, PyObject *name, PyObject *value, PyObject **inputs) {
    size_t index = find_input(kernel, name);
    if (index == kernel->input_count) {
        PyErr_Format(PyExc_TypeError, "the program has no input %R; its inputs are %R", name,
                     kernel->input_names);
        return false;
    }
    if (inputs[index]) {
        PyErr_Format(PyExc_TypeError, "input %R is given both by position and by name", name);
        return false;
    }
    inputs[index] = value;
    return true;
}

/* Takes inputs from `arguments[first:]`, and leaves the rest NULL. */
static bool bind_positions(const Kernel *kernel, PyObject *arguments, Py_ssize_t first,
                           PyObject **inputs) {
    size_t given = (size_t)(PyTuple_Size(arguments) - first);
    if (given > kernel->input_count) {
        PyErr_Format(PyExc_TypeError, "too many inputs: got %zu, and the program's are %R", given,
                     kernel->input_names);
        return false;
    }
    for (size_t i = 0; i < kernel->input_count; i++) {
        inputs[i] = i < given ? PyTuple_GetItem(arguments, first + (Py_ssize_t)i) : NULL;
    }
    return true;
}

/* Where `out` is not NULL, the keyword "out" goes there and is not an input. */
static bool bind_keywords(const Kernel *kernel, PyObject *keywords, PyObject **inputs,
                          PyObject **out) {
    Py_ssize_t position = 0;
    PyObject *name = NULL;
    PyObject *value = NULL;
    while (keywords && PyDict_Next(keywords, &position, &name, &value)) {
        if (out && PyObject_RichCompareBool(name, kernel->out_name, Py_EQ) == 1) {
            *out = value;
        } else if (!bind_keyword(kernel, name, value, inputs)) {
            return false;
        }
    }
    return true;
}

static bool bind_outputs(const Kernel *kernel, PyObject *out, PyObject **outputs) {
    bool is_tuple = PyTuple_CheckExact(out);
    size_t given = is_tuple ? (size_t)PyTuple_Size(out) : 1;
    if (out != Py_None && given != kernel->output_count) {
        PyErr_Format(PyExc_ValueError,
                     "out must be a tuple with an array for each output: expected %zu, got %zu",
                     kernel->output_count, given);
        return false;
    }
    for (size_t i = 0; i < kernel->output_count; i++) {
        PyObject *output = is_tuple ? PyTuple_GetItem(out, (Py_ssize_t)i) : out;
        outputs[i] = output == Py_None ? NULL : output;
    }
    return true;
}

static PyObject *refuse_missing(const Kernel *kernel, size_t index) {
    return PyErr_Format(PyExc_TypeError, "input '%s' is missing; the program's inputs are %R",
                        lw_input_name(kernel->handle, index), kernel->input_names);
}

/* Follows a run_kernel that has failed, so that other calls pay nothing for it. */
static PyObject *call_if_diverted(Kernel *kernel, PyObject *const *values) {
    if (!PyErr_ExceptionMatches(diverting_errors)) {
        return NULL;
    }
    PyErr_Clear();
    Py_ssize_t count = (Py_ssize_t)(kernel->input_count + kernel->output_count);
    PyObject *operands = PyList_New(count);
    for (Py_ssize_t i = 0; operands && i < count; i++) {
        PyList_SetItem(operands, i, Py_NewRef(values[i] ? values[i] : Py_None));
    }
    return PyObject_CallMethod(wrapped_module, "call_wrapped", "ON", kernel, operands);
}

static PyObject *kernel_call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    Kernel *kernel = (Kernel *)self;
    PyObject *values[LW_MAX_OPERANDS];
    PyObject *out = Py_None;
    if (!bind_positions(kernel, arguments, 0, values) ||
        !bind_keywords(kernel, keywords, values, &out) ||
        !bind_outputs(kernel, out, values + kernel->input_count)) {
        return NULL;
    }
    for (size_t i = 0; i < kernel->input_count; i++) {
        if (!values[i]) {
            return refuse_missing(kernel, i);
        }
    }
    PyObject *result = run_kernel(kernel, values);
    return result ? result : call_if_diverted(kernel, values);
}

static PyObject *emit_with(Emitter *emit, const Kernel *kernel, PyObject *arguments,
                           PyObject *keywords) {
    if (PyTuple_Size(arguments) == 0 || !PyUnicode_Check(PyTuple_GetItem(arguments, 0))) {
        return PyErr_Format(PyExc_TypeError, "the target's name comes first, as a string");
    }
    EmitOptions parsed;
    PyObject *examples[LW_MAX_OPERANDS];
    PyObject *named = parse_emit_options(kernel, PyTuple_GetItem(arguments, 0), keywords, &parsed);
    bool ok = named && bind_positions(kernel, arguments, 1, examples) &&
              bind_keywords(kernel, named, examples, NULL);
    Py_XDECREF(named); /* `keywords` still holds the values */
    if (!ok) {
        return NULL;
    }
    for (size_t i = 0; i < kernel->input_count; i++) {
        if (!examples[i] && lw_input_dtype(kernel->handle, i) == LW_NO_DTYPE) {
            return refuse_missing(kernel, i);
        }
    }
    return emit_kernel(kernel, examples, emit, &parsed.options);
}

static PyObject *kernel_emit(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return emit_with(emit_text, (Kernel *)self, arguments, keywords);
}

static PyObject *kernel_interface(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return emit_with(emit_interface, (Kernel *)self, arguments, keywords);
}

static PyObject *kernel_infer(PyObject *self, PyObject *arguments) {
    const Kernel *kernel = (Kernel *)self;
    PyObject *examples[LW_MAX_OPERANDS];
    if (!bind_positions(kernel, arguments, 0, examples)) {
        return NULL;
    }
    return emit_kernel(kernel, examples, describe_outputs, NULL);
}

static PyObject *kernel_inputs(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(((Kernel *)self)->input_names);
}

static PyObject *kernel_source(PyObject *self, void *Py_UNUSED(closure)) {
    Kernel *kernel = (Kernel *)self;
    PyObject *text = kernel->source ? kernel->source : atomic_load(&kernel->printed);
    return Py_XNewRef(text ? text : keep_first(&kernel->printed, print_kernel(kernel->handle)));
}

static PyObject *kernel_mode(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(modes[((Kernel *)self)->options.mode]);
}

static PyObject *kernel_device(PyObject *self, void *Py_UNUSED(closure)) {
    const lw_options *options = &((Kernel *)self)->options;
    const char *name = lw_device_name(options->device);
    return options->device_index > 0
               ? PyUnicode_FromFormat("%s:%d", name, (int)options->device_index)
               : PyUnicode_FromString(name);
}

static PyObject *kernel_repr(PyObject *self) {
    const Kernel *kernel = (Kernel *)self;
    PyObject *source = kernel_source(self, NULL);
    PyObject *device = source ? kernel_device(self, NULL) : NULL;
    PyObject *text = device ? PyUnicode_FromFormat("lanewise.compile(%R, mode='%s', device=%R)",
                                                   source, modes[kernel->options.mode], device)
                            : NULL;
    Py_XDECREF(source);
    Py_XDECREF(device);
    return text;
}

static PyObject *kernel_reduce(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const Kernel *kernel = (Kernel *)self;
    PyObject *source = kernel_source(self, NULL);
    PyObject *module = source ? PyImport_ImportModule("lanewise._pickling") : NULL;
    PyObject *recipe =
        module ? PyObject_CallMethod(module, "reduce", "sOsN", "kernel", source,
                                     modes[kernel->options.mode], kernel_device(self, NULL))
               : NULL;
    Py_XDECREF(source);
    Py_XDECREF(module);
    return recipe;
}

static PyMethodDef methods[] = {
    {"emit", (PyCFunction)(void (*)(void))kernel_emit, METH_VARARGS | METH_KEYWORDS,
     "emit($self, target, /, *inputs, **options_and_inputs)\n--\n\n"
     "Return the kernel as text.\n\n"
     "The target is a source language ('wgsl', 'hlsl', 'glsl', 'metal', 'opencl', 'cuda' or 'c'),\n"
     "or else 'ptx', 'ir' or 'schedule'. Each input is a dtype, which stands for an array, or a\n"
     "value such as a call would take. The source languages take the options form, access,\n"
     "prefix, width, entry, group_size, rank, typed_buffers, half_type and picker. An input with\n"
     "one of those names goes by position."},
    {"interface", (PyCFunction)(void (*)(void))kernel_interface, METH_VARARGS | METH_KEYWORDS,
     "interface($self, target, /, *inputs, **options_and_inputs)\n--\n\n"
     "Return a dict that says how to bind and dispatch what emit() gives for these arguments."},
    {"_infer", kernel_infer, METH_VARARGS,
     "_infer($self, /, *inputs)\n--\n\nEach output's type and shape. It reads no array's data."},
    {"__reduce__", kernel_reduce, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "inputs", .get = kernel_inputs, .doc = "The inputs' names, in positional order."},
    {.name = "source", .get = kernel_source, .doc = "The program's text."},
    {.name = "mode", .get = kernel_mode, .doc = "'strict', 'fast' or 'native'."},
    {.name = "device",
     .get = kernel_device,
     .doc = "Where it runs on arrays in the host's memory."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Kernel(source, /, *, mode='strict', device='cpu')\n--\n\n"
                "A compiled program.\n\n"
                "Call it with its inputs, by position or by name. `out` is an array to write, or\n"
                "a tuple with one for each output. Several outputs are returned as a tuple."},
    {Py_tp_new, kernel_new},
    {Py_tp_dealloc, kernel_dealloc},
    {Py_tp_call, kernel_call},
    {Py_tp_repr, kernel_repr},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyObject *create_kernel_type(void) {
    static PyType_Spec spec = {
        .name = "lanewise.Kernel",
        .basicsize = sizeof(Kernel),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    wrapped_module = PyImport_ImportModule("lanewise._wrapped");
    diverting_errors =
        wrapped_module ? PyObject_GetAttrString(wrapped_module, "DIVERTING_ERRORS") : NULL;
    return diverting_errors ? PyType_FromSpec(&spec) : NULL;
}
