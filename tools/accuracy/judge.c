#include "judge.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool parse_bound(const char *text, Bound *bound) {
    if (strcmp(text, "exact") == 0 || strcmp(text, "formula") == 0) {
        *bound = (Bound){text[0] == 'e' ? BOUND_EXACT : BOUND_FORMULA, .limit = 1};
        return true;
    }
    static const char prefix[] = "relative ";
    bool relative = strncmp(text, prefix, strlen(prefix)) == 0;
    char *rest = NULL;
    bound->kind = relative ? BOUND_RELATIVE : BOUND_ULP;
    bound->limit = strtod(relative ? text + strlen(prefix) : text, &rest);
    const char *unit = relative ? "" : " ULP";
    if (!(bound->limit > 0) || strncmp(rest, unit, strlen(unit)) != 0) {
        return false;
    }
    rest += strlen(unit);
    bound->grows = strcmp(rest, " times (1 + |w log z|)") == 0 ||
                   strcmp(rest, " times (1 + |log2 result| / 32)") == 0;
    static const char *const sizes[] = {
        [OF_RESULT] = "",
        [OF_INPUTS] = " of max(1, |result|, |max(x, y)|)",
        [OF_REFLECTION] = " of max(1, |result|) if x < 0",
        [OF_RANGE] = " of max(%lf, |result|) if %lf < x < %lf",
        [OF_ENVELOPE] = " of max(1 / |x|, |result|) if |x| > 1",
        [OF_BETA] = " of max(1, |result|), or max(16, |result|) if a or b < 0"};
    if (sscanf(rest, sizes[OF_RANGE], &bound->least, &bound->from, &bound->to) == 3) {
        bound->size = OF_RANGE;
        return true;
    }
    for (size_t size = 0; size < sizeof sizes / sizeof *sizes; size++) {
        if (strcmp(rest, sizes[size]) == 0) {
            bound->size = (Size)size;
            return true;
        }
    }
    bound->size = OF_RESULT;
    return bound->grows;
}

bool is_numeric(Bound bound) {
    return bound.kind == BOUND_ULP || bound.kind == BOUND_RELATIVE;
}

static long double larger(long double a, long double b) {
    return a > b ? a : b;
}

static bool signs_differ(long double a, long double b) {
    return !signbit(a) != !signbit(b);
}

static bool is_finite(Number z) {
    return isfinite(z.re) && isfinite(z.im);
}

static bool has_nan(Number z) {
    return isnan(z.re) || isnan(z.im);
}

static bool has_infinity(Number z) {
    return isinf(z.re) || isinf(z.im);
}

static bool is_zero(Number z) {
    return z.re == 0 && z.im == 0;
}

/* ---- Exact results ---- */

static bool exact_part(const Standard *standard, long double got, long double want) {
    lw_dtype part = part_dtype(standard->result);
    if (!is_floating(part)) {
        return got == want;
    }
    /* A GPU may flush a result that would have rounded up to the least normal value. */
    long double size = fabsl(standard->is_shader ? want : round_to(part, want));
    bool may_flush = standard->mode == LW_FAST && size < format_of(part)->normal;
    want = round_to(part, want);
    return identical(got, want) || (may_flush && identical(got, copysignl(0, want)));
}

static double exact_error(const Standard *standard, const Finding *f) {
    bool right =
        exact_part(standard, f->got.re, f->want.re) && exact_part(standard, f->got.im, f->want.im);
    return right ? 0 : INFINITY;
}

/* ---- Bounded results ---- */

/* Below the normal range, a relative bound is relative to the least normal value. */
static long double unit_at(const Standard *standard, long double size) {
    const Format *format = format_of(standard->result);
    return standard->bound.kind == BOUND_ULP ? ulp_of(format, size) : larger(size, format->normal);
}

/* Infinity stands for every value from the end of the last binade on, and in fast mode zero stands
 * for every subnormal. `size` is the magnitude whose ULPs count. */
static long double part_error(const Standard *standard, long double got, long double want,
                              long double size) {
    const Format *format = format_of(standard->result);
    if (isnan(got) || !isfinite(want)) {
        return identical(got, want) ? 0 : INFINITY;
    }
    if (isinf(got) || fabsl(want) > format->largest) {
        long double top = format->largest + ulp_of(format, format->largest);
        long double gap = fabsl(got - want);
        if (isinf(got)) {
            gap = signs_differ(got, want) ? INFINITY : larger(top - fabsl(want), 0);
        }
        return gap / unit_at(standard, format->largest);
    }
    bool flushed = got == 0 && standard->mode == LW_FAST;
    long double gap = flushed ? larger(fabsl(want) - format->normal, 0) : fabsl(got - want);
    return gap / unit_at(standard, size);
}

/* Whether the true result is a special value, which no bound excuses. */
static bool must_be_exact(const Standard *standard, const Finding *f) {
    bool from_infinity = false;
    bool from_zero = false;
    for (int i = arity_of(standard->reference) - 1; i >= 0; i--) {
        from_infinity |= isinf(f->arguments[i].re) != 0;
        from_zero |= f->arguments[i].re == 0 || (i == 0 && f->arguments[i].re == 1);
    }
    if (from_infinity) {
        return round_to(standard->result, f->want.re) == f->want.re;
    }
    return from_zero && (standard->reference->traits & ONE_AT_ZERO) && f->want.re == 1;
}

