/* Runs one function on many inputs, on every core, and finds its worst result. */
#ifndef ACCURACY_CHECK_H
#define ACCURACY_CHECK_H

#include "bundle.h"
#include "judge.h"

enum { MODE_COUNT = 2 };

/* One function and type. The modes share their inputs and reference values. */
typedef struct Check {
    const Reference *reference;
    lw_dtype dtype;
    int mode_count;
    Standard standards[MODE_COUNT];
    lw_kernel *kernels[MODE_COUNT];
    Member member;           /* a shader has this in place of kernels, and only the fast mode */
    bool is_on_avx512_model; /* its kernels then give only the types */
} Check;

/* The worst results of one mode. */
typedef struct Tally {
    Finding confirmed; /* judged by the truth */
    Finding suspect;   /* judged by the filter */
} Tally;

/* Compiles `source`, which is the reference's call unless a test plants a fault. */
lw_status add_mode(Check *check, const char *source, lw_options options, Bound bound);
void add_shader(Check *check, Member member, Bound bound);
void free_check(Check *check);

typedef struct Effort {
    bool full;      /* every input, where that is possible */
    uint64_t count; /* besides the edges */
    uint64_t seed;
    int threads;
    bool show_progress;
    struct Pools *pools;
} Effort;

typedef struct Outcome {
    Finding worst[MODE_COUNT];
    uint64_t count;
    bool exhaustive;
    Text failure; /* why the library would not run, or "" */
} Outcome;

Outcome run_check(const Check *check, const Effort *effort);
/* Judges one input by the truth, and keeps it if it is the worst. */
void check_input(const Check *check, const Number *arguments, Outcome *outcome);

/* ---- For the sweep and the sample ---- */

lw_status run_kernel(const Check *check, int mode, void *const *inputs, void *output, size_t count);
/* Takes a finding whose `want` is the truth. */
void settle(const Standard *standard, Finding finding, Tally *tally);
/* Takes a finding whose `want` is the filter's. */
void consider(const Standard *standard, Finding *finding, Tally *tally);
/* Any error that is less can be passed over. */
double error_of_interest(const Standard *standard, const Tally *tally);

#endif
