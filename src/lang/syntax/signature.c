/* The head of a definition: decorators, name and parameters. */
#include "lang/syntax/parser.h"

#include "base/memory.h"
#include "lang/check/promotion.h"

static const struct {
    const char *name;
    uint32_t dtypes;
} classes[] = {
    {"half", DTYPES_HALF},
    {"float", DTYPES_FLOAT},
    {"floating", DTYPES_HALF | DTYPES_FLOAT},
    {"int", 1 << LW_INT32 | 1 << LW_INT64},
    {"uint", 1 << LW_UINT32 | 1 << LW_UINT64},
    {"signed", DTYPES_SIGNED},
    {"unsigned", DTYPES_UNSIGNED},
    {"integer", DTYPES_SIGNED | DTYPES_UNSIGNED},
    {"complex", DTYPES_COMPLEX},
    {"any", DTYPES_ANY},
};

/* A program can name only one type, and no class. */
static uint32_t parse_type(Parser *parser) {
    Location location = parser->lexer.token.location;
    if (parser->lexer.token.kind != TOKEN_NAME) {
        lw_refuse_token(parser, "a type");
    }
    const char *name = lw_token_text(parser->scratch, &parser->lexer.token);
    lw_next_token(&parser->lexer);
    for (size_t i = 0; lw_in_library(location) && i < LW_COUNT(classes); i++) {
        if (lw_same_name(name, classes[i].name)) {
            return classes[i].dtypes;
        }
    }
    lw_dtype dtype = lw_dtype_from_name(name);
    if (dtype == LW_NO_DTYPE) {
        lw_throw_at(parser->arena, LW_ERROR_SYNTAX, location,
                    "unknown type '%s'; a type has its width, as in float32 or int64", name);
    }
    return 1u << dtype;
}

/* parameter = name [":" type {"|" type}] ["=" expression] */
static Parameter parse_parameter(Parser *parser) {
    Token name = parser->lexer.token;
    Parameter parameter = {.location = name.location};
    parameter.name = lw_expect_text(parser, TOKEN_NAME, "a parameter's name");
    lw_check_variable_name(parser, &name);
    for (size_t i = 0; i < parser->definition->parameter_count; i++) {
        if (lw_same_name(parameter.name, parser->definition->parameters[i].name)) {
            lw_throw_at(parser->arena, LW_ERROR_SYNTAX, name.location,
                        "there is already a parameter '%s'", parameter.name);
        }
    }
    if (lw_accept(parser, ":")) {
        do {
            parameter.dtypes |= parse_type(parser);
        } while (lw_in_library(name.location) && lw_accept(parser, "|"));
    }
    if (lw_accept(parser, "=")) {
        parser->in_default = true;
        parameter.default_value = lw_parse_expression(parser);
        parser->in_default = false;
    }
    return parameter;
}

static void parse_overflow(Parser *parser, Publication *publication) {
    if (lw_accept(parser, "\"widened\"")) {
        publication->overflow = OVERFLOW_WIDENED;
    } else if (lw_accept(parser, "\"saturated\"")) {
        publication->overflow = OVERFLOW_SATURATED;
    } else {
        lw_expect(parser, "\"refused\"");
    }
}

/* fact = name "=" string */
static void parse_fact(Parser *parser, Publication *publication) {
    const struct {
        const char *name;
        const char **text;
    } facts[] = {
        {"aliases", &publication->aliases},
        {"strict", &publication->strict},
        {"fast", &publication->fast},
        {"fast64", &publication->fast64},
        {"gpu", &publication->gpu},
        {"complex", &publication->complex},
        {"fast_complex", &publication->fast_complex},
        {"shader", &publication->shader},
        {"shader_complex", &publication->shader_complex},
        {"size", &publication->size},
    };
    for (size_t i = 0; i < LW_COUNT(facts); i++) {
        if (lw_accept(parser, facts[i].name)) {
            lw_expect(parser, "=");
            *facts[i].text = lw_expect_text(parser, TOKEN_STRING, "a string");
            return;
        }
    }
    if (!lw_accept(parser, "integers")) {
        lw_refuse_token(parser, "an argument of @public");
    }
    lw_expect(parser, "=");
    parse_overflow(parser, publication);
}

