/* Builds routines. To the IR's builder, a parameter or a call's result is a load. */
#include "codegen/source/routine.h"

#include <inttypes.h>
#include <string.h>

#include "lang/check/promotion.h"

/* As in lowering, the builder also holds constants and code that turns out to be dead. */
enum { MAX_OPERATIONS = 4 * LW_MAX_INSTRUCTIONS };

lw_dtype lw_value_dtype(IrType type, bool is_signed) {
    static const lw_dtype dtypes[IR_TYPE_COUNT][2] = {
        [IR_MASK] = {LW_BOOL, LW_BOOL},      [IR_I32] = {LW_UINT32, LW_INT32},
        [IR_I64] = {LW_UINT64, LW_INT64},    [IR_F32] = {LW_FLOAT32, LW_FLOAT32},
        [IR_F64] = {LW_FLOAT64, LW_FLOAT64},
    };
    return dtypes[type][is_signed];
}

FunctionBuilder lw_start_function(SourceModule *module) {
    return (FunctionBuilder){.module = module, .ir = lw_ir_builder(module->arena, NULL, 0, 0)};
}

void lw_add_slot(Arena *arena, Slots *slots, Slot slot) {
    slots->items = lw_arena_grow(arena, slots->items, slots->count, sizeof slot);
    slots->items[slots->count++] = slot;
}

static Operation describe(const FunctionBuilder *builder, const IrInstruction *instruction) {
    size_t arity = (size_t)lw_ir_ops[instruction->op].arity;
    Operation operation = {
        .kind = instruction->op == IR_CONSTANT ? OPERATION_CONSTANT : OPERATION_PRIMITIVE,
        .op = instruction->op,
        .type = instruction->type,
        .bits = instruction->op == IR_CONSTANT ? instruction->immediate : 0,
        .arguments = lw_arena_copy(builder->ir.arena, instruction->args, arity, sizeof(IrValue)),
        .argument_count = arity,
        .site = builder->site};
    if (operation.op == IR_LOOKUP) {
        operation.table = builder->ir.program.tables[instruction->immediate];
    }
    return operation;
}

/* Whether a mask plainly keeps an int32's sign bit clear. */
static bool is_never_negative(const FunctionBuilder *builder, IrValue value, int depth) {
    const Operation *operation = &builder->operations[value];
    if (operation->kind != OPERATION_PRIMITIVE || depth == 0) {
        return operation->kind == OPERATION_CONSTANT && operation->type == IR_I32 &&
               operation->bits <= INT32_MAX;
    }
    if (operation->op == IR_MAX && operation->type == IR_I32) {
        return is_never_negative(builder, operation->arguments[0], depth - 1);
    }
    return operation->op == IR_AND && is_never_negative(builder, operation->arguments[1], 0);
}

/* C compilers warn of a comparison of integers whose answer is plain. Of bools, xor is one. A
 * shader finds NaN by its bits. */
static IrInstruction settle_comparison(const FunctionBuilder *builder, IrInstruction test) {
    if (test.op != IR_XOR && !lw_ir_is_comparison(test.op)) {
        return test;
    }
    const Operation *right = &builder->operations[test.args[1]];
    bool is_plain = test.args[0] == test.args[1]
                        ? !lw_ir_is_float(right->type) || builder->module->dialect->shader
                        : right->kind == OPERATION_CONSTANT && right->bits == 0 &&
                              (test.op == IR_LESS_UNSIGNED ||
                               (test.op == IR_LESS && is_never_negative(builder, test.args[0], 2)));
    IrInstruction answer = {.op = IR_CONSTANT,
                            .type = test.type,
                            .args = {IR_NONE, IR_NONE, IR_NONE},
                            .immediate = test.op == IR_EQUAL || test.op == IR_LESS_EQUAL};
    return is_plain ? answer : test;
}

/* Whether a value is `part` joined to something by `op`, an AND or an OR. */
static bool includes(const FunctionBuilder *builder, IrOp op, IrValue value, IrValue part,
                     int depth) {
    const Operation *whole = &builder->operations[value];
    return value == part || (depth > 0 && whole->kind == OPERATION_PRIMITIVE && whole->op == op &&
                             (includes(builder, op, whole->arguments[0], part, depth - 1) ||
                              includes(builder, op, whole->arguments[1], part, depth - 1)));
}

