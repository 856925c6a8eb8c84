/* The derivatives whose bound is a number, as formulas that formula.c reads. test_references.c
 * compares each with a difference quotient of its function's own truth. */
#include "reference.h"

static void take_cosines(const double *sines, const double *cosines, double *values, size_t count) {
    (void)sines;
    for (size_t i = 0; i < count; i++) {
        values[i] = cosines[i];
    }
}

static void negate_sines(const double *sines, const double *cosines, double *values, size_t count) {
    (void)cosines;
    for (size_t i = 0; i < count; i++) {
        values[i] = -sines[i];
    }
}

static void square_secants(const double *sines, const double *cosines, double *values,
                           size_t count) {
    (void)sines;
    for (size_t i = 0; i < count; i++) {
        values[i] = 1 / (cosines[i] * cosines[i]);
    }
}

const Reference slope_references[] = {
    {"divide", "x, y", .slope = "1 / y"},
    {"divide", "x, y", .slope = "-x / y^2", .variable = 1},
    {"reciprocal", "x", .slope = "-1 / x^2"},
    {"sqrt", "x", .slope = "1 / (2 * sqrt(x))"},
    {"safe_sqrt", "x", .slope = "x > 0 ? 1 / (2 * sqrt(x)) : 0"},
    {"rsqrt", "x", .slope = "-1 / (2 * x * sqrt(x))"},
    {"cbrt", "x", .slope = "1 / (3 * cbrt(x)^2)"},
    {"hypot", "x, y", .slope = "s = x^2 + y^2; s == 0 ? 0 : x / sqrt(s)"},
    {"hypot", "x, y", .slope = "s = x^2 + y^2; s == 0 ? 0 : y / sqrt(s)", .variable = 1},

    {"exp", "x", .slope = "exp(x)"},
    {"exp2", "x", .slope = "exp2(x) * log(2)"},
    {"expm1", "x", .slope = "exp(x)"},
    {"clamped_exp", "x", .slope = "abs(x) > 88 ? 0 : exp(x)"},
    {"log", "x", .slope = "1 / x"},
    {"log2", "x", .slope = "1 / (x * log(2))"},
    {"log10", "x", .slope = "1 / (x * log(10))"},
    {"log1p", "x", .slope = "1 / (1 + x)"},
    {"safe_log1p", "x", .slope = "x > 0 ? 1 / (1 + x) : 0"},
    {"safe_log10p1", "x", .slope = "x > 0 ? 1 / ((1 + x) * log(10)) : 0"},
    {"logaddexp", "x, y", .slope = "1 / (1 + exp(y - x))"},
    {"logaddexp", "x, y", .slope = "1 / (1 + exp(x - y))", .variable = 1},
    {"logaddexp2", "x, y", .slope = "1 / (1 + exp2(y - x))"},
    {"logaddexp2", "x, y", .slope = "1 / (1 + exp2(x - y))", .variable = 1},
    {"pow", "x, y",
     .slope = "z = abs(log(abs(y))) > 36 ? nan : y * x^(y - 1); "
              "y * (y - 1) == 0 ? y : x == 0 ? z : 1 / y == 0 ? nan : y * x^y / x"},
    {"pow", "x, y", .slope = "abs(x) + abs(y) == 0 ? 0 : abs(x)^y * log(x)", .variable = 1},
    {"pow", "x", .slope = "3 * x^2", .exponent = 3},
    {"pow", "x", .slope = "64 * x^63", .exponent = 64},
    {"pow", "x", .slope = "-7 / x^8", .exponent = -7},
    {"pow", "x", .slope = "5 * x^(3 / 2) / 2", .exponent = 2.5},
    {"pow", "x", .slope = "x^(-1 / 2) / 2", .exponent = 0.5},
    {"pow", "x", .slope = "-x^(-3 / 2) / 2", .exponent = -0.5},
    {"erf", "x", .slope = "2 / sqrt(pi) * exp(-x^2)"},
    {"erfc", "x", .slope = "-2 / sqrt(pi) * exp(-x^2)"},

    {"sin", "x", .slope = "cos(x)", .from_circle = take_cosines},
    {"cos", "x", .slope = "-sin(x)", .from_circle = negate_sines},
    {"tan", "x", .slope = "1 / cos(x)^2", .from_circle = square_secants},
    {"asin", "x", .slope = "1 / sqrt((1 - x) * (1 + x))"},
    {"acos", "x", .slope = "-1 / sqrt((1 - x) * (1 + x))"},
    {"atan", "x", .slope = "1 / (1 + x^2)"},
    {"atan2", "y, x", .slope = "s = x^2 + y^2; s == 0 ? 0 : x / s"},
    {"atan2", "y, x", .slope = "s = x^2 + y^2; s == 0 ? 0 : -y / s", .variable = 1},
    {"sinh", "x", .slope = "cosh(x)"},
    {"cosh", "x", .slope = "sinh(x)"},
    {"tanh", "x", .slope = "1 / cosh(x)^2"},
    {"asinh", "x", .slope = "1 / sqrt(1 + x^2)"},
    {"acosh", "x", .slope = "x < 1 ? nan : 1 / sqrt((x - 1) * (x + 1))"},
    {"atanh", "x", .slope = "abs(x) > 1 ? nan : 1 / ((1 - x) * (1 + x))"},

    {"elu", "x", .slope = "x > 0 ? 1 : exp(x)"},
    {"celu", "x", .slope = "x > 0 ? 1 : exp(x)"},
    {"selu", "x", .slope = "8813919 / 8388608 * (x > 0 ? 1 : 14036349 / 8388608 * exp(x))"},
    {"sigmoid", "x", .slope = "1 / (2 * cosh(x / 2))^2"},
    {"log_sigmoid", "x", .slope = "1 / (1 + exp(x))"},
    {"softplus", "x", .slope = "1 / (1 + exp(-x))"},
    {"softsign", "x", .slope = "1 / (1 + abs(x))^2"},
    {"silu", "x", .slope = "1 / (1 + exp(-x)) + x * (1 / (2 * cosh(x / 2))^2)"},
    {"mish", "x", .slope = "s = log1p(exp(x)); tanh(s) + x * (1 / (1 + exp(-x)) / cosh(s)^2)"},
    {"gelu", "x", .slope = "erfc(-x / sqrt(2)) / 2 + x * exp(-x^2 / 2) / sqrt(2 * pi)"},
    {"gelu_tanh", "x",
     .slope = "a = sqrt(8 / pi) * x; b = 44715 * x^2 / 1000000; v = a * (1 + b); "
              "1 / (1 + exp(-v)) + a * (1 + 3 * b) * (1 / (2 * cosh(v / 2))^2)"},

    {"entr", "x", .slope = "-1 - log(x)"},
    {"logit", "x", .slope = "x < 0 ? nan : x > 1 ? nan : 1 / (x * (1 - x))"},
    {"ndtr", "x", .slope = "exp(-x^2 / 2) / sqrt(2 * pi)"},
    {"log_ndtr", "x",
     .slope =
         "x < 0 ? sqrt(2 / pi) / erfcx(-x / sqrt(2)) : exp(-x^2 / 2) / sqrt(2 * pi) / ndtr(x)"},
    {"erfinv", "x", .slope = "sqrt(pi) / 2 * exp(erfinv(x)^2)"},
    {"erfcinv", "x", .slope = "-sqrt(pi) / 2 * exp(erfcinv(x)^2)"},
    {"ndtri", "x", .slope = "sqrt(2 * pi) * exp(ndtri(x)^2 / 2)"},
    {"gammaln", "x", .slope = "digamma(x)"},
    {"digamma", "x", .slope = "trigamma(x)"},
    {"i0", "x", .slope = "i1(x)"},
    {"i1", "x", .slope = "x == 0 ? 1 / 2 : abs(x) > 2000 ? 1 / 0 : i0(x) - i1(x) / x"},
    /* Where the terms would cancel by more than 20 bits, these take a series. */
    {"erfcx", "x", CANCELS,
     .slope = "z = 1 / (2 * x^2); x > 500 ? (3 * z * (1 - 5 * z * (1 - 7 * z)) - 1) / "
              "(sqrt(pi) * x^2) : 2 * x * erfcx(x) - 2 / sqrt(pi)"},
    {"i0e", "x", CANCELS,
     .slope = "a = abs(x); z = 1 / (8 * a); x == 0 ? 0 : a > 2^16 ? -(1 + z * (3 + z * (45 + "
              "525 * z) / 2)) / (x * sqrt(8 * pi * a)) : i1e(x) - x / a * i0e(x)"},
    {"i1e", "x", CANCELS,
     .slope = "a = abs(x); z = 1 / (8 * a); x == 0 ? 1 / 2 : a > 2^16 ? (z * (9 + z * (75 + "
              "735 * z) / 2) - 1) / (a * sqrt(8 * pi * a)) : i0e(a) - i1e(a) * (1 + 1 / a)"},
    {"sinc", "x", CANCELS,
     .slope = "n = round(x); z = (pi * x)^2; abs(x) < 2^-8 ? -pi^2 * x / 3 * (1 - z / 10 * (1 - "
              "z / 28 * (1 - z / 54))) : ((1 - 4 * abs(n / 2 - round(n / 2))) * "
              "cos(pi * (x - n)) - sinc(x)) / x"},
    /* A fourth-order difference quotient, whose step is far less than the distance to a pole. */
    {"trigamma", "x", CANCELS,
     .slope = "h = (x > 0 ? x : abs(x - round(x))) / 2^18; (8 * (trigamma(x + h) - "
              "trigamma(x - h)) - trigamma(x + 2 * h) + trigamma(x - 2 * h)) / (12 * h)"},
    {.name = NULL},
};
