/* Loops as one would write them without Lanewise. They have a file of their own, so that the
 * compiler can neither inline them nor learn their length. */
#ifndef LW_BENCH_PLAIN_LOOPS_H
#define LW_BENCH_PLAIN_LOOPS_H

#include <stddef.h>

void plain_add(const double *x, double a, double *out, size_t n);
void plain_weighted_sum(const double *x, const double *y, double a, double b, double *out,
                        size_t n);
void plain_affine_clamp(const double *x, double scale, double offset, double lo, double hi,
                        double *out, size_t n);
void plain_root_sum_squares(const double *x, const double *y, double *out, size_t n);
void plain_exp_difference(const double *x, const double *y, double *out, size_t n);

#endif
