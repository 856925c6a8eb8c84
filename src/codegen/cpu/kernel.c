/* Creates kernels, and generates their loops. */
#include "codegen/cpu/kernel.h"

#include <string.h>

#include "base/memory.h"
#include "base/os.h"
#include "codegen/cpu/generate.h"
#include "ir/ranges.h"

enum {
    PREFETCH_DISTANCE = 1024,
    LIGHT_BODY = 6,       /* instructions for each input */
    SHORT_BODY = 16,      /* in all: prefetches cost it a tenth of its speed in the cache */
    GATHERING_BODY = 40,  /* likewise: up to this, its look-ups take most of the time */
    UNROLLED_ROWS = 1536, /* instructions, in a loop over whole rows */
    STAND_IN_BLOCK = 8,   /* the interpreter's, where it only stands in for generated code */
    SPILLS_TO_SPARE = 64  /* for interleaving, and for what the rules add */
};

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

/* ---- Creating ---- */

typedef struct Creation {
    CpuKernel *kernel;
    const IrProgram *program;
    IrVariant variant;
} Creation;

static int count_op(const IrProgram *program, IrOp op) {
    int count = 0;
    for (IrValue value = program->loop_start; value < program->length; value++) {
        count += program->code[value].op == op;
    }
    return count;
}

/* The operands that the loop touches, and those that the prologue does too if `from_start`. */
static OperandSet find_used(const CpuKernel *kernel, bool from_start) {
    OperandSet used = {0};
    for (IrBody body = BODY_COMMON; body <= BODY_GENERAL; body++) {
        const IrProgram *walked = &kernel->bodies[body];
        for (IrValue value = from_start ? 0 : walked->loop_start; value < walked->length; value++) {
            if (lw_touches_operand(&walked->code[value])) {
                lw_set_add(&used, walked->code[value].immediate);
            }
        }
    }
    return used;
}

static void add_streams(const CpuKernel *kernel, OperandSet operands, Stream *streams,
                        size_t *count) {
    const IrProgram *program = &kernel->bodies[BODY_GENERAL];
    LW_FOR_EACH (i, operands) {
        streams[(*count)++] = (Stream){.operand = (uint8_t)i,
                                       .size = (uint16_t)lw_dtype_size(program->operands[i]),
                                       .is_output = i >= program->input_count,
                                       .is_strided = lw_set_has(kernel->strided, i)};
    }
}

static void find_streams(Arena *arena, CpuKernel *kernel) {
    size_t room = kernel->bodies[BODY_GENERAL].operand_count;
    OperandSet walked = find_used(kernel, false);
    kernel->used = find_used(kernel, true);
    kernel->streams = lw_arena_take(arena, room, sizeof(Stream));
    add_streams(kernel, walked, kernel->streams, &kernel->stream_count);
    for (size_t i = 0; i < kernel->stream_count; i++) {
        kernel->input_stream_count += !kernel->streams[i].is_output;
    }
    CpuFolding folding = kernel->folding;
    if (lw_set_is_empty(folding.partials)) {
        return;
    }
    OperandSet moving = lw_set_without(lw_set_union(walked, folding.stepping), folding.partials);
    kernel->used = lw_set_union(kernel->used, lw_set_union(moving, folding.partials));
    kernel->fold_streams = lw_arena_take(arena, room, sizeof(Stream));
    add_streams(kernel, moving, kernel->fold_streams, &kernel->fold_stream_count);
    kernel->first_partial = kernel->fold_stream_count;
    add_streams(kernel, folding.partials, kernel->fold_streams, &kernel->fold_stream_count);
    for (size_t i = kernel->first_partial; i < kernel->fold_stream_count; i++) {
        kernel->fold_streams[i].size = 0;
    }
}

