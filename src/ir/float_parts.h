/* What IR_SCALE, IR_SIGNIFICAND and IR_FIX_UP mean. A double holds any f32's result exactly, or
 * else far below the f32s, so these serve both types with one rounding. */
#ifndef LW_IR_FLOAT_PARTS_H
#define LW_IR_FLOAT_PARTS_H

#include <math.h>
#include <stdint.h>

/* Some C libraries round a subnormal from ldexp wrongly, so here a product does the rounding. */
static inline double lw_scale(double x, double power) {
    const double beyond_any = 1100;
    if (!isfinite(x) || isnan(power)) {
        return x + power;
    }
    int exponent = 0;
    double fraction = frexp(x, &exponent);
    int total = (int)fmax(-beyond_any, fmin(beyond_any, power + exponent));
    return ldexp(fraction, total / 2) * ldexp(1, total - total / 2);
}

static inline double lw_significand(double x) {
    int exponent = 0;
    return x == 0 || isinf(x) ? 1 : 2 * frexp(fabs(x), &exponent);
}

/* IR_FIX_UP's table has four bits for each class, from the lowest up, as AVX-512's has. */
typedef enum FloatClass {
    CLASS_NAN,
    CLASS_SIGNALLING_NAN, /* its code must be that of CLASS_NAN */
    CLASS_ZERO,
    CLASS_ONE,
    CLASS_MINUS_INFINITY,
    CLASS_INFINITY,
    CLASS_NEGATIVE,
    CLASS_POSITIVE,
    CLASS_COUNT
} FloatClass;

enum { FIX_UP_CODES = 9 };

static inline FloatClass lw_class_of(double x) {
    if (isnan(x)) {
        return CLASS_NAN;
    }
    if (isinf(x)) {
        return x < 0 ? CLASS_MINUS_INFINITY : CLASS_INFINITY;
    }
    if (x == 0 || x == 1) {
        return x == 0 ? CLASS_ZERO : CLASS_ONE;
    }
    return x < 0 ? CLASS_NEGATIVE : CLASS_POSITIVE;
}

static inline double lw_fix_up(double kept, double x, uint32_t table) {
    const double by_code[FIX_UP_CODES] = {
        kept, x, NAN, NAN, -INFINITY, INFINITY, copysign(INFINITY, x), -0.0, 0.0};
    uint32_t code = (table >> (4 * lw_class_of(x))) & 15;
    return code < FIX_UP_CODES ? by_code[code] : NAN;
}

#endif