/* Drops a redundant mask or shift. The IR keeps those, which cost nothing, but they puzzle a reader
 * of the text. Gives IR_NONE if there is nothing to drop. */
static IrValue find_simpler(FunctionBuilder *builder, IrInstruction instruction) {
    if (instruction.op == IR_AND && builder->operations[instruction.args[1]].bits == INT32_MAX &&
        is_never_negative(builder, instruction.args[0], 2)) {
        return instruction.args[0];
    }
    if (instruction.op == IR_AND || instruction.op == IR_OR) {
        const Operation *right = &builder->operations[instruction.args[1]];
        for (int i = 0; i < 2 && right->kind == OPERATION_PRIMITIVE && right->op == instruction.op;
             i++) {
            if (includes(builder, instruction.op, instruction.args[0], right->arguments[i], 3)) {
                return lw_build_apply(builder, instruction.op, instruction.args[0],
                                      right->arguments[1 - i], IR_NONE);
            }
        }
        return includes(builder, instruction.op, instruction.args[0], instruction.args[1], 3)
                   ? instruction.args[0]
               : includes(builder, instruction.op, instruction.args[1], instruction.args[0], 3)
                   ? instruction.args[1]
                   : IR_NONE;
    }
    if (lw_ir_is_shift(instruction.op)) {
        const Operation *shifted = &builder->operations[instruction.args[0]];
        return shifted->kind == OPERATION_CONSTANT && shifted->bits == 0 ? instruction.args[0]
                                                                         : IR_NONE;
    }
    return IR_NONE;
}

IrValue lw_build_primitive(FunctionBuilder *builder, IrInstruction instruction) {
    Arena *arena = builder->ir.arena;
    IrValue value = find_simpler(builder, instruction);
    value =
        value != IR_NONE ? value : lw_ir_add(&builder->ir, settle_comparison(builder, instruction));
    const IrProgram *program = &builder->ir.program;
    if (program->length > MAX_OPERATIONS) {
        lw_refuse_size(arena);
    }
    for (size_t i = builder->operation_count; i < (size_t)program->length; i++) {
        builder->operations = lw_arena_grow(arena, builder->operations, i, sizeof(Operation));
        builder->operations[builder->operation_count++] = describe(builder, &program->code[i]);
    }
    return value;
}

static IrValue add_leaf(FunctionBuilder *builder, IrOp op, IrType type, uint64_t immediate) {
    return lw_build_primitive(builder, (IrInstruction){.op = op,
                                                       .type = type,
                                                       .args = {IR_NONE, IR_NONE, IR_NONE},
                                                       .immediate = immediate});
}

IrValue lw_build_constant(FunctionBuilder *builder, IrType type, uint64_t bits) {
    return add_leaf(builder, IR_CONSTANT, type,
                    lw_ir_type_size(type) == 4 ? bits & UINT32_MAX : bits);
}

IrValue lw_build_apply(FunctionBuilder *builder, IrOp op, IrValue a, IrValue b, IrValue c) {
    IrInstruction instruction = {.op = op, .type = IR_MASK, .args = {a, b, c}};
    if (lw_ir_ops[op].result != RESULT_MASK) {
        instruction.type = builder->operations[instruction.args[lw_ir_ops[op].arity - 1]].type;
    }
    return lw_build_primitive(builder, instruction);
}

IrValue lw_build_lookup(FunctionBuilder *builder, IrTable table, IrValue index) {
    size_t number = lw_ir_add_table(&builder->ir, table);
    return lw_build_primitive(builder, (IrInstruction){.op = IR_LOOKUP,
                                                       .type = table.type,
                                                       .args = {index, IR_NONE, IR_NONE},
                                                       .immediate = number});
}

/* Parameters are told apart by even numbers, and calls' results by odd ones. */
IrValue lw_build_parameter(FunctionBuilder *builder, const char *name, lw_dtype dtype,
                           Origin origin) {
    size_t known = builder->operation_count;
    uint64_t key = 2 * (uint64_t)origin.number + (uint64_t)origin.part;
    IrValue value = add_leaf(builder, IR_LOAD, lw_ir_type_of(dtype), 2 * key);
    if (builder->operation_count > known) {
        builder->operations[value].kind = OPERATION_PARAMETER;
        lw_add_slot(builder->ir.arena, &builder->parameters, (Slot){name, dtype, value, origin});
    }
    return value;
}

