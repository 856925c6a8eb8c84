/* What every file of the extension includes first. */
#ifndef LW_PYTHON_EXTENSION_H
#define LW_PYTHON_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <lanewise/lanewise.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

/* There may be no GIL. So whatever is set after the module or an object is made is atomic. Items
 * are borrowed only from tuples, and from dicts that no other thread can change, such as a call's
 * keywords. Any other list or dict is copied first or, like a graph, used in a critical section. */
#ifndef Py_BEGIN_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

/* Stores a new reference in a slot, unless another thread has filled it. Gives what the slot holds,
 * which is borrowed, or NULL if the value is. */
static inline PyObject *keep_first(_Atomic(PyObject *) *slot, PyObject *value) {
    PyObject *first = NULL;
    if (!value || atomic_compare_exchange_strong(slot, &first, value)) {
        return value;
    }
    Py_DECREF(value);
    return first;
}

/* A new reference, or NULL: with an exception, or because the key is absent. */
static inline PyObject *look_up(PyObject *dict, PyObject *key) {
#ifdef Py_GIL_DISABLED
    PyObject *value = NULL;
    PyDict_GetItemRef(dict, key, &value);
    return value;
#else
    return Py_XNewRef(PyDict_GetItemWithError(dict, key));
#endif
}

/* A function that returns bool has set a Python exception when it returns false. */

/* Raises the exception that stands for a failed status, with the library's message. */
bool check_status(lw_status status);

/* Raises MemoryError for NULL. */
static inline bool check_memory(const void *memory) {
    if (!memory) {
        PyErr_NoMemory();
    }
    return memory != NULL;
}

/* A tuple of integers, such as a shape. Each is divided by `unit`. */
PyObject *tuple_of_integers(const int64_t *values, int count, int64_t unit);

/* Finds a string among `choices`, which ends with NULL. `what` names the option in the error. */
bool parse_choice(PyObject *text, const char *what, const char *const *choices, int *index);

/* Tells the library where the package wgpu is, if it is installed by now. */
bool suggest_wgpu(void);

/* `mode` may be NULL. */
bool parse_options(PyObject *mode, const char *device, lw_options *options);

/* NULL, with no exception, for anything but a Kernel. */
const lw_kernel *kernel_of(PyObject *object);

/* Whether a value equals a snapshot, in type and bits. False may also mean an exception. */
bool is_same(PyObject *value, PyObject *snapshot);

/* Functions of the module. _core.pyi has their arguments. */
PyObject *read_arrow(PyObject *module, PyObject *exported);
PyObject *find_boxes(PyObject *module, PyObject *arguments);
PyObject *run_boxes(PyObject *module, PyObject *arguments);

/* Each gives a type, or NULL. */
PyObject *create_graph_type(void);
PyObject *create_node_type(void);
PyObject *create_kernel_type(void);
PyObject *create_dispatcher_type(void);

#endif