/* publication = "(" string {"," fact} [","] ")" */
static const Publication *parse_publication(Parser *parser) {
    Publication *publication = lw_arena_allocate(parser->arena, 1, sizeof *publication);
    lw_expect(parser, "(");
    publication->group = lw_expect_text(parser, TOKEN_STRING, "the group");
    publication->promotes_integers_to_float64 = lw_same_name(publication->group, "Special");
    publication->only_chooses = lw_same_name(publication->group, "Choice");
    publication->takes_float8 = lw_same_name(publication->group, "Shapes");
    while (lw_accept(parser, ",") && !lw_token_is(&parser->lexer.token, ")")) {
        parse_fact(parser, publication);
    }
    lw_expect(parser, ")");
    return publication;
}

/* bound = ["(" string {"," fact} [","] ")"] */
static const Publication *parse_bound(Parser *parser) {
    Publication bound = {0};
    if (lw_token_is(&parser->lexer.token, "(")) {
        bound = *parse_publication(parser);
        bound.strict = bound.group;
    }
    return lw_arena_copy(parser->arena, &bound, 1, sizeof bound);
}

/* platform = "(" ("avx512" | "cuda" | "shader") ")" */
static Platform parse_platform(Parser *parser) {
    static const char *const names[] = {
        [PLATFORM_AVX512] = "avx512", [PLATFORM_CUDA] = "cuda", [PLATFORM_SHADER] = "shader"};
    lw_expect(parser, "(");
    for (Platform platform = PLATFORM_AVX512; platform <= PLATFORM_SHADER; platform++) {
        if (lw_accept(parser, names[platform])) {
            lw_expect(parser, ")");
            return platform;
        }
    }
    lw_refuse_token(parser, "avx512, cuda or shader");
}

/* decorator = "@" ("fast" | "native" | "strict" | "reduces" | "arranges" | "inline" | "flat" |
 *                  "derivative" bound | "only" platform | "public" publication) newline
 */
static void parse_decorator(Parser *parser, Definition *definition) {
    if (lw_accept(parser, "fast")) {
        definition->is_fast = true;
    } else if (lw_accept(parser, "native")) {
        definition->is_native = true;
    } else if (lw_accept(parser, "strict")) {
        definition->is_strict = true;
    } else if (lw_accept(parser, "reduces")) {
        definition->reduces = true;
    } else if (lw_accept(parser, "arranges")) {
        definition->reduces = definition->arranges = true;
    } else if (lw_accept(parser, "inline")) {
        definition->is_inline = true;
    } else if (lw_accept(parser, "flat")) {
        definition->is_flat = true;
    } else if (lw_accept(parser, "derivative")) {
        definition->derivative = parse_bound(parser);
    } else if (lw_accept(parser, "only")) {
        definition->only = parse_platform(parser);
    } else if (lw_accept(parser, "public")) {
        definition->publication = parse_publication(parser);
    } else {
        lw_refuse_token(parser, "a decorator");
    }
    lw_expect_text(parser, TOKEN_NEWLINE, "a new line");
}

/* signature = {decorator} "def" name "(" [parameter {"," parameter} [","]] ")" ":"
 * One bare "*" may stand among the parameters. */
void lw_parse_signature(Parser *parser, Definition *definition) {
    while (lw_in_library(parser->lexer.token.location) && lw_accept(parser, "@")) {
        parse_decorator(parser, definition);
    }
    lw_expect(parser, "def");
    definition->location = parser->lexer.token.location;
    definition->name = lw_expect_text(parser, TOKEN_NAME, "the function's name");
    lw_expect(parser, "(");
    while (!lw_accept(parser, ")")) {
        if (definition->keyword_only_count > 0) {
            definition->keyword_only_count++;
        } else if (lw_accept(parser, "*")) {
            lw_expect(parser, ",");
            definition->keyword_only_count = 1;
        }
        if (definition->parameter_count == LW_MAX_OPERANDS) {
            lw_throw_at(parser->arena, LW_ERROR_LIMIT, parser->lexer.token.location,
                        "a function is limited to %d parameters", LW_MAX_OPERANDS);
        }
        Parameter parameter = parse_parameter(parser);
        definition->parameters = lw_arena_grow(parser->scratch, definition->parameters,
                                               definition->parameter_count, sizeof parameter);
        definition->parameters[definition->parameter_count++] = parameter;
        if (!lw_token_is(&parser->lexer.token, ")") && !lw_accept(parser, ",")) {
            lw_refuse_token(parser, "',' or ')'");
        }
    }
    lw_expect(parser, ":");
    definition->parameters = lw_arena_copy(parser->arena, definition->parameters,
                                           definition->parameter_count, sizeof(Parameter));
}