static Operation *add_result(FunctionBuilder *builder, OperationKind kind, lw_dtype dtype) {
    IrValue value =
        add_leaf(builder, IR_LOAD, lw_ir_type_of(dtype), 2 * builder->operation_count + 1);
    builder->operations[value].kind = kind;
    return &builder->operations[value];
}

typedef struct KnownCall {
    IrValue value;
    const Routine *callee; /* the key starts here */
    IrValue arguments[];
} KnownCall;

IrValue lw_build_call(FunctionBuilder *builder, Routine *callee, const IrValue *arguments) {
    Arena *arena = builder->ir.arena;
    size_t bytes = callee->parameters.count * sizeof *arguments;
    KnownCall *call = lw_arena_allocate(arena, 1, sizeof *call + bytes);
    call->callee = callee;
    memcpy(call->arguments, arguments, bytes);
    size_t key_length = sizeof(Routine *) + bytes;
    const KnownCall *known = lw_map_find(&builder->calls, &call->callee, key_length);
    if (known) {
        return known->value;
    }
    lw_map_add(arena, &builder->calls, &call->callee, key_length, call);
    call->value = (IrValue)builder->operation_count;
    for (size_t i = 0; i < callee->results.count; i++) {
        Operation *operation = add_result(builder, i ? OPERATION_RESULT : OPERATION_CALL,
                                          callee->results.items[i].dtype);
        operation->callee = callee;
        operation->arguments = i ? &call->value : call->arguments;
        operation->argument_count = i ? 1 : callee->parameters.count;
    }
    return call->value;
}

/* ---- Copying ---- */

IrValue *lw_rename_arguments(Arena *arena, const Operation *operation, const IrValue *renamed) {
    IrValue *arguments = lw_arena_allocate(arena, operation->argument_count, sizeof *arguments);
    for (size_t i = 0; i < operation->argument_count; i++) {
        arguments[i] = renamed[operation->arguments[i]];
    }
    return arguments;
}

static IrValue build_like(FunctionBuilder *builder, const Operation *operation,
                          const IrValue *arguments) {
    if (operation->kind == OPERATION_CONSTANT) {
        return lw_build_constant(builder, operation->type, operation->bits);
    }
    if (operation->kind == OPERATION_CALL) {
        return lw_build_call(builder, operation->callee, arguments);
    }
    if (operation->op == IR_LOOKUP) {
        return lw_build_lookup(builder, operation->table, arguments[0]);
    }
    IrInstruction instruction = {
        .op = operation->op, .type = operation->type, .args = {IR_NONE, IR_NONE, IR_NONE}};
    memcpy(instruction.args, arguments, operation->argument_count * sizeof *arguments);
    return lw_build_primitive(builder, instruction);
}

IrValue lw_copy_operation(FunctionBuilder *builder, const Operation *operation,
                          const IrValue *arguments, IrValue previous) {
    IrValue first_new = (IrValue)builder->operation_count;
    bool is_result = operation->kind == OPERATION_RESULT;
    IrValue value = is_result ? previous + 1 : build_like(builder, operation, arguments);
    Operation *copy = &builder->operations[value];
    if (value >= first_new || is_result || (!copy->name && operation->name)) {
        copy->name = operation->name;
        copy->hint = operation->hint;
        copy->is_unsigned = operation->is_unsigned;
    }
    return value;
}

IrValue *lw_start_copy(FunctionBuilder *builder, SourceModule *module, const Routine *routine) {
    *builder = lw_start_function(module);
    IrValue *renamed = lw_arena_allocate(module->arena, routine->operation_count, sizeof *renamed);
    for (size_t i = 0; i < routine->parameters.count; i++) {
        Slot slot = routine->parameters.items[i];
        renamed[i] = lw_build_parameter(builder, slot.name, slot.dtype, slot.origin);
    }
    return renamed;
}

Slots lw_rename_slots(Arena *arena, Slots slots, const IrValue *renamed) {
    Slots copy = {0};
    for (size_t i = 0; i < slots.count; i++) {
        lw_add_slot(arena, &copy, slots.items[i]);
        copy.items[i].value = renamed[slots.items[i].value];
    }
    return copy;
}

/* ---- Finishing ---- */

