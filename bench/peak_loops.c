/* Loops that keep a core's units full. A peak_ loop gives how many bytes of results it made. */
#include <math.h>
#include <stddef.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "native_vector.h"

/* Enough independent chains to hide each unit's latency, and few enough for 16 registers. */
enum { PRODUCTS = 8, SUMS = 6, STEPS = 1 << 17, LENGTH = 1 << 10, REPEATS = 1 << 8 };

void copy_vectors(Vector *to, const Vector *from, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof *to; i++) {
        to[i] = from[i];
    }
}

/* With stores that bypass the cache, where C can ask for them. */
void stream_vectors(Vector *to, const Vector *from, size_t bytes) {
#ifdef __SSE2__
    for (size_t i = 0; i < bytes / sizeof(__m128i); i++) {
        _mm_stream_si128((__m128i *)to + i, _mm_load_si128((const __m128i *)from + i));
    }
    _mm_sfence();
#else
    copy_vectors(to, from, bytes);
#endif
}

size_t peak_simple(Vector *values) {
    Vector chains[PRODUCTS + SUMS];
    Vector step = values[PRODUCTS + SUMS];
    for (int i = 0; i < PRODUCTS + SUMS; i++) {
        chains[i] = values[i];
    }
    for (int count = 0; count < STEPS; count++) {
        for (int i = 0; i < PRODUCTS; i++) {
            chains[i] = chains[i] * step + step;
        }
        for (int i = PRODUCTS; i < PRODUCTS + SUMS; i++) {
            chains[i] += step;
        }
    }
    for (int i = 0; i < PRODUCTS + SUMS; i++) {
        values[i] = chains[i];
    }
    return STEPS * sizeof chains;
}

/* Called through a pointer, so that the compiler cannot merge the repeats into a chain. */
static size_t repeat(void (*volatile pass)(void *values), void *values, size_t size) {
    for (int count = 0; count < REPEATS; count++) {
        pass(values);
    }
    return size * LENGTH * REPEATS;
}

static void divide_floats(void *values) {
    float *x = values;
    for (int i = 0; i < LENGTH; i++) {
        x[i + LENGTH] = 3 / x[i];
    }
}

static void divide_doubles(void *values) {
    double *x = values;
    for (int i = 0; i < LENGTH; i++) {
        x[i + LENGTH] = 3 / x[i];
    }
}

static void root_floats(void *values) {
    float *x = values;
    for (int i = 0; i < LENGTH; i++) {
        x[i + LENGTH] = sqrtf(x[i]);
    }
}

static void root_doubles(void *values) {
    double *x = values;
    for (int i = 0; i < LENGTH; i++) {
        x[i + LENGTH] = sqrt(x[i]);
    }
}

size_t peak_divide_f32(float *values) {
    return repeat(divide_floats, values, sizeof *values);
}

size_t peak_divide_f64(double *values) {
    return repeat(divide_doubles, values, sizeof *values);
}

size_t peak_sqrt_f32(float *values) {
    return repeat(root_floats, values, sizeof *values);
}

size_t peak_sqrt_f64(double *values) {
    return repeat(root_doubles, values, sizeof *values);
}
