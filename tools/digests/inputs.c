#include "inputs.h"

#include <stdbool.h>

enum { EDGES = 32, SECTION = EDGES * EDGES };

/* An element, or one part of a complex one. An integer has no fraction bits, and a float8 is
 * taken as a mere byte, since a cast to it settles even a NaN's bits. */
typedef struct Layout {
    int parts, bits, fraction_bits;
} Layout;

static Layout layout_of(lw_dtype dtype) {
    static const int fraction_bits[LAST_DTYPE + 1] = {
        [LW_FLOAT16] = 10, [LW_BFLOAT16] = 7,   [LW_FLOAT32] = 23,
        [LW_FLOAT64] = 52, [LW_COMPLEX64] = 23, [LW_COMPLEX128] = 52};
    int parts = dtype == LW_COMPLEX64 || dtype == LW_COMPLEX128 ? 2 : 1;
    return (Layout){parts, 8 * (int)lw_dtype_size(dtype) / parts, fraction_bits[dtype]};
}

static uint64_t bit(int index) {
    return (uint64_t)1 << index;
}

static uint64_t sign_bit(Layout layout) {
    return bit(layout.bits - 1);
}

static uint64_t infinity(Layout layout) {
    return sign_bit(layout) - bit(layout.fraction_bits);
}

static uint64_t power_of_two(Layout layout, int exponent) {
    uint64_t bias = infinity(layout) >> (layout.fraction_bits + 1);
    return (bias + (uint64_t)exponent) << layout.fraction_bits;
}

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t z) {
    z += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* ---- Values ---- */

static uint64_t float_edge(Layout layout, uint64_t index) {
    uint64_t half = bit(layout.fraction_bits - 1);
    uint64_t one = power_of_two(layout, 0);
    const uint64_t magnitudes[EDGES / 2] = {
        0,
        1,
        2 * half - 1,
        2 * half,
        power_of_two(layout, -1) - 1,
        power_of_two(layout, -1),
        one - 1,
        one,
        one + 1,
        power_of_two(layout, 1),
        power_of_two(layout, 1) + half,
        power_of_two(layout, layout.fraction_bits) + 1,
        infinity(layout) - 1,
        infinity(layout),
        infinity(layout) + 1,
        infinity(layout) + half,
    };
    return magnitudes[index / 2] | (index % 2 ? sign_bit(layout) : 0);
}

static uint64_t integer_edge(Layout layout, uint64_t index) {
    uint64_t top = sign_bit(layout);
    const uint64_t values[EDGES / 2] = {0,  1,  2,  3,  7,  8,       10,      15,
                                        16, 31, 32, 63, 64, top / 2, top - 2, top - 1};
    return index % 2 ? ~values[index / 2] : values[index / 2];
}

static uint64_t edge(Layout layout, uint64_t index) {
    return (layout.fraction_bits ? float_edge : integer_edge)(layout, index % EDGES);
}

/* A float with an exponent from -`reach` to `reach`, or an integer of up to 4 * `reach` bits. */
static uint64_t ordinary(Layout layout, uint64_t random, int reach) {
    uint64_t choice = mix(random);
    if (!layout.fraction_bits) {
        return (random >> (63 - choice % (uint64_t)(4 * reach))) - 3;
    }
    int exponent = (int)(choice % (uint64_t)(2 * reach + 1)) - reach;
    uint64_t kept = sign_bit(layout) | (bit(layout.fraction_bits) - 1);
    return (random & kept) | power_of_two(layout, exponent);
}

/* NaNs with any payload, subnormals and arbitrary bits, by turns. */
static uint64_t unusual(Layout layout, uint64_t random) {
    uint64_t kind = layout.fraction_bits ? mix(random) % 4 : 3;
    if (kind < 2) {
        return random | infinity(layout);
    }
    return kind == 2 ? random & ~infinity(layout) : random;
}

/* `stream` tells the arguments and their parts apart. */
static uint64_t value_at(Layout layout, uint64_t stream, uint64_t index) {
    uint64_t random = mix(stream * LENGTH + index);
    uint64_t dice = mix(~random);
    switch (index / SECTION) {
    case 0: /* the first two streams meet in every pair of edges */
        return edge(layout, stream == 0 ? index : stream == 1 ? index / EDGES : random);
    case 1:
        return dice % 2 ? edge(layout, random) : ordinary(layout, random, 2);
    case 2:
        return random;
    case 3:
        return dice % 2 ? unusual(layout, random) : ordinary(layout, random, 2);
    case 4: /* a rare lane beside common ones */
        return dice % 37 == 0 ? random : ordinary(layout, random, 4);
    case 5: /* short significands: whole numbers and ties */
        return ordinary(layout, random, 7) & UINT64_MAX << (layout.fraction_bits * 3 / 4);
    case 6:
        return ordinary(layout, random, 12);
    default:
        return ordinary(layout, random, 2);
    }
}

/* ---- Columns ---- */

static void store(Column *column, int bits, size_t index, uint64_t value) {
    if (bits == 8) {
        column->u8[index] = (uint8_t)value;
    } else if (bits == 16) {
        column->u16[index] = (uint16_t)value;
    } else if (bits == 32) {
        column->u32[index] = (uint32_t)value;
    } else {
        column->u64[index] = value;
    }
}

static uint64_t load(const Column *column, int bits, size_t index) {
    if (bits <= 16) {
        return bits == 8 ? column->u8[index] : column->u16[index];
    }
    return bits == 32 ? column->u32[index] : column->u64[index];
}

void fill_column(lw_dtype dtype, int position, Column *column) {
    Layout layout = layout_of(dtype);
    size_t parts = (size_t)layout.parts;
    for (size_t i = 0; i < parts * LENGTH; i++) {
        uint64_t value = value_at(layout, (size_t)position * parts + i % parts, i / parts);
        bool is_false = dtype == LW_BOOL && mix(i * EDGES + (size_t)position) % 2;
        store(column, layout.bits, i, is_false ? 0 : value);
    }
}

uint64_t hash_column(lw_dtype dtype, const Column *column) {
    Layout layout = layout_of(dtype);
    uint64_t hash = mix(dtype);
    for (size_t i = 0; i < (size_t)layout.parts * LENGTH; i++) {
        uint64_t value = load(column, layout.bits, i);
        bool is_nan = layout.fraction_bits && (value & ~sign_bit(layout)) > infinity(layout);
        hash = mix(hash ^ (is_nan ? UINT64_MAX : value));
    }
    return hash;
}
