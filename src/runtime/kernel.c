#include "runtime/kernel.h"

#include <lanewise/graph.h>

#include "lang/numbers.h"
#include "lang/syntax/tree.h"
#include "plan/views/views.h"
#include "runtime/plan_cache.h"

/* The limit on cached variants grows with the stages. A program that moves elements has no stages
 * until it has shapes, and counts as this many. */
enum { USUAL_PIECES = 32 };

/* ---- Signatures ---- */

static void free_signature(Signature *signature) {
    lw_free_variants(atomic_load(&signature->variants.first));
    lw_free_splits(&signature->splits);
    lw_free_pieces(signature->stages->pieces);
    lw_free_pieces(&signature->uncut_pieces);
    lw_arena_free(&signature->arena);
}

typedef struct SignatureRequest {
    const lw_kernel *kernel;
    const lw_array *inputs;
    lw_mode mode;
    Platform platform;
    bool has_host;
    Signature *signature;
} SignatureRequest;

/* Gives whether any differs from the caller's. */
static bool shorten_weak_types(Type *types, size_t count) {
    bool has_changed = false;
    for (size_t i = 0; i < count; i++) {
        lw_dtype dtype = types[i].is_weak ? lw_short_dtype(types[i].dtype) : types[i].dtype;
        has_changed |= dtype != types[i].dtype;
        types[i].dtype = dtype;
    }
    return has_changed;
}

/* A first check finds what the host must compute, and a second takes that as further inputs. */
static const TypedGraph *check(Arena *arena, const SignatureRequest *job, Signature *signature) {
    const Program *program = &job->kernel->program;
    lw_mode mode = job->mode;
    signature->program = *program;
    if (!job->has_host) {
        OperandSet arrays = {0};
        for (size_t i = 0; i < program->input_count; i++) {
            if (job->inputs[i].rank > 0) {
                lw_set_add(&arrays, i);
            }
        }
        const TypedGraph *graph =
            lw_check_program(arena, program, signature->types, mode, job->platform);
        return lw_assume_one_shape(arena, graph, job->inputs, arrays);
    }
    const TypedGraph *graph = lw_check_for_calls(arena, program, signature->types, mode,
                                                 job->platform, &signature->program);
    Type types[LW_MAX_OPERANDS];
    memcpy(types, signature->types, program->input_count * sizeof *types);
    bool is_shortened =
        job->platform == PLATFORM_SHADER && shorten_weak_types(types, program->input_count);
    if (graph && !is_shortened) {
        return graph;
    }
    for (size_t i = program->input_count; i < signature->program.input_count; i++) {
        types[i] = (Type){signature->program.numbers->uses[i - program->input_count].dtype, false};
    }
    return lw_check_program(arena, &signature->program, types, mode, job->platform);
}

static void describe_operands(Arena *home, Signature *signature) {
    const Stages *stages = signature->stages;
    signature->unused = lw_set_below(stages->given_count);
    for (const Stage *stage = stages->items; stage < stages->items + stages->count; stage++) {
        signature->unused = lw_set_without(signature->unused, lw_stage_reads(stage));
    }
    size_t count = stages->given_count + signature->program.output_count;
    signature->sizes = lw_arena_take(home, count, 1);
    for (size_t i = 0; i < count; i++) {
        signature->sizes[i] = (uint8_t)lw_dtype_size(signature->dtypes[i]);
    }
}

static void lower(Arena *home, void *context) {
    SignatureRequest *job = context;
    const Program *program = &job->kernel->program;
    const Device *device = job->kernel->device;
    Type *types = lw_arena_take(home, program->input_count, sizeof *types);
    for (size_t i = 0; i < program->input_count; i++) {
        types[i] = lw_type_of(&job->inputs[i]);
    }
    Signature *signature = job->signature = lw_arena_allocate(home, 1, sizeof *signature);
    signature->types = types;

    bool needs_graphs = job->has_host && device->compiles_graphs;
    const TypedGraph *graph = signature->splits.graph = check(home, job, signature);
    /* Lowering all of it, as if each axis had one element, gives the types and checks the size. */
    Lowered whole = lw_lower_graph(home, graph);
    const Stages *stages = signature->stages = lw_cut_into_stages(home, graph);
    if (!needs_graphs) {
        lw_lower_stages(home, stages, &whole.program);
    }
    signature->dtypes = whole.dtypes;
    signature->only_stage = stages->count == 1 && !stages->pieces ? stages->items : NULL;
    /* Arrays of one shape always broadcast, but they may lack an axis. */
    signature->dense_stage = graph->checked && program->may_reduce ? NULL : signature->only_stage;
    size_t parts =
        stages->pieces ? USUAL_PIECES : stages->count + stages->input_count - stages->given_count;
    signature->variants.limit = device->variants_per_stage * (int)parts;
    describe_operands(home, signature);
}

