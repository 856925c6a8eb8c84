/* NumPy arrays and Python numbers are read here, straight from their structs. Every other kind of
 * object first passes through lanewise._arrays, which makes it an array or a DLPack capsule. */
#include "operand.h"

#include "dlpack.h"
#include "kind.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

static PyObject *arrays_module;

/* By lw_dtype. Those from ml_dtypes are loaded on first use, since it is optional. */
static _Atomic(PyObject *) descriptors[LW_FLOAT8_E5M2FNUZ + 1];

/* By NumPy's type number. Two numbers may mean one type, as those of long and long long do. */
static lw_dtype builtin_dtypes[NPY_NTYPES_LEGACY];

static bool needs_ml_dtypes(lw_dtype dtype) {
    return dtype == LW_BFLOAT16 || dtype >= LW_FLOAT8_E4M3FN;
}

static PyArray_Descr *descriptor_of(lw_dtype dtype) {
    PyObject *descriptor = atomic_load(&descriptors[dtype]);
    if (!descriptor) {
        descriptor =
            keep_first(&descriptors[dtype], PyObject_CallMethod(arrays_module, "numpy_dtype", "s",
                                                                lw_dtype_name(dtype)));
    }
    return (PyArray_Descr *)descriptor;
}

bool start_operands(void) {
    if (PyArray_ImportNumPyAPI() < 0) {
        return false;
    }
    arrays_module = PyImport_ImportModule("lanewise._arrays");
    if (!arrays_module) {
        return false;
    }
    for (lw_dtype dtype = LW_BOOL; lw_dtype_name(dtype); dtype++) {
        if (needs_ml_dtypes(dtype)) {
            continue;
        }
        if (!descriptor_of(dtype)) {
            return false;
        }
        for (int number = 0; number < NPY_NTYPES_LEGACY; number++) {
            if (PyArray_EquivTypenums(number, descriptor_of(dtype)->type_num)) {
                builtin_dtypes[number] = dtype;
            }
        }
    }
    return true;
}

static lw_dtype find_in_ml_dtypes(const PyArray_Descr *descriptor) {
    for (lw_dtype dtype = LW_BFLOAT16; lw_dtype_name(dtype); dtype++) {
        if (!descriptor_of(dtype)) {
            PyErr_Clear(); /* Without ml_dtypes, it is some other type. */
            break;
        }
        if (descriptor->type_num == descriptor_of(dtype)->type_num) {
            return dtype;
        }
    }
    return LW_NO_DTYPE;
}

static bool set_dtype(Operand *operand, PyArray_Descr *descriptor) {
    int number = descriptor->type_num;
    if (number >= 0 && number < NPY_NTYPES_LEGACY) {
        operand->view.dtype = builtin_dtypes[number];
    } else {
        operand->view.dtype = find_in_ml_dtypes(descriptor);
    }
    if (operand->view.dtype == LW_NO_DTYPE) {
        PyErr_Format(PyExc_TypeError, "%R has dtype %S, which Lanewise does not support",
                     operand->name, descriptor);
        return false;
    }
    return true;
}

bool set_rank(Operand *operand, int rank) {
    if (rank < 0 || rank > LW_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "%R has rank %d, and the limit is %d", operand->name, rank,
                     LW_MAX_RANK);
        return false;
    }
    operand->view.rank = rank;
    return true;
}

void init_operand(Operand *operand, PyObject *name) {
    operand->view = (lw_array){.shape = operand->shape, .strides = operand->strides};
    operand->name = name;
    operand->owner = NULL;
    operand->kind = NULL;
    operand->result = NULL;
    operand->gpu = -1;
    operand->is_swapped = false;
    operand->is_copy = false;
    operand->needs_gradient = false;
}

void release_operand(Operand *operand) {
    Py_CLEAR(operand->owner);
    Py_CLEAR(operand->kind);
    Py_CLEAR(operand->result);
}

