/* Checks a call. lw_call takes the first of these ways that applies:
 *
 *   the program's own definition    gets an instance for these types and Python numbers
 *   @reduces, @arranges, @inline    is checked in place
 *   Python numbers alone            are folded, and add no node (numbers.c)
 *   any other library function      picks an overload, converts the arguments, and calls the
 *                                   instance that all programs share (instances.c)
 *
 * Before the last, call_element_wise tries what keeps a Python integer exact beside arrays, and
 * takes a power with a small literal exponent apart. */
#include "lang/check/checker.h"

#include <math.h>
#include <string.h>

#include "lang/check/overloads.h"
#include "lang/library.h"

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

/* The checker's entry for this call, which is all zeros if it is new. */
static Target *target_for(Checker *checker, const Definition *definition, const Type *types,
                          lw_mode mode, Platform platform) {
    unsigned char *key = checker->key;
    uintptr_t address = (uintptr_t)definition;
    uint32_t context = (LW_NATIVE + 1) * platform + mode;
    memcpy(key, &address, sizeof address);
    memcpy(key + sizeof address, &context, sizeof context);
    size_t length = sizeof address + sizeof context;
    for (size_t i = 0; i < definition->parameter_count; i++) {
        key[length++] = (unsigned char)(2 * types[i].dtype + types[i].is_weak);
    }
    Target *target = lw_map_find(&checker->targets, key, length);
    if (!target) {
        target = lw_arena_allocate(checker->scratch, 1, sizeof *target);
        lw_map_add(checker->scratch, &checker->targets,
                   lw_arena_copy(checker->scratch, key, length, 1), length, target);
    }
    return target;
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
    while (count > 1 && types[count - 1].dtype == LW_NO_DTYPE) { /* a setting */
        count--;
    }
    for (size_t i = 0; i < count; i++) {
        lw_print(&text, "%s", i == 0 ? "" : i + 1 < count ? ", " : " and ");
        print_type(&text, types[i]);
    }
    if (lw_has_float8(types, declaration->parameter_count)) {
        lw_print(&text, "; a float8 is only for storage, so cast it first, as in float32(x)");
    }
    lw_type_error(frame, "%s", text.bytes);
}

static bool all_are_weak(const Type *types, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!types[i].is_weak) {
            return false;
        }
    }
    return count > 0;
}

/* Whether it chooses, as `where` does. */
static bool has_condition(const Definition *definition) {
    return definition->parameter_count == 3 && definition->parameters[0].dtypes == 1u << LW_BOOL;
}

/* A function of weak values alone is weak. A condition that picks among others does not count. */
static bool gives_weak(const Definition *definition, const Type *types) {
    size_t first = has_condition(definition);
    return all_are_weak(types + first, definition->parameter_count - first);
}

/* Whether a shader must compute a function of these at run time. Only a weak value that still has
 * 64 bits is sure to be a constant. */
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
    if (all_are_weak(types, count) && !runs_in_shader(frame, types, count)) {
        target.mode = LW_STRICT;
        platform = PLATFORM_IEEE;
    }
    definition = lw_choose_overload(function, types, target.mode, platform);
    if (!definition) {
        refuse_types(frame, function->declaration, symbol, types);
    }
    target.is_weak = gives_weak(definition, types);
    Type *parameters = lw_arena_copy(scratch, types, count, sizeof *types);
    for (size_t i = 0; i < count; i++) {
        target.passings[i] = lw_passing(function, definition, types, i);
        if (target.passings[i].passed != LW_NO_DTYPE) {
            parameters[i] = (Type){target.passings[i].passed, false};
        }
    }
    if (target.mode == LW_NATIVE && !lw_stays_native(function, definition, parameters)) {
        target.mode = LW_FAST;
    }
    target.instance = lw_library_instance(frame, definition, parameters, target.mode, platform);
    return target;
}