static Signature *build_signature(Arena *arena, SignatureRequest job) {
    Arena home = {0};
    lw_status status = lw_try_compiling(&home, lower, &job);
    if (status != LW_OK) {
        lw_arena_free(&home);
        lw_rethrow(arena, status);
    }
    job.signature->arena = home;
    return job.signature;
}

Signature *lw_emitted_signature(Arena *arena, const lw_kernel *kernel, const lw_array *inputs,
                                const Device *device) {
    lw_mode mode = lw_settle_mode(kernel->emitted_mode, device->platform, device->has_builtins);
    return build_signature(arena,
                           (SignatureRequest){kernel, inputs, mode, device->platform, false, NULL});
}

Signature *lw_get_signature(Arena *arena, lw_kernel *kernel, const lw_array *inputs) {
    Signature *found = lw_find_signature(kernel, inputs);
    if (found) {
        return found;
    }
    const Device *device = kernel->device;
    Platform platform = device->own_platform ? device->own_platform() : device->platform;
    Signature *built = build_signature(
        arena, (SignatureRequest){kernel, inputs, kernel->mode, platform, true, NULL});
    _Atomic(Signature *) *bucket = lw_signature_bucket(kernel, inputs);
    do {
        built->next = atomic_load(bucket);
        found = lw_find_signature(kernel, inputs);
        if (found) { /* another thread was quicker */
            free_signature(built);
            return found;
        }
        built->is_cached =
            built->is_cached || lw_reserve_entry(&kernel->signature_count, MAX_CACHED_SIGNATURES);
    } while (built->is_cached && !atomic_compare_exchange_strong(bucket, &built->next, built));
    return built;
}

void lw_release_signature(Signature *signature) {
    if (signature && !signature->is_cached) {
        free_signature(signature);
    }
}

/* Its IR is never run. Any stage's shows whether the device compiles IR, and so whether the pieces
 * need theirs. */
const Stages *lw_uncut_stages(Arena *arena, Signature *signature, const Instance *top_level) {
    Stage whole = {.graph = *signature->splits.graph, .program = signature->stages->items->program};
    whole.graph.top_level = top_level;
    Stages stages = {.input_count = signature->stages->given_count,
                     .given_count = signature->stages->given_count,
                     .items = lw_arena_copy(arena, &whole, 1, sizeof whole),
                     .count = 1,
                     .pieces = &signature->uncut_pieces};
    return lw_arena_copy(arena, &stages, 1, sizeof stages);
}

/* ---- Kernels ---- */

typedef struct Parsing {
    const Program *(*make)(Arena *arena, const void *source);
    const void *source;
    lw_kernel *kernel;
} Parsing;

static void parse(Arena *arena, void *context) {
    Parsing *job = context;
    const Program *program = job->make(arena, job->source);
    job->kernel = lw_arena_allocate(arena, 1, sizeof *job->kernel);
    job->kernel->program = *program;
    job->kernel->plan_cache = lw_create_plan_cache(arena);
}

lw_status lw_check_options(const lw_options *options) {
    if (lw_check_struct_size("lw_options", options->size, sizeof *options) != LW_OK) {
        return LW_ERROR_VALUE;
    }
    if ((unsigned)options->mode > LW_NATIVE) {
        return lw_fail(LW_ERROR_VALUE, "%d is not a mode", (int)options->mode);
    }
    return lw_find_device(options->device) ? LW_OK : LW_ERROR_VALUE;
}

