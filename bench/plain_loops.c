#include "plain_loops.h"

#include <math.h>

void plain_add(const double *x, double a, double *out, size_t n) {
    for (size_t i = 0; i < n; i++) {
        out[i] = x[i] + a;
    }
}

void plain_weighted_sum(const double *x, const double *y, double a, double b, double *out,
                        size_t n) {
    for (size_t i = 0; i < n; i++) {
        out[i] = a * x[i] + b * y[i];
    }
}

/* Comparisons are quicker than fmin and fmax, which are calls at -O2. */
void plain_affine_clamp(const double *x, double scale, double offset, double lo, double hi,
                        double *out, size_t n) {
    for (size_t i = 0; i < n; i++) {
        double value = scale * x[i] + offset;
        value = value < hi ? value : hi;
        out[i] = value > lo ? value : lo;
    }
}

void plain_root_sum_squares(const double *x, const double *y, double *out, size_t n) {
    for (size_t i = 0; i < n; i++) {
        out[i] = sqrt(x[i] * x[i] + y[i] * y[i]);
    }
}

void plain_exp_difference(const double *x, const double *y, double *out, size_t n) {
    for (size_t i = 0; i < n; i++) {
        out[i] = exp(x[i] - y[i]);
    }
}