/* Gives the scratch memory that the interpreter needs. */
static size_t add_interpreter(Arena *arena, CpuKernel *kernel, IrBody body, size_t largest_block) {
    const Interpreter *interpreter =
        lw_interpreter_create(arena, &kernel->bodies[body], largest_block);
    kernel->interpreted[body] = (CpuLoop){.interpreter = interpreter, .lanes = 1, .step = 1};
    return lw_interpreter_scratch_size(interpreter);
}

static void prepare_to_interpret(Arena *arena, CpuKernel *kernel) {
    kernel->scratch_size = add_interpreter(arena, kernel, BODY_COMMON, SIZE_MAX);
    if (kernel->may_bail) {
        size_t general_size = add_interpreter(arena, kernel, BODY_GENERAL, SIZE_MAX);
        kernel->scratch_size = larger(kernel->scratch_size, general_size);
    }
    for (LoopKind kind = 0; kind < LOOP_KIND_COUNT; kind++) {
        IrBody body = kind == LOOP_GENERAL ? BODY_GENERAL : BODY_COMMON;
        atomic_init(&kernel->loops[kind], &kernel->interpreted[body]);
    }
}

static size_t widest_value(const IrProgram *program) {
    size_t widest = sizeof(float);
    for (IrValue value = 0; value < program->length; value++) {
        widest = larger(widest, lw_ir_type_size(program->code[value].type));
    }
    return widest;
}

/* No code exists yet, so the interpreter's count of live values bounds the spills. */
static void prepare_to_generate(Arena *arena, CpuKernel *kernel) {
    const IrProgram *common = &kernel->bodies[BODY_COMMON];
    kernel->lanes = lw_choose_lanes(kernel->target, common);
    size_t stand_in_size = add_interpreter(arena, kernel, BODY_GENERAL, STAND_IN_BLOCK);
    size_t slots = lw_interpreter_slot_count(kernel->interpreted[BODY_GENERAL].interpreter);
    size_t vector_size = kernel->target->vector_size;
    size_t value_size = kernel->lanes * widest_value(&kernel->bodies[BODY_GENERAL]);
    size_t spills = slots * larger(value_size, vector_size) + SPILLS_TO_SPARE * vector_size;
    size_t lines = (larger(spills, stand_in_size) - 1) / CPU_SCRATCH_ALIGNMENT + 1;
    kernel->spill_size = lines * CPU_SCRATCH_ALIGNMENT;
    kernel->scratch_size = kernel->spill_size + kernel->stream_count * STAGE_SIZE;
}

static double estimate_cost(const CpuKernel *kernel) {
    const double nanoseconds_per_addition = 0.13; /* of a whole vector */
    const size_t interpreter_vector_size = 4;     /* as far as its speed goes */
    const IrProgram *program = &kernel->bodies[BODY_COMMON];
    size_t bytes = 0;
    for (IrValue value = program->loop_start; value < program->length; value++) {
        const IrInstruction *instruction = &program->code[value];
        bytes +=
            (size_t)lw_ir_cost(instruction->op) * larger(lw_ir_type_size(instruction->type), 4);
    }
    size_t vector_size = kernel->target ? kernel->target->vector_size : interpreter_vector_size;
    return nanoseconds_per_addition * (double)bytes / (double)vector_size;
}

static bool can_loop_over_rows(const CpuKernel *kernel) {
    size_t registers = kernel->stream_count;
    for (size_t i = 0; i < kernel->stream_count; i++) {
        registers += kernel->streams[i].is_strided;
    }
    return kernel->target->loops_over_rows && registers < kernel->target->stream_registers;
}

static IrProgram body_of(Arena *arena, const Creation *creation, IrBody body) {
    IrProgram program = lw_ir_specialise(arena, creation->program, creation->variant, body);
    program.operands =
        lw_arena_copy(arena, program.operands, program.operand_count, sizeof(lw_dtype));
    return creation->kernel->target ? lw_ir_tighten(arena, &program, creation->variant.uniform)
                                    : program;
}

