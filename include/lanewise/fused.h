/* Common fused loops over dense float64 and complex128 arrays, with no expression text.
 *
 * Each gives the bits of its operations done one at a time in strict mode. Any thread may call
 * them, `out` may be or overlap an input, and long arrays use the thread pool. The first call of
 * each loop compiles it. */
#ifndef LANEWISE_FUSED_H
#define LANEWISE_FUSED_H

#include <lanewise/lanewise.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The arithmetic that comes first. Only a form that names `a` or `b` reads it. */
typedef enum lw_inner_form {
    LW_INNER_IDENTITY = 0,      /* x */
    LW_INNER_AFFINE = 1,        /* a*x + b */
    LW_INNER_SHIFT_DIVIDE = 2,  /* (x - a) / b */
    LW_INNER_SHIFT_SCALE = 3,   /* (x - a) * b */
    LW_INNER_ADD = 4,           /* x + a */
    LW_INNER_SUBTRACT = 5,      /* x - a */
    LW_INNER_SUBTRACT_FROM = 6, /* a - x */
    LW_INNER_NEGATE = 7         /* -x */
} lw_inner_form;

/* The function that comes last. Each is the language's function of that name. */
typedef enum lw_outer {
    LW_OUTER_IDENTITY = 0,
    LW_OUTER_ABS = 1,
    LW_OUTER_SQUARE = 2,
    LW_OUTER_SQRT = 3,
    LW_OUTER_FLOOR = 4,
    LW_OUTER_CEIL = 5,
    LW_OUTER_TRUNC = 6,
    LW_OUTER_ROUND_AWAY = 7,
    LW_OUTER_EXP = 8,
    LW_OUTER_EXPM1 = 9,
    LW_OUTER_LOG = 10,
    LW_OUTER_LOG2 = 11,
    LW_OUTER_LOG10 = 12,
    LW_OUTER_LOG1P = 13,
    LW_OUTER_SIN = 14,
    LW_OUTER_COS = 15,
    LW_OUTER_TAN = 16,
    LW_OUTER_ASIN = 17,
    LW_OUTER_ACOS = 18,
    LW_OUTER_ATAN = 19,
    LW_OUTER_SINH = 20,
    LW_OUTER_COSH = 21,
    LW_OUTER_TANH = 22,
    LW_OUTER_ASINH = 23,
    LW_OUTER_ACOSH = 24,
    LW_OUTER_ATANH = 25
} lw_outer;

/* ---- Real arrays ---- */

typedef struct lw_inner {
    lw_inner_form form;
    double a, b;
} lw_inner;

/* outer(inner(x)) */
LW_API lw_status lw_map(const double *x, const lw_inner *inner, lw_outer outer, double *out,
                        size_t n);

/* outer(x - y) */
LW_API lw_status lw_map_difference(const double *x, const double *y, lw_outer outer, double *out,
                                   size_t n);

typedef enum lw_clamp_order {
    LW_NAN_GIVES_HI = 0, /* fmax(lo, fmin(hi, value)) */
    LW_NAN_GIVES_LO = 1  /* fmin(hi, fmax(lo, value)) */
} lw_clamp_order;

/* inner(x), held from lo to hi */
LW_API lw_status lw_clamp(const double *x, const lw_inner *inner, double lo, double hi,
                          lw_clamp_order order, double *out, size_t n);

/* fmax(lo, fmin(hi, scale*x + offset)) */
LW_API lw_status lw_affine_clamp(const double *x, double scale, double offset, double lo, double hi,
                                 double *out, size_t n);

/* a*x + b*y */
LW_API lw_status lw_weighted_sum(const double *x, const double *y, double a, double b, double *out,
                                 size_t n);

/* sqrt(x**2 + y**2), which unlike hypot may overflow on the way */
LW_API lw_status lw_root_sum_squares(const double *x, const double *y, double *out, size_t n);

/* sign(x) * fmax(0, abs(x) - t) */
LW_API lw_status lw_soft_threshold(const double *x, double t, double *out, size_t n);

/* ---- Complex arrays: each loop is the real one of the same name ---- */

/* Laid out as C's double _Complex and C++'s std::complex<double> are. */
typedef struct lw_complex {
    double real, imag;
} lw_complex;

typedef struct lw_complex_inner {
    lw_inner_form form;
    lw_complex a, b;
} lw_complex_inner;

/* These two refuse LW_OUTER_ABS, whose result is real. */
LW_API lw_status lw_complex_map(const lw_complex *x, const lw_complex_inner *inner, lw_outer outer,
                                lw_complex *out, size_t n);
LW_API lw_status lw_complex_map_difference(const lw_complex *x, const lw_complex *y, lw_outer outer,
                                           lw_complex *out, size_t n);

/* abs(inner(x)) and abs(x - y) */
LW_API lw_status lw_complex_abs(const lw_complex *x, const lw_complex_inner *inner, double *out,
                                size_t n);
LW_API lw_status lw_complex_abs_difference(const lw_complex *x, const lw_complex *y, double *out,
                                           size_t n);

LW_API lw_status lw_complex_weighted_sum(const lw_complex *x, const lw_complex *y, lw_complex a,
                                         lw_complex b, lw_complex *out, size_t n);
LW_API lw_status lw_complex_root_sum_squares(const lw_complex *x, const lw_complex *y,
                                             lw_complex *out, size_t n);
LW_API lw_status lw_complex_soft_threshold(const lw_complex *x, double t, lw_complex *out,
                                           size_t n);

#ifdef __cplusplus
}
#endif

#endif
