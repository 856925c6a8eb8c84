#include "emit.h"

static const char *const targets[] = {[LW_TARGET_IR] = "ir",
                                      [LW_TARGET_PTX] = "ptx",
                                      [LW_TARGET_WGSL] = "wgsl",
                                      [LW_TARGET_HLSL] = "hlsl",
                                      [LW_TARGET_OPENCL] = "opencl",
                                      [LW_TARGET_C] = "c",
                                      [LW_TARGET_SCHEDULE] = "schedule",
                                      [LW_TARGET_GLSL] = "glsl",
                                      [LW_TARGET_METAL] = "metal",
                                      [LW_TARGET_CUDA] = "cuda",
                                      NULL};
static const char *const forms[] = {
    [LW_FORM_KERNEL] = "kernel", [LW_FORM_FUNCTIONS] = "functions", NULL};
static const char *const accesses[] = {
    [LW_ACCESS_DEFAULT] = "default",   [LW_ACCESS_STRIDED] = "strided",
    [LW_ACCESS_UNIFORM] = "uniform",   [LW_ACCESS_BUFFER] = "buffer",
    [LW_ACCESS_CONSTANT] = "constant", NULL};
static const char *const argument_kinds[] = {
    [LW_ARGUMENT_BUFFER] = "buffer",     [LW_ARGUMENT_VALUE] = "value",
    [LW_ARGUMENT_COUNT] = "count",       [LW_ARGUMENT_EXTENT] = "extent",
    [LW_ARGUMENT_OFFSET] = "offset",     [LW_ARGUMENT_STRIDE] = "stride",
    [LW_ARGUMENT_GROUPS_X] = "groups_x", [LW_ARGUMENT_ROW_LENGTH] = "row_length"};

static char *option_names[] = {"form",   "typed_buffers", "access", "width",     "prefix", "entry",
                               "picker", "group_size",    "rank",   "half_type", NULL};

static bool parse_width(PyObject *item, uint32_t *widths) {
    long width = PyLong_AsLong(item);
    if (width >= 1 && width <= 16) {
        *widths |= 1u << width;
        return true;
    }
    if (!PyErr_Occurred()) {
        PyErr_Format(PyExc_ValueError, "a width is from 1 to 16, not %R", item);
    }
    return false;
}

static bool parse_widths(PyObject *value, uint32_t *widths) {
    if (PyIndex_Check(value)) {
        return parse_width(value, widths);
    }
    PyObject *items = PySequence_Tuple(value);
    bool ok = items != NULL;
    for (Py_ssize_t i = 0; ok && i < PyTuple_Size(items); i++) {
        ok = parse_width(PyTuple_GetItem(items, i), widths);
    }
    Py_XDECREF(items);
    return ok;
}

static bool parse_access(const Kernel *kernel, PyObject *choices, EmitOptions *parsed) {
    Py_ssize_t position = 0;
    PyObject *name = NULL;
    PyObject *value = NULL;
    while (PyDict_Next(choices, &position, &name, &value)) {
        Py_ssize_t input = PySequence_Index(kernel->input_names, name);
        if (input < 0) {
            PyErr_Format(PyExc_ValueError, "access: the program has no input %R; its inputs are %R",
                         name, kernel->input_names);
            return false;
        }
        if (!PyUnicode_Check(value)) {
            PyErr_Format(PyExc_TypeError, "the access of %R must be a string, not %R", name, value);
            return false;
        }
        int access = 0;
        if (!parse_choice(value, "access", accesses, &access)) {
            return false;
        }
        parsed->access[input] = (lw_access)access;
    }
    parsed->options.access = parsed->access;
    return true;
}

/* The caller's dict may change meanwhile. */
static bool parse_access_in_copy(const Kernel *kernel, PyObject *choices, EmitOptions *parsed) {
    PyObject *copy = PyDict_Copy(choices);
    bool ok = copy && parse_access(kernel, copy, parsed);
    Py_XDECREF(copy);
    return ok;
}