static void prepare(Arena *arena, void *context) {
    const Creation *creation = context;
    CpuKernel *kernel = creation->kernel;
    IrProgram *bodies = kernel->bodies;
    bodies[BODY_COMMON] = body_of(arena, creation, BODY_COMMON);
    kernel->may_bail = lw_ir_find_bail(&bodies[BODY_COMMON]) != IR_NONE;
    bodies[BODY_GENERAL] =
        kernel->may_bail ? body_of(arena, creation, BODY_GENERAL) : bodies[BODY_COMMON];
    find_streams(arena, kernel);
    kernel->cost = estimate_cost(kernel);
    if (kernel->target) {
        prepare_to_generate(arena, kernel);
        kernel->has_row_loop = can_loop_over_rows(kernel);
    } else {
        prepare_to_interpret(arena, kernel);
    }
}

bool lw_cpu_takes_strides(size_t strided_count, size_t dense_count) {
    const Target *target = lw_host_target();
    return target && 2 * strided_count + dense_count <= target->stream_registers;
}

bool lw_cpu_generates_code(void) {
    return lw_host_target() != NULL;
}

bool lw_cpu_loops_over_rows(void) {
    const Target *target = lw_host_target();
    return target && target->loops_over_rows;
}

static lw_status create(const Target *target, const IrProgram *program, IrVariant variant,
                        CpuFolding folding, CpuKernel **kernel) {
    Creation creation = {lw_allocate(sizeof(CpuKernel)), program, variant};
    if (!creation.kernel) {
        return LW_ERROR_MEMORY;
    }
    *creation.kernel = (CpuKernel){.target = target,
                                   .strided = variant.strided,
                                   .consecutive = variant.consecutive,
                                   .folding = folding,
                                   .fetched_ahead = variant.fetched_ahead,
                                   .rereads = variant.rereads};
    lw_status status = lw_try(&creation.kernel->arena, prepare, &creation);
    if (status != LW_OK) {
        lw_cpu_free(creation.kernel);
        return status;
    }
    *kernel = creation.kernel;
    return LW_OK;
}

lw_status lw_cpu_create_for(const Target *target, const IrProgram *program, IrVariant variant,
                            CpuKernel **kernel) {
    return create(target, program, variant, (CpuFolding){0}, kernel);
}

lw_status lw_cpu_create(const IrProgram *program, IrVariant variant, CpuKernel **kernel) {
    return lw_cpu_create_for(lw_host_target(), program, variant, kernel);
}

lw_status lw_cpu_create_folding(const IrProgram *program, IrVariant variant, CpuFolding folding,
                                CpuKernel **kernel) {
    return create(lw_host_target(), program, variant, folding, kernel);
}

/* ---- Loops ---- */

static void free_loop(CpuLoop *loop) {
    if (loop && loop->code) {
        lw_os_unmap_code(loop->code, loop->code_size);
        lw_release(loop);
    }
}

typedef struct Generation {
    LoopRequest request;
    CpuLoop *loop;
} Generation;

static void generate_and_map(Arena *arena, void *context) {
    if (!LW_HAS_TARGETS) {
        return; /* so the linker drops the code generator */
    }
    Generation *generation = context;
    Assembly assembly = lw_generate(arena, &generation->request);
    CpuLoop *loop = lw_allocate(sizeof *loop);
    if (!loop) {
        lw_rethrow(arena, LW_ERROR_MEMORY);
    }
    *loop = (CpuLoop){.lanes = assembly.lanes,
                      .step = assembly.is_masked ? 1 : assembly.step,
                      .has_rows = assembly.has_rows,
                      .code_size = assembly.code.length};
    loop->code = lw_os_map_code(assembly.code.data, assembly.code.length);
    if (!loop->code) {
        lw_release(loop);
        return;
    }
    /* ISO C has no cast from an object pointer to a function pointer. */
    const char *entry = (const char *)loop->code + assembly.entry;
    memcpy(&loop->function, &entry, sizeof entry);
    generation->loop = loop;
}

