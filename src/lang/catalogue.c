/* Describes the library's public functions. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "lang/check/overloads.h"
#include "lang/check/promotion.h"
#include "lang/library.h"

typedef struct Description {
    lw_function stated; /* first, so that lw_function_bound can find the rest */
    const char *strict, *fast, *fast64, *gpu, *shader, *half;
    const char *complex, *fast_complex, *shader_complex;
    const struct Description *derivative; /* or NULL if it is refused */
} Description;

typedef struct Catalogue {
    Description *functions;
    size_t count;
} Catalogue;

static const char *print_parameters(Arena *arena, const Definition *declaration) {
    Text text = {.arena = arena};
    for (size_t i = 0; i < declaration->parameter_count; i++) {
        const Parameter *parameter = &declaration->parameters[i];
        bool follows_star = i + declaration->keyword_only_count == declaration->parameter_count;
        lw_print(&text, "%s%s%s", i ? ", " : "", follows_star ? "*, " : "", parameter->name);
        if (parameter->default_value) {
            const char *written = parameter->default_value->location.at;
            lw_print(&text, "=%.*s", (int)strcspn(written, ",)\n"), written);
        }
    }
    return text.bytes;
}

/* A docstring's lines as one. */
static const char *join_lines(Arena *arena, Span docstring) {
    char *joined = lw_arena_allocate(arena, docstring.length + 1, 1);
    char *end = joined;
    for (const char *line = lw_copy_text(arena, docstring.start, docstring.length); *line;) {
        size_t length = strcspn(line, "\r\n");
        memcpy(end, line, length);
        end += length;
        line += length + strspn(line + length, "\r\n ");
        if (*line && end > joined) {
            *end++ = ' ';
        }
    }
    return joined;
}

static const char *or_else(const char *text, const char *fallback) {
    return text ? text : fallback;
}

static bool is_number(const char *bound) {
    return strcmp(bound, "exact") != 0 && strcmp(bound, "formula") != 0 &&
           strcmp(bound, "zero") != 0;
}

static const char *shader_bound(const char *stated, const char *strict) {
    return or_else(stated, is_number(strict) ? "relative 2e-5" : strict);
}

static const char *with_size(Arena *arena, const Publication *stated, const char *bound) {
    if (!stated->size) {
        return bound;
    }
    Text text = {.arena = arena};
    lw_print(&text, "%s of %s", bound, stated->size);
    return text.bytes;
}

/* Fills in the bounds that the definition leaves to their defaults. */
static Description with_bounds(Arena *arena, lw_function function, const Publication *stated) {
    const char *strict = or_else(stated->strict, "exact");
    const char *fast = or_else(stated->fast, strict);
    const char *complex = or_else(stated->complex, strict);
    return (Description){
        .stated = function,
        .strict = with_size(arena, stated, strict),
        .fast = with_size(arena, stated, fast),
        .fast64 = with_size(arena, stated, or_else(stated->fast64, fast)),
        .gpu = with_size(arena, stated, or_else(stated->gpu, fast)),
        .shader = with_size(arena, stated, shader_bound(stated->shader, strict)),
        .half = with_size(arena, stated, "1 ULP"),
        .complex = complex,
        .fast_complex = or_else(stated->fast_complex, complex),
        .shader_complex = shader_bound(stated->shader_complex, complex),
    };
}

static Description describe(Arena *arena, const Function *function) {
    const Definition *declaration = function->declaration;
    const Publication *publication = declaration->publication;
    if (!declaration->docstring.start) {
        lw_throw_at(arena, LW_ERROR_SYNTAX, declaration->location,
                    "a public function needs a docstring");
    }
    lw_function stated = {
        .name = declaration->name,
        .parameters = print_parameters(arena, declaration),
        .aliases = publication->aliases ? publication->aliases : "",
        .group = publication->group,
        .description = join_lines(arena, declaration->docstring),
        .reduces = declaration->reduces,
    };
    return with_bounds(arena, stated, publication);
}

const lw_function *lw_describe(Arena *arena, const Function *function) {
    Description description = describe(arena, function);
    return lw_arena_copy(arena, &description, 1, sizeof description);
}

static const Description *describe_derivative(Arena *arena, const Function *function) {
    const Definition *rule = lw_library_rule(arena, "d_", function);
    bool has_parts = lw_count_values(arena, function) > 1; /* which have their own rules */
    if (!has_parts && (rule ? rule->raises : !function->declaration->is_flat)) {
        return NULL;
    }
    Publication stated =
        rule ? *rule->derivative : (Publication){.strict = has_parts ? NULL : "zero"};
    if (rule && stated.strict) {
        stated.fast = or_else(stated.fast, "relative 2e-5");
        stated.fast64 = or_else(stated.fast64, "relative 1e-12");
    }
    stated.strict = or_else(stated.strict, "formula");
    stated.complex = rule ? "formula" : "zero";
    Description bounds = with_bounds(arena, (lw_function){0}, &stated);
    return lw_arena_copy(arena, &bounds, 1, sizeof bounds);
}

