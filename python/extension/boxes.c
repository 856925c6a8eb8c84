/* lw_find_boxes and lw_run_boxes, for arrays that are held in chunks.
 *
 * An input is a scalar, or else a tuple of a dtype's name and a shape. A box is a tuple of its
 * array's index, its start and its shape. Every sequence is a tuple: a list could lose an item that
 * is being read, to another thread or to an operand's own __array__. */
#include "call.h"
#include "operand.h"

typedef struct Arrays {
    size_t count;
    Operand *operands;
    lw_array *views;
} Arrays;

static bool read_lengths(PyObject *tuple, int64_t *lengths) {
    Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank > LW_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "an array has rank %zd, and the limit is %d", rank,
                     LW_MAX_RANK);
    }
    for (Py_ssize_t axis = 0; axis < rank && !PyErr_Occurred(); axis++) {
        lengths[axis] = PyLong_AsLongLong(PyTuple_GetItem(tuple, axis));
    }
    return !PyErr_Occurred();
}

static bool import_whole(Operand *operand, PyObject *value) {
    if (!PyTuple_Check(value)) {
        return import_input(operand, value);
    }
    const char *dtype = NULL;
    PyObject *shape = NULL;
    if (!PyArg_ParseTuple(value, "sO", &dtype, &shape) || !read_lengths(shape, operand->shape)) {
        return false;
    }
    operand->view = (lw_array){.dtype = lw_dtype_from_name(dtype),
                               .rank = (int32_t)PyTuple_Size(shape),
                               .shape = operand->shape};
    return true;
}

/* Release them whether or not this succeeds. */
static bool import_all(Arrays *arrays, PyObject *values, PyObject *name,
                       bool (*import)(Operand *operand, PyObject *value)) {
    size_t count = (size_t)PyTuple_Size(values);
    arrays->operands = PyMem_New(Operand, count);
    arrays->views = PyMem_New(lw_array, count);
    bool ok = check_memory(arrays->operands) && check_memory(arrays->views);
    for (; ok && arrays->count < count; arrays->count++) {
        Operand *operand = &arrays->operands[arrays->count];
        init_operand(operand, name);
        ok = import(operand, PyTuple_GetItem(values, (Py_ssize_t)arrays->count));
        arrays->views[arrays->count] = operand->view;
    }
    return ok;
}

static void release_all(Arrays *arrays) {
    for (size_t i = 0; i < arrays->count; i++) {
        release_operand(&arrays->operands[i]);
    }
    PyMem_Free(arrays->operands);
    PyMem_Free(arrays->views);
}

typedef struct Query {
    const Kernel *kernel;
    Arrays inputs, outputs, parts;
    lw_box *wanted;
    size_t wanted_count;
} Query;

static bool read_wanted(Query *query, PyObject *boxes) {
    query->wanted_count = (size_t)PyTuple_Size(boxes);
    query->wanted = PyMem_Calloc(query->wanted_count, sizeof(lw_box));
    bool ok = check_memory(query->wanted);
    for (size_t i = 0; ok && i < query->wanted_count; i++) {
        lw_box *box = &query->wanted[i];
        Py_ssize_t index = 0;
        PyObject *start = NULL;
        PyObject *shape = NULL;
        ok = PyArg_ParseTuple(PyTuple_GetItem(boxes, (Py_ssize_t)i), "nOO", &index, &start,
                              &shape) &&
             read_lengths(start, box->start) && read_lengths(shape, box->shape);
        box->index = (size_t)index;
    }
    return ok;
}

/* Only run_boxes has the last two arguments. */
static PyObject *answer(PyObject *arguments, PyObject *(*respond)(const Query *query)) {
    PyObject *kernel = NULL;
    PyObject *inputs = NULL;
    PyObject *wanted = NULL;
    PyObject *outputs = NULL;
    PyObject *parts = NULL;
    if (!PyArg_ParseTuple(arguments, "OO!O!|O!O!", &kernel, &PyTuple_Type, &inputs, &PyTuple_Type,
                          &wanted, &PyTuple_Type, &outputs, &PyTuple_Type, &parts)) {
        return NULL;
    }
    if (!kernel_of(kernel)) {
        return PyErr_Format(PyExc_TypeError, "a kernel is needed, not %R", kernel);
    }
    Query query = {.kernel = (Kernel *)kernel};
    PyObject *name = PyUnicode_FromString("chunk");
    bool ok = name && import_all(&query.inputs, inputs, name, import_whole) &&
              read_wanted(&query, wanted) &&
              (!outputs || import_all(&query.outputs, outputs, name, import_output)) &&
              (!parts || import_all(&query.parts, parts, name, import_input));
    PyObject *result = ok ? respond(&query) : NULL;
    release_all(&query.inputs);
    release_all(&query.outputs);
    release_all(&query.parts);
    PyMem_Free(query.wanted);
    Py_XDECREF(name);
    return result;
}

static PyObject *list_boxes(const Query *query) {
    lw_box *boxes = NULL;
    size_t count = query->inputs.count + 1;
    bool ok = true;
    for (size_t capacity = 0; ok && capacity < count;) {
        PyMem_Free(boxes);
        capacity = 2 * count;
        boxes = PyMem_New(lw_box, capacity);
        ok = check_memory(boxes) &&
             check_status(lw_find_boxes(query->kernel->handle, query->inputs.views,
                                        query->inputs.count, query->wanted, query->wanted_count,
                                        boxes, capacity, &count));
    }
    PyObject *list = ok ? PyList_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; list && i < count; i++) {
        int rank = query->inputs.views[boxes[i].index].rank;
        PyObject *box = Py_BuildValue("nNN", (Py_ssize_t)boxes[i].index,
                                      tuple_of_integers(boxes[i].start, rank, 1),
                                      tuple_of_integers(boxes[i].shape, rank, 1));
        if (!box || PyList_SetItem(list, (Py_ssize_t)i, box) < 0) {
            Py_CLEAR(list);
        }
    }
    PyMem_Free(boxes);
    return list;
}

static PyObject *compute_boxes(const Query *query) {
    if (query->outputs.count != query->wanted_count) {
        return PyErr_Format(PyExc_ValueError, "each wanted box needs an array");
    }
    PyThreadState *thread = PyEval_SaveThread();
    lw_status status = lw_run_boxes(query->kernel->handle, query->inputs.views, query->inputs.count,
                                    query->wanted, query->outputs.views, query->wanted_count,
                                    query->parts.views, query->parts.count);
    PyEval_RestoreThread(thread);
    return check_status(status) ? Py_NewRef(Py_None) : NULL;
}

PyObject *find_boxes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return answer(arguments, list_boxes);
}

PyObject *run_boxes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return answer(arguments, compute_boxes);
}
