/* Times calls of fused.h on 16 elements, beside the same loops in plain C. */
#include <lanewise/fused.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "plain_loops.h"

enum { LENGTH = 16, CALLS = 2000, ROUNDS = 500 };

static double x[LENGTH], y[LENGTH], out[LENGTH];

static void clamp_fused(void) {
    lw_affine_clamp(x, 1.5, 0.25, -2, 3, out, LENGTH);
}

static void clamp_plain(void) {
    plain_affine_clamp(x, 1.5, 0.25, -2, 3, out, LENGTH);
}

static void sum_fused(void) {
    lw_weighted_sum(x, y, 1.5, -0.75, out, LENGTH);
}

static void sum_plain(void) {
    plain_weighted_sum(x, y, 1.5, -0.75, out, LENGTH);
}

static void root_fused(void) {
    lw_root_sum_squares(x, y, out, LENGTH);
}

static void root_plain(void) {
    plain_root_sum_squares(x, y, out, LENGTH);
}

static void shift_fused(void) {
    lw_map(x, &(lw_inner){LW_INNER_ADD, 0.5, 0}, LW_OUTER_IDENTITY, out, LENGTH);
}

static void shift_plain(void) {
    plain_add(x, 0.5, out, LENGTH);
}

static void exp_fused(void) {
    lw_map_difference(x, y, LW_OUTER_EXP, out, LENGTH);
}

static void exp_plain(void) {
    plain_exp_difference(x, y, out, LENGTH);
}

typedef struct Contest {
    const char *formula;
    void (*fused)(void), (*plain)(void);
} Contest;

static const Contest contests[] = {
    {"`x + a`", shift_fused, shift_plain},
    {"`a*x + b*y`", sum_fused, sum_plain},
    {"`fmax(lo, fmin(hi, a*x + b))`", clamp_fused, clamp_plain},
    {"`sqrt(x**2 + y**2)`", root_fused, root_plain},
    {"`exp(x - y)`", exp_fused, exp_plain},
};

/* A call that fails leaves the output wrong, so this finds that too. */
static void check_agreement(const Contest *contest) {
    double expected[LENGTH];
    contest->plain();
    memcpy(expected, out, sizeof out);
    memset(out, 0, sizeof out);
    contest->fused();
    for (int i = 0; i < LENGTH; i++) {
        if (!(fabs(out[i] - expected[i]) <= 1e-15 * fabs(expected[i]))) {
            fprintf(stderr, "fused_call: the results of %s differ\n", contest->formula);
            exit(EXIT_FAILURE);
        }
    }
}

static double nanoseconds_each(void (*call)(void)) {
    struct timespec start, end;
    timespec_get(&start, TIME_UTC);
    for (int i = 0; i < CALLS; i++) {
        call();
    }
    timespec_get(&end, TIME_UTC);
    double seconds = (double)(end.tv_sec - start.tv_sec);
    return (1e9 * seconds + (double)(end.tv_nsec - start.tv_nsec)) / CALLS;
}

static void run_contest(const Contest *contest) {
    check_agreement(contest);
    double fused = INFINITY;
    double plain = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        fused = fmin(fused, nanoseconds_each(contest->fused));
        plain = fmin(plain, nanoseconds_each(contest->plain));
    }
    printf("| %s | %.1f | %.1f | %.2f |\n", contest->formula, fused, plain, fused / plain);
}

int main(void) {
    for (int i = 0; i < LENGTH; i++) {
        x[i] = 4 * sin(i + 1);
        y[i] = 4 * cos(3 * i);
    }
    printf("Nanoseconds a call on %d elements.\n\n", LENGTH);
    printf("| Loop | `fused.h` | C at -O2 | `fused.h` / C |\n|---|--:|--:|--:|\n");
    for (size_t i = 0; i < sizeof contests / sizeof *contests; i++) {
        run_contest(&contests[i]);
    }
    return EXIT_SUCCESS;
}
