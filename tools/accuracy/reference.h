/* What each function should give, computed without the library. */
#ifndef ACCURACY_REFERENCE_H
#define ACCURACY_REFERENCE_H

#include "number.h"

#include <mpc.h>
#include <mpfr.h>

enum { TRUTH_BITS = 192, BLOCK = 4096 };

typedef long double _Complex Wide;

/* How a formula's steps round. Fast mode may fuse one of two products into their sum. */
typedef enum Fusion { UNFUSED, FIRST_FUSED, SECOND_FUSED } Fusion;

typedef struct Steps {
    lw_dtype dtype;
    Fusion fusion;
    bool flushes; /* a shader's subnormal steps may be zero */
} Steps;

typedef enum Trait {
    CAST = 1 << 0,           /* to the type of its name, from every type */
    BY_PARTS = 1 << 1,       /* applies to each part of complex arguments too */
    BOOL_FIRST = 1 << 2,     /* the first argument is a condition */
    COMPOSED = 1 << 3,       /* a formula of inexact functions, which are checked themselves */
    PARAMETERS = 1 << 4,     /* arguments after the first are positive and of moderate size */
    ONE_AT_ZERO = 1 << 5,    /* a result of 1 for an argument of 0 is a special value */
    TINY_REAL_PART = 1 << 6, /* keeps the real part of a tiny complex argument */
    FROM_REALS = 1 << 7,     /* its complex rule takes real arguments */
    LOOSE_SPECIALS = 1 << 8, /* Annex G fixes only whether a result is zero, infinite or NaN */
    WHOLE_LAST = 1 << 9,     /* the last argument is cast to int32 */
    CANCELS = 1 << 10        /* a slope whose long double formula is too coarse for float64 */
} Trait;

/* A function has a `truth` in MPFR or MPC and a quicker `filter` in long double, numbered by how
 * many arguments they take. A truth rounds toward zero. One that only selects values, or that is
 * defined by its rounded steps, has a `rule` instead. */
typedef struct Reference {
    const char *name;
    const char *arguments; /* "x, y": the parameters that are left out keep their defaults */
    unsigned traits;
    int variable;    /* the argument that a derivative is by */
    double exponent; /* a literal last argument, unless it is 0 */

    const char *slope; /* a derivative has only this, in formula.c's notation */

    int (*truth1)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
    int (*truth2)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
    int (*truth3)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
    long double (*filter1)(long double);
    long double (*filter2)(long double, long double);
    long double (*filter3)(long double, long double, long double);
    /* For a periodic function: its value, given the sine and cosine of its argument. */
    void (*from_circle)(const double *sines, const double *cosines, double *values, size_t count);

    int (*complex_truth1)(mpc_ptr, mpc_srcptr, mpc_rnd_t);
    int (*complex_truth2)(mpc_ptr, mpc_srcptr, mpc_srcptr, mpc_rnd_t);
    Wide (*complex_filter1)(Wide);
    Wide (*complex_filter2)(Wide, Wide);

    /* Every step but the last rounds to `dtype`. Rounding a double's + - * / or square root again
     * to 24 bits or fewer gives the correctly rounded result (Figueroa, 1995). */
    double (*rule1)(double);
    double (*rule)(const double *x, lw_dtype dtype);
    Point (*complex_rule)(const Point *z, Steps steps);
    /* Optional: what a shader may give instead, for float32. */
    double (*shader_rule)(const double *x, bool flushes);
    /* Optional: the same as a one-argument rule on BLOCK inputs, but vectorised. */
    void (*block_rule)(const float *restrict x, float *restrict y);
} Reference;

/* A 16-bit float has float32's weak scalars, and takes float32's steps inside a function. */
static inline double round_wide(lw_dtype dtype, double x) {
    return dtype == LW_FLOAT64 ? x : (float)x;
}

/* A call through a pointer for each of four billion inputs would take most of the sweep's time. */
#define BLOCK_RULE(name, value)                                                                    \
    static void name(const float *restrict inputs, float *restrict y) {                            \
        for (int i = 0; i < BLOCK; i++) {                                                          \
            double x = inputs[i];                                                                  \
            y[i] = (float)(value);                                                                 \
        }                                                                                          \
    }

/* Each ends with a row that has no name. */
extern const Reference smooth_references[], exact_references[], complex_references[],
    power_references[], everyday_references[], special_references[], gamma_references[];

/* These are apart, since the tool checks either the functions or their derivatives. */
extern const Reference slope_references[];

/* All the others as one table; NULL past its end. */
const Reference *reference_at(size_t index);

int arity_of(const Reference *reference);
/* "pow(x, y)" */
Text call_text(const Reference *reference);
/* The same, with other names for the arguments. */
Text call_with(const Reference *reference, const char *arguments);
bool reference_takes(const Reference *reference, lw_dtype dtype);
lw_dtype argument_dtype(const Reference *reference, lw_dtype dtype, int index);

typedef enum Oracle {
    FILTER, /* within 0.02 ULP of float64 */
    TRUTH   /* a real result is rounded to odd, so that rounding it again is correct */
} Oracle;

/* `arguments` has MAX_ARGUMENTS numbers, and the unused ones are 0. */
Number evaluate(const Reference *reference, Oracle oracle, lw_dtype dtype, const Number *arguments);
/* The same, for anything but a cast. */
Number evaluate_points(const Reference *reference, Oracle oracle, Steps steps,
                       const Point *arguments);
/* The filter of a real function of one argument, or of its derivative. */
long double filter_at(const Reference *reference, double x);
void to_points(const Number *arguments, Point *points);

int complex_power_truth(mpc_ptr power, mpc_srcptr z, mpc_srcptr w, mpc_rnd_t rounding);
Wide make_wide(long double re, long double im);

#endif
