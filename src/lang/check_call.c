/* Checks a call: picks the definition, converts the arguments, and instantiates it once. */
#include "lang/checker.h"

#include <string.h>

#include "lang/overloads.h"

/* How a function is called with one set of argument types. */
typedef struct Target {
    const Instance *instance;
    Passing *passings;
    bool is_weak;
    lw_mode mode;
} Target;

/* Most calls have no more arguments, and keep them on the stack. */
enum { FEW_ARGUMENTS = 3 };

static void *room_for(Frame *frame, void *few, size_t count, size_t size) {
    return count <= FEW_ARGUMENTS ? few : lw_arena_take(frame->checker->scratch, count, size);
}

static bool is_users(const Definition *definition) {
    return !lw_in_library(definition->location);
}

/* The entry of `size` bytes that a map has for these, which is all zeros if it is new. */
static void *entry_for(Checker *checker, Map *map, size_t size, const Definition *definition,
                       const Type *types, lw_mode mode, Platform platform) {
    unsigned char *key = checker->key;
    uintptr_t address = (uintptr_t)definition;
    uint32_t context =
        (is_users(definition) ? checker->reassignments << 4 : 0) + 2 * platform + mode;
    memcpy(key, &address, sizeof address);
    memcpy(key + sizeof address, &context, sizeof context);
    size_t length = sizeof address + sizeof context;
    for (size_t i = 0; i < definition->parameter_count; i++) {
        key[length++] = (unsigned char)(2 * types[i].dtype + types[i].is_weak);
    }
    void *entry = lw_map_find(map, key, length);
    if (!entry) {
        entry = lw_arena_allocate(checker->scratch, 1, size);
        lw_map_add(checker->scratch, map, lw_arena_copy(checker->scratch, key, length, 1), length,
                   entry);
    }
    return entry;
}

static const Instance *instantiate(Frame *frame, const Definition *definition, const Type *types,
                                   lw_mode mode, Platform platform) {
    Checker *checker = frame->checker;
    mode = definition->is_strict ? LW_STRICT : mode;
    Instance **entry = entry_for(checker, &checker->instances, sizeof(Instance *), definition,
                                 types, mode, platform);
    Instance *instance = *entry;
    if (!instance) {
        instance = *entry = lw_arena_allocate(checker->arena, 1, sizeof *instance);
        instance->definition = lw_with_body(checker->arena, definition);
        instance->mode = mode;
        instance->platform = platform;
        lw_check_instance(checker, instance, types);
    }
    if (instance->result_count == 0) {
        lw_type_error(frame, "'%s' calls itself with the same types", definition->name);
    }
    return instance;
}

static void print_type(Text *text, Type type) {
    static const char *const weak_names[] = {"bool", "an integer", "a float", "a complex number"};
    lw_print(text, "%s",
             type.is_weak ? weak_names[lw_dtype_kind(type.dtype)] : lw_dtype_name(type.dtype));
}

static _Noreturn void refuse_types(const Frame *frame, const Definition *declaration,
                                   const char *symbol, const Type *types) {
    Text text = {.arena = frame->checker->arena};
    lw_print(&text, "'%s' does not take ", symbol ? symbol : declaration->name);
    size_t count = declaration->parameter_count - declaration->keyword_only_count;
    for (size_t i = 0; i < count; i++) {
        lw_print(&text, "%s", i == 0 ? "" : i + 1 < count ? ", " : " and ");
        print_type(&text, types[i]);
    }
    if (lw_has_float8(types, declaration->parameter_count)) {
        lw_print(&text, "; a float8 is only for storage, so cast it first, as in float32(x)");
    }
    lw_type_error(frame, "%s", text.bytes);
}