static bool is_light(const CpuKernel *kernel) {
    const IrProgram *body = &kernel->bodies[BODY_COMMON];
    return (size_t)(body->length - body->loop_start) <= LIGHT_BODY * kernel->input_stream_count;
}

/* 0 unless they take most of its time, which they do not if they load whole vectors. */
static int count_gathers(const CpuKernel *kernel) {
    const IrProgram *body = &kernel->bodies[BODY_COMMON];
    bool is_short = body->length - body->loop_start <= GATHERING_BODY;
    return is_short && lw_set_is_empty(kernel->consecutive) ? count_op(body, IR_GATHER) : 0;
}

/* A loop that only reads, or does little else, runs some way ahead by itself. Near prefetches then
 * slow its trips to memory on Zen 3, and to the cache on Zen 5. */
static int32_t prefetch_distance_of(const CpuKernel *kernel, LoopKind kind) {
    if (!lw_set_is_empty(kernel->fetched_ahead)) {
        return CPU_FAR_AHEAD;
    }
    const IrProgram *body = &kernel->bodies[BODY_COMMON];
    bool is_short = kind != LOOP_STREAMED && body->length - body->loop_start <= SHORT_BODY;
    return kernel->rereads || kind >= LOOP_FOLDING || is_light(kernel) || is_short
               ? 0
               : PREFETCH_DISTANCE;
}

static void request_folding(const CpuKernel *kernel, LoopKind kind, LoopRequest *request) {
    const Target *target = kernel->target;
    request->shape = kind < LOOP_RUNS ? SHAPE_FOLDING : SHAPE_RUNS;
    request->step = (size_t)CPU_SHORTEST_PERIOD << (kind - LOOP_FOLDING) % PERIOD_COUNT;
    request->folding = kernel->folding;
    request->streams = kernel->fold_streams;
    request->stream_count = kernel->fold_stream_count;
    request->has_rows = target->loops_over_rows && kernel->first_partial < target->stream_registers;
}

/* Each of the groups is one element of a stream. */
static void request_halving(const CpuKernel *kernel, LoopKind kind, Stream *streams,
                            LoopRequest *request) {
    request->shape = SHAPE_HALVING;
    request->program = &kernel->bodies[BODY_GENERAL];
    CpuGroups groups = {(size_t)2 << (kind - LOOP_HALVING) / 2, (kind - LOOP_HALVING) % 2};
    request->halving =
        (Halving){.groups = groups, .combines = {request->program}, .combine_count = 1};
    request->streams = streams;
    request->stream_count = 0;
    for (const Stream *own = kernel->streams; own < kernel->streams + kernel->stream_count; own++) {
        if (own->is_output || own->operand < request->program->input_count / 2) {
            Stream *stream = &streams[request->stream_count++];
            *stream = *own;
            stream->size *= own->is_output ? 1 : groups.width << groups.have_gaps;
        }
    }
}

/* It reads the kernel's second operand and writes its third, as lw_lower_halving describes. */
static void request_scanning(const CpuKernel *kernel, LoopKind kind, Stream *streams,
                             LoopRequest *request) {
    bool scans = kind != LOOP_PAIRING;
    request->shape = SHAPE_HALVING;
    request->program = &kernel->bodies[BODY_GENERAL];
    request->halving =
        (Halving){.tree = scans ? TREE_OF_PREFIXES : TREE_OF_PAIRS,
                  .groups.width = scans ? (size_t)2 << (kind - LOOP_SCANNING) : CPU_WIDEST_GROUP,
                  .combines = {request->program},
                  .combine_count = 1};
    request->streams = memcpy(streams, kernel->streams, 2 * sizeof *streams);
    streams[0].size *= scans ? SCANNED_VECTORS : CPU_WIDEST_GROUP;
    streams[1].size *= scans ? SCANNED_VECTORS : 1;
}

