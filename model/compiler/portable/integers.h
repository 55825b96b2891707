/* For kernels that serve int8 and int16 alike. `bytes` is the size of a value; where it is a constant,
 * the C compiler keeps only the code for that size. */
#include "common.h"

static inline int32_t value_at(const void *values, int32_t index, int32_t bytes) {
    return bytes == 1 ? ((const int8_t *)values)[index] : ((const int16_t *)values)[index];
}

static inline void set_value(void *values, int32_t index, int32_t bytes, int32_t value) {
    if (bytes == 1) {
        ((int8_t *)values)[index] = (int8_t)value;
    } else {
        ((int16_t *)values)[index] = (int16_t)value;
    }
}

static inline int32_t saturate(int32_t value, int32_t bytes) {
    return bytes == 1 ? clamp(value, INT8_MIN, INT8_MAX) : clamp(value, INT16_MIN, INT16_MAX);
}

/* Rescales a sum of 64 bits, with the mantissa rounded to 15, and saturates it to int16. */
static inline int32_t scale_wide(int64_t sum, multiplier factor) {
    const int32_t mantissa = factor.mantissa < 0x7FFF0000 ? (factor.mantissa + 0x8000) >> 16 : 0x7FFF;
    const int64_t steps = (((sum * mantissa) >> (14 - factor.exponent)) + 1) >> 1;
    return steps < INT16_MIN ? INT16_MIN : steps > INT16_MAX ? INT16_MAX : (int32_t)steps;
}

/* How many bits a value takes, without its sign. */
static inline int32_t bit_length(int32_t value) {
    int32_t bits = 0;
    for (value = value < 0 ? ~value : value; value; value >>= 1) bits++;
    return bits;
}

/* 1 / value in Q0.31, for a Q1.31 value in [1, 2): three Newton steps in Q2.29 from 48/17 - 32/17 * value/2.
 */
static inline int32_t reciprocal(uint32_t value) {
    const int32_t half = (int32_t)(value >> 1);
    int32_t x = 1515870810 + high_product(half, -1010580540);
    for (int32_t step = 0; step < 3; step++) x += 4 * high_product(x, (1 << 29) - high_product(half, x));
    return x >= 1 << 30 ? INT32_MAX : 2 * x;
}

/* Straight lines between 513 knots, which lie 128 steps of an int16 apart. */
static inline int32_t interpolate(const int16_t *knots, int32_t value) {
    const int16_t *knot = &knots[256 + (value >> 7)];
    return (int16_t)(knot[0] + (((int16_t)(knot[1] - knot[0]) * (value & 127) + 64) >> 7));
}