/* A program's annotation is a demand: only a weak value is converted to meet it. */
static Passing pass_to_user(const Frame *frame, const Parameter *parameter, Type type) {
    lw_dtype wanted = lw_first_dtype(parameter->dtypes);
    if (wanted != LW_NO_DTYPE && type.dtype != wanted &&
        !(type.is_weak && lw_dtype_kind(type.dtype) <= lw_dtype_kind(wanted))) {
        Text given = {.arena = frame->checker->arena};
        print_type(&given, type);
        lw_type_error(frame, "'%s' is declared as %s, but was given %s", parameter->name,
                      lw_dtype_name(wanted), given.bytes);
    }
    return (Passing){.promoted = wanted, .passed = wanted};
}

static bool all_are_weak(const Type *types, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!types[i].is_weak) {
            return false;
        }
    }
    return count > 0;
}

/* A function of weak values alone is weak. A condition that picks among others does not count. */
static bool gives_weak(const Definition *definition, const Type *types) {
    size_t count = definition->parameter_count;
    bool has_condition = count == 3 && definition->parameters[0].dtypes == 1u << LW_BOOL;
    return all_are_weak(types + has_condition, count - has_condition);
}

/* Whether a shader must compute a function of these at run time. A bool might be a constant. */
static bool runs_in_shader(const Frame *frame, const Type *types, size_t count) {
    for (size_t i = 0; frame->instance->platform == PLATFORM_SHADER && i < count; i++) {
        if (!types[i].is_weak || lw_short_dtype(types[i].dtype) == types[i].dtype) {
            return true;
        }
    }
    return false;
}

static Target resolve(Frame *frame, const Function *function, const char *symbol, const Type *types,
                      lw_mode mode) {
    Arena *scratch = frame->checker->scratch;
    const Definition *definition = function->declaration;
    size_t count = definition->parameter_count;
    Target target = {.mode = mode, .passings = lw_arena_allocate(scratch, count, sizeof(Passing))};
    Platform platform = frame->instance->platform;
    if (!is_users(definition)) {
        if (all_are_weak(types, count) && !runs_in_shader(frame, types, count)) {
            target.mode = LW_STRICT;
            platform = PLATFORM_IEEE;
        }
        definition = lw_choose_overload(function, types, target.mode, platform);
        if (!definition) {
            refuse_types(frame, function->declaration, symbol, types);
        }
        target.is_weak = gives_weak(definition, types);
    }
    Type *parameters = lw_arena_copy(scratch, types, count, sizeof *types);
    for (size_t i = 0; i < count; i++) {
        target.passings[i] = is_users(definition)
                                 ? pass_to_user(frame, &definition->parameters[i], types[i])
                                 : lw_passing(function, definition, types, i);
        if (target.passings[i].passed != LW_NO_DTYPE) {
            parameters[i] = (Type){target.passings[i].passed, false};
        }
    }
    target.instance = instantiate(frame, definition, parameters, target.mode, platform);
    return target;
}

static const Target *find_target(Frame *frame, const Function *function, const char *symbol,
                                 const Type *types, lw_mode mode) {
    Checker *checker = frame->checker;
    Target *target = entry_for(checker, &checker->targets, sizeof *target, function->declaration,
                               types, mode, frame->instance->platform);
    if (!target->instance) {
        *target = resolve(frame, function, symbol, types, mode);
    }
    return target;
}

static bool is_weak_integer(Type type) {
    return type.is_weak && lw_dtype_kind(type.dtype) == KIND_INTEGER;
}

/* In int8 < 300, the 300 counts as an int64. A literal that fits keeps the narrower comparison. */
static void widen_weak_integers(const Value *arguments, Type *types, size_t count) {
    Mixture mixture = {0};
    for (size_t i = 0; i < count; i++) {
        lw_mix(&mixture, types[i]);
    }
    Type common = lw_common_type(mixture);
    if (common.is_weak || lw_dtype_kind(common.dtype) != KIND_INTEGER) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const Value *argument = &arguments[i];
        bool fits =
            argument->kind == VALUE_LITERAL &&
            lw_integer_fits(argument->literal.integer, types[i].dtype == LW_UINT64, common.dtype);
        types[i].is_weak &= fits || !is_weak_integer(types[i]);
    }
}

