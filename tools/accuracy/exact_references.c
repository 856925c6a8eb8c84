/* Real functions that are exact, or are their formula with each step rounded. */
#include "reference.h"

#include <math.h>

static double step(lw_dtype dtype, double x) {
    return dtype == LW_FLOAT32 ? (float)x : round_double(dtype, x);
}

/* ---- Arithmetic ---- */

static double same(double x) {
    return x;
}

static double zero(double x) {
    (void)x;
    return 0;
}

static double negative(double x) {
    return -x;
}

static double sign(double x) {
    if (x == 0) {
        return 0;
    }
    return isnan(x) ? x : copysign(1, x);
}

static double sign_bit(double x) {
    return !isnan(x) && signbit(x);
}

static double copy_sign(const double *x, lw_dtype dtype) {
    (void)dtype;
    return copysign(x[0], isnan(x[1]) ? 1 : x[1]);
}

static double reciprocal(double x) {
    return 1 / x;
}

static int reciprocal_truth(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    return mpfr_ui_div(y, 1, x, rounding);
}

static double square(double x) {
    return x * x;
}

static double one_minus(double x) {
    return 1 - x;
}

static int one_minus_truth(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    return mpfr_ui_sub(y, 1, x, rounding);
}

static double safe_sqrt(double x) {
    return x > 0 ? sqrt(x) : 0;
}

static int safe_sqrt_truth(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    return mpfr_sgn(x) > 0 ? mpfr_sqrt(y, x, rounding) : mpfr_set_ui(y, 0, rounding);
}

static int mod_truth(mpfr_ptr rest, mpfr_srcptr x, mpfr_srcptr y, mpfr_rnd_t rounding) {
    mpfr_fmod(rest, x, y, rounding);
    if (mpfr_zero_p(rest) || !mpfr_signbit(rest) == !mpfr_signbit(y)) {
        return mpfr_copysign(rest, rest, y, rounding);
    }
    return mpfr_add(rest, rest, y, rounding);
}

/* Python's and NumPy's steps. NumPy takes those of a 16-bit type in float32. */
static double floor_divide(const double *x, lw_dtype dtype) {
    lw_dtype wide = dtype == LW_FLOAT64 ? LW_FLOAT64 : LW_FLOAT32;
    if (x[1] == 0) {
        return x[0] / x[1];
    }
    double rest = fmod(x[0], x[1]);
    double quotient = step(wide, step(wide, x[0] - rest) / x[1]);
    if (rest != 0 && (x[1] < 0) != (rest < 0)) {
        quotient = step(wide, quotient - 1);
    }
    if (quotient == 0) {
        return copysign(0, x[0] / x[1]);
    }
    double whole = floor(quotient);
    return quotient - whole > 0.5 ? whole + 1 : whole;
}

static double trunc_divide(const double *x, lw_dtype dtype) {
    return trunc(step(dtype, x[0] / x[1]));
}

static double unfused(const double *x, bool flushes) {
    return step(LW_FLOAT32, flushes ? flush_float(x[0] * x[1]) : x[0] * x[1]) + x[2];
}

static double squared_difference(const double *x, lw_dtype dtype) {
    return square(step(dtype, x[0] - x[1]));
}

/* ---- Comparisons and choices ---- */

static double equal(const double *x, lw_dtype dtype) {
    (void)dtype;
    return x[0] == x[1];
}

static double not_equal(const double *x, lw_dtype dtype) {
    return !equal(x, dtype);
}

static double less(const double *x, lw_dtype dtype) {
    (void)dtype;
    return x[0] < x[1];
}

static double less_equal(const double *x, lw_dtype dtype) {
    return less(x, dtype) || equal(x, dtype);
}

static double greater(const double *x, lw_dtype dtype) {
    (void)dtype;
    return x[0] > x[1];
}

static double greater_equal(const double *x, lw_dtype dtype) {
    return greater(x, dtype) || equal(x, dtype);
}

static double logical_not(double x) {
    return x == 0;
}

static double logical_and(const double *x, lw_dtype dtype) {
    (void)dtype;
    return x[0] != 0 && x[1] != 0;
}

static double logical_or(const double *x, lw_dtype dtype) {
    (void)dtype;
    return x[0] != 0 || x[1] != 0;
}

static double logical_xor(const double *x, lw_dtype dtype) {
    return logical_or(x, dtype) - logical_and(x, dtype);
}

static double is_nan(double x) {
    return isnan(x) != 0;
}

static double is_inf(double x) {
    return isinf(x) != 0;
}

static double is_finite(double x) {
    return isfinite(x) != 0;
}

static double where(const double *x, lw_dtype dtype) {
    (void)dtype;
    return x[0] != 0 ? x[1] : x[2];
}

/* NaN wins, and -0 is below +0. */
static double larger(double a, double b) {
    return isnan(a) || a > b || (a == b && signbit(b)) ? a : b;
}

static double smaller(double a, double b) {
    return -larger(-a, -b);
}

static double maximum(const double *x, lw_dtype dtype) {
    (void)dtype;
    return larger(x[0], x[1]);
}

