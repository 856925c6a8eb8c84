/* Small arithmetic on lengths, strides and counts. */
#ifndef LW_BASE_INTEGERS_H
#define LW_BASE_INTEGERS_H

#include <stdint.h>

static inline int64_t lw_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t lw_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t lw_magnitude(int64_t a) {
    return a < 0 ? -a : a;
}

static inline int64_t lw_divide_up(int64_t length, int64_t part) {
    return (length + part - 1) / part;
}

/* The least power of two that is at least `count`. */
static inline int64_t lw_power_above(int64_t count) {
    int64_t power = 1;
    while (power < count) {
        power *= 2;
    }
    return power;
}

#endif
