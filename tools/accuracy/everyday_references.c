/* Functions that take a float apart, replace its special values, compare it or interpolate. */
#include "reference.h"

#include <math.h>

/* ---- Parts of a float ---- */

static double same_bits(const double *x, lw_dtype dtype) {
    (void)dtype;
    return x[0];
}

static double mantissa(double x) {
    int ignored = 0;
    return frexp(x, &ignored);
}

/* A float32 is a normal double. */
static double mantissa_of_single(double x) {
    Double fraction = {.bits = ((Double){x}.bits & ~0x7ff0000000000000) | (Double){0.5}.bits};
    return x != 0 && fabs(x) < INFINITY ? fraction.value : x;
}

static double exponent(double x) {
    return x != 0 && isfinite(x) ? ilogb(x) + 1 : 0;
}

/* The exponent comes through a cast to int32. */
static int ldexp_truth(mpfr_ptr y, mpfr_srcptr x, mpfr_srcptr n, mpfr_rnd_t rounding) {
    double whole = mpfr_nan_p(n) ? 0 : fmax(-5000, fmin(mpfr_get_d(n, rounding), 5000));
    return mpfr_mul_2si(y, x, (long)whole, rounding);
}

static double next_after(const double *x, lw_dtype dtype) {
    const Format *format = format_of(dtype);
    if (isnan(x[0]) || isnan(x[1]) || x[0] == x[1]) {
        return isnan(x[0]) ? x[0] : x[1];
    }
    if (isinf(x[0])) {
        return copysign(format->largest, x[0]);
    }
    long double way = x[1] > x[0] ? 1 : -1;
    long double gap = ulp_of(format, x[0] * (1 + way * copysignl(0x1p-60L, x[0])));
    long double next = x[0] + way * (x[0] == 0 ? format->smallest : gap);
    return next == 0 ? copysign(0, x[0]) : (double)round_to(dtype, next);
}

/* ---- Choices ---- */

static double heaviside(const double *x, lw_dtype dtype) {
    (void)dtype;
    if (isnan(x[0])) {
        return x[0];
    }
    return x[0] == 0 ? x[1] : x[0] > 0;
}

static double replace_specials(double x, double for_nan, double for_infinity, double largest) {
    double finite = x == INFINITY ? for_infinity : x == -INFINITY ? -largest : x;
    return isnan(x) ? for_nan : finite;
}

static double nan_to_num(const double *x, lw_dtype dtype) {
    return replace_specials(x[0], 0, format_of(dtype)->largest, format_of(dtype)->largest);
}

static double is_close(const double *x, lw_dtype dtype) {
    double relative = round_wide(dtype, round_wide(dtype, 1e-5) * fabs(x[1]));
    double allowed = round_wide(dtype, round_wide(dtype, 1e-8) + relative);
    return x[0] == x[1] || (isfinite(x[1]) && fabs(round_wide(dtype, x[0] - x[1])) <= allowed);
}

/* ---- Interpolation. A 16-bit type takes float32's steps. ---- */

typedef struct Line {
    double share, distance, base;
} Line;

static Line line_through(const double *x, lw_dtype dtype) {
    bool is_nearer_start = x[2] < 0.5;
    Line line = {is_nearer_start ? x[2] : round_wide(dtype, x[2] - 1),
                 round_wide(dtype, x[1] - x[0]), is_nearer_start ? x[0] : x[1]};
    if (isinf(line.distance)) {
        line.share = round_wide(dtype, 2 * line.share);
        line.distance = round_wide(dtype, x[1] / 2 - x[0] / 2);
    }
    return line;
}

static double lerp(const double *x, lw_dtype dtype) {
    Line line = line_through(x, dtype);
    return dtype == LW_FLOAT64 ? fma(line.share, line.distance, line.base)
                               : fmaf((float)line.share, (float)line.distance, (float)line.base);
}

static double shader_lerp(const double *x, bool flushes) {
    Line line = line_through(x, LW_FLOAT32);
    double step = line.share * (flushes ? flush_float(line.distance) : line.distance);
    return (float)(flushes ? flush_float(step) : step) + (float)line.base;
}

static double smoothstep(const double *x, lw_dtype dtype) {
    double scale = isinf(round_wide(dtype, x[1] - x[0])) ? 0.5 : 1;
    double start = round_wide(dtype, x[0] * scale);
    double span = round_wide(dtype, round_wide(dtype, x[1] * scale) - start);
    double t = round_wide(dtype, round_wide(dtype, round_wide(dtype, x[2] * scale) - start) / span);
    t = t <= 0 ? 0 : t > 1 ? 1 : t;
    return round_wide(dtype, t * round_wide(dtype, t * round_wide(dtype, 3 - 2 * t)));
}

BLOCK_RULE(mantissa_block, mantissa_of_single(x))
BLOCK_RULE(nan_to_num_block, replace_specials(x, 0, FLT_MAX, FLT_MAX))

const Reference everyday_references[] = {
    {"bitcast", "x, dtype", .rule = same_bits},
    {"frexp_mantissa", "x", .rule1 = mantissa, .block_rule = mantissa_block},
    {"frexp_exponent", "x", .rule1 = exponent},
    {"ldexp", "x, n", WHOLE_LAST, .truth2 = ldexp_truth},
    {"nextafter", "x, y", .rule = next_after},
    {"heaviside", "x, at_zero", .rule = heaviside},
    {"nan_to_num", "x", BY_PARTS, .rule = nan_to_num, .block_rule = nan_to_num_block},
    {"isclose", "a, b", .rule = is_close},
    {"isclose", "z, w", .traits = COMPOSED},
    {"lerp", "start, end, weight", .rule = lerp, .shader_rule = shader_lerp},
    {"smoothstep", "edge0, edge1, x", .rule = smoothstep},
    {.name = NULL},
};
