/* Lanewise: array math, fused into one kernel. docs/guide/c.md is the guide. */
#ifndef LANEWISE_LANEWISE_H
#define LANEWISE_LANEWISE_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(LW_BUILDING)
#define LW_API __declspec(dllexport)
#elif !defined(_WIN32) && defined(__GNUC__)
#define LW_API __attribute__((visibility("default")))
#else
#define LW_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define LW_VERSION "0.2.0"

enum {
    LW_MAX_SOURCE_BYTES = 1 << 20,
    LW_MAX_NESTING = 200,
    LW_MAX_INSTRUCTIONS = 100000, /* after inlining */
    LW_MAX_OPERANDS = 128,        /* inputs and outputs together */
    LW_MAX_RANK = 32,
    LW_MAX_INTEGER_BITS = 16384 /* of a weak integer */
};

/* ---- Errors ---- */

typedef enum lw_status {
    LW_OK = 0,
    LW_ERROR_SYNTAX = 1, /* the program text is malformed, or names something unknown */
    LW_ERROR_TYPE = 2,   /* a function or an output does not take a type */
    LW_ERROR_VALUE = 3,  /* a bad shape, scalar value, option or pointer */
    LW_ERROR_LIMIT = 4,  /* past one of the LW_MAX_ limits */
    LW_ERROR_MEMORY = 5,
    LW_ERROR_DEVICE = 6, /* a driver is missing, or it failed */
    LW_ERROR_INTERRUPTED = 7
} lw_status;

/* Why this thread's latest failed call failed. Valid until its next failure. */
LW_API const char *lw_error_message(void);

/* ---- Types and arrays ---- */

typedef enum lw_dtype {
    LW_NO_DTYPE = 0,
    LW_BOOL = 1, /* one byte, true if not zero */
    LW_INT8 = 2,
    LW_UINT8 = 3,
    LW_INT16 = 4,
    LW_UINT16 = 5,
    LW_INT32 = 6,
    LW_UINT32 = 7,
    LW_INT64 = 8,
    LW_UINT64 = 9,
    LW_FLOAT16 = 10,
    LW_BFLOAT16 = 11,
    LW_FLOAT32 = 12,
    LW_FLOAT64 = 13,
    LW_COMPLEX64 = 14,
    LW_COMPLEX128 = 15,
    /* Storage types: a program can only cast them, or pass them on. */
    LW_FLOAT8_E4M3FN = 16,
    LW_FLOAT8_E4M3FNUZ = 17,
    LW_FLOAT8_E5M2 = 18,
    LW_FLOAT8_E5M2FNUZ = 19
} lw_dtype;

/* For anything that is not a type, these give NULL, 0 and LW_NO_DTYPE. */
LW_API const char *lw_dtype_name(lw_dtype dtype);
LW_API size_t lw_dtype_size(lw_dtype dtype);
LW_API lw_dtype lw_dtype_from_name(const char *name);

enum {
    /* A scalar that adopts the type of what it meets, as a Python number does in NumPy. Its rank
     * is 0 and its dtype is bool, int64, uint64, float64 or complex128. */
    LW_WEAK = 1,
    LW_READ_ONLY = 2, /* refused as an output */
    LW_ON_DEVICE = 4, /* in a GPU's memory, which only lw_cuda_launch takes */
    /* With LW_WEAK and the dtype uint8: an integer that may have more than 64 bits. Its data is a
     * C string, such as "-1000000000000000000000" or "0x400000000000000000". */
    LW_DIGITS = 8
};

/* A view of the caller's memory. */
typedef struct lw_array {
    void *data; /* the element whose indices are all 0; any alignment */
    lw_dtype dtype;
    int32_t rank;
    const int64_t *shape;
    const int64_t *strides; /* in bytes; NULL means C order */
    uint32_t flags;
} lw_array;

/* ---- Kernels ---- */

typedef enum lw_mode {
    LW_STRICT = 0,
    LW_FAST = 1,
    LW_NATIVE = 2 /* a GPU's own built-ins, with no bounds; on the CPU and in C, fast mode */
} lw_mode;
typedef enum lw_device {
    LW_CPU = 0,
    LW_CUDA = 1,
    LW_OPENCL = 2,
    LW_WEBGPU = 3 /* it takes strict mode as fast mode */
} lw_device;

/* Zero is every field's default, and `size` lets later versions add fields:
 * lw_options options = {.size = sizeof options, .mode = LW_FAST}; */
typedef struct lw_options {
    size_t size;
    lw_mode mode;
    lw_device device;
    int32_t device_index; /* below lw_device_count */
} lw_options;

/* Sets the device and its index from text such as "cuda" or "opencl:1". */
LW_API lw_status lw_choose_device(lw_options *options, const char *text);