static void add_description(Arena *arena, Catalogue *all, Description description) {
    all->functions = lw_arena_grow(arena, all->functions, all->count, sizeof description);
    all->functions[all->count++] = description;
}

/* The checker knows these itself. They have no definitions, and so no types. */
static void add_gradients(Arena *arena, Catalogue *all) {
    static const char *const rows[][4] = {
        {"derivative", "y, x", "The slope of each element of y by x. It has y's shape.", "formula"},
        {"grad", "y, x", "The gradient of sum(y) by x. It has x's shape.", "formula"},
        {"stop_gradient", "x", "x, which grad and derivative take as a constant.", "zero"}};
    for (size_t i = 0; i < LW_COUNT(rows); i++) {
        lw_function stated = {.name = rows[i][0],
                              .parameters = rows[i][1],
                              .aliases = "",
                              .group = "Gradients",
                              .description = rows[i][2],
                              .reduces = strcmp(rows[i][0], "grad") == 0,
                              .result_count = 1};
        Description slope = with_bounds(arena, stated, &(Publication){.strict = rows[i][3]});
        Description own = with_bounds(arena, stated, &(Publication){.strict = "formula"});
        own.derivative = lw_arena_copy(arena, &slope, 1, sizeof slope);
        add_description(arena, all, own);
    }
}

static int compare_listed(const void *first, const void *second) {
    const lw_function *a = first;
    const lw_function *b = second;
    int by_group = strcmp(a->group, b->group);
    return by_group ? by_group : strcmp(a->name, b->name);
}

static const void *build_catalogue(Arena *arena, const void *context) {
    (void)context;
    Catalogue all = {0};
    const Function *function;
    for (size_t i = 0; (function = lw_library_function_at(arena, i)); i++) {
        if (function->declaration->publication) {
            Description description = describe(arena, function);
            description.stated.result_count = (uint32_t)lw_count_values(arena, function);
            description.stated.dtypes = lw_accepted_dtypes(function);
            description.derivative = describe_derivative(arena, function);
            add_description(arena, &all, description);
        }
    }
    add_gradients(arena, &all);
    qsort(all.functions, all.count, sizeof(Description), compare_listed);
    return lw_arena_copy(arena, &all, 1, sizeof all);
}

static void get_catalogue(Arena *arena, void *result) {
    static Once catalogue;
    *(const Catalogue **)result = lw_once(arena, &catalogue, build_catalogue, NULL);
}

const lw_function *lw_function_at(size_t index) {
    Arena arena = {0};
    const Catalogue *all = NULL;
    if (lw_try(&arena, get_catalogue, &all) != LW_OK || index >= all->count) {
        return NULL;
    }
    return &all->functions[index].stated;
}

static const char *real_bound(const Description *bounds, lw_dtype dtype, lw_mode mode,
                              lw_device device) {
    if (device == LW_WEBGPU) {
        return bounds->shader;
    }
    if (mode == LW_STRICT) {
        return bounds->strict;
    }
    return dtype == LW_FLOAT64 ? bounds->fast64 : device == LW_CPU ? bounds->fast : bounds->gpu;
}

const char *lw_function_bound(const lw_function *function, lw_dtype dtype, lw_mode mode,
                              lw_device device) {
    if (!function || !lw_dtype_name(dtype)) {
        return NULL;
    }
    const Description *bounds = (const Description *)function;
    if (lw_dtype_kind(dtype) == KIND_COMPLEX) {
        return device == LW_WEBGPU ? bounds->shader_complex
               : mode != LW_STRICT ? bounds->fast_complex
                                   : bounds->complex;
    }
    if (lw_dtype_kind(dtype) != KIND_FLOAT) {
        return "exact";
    }
    if (mode == LW_NATIVE && device != LW_CPU && dtype != LW_FLOAT64) {
        return "native";
    }
    const char *bound = real_bound(bounds, dtype, mode, device);
    return is_number(bound) && lw_dtype_size(dtype) == 2 ? bounds->half : bound;
}

const char *lw_derivative_bound(const lw_function *function, lw_dtype dtype, lw_mode mode,
                                lw_device device) {
    const Description *bounds = function ? ((const Description *)function)->derivative : NULL;
    const char *bound = bounds ? lw_function_bound(&bounds->stated, dtype, mode, device) : NULL;
    bool is_flat = bound && (lw_dtype_kind(dtype) < KIND_FLOAT || !strcmp(bounds->strict, "zero"));
    return is_flat ? "zero" : bound;
}
