#include "codegen/source/kernel.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "codegen/source/row_routines.h"

/* The kernels' own variables, which the program's names must avoid. */
static const char *const own_names[] = {
    "Parameters", "any_rare", "blocks",      "column",     "count",      "end",        "first",
    "group",      "groups",   "groups_x",    "index",      "invocation", "is_rare",    "lane",
    "lanes",      "level",    "local_index", "parameters", "row",        "row_length", "span"};

/* ---- Arguments ---- */

static void add_argument(Kernel *kernel, lw_argument_kind kind, const char *name, lw_dtype dtype,
                         int32_t operand, int32_t axis) {
    Arena *arena = kernel->job->writer.arena;
    kernel->arguments =
        lw_arena_grow(arena, kernel->arguments, kernel->argument_count, sizeof(lw_argument));
    kernel->arguments[kernel->argument_count++] =
        (lw_argument){.kind = kind,
                      .name = name,
                      .dtype = dtype,
                      .operand = operand,
                      .axis = axis,
                      .is_per_row = operand >= 0 && kernel->job->arrays.ports[operand].is_per_row};
}

static const char *derived_name(Kernel *kernel, const char *name, const char *ending) {
    return lw_name_local(&kernel->code,
                         lw_format(kernel->job->writer.arena, "%s_%s", name, ending));
}

static void add_strides(Kernel *kernel, const char *name, int32_t operand) {
    add_argument(kernel, LW_ARGUMENT_OFFSET, derived_name(kernel, name, "offset"),
                 kernel->index_dtype, operand, 0);
    for (int32_t axis = 0; axis < kernel->job->options.rank; axis++) {
        const char *ending = lw_format(kernel->job->writer.arena, "stride%d", (int)axis);
        add_argument(kernel, LW_ARGUMENT_STRIDE, derived_name(kernel, name, ending),
                     kernel->stride_dtype, operand, axis);
    }
}

static void add_array(Kernel *kernel, size_t index) {
    const Port *port = &kernel->job->arrays.ports[index];
    const char *name = port->name ? port->name : "result";
    int32_t operand = (int32_t)index;
    kernel->first_arguments[index] = kernel->argument_count;
    if (port->access == LW_ACCESS_UNIFORM) {
        for (int part = 0; part < lw_part_count(port->dtype); part++) {
            const char *wanted = lw_part_count(port->dtype) == 2
                                     ? lw_part_name(kernel->job->writer.arena, name, part)
                                     : name;
            add_argument(kernel, LW_ARGUMENT_VALUE, lw_name_local(&kernel->code, wanted),
                         lw_dtype_component(port->dtype), operand, part);
        }
    } else if (port->access != LW_ACCESS_CONSTANT && port->role != ROLE_POSITION) {
        add_argument(kernel, LW_ARGUMENT_BUFFER, lw_name_local(&kernel->code, name), port->dtype,
                     operand, 0);
    }
    if (port->access == LW_ACCESS_STRIDED && port->role != ROLE_TABLE && !kernel->job->is_shaped) {
        add_strides(kernel, name, operand);
    }
}

static void name_indices(Kernel *kernel) {
    const SourceJob *job = kernel->job;
    for (size_t i = 0; i < job->port_count; i++) {
        const Port *port = &job->ports[i];
        if (port->access == LW_ACCESS_STRIDED) {
            kernel->indices[i] = job->is_shaped && port->role != ROLE_TABLE
                                     ? lw_shaped_index(job, i)
                                     : derived_name(kernel, port->name, "index");
        }
    }
}