/* Views the owner, a NumPy array, as if its byte order were the machine's. */
static bool view_array(Operand *operand) {
    PyArrayObject *array = (PyArrayObject *)operand->owner;
    if (!set_dtype(operand, PyArray_DESCR(array)) || !set_rank(operand, PyArray_NDIM(array))) {
        return false;
    }
    for (int axis = 0; axis < operand->view.rank; axis++) {
        operand->shape[axis] = PyArray_DIM(array, axis);
        operand->strides[axis] = PyArray_STRIDE(array, axis);
    }
    operand->view.data = PyArray_DATA(array);
    operand->view.flags = PyArray_ISWRITEABLE(array) ? 0 : LW_READ_ONLY;
    operand->is_swapped = PyArray_ISBYTESWAPPED(array);
    return true;
}

static bool view_owner(Operand *operand) {
    return PyArray_Check(operand->owner) ? view_array(operand)
                                         : view_dlpack(operand, operand->owner);
}

static bool read_integer(Operand *operand, PyObject *value) {
    int overflow = 0;
    operand->view.dtype = LW_INT64;
    operand->scalar.integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow == 0) {
        return true;
    }
    operand->view.dtype = LW_UINT64;
    operand->scalar.large_integer = PyLong_AsUnsignedLongLong(value);
    if (!PyErr_Occurred()) {
        return true;
    }
    PyErr_Clear();
    PyObject *digits = PyNumber_ToBase(value, 16);
    Py_XDECREF(operand->owner); /* a weak JAX array's number */
    operand->owner = digits;
    operand->view.dtype = LW_UINT8;
    operand->view.flags |= LW_DIGITS;
    operand->view.data =
        operand->owner ? (void *)PyUnicode_AsUTF8AndSize(operand->owner, NULL) : NULL;
    return operand->view.data != NULL;
}

/* Only the exact types are weak, as in NumPy, whose float64 is a subclass of float. */
static bool is_weak(PyObject *value) {
    return PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value) ||
           PyComplex_CheckExact(value);
}

static bool read_weak(Operand *operand, PyObject *value) {
    operand->view.data = &operand->scalar;
    operand->view.flags = LW_WEAK;
    if (PyFloat_CheckExact(value)) {
        operand->view.dtype = LW_FLOAT64;
        operand->scalar.parts[0] = PyFloat_AsDouble(value);
    } else if (PyBool_Check(value)) {
        operand->view.dtype = LW_BOOL;
        operand->scalar.boolean = value == Py_True;
    } else if (PyComplex_CheckExact(value)) {
        operand->view.dtype = LW_COMPLEX128;
        operand->scalar.parts[0] = PyComplex_RealAsDouble(value);
        operand->scalar.parts[1] = PyComplex_ImagAsDouble(value);
    } else {
        return read_integer(operand, value);
    }
    return true;
}

static bool adapt(Operand *operand, PyObject *value, const char *adapter) {
    PyObject *pair = PyObject_CallMethod(arrays_module, adapter, "OO", value, operand->name);
    if (!pair) {
        return false;
    }
    PyObject *kind = PyTuple_GetItem(pair, 1);
    operand->owner = Py_NewRef(PyTuple_GetItem(pair, 0));
    operand->kind = kind == Py_None ? NULL : Py_NewRef(kind);
    Py_DECREF(pair);
    return !operand->kind || find_shortcut(operand->kind);
}

static bool own_input(Operand *operand, PyObject *value) {
    if (PyArray_IsScalar(value, Generic)) {
        operand->owner = PyArray_FromScalar(value, NULL);
        return operand->owner != NULL;
    }
    operand->is_copy = !PyArray_Check(value);
    return adapt(operand, value, "adapt_input");
}

static bool view_swapped_copy(Operand *operand) {
    PyObject *copy = PyArray_Byteswap((PyArrayObject *)operand->owner, NPY_FALSE);
    if (!copy) {
        return false;
    }
    Py_DECREF(operand->owner);
    operand->owner = copy;
    operand->is_copy = true;
    return view_array(operand);
}

static bool import_other_input(Operand *operand, PyObject *value) {
    if (import_by_shortcut(operand, value, false)) {
        return true;
    }
    if (!own_input(operand, value)) {
        return false;
    }
    return operand->kind && is_weak(operand->owner) ? read_weak(operand, operand->owner)
                                                    : view_owner(operand);
}

bool import_input(Operand *operand, PyObject *value) {
    bool ok;
    if (PyArray_CheckExact(value)) {
        operand->owner = Py_NewRef(value);
        ok = view_array(operand);
    } else {
        ok = is_weak(value) ? read_weak(operand, value) : import_other_input(operand, value);
    }
    return ok && (!operand->is_swapped || view_swapped_copy(operand));
}

