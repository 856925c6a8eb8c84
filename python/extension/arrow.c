/* Reads a column through Arrow's C data interface. The structs follow its specification.
 *
 * This only says where each chunk's buffers lie, and keeps them alive. lanewise._wrapped.arrow
 * makes arrays of them. */
#include "extension.h"

typedef struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, child_count;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
} ArrowSchema;

typedef struct ArrowArray {
    int64_t length, null_count, offset, buffer_count, child_count;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
} ArrowArray;

typedef struct ArrowStream {
    int (*get_schema)(struct ArrowStream *, ArrowSchema *);
    int (*get_next)(struct ArrowStream *, ArrowArray *);
    const char *(*get_last_error)(struct ArrowStream *);
    void (*release)(struct ArrowStream *);
    void *private_data;
} ArrowStream;

static int32_t take_length(const char **next) {
    int32_t length;
    memcpy(&length, *next, sizeof length);
    *next += sizeof length;
    return length;
}

/* Metadata is a count, and then keys and values, each after its length. */
static bool is_extension(const char *metadata) {
    static const char key[] = "ARROW:extension:name";
    for (int32_t left = metadata ? 2 * take_length(&metadata) : 0; left > 0; left--) {
        size_t length = (size_t)take_length(&metadata);
        if (left % 2 == 0 && length == strlen(key) && memcmp(metadata, key, length) == 0) {
            return true;
        }
        metadata += length;
    }
    return false;
}

/* The format of these two is that of their storage, which is not what they mean. */
static const char *format_of(const ArrowSchema *schema) {
    if (schema->dictionary) {
        return "dictionary";
    }
    return is_extension(schema->metadata) ? "extension" : schema->format;
}

/* A chunk is its owner, length, offset and null count, and the addresses of its two buffers. */
static PyObject *describe_chunk(PyObject *owner, const ArrowArray *array) {
    bool is_flat = array->buffer_count == 2;
    return Py_BuildValue("OLLLKK", owner, (long long)array->length, (long long)array->offset,
                         (long long)array->null_count,
                         (unsigned long long)(uintptr_t)(is_flat ? array->buffers[0] : NULL),
                         (unsigned long long)(uintptr_t)(is_flat ? array->buffers[1] : NULL));
}

static PyObject *refuse_released(void) {
    return PyErr_Format(PyExc_ValueError, "the Arrow data has already been released");
}

static PyObject *read_array(PyObject *capsules) {
    PyObject *schema_capsule = NULL;
    PyObject *array_capsule = NULL;
    if (!PyArg_ParseTuple(capsules, "OO:__arrow_c_array__", &schema_capsule, &array_capsule)) {
        return NULL;
    }
    const ArrowSchema *schema = PyCapsule_GetPointer(schema_capsule, "arrow_schema");
    const ArrowArray *array = schema ? PyCapsule_GetPointer(array_capsule, "arrow_array") : NULL;
    if (!array) {
        return NULL;
    }
    return schema->release && array->release
               ? Py_BuildValue("s[N]", format_of(schema), describe_chunk(array_capsule, array))
               : refuse_released();
}

static void release_chunk(PyObject *capsule) {
    ArrowArray *array = PyCapsule_GetPointer(capsule, "arrow_array");
    if (array->release) {
        array->release(array);
    }
    PyMem_Free(array);
}

static bool check_stream(ArrowStream *stream, int code) {
    if (code != 0) {
        const char *reason = stream->get_last_error(stream);
        PyErr_Format(PyExc_RuntimeError, "the Arrow stream failed: %s", reason ? reason : "");
    }
    return code == 0;
}

static bool append_next(ArrowStream *stream, PyObject *chunks, bool *has_ended) {
    ArrowArray *array = PyMem_Calloc(1, sizeof *array);
    if (!check_memory(array)) {
        return false;
    }
    PyObject *owner = PyCapsule_New(array, "arrow_array", release_chunk);
    if (!owner) {
        PyMem_Free(array);
        return false;
    }
    bool ok = check_stream(stream, stream->get_next(stream, array));
    *has_ended = !array->release;
    if (ok && !*has_ended) {
        PyObject *chunk = describe_chunk(owner, array);
        ok = chunk && PyList_Append(chunks, chunk) == 0;
        Py_XDECREF(chunk);
    }
    Py_DECREF(owner);
    return ok;
}

static PyObject *read_stream(PyObject *capsule) {
    ArrowStream *stream = PyCapsule_GetPointer(capsule, "arrow_array_stream");
    if (stream && !stream->release) {
        return refuse_released();
    }
    ArrowSchema schema = {0};
    if (!stream || !check_stream(stream, stream->get_schema(stream, &schema))) {
        return NULL;
    }
    PyObject *chunks = PyList_New(0);
    bool ok = chunks != NULL;
    /* A stream of tables is refused, and so must not be used up. */
    for (bool has_ended = schema.child_count > 0; ok && !has_ended;) {
        ok = append_next(stream, chunks, &has_ended);
    }
    PyObject *result = ok ? Py_BuildValue("sO", format_of(&schema), chunks) : NULL;
    Py_XDECREF(chunks);
    schema.release(&schema);
    return result;
}

PyObject *read_arrow(PyObject *Py_UNUSED(module), PyObject *exported) {
    return PyTuple_Check(exported) ? read_array(exported) : read_stream(exported);
}