/* The first axis needs no extent, and nor does that of the rows. */
static void add_arguments(Kernel *kernel) {
    const SourceJob *job = kernel->job;
    add_argument(kernel, LW_ARGUMENT_COUNT, "count", kernel->index_dtype, -1, 0);
    if (kernel->rows) {
        add_argument(kernel, LW_ARGUMENT_ROW_LENGTH, "row_length", kernel->index_dtype, -1, 0);
    }
    if (lw_takes_spans(job)) {
        add_argument(kernel, ARGUMENT_SPAN, lw_name_local(&kernel->code, "span_length"),
                     kernel->index_dtype, -1, 0);
    }
    if (job->task->scan.carry_count > 0) {
        add_argument(kernel, ARGUMENT_FIRST_SPAN, lw_name_local(&kernel->code, "first_span"),
                     kernel->index_dtype, -1, 0);
    }
    if (job->writer.dialect->shader && job->writer.dialect->shader->needs_groups_x) {
        add_argument(kernel, LW_ARGUMENT_GROUPS_X, "groups_x", LW_UINT32, -1, 0);
    }
    for (int32_t axis = 1; axis < job->options.rank - (kernel->rows != NULL); axis++) {
        const char *name =
            lw_name_local(&kernel->code, lw_format(job->writer.arena, "extent%d", (int)axis));
        add_argument(kernel, LW_ARGUMENT_EXTENT, name, kernel->index_dtype, -1, axis);
    }
    for (size_t i = 0; i < job->arrays.count; i++) {
        if (!job->arrays.ports[i].is_unused) {
            add_array(kernel, i);
        }
    }
    name_indices(kernel);
}

/* The outputs take the first numbers where only that keeps them among those that can be written. */
static bool binds_outputs_first(const SourceJob *job, uint32_t buffer_count) {
    const ShaderSyntax *shader = job->writer.dialect->shader;
    if (shader && shader->last_binding && buffer_count > shader->last_binding) {
        lw_throw(job->writer.arena, LW_ERROR_LIMIT, "a kernel in %s is limited to %u arrays",
                 job->writer.dialect->name, shader->last_binding);
    }
    return shader && buffer_count > shader->last_output_binding &&
           job->arrays.count - job->arrays.input_count <= shader->last_output_binding;
}

/* Gives the size of the uniform buffer. */
static uint32_t place_arguments(Kernel *kernel) {
    const SourceJob *job = kernel->job;
    uint32_t buffer_count = 0;
    for (size_t i = 0; i < kernel->argument_count; i++) {
        buffer_count += kernel->arguments[i].kind == LW_ARGUMENT_BUFFER;
    }
    uint32_t binding = binds_outputs_first(job, buffer_count)
                           ? (uint32_t)(job->arrays.count - job->arrays.input_count)
                           : 0;
    uint32_t bytes = 0;
    uint32_t pool_bytes = 0;
    for (size_t i = 0; i < kernel->argument_count; i++) {
        lw_argument *argument = &kernel->arguments[i];
        if (!kernel->job->writer.dialect->shader) {
            argument->position = (uint32_t)i;
        } else if (argument->kind == LW_ARGUMENT_BUFFER && kernel->job->pool_length) {
            argument->position = pool_bytes;
            pool_bytes += kernel->job->pool_length * (uint32_t)lw_dtype_size(argument->dtype);
        } else if (argument->kind == LW_ARGUMENT_BUFFER) {
            binding = binding == buffer_count ? 1 : binding + 1;
            argument->position = binding;
        } else {
            argument->position = bytes;
            bytes += 4;
        }
    }
    return (bytes + 15) / 16 * 16;
}

const lw_argument *lw_port_argument(const Kernel *kernel, size_t port) {
    return &kernel->arguments[kernel->first_arguments[kernel->job->ports[port].array]];
}

const char *lw_argument_value(const Kernel *kernel, const lw_argument *argument) {
    const ShaderSyntax *shader = kernel->job->writer.dialect->shader;
    return shader ? LW_FILL(kernel->job->writer.arena, shader->uniform, argument->name)
                  : argument->name;
}

const char *lw_value_of_kind(const Kernel *kernel, lw_argument_kind kind) {
    const lw_argument *argument = kernel->arguments;
    while (argument->kind != kind) {
        argument++;
    }
    return lw_argument_value(kernel, argument);
}

/* ---- One element ---- */