lw_status lw_create_kernel(const Program *(*make)(Arena *arena, const void *source),
                           const void *source, const lw_options *options, lw_kernel **kernel) {
    static const lw_options defaults = {.size = sizeof defaults};
    if (kernel) {
        *kernel = NULL;
    }
    if (!source || !kernel) {
        return lw_fail(LW_ERROR_VALUE, "the %s is NULL", source ? "kernel" : "program's source");
    }
    options = options ? options : &defaults;
    lw_status status = lw_check_options(options);
    if (status != LW_OK) {
        return status;
    }
    Arena arena = {0};
    Parsing job = {.make = make, .source = source};
    status = lw_try_compiling(&arena, parse, &job);
    if (status != LW_OK) {
        lw_arena_free(&arena);
        return status;
    }
    const Device *device = job.kernel->device = lw_find_device(options->device);
    job.kernel->device_index = options->device_index;
    job.kernel->mode = lw_settle_mode(options->mode, device->platform, device->has_builtins);
    job.kernel->emitted_mode = lw_settle_mode(options->mode, device->platform, true);
    job.kernel->arena = arena;
    *kernel = job.kernel;
    return LW_OK;
}

static const Program *parse_text(Arena *arena, const void *text) {
    return lw_parse_program(arena, text);
}

lw_status lw_compile(const char *source, const lw_options *options, lw_kernel **kernel) {
    lw_status status = lw_create_kernel(parse_text, source, options, kernel);
    if (status != LW_OK || !kernel || !*kernel || !(*kernel)->program.module->differentiates) {
        return status;
    }
    /* Making its graph does the differentiation. */
    lw_kernel *parsed = *kernel;
    *kernel = NULL;
    lw_graph *graph;
    const lw_node *program;
    status = lw_graph_create(&graph);
    status = status == LW_OK ? lw_graph_of_kernel(graph, parsed, &program) : status;
    status = status == LW_OK ? lw_graph_compile(program, options, kernel) : status;
    lw_graph_free(graph);
    if (status != LW_OK) {
        lw_kernel_free(parsed);
        return status;
    }
    (*kernel)->parsed = parsed;
    (*kernel)->program.written = &parsed->program;
    return LW_OK;
}

static const Program *share_program(Arena *arena, const void *program) {
    (void)arena;
    return program;
}

lw_status lw_inlined_kernel(lw_kernel **kernel) {
    lw_kernel *model = *kernel;
    if (!model || model->program.may_reduce) {
        return LW_OK;
    }
    if (!atomic_load(&model->inlined)) {
        lw_kernel *made = NULL;
        lw_status status = lw_create_kernel(share_program, &model->program, NULL, &made);
        if (status != LW_OK) {
            return status;
        }
        made->program.is_inlined = true;
        made->mode = model->mode;
        made->device = model->device;
        made->device_index = model->device_index;
        if (!atomic_compare_exchange_strong(&model->inlined, &(lw_kernel *){NULL}, made)) {
            lw_kernel_free(made); /* another thread was quicker */
        }
    }
    *kernel = atomic_load(&model->inlined);
    return LW_OK;
}

void lw_kernel_free(lw_kernel *kernel) {
    if (!kernel) {
        return;
    }
    lw_kernel_free(atomic_load(&kernel->inlined));
    lw_kernel_free(kernel->parsed);
    lw_free_plan_cache(kernel->plan_cache);
    for (size_t i = 0; i < SIGNATURE_BUCKETS; i++) {
        Signature *signature = atomic_load(&kernel->signatures[i]);
        while (signature) {
            Signature *next = signature->next;
            free_signature(signature);
            signature = next;
        }
    }
    lw_arena_free(&kernel->arena);
}

size_t lw_input_count(const lw_kernel *kernel) {
    return kernel ? kernel->program.input_count : 0;
}

size_t lw_output_count(const lw_kernel *kernel) {
    return kernel ? kernel->program.output_count : 0;
}

const char *lw_input_name(const lw_kernel *kernel, size_t index) {
    return index < lw_input_count(kernel) ? kernel->program.inputs[index].name : NULL;
}

lw_dtype lw_input_dtype(const lw_kernel *kernel, size_t index) {
    return index < lw_input_count(kernel) ? kernel->program.inputs[index].dtype : LW_NO_DTYPE;
}

int lw_reduces(const lw_kernel *kernel) {
    return kernel && kernel->program.may_reduce;
}

const char *lw_version(void) {
    return LW_VERSION;
}