static LoopRequest request_loop(const CpuKernel *kernel, LoopKind kind, Stream *room) {
    bool is_narrow = kind == LOOP_NARROW || kind == LOOP_GENERAL || kind == LOOP_NARROW_ROWS;
    LoopRequest request = {.target = kernel->target,
                           .program =
                               &kernel->bodies[kind == LOOP_GENERAL ? BODY_GENERAL : BODY_COMMON],
                           .lanes = kernel->lanes,
                           .shape = is_narrow               ? SHAPE_NARROW
                                    : kind == LOOP_STREAMED ? SHAPE_STREAMED
                                                            : SHAPE_WIDE,
                           .has_rows = lw_is_row_loop(kind),
                           .step = kind == LOOP_SHORT_ROWS ? SHORT_ROW_STEP : 0,
                           .prefetch_distance = prefetch_distance_of(kernel, kind),
                           .only_prefetched = kernel->fetched_ahead,
                           .streams = kernel->streams,
                           .stream_count = kernel->stream_count,
                           .strided = kernel->strided,
                           .consecutive = kernel->consecutive,
                           .gathers = count_gathers(kernel),
                           .mostly_moves = is_light(kernel) && !lw_set_is_empty(kernel->strided),
                           .scratch_size = kernel->spill_size};
    if (kind >= LOOP_PAIRING) {
        request_scanning(kernel, kind, room, &request);
    } else if (kind >= LOOP_HALVING) {
        request_halving(kernel, kind, room, &request);
    } else if (kind >= LOOP_FOLDING) {
        request_folding(kernel, kind, &request);
    }
    return request;
}

/* Threads may race to generate a loop, and the first to finish wins: a lock could be held across a
 * fork. Only a lack of memory leaves the loop NULL, to be tried again. */
static lw_status publish(CpuKernel *kernel, LoopKind kind, const LoopRequest *request) {
    Generation generation = {*request, &kernel->interpreted[BODY_GENERAL]};
    Arena arena = {0};
    lw_status status = lw_try(&arena, generate_and_map, &generation);
    lw_arena_free(&arena);
    if (status == LW_ERROR_MEMORY) {
        return status;
    }
    CpuLoop *none = NULL;
    if (!atomic_compare_exchange_strong(&kernel->loops[kind], &none, generation.loop)) {
        free_loop(generation.loop);
    }
    return LW_OK;
}

static lw_status publish_loop(CpuKernel *kernel, LoopKind kind) {
    if (atomic_load(&kernel->loops[kind])) {
        return LW_OK;
    }
    Stream room[LW_MAX_OPERANDS];
    LoopRequest request = request_loop(kernel, kind, room);
    return publish(kernel, kind, &request);
}

const CpuLoop *lw_make_loop(CpuKernel *kernel, LoopKind kind) {
    return publish_loop(kernel, kind) == LW_OK ? atomic_load(&kernel->loops[kind])
                                               : &kernel->interpreted[BODY_GENERAL];
}

static bool may_need(const CpuKernel *kernel, LoopKind kind) {
    return lw_is_row_loop(kind) ? kernel->has_row_loop : kind != LOOP_GENERAL || kernel->may_bail;
}

lw_status lw_cpu_finish(CpuKernel *kernel) {
    lw_status status = LW_OK;
    for (LoopKind kind = 0; kind < LOOP_FOLDING && status == LW_OK; kind++) {
        status = may_need(kernel, kind) ? publish_loop(kernel, kind) : LW_OK;
    }
    return status;
}

lw_status lw_cpu_finish_fold(CpuKernel *kernel, size_t period) {
    return publish_loop(kernel, lw_folding_loop(period));
}

lw_status lw_cpu_finish_halving(CpuKernel *kernel, CpuGroups groups) {
    return publish_loop(kernel, lw_halving_loop(groups));
}

