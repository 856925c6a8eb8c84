/* Loops over other libraries' functions, which functions.py compiles for this processor. */
#include <stddef.h>

#include "native_vector.h"

const size_t vector_size = VECTOR_SIZE;

void map_vectors_1(Vector (*function)(Vector), size_t count, Vector *out, const Vector *x) {
    for (size_t i = 0; i < count; i++) {
        out[i] = function(x[i]);
    }
}

void map_vectors_2(Vector (*function)(Vector, Vector), size_t count, Vector *out, const Vector *x,
                   const Vector *y) {
    for (size_t i = 0; i < count; i++) {
        out[i] = function(x[i], y[i]);
    }
}

void map_long_doubles_1(long double (*function)(long double), size_t count, long double *out,
                        const long double *x) {
    for (size_t i = 0; i < count; i++) {
        out[i] = function(x[i]);
    }
}

void map_long_doubles_2(long double (*function)(long double, long double), size_t count,
                        long double *out, const long double *x, const long double *y) {
    for (size_t i = 0; i < count; i++) {
        out[i] = function(x[i], y[i]);
    }
}