static const Target *find_target(Frame *frame, const Function *function, const char *symbol,
                                 const Type *types, lw_mode mode) {
    Target *target =
        target_for(frame->checker, function->declaration, types, mode, frame->instance->platform);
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

/* Whether a weak value keeps float32's range and digits beside a 16-bit float. It does not in a
 * comparison, so that h == 0.1 can hold, and in a choice it would make no difference. */
static bool stays_unrounded(const Definition *declaration, Value argument, Passing passing) {
    const Publication *publication = declaration->publication;
    if (!argument.type.is_weak || !lw_dtypes_have(DTYPES_HALF, passing.promoted) || !publication) {
        return false;
    }
    bool compares =
        publication->overflow == OVERFLOW_WIDENED && !lw_same_name(declaration->name, "divide");
    return !compares && !publication->only_chooses;
}

static Value pass(Frame *frame, const Definition *declaration, Value argument, Passing passing) {
    if (passing.promoted == LW_NO_DTYPE) {
        return argument;
    }
    const Publication *publication = declaration->publication;
    if (publication && publication->overflow == OVERFLOW_SATURATED &&
        lw_is_python_number(argument) && is_weak_integer(argument.type) &&
        lw_dtype_kind(passing.promoted) == KIND_INTEGER) {
        argument = lw_saturate(frame, argument, passing.promoted);
    }
    argument = stays_unrounded(declaration, argument, passing)
                   ? lw_convert_unrounded(frame, argument, passing.promoted)
                   : lw_convert(frame, argument, passing.promoted);
    return lw_convert(frame, argument, passing.passed);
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

static Type *types_of(const Frame *frame, const Value *arguments, size_t count, Type *types) {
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
    if (overflow == OVERFLOW_WIDENED && lw_has_users_values(frame)) {
        widen_weak_integers(arguments, types, count);
    }
    const Target *target = find_target(frame, function, symbol, types, mode);

    Value few[FEW_ARGUMENTS];
    Value *passed = room_for(frame, few, count, sizeof *passed);
    for (size_t i = 0; i < count; i++) {
        passed[i] = pass(frame, function->declaration, arguments[i], target->passings[i]);
    }
    Value result = lw_add_call(frame, target->instance, passed);
    if (result.kind != VALUE_TUPLE) {
        /* A formula in 16 bits may give its first argument as it is, as prelu does. */
        if (result.type.dtype == target->passings[0].promoted &&
            stays_unrounded(function->declaration, arguments[0], target->passings[0])) {
            return lw_round_again(frame, result, target->mode);
        }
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
    if (!runs_in_shader(frame, types, count) || !gives_weak(function->declaration, types)) {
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
    const Definition *chosen = lw_choose_overload(function, types, mode, frame->instance->platform);
    if (!chosen) {
        refuse_types(frame, declaration, NULL, types);
    }
    return lw_with_body(frame->checker->arena, chosen);
}

/* The result is never made weak. */
static Value call_in_place(Frame *frame, const Function *function, const Value *arguments,
                           lw_mode mode) {
    Arena *scratch = frame->checker->scratch;
    size_t count = function->declaration->parameter_count;
    Type *types = lw_arena_allocate(scratch, count, sizeof *types);
    for (size_t i = 0; i < count; i++) {
        if (lw_takes_number(function->declaration, i)) {
            lw_require_number(frame, arguments[i]);
        }
        types[i] = arguments[i].type;
    }
    const Definition *definition = choose_in_place(frame, function, types, mode);
    Value *passed = lw_arena_allocate(scratch, count, sizeof *passed);
    Passing widened = {0};
    for (size_t i = 0; i < count; i++) {
        Passing passing = lw_passing(function, definition, types, i);
        passed[i] = pass(frame, function->declaration, arguments[i], passing);
        widened = passing.passed != passing.promoted ? passing : widened;
    }
    Value result = lw_check_in_place(frame, definition, passed);
    bool narrows = result.kind == VALUE_NODE && result.type.dtype == widened.passed;
    return narrows ? lw_narrow(frame, result, widened.promoted, mode) : result;
}

/* ---- The program's own definitions ---- */

/* Weak integers that differ from element to element are no Python numbers: no one can check that
 * they fit. So where they meet an integer type they have their own, as np.where would give them. */
static Value typed_if_varying(Frame *frame, Value value) {
    bool varies = !lw_is_python_number(value) && is_weak_integer(value.type);
    return varies ? lw_convert(frame, value, value.type.dtype) : value;
}

/* An annotation is a demand: only a weak value is converted to meet it. */
static Value pass_to_user(Frame *frame, const Parameter *parameter, Value argument) {
    lw_dtype wanted = lw_first_dtype(parameter->dtypes);
    if (wanted == LW_NO_DTYPE) {
        return argument;
    }
    lw_require_number(frame, argument);
    argument = lw_dtype_kind(wanted) == KIND_INTEGER ? typed_if_varying(frame, argument) : argument;
    Type type = argument.type;
    if (type.dtype != wanted &&
        !(type.is_weak && lw_dtype_kind(type.dtype) <= lw_dtype_kind(wanted))) {
        Text given = {.arena = frame->checker->arena};
        print_type(&given, type);
        lw_type_error(frame, "'%s' is declared as %s, but was given %s", parameter->name,
                      lw_dtype_name(wanted), given.bytes);
    }
    return lw_convert(frame, argument, wanted);
}

/* A definition for one set of types and Python numbers, and what it returns. */
typedef struct OwnInstance {
    Instance instance;
    Value result;
} OwnInstance;

static const OwnInstance *instantiate_own(Frame *frame, const Definition *definition,
                                          const Value *arguments, lw_mode mode) {
    Checker *checker = frame->checker;
    size_t count = definition->parameter_count;
    size_t bytes = 2 * (count + 1) * sizeof(uint64_t);
    uint64_t *key = lw_arena_take(checker->scratch, 1, bytes);
    Type *types = lw_arena_take(checker->scratch, count, sizeof *types);
    for (size_t i = 0; i < count; i++) {
        Value value = arguments[i];
        lw_require_number(frame, value);
        types[i] = lw_stand_in(value).type;
        key[2 * i] =
            (uint64_t)value.kind << 16 | (uint64_t)value.type.dtype << 1 | value.type.is_weak;
        key[2 * i + 1] = !lw_is_python_number(value) ? 0
                         : value.kind == VALUE_TERM  ? (uintptr_t)value.term
                                                     : value.literal.integer;
    }
    key[2 * count] = (uintptr_t)definition;
    key[2 * count + 1] = checker->reassignments;
    OwnInstance *own = lw_map_find(&checker->own_instances, key, bytes);
    if (!own) {
        own = lw_arena_allocate(checker->arena, 1, sizeof *own);
        own->instance = (Instance){
            .definition = definition, .mode = mode, .platform = frame->instance->platform};
        own->result = lw_check_instance(checker, &own->instance, types, arguments);
        lw_map_add(checker->scratch, &checker->own_instances, key, bytes, own);
    }
    return own;
}

static Value call_own(Frame *frame, const Definition *definition, const Value *arguments,
                      lw_mode mode) {
    size_t count = definition->parameter_count;
    Value few[FEW_ARGUMENTS];
    Value *passed = room_for(frame, few, count, sizeof *passed);
    for (size_t i = 0; i < count; i++) {
        passed[i] = pass_to_user(frame, &definition->parameters[i], arguments[i]);
    }
    if (frame->checker->inlines_program) {
        return lw_check_in_place(frame, definition, passed);
    }
    const OwnInstance *own = instantiate_own(frame, definition, passed, mode);
    for (size_t i = 0; i < count; i++) {
        passed[i] = lw_stand_in(passed[i]);
    }
    Value result = lw_add_call(frame, &own->instance, passed);
    Value *items = result.kind == VALUE_TUPLE ? result.tuple.items : &result;
    const Value *returned =
        own->result.kind == VALUE_TUPLE ? own->result.tuple.items : &own->result;
    for (size_t i = 0; i < own->instance.result_count; i++) {
        items[i] = lw_is_python_number(returned[i]) ? returned[i] : items[i];
    }
    return result;
}

/* ---- The library's definitions ---- */

/* A parameter would turn a Python integer into an int64. So a definition is checked in place if it
 * takes one as it is, as `a if c else b` does, or takes nothing but such integers, as relu(n) does.
 */
static bool call_with_python_integers(Frame *frame, const Function *function,
                                      const Value *arguments, const Type *types, lw_mode mode,
                                      Value *result) {
    Arena *scratch = frame->checker->scratch;
    size_t count = function->declaration->parameter_count;
    Type few_types[FEW_ARGUMENTS];
    Type *seen = room_for(frame, few_types, count, sizeof *seen);
    size_t integers = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_integer =
            lw_is_python_number(arguments[i]) && lw_dtype_kind(types[i].dtype) <= KIND_INTEGER;
        integers += is_integer;
        seen[i] = is_integer && types[i].dtype != LW_BOOL ? (Type){LW_INT64, true} : types[i];
    }
    const Definition *definition =
        integers ? lw_choose_overload(function, seen, mode, frame->instance->platform) : NULL;
    if (!definition) {
        return false;
    }
    bool takes_one = false;
    bool takes_all = integers == count;
    for (size_t i = 0; i < count; i++) {
        lw_dtype promoted = lw_passing(function, definition, seen, i).promoted;
        takes_all &= lw_dtype_kind(promoted) <= KIND_INTEGER;
        takes_one |= promoted == LW_NO_DTYPE && lw_is_python_number(arguments[i]) &&
                     lw_dtype_kind(types[i].dtype) <= KIND_INTEGER;
    }
    if (!takes_one && !takes_all) {
        return false;
    }
    Value *passed = lw_arena_copy(scratch, arguments, count, sizeof *passed);
    Passing first = lw_passing(function, definition, seen, 0);
    for (size_t i = 0; i < count; i++) {
        uint32_t dtypes = definition->parameters[i].dtypes;
        if (!takes_all) {
            passed[i] = pass(frame, function->declaration, passed[i],
                             lw_passing(function, definition, seen, i));
        } else if (dtypes && !lw_dtypes_have(dtypes, LW_FLOAT64)) {
            passed[i] = lw_require_whole(frame, passed[i]);
        }
    }
    *result = lw_check_in_place(frame, lw_with_body(frame->checker->arena, definition), passed);
    lw_dtype given = result->kind == VALUE_NODE ? result->type.dtype : LW_NO_DTYPE;
    if (all_are_weak(types, count) && (given == LW_BOOL || given == LW_FLOAT64)) {
        *result = lw_weaken(frame, *result);
    } else if (first.passed != first.promoted && given == first.passed) {
        *result = lw_narrow(frame, *result, first.promoted, mode);
    }
    return true;
}

static void type_varying_integers(Frame *frame, const Definition *declaration, Value *arguments) {
    size_t count = declaration->parameter_count;
    Mixture mixture = {0};
    for (size_t i = has_condition(declaration); i < count; i++) {
        lw_mix(&mixture, arguments[i].type);
    }
    bool meets_integers = (mixture.typed & (DTYPES_SIGNED | DTYPES_UNSIGNED)) &&
                          lw_dtype_kind(lw_common_type(mixture).dtype) == KIND_INTEGER;
    bool meets_float = lw_dtype_kind(lw_common_type(mixture).dtype) > KIND_INTEGER ||
                       lw_same_name(declaration->name, "divide");
    for (size_t i = 0; i < count; i++) {
        if (arguments[i].kind == VALUE_CHOICE) {
            arguments[i] = lw_make_choice(frame, arguments[i], meets_float);
        }
        arguments[i] = meets_integers ? typed_if_varying(frame, arguments[i]) : arguments[i];
    }
}

static bool all_are_numbers(const Value *arguments, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!lw_is_python_number(arguments[i])) {
            return false;
        }
    }
    return count > 0;
}

int64_t lw_twice_exponent(Value exponent) {
    enum { LARGEST_EXPONENT = 64 };
    lw_dtype dtype = exponent.kind == VALUE_LITERAL ? exponent.type.dtype : LW_NO_DTYPE;
    double twice = dtype == LW_INT64     ? 2 * (double)(int64_t)exponent.literal.integer
                   : dtype == LW_FLOAT64 ? 2 * exponent.literal.number
                                         : 0;
    return fabs(twice) <= 2 * LARGEST_EXPONENT && twice == floor(twice) ? (int64_t)twice : 0;
}

/* The result has the type that pow gives. A weak base keeps pow's strict bits, but in a shader. */
static bool call_literal_power(Frame *frame, const Function *pow, const Value *arguments,
                               const Type *types, lw_mode mode, Value *result) {
    int64_t twice = lw_twice_exponent(arguments[1]);
    const Definition *general =
        twice ? lw_choose_overload(pow, types, mode, frame->instance->platform) : NULL;
    bool is_weak = types[0].is_weak;
    if (!general ||
        (is_weak && (types[0].dtype != LW_FLOAT32 || !runs_in_shader(frame, types, 1)))) {
        return false;
    }
    lw_dtype dtype = is_weak ? LW_FLOAT32 : lw_passing(pow, general, types, 0).promoted;
    Value passed[] = {lw_convert(frame, arguments[0], dtype), lw_integer_value(twice)};
    *result = lw_call_library(frame, "literal_power", passed, mode);
    *result = is_weak ? lw_weaken(frame, *result) : *result;
    return true;
}

static Value call_element_wise(Frame *frame, const Function *function, const char *symbol,
                               const Value *arguments, lw_mode mode) {
    const Definition *declaration = function->declaration;
    size_t count = declaration->parameter_count;
    Value result;
    Type few[FEW_ARGUMENTS] = {{0}};
    Type *types = types_of(frame, arguments, count, room_for(frame, few, count, sizeof *few));
    Value few_values[FEW_ARGUMENTS];
    if (lw_has_users_values(frame)) {
        if (count == 3 ? lw_defer_choice(frame, declaration->name, arguments, &result)
                       : lw_fold_choices(frame, declaration->name, arguments, count, &result)) {
            return result;
        }
        Value *adapted = room_for(frame, few_values, count, sizeof *adapted);
        arguments = memcpy(adapted, arguments, count * sizeof *adapted);
        type_varying_integers(frame, declaration, adapted);
        if ((count == 2 && lw_meet_integer_array(frame, declaration->name, adapted, &result)) ||
            call_with_python_integers(frame, function, adapted,
                                      types_of(frame, adapted, count, types), mode, &result)) {
            return result;
        }
        if (count == 2 && lw_same_name(declaration->name, "pow") &&
            call_literal_power(frame, function, adapted, types, mode, &result)) {
            return result;
        }
    }
    const Value *shortened = shorten_arguments(frame, function, symbol, arguments, types);
    if (!shortened) {
        return call_with_types(frame, function, symbol, arguments, types, mode);
    }
    result = call_with_types(frame, function, symbol, shortened,
                             types_of(frame, shortened, count, types), mode);
    if (result.kind == VALUE_NODE) {
        Type weak = {result.type.dtype, true};
        result.node->type.is_weak = lw_dtypes_have(DTYPES_WEAK, lw_long_type(weak).dtype);
        result.type = result.node->type;
    }
    return result;
}

/* Replaces None for an optional parameter. For clip's `hi`, the value is what the library's clip_hi
 * gives, when it is passed a zero of the type that the first argument is promoted to. */
static const Value *replace_none(Frame *frame, const Definition *declaration, const Value *given) {
    size_t count = declaration->parameter_count;
    const Parameter *parameters = declaration->parameters;
    for (size_t i = 0; i < count; i++) {
        if (given[i].kind != VALUE_NONE || !lw_is_optional(&parameters[i])) {
            continue;
        }
        Mixture mixture = {0};
        for (size_t j = 0; j < count; j++) {
            if (j == 0 ||
                (given[j].kind != VALUE_NONE && parameters[j].dtypes == parameters[0].dtypes)) {
                lw_require_number(frame, given[j]);
                lw_mix(&mixture, given[j].type);
            }
        }
        Type type = lw_common_type(mixture);
        Text name = {.arena = frame->checker->scratch};
        lw_print(&name, "%s_%s", declaration->name, parameters[i].name);
        const Function *limit = lw_library_function(frame->checker->arena, name.bytes);
        if (!lw_choose_overload(limit, &type, LW_STRICT, PLATFORM_IEEE)) {
            lw_type_error(frame, "'%s' does not take %s", declaration->name,
                          lw_dtype_name(type.dtype));
        }
        Value zero = lw_convert(frame, lw_bool_value(false), type.dtype);
        Value *filled = lw_arena_copy(frame->checker->scratch, given, count, sizeof *filled);
        filled[i] = lw_call(frame, limit, NULL, &zero, LW_STRICT);
        filled[i] = type.is_weak ? lw_weaken(frame, filled[i]) : filled[i];
        given = filled;
    }
    return given;
}

Value lw_call(Frame *frame, const Function *function, const char *symbol, const Value *arguments,
              lw_mode mode) {
    const Definition *declaration = function->declaration;
    size_t count = declaration->parameter_count;
    Value result;
    if (is_users(declaration)) {
        return call_own(frame, declaration, arguments, mode);
    }
    if (declaration->reduces || declaration->is_inline) {
        return call_in_place(frame, function, arguments, mode);
    }
    arguments = replace_none(frame, declaration, arguments);
    if (all_are_numbers(arguments, count) &&
        lw_fold_numbers(frame, declaration->name, arguments, count, &result)) {
        return result;
    }
    result = call_element_wise(frame, function, symbol, arguments, mode);
    if (count == 3 && lw_has_users_values(frame)) {
        lw_note_choice(frame, declaration->name, arguments, result);
    }
    return result;
}

Value lw_call_library(Frame *frame, const char *name, const Value *arguments, lw_mode mode) {
    return lw_call(frame, lw_library_function(frame->checker->arena, name), NULL, arguments, mode);
}

Value lw_call_binary(Frame *frame, const char *name, Value x, Value y) {
    return lw_call_library(frame, name, (Value[]){x, y}, frame->instance->mode);
}

Value lw_call_where(Frame *frame, Value condition, Value x, Value y) {
    return lw_call_library(frame, "where", (Value[]){condition, x, y}, frame->instance->mode);
}