const char *lw_element_index(const Kernel *kernel, size_t port) {
    if (kernel->job->ports[port].access == LW_ACCESS_BUFFER) {
        return "0";
    }
    return kernel->indices[port] ? kernel->indices[port] : "index";
}

const char *lw_declare_index(Kernel *kernel, const char *name, const char *value) {
    Writer *writer = &kernel->job->writer;
    lw_declare(&kernel->code, writer->dialect->variables->constant,
               lw_type_name(writer, kernel->index_dtype), name, value);
    return name;
}

const char *lw_index_as(Kernel *kernel, lw_dtype dtype, const char *index) {
    return dtype == kernel->index_dtype ? index : lw_cast_text(&kernel->job->writer, dtype, index);
}

/* The element's position along each axis. */
static const char **write_positions(Kernel *kernel) {
    Arena *arena = kernel->job->writer.arena;
    const char **positions =
        lw_arena_allocate(arena, (size_t)kernel->job->options.rank + 1, sizeof *positions);
    positions[0] = kernel->rows ? "row" : "index";
    if (kernel->rows) {
        positions[kernel->job->options.rank - 1] = "column";
    }
    for (size_t i = kernel->argument_count; i-- > 0;) {
        const lw_argument *extent = &kernel->arguments[i];
        if (extent->kind == LW_ARGUMENT_EXTENT) {
            const char *length = lw_argument_value(kernel, extent);
            const char *name =
                lw_name_local(&kernel->code, lw_format(arena, "position%d", (int)extent->axis));
            positions[extent->axis] =
                lw_declare_index(kernel, name, lw_format(arena, "%s %% %s", positions[0], length));
            name = lw_name_local(&kernel->code, extent->axis == 1 ? "position0" : "outer");
            positions[0] =
                lw_declare_index(kernel, name, lw_format(arena, "%s / %s", positions[0], length));
        }
    }
    return positions;
}

/* A shader's sum is unsigned, and wraps to the right index where a stride is negative. */
static void write_strided_index(Kernel *kernel, size_t port, const char *const *positions) {
    Writer *writer = &kernel->job->writer;
    const lw_argument *offset = lw_port_argument(kernel, port);
    offset += offset->kind == LW_ARGUMENT_BUFFER;
    Text sum = {.arena = writer->arena};
    lw_print(&sum, "%s", lw_argument_value(kernel, offset));
    for (int32_t axis = 0; axis < kernel->job->options.rank; axis++) {
        const char *stride = lw_argument_value(kernel, offset + 1 + axis);
        stride = kernel->stride_dtype == kernel->index_dtype
                     ? stride
                     : lw_cast_text(writer, kernel->index_dtype, stride);
        lw_print(&sum, "\n%*s+ %s * %s", 4 * kernel->code.depth + 4, "", positions[axis], stride);
    }
    lw_declare_index(kernel, kernel->indices[port], sum.bytes);
}

const char *const *lw_write_call(Kernel *kernel, const Routine *routine, Strings arguments) {
    Arena *arena = kernel->job->writer.arena;
    const char **results = lw_arena_allocate(arena, routine->results.count, sizeof *results);
    if (routine->results.count == 1) {
        results[0] = lw_call_text(&kernel->code, routine->printed_name, arguments);
        return results;
    }
    for (size_t i = 0; i < routine->results.count; i++) {
        const char *name = routine->results.items[i].name;
        results[i] = lw_name_local(&kernel->code, name ? name : "value");
    }
    lw_call_procedure(&kernel->code, routine, arguments, results);
    return results;
}

bool lw_reads_input(const SourceJob *job, const Routine *routine, lw_access access) {
    for (size_t i = 0; i < routine->parameters.count; i++) {
        size_t port = (size_t)routine->parameters.items[i].origin.number;
        if (port < job->input_count && job->ports[port].access == access &&
            !job->ports[port].is_still) {
            return true;
        }
    }
    return false;
}