static Value limit(Frame *frame, const char *function, Value value, uint64_t bound) {
    Value arguments[] = {value, lw_literal_value((Literal){.dtype = LW_INT64, .integer = bound})};
    return lw_call_library(frame, function, arguments, LW_STRICT);
}

static Value saturate(Frame *frame, Value value, lw_dtype dtype) {
    bool is_unsigned = lw_dtype_is_unsigned(dtype);
    uint64_t largest = UINT64_MAX >> (64 - 8 * lw_dtype_size(dtype) + !is_unsigned);
    if (!lw_dtype_is_unsigned(value.type.dtype)) {
        value = limit(frame, "maximum", value, is_unsigned ? 0 : ~largest);
    }
    bool can_exceed = dtype != LW_UINT64 && lw_integer_fits(largest, true, value.type.dtype);
    return can_exceed ? limit(frame, "minimum", value, largest) : value;
}

static Value pass(Frame *frame, Value argument, Passing passing, WeakOverflow overflow) {
    if (passing.promoted == LW_NO_DTYPE) {
        return argument;
    }
    if (overflow == OVERFLOW_SATURATED && is_weak_integer(argument.type) &&
        lw_dtype_kind(passing.promoted) == KIND_INTEGER) {
        argument = saturate(frame, argument, passing.promoted);
    }
    return lw_convert(frame, lw_convert(frame, argument, passing.promoted), passing.passed);
}

static Value finish_result(Frame *frame, const Target *target, Value result) {
    for (size_t i = 0; i < target->instance->definition->parameter_count; i++) {
        Passing passing = target->passings[i];
        if (passing.passed != passing.promoted && passing.passed == result.type.dtype) {
            return lw_narrow(frame, result, passing.promoted, target->mode);
        }
    }
    if (target->is_weak && lw_dtypes_have(DTYPES_WEAK, result.type.dtype)) {
        result.node->type.is_weak = true;
    }
    return lw_node_value(result.node);
}

static Type *types_of(Frame *frame, const Value *arguments, size_t count, Type *types) {
    for (size_t i = 0; i < count; i++) {
        lw_require_number(frame, arguments[i]);
        types[i] = arguments[i].type;
    }
    return types;
}

static Value call_with_types(Frame *frame, const Function *function, const char *symbol,
                             const Value *arguments, Type *types, lw_mode mode) {
    const Publication *publication = function->declaration->publication;
    WeakOverflow overflow = publication ? publication->overflow : OVERFLOW_REFUSED;
    size_t count = function->declaration->parameter_count;
    if (overflow == OVERFLOW_WIDENED && !lw_in_library(*frame->location)) {
        widen_weak_integers(arguments, types, count);
    }
    const Target *target = find_target(frame, function, symbol, types, mode);

    Value few[FEW_ARGUMENTS];
    Value *passed = room_for(frame, few, count, sizeof *passed);
    for (size_t i = 0; i < count; i++) {
        passed[i] = pass(frame, arguments[i], target->passings[i], overflow);
    }
    Value result = lw_add_call(frame, target->instance, passed);
    if (result.kind != VALUE_TUPLE) {
        return finish_result(frame, target, result);
    }
    for (size_t i = 0; i < result.tuple.count; i++) {
        result.tuple.items[i] = finish_result(frame, target, result.tuple.items[i]);
    }
    return result;
}

/* Where a shader gets a weak result at run time, the arguments as the 32-bit types that stand in
 * for what they would be promoted to. Otherwise NULL. */