bool import_output(Operand *operand, PyObject *value) {
    if (PyArray_CheckExact(value)) {
        operand->owner = Py_NewRef(value);
        return view_array(operand);
    }
    return import_by_shortcut(operand, value, true) ||
           (adapt(operand, value, "adapt_output") && view_owner(operand));
}

void describe_array(Operand *operand, lw_dtype dtype) {
    operand->view = (lw_array){.dtype = dtype, .rank = 1};
}

bool import_example(Operand *operand, PyObject *value) {
    /* NumPy knows some of these names only through ml_dtypes. */
    for (lw_dtype dtype = LW_BOOL; PyUnicode_Check(value) && lw_dtype_name(dtype); dtype++) {
        if (PyUnicode_CompareWithASCIIString(value, lw_dtype_name(dtype)) == 0) {
            describe_array(operand, dtype);
            return true;
        }
    }
    if (!PyUnicode_Check(value) && !PyType_Check(value) && !PyArray_DescrCheck(value)) {
        return import_input(operand, value);
    }
    PyArray_Descr *descriptor = NULL;
    if (!PyArray_DescrConverter(value, &descriptor)) {
        return false;
    }
    describe_array(operand, LW_NO_DTYPE);
    bool ok = set_dtype(operand, descriptor);
    Py_DECREF((PyObject *)descriptor);
    return ok;
}

bool allocate_output(Operand *operand, const lw_layout *layout) {
    PyArray_Descr *descriptor = descriptor_of(layout->dtype);
    if (!descriptor) {
        return false;
    }
    npy_intp shape[LW_MAX_RANK];
    npy_intp strides[LW_MAX_RANK];
    for (int axis = 0; axis < layout->rank; axis++) {
        shape[axis] = (npy_intp)layout->shape[axis];
        strides[axis] = (npy_intp)layout->strides[axis];
    }
    /* NumPy's allocator asks for huge pages, which make the first touch several times cheaper. */
    Py_INCREF((PyObject *)descriptor);
    operand->owner = PyArray_NewFromDescr(&PyArray_Type, descriptor, layout->rank, shape, strides,
                                          NULL, 0, NULL);
    return operand->owner && view_array(operand);
}

PyObject *finish_imported(Operand *operand, PyObject *value) {
    if (operand->is_swapped) {
        PyObject *swapped = PyArray_Byteswap((PyArrayObject *)operand->owner, NPY_TRUE);
        if (!swapped) {
            return NULL;
        }
        Py_DECREF(swapped);
    }
    return Py_NewRef(value);
}

PyObject *finish_allocated(Operand *operand) {
    /* A result of rank 0 becomes a scalar, as a ufunc's does. */
    return PyArray_Return((PyArrayObject *)Py_NewRef(operand->owner));
}

bool is_numpy_value(PyObject *value) {
    return PyArray_CheckExact(value) || PyArray_IsScalar(value, Generic);
}

static PyArrayObject *dense_array(PyObject *value, int order) {
    if (PyArray_CheckExact(value) && PyArray_CHKFLAGS((PyArrayObject *)value, order)) {
        return (PyArrayObject *)Py_NewRef(value);
    }
    return (PyArrayObject *)PyArray_FromAny(value, NULL, 0, 0, order, NULL);
}

bool has_same_elements(PyObject *first, PyObject *second) {
    bool is_fortran = PyArray_CheckExact(second) && PyArray_ISFORTRAN((PyArrayObject *)second);
    int order = is_fortran ? NPY_ARRAY_F_CONTIGUOUS : NPY_ARRAY_C_CONTIGUOUS;
    PyArrayObject *a = dense_array(first, order);
    PyArrayObject *b = a ? dense_array(second, order) : NULL;
    bool same = b && PyArray_SAMESHAPE(a, b) &&
                PyArray_EquivTypes(PyArray_DESCR(a), PyArray_DESCR(b)) &&
                memcmp(PyArray_DATA(a), PyArray_DATA(b), (size_t)PyArray_NBYTES(a)) == 0;
    Py_XDECREF((PyObject *)a);
    Py_XDECREF((PyObject *)b);
    return same;
}
