/* A kernel: a parsed program, and what it has become for each list of input types so far.
 *
 * Signatures lie in lists that only grow, by compare-and-swap, as a device's variants do. Once the
 * cache is full, a call builds one for itself. */
#ifndef LW_RUNTIME_KERNEL_H
#define LW_RUNTIME_KERNEL_H

#include "device/device.h"
#include "plan/views/views.h"

enum { MAX_CACHED_SIGNATURES = 1024, SIGNATURE_BUCKETS = 32 };

/* A program, checked and cut into stages for one list of input types. */
typedef struct Signature {
    struct Signature *next;
    const Type *types; /* as the caller gives them */
    /* The kernel's, with any numbers that the host computes as further inputs. */
    Program program;
    const lw_dtype *dtypes; /* of its inputs and outputs. A shader has weak inputs in 32 bits. */
    uint8_t *sizes;         /* of those operands' elements */
    OperandSet unused;      /* inputs on which no output depends */
    const Stages *stages;
    const Stage *only_stage;  /* NULL if it reduces, or moves elements */
    const Stage *dense_stage; /* the same, or NULL if a dense call would skip a check of shapes */
    SplitCache splits;
    PieceCache uncut_pieces; /* see lw_uncut_stages */
    VariantCache variants;
    bool is_cached;
    Arena arena; /* holds all of this */
} Signature;

struct lw_kernel {
    Program program;
    lw_mode mode;         /* as its device takes it */
    lw_mode emitted_mode; /* the same, but a target may have built-ins that the device lacks */
    const Device *device;
    int device_index;
    _Atomic(Signature *) signatures[SIGNATURE_BUCKETS];
    atomic_int signature_count;
    struct PlanCache *plan_cache;
    _Atomic(lw_kernel *) inlined; /* see lw_inlined_kernel */
    lw_kernel *parsed;            /* holds program.written, or is NULL */
    Arena arena;                  /* holds all of this */
};

/* Sets `*kernel` to one that has its own definitions inlined, so that each of its nodes has one
 * shape. A program that reduces has that already. The first kernel keeps the second. */
lw_status lw_inlined_kernel(lw_kernel **kernel);

lw_status lw_check_options(const lw_options *options);
/* As lw_compile, for a program that `make` builds from `source` in the kernel's arena. */
lw_status lw_create_kernel(const Program *(*make)(Arena *arena, const void *source),
                           const void *source, const lw_options *options, lw_kernel **kernel);

static inline Type lw_type_of(const lw_array *input) {
    return (Type){input->dtype, (input->flags & LW_WEAK) != 0};
}

/* Two inputs tell most signatures apart, and need no loop. */
static inline _Atomic(Signature *) *lw_signature_bucket(lw_kernel *kernel, const lw_array *inputs) {
    size_t count = kernel->program.input_count;
    unsigned hash = count ? (unsigned)inputs[0].dtype * 18 + (unsigned)inputs[count - 1].dtype : 0;
    return &kernel->signatures[hash % SIGNATURE_BUCKETS];
}

static inline bool lw_has_types(const Signature *signature, const lw_array *inputs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Type type = lw_type_of(&inputs[i]);
        if (signature->types[i].dtype != type.dtype ||
            signature->types[i].is_weak != type.is_weak) {
            return false;
        }
    }
    return true;
}

/* NULL if it is not in the cache. */
static inline Signature *lw_find_signature(lw_kernel *kernel, const lw_array *inputs) {
    Signature *signature =
        atomic_load_explicit(lw_signature_bucket(kernel, inputs), memory_order_acquire);
    while (signature && !lw_has_types(signature, inputs, kernel->program.input_count)) {
        signature = signature->next;
    }
    return signature;
}

/* These report failure through `arena`. Release what they give. */
Signature *lw_get_signature(Arena *arena, lw_kernel *kernel, const lw_array *inputs);
/* For emitted text. It is for the device's plain platform, so that the text does not depend on this
 * processor. No cache holds it, and no host computes its numbers. */
Signature *lw_emitted_signature(Arena *arena, const lw_kernel *kernel, const lw_array *inputs,
                                const Device *device);
/* Frees only one that is not in the cache, and takes NULL too. */
void lw_release_signature(Signature *signature);

/* The program as one stage, which plan/views/ can take whether or not it moves elements.
 * `top_level` is its own, or has the same nodes and other results. */
const Stages *lw_uncut_stages(Arena *arena, Signature *signature, const Instance *top_level);

#endif