static double minimum(const double *x, lw_dtype dtype) {
    (void)dtype;
    return smaller(x[0], x[1]);
}

static double clip(const double *x, lw_dtype dtype) {
    (void)dtype;
    return smaller(larger(x[0], x[1]), x[2]);
}

/* ---- Piecewise-linear activations ---- */

static double relu(double x) {
    return x <= 0 ? 0 : x;
}

static double relu6(double x) {
    return x > 6 ? 6 : relu(x);
}

static double unit_clip(double x) {
    return x > 1 ? 1 : relu(x);
}

static double leaky_relu(const double *x, lw_dtype dtype) {
    (void)dtype;
    return x[0] < 0 ? x[0] * x[1] : x[0];
}

static double default_leaky_relu(const double *x, lw_dtype dtype) {
    return round_wide(dtype, leaky_relu((double[]){x[0], round_wide(dtype, 0.01)}, dtype));
}

static double thresholded_relu(const double *x, lw_dtype dtype) {
    (void)dtype;
    return x[0] > x[1] ? x[0] : 0;
}

static double default_thresholded_relu(double x) {
    return thresholded_relu((double[]){x, 1}, LW_FLOAT64);
}

static double hard_sigmoid(const double *x, lw_dtype dtype) {
    return unit_clip(step(dtype, round_wide(dtype, x[0] * x[1])) + x[2]);
}

static double shader_hard_sigmoid(const double *x, bool flushes) {
    return unit_clip(unfused(x, flushes));
}

static double default_hard_sigmoid(const double *x, lw_dtype dtype) {
    return hard_sigmoid((double[]){x[0], round_wide(dtype, 0.2), 0.5}, dtype);
}

static double hard_swish(const double *x, lw_dtype dtype) {
    double gate = hard_sigmoid((double[]){x[0], round_wide(dtype, 1.0 / 6), 0.5}, dtype);
    return x[0] == -INFINITY ? -0.0 : x[0] * step(dtype, gate);
}

static double elu_grad(const double *x, lw_dtype dtype) {
    return x[1] >= 0 ? x[0] : x[0] * step(dtype, x[1] + 1);
}

static double soft_threshold(const double *x, lw_dtype dtype) {
    double excess = step(dtype, fabs(x[0]) - x[1]);
    return sign(x[0]) * (excess > 0 ? excess : 0);
}

static double shrink(const double *x, lw_dtype dtype) {
    (void)dtype;
    if (x[0] < -x[1]) {
        return x[0] + x[2];
    }
    return x[0] > x[1] ? x[0] - x[2] : 0;
}

static double default_shrink(double x) {
    return shrink((double[]){x, 0.5, 0}, LW_FLOAT64);
}

/* ---- Blocks ---- */

BLOCK_RULE(same_block, same(x))
BLOCK_RULE(zero_block, zero(x))
BLOCK_RULE(negative_block, negative(x))
BLOCK_RULE(abs_block, fabs(x))
BLOCK_RULE(sign_block, sign(x))
BLOCK_RULE(reciprocal_block, reciprocal(x))
BLOCK_RULE(square_block, square(x))
BLOCK_RULE(sqrt_block, sqrt(x))
BLOCK_RULE(one_minus_block, one_minus(x))
BLOCK_RULE(safe_sqrt_block, safe_sqrt(x))
BLOCK_RULE(floor_block, floor(x))
BLOCK_RULE(ceil_block, ceil(x))
BLOCK_RULE(trunc_block, trunc(x))
BLOCK_RULE(round_block, rint(x))
BLOCK_RULE(round_away_block, round(x))
BLOCK_RULE(relu_block, relu(x))
BLOCK_RULE(relu6_block, relu6(x))
BLOCK_RULE(thresholded_relu_block, default_thresholded_relu(x))
BLOCK_RULE(shrink_block, default_shrink(x))
BLOCK_RULE(leaky_relu_block, default_leaky_relu(&x, LW_FLOAT32))
BLOCK_RULE(hard_sigmoid_block, default_hard_sigmoid(&x, LW_FLOAT32))
BLOCK_RULE(hard_swish_block, hard_swish(&x, LW_FLOAT32))