static Strings list_arguments_of(Kernel *kernel, Accessors accessors, const Routine *routine) {
    const SourceJob *job = kernel->job;
    Strings arguments = {0};
    for (size_t i = 0; i < routine->parameters.count; i++) {
        Origin origin = routine->parameters.items[i].origin;
        size_t port = (size_t)origin.number;
        lw_add_string(job->writer.arena, &arguments,
                      origin.number < 0          ? kernel->hoisted[~origin.number]
                      : port >= job->input_count ? kernel->derived[port][origin.part]
                      : job->ports[port].role == ROLE_POSITION
                          ? lw_index_as(kernel, job->ports[port].dtype, kernel->indices[port])
                          : accessors.read(kernel, port, origin.part));
    }
    return arguments;
}

/* With look-ups, the routine takes every input. */
Strings lw_read_arguments(Kernel *kernel, Accessors accessors, const Routine *routine) {
    const SourceJob *job = kernel->job;
    const char *const *positions = NULL;
    size_t previous = SIZE_MAX;
    for (size_t i = 0; i < routine->parameters.count; i++) {
        size_t port = (size_t)routine->parameters.items[i].origin.number;
        if (port < job->input_count && kernel->indices[port] && port != previous &&
            job->ports[port].role != ROLE_TABLE && !job->is_shaped) {
            positions = positions ? positions : write_positions(kernel);
            write_strided_index(kernel, port, positions);
        }
        previous = port;
    }
    for (size_t i = 0; i < job->lookup_count; i++) {
        const Lookup *lookup = &job->lookups[i];
        const char *offset = *lw_write_call(kernel, lookup->locate,
                                            list_arguments_of(kernel, accessors, lookup->locate));
        if (job->task->loop.operands[lookup->port].offset != 0) {
            offset =
                lw_format(job->writer.arena, "%s + %s", lw_shaped_index(job, lookup->port), offset);
        }
        lw_declare_index(kernel, kernel->indices[lookup->port], offset);
    }
    return list_arguments_of(kernel, accessors, routine);
}

void lw_write_element(Kernel *kernel, Accessors accessors, const Routine *routine) {
    lw_write_results(kernel, accessors, routine,
                     lw_write_call(kernel, routine, lw_read_arguments(kernel, accessors, routine)));
}

void lw_write_results(Kernel *kernel, Accessors accessors, const Routine *routine,
                      const char *const *results) {
    for (size_t i = 0; i < routine->results.count;) {
        size_t port = (size_t)routine->results.items[i].origin.number;
        accessors.write(kernel, port, results + i);
        i += (size_t)lw_part_count(kernel->job->ports[port].dtype);
    }
}

/* ---- The rule for calling it ---- */

static const char *describe_buffer(const SourceJob *job, const Port *port) {
    bool is_output = port >= job->arrays.ports + job->arrays.input_count;
    if (port->access == LW_ACCESS_BUFFER) {
        return "scalar input, in element 0";
    }
    if (job->is_shaped) {
        return lw_format(job->writer.arena, "%s of shape %s", is_output ? "output" : "input",
                         port->shape);
    }
    if (is_output) {
        return port->is_per_row ? "output, with one element a row" : "output";
    }
    return port->access == LW_ACCESS_STRIDED ? "strided input" : "input";
}

static const char *describe_argument(const Kernel *kernel, const lw_argument *argument) {
    const SourceJob *job = kernel->job;
    Arena *arena = job->writer.arena;
    bool is_count = argument->kind == LW_ARGUMENT_COUNT;
    if (job->is_shaped && (is_count || argument->kind == LW_ARGUMENT_ROW_LENGTH)) {
        return lw_format(arena, "must be %" PRId64,
                         is_count ? job->task->loop.length : job->task->row_length);
    }
    switch (argument->kind) {
    case LW_ARGUMENT_BUFFER:
        return describe_buffer(job, &job->arrays.ports[argument->operand]);
    case LW_ARGUMENT_VALUE:
        return "scalar input";
    case LW_ARGUMENT_COUNT:
        return kernel->rows ? "how many rows there are" : "how many elements each output has";
    case LW_ARGUMENT_ROW_LENGTH:
        return "the length of the last axis";
    case LW_ARGUMENT_EXTENT:
        return lw_format(arena, "the outputs' length along axis %d", (int)argument->axis);
    case LW_ARGUMENT_OFFSET:
        return "of its first element, in elements";
    case LW_ARGUMENT_STRIDE:
        return "in elements; 0 broadcasts";
    case LW_ARGUMENT_GROUPS_X:
        return "how many groups the grid has along x";
    default:
        return argument->kind == ARGUMENT_SPAN ? "the length of a span"
                                               : "the number of the first span";
    }
}

