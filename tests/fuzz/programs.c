#include "programs.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

enum { MAX_STATEMENTS = 8 };

LW_PRINTF(2) static void append(ChosenProgram *program, const char *format, ...) {
    size_t used = strlen(program->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(program->text + used, sizeof program->text - used, format, arguments);
    va_end(arguments);
}

/* It passes over those with no types, which rewrite a program: the language's fuzzer tries them. */
static const lw_function *choose_function(Choices *choices) {
    int count = 0;
    while (lw_function_at((size_t)count)) {
        count++;
    }
    int number = choose(choices, count);
    uint32_t wanted = choices->is_narrow ? 1U << LW_UINT8 : UINT32_MAX;
    while (!(lw_function_at((size_t)number)->dtypes & wanted)) {
        number = number + 1 < count ? number + 1 : 0;
    }
    return lw_function_at((size_t)number);
}

/* Choice 0 is the latest. */
static int choose_value(Choices *choices, const ChosenProgram *program) {
    return program->value_count - 1 - choose(choices, program->value_count);
}

static void append_argument(Choices *choices, ChosenProgram *program, const lw_function *function) {
    static const char *const literals[] = {"0",    "1",    "2",   "-1",  "7",    "31",    "0.5",
                                           "-0.0", "1e30", "inf", "nan", "True", "1e-40", "2j"};
    int kind = choose(choices, 8);
    if (kind == 7) {
        enum { WHOLE_LITERALS = 6 };
        int count = choices->is_narrow ? WHOLE_LITERALS : (int)LW_COUNT(literals);
        append(program, "%s, ", literals[choose(choices, count)]);
        return;
    }
    int value = choose_value(choices, program);
    lw_dtype dtype = kind >= 4 ? choose_dtype(choices) : LW_NO_DTYPE;
    if (kind == 6 || (function->dtypes >> dtype & 1)) {
        append(program, "%s(v%d), ", lw_dtype_name(dtype), value);
    } else {
        append(program, "v%d, ", value);
    }
}

static void append_arguments(Choices *choices, ChosenProgram *program,
                             const lw_function *function) {
    static const char *const axes[] = {"-1", "0", "None", "1", "(0, -1)", "-2"};
    for (const char *next = function->parameters; *next && *next != '*';) {
        size_t length = strcspn(next, ",");
        if (memchr(next, '=', length) && choose(choices, 2) == 0) {
            break;
        }
        if (strncmp(next, "condition", length) == 0) {
            append(program, "bool(v%d), ", choose_value(choices, program));
        } else {
            append_argument(choices, program, function);
        }
        next += length + strspn(next + length, ", ");
    }
    if (strstr(function->parameters, "*, axis")) {
        append(program, "axis=%s, ", axes[choose(choices, LW_COUNT(axes))]);
    }
    if (strstr(function->parameters, "ddof")) {
        append(program, "ddof=%d, ", choose(choices, 3));
    }
    if (strstr(function->parameters, "keepdims")) {
        append(program, "keepdims=%s", choose(choices, 2) ? "False" : "True");
    }
}

/* Each $ is one value, and each @ another. Most of these suit any shape that has elements. */
static void append_move(Choices *choices, ChosenProgram *program) {
    static const char *const moves[] = {
        "flip($)",
        "$[..., ::-1]",
        "$[..., 1:]",
        "$[::2]",
        "$[..., None]",
        "$[..., -1]",
        "transpose($)",
        "reshape($, -1)",
        "reshape_like(transpose($), $)",
        "broadcast_like($, @)",
        "diff($)",
        "roll($, 3, axis=-1)",
        "roll($, -1)",
        "concatenate(($, $), axis=-1)",
        "stack(($, $), axis=-1)",
        "pad($, 1)",
        "pad($, 2, 'reflect')",
        "assigned($, (':', 1, None, 2), 1)",
        "position($)",
        "flip(position($, -1))",
        "sum_to(float32($) + float32(@), @)",
        "take($, int64(real(@)) % element_count($))",
        "take($, int8(real(@)))",
        "flip($)[-1 - int32(real(@)) % element_count($, 0)]",
        "take_along_axis($, position($) % element_count($, -1), axis=-1)",
        "cross_entropy(real($), argmin(real($), axis=-1))",
        "swapaxes($, 0, -1)",
        "expand_dims($, (0, -1))",
        "broadcast_to(reshape($, -1), (2, element_count($)))",
        "zeros_like($)",
        "pad($, (0, 3), 'edge')",
        "pad($, (2, 1), 'wrap')",
        "pad($, 1, 'symmetric')",
        "concatenate(($, @), axis=None)"};
    int values[] = {choose_value(choices, program), choose_value(choices, program)};
    for (const char *next = moves[choose(choices, LW_COUNT(moves))]; *next; next++) {
        if (*next == '$' || *next == '@') {
            append(program, "v%d", values[*next == '@']);
        } else {
            append(program, "%c", *next);
        }
    }
    append(program, "\n");
    program->reduces = true;
}

/* Operators are not calls to the compiler: fast mode contracts only them. */
static void append_statement(Choices *choices, ChosenProgram *program) {
    append(program, "    v%d = ", program->value_count);
    int kind = choose(choices, 8);
    if (kind == 6) {
        append_move(choices, program);
    } else if (kind % 4 == 3) {
        int left = choose_value(choices, program);
        int right = choose_value(choices, program);
        append(program, "v%d %c v%d\n", left, "+*-/<"[choose(choices, 5)], right);
    } else {
        const lw_function *function = choose_function(choices);
        program->reduces |= function->reduces;
        append(program, "%s(", function->name);
        append_arguments(choices, program, function);
        append(program, ")\n");
    }
    program->value_count++;
}

void choose_program(Choices *choices, ChosenProgram *program) {
    *program = (ChosenProgram){.text = "def main("};
    int first = choose(choices, 4 * MAX_CHOSEN_INPUTS);
    choices->is_narrow = first / MAX_CHOSEN_INPUTS == 3;
    program->input_count = 1 + first % MAX_CHOSEN_INPUTS;
    program->output_count = 1 + choose(choices, MAX_CHOSEN_OUTPUTS);
    while (program->value_count < program->input_count) {
        append(program, "v%d, ", program->value_count++);
    }
    append(program, "):\n");
    for (int left = 1 + choose(choices, MAX_STATEMENTS); left > 0; left--) {
        append_statement(choices, program);
    }
    append(program, "    return v%d", program->value_count - 1);
    for (int i = 1; i < program->output_count; i++) {
        append(program, ", v%d", choose_value(choices, program));
    }
}