static Value *shorten_arguments(Frame *frame, const Function *function, const char *symbol,
                                const Value *arguments, const Type *types) {
    Arena *scratch = frame->checker->scratch;
    size_t count = function->declaration->parameter_count;
    if (is_users(function->declaration) || !runs_in_shader(frame, types, count) ||
        !gives_weak(function->declaration, types)) {
        return NULL;
    }
    Type *long_types = lw_arena_allocate(scratch, count, sizeof *long_types);
    for (size_t i = 0; i < count; i++) {
        long_types[i] = lw_long_type(types[i]);
    }
    const Target *target = find_target(frame, function, symbol, long_types, LW_STRICT);
    bool gives_float = target->instance->results[0]->type.dtype == LW_FLOAT64;
    Value *shortened = lw_arena_copy(scratch, arguments, count, sizeof *arguments);
    for (size_t i = 0; i < count; i++) {
        lw_dtype promoted = target->passings[i].promoted;
        if (promoted != LW_NO_DTYPE) {
            bool is_divided = gives_float && lw_dtype_kind(promoted) == KIND_INTEGER;
            shortened[i] =
                lw_convert(frame, arguments[i], is_divided ? LW_FLOAT32 : lw_short_dtype(promoted));
        }
    }
    return shortened;
}

static const Definition *choose_in_place(Frame *frame, const Function *function, const Type *types,
                                         lw_mode mode) {
    const Definition *declaration = function->declaration;
    if (is_users(declaration)) {
        return declaration;
    }
    const Definition *chosen = lw_choose_overload(function, types, mode, frame->instance->platform);
    if (!chosen) {
        refuse_types(frame, declaration, NULL, types);
    }
    return lw_with_body(frame->checker->arena, chosen);
}

/* Any other may be given an axis. */
static bool is_number_parameter(const Definition *declaration, size_t index) {
    size_t positional = declaration->parameter_count - declaration->keyword_only_count;
    return declaration->parameters[index].dtypes ||
           (declaration->publication && index < positional);
}

/* The result is never made weak. */
static Value call_in_place(Frame *frame, const Function *function, const Value *arguments,
                           lw_mode mode) {
    Arena *scratch = frame->checker->scratch;
    size_t count = function->declaration->parameter_count;
    Type *types = lw_arena_allocate(scratch, count, sizeof *types);
    for (size_t i = 0; i < count; i++) {
        if (is_number_parameter(function->declaration, i)) {
            lw_require_number(frame, arguments[i]);
        }
        types[i] = arguments[i].type;
    }
    const Definition *definition = choose_in_place(frame, function, types, mode);
    Value *passed = lw_arena_allocate(scratch, count, sizeof *passed);
    Passing widened = {0};
    for (size_t i = 0; i < count; i++) {
        Passing passing = is_users(definition)
                              ? pass_to_user(frame, &definition->parameters[i], types[i])
                              : lw_passing(function, definition, types, i);
        passed[i] = pass(frame, arguments[i], passing, OVERFLOW_REFUSED);
        widened = passing.passed != passing.promoted ? passing : widened;
    }
    Value result = lw_check_in_place(frame, definition, passed);
    bool narrows = result.kind == VALUE_NODE && result.type.dtype == widened.passed;
    return narrows ? lw_narrow(frame, result, widened.promoted, mode) : result;
}

Value lw_call(Frame *frame, const Function *function, const char *symbol, const Value *arguments,
              lw_mode mode) {
    const Definition *declaration = function->declaration;
    if (is_users(declaration) ? frame->checker->inlines_program : declaration->reduces) {
        return call_in_place(frame, function, arguments, mode);
    }
    size_t count = declaration->parameter_count;
    Type few[FEW_ARGUMENTS] = {{0}};
    Type *types = types_of(frame, arguments, count, room_for(frame, few, count, sizeof *few));
    const Value *shortened = shorten_arguments(frame, function, symbol, arguments, types);
    if (!shortened) {
        return call_with_types(frame, function, symbol, arguments, types, mode);
    }
    Value result = call_with_types(frame, function, symbol, shortened,
                                   types_of(frame, shortened, count, types), mode);
    if (result.kind == VALUE_NODE) {
        Type weak = {result.type.dtype, true};
        result.node->type.is_weak = lw_dtypes_have(DTYPES_WEAK, lw_long_type(weak).dtype);
        result.type = result.node->type;
    }
    return result;
}

Value lw_call_library(Frame *frame, const char *name, const Value *arguments, lw_mode mode) {
    return lw_call(frame, lw_library_function(frame->checker->arena, name), NULL, arguments, mode);
}