static void list_arguments(const Kernel *kernel, Text *comment) {
    int name_width = 0;
    for (size_t i = 0; i < kernel->argument_count; i++) {
        int length = (int)strlen(kernel->arguments[i].name);
        name_width = length > name_width ? length : name_width;
    }
    lw_print(comment, "//\n");
    for (size_t i = 0; i < kernel->argument_count; i++) {
        const lw_argument *argument = &kernel->arguments[i];
        const char *place = !kernel->job->writer.dialect->shader   ? "argument"
                            : argument->kind == LW_ARGUMENT_BUFFER ? "binding"
                                                                   : "binding 0, byte";
        lw_print(
            comment, "//   %-*s  %-*s  %-10s  %s\n", kernel->job->writer.dialect->shader ? 19 : 12,
            lw_format(comment->arena, "%s %u", place, argument->position), name_width,
            argument->name, lw_dtype_name(argument->dtype), describe_argument(kernel, argument));
    }
    lw_print(comment, "//\n");
}

static void describe_call(const Kernel *kernel, const lw_interface *call, Text *comment) {
    Arena *arena = comment->arena;
    list_arguments(kernel, comment);
    if (kernel->job->is_shaped) {
        lw_comment(comment,
                   "It is only for these shapes, in C order. No output may overlap an input.");
    }
    if (call->group_size == 0) {
        lw_comment(comment, "One call computes every element, in the default rounding mode.");
        return;
    }
    const char *groups = call->group_elements == 1
                             ? "count"
                             : lw_format(arena, "ceil(count / %u)", call->group_elements);
    lw_comment(comment, lw_format(arena,
                                  "Dispatch at least %s groups of size %u, in a grid of one or two "
                                  "dimensions.",
                                  groups, call->group_size));
    if (call->uniform_bytes) {
        lw_comment(comment, lw_format(arena,
                                      "An array has fewer than 2^31 elements. "
                                      "Binding 0 is a uniform buffer of %u bytes.",
                                      call->uniform_bytes));
    } else if (kernel->width > 1) {
        lw_comment(comment, lw_format(arena, "Each dense array is aligned to %u of its elements.",
                                      kernel->width));
    }
    if (call->array_multiple > 1) {
        lw_comment(comment, lw_format(arena,
                                      "Each dense array has room for a multiple of %u elements. "
                                      "Those past its end keep their values.",
                                      call->array_multiple));
    }
}

/* ---- The kernel ---- */

/* A shader's buffers hold words, and only one invocation may write each. */
static uint32_t most_in_a_word(const SourceJob *job, size_t first, uint32_t at_least) {
    for (size_t i = first; job->writer.dialect->shader && i < job->arrays.count; i++) {
        const Port *port = &job->arrays.ports[i];
        uint32_t count = port->is_half ? 1 : (uint32_t)(4 / lw_dtype_size(port->dtype));
        bool is_dense =
            port->access == LW_ACCESS_DEFAULT || (job->is_shaped && !lw_is_scalar(port));
        at_least = is_dense && count > at_least ? count : at_least;
    }
    return at_least;
}

