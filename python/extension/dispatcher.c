/* The base class of a fused function, which finds the trace that fits a call and runs it. In Python
 * that would take several times as long as a small kernel does. lanewise._tracing makes the traces.
 */
#include "extension.h"

/* The fields of a Trace, a Step and a Watch. */
enum { TRACE_RUN, TRACE_WATCHES, TRACE_LATER_VALUES, TRACE_STEPS, TRACE_INPUT_SLOTS };
enum { STEP_FUNCTION, STEP_OPERANDS, STEP_RESULT, STEP_IS_GUARD };
enum { WATCH_OWNER, WATCH_NAME, WATCH_VALUE };

/* A call with no more values than this allocates nothing for them. */
enum { STACK_VALUES = 64 };

static PyObject *out_name, *traces_name, *has_own_out_name;

/* A call's arguments, and then the slots of the trace that is being tried. */
typedef struct Values {
    PyObject **items;
    Py_ssize_t room;
    PyObject *stack[STACK_VALUES];
} Values;

typedef struct FusedCall {
    Values values;      /* it borrows the arguments: the positional ones, then the named ones */
    Py_ssize_t count;   /* of all the arguments */
    Py_ssize_t named;   /* how many of them have names */
    PyObject *keywords; /* a dict without Lanewise's `out`, or NULL */
    PyObject *options;  /* {"out": out}, or NULL */
} FusedCall;

static bool make_room(Values *values, Py_ssize_t count) {
    if (count <= values->room) {
        return true;
    }
    PyObject **items = (PyObject **)PyMem_Calloc((size_t)count, sizeof(PyObject *));
    if (!check_memory((void *)items)) {
        return false;
    }
    for (Py_ssize_t i = 0; i < values->room; i++) {
        items[i] = values->items[i];
    }
    if (values->items != values->stack) {
        PyMem_Free((void *)values->items);
    }
    values->items = items;
    values->room = count;
    return true;
}

static PyObject *value_at(PyObject *const *values, PyObject *slots, Py_ssize_t index) {
    return values[PyLong_AsSsize_t(PyTuple_GetItem(slots, index))];
}

/* The tuple of the values in these slots. */
static PyObject *pick(PyObject *const *values, PyObject *slots) {
    Py_ssize_t count = Py_SIZE(slots);
    PyObject *picked = PyTuple_New(count);
    for (Py_ssize_t i = 0; picked && i < count; i++) {
        PyTuple_SetItem(picked, i, Py_NewRef(value_at(values, slots, i)));
    }
    return picked;
}

/* This and take_step give false both for a change and for an exception. */
static bool watches_hold(PyObject *watches) {
    bool holds = true;
    for (Py_ssize_t i = Py_SIZE(watches) - 1; holds && i >= 0; i--) {
        PyObject *watch = PyTuple_GetItem(watches, i);
        PyObject *owner = PyTuple_GetItem(watch, WATCH_OWNER);
        PyObject *name = PyTuple_GetItem(watch, WATCH_NAME);
        PyObject *value =
            PyDict_CheckExact(owner) ? look_up(owner, name) : PyObject_GetAttr(owner, name);
        holds = Py_SIZE(watch) > WATCH_VALUE ? value == PyTuple_GetItem(watch, WATCH_VALUE)
                                             : !value && !PyErr_Occurred();
        Py_XDECREF(value);
    }
    return holds;
}

static PyObject *call_with(PyObject *function, PyObject *const *values, PyObject *slots) {
    Py_ssize_t count = Py_SIZE(slots);
    if (count == 1 || count == 2) { /* Most steps need no tuple. */
        return PyObject_CallFunctionObjArgs(function, value_at(values, slots, 0),
                                            count == 2 ? value_at(values, slots, 1) : NULL, NULL);
    }
    PyObject *operands = pick(values, slots);
    PyObject *result = operands ? PyObject_CallObject(function, operands) : NULL;
    Py_XDECREF(operands);
    return result;
}

static bool take_step(PyObject *step, PyObject **values) {
    PyObject *value = call_with(PyTuple_GetItem(step, STEP_FUNCTION), values,
                                PyTuple_GetItem(step, STEP_OPERANDS));
    if (!value) {
        return false;
    }
    PyObject **slot = &values[PyLong_AsSsize_t(PyTuple_GetItem(step, STEP_RESULT))];
    PyObject *expected = *slot;
    *slot = value;
    bool holds = PyTuple_GetItem(step, STEP_IS_GUARD) != Py_True || is_same(value, expected);
    Py_DECREF(expected);
    return holds;
}

/* The kernel's inputs, or NULL if the function might do something else with these arguments. */
static PyObject *inputs_for(PyObject *trace, FusedCall *call) {
    PyObject *later = PyTuple_GetItem(trace, TRACE_LATER_VALUES);
    Py_ssize_t end = call->count + Py_SIZE(later);
    if (!watches_hold(PyTuple_GetItem(trace, TRACE_WATCHES)) || !make_room(&call->values, end)) {
        return NULL;
    }
    PyObject **values = call->values.items;
    for (Py_ssize_t i = call->count; i < end; i++) {
        values[i] = Py_NewRef(PyTuple_GetItem(later, i - call->count));
    }
    PyObject *steps = PyTuple_GetItem(trace, TRACE_STEPS);
    bool holds = true;
    for (Py_ssize_t i = 0; holds && i < Py_SIZE(steps); i++) {
        holds = take_step(PyTuple_GetItem(steps, i), values);
    }
    PyObject *inputs = holds ? pick(values, PyTuple_GetItem(trace, TRACE_INPUT_SLOTS)) : NULL;
    for (Py_ssize_t i = call->count; i < end; i++) {
        Py_DECREF(values[i]);
    }
    return inputs;
}