/* A parsed program. It generates code for each set of input types on first use, and any number of
 * threads may use it at once. */
typedef struct lw_kernel lw_kernel;

/* `source` is UTF-8. `options` may be NULL. */
LW_API lw_status lw_compile(const char *source, const lw_options *options, lw_kernel **kernel);
LW_API void lw_kernel_free(lw_kernel *kernel);

LW_API size_t lw_input_count(const lw_kernel *kernel);
LW_API size_t lw_output_count(const lw_kernel *kernel);
LW_API const char *lw_input_name(const lw_kernel *kernel, size_t index);
/* The type that `def main` gives the input, or LW_NO_DTYPE. */
LW_API lw_dtype lw_input_dtype(const lw_kernel *kernel, size_t index);
/* 1 if the program calls a function that works along axes, moves elements, or reads a shape or a
 * position. If 0, it works element by element, so any part of the outputs can be computed from the
 * same part of the inputs. lw_find_boxes says what a part of any program needs. */
LW_API int lw_reduces(const lw_kernel *kernel);

/* An output's type and shape, with dense strides that follow the inputs' order in memory. */
typedef struct lw_layout {
    lw_dtype dtype;
    int32_t rank;
    int64_t shape[LW_MAX_RANK];
    int64_t strides[LW_MAX_RANK];
} lw_layout;

/* Describes the outputs that these inputs would give. It reads no data, except that of the scalars
 * of a program that moves elements, since a slice's bound may follow from one. */
LW_API lw_status lw_infer(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                          lw_layout *outputs, size_t output_count);

/* Computes the outputs. A call that is refused has written nothing. */
LW_API lw_status lw_run(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                        const lw_array *outputs, size_t output_count);

/* As lw_run, but a long call on the CPU asks `should_stop`, on this thread, some twenty times a
 * second. Unless that gives 0, it ends with LW_ERROR_INTERRUPTED and its outputs partly written.
 * A call whose output overlaps an input never asks, since to stop it would destroy that input. */
LW_API lw_status lw_run_interruptible(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                                      const lw_array *outputs, size_t output_count,
                                      int (*should_stop)(void *context), void *context);

/* ---- Arrays that are held in chunks ---- */

/* The elements from `start` up to `start + shape` along each of an array's axes. */
typedef struct lw_box {
    size_t index; /* of the input, or of the output */
    int64_t start[LW_MAX_RANK];
    int64_t shape[LW_MAX_RANK];
} lw_box;

/* Finds the boxes of the inputs that the `wanted` boxes need. At most one is wanted of each output.
 * It sets `*count` to how many are needed, and writes the first `capacity` of them. `inputs`
 * describes the whole arrays. Only those of rank 0 have data, and they get no box. */
LW_API lw_status lw_find_boxes(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                               const lw_box *wanted, size_t wanted_count, lw_box *needed,
                               size_t capacity, size_t *count);

/* Computes each wanted box into an array of its shape, with the strict bits that lw_run gives
 * there. `parts` has an array for each box that lw_find_boxes gives, in that order. */
LW_API lw_status lw_run_boxes(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                              const lw_box *wanted, const lw_array *outputs, size_t wanted_count,
                              const lw_array *parts, size_t part_count);

/* ---- Running ranges on the host's own threads ---- */

/* A checked, fully compiled call on the CPU. The kernel and the arrays' data must outlive it. */
typedef struct lw_plan lw_plan;

LW_API lw_status lw_plan_create(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                                const lw_array *outputs, size_t output_count, lw_plan **plan);
LW_API void lw_plan_free(lw_plan *plan);
LW_API int64_t lw_plan_length(const lw_plan *plan);
LW_API size_t lw_plan_scratch_size(const lw_plan *plan);

/* Computes the indices from `begin` up to `end` on this thread, with no allocation and no lock.
 * They count elements, or rows if the program reduces. Disjoint ranges may run at once, each with
 * scratch memory of its own. */
LW_API lw_status lw_plan_run(const lw_plan *plan, int64_t begin, int64_t end, void *scratch);

/* The same on other arrays, whose types, shapes and strides are those that the plan was made for.
 * The lists have each array's `data`. A weak scalar's is not read. */
LW_API lw_status lw_plan_run_on(const lw_plan *plan, const void *const *inputs,
                                void *const *outputs, int64_t begin, int64_t end, void *scratch);

/* ---- Arrays on a CUDA GPU ---- */

/* Queues an LW_CUDA kernel on a CUstream or cudaStream_t, and does not wait for it. Every array is
 * LW_ON_DEVICE, and on one GPU; an input of rank 0 may instead be on the host, and is read now. */
LW_API lw_status lw_cuda_launch(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                                const lw_array *outputs, size_t output_count, void *stream);