static Kernel start_kernel(SourceJob *job) {
    Arena *arena = job->writer.arena;
    bool is_shader = job->writer.dialect->shader != NULL;
    Kernel kernel = {
        .job = job,
        .code = lw_start_code(&job->writer),
        .first_arguments = lw_arena_allocate(arena, job->arrays.count, sizeof(size_t)),
        .items = lw_arena_allocate(arena, job->port_count, sizeof(char *)),
        .indices = lw_arena_allocate(arena, job->port_count, sizeof(char *)),
        .index_dtype = is_shader ? LW_UINT32 : LW_INT64,
        .stride_dtype = is_shader ? LW_INT32 : LW_INT64,
    };
    while (job->options.widths >> kernel.width != 1) {
        kernel.width++;
    }
    kernel.lanes =
        !lw_is_map(job->task) ? 1 : most_in_a_word(job, job->arrays.input_count, kernel.width);
    for (size_t i = 0; i < LW_COUNT(own_names); i++) {
        if (strcmp(job->options.entry, own_names[i]) == 0) {
            lw_throw(arena, LW_ERROR_VALUE,
                     "the entry point cannot be called '%s', which the kernel uses", own_names[i]);
        }
        lw_reserve_local(&kernel.code, own_names[i]);
    }
    lw_reserve_global(&job->writer, job->options.entry);
    return kernel;
}

static Routine *make_locate(Kernel *kernel, const Lookup *lookup) {
    const SourceJob *job = kernel->job;
    Slots offset = {0};
    lw_add_slot(job->writer.arena, &offset,
                (Slot){.dtype = kernel->index_dtype, .value = lookup->offset});
    Routine routine = lw_finish_function(&job->builder, "locate", offset, (Slots){0});
    return lw_arena_copy(job->writer.arena, &routine, 1, sizeof routine);
}

static Routine *write_compute(Kernel *kernel) {
    SourceJob *job = kernel->job;
    Slots results = {0};
    for (size_t port = job->input_count; port < job->port_count; port++) {
        lw_add_output(job, &results, port);
    }
    Routine routine =
        lw_finish_function(&job->builder, "compute", results, job->builder.parameters);
    Routine *compute = lw_arena_copy(job->writer.arena, &routine, 1, sizeof routine);
    Routine *roots[LW_MAX_OPERANDS] = {compute};
    for (size_t i = 0; i < job->lookup_count; i++) {
        roots[i + 1] = job->lookups[i].locate = make_locate(kernel, &job->lookups[i]);
    }
    lw_inline_helpers(&job->module, roots, job->lookup_count + 1);
    for (size_t i = 0; i < job->lookup_count; i++) {
        lw_write_routine(&job->writer, job->lookups[i].locate, job->site);
    }
    lw_prepare_for_loop(job, compute);
    lw_write_outputs(job, compute, results);
    lw_write_for_loop(job, compute, job->site);
    return compute;
}

lw_interface lw_write_kernel(SourceJob *job, Text *comment) {
    Kernel kernel = start_kernel(job);
    if (!lw_is_map(job->task)) {
        kernel.rows = lw_write_row_routines(job);
    } else {
        kernel.compute = write_compute(&kernel);
    }
    add_arguments(&kernel);
    lw_interface call = {
        .entry = job->options.entry,
        .arguments = kernel.arguments,
        .argument_count = kernel.argument_count,
        .group_size = job->options.group_size,
        .group_elements =
            kernel.rows ? job->options.group_size != 0 : job->options.group_size * kernel.lanes,
        .uniform_bytes = place_arguments(&kernel),
        .array_multiple = job->writer.dialect->shader ? most_in_a_word(job, 0, kernel.lanes) : 1,
        .count = job->is_shaped ? (uint64_t)job->task->loop.length : 0,
        .row_length = job->is_shaped ? (uint64_t)job->task->row_length : 0,
    };
    if (job->writer.dialect->shader) {
        lw_write_shader_kernel(&kernel);
    } else {
        lw_write_pointer_kernel(&kernel);
    }
    lw_finish_code(&kernel.code);
    describe_call(&kernel, &call, comment);
    return call;
}
