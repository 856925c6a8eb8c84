/* Finds what each call means, and matches its arguments to parameters. */
#include "lang/syntax/tree.h"

#include <string.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "lang/check/builtins.h"
#include "lang/check/steps.h"
#include "lang/library.h"
#include "lang/syntax/suggest.h"

Function *lw_find_function(const Module *module, const char *name) {
    return lw_map_find(&module->functions_by_name, name, strlen(name));
}

static bool is_visible(const Function *function, Location from) {
    const Definition *declaration = function->declaration;
    return declaration->publication || lw_in_library(declaration->location) == lw_in_library(from);
}

/* A differentiated graph calls the rules' private functions, so its printed text may too. */
static bool is_from_rule(Arena *arena, const CallExpr *call) {
    return strchr(call->name, '@') &&
           (call->function->declaration->is_flat || lw_library_rule(arena, "d_", call->function));
}

/* Shaders' and NumPy's names for our functions, which are spelled most like other functions. */
static const char *const other_names[][2] = {
    {"clamp", "clip"},        {"mix", "lerp"}, {"inversesqrt", "rsqrt"},
    {"inverseSqrt", "rsqrt"}, {"amax", "max"}, {"amin", "min"},
};

static _Noreturn void refuse_name(Arena *arena, const Expr *call, const Module *module) {
    Suggestion suggestion = {.written = call->call.name};
    for (size_t i = 0; i < module->function_count; i++) {
        lw_consider(&suggestion, module->functions[i]->declaration->name);
    }
    const Function *function;
    for (size_t i = 0; (function = lw_library_function_at(arena, i)); i++) {
        if (is_visible(function, call->location)) {
            lw_consider(&suggestion, function->declaration->name);
        }
    }
    /* The first of equally near names wins, so `float` suggests float64. */
    for (int dtype = DTYPE_END - 1; dtype >= LW_BOOL; dtype--) {
        lw_consider(&suggestion, lw_dtype_name((lw_dtype)dtype));
    }
    for (int dtype = DTYPE_END; dtype < FLOAT8_END; dtype++) {
        lw_consider(&suggestion, lw_dtype_name((lw_dtype)dtype));
    }
    for (size_t i = 0; i < LW_COUNT(other_names); i++) {
        if (strcmp(call->call.name, other_names[i][0]) == 0) {
            suggestion.best = other_names[i][1];
        }
    }
    lw_throw_at(arena, LW_ERROR_SYNTAX, call->location, "unknown function '%.100s'%s",
                call->call.name, lw_suggestion_text(arena, &suggestion));
}

static bool has_keyword(const Expr *argument) {
    return argument->kind == EXPR_KEYWORD;
}

static size_t find_parameter(Arena *arena, const Definition *callee, const Expr *argument) {
    for (size_t i = 0; i < callee->parameter_count; i++) {
        if (strcmp(callee->parameters[i].name, argument->name) == 0) {
            return i;
        }
    }
    Suggestion suggestion = {.written = argument->name};
    for (size_t i = 0; i < callee->parameter_count; i++) {
        lw_consider(&suggestion, callee->parameters[i].name);
    }
    lw_throw_at(arena, LW_ERROR_SYNTAX, argument->location, "%s has no parameter '%s'%s",
                callee->name, argument->name, lw_suggestion_text(arena, &suggestion));
}

static _Noreturn void refuse_count(Arena *arena, const Expr *call, size_t wanted) {
    lw_throw_at(arena, LW_ERROR_SYNTAX, call->location, "%s takes %zu argument%s, but got %zu",
                call->call.name, wanted, wanted == 1 ? "" : "s", call->operands.count);
}

static _Noreturn void refuse_position(Arena *arena, const Expr *argument, const Definition *callee,
                                      size_t index) {
    const char *name = callee->name;
    const char *parameter = callee->parameters[index].name;
    if (callee->reduces && (strcmp(name, "max") == 0 || strcmp(name, "min") == 0)) {
        lw_throw_at(arena, LW_ERROR_SYNTAX, argument->location,
                    "%s reduces one array: write %simum(a, b) to compare two, or %s(a, axis=...)",
                    name, name, name);
    }
    lw_throw_at(arena, LW_ERROR_SYNTAX, argument->location,
                "%s takes '%s' only by name: write %s=...", name, parameter, parameter);
}

/* A library function's `dtype` takes a value, of which only the type counts. There a type's name is
 * short for its zero, as in int32(0), and so is not an input. */
