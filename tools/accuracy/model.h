/* Runs a platform's fast definitions on a model that is as loose as its specification allows. */
#ifndef ACCURACY_MODEL_H
#define ACCURACY_MODEL_H

#include <lanewise/lanewise.h>

typedef enum Model {
    /* For WGSL and Direct3D, since a software driver is kinder. It flushes subnormals, never fuses,
     * gives up on huge divisors, and moves each approximate result to an end of its specified
     * error. It does not regroup anything. */
    SHADER_MODEL,
    /* It is exact but for its estimates, most of which lie at an end of their specified error. */
    AVX512_MODEL
} Model;

/* The output has one axis, as has every input that is not a scalar. */
lw_status run_on_model(Model model, const char *source, const lw_array *inputs,
                       const lw_array *output);

#endif