/* The size that counts if the result is less; 0 if the bound is only of the result. */
static long double least_size(const Bound *bound, const Number *arguments) {
    long double x = arguments[0].re;
    long double y = arguments[1].re;
    switch (bound->size) {
    case OF_INPUTS:
        return larger(1, fabsl(larger(x, y)));
    case OF_REFLECTION:
        return x < 0;
    case OF_RANGE:
        return x > bound->from && x < bound->to ? bound->least : 0;
    case OF_ENVELOPE:
        return fabsl(x) > 1 ? 1 / fabsl(x) : 0;
    case OF_BETA:
        return x < 0 || y < 0 ? 16 : 1;
    default:
        return 0;
    }
}

static double real_error(const Standard *standard, const Finding *f) {
    long double got = f->got.re;
    long double want = f->want.re;
    long double least = least_size(&standard->bound, f->arguments);
    long double size = larger(least, fabsl(want));
    if (least == 0 &&
        ((got == 0 && signs_differ(got, want) && !isnan(want)) || (want == 0 && got != 0))) {
        return INFINITY;
    }
    if (must_be_exact(standard, f) && got != want) {
        return exact_error(standard, f);
    }
    return (double)part_error(standard, got, want, size);
}

/* Annex G leaves the sign of a zero or an infinity open where the argument has no direction. */
static bool signs_are_open(const Finding *f) {
    Number z = f->arguments[0];
    return has_nan(z) || has_nan(f->want) || (isinf(z.re) && isinf(z.im) && is_zero(f->want));
}

static long double without_sign(long double x) {
    return x == 0 || isinf(x) ? fabsl(x) : x;
}

static Number without_signs(Number z) {
    return (Number){without_sign(z.re), without_sign(z.im)};
}

static bool wrong_zero(long double got, long double want) {
    return got == 0 && want == 0 && signs_differ(got, want);
}

/* Annex G counts a value as infinite if either part is. */
static bool same_class(Number got, Number want) {
    if (has_infinity(want)) {
        return has_infinity(got);
    }
    return has_nan(want) ? !is_finite(got) : is_zero(got);
}

/* The real part of log1p or expm1 is about x + y^2/2 or x - y^2/2, which may cancel. */
static long double tiny_real_error(const Standard *standard, const Finding *f) {
    Number z = f->arguments[0];
    if (!(fabsl(z.re) < 0x1p-10 && fabsl(z.im) < 0x1p-10)) {
        return 0;
    }
    long double size = larger(fabsl(f->want.re), larger(fabsl(z.re), z.im * z.im / 2));
    return part_error(standard, f->got.re, f->want.re, size);
}

static long double finite_size(long double x) {
    return isfinite(x) ? x : 0;
}

static double complex_error(const Standard *standard, const Finding *f) {
    Number got = f->got;
    Number want = f->want;
    if (standard->reference->traits & LOOSE_SPECIALS) {
        bool ordinary = is_finite(f->arguments[0]) && is_finite(f->arguments[1]);
        if (!is_finite(want) || (is_zero(want) && !ordinary)) {
            return same_class(got, want) ? 0 : INFINITY;
        }
        if (larger(fabsl(want.re), fabsl(want.im)) / 2 > format_of(standard->result)->largest) {
            return has_infinity(got) ? 0 : INFINITY;
        }
    } else if (signs_are_open(f)) {
        got = without_signs(got);
        want = without_signs(want);
    } else if (wrong_zero(got.re, want.re) || wrong_zero(got.im, want.im)) {
        return INFINITY;
    }
    long double size = hypotl(finite_size(want.re), finite_size(want.im));
    long double error = hypotl(part_error(standard, got.re, want.re, size),
                               part_error(standard, got.im, want.im, size));
    if (standard->reference->traits & TINY_REAL_PART) {
        error = larger(error, tiny_real_error(standard, f));
    }
    return (double)error;
}

/* Once the grown bound leaves no right digit, only a NaN is wrong. */
static double power_error(const Standard *standard, const Finding *f) {
    Number z = f->arguments[0];
    double literal = standard->reference->exponent;
    Number w = literal != 0 ? (Number){literal, 0} : f->arguments[1];
    long double logarithm = hypotl(logl(hypotl(z.re, z.im)), atan2l(z.im, z.re));
    long double growth = 1 + hypotl(w.re, w.im) * logarithm;
    if (has_nan(f->want)) {
        /* C leaves these to exp(w log z), and does not say whether an infinity survives. */
        return is_finite(f->got) ? INFINITY : 0;
    }
    /* A shader cannot tell on which side of the unit circle z lies, within a rounding of it. */
    bool is_borderline = z.re != 0 && z.im != 0 && fabsl(hypotl(z.re, z.im) - 1) < 0x1p-22;
    if (standard->is_shader && is_borderline && has_infinity(w)) {
        return 0;
    }
    if (!isfinite(growth)) {
        return complex_error(standard, f);
    }
    if (growth * standard->bound.limit * unit_at(standard, 1) > 1) {
        return has_nan(f->got) ? INFINITY : 0;
    }
    return (double)(complex_error(standard, f) / growth);
}