/* Moves `out` to the options, unless it is a parameter of the function. */
static bool take_out(PyObject *self, PyObject *keywords, FusedCall *call) {
    PyObject *out = keywords ? PyDict_GetItemWithError(keywords, out_name) : NULL;
    PyObject *has_own_out = out ? PyObject_GetAttr(self, has_own_out_name) : NULL;
    Py_XDECREF(has_own_out);
    if (has_own_out != Py_False) {
        call->keywords = Py_XNewRef(keywords);
        return !keywords || !PyErr_Occurred();
    }
    call->keywords = PyDict_Copy(keywords);
    call->options = call->keywords ? PyDict_New() : NULL;
    return call->options && PyDict_SetItem(call->options, out_name, out) == 0 &&
           PyDict_DelItem(call->keywords, out_name) == 0;
}

static bool gather(PyObject *positional, FusedCall *call) {
    Py_ssize_t first = Py_SIZE(positional);
    call->named = call->keywords ? PyDict_Size(call->keywords) : 0;
    call->count = first + call->named;
    if (!make_room(&call->values, call->count)) {
        return false;
    }
    for (Py_ssize_t i = 0, position = 0; i < call->count; i++) {
        if (i < first) {
            call->values.items[i] = PyTuple_GetItem(positional, i);
        } else {
            PyDict_Next(call->keywords, &position, NULL, &call->values.items[i]);
        }
    }
    return true;
}

/* A key is the arguments' types, and then the names of the named ones. */
static bool has_key(const FusedCall *call, PyObject *key) {
    bool same = Py_SIZE(key) == call->count + call->named;
    for (Py_ssize_t i = 0; same && i < call->count; i++) {
        same = PyTuple_GetItem(key, i) == (PyObject *)Py_TYPE(call->values.items[i]);
    }
    PyObject *name = NULL;
    for (Py_ssize_t i = call->count, position = 0; same && i < Py_SIZE(key); i++) {
        PyDict_Next(call->keywords, &position, &name, NULL);
        same = is_same(name, PyTuple_GetItem(key, i));
    }
    return same;
}

/* There are few keys, so comparing each is quicker than making one and hashing it. The dict is
 * replaced and never changed, so it needs no lock. */
static PyObject *find_traces(PyObject *self, const FusedCall *call) {
    PyObject *by_key = PyObject_GetAttr(self, traces_name);
    PyObject *key = NULL;
    PyObject *traces = NULL;
    PyObject *found = NULL;
    for (Py_ssize_t i = 0; by_key && !found && PyDict_Next(by_key, &i, &key, &traces);) {
        found = has_key(call, key) ? Py_NewRef(traces) : NULL;
    }
    Py_XDECREF(by_key);
    return found;
}

static PyObject *trace_and_run(PyObject *self, const FusedCall *call) {
    PyObject *arguments = PyList_New(call->count);
    for (Py_ssize_t i = 0; arguments && i < call->count; i++) {
        PyList_SetItem(arguments, i, Py_NewRef(call->values.items[i]));
    }
    PyObject *names = call->keywords ? PyDict_Keys(call->keywords) : PyList_New(0);
    return PyObject_CallMethod(self, "_trace_and_run", "NNO", arguments, names,
                               call->options ? PyDict_GetItem(call->options, out_name) : Py_None);
}

/* `traces` is a tuple, or NULL. */
static PyObject *run_first_fit(PyObject *self, PyObject *traces, FusedCall *call) {
    for (Py_ssize_t i = 0; traces && i < Py_SIZE(traces); i++) {
        PyObject *trace = PyTuple_GetItem(traces, i);
        PyObject *inputs = inputs_for(trace, call);
        if (inputs) {
            PyObject *result =
                PyObject_Call(PyTuple_GetItem(trace, TRACE_RUN), inputs, call->options);
            Py_DECREF(inputs);
            return result;
        }
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
            return NULL;
        }
        PyErr_Clear(); /* The function may catch it. If not, tracing raises it again. */
    }
    return PyErr_Occurred() ? NULL : trace_and_run(self, call);
}

static PyObject *dispatcher_call(PyObject *self, PyObject *positional, PyObject *keywords) {
    FusedCall call = {.values.room = STACK_VALUES};
    call.values.items = call.values.stack;
    PyObject *result = NULL;
    if (take_out(self, keywords, &call) && gather(positional, &call)) {
        PyObject *traces = find_traces(self, &call);
        result = run_first_fit(self, traces, &call);
        Py_XDECREF(traces);
    }
    if (call.values.items != call.values.stack) {
        PyMem_Free((void *)call.values.items);
    }
    Py_XDECREF(call.keywords);
    Py_XDECREF(call.options);
    return result;
}

/* torch.compile would trace a property that is written in Python. This one it reads and guards. */
static PyObject *dispatcher_state(PyObject *self, void *Py_UNUSED(closure)) {
    return PyObject_CallMethod(self, "_find_state", NULL);
}

PyObject *create_dispatcher_type(void) {
    static PyGetSetDef properties[] = {{.name = "_state", .get = dispatcher_state}, {0}};
    static PyType_Slot slots[] = {{Py_tp_call, dispatcher_call}, {Py_tp_getset, properties}, {0}};
    static PyType_Spec spec = {
        .name = "lanewise._core.Dispatcher",
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE,
        .slots = slots,
    };
    out_name = PyUnicode_InternFromString("out");
    traces_name = PyUnicode_InternFromString("_traces");
    has_own_out_name = PyUnicode_InternFromString("_has_own_out");
    return out_name && traces_name && has_own_out_name ? PyType_FromSpec(&spec) : NULL;
}