static bool parse_keywords(const Kernel *kernel, PyObject *keywords, EmitOptions *parsed) {
    lw_emit_options *options = &parsed->options;
    PyObject *form = NULL;
    PyObject *access = NULL;
    PyObject *width = NULL;
    int group_size = 0;
    int form_index = 0;
    int are_buffers_typed = 0;
    int has_half_type = 0;
    PyObject *nothing = PyTuple_New(0);
    bool ok = nothing &&
              PyArg_ParseTupleAndKeywords(nothing, keywords, "|$UpO!Ozzziip:emit", option_names,
                                          &form, &are_buffers_typed, &PyDict_Type, &access, &width,
                                          &options->prefix, &options->entry, &options->picker,
                                          &group_size, &options->rank, &has_half_type) &&
              (!form || parse_choice(form, "form", forms, &form_index)) &&
              (!access || parse_access_in_copy(kernel, access, parsed)) &&
              (!width || parse_widths(width, &options->widths));
    Py_XDECREF(nothing);
    options->form = (lw_form)form_index;
    options->typed_buffers = (uint32_t)are_buffers_typed;
    options->half_type = (uint32_t)has_half_type;
    options->group_size = (uint32_t)group_size;
    return ok;
}

static bool move_options(PyObject *from, PyObject *to) {
    for (char **name = option_names; *name; name++) {
        PyObject *value = PyDict_GetItemString(from, *name);
        if (value &&
            (PyDict_SetItemString(to, *name, value) < 0 || PyDict_DelItemString(from, *name) < 0)) {
            return false;
        }
    }
    return true;
}

PyObject *parse_emit_options(const Kernel *kernel, PyObject *target, PyObject *keywords,
                             EmitOptions *parsed) {
    int index = 0;
    if (!parse_choice(target, "target", targets, &index)) {
        return NULL;
    }
    *parsed =
        (EmitOptions){.options = {.size = sizeof parsed->options, .target = (lw_target)index}};
    PyObject *inputs = keywords ? PyDict_Copy(keywords) : PyDict_New();
    PyObject *options = inputs ? PyDict_New() : NULL;
    if (!options || !move_options(inputs, options) || !parse_keywords(kernel, options, parsed)) {
        Py_CLEAR(inputs);
    }
    Py_XDECREF(options);
    return inputs;
}

PyObject *emit_text(const Kernel *kernel, const lw_array *inputs, const lw_emit_options *options) {
    char *text = NULL;
    bool ok = check_status(lw_emit(kernel->handle, inputs, kernel->input_count, options, &text));
    PyObject *result = ok ? PyUnicode_FromString(text) : NULL;
    lw_text_free(text);
    return result;
}

static PyObject *list_arguments(const lw_interface *call) {
    PyObject *list = PyList_New((Py_ssize_t)call->argument_count);
    for (size_t i = 0; list && i < call->argument_count; i++) {
        const lw_argument *argument = &call->arguments[i];
        PyObject *item =
            Py_BuildValue("{sssssssisisIsO}", "kind", argument_kinds[argument->kind], "name",
                          argument->name, "dtype", lw_dtype_name(argument->dtype), "operand",
                          argument->operand, "axis", argument->axis, "position", argument->position,
                          "is_per_row", argument->is_per_row ? Py_True : Py_False);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

PyObject *emit_interface(const Kernel *kernel, const lw_array *inputs,
                         const lw_emit_options *options) {
    lw_interface *call = NULL;
    if (!check_status(
            lw_emit_interface(kernel->handle, inputs, kernel->input_count, options, &call))) {
        return NULL;
    }
    PyObject *result = Py_BuildValue(
        "{sssNsIsIsIsIsKsK}", "entry", call->entry, "arguments", list_arguments(call), "group_size",
        call->group_size, "group_elements", call->group_elements, "uniform_bytes",
        call->uniform_bytes, "array_multiple", call->array_multiple, "count",
        (unsigned long long)call->count, "row_length", (unsigned long long)call->row_length);
    lw_interface_free(call);
    return result;
}

PyObject *describe_outputs(const Kernel *kernel, const lw_array *inputs,
                           const lw_emit_options *Py_UNUSED(options)) {
    size_t count = kernel->output_count;
    lw_layout *layouts = PyMem_New(lw_layout, count);
    bool ok = check_memory(layouts) &&
              check_status(lw_infer(kernel->handle, inputs, kernel->input_count, layouts, count));
    PyObject *list = ok ? PyList_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = Py_BuildValue("sN", lw_dtype_name(layouts[i].dtype),
                                       tuple_of_integers(layouts[i].shape, layouts[i].rank, 1));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) {
            Py_CLEAR(list);
        }
    }
    PyMem_Free(layouts);
    return list;
}