/* `gpu` is a device index. */
LW_API lw_status lw_cuda_allocate(int gpu, size_t bytes, void **memory);
LW_API lw_status lw_cuda_release(int gpu, void *memory);
/* Copies in any direction after the stream's earlier work, and waits until that is done. */
LW_API lw_status lw_cuda_copy(int gpu, void *to, const void *from, size_t bytes, void *stream);

/* ---- Source text ---- */

typedef enum lw_target {
    LW_TARGET_IR = 0,
    LW_TARGET_PTX = 1,
    LW_TARGET_WGSL = 2,
    LW_TARGET_HLSL = 3,
    LW_TARGET_OPENCL = 4,
    LW_TARGET_C = 5,
    LW_TARGET_SCHEDULE = 6, /* the passes over memory that a call makes, for people to read */
    LW_TARGET_GLSL = 7,
    LW_TARGET_METAL = 8,
    LW_TARGET_CUDA = 9 /* CUDA C++ */
} lw_target;

typedef enum lw_form {
    LW_FORM_KERNEL = 0,
    LW_FORM_FUNCTIONS = 1 /* one for each output, to paste into other code */
} lw_form;

/* How emitted code gets an input. */
typedef enum lw_access {
    LW_ACCESS_DEFAULT = 0, /* a dense array; LW_ACCESS_UNIFORM at rank 0 */
    LW_ACCESS_STRIDED = 1, /* an array with an offset and strides, which are 0 to broadcast it */
    LW_ACCESS_UNIFORM = 2, /* a scalar, passed by value */
    LW_ACCESS_BUFFER = 3,  /* a scalar, which is element 0 of a buffer */
    LW_ACCESS_CONSTANT = 4 /* a scalar whose data is read now, and becomes part of the text */
} lw_access;

/* Zero is every field's default. The fields after `target` are for the source languages, which are
 * all targets but the IR, PTX and a schedule. Of those, WGSL, HLSL, GLSL and Metal are the shaders.
 * See docs/reference/emit.md. */
typedef struct lw_emit_options {
    size_t size;
    lw_target target;
    lw_form form;
    const lw_access *access; /* one for each input */
    const char *prefix;      /* of every function's name but the entry point's: "lw_" */
    const char *entry;       /* "main" in WGSL, HLSL and GLSL, and otherwise "lanewise_kernel" */
    const char *picker;      /* adds a function of this name, which picks an output by number */
    uint32_t widths;         /* bit n asks for vectors of n; a kernel has one width */
    uint32_t group_size;     /* 256, or in GLSL 128 */
    int32_t rank;            /* of the shape that strided inputs follow: the inputs' highest */
    uint32_t typed_buffers;  /* 1 for HLSL's Buffer<float> in place of StructuredBuffer<float> */
    uint32_t half_type;      /* 1 to pass and store float16 in the language's own 16-bit type */
} lw_emit_options;

/* Prints the kernel for inputs of these dtypes. An input of rank 0 is a scalar, and any other is
 * an array. Release `*text` with lw_text_free.
 *
 * Shapes are read only for a schedule, for the PTX of a program that reduces, and for a program
 * that moves elements. A source language then needs them, and takes every array to be in C order.
 * The other targets read the strides too, and take a NULL shape as 1,024 on each axis. */
LW_API lw_status lw_emit(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                         const lw_emit_options *options, char **text);
LW_API void lw_text_free(char *text);

typedef enum lw_argument_kind {
    LW_ARGUMENT_BUFFER = 0,
    LW_ARGUMENT_VALUE = 1,     /* a uniform input */
    LW_ARGUMENT_COUNT = 2,     /* how many elements each output has */
    LW_ARGUMENT_EXTENT = 3,    /* the outputs' length along an axis */
    LW_ARGUMENT_OFFSET = 4,    /* of a strided input's first element in its buffer, in elements */
    LW_ARGUMENT_STRIDE = 5,    /* in elements too */
    LW_ARGUMENT_GROUPS_X = 6,  /* the dispatch's first dimension, which HLSL cannot ask for */
    LW_ARGUMENT_ROW_LENGTH = 7 /* only if it reduces; the count is then of rows */
} lw_argument_kind;

/* Something that the host gives an emitted kernel. */
typedef struct lw_argument {
    lw_argument_kind kind;
    const char *name; /* in the text */
    lw_dtype dtype;
    int32_t operand; /* inputs first, then outputs; -1 if it belongs to none */
    int32_t axis;    /* or, for the two values of a complex input, 0 and 1 */
    /* In OpenCL, CUDA and C, the parameter's number. In a shader, a buffer's binding or register,
     * and for anything else its byte offset in the uniform buffer, whose binding is 0. */
    uint32_t position;
    uint32_t is_per_row; /* 1 for an output with one element for each row */
} lw_argument;

