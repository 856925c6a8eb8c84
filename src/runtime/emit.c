/* lw_emit and lw_emit_interface: a kernel as source text. */
#include <string.h>

#include "base/memory.h"
#include "emit/ptx.h"
#include "emit/source.h"
#include "runtime/device.h"
#include "runtime/kernel.h"
#include "runtime/view.h"

static bool has_rare_code(const IrProgram *common) {
    for (IrValue i = 0; i < common->length; i++) {
        if (common->code[i].op == IR_BAIL) {
            return true;
        }
    }
    return false;
}

static void print_ir(Text *text, const IrProgram *program, IrVariant variant) {
    IrProgram common = lw_ir_specialise(text->arena, program, variant, BODY_COMMON);
    lw_ir_print(text, &common);
    if (has_rare_code(&common)) {
        IrProgram general = lw_ir_specialise(text->arena, program, variant, BODY_GENERAL);
        lw_print(text, "\n# The general body, which redoes an iteration that bails\n");
        lw_ir_print(text, &general);
    }
}

typedef struct Emission {
    lw_kernel *kernel;
    const lw_array *inputs;
    size_t input_count;
    const lw_emit_options *options;
    Signature *signature;
    void *result;
} Emission;

static bool is_source(lw_target target) {
    return target != LW_TARGET_IR && target != LW_TARGET_PTX;
}

static void check_request(Arena *arena, const Emission *job) {
    const lw_emit_options *options = job->options;
    if (lw_check_struct_size("lw_emit_options", options->size, sizeof *options) != LW_OK) {
        lw_rethrow(arena, LW_ERROR_VALUE);
    }
    if ((unsigned)options->target > LW_TARGET_C) {
        lw_throw(arena, LW_ERROR_VALUE, "%d is not a target", (int)options->target);
    }
    if (!is_source(options->target) &&
        (options->form || options->access || options->prefix || options->entry || options->picker ||
         options->widths || options->group_size || options->rank || options->typed_buffers)) {
        lw_throw(arena, LW_ERROR_VALUE, "only WGSL, HLSL, OpenCL and C take these options");
    }
    lw_check_inputs(arena, job->kernel, job->inputs, job->input_count);
}

static const char *print_lowered(Arena *arena, Emission *job) {
    /* The device's plain platform, so that the text does not depend on this processor. */
    Platform platform =
        job->options->target == LW_TARGET_PTX ? PLATFORM_CUDA : job->kernel->device->platform;
    job->signature = lw_build_signature(arena, job->kernel, job->inputs, platform);
    if (job->signature->stages) {
        lw_throw(arena, LW_ERROR_VALUE, "this target does not take reductions");
    }
    IrVariant variant = {0};
    for (size_t i = 0; i < job->input_count; i++) {
        if (job->inputs[i].rank == 0) {
            lw_set_add(&variant.uniform, i);
        }
    }
    Text text = {.arena = arena};
    if (job->options->target == LW_TARGET_IR) {
        print_ir(&text, &job->signature->lowered.program, variant);
    } else {
        lw_ptx_print(&text, &job->signature->lowered.program, variant);
    }
    return text.bytes;
}

static SourceText print_source(Arena *arena, const Emission *job) {
    return lw_print_source(arena, &job->kernel->program, job->kernel->mode, job->inputs,
                           job->options);
}

static char *allocate_result(Arena *arena, Emission *job, size_t bytes) {
    job->result = lw_allocate(bytes);
    if (!job->result) {
        lw_rethrow(arena, LW_ERROR_MEMORY);
    }
    return job->result;
}

/* Gives the copy, and moves `*room` past it. */
static const char *copy_string(char **room, const char *string) {
    size_t bytes = strlen(string) + 1;
    const char *copy = memcpy(*room, string, bytes);
    *room += bytes;
    return copy;
}

static void emit_text(Arena *arena, void *context) {
    Emission *job = context;
    check_request(arena, job);
    const char *text =
        is_source(job->options->target) ? print_source(arena, job).text : print_lowered(arena, job);
    char *room = allocate_result(arena, job, strlen(text) + 1);
    copy_string(&room, text);
}

/* One block holds the interface, its arguments and their names. */
static void emit_interface(Arena *arena, void *context) {
    Emission *job = context;
    check_request(arena, job);
    if (!is_source(job->options->target) || job->options->form == LW_FORM_FUNCTIONS) {
        lw_throw(arena, LW_ERROR_VALUE,
                 "only a kernel in WGSL, HLSL, OpenCL or C has an interface");
    }
    lw_interface kernel = print_source(arena, job).kernel;
    size_t bytes = sizeof kernel + strlen(kernel.entry) + 1;
    for (size_t i = 0; i < kernel.argument_count; i++) {
        bytes += sizeof(lw_argument) + strlen(kernel.arguments[i].name) + 1;
    }
    lw_interface *copy = (void *)allocate_result(arena, job, bytes);
    lw_argument *arguments = (void *)(copy + 1);
    char *room = (char *)(arguments + kernel.argument_count);
    for (size_t i = 0; i < kernel.argument_count; i++) {
        arguments[i] = kernel.arguments[i];
        arguments[i].name = copy_string(&room, arguments[i].name);
    }
    *copy = kernel;
    copy->entry = copy_string(&room, kernel.entry);
    copy->arguments = arguments;
}

static lw_status run_emission(Emission *job, void (*work)(Arena *arena, void *context)) {
    static const lw_emit_options defaults = {.size = sizeof defaults};
    job->options = job->options ? job->options : &defaults;
    Arena arena = {0};
    lw_status status = lw_try_compiling(&arena, work, job);
    lw_release_signature(job->signature);
    lw_arena_free(&arena);
    return status;
}

lw_status lw_emit(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                  const lw_emit_options *options, char **text) {
    if (!text) {
        return lw_fail(LW_ERROR_VALUE, "lw_emit's text is NULL");
    }
    Emission job = {kernel, inputs, input_count, options, NULL, NULL};
    lw_status status = run_emission(&job, emit_text);
    *text = job.result;
    return status;
}

void lw_text_free(char *text) {
    lw_release(text);
}

lw_status lw_emit_interface(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                            const lw_emit_options *options, lw_interface **result) {
    if (!result) {
        return lw_fail(LW_ERROR_VALUE, "lw_emit_interface's result is NULL");
    }
    Emission job = {kernel, inputs, input_count, options, NULL, NULL};
    lw_status status = run_emission(&job, emit_interface);
    *result = job.result;
    return status;
}

void lw_interface_free(lw_interface *description) {
    lw_release(description);
}