bool lw_cpu_prepare_rows(CpuKernel *kernel, CpuKernel *const *combines, size_t count,
                         size_t length) {
    const IrProgram *body = &kernel->bodies[BODY_COMMON];
    LoopKind kind = lw_whole_rows_loop(length);
    if (kernel->may_bail || (size_t)(body->length - body->loop_start) * length > UNROLLED_ROWS) {
        return false;
    }
    if (!atomic_load(&kernel->loops[kind])) {
        Stream streams[LW_MAX_OPERANDS];
        for (size_t i = 0; i < kernel->stream_count; i++) { /* a row is one element of each */
            streams[i] = kernel->streams[i];
            bool stands = lw_set_has(lw_set_union(kernel->folding.partials, kernel->folding.shared),
                                     streams[i].operand);
            streams[i].size *= streams[i].is_output ? 1 : stands ? 0 : length;
        }
        LoopRequest request = request_loop(kernel, LOOP_WIDE, NULL);
        request.shape = SHAPE_HALVING;
        request.prefetch_distance = prefetch_distance_of(kernel, kind);
        request.streams = streams;
        request.halving = (Halving){.groups = {length, false},
                                    .combine_count = count,
                                    .fold = body,
                                    .folding = kernel->folding};
        for (size_t i = 0; i < count; i++) {
            request.halving.combines[i] = &combines[i]->bodies[BODY_GENERAL];
        }
        publish(kernel, kind, &request);
    }
    const CpuLoop *loop = atomic_load(&kernel->loops[kind]);
    return loop && loop->function;
}

void lw_cpu_free(CpuKernel *kernel) {
    if (!kernel) {
        return;
    }
    for (LoopKind kind = 0; kind < LOOP_KIND_COUNT; kind++) {
        free_loop(atomic_load(&kernel->loops[kind]));
    }
    lw_arena_free(&kernel->arena);
    lw_release(kernel);
}

/* ---- Facts ---- */

bool lw_cpu_is_interpreted(const CpuKernel *kernel) {
    for (LoopKind kind = 0; kind < LOOP_KIND_COUNT; kind++) {
        const CpuLoop *loop = atomic_load(&kernel->loops[kind]);
        /* Its fixed step may need too much scratch memory, and other generated code then runs. */
        if (loop && !loop->code && kind != LOOP_SHORT_ROWS) {
            return true;
        }
    }
    return false;
}

size_t lw_cpu_scratch_size(const CpuKernel *kernel) {
    return kernel->scratch_size;
}

double lw_cpu_cost(const CpuKernel *kernel) {
    return kernel->cost;
}

size_t lw_cpu_fold_lanes(const CpuKernel *kernel) {
    size_t narrowest = SIZE_MAX;
    size_t widest = 0;
    bool has_bool_partials = false;
    for (const Stream *stream = kernel->streams; stream < kernel->streams + kernel->stream_count;
         stream++) {
        narrowest = stream->size < narrowest ? stream->size : narrowest;
        widest = larger(widest, stream->size);
        has_bool_partials |= stream->size == 1 && stream->is_output;
    }
    if (!kernel->target) {
        return CPU_LONGEST_PERIOD;
    }
    /* Four vectors of 32-bit lanes pack into one of bools. */
    size_t size = widest < sizeof(float)                         ? narrowest
                  : widest < sizeof(double) || has_bool_partials ? sizeof(float)
                                                                 : sizeof(double);
    return kernel->target->vector_size >> lw_lowest_bit(size);
}

CpuRuns lw_cpu_runs(const CpuKernel *kernel) {
    const CpuRuns none = {1, 1};
    size_t size = 0;
    for (const Stream *stream = kernel->streams; stream < kernel->streams + kernel->stream_count;
         stream++) {
        bool is_partial = lw_set_has(kernel->folding.partials, stream->operand);
        size = size || is_partial ? size : stream->size;
        if (stream->size != (is_partial ? sizeof(int64_t) : size)) {
            return none;
        }
    }
    return kernel->target && (size == 1 || size == 2)
               ? (CpuRuns){sizeof(int64_t) / size, kernel->target->vector_size / size}
               : none;
}