/* A call keeps all of its results, since it needs somewhere to put them. */
static bool *find_live(const FunctionBuilder *builder, Slots results, Slots kept) {
    bool *is_live = lw_arena_allocate(builder->ir.arena, builder->operation_count, sizeof *is_live);
    for (size_t i = 0; i < results.count + kept.count; i++) {
        is_live[i < kept.count ? kept.items[i].value : results.items[i - kept.count].value] = true;
    }
    for (size_t i = builder->operation_count; i-- > 0;) {
        const Operation *operation = &builder->operations[i];
        for (size_t j = 0; is_live[i] && j < operation->argument_count; j++) {
            is_live[operation->arguments[j]] = true;
        }
        for (size_t j = 1; is_live[i] && operation->kind == OPERATION_CALL &&
                           j < operation->callee->results.count;
             j++) {
            is_live[i + j] = true;
        }
    }
    return is_live;
}

static Slots rename_live_slots(Arena *arena, Slots slots, const bool *is_live,
                               const IrValue *renamed) {
    Slots live = {0};
    for (size_t i = 0; i < slots.count; i++) {
        Slot slot = slots.items[i];
        if (is_live[slot.value]) {
            slot.value = renamed[slot.value];
            lw_add_slot(arena, &live, slot);
        }
    }
    return live;
}

/* A routine has its parameters first, then its constants, and then the rest. */
static int section_of(OperationKind kind) {
    return kind == OPERATION_PARAMETER ? 0 : kind == OPERATION_CONSTANT ? 1 : 2;
}

Routine lw_take_routine(const FunctionBuilder *builder, const char *name, Slots results,
                        Slots kept) {
    Arena *arena = builder->ir.arena;
    const bool *is_live = find_live(builder, results, kept);
    IrValue *renamed = lw_arena_allocate(arena, builder->operation_count, sizeof *renamed);
    Routine routine = {.name = name};
    for (int section = 0; section < 3; section++) {
        for (size_t i = 0; i < builder->operation_count; i++) {
            Operation operation = builder->operations[i];
            if (is_live[i] && section_of(operation.kind) == section) {
                operation.arguments = lw_rename_arguments(arena, &operation, renamed);
                routine.operations = lw_arena_grow(arena, routine.operations,
                                                   routine.operation_count, sizeof operation);
                renamed[i] = (IrValue)routine.operation_count;
                routine.operations[routine.operation_count++] = operation;
            }
        }
    }
    routine.parameters = rename_live_slots(arena, builder->parameters, is_live, renamed);
    routine.results = rename_live_slots(arena, results, is_live, renamed);
    return routine;
}

/* ---- Sharing ---- */

static void print_slots(Text *key, Slots slots) {
    for (size_t i = 0; i < slots.count; i++) {
        lw_print(key, " %d:%d", (int)slots.items[i].dtype, (int)slots.items[i].value);
    }
    lw_print(key, ";");
}

static void print_operation(Text *key, const Operation *operation) {
    lw_print(key, "%d %d %d %" PRIx64 " %p", (int)operation->kind, (int)operation->op,
             (int)operation->type, operation->bits, (void *)operation->callee);
    for (size_t i = 0; i < operation->argument_count; i++) {
        lw_print(key, " %d", (int)operation->arguments[i]);
    }
    for (size_t i = 0; i < operation->table.length * lw_ir_type_size(operation->table.type); i++) {
        lw_print(key, "%02x", ((const unsigned char *)operation->table.entries)[i]);
    }
    lw_print(key, ";");
}

bool lw_has_half_bound(const Routine *routine) {
    return routine->function && lw_dtypes_have(DTYPES_HALF, routine->dtype) &&
           routine->results.items[0].dtype != LW_BOOL;
}

Routine *lw_share_routine(SourceModule *module, Routine routine) {
    Text key = {.arena = module->arena};
    lw_print(&key, "%s %u %d", routine.name, routine.turns,
             lw_has_half_bound(&routine) ? (int)routine.dtype : 0);
    print_slots(&key, routine.parameters);
    print_slots(&key, routine.results);
    for (size_t i = 0; i < routine.operation_count; i++) {
        print_operation(&key, &routine.operations[i]);
    }
    Routine *shared = lw_map_find(&module->routines, key.bytes, key.length);
    if (!shared) {
        shared = lw_arena_copy(module->arena, &routine, 1, sizeof routine);
        lw_map_add(module->arena, &module->routines, key.bytes, key.length, shared);
    }
    return shared;
}