static Expr *as_typed_value(Arena *arena, Expr *argument) {
    bool is_unset = argument->kind == EXPR_GLOBAL && !argument->global->is_assigned;
    lw_dtype dtype = is_unset                      ? lw_dtype_from_name(argument->global->name)
                     : argument->kind == EXPR_TYPE ? argument->dtype
                                                   : LW_NO_DTYPE;
    if (dtype == LW_NO_DTYPE) {
        return argument;
    }
    if (is_unset) {
        argument->global->read_count--;
    }
    Expr *zero = lw_arena_allocate(arena, 1, sizeof *zero);
    *zero = (Expr){.kind = EXPR_LITERAL, .location = argument->location, .literal.dtype = LW_INT64};
    Expr cast = {.kind = EXPR_CALL, .location = argument->location};
    cast.operands = (ExprList){lw_arena_copy(arena, &zero, 1, sizeof(Expr *)), 1};
    cast.call.name = lw_dtype_name(dtype);
    cast.call.builtin = lw_find_builtin(cast.call.name, cast.location);
    return lw_arena_copy(arena, &cast, 1, sizeof cast);
}

static void order_arguments(Arena *arena, Expr *call, const Definition *callee) {
    size_t positional = callee->parameter_count - callee->keyword_only_count;
    if (callee->keyword_only_count > 0 && call->operands.count > positional &&
        !has_keyword(call->operands.items[positional])) {
        refuse_position(arena, call->operands.items[positional], callee, positional);
    }
    if (call->operands.count > callee->parameter_count) {
        refuse_count(arena, call, callee->parameter_count);
    }
    Expr **ordered = lw_arena_allocate(arena, callee->parameter_count, sizeof(Expr *));
    for (size_t i = 0; i < call->operands.count; i++) {
        Expr *argument = call->operands.items[i];
        if (!has_keyword(argument) && i > 0 && has_keyword(call->operands.items[i - 1])) {
            lw_throw_at(arena, LW_ERROR_SYNTAX, argument->location,
                        "an argument without a name cannot follow one with a name");
        }
        size_t position = has_keyword(argument) ? find_parameter(arena, callee, argument) : i;
        if (ordered[position]) {
            lw_throw_at(arena, LW_ERROR_SYNTAX, argument->location, "%s already has its '%s'",
                        callee->name, argument->name);
        }
        ordered[position] = has_keyword(argument) ? argument->operands.items[0] : argument;
    }
    for (size_t i = 0; i < callee->parameter_count; i++) {
        ordered[i] = ordered[i] ? ordered[i] : callee->parameters[i].default_value;
        if (!ordered[i]) {
            lw_throw_at(arena, LW_ERROR_SYNTAX, call->location, "%s needs its argument '%s'",
                        call->call.name, callee->parameters[i].name);
        }
        if (callee->publication && lw_same_name(callee->parameters[i].name, "dtype")) {
            ordered[i] = as_typed_value(arena, ordered[i]);
        }
    }
    call->operands = (ExprList){ordered, callee->parameter_count};
}

static void take_builtin_arguments(Arena *arena, Expr *call) {
    size_t arity = lw_builtin_arity(arena, call);
    if (call->operands.count != arity) {
        refuse_count(arena, call, arity);
    }
    for (size_t i = 0; i < arity; i++) {
        if (has_keyword(call->operands.items[i])) {
            lw_throw_at(arena, LW_ERROR_SYNTAX, call->operands.items[i]->location,
                        "%s takes no argument by name", call->call.name);
        }
    }
    call->operands.items = lw_arena_copy(arena, call->operands.items, arity, sizeof(Expr *));
}

/* A program's own definitions come first, but they never change what an operator means. */
static void bind_call(Arena *arena, Expr *expr, Module *module) {
    CallExpr *call = &expr->call;
    if (!lw_in_library(expr->location) && !call->symbol) {
        call->function = lw_find_function(module, call->name);
    }
    if (!call->function && !call->symbol) {
        call->builtin = lw_find_builtin(call->name, expr->location);
    }
    if (call->builtin) {
        take_builtin_arguments(arena, expr);
        module->reduces |= lw_call_reduces(call);
        module->differentiates |= lw_differentiates(call);
        return;
    }
    call->function = call->function ? call->function : lw_library_function(arena, call->name);
    if (!call->function || !(call->symbol || is_visible(call->function, expr->location) ||
                             is_from_rule(arena, call))) {
        refuse_name(arena, expr, module);
    }
    module->argument_count += call->function->declaration->parameter_count;
    if (module->argument_count > MAX_VISITS) {
        lw_refuse_size(arena);
    }
    module->reduces |= call->function->declaration->reduces;
    if (!call->symbol) {
        order_arguments(arena, expr, call->function->declaration);
    }
}

void lw_bind(Arena *arena, const Definition *definition, Module *module) {
    for (size_t i = 0; i < definition->calls.count; i++) {
        bind_call(arena, definition->calls.items[i], module);
    }
}