/* How to call an emitted kernel. Dispatch x by y groups, where x * y * group_elements is at least
 * the count. The library may add fields at the end. */
typedef struct lw_interface {
    const char *entry;
    const lw_argument *arguments;
    size_t argument_count;
    uint32_t group_size;     /* invocations in a group; 0 in C, where one call does it all */
    uint32_t group_elements; /* elements that a group computes */
    uint32_t uniform_bytes;  /* the size of a shader's uniform buffer; otherwise 0 */
    uint32_t array_multiple; /* a dense array's buffer holds a multiple of so many elements */
    /* A kernel that moves elements is for the given shapes, and these are the values that its count
     * and its row length must have. In any other kernel they are 0. */
    uint64_t count, row_length;
} lw_interface;

/* Describes the kernel in a source language that lw_emit prints for the same arguments. */
LW_API lw_status lw_emit_interface(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                                   const lw_emit_options *options, lw_interface **result);
LW_API void lw_interface_free(lw_interface *description);

/* ---- The function library ---- */

/* Owned by the library, which may add fields at the end. */
typedef struct lw_function {
    const char *name;
    const char *parameters; /* as written: "x, alpha=0.01" */
    const char *aliases;    /* separated by spaces */
    const char *group;
    const char *description;
    uint32_t dtypes;       /* bit n is set if it takes lw_dtype n without promoting it */
    uint32_t reduces;      /* 0 if it works element by element, and otherwise 1, as lw_reduces */
    uint32_t result_count; /* how many values it gives: 2 for frexp */
} lw_function;

/* The functions in order of group and name; NULL past the last, or if memory runs out. Those of the
 * group "Gradients" rewrite a program, and have no `dtypes`. */
LW_API const lw_function *lw_function_at(size_t index);

/* The error bound for arguments of one dtype: "exact", "formula" (each step of the description's
 * formula is rounded), or a limit such as "4 ULP" or "relative 2e-5", which further words may
 * qualify. LW_WEBGPU gives the bound of all shaders. "native" says that native mode leaves it to
 * the device. */
LW_API const char *lw_function_bound(const lw_function *function, lw_dtype dtype, lw_mode mode,
                                     lw_device device);

/* The same for its derivative, by each argument that has no default. "zero" says that the function
 * is flat, and NULL that differentiating it is refused. */
LW_API const char *lw_derivative_bound(const lw_function *function, lw_dtype dtype, lw_mode mode,
                                       lw_device device);

/* ---- The process ---- */

LW_API const char *lw_version(void);

/* What CPU kernels run as: "avx512", "avx2", "neon", or "portable" for the interpreter. */
LW_API const char *lw_instruction_set(void);

/* "cpu", "cuda", "opencl" or "webgpu"; NULL for anything that is not a device. */
LW_API const char *lw_device_name(lw_device device);
/* How many of them this machine has. If none, it fails with the reason. */
LW_API lw_status lw_device_count(lw_device device, int *count);
/* Writes what the driver calls one of them, or fails with the reason why it cannot be used. */
LW_API lw_status lw_describe_device(lw_device device, int index, char *text, size_t capacity);
/* Gives a path at which to look for wgpu-native before the system's own folders. LANEWISE_WGPU
 * overrides it. The string is not copied. Once WebGPU has found a device, this has no effect. */
LW_API void lw_suggest_webgpu_library(const char *path);

/* How many threads a call may use, the caller's included. Setting 0 restores the default. */
LW_API int lw_threads(void);
LW_API lw_status lw_set_threads(int count);

/* Replaces the thread pool. `run` calls task(argument, i) once for each i below `count`, on any
 * threads, and returns when all have finished. `count` is at most lw_threads(). */
typedef struct lw_scheduler {
    size_t size;
    void *context;
    void (*run)(void *context, void (*task)(void *argument, int index), void *argument, int count);
} lw_scheduler;

/* NULL restores the pool. */
LW_API lw_status lw_set_scheduler(const lw_scheduler *scheduler);
/* The same, but only for the calls that this thread makes. NULL restores the process's setting. */
LW_API lw_status lw_set_thread_scheduler(const lw_scheduler *scheduler);

/* Replaces malloc and free. Blocks must be aligned as malloc's are. */
typedef struct lw_allocator {
    size_t size;
    void *context;
    void *(*allocate)(void *context, size_t bytes);
    void (*release)(void *context, void *block);
} lw_allocator;

/* Refused once the library has allocated anything. */
LW_API lw_status lw_set_allocator(const lw_allocator *allocator);

#ifdef __cplusplus
}
#endif

#endif
