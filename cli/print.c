#include "print.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In float.h's terms. */
typedef struct FloatFormat {
    int precision;
    int min_exponent;
} FloatFormat;

static const FloatFormat float16_format = {11, -13};
static const FloatFormat bfloat16_format = {8, FLT_MIN_EXP};
static const FloatFormat float32_format = {FLT_MANT_DIG, FLT_MIN_EXP};
static const FloatFormat float64_format = {DBL_MANT_DIG, DBL_MIN_EXP};

/* digits * 10^exponent */
typedef struct Decimal {
    uint64_t digits;
    int exponent;
} Decimal;

static double round_to_format(double value, FloatFormat format) {
    int exponent = 0;
    frexp(value, &exponent);
    int ulp = (exponent > format.min_exponent ? exponent : format.min_exponent) - format.precision;
    return ldexp(nearbyint(ldexp(value, -ulp)), ulp);
}

static bool reads_back(Decimal decimal, double value, FloatFormat format) {
    char text[40];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
    return round_to_format(strtod(text, NULL), format) == value;
}

static Decimal nearest_decimal(double value, int length) {
    char text[40];
    snprintf(text, sizeof text, "%.*e", length - 1, value);
    Decimal decimal = {0};
    const char *c = text;
    for (; *c != 'e'; c++) {
        if (*c != '.') {
            decimal.digits = decimal.digits * 10 + (uint64_t)(*c - '0');
        }
    }
    decimal.exponent = (int)strtol(c + 1, NULL, 10) - (length - 1);
    return decimal;
}

static bool find_decimal(double value, FloatFormat format, int length, Decimal *decimal) {
    *decimal = nearest_decimal(value, length);
    if (reads_back(*decimal, value, format)) {
        return true;
    }
    /* The gap above a power of two is twice the gap below, so the further neighbour may serve. */
    decimal->digits++;
    return reads_back(*decimal, value, format);
}

/* If some length serves, so does every greater one: bisect. */
static Decimal shortest_decimal(double value, FloatFormat format) {
    int too_short = 0;
    int enough = DBL_DECIMAL_DIG;
    Decimal best = nearest_decimal(value, enough);
    while (enough - too_short > 1) {
        int length = (too_short + enough) / 2;
        Decimal decimal;
        if (find_decimal(value, format, length, &decimal)) {
            best = decimal;
            enough = length;
        } else {
            too_short = length;
        }
    }
    for (; best.digits >= 10 && best.digits % 10 == 0; best.digits /= 10) {
        best.exponent++;
    }
    return best;
}

/* Chooses between plain and scientific notation as Python does. */
static void print_decimal(Decimal decimal) {
    static const char zeros[] = "000000000000000";
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, decimal.digits);
    int point = length + decimal.exponent;
    if (point < -3 || point > 16) {
        printf("%c%s%se%+03d", digits[0], length > 1 ? "." : "", digits + 1, point - 1);
    } else if (point <= 0) {
        printf("0.%.*s%s", -point, zeros, digits);
    } else if (point >= length) {
        printf("%s%.*s.0", digits, point - length, zeros);
    } else {
        printf("%.*s.%s", point, digits, digits + point);
    }
}

static void print_float(double value, FloatFormat format, const char *plus) {
    fputs(signbit(value) && !isnan(value) ? "-" : plus, stdout);
    if (isfinite(value)) {
        print_decimal(shortest_decimal(fabs(value), format));
    } else {
        fputs(isnan(value) ? "nan" : "inf", stdout);
    }
}

static void print_complex(double real, double imaginary, FloatFormat format) {
    print_float(real, format, "");
    print_float(imaginary, format, "+");
    putchar('j');
}

static double decode_float16(uint16_t bits) {
    int exponent = bits >> 10 & 0x1f;
    int fraction = bits & 0x3ff;
    double magnitude =
        exponent == 0 ? ldexp(fraction, -24) : ldexp(0x400 + fraction, exponent - 25);
    if (exponent == 0x1f) {
        magnitude = fraction ? NAN : INFINITY;
    }
    return bits & 0x8000 ? -magnitude : magnitude;
}

static double decode_bfloat16(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

static void print_element(lw_dtype dtype, const void *element) {
    const float *floats = element;
    const double *doubles = element;
    switch (dtype) {
    default: /* The caller refuses a float8. */
        break;
    case LW_BOOL:
        fputs(*(const uint8_t *)element ? "True" : "False", stdout);
        break;
    case LW_INT8:
        printf("%" PRId8, *(const int8_t *)element);
        break;
    case LW_UINT8:
        printf("%" PRIu8, *(const uint8_t *)element);
        break;
    case LW_INT16:
        printf("%" PRId16, *(const int16_t *)element);
        break;
    case LW_UINT16:
        printf("%" PRIu16, *(const uint16_t *)element);
        break;
    case LW_INT32:
        printf("%" PRId32, *(const int32_t *)element);
        break;
    case LW_UINT32:
        printf("%" PRIu32, *(const uint32_t *)element);
        break;
    case LW_INT64:
        printf("%" PRId64, *(const int64_t *)element);
        break;
    case LW_UINT64:
        printf("%" PRIu64, *(const uint64_t *)element);
        break;
    case LW_FLOAT16:
        print_float(decode_float16(*(const uint16_t *)element), float16_format, "");
        break;
    case LW_BFLOAT16:
        print_float(decode_bfloat16(*(const uint16_t *)element), bfloat16_format, "");
        break;
    case LW_FLOAT32:
        print_float(floats[0], float32_format, "");
        break;
    case LW_FLOAT64:
        print_float(doubles[0], float64_format, "");
        break;
    case LW_COMPLEX64:
        print_complex(floats[0], floats[1], float32_format);
        break;
    case LW_COMPLEX128:
        print_complex(doubles[0], doubles[1], float64_format);
        break;
    }
}

typedef struct Reader {
    const Stored *array;
    size_t offset; /* of the next element */
    _Alignas(double) char piece[PIECE_BYTES];
} Reader;

static bool print_next(Reader *reader) {
    const Stored *array = reader->array;
    size_t place = reader->offset % PIECE_BYTES;
    if (place == 0 &&
        !read_stored(array, reader->offset, reader->piece, piece_at(array, reader->offset))) {
        return false;
    }
    print_element(array->layout.dtype, reader->piece + place);
    reader->offset += lw_dtype_size(array->layout.dtype);
    return true;
}

static bool print_axis(Reader *reader, int axis) {
    const lw_layout *layout = &reader->array->layout;
    if (axis == layout->rank) {
        return print_next(reader);
    }
    putchar('[');
    for (int64_t i = 0; i < layout->shape[axis]; i++) {
        if (i > 0 && axis + 1 == layout->rank) {
            fputs(", ", stdout);
        } else if (i > 0) {
            printf(",\n%*s", axis + 1, "");
        }
        if (!print_axis(reader, axis + 1)) {
            return false;
        }
    }
    putchar(']');
    return true;
}

bool print_array(const Stored *array) {
    Reader reader = {.array = array};
    if (array->bytes == 0) {
        fputs("[]", stdout);
    } else if (!print_axis(&reader, 0)) {
        return false;
    }
    putchar('\n');
    return true;
}
