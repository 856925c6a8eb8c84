/* The digests' inputs and hash. Both use integer arithmetic alone, so every machine agrees. */
#ifndef DIGESTS_INPUTS_H
#define DIGESTS_INPUTS_H

#include <lanewise/lanewise.h>

enum { LAST_DTYPE = LW_FLOAT8_E5M2FNUZ };
enum { LENGTH = 8191 }; /* odd, so that every kernel has a tail */

/* LENGTH elements of any type. */
typedef union Column {
    uint8_t u8[LENGTH];
    uint16_t u16[LENGTH];
    uint32_t u32[2 * LENGTH];
    uint64_t u64[2 * LENGTH];
} Column;

/* The values of a function's argument at `position`. */
void fill_column(lw_dtype dtype, int position, Column *column);

/* Every NaN hashes alike. */
uint64_t hash_column(lw_dtype dtype, const Column *column);

#endif