static double real_power_error(const Standard *standard, const Finding *f) {
    const Format *format = format_of(standard->result);
    long double size = fminl(fmaxl(fabsl(f->want.re), format->normal), format->largest);
    return real_error(standard, f) / (double)(1 + fabsl(log2l(size)) / 32);
}

/* A slope's zero has no sign. Where its formula has no value, only a NaN argument must show. */
static double slope_error(const Standard *standard, Finding f) {
    if (isnan(f.want.re) && !isnan(f.arguments[0].re) && !isnan(f.arguments[1].re)) {
        return 0;
    }
    f.got.re = f.got.re == 0 ? copysignl(0, f.want.re) : f.got.re;
    return standard->bound.grows ? real_power_error(standard, &f) : real_error(standard, &f);
}

static double plain_error(const Standard *standard, const Finding *finding) {
    if (standard->reference->slope) {
        return slope_error(standard, *finding);
    }
    if (standard->bound.grows) {
        return is_complex(standard->result) ? power_error(standard, finding)
                                            : real_power_error(standard, finding);
    }
    if (!is_numeric(standard->bound)) {
        return exact_error(standard, finding);
    }
    return is_complex(standard->result) ? complex_error(standard, finding)
                                        : real_error(standard, finding);
}

/* ---- What fast mode may do instead ---- */

static bool flush(long double *x, const Format *format) {
    bool subnormal = *x != 0 && fabsl(*x) < format->normal;
    if (subnormal) {
        *x = copysignl(0, *x);
    }
    return subnormal;
}

/* A 16-bit formula with its steps in float32. */
static double widened_error(const Standard *standard, Finding finding) {
    finding.want = evaluate(standard->reference, TRUTH, LW_FLOAT32, finding.arguments);
    finding.want.re = round_to(LW_FLOAT32, finding.want.re);
    return plain_error(standard, &finding);
}

/* Each part may have its own fusion. */
static double fused_error(const Standard *standard, Finding finding, bool flushes) {
    Point points[MAX_ARGUMENTS];
    to_points(finding.arguments, points);
    bool re = false;
    bool im = false;
    for (Fusion fusion = UNFUSED; fusion <= SECOND_FUSED; fusion++) {
        Steps steps = {standard->dtype, fusion, flushes};
        Number want = evaluate_points(standard->reference, TRUTH, steps, points);
        re = re || exact_part(standard, finding.got.re, want.re);
        im = im || exact_part(standard, finding.got.im, want.im);
    }
    return re && im ? 0 : INFINITY;
}

static double shader_rule_error(const Standard *standard, Finding finding) {
    double x[MAX_ARGUMENTS];
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        x[i] = (double)finding.arguments[i].re;
    }
    finding.want.re = standard->reference->shader_rule(x, false);
    double error = plain_error(standard, &finding);
    finding.want.re = standard->reference->shader_rule(x, true);
    return fmin(error, plain_error(standard, &finding));
}

/* The least error against the other ways of taking a formula's steps. */
static double variant_error(const Standard *standard, const Finding *finding) {
    if (standard->bound.kind != BOUND_FORMULA) {
        return INFINITY;
    }
    if (is_complex(standard->dtype)) {
        return fmin(fused_error(standard, *finding, false),
                    fused_error(standard, *finding, standard->is_shader));
    }
    bool has_rule = standard->is_shader && standard->reference->shader_rule;
    return fmin(has_rule ? shader_rule_error(standard, *finding) : INFINITY,
                lw_dtype_size(standard->dtype) == 2 ? widened_error(standard, *finding) : INFINITY);
}

static double flushed_error(const Standard *standard, Oracle oracle, Finding finding) {
    const Format *format = format_of(standard->dtype);
    bool changed = false;
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        changed |= flush(&finding.arguments[i].re, format);
        changed |= flush(&finding.arguments[i].im, format);
    }
    if (!changed) {
        return INFINITY;
    }
    /* A GPU that compares a subnormal as zero may still copy it to the result. */
    if (standard->is_shader && is_floating(part_dtype(standard->result))) {
        flush(&finding.got.re, format_of(standard->result));
        flush(&finding.got.im, format_of(standard->result));
    }
    finding.want = evaluate(standard->reference, oracle, standard->dtype, finding.arguments);
    return fmin(plain_error(standard, &finding), variant_error(standard, &finding));
}

double judge(const Standard *standard, Oracle oracle, const Finding *finding) {
    double error = plain_error(standard, finding);
    /* A GPU does flush, and its small errors would be lost among those that flushing explains. */
    bool is_settled = standard->is_shader ? error == 0 : error < standard->bound.limit;
    if (is_settled || standard->mode == LW_STRICT || !is_floating(part_dtype(standard->dtype))) {
        return error;
    }
    error = fmin(error, variant_error(standard, finding));
    return error == 0 ? 0 : fmin(error, flushed_error(standard, oracle, *finding));
}