const Reference exact_references[] = {
    {"bool", "x", .traits = CAST},
    {"int8", "x", .traits = CAST},
    {"uint8", "x", .traits = CAST},
    {"int16", "x", .traits = CAST},
    {"uint16", "x", .traits = CAST},
    {"int32", "x", .traits = CAST},
    {"uint32", "x", .traits = CAST},
    {"int64", "x", .traits = CAST},
    {"uint64", "x", .traits = CAST},
    {"float16", "x", .traits = CAST},
    {"bfloat16", "x", .traits = CAST},
    {"float32", "x", CAST, .block_rule = same_block},
    {"float64", "x", .traits = CAST},
    {"complex64", "x", .traits = CAST},
    {"complex128", "x", .traits = CAST},

    {"add", "x, y", BY_PARTS, .truth2 = mpfr_add},
    {"subtract", "x, y", BY_PARTS, .truth2 = mpfr_sub},
    {"multiply", "x, y", .truth2 = mpfr_mul},
    {"divide", "x, y", .truth2 = mpfr_div},
    {"floor_divide", "x, y", .rule = floor_divide},
    {"trunc_divide", "x, y", .rule = trunc_divide},
    {"mod", "x, y", .truth2 = mod_truth},
    {"fmod", "x, y", .truth2 = mpfr_fmod},
    {"fma", "x, y, z", .truth3 = mpfr_fma, .shader_rule = unfused},
    {"positive", "x", BY_PARTS, .rule1 = same, .block_rule = same_block},
    {"negative", "x", BY_PARTS, .rule1 = negative, .block_rule = negative_block},
    {"abs", "x", .rule1 = fabs, .block_rule = abs_block},
    {"sign", "x", .rule1 = sign, .block_rule = sign_block},
    {"signbit", "x", .rule1 = sign_bit},
    {"copysign", "x, y", .rule = copy_sign},
    {"reciprocal", "x", .truth1 = reciprocal_truth, .rule1 = reciprocal,
     .block_rule = reciprocal_block},
    {"square", "x", .truth1 = mpfr_sqr, .rule1 = square, .block_rule = square_block},
    {"sqrt", "x", .truth1 = mpfr_sqrt, .rule1 = sqrt, .block_rule = sqrt_block},
    {"squared_difference", "x, y", .rule = squared_difference},
    {"one_minus", "x", .truth1 = one_minus_truth, .rule1 = one_minus,
     .block_rule = one_minus_block},
    {"safe_sqrt", "x", .truth1 = safe_sqrt_truth, .rule1 = safe_sqrt,
     .block_rule = safe_sqrt_block},
    {"real", "x", .rule1 = same, .block_rule = same_block},
    {"imag", "x", .rule1 = zero, .block_rule = zero_block},
    {"conj", "x", .rule1 = same, .block_rule = same_block},

    {"equal", "x, y", .rule = equal},
    {"not_equal", "x, y", .rule = not_equal},
    {"less", "x, y", .rule = less},
    {"less_equal", "x, y", .rule = less_equal},
    {"greater", "x, y", .rule = greater},
    {"greater_equal", "x, y", .rule = greater_equal},
    {"logical_not", "x", .rule1 = logical_not},
    {"logical_and", "x, y", .rule = logical_and},
    {"logical_or", "x, y", .rule = logical_or},
    {"logical_xor", "x, y", .rule = logical_xor},
    {"isnan", "x", .rule1 = is_nan},
    {"isinf", "x", .rule1 = is_inf},
    {"isfinite", "x", .rule1 = is_finite},
    {"where", "condition, x, y", BY_PARTS | BOOL_FIRST, .rule = where},
    {"maximum", "x, y", .rule = maximum},
    {"minimum", "x, y", .rule = minimum},
    {"fmax", "x, y", .truth2 = mpfr_max},
    {"fmin", "x, y", .truth2 = mpfr_min},
    {"clip", "x, lo, hi", .rule = clip},

    {"floor", "x", BY_PARTS, .truth1 = mpfr_rint_floor, .rule1 = floor, .block_rule = floor_block},
    {"ceil", "x", BY_PARTS, .truth1 = mpfr_rint_ceil, .rule1 = ceil, .block_rule = ceil_block},
    {"trunc", "x", BY_PARTS, .truth1 = mpfr_rint_trunc, .rule1 = trunc, .block_rule = trunc_block},
    {"round", "x", BY_PARTS, .truth1 = mpfr_rint_roundeven, .rule1 = rint,
     .block_rule = round_block},
    {"round_away", "x", BY_PARTS, .truth1 = mpfr_rint_round, .rule1 = round,
     .block_rule = round_away_block},

    {"relu", "x", .rule1 = relu, .block_rule = relu_block},
    {"relu6", "x", .rule1 = relu6, .block_rule = relu6_block},
    {"leaky_relu", "x", .rule = default_leaky_relu, .block_rule = leaky_relu_block},
    {"leaky_relu", "x, alpha", .rule = leaky_relu},
    {"prelu", "x, slope", .rule = leaky_relu},
    {"thresholded_relu", "x", .rule1 = default_thresholded_relu,
     .block_rule = thresholded_relu_block},
    {"thresholded_relu", "x, alpha", .rule = thresholded_relu},
    {"hard_sigmoid", "x", .rule = default_hard_sigmoid, .block_rule = hard_sigmoid_block},
    {"hard_sigmoid", "x, alpha, beta", .rule = hard_sigmoid, .shader_rule = shader_hard_sigmoid},
    {"hard_swish", "x", .rule = hard_swish, .block_rule = hard_swish_block},
    {"elu_grad", "dy, y", .rule = elu_grad},
    {"soft_threshold", "x, t", .rule = soft_threshold},
    {"shrink", "x", .rule1 = default_shrink, .block_rule = shrink_block},
    {"shrink", "x, lambd, bias", .rule = shrink},
    {.name = NULL},
};
