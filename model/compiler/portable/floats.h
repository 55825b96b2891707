/* What the kernels would otherwise take from libm, each to about one part in 10^7. */
#include "common.h"

typedef union {
    float value;
    int32_t bits;
} float_bits;

enum { FLOAT_INFINITY = 0x7F800000, FLOAT_NAN = 0x7FC00000, FLOAT_ONE = 0x3F800000 };

static inline float from_bits(int32_t bits) { return ((float_bits){.bits = bits}).value; }

static inline int32_t bits_of(float value) { return ((float_bits){.value = value}).bits; }

/* Halving the exponent gives the root within 7%, and each Newton step doubles the digits. */
static inline float square_root(float x) {
    if (!(x > 0.0F) || bits_of(x) == FLOAT_INFINITY) return x < 0.0F ? from_bits(FLOAT_NAN) : x;
    const float gain = x < 0x1p-100F ? 0x1p32F : 1.0F, raised = x * gain * gain;
    float root = from_bits(bits_of(raised) / 2 + FLOAT_ONE / 2);
    for (int32_t step = 0; step < 3; step++) root = 0.5F * (root + raised / root);
    return root / gain;
}

/* x is 2^n * m with m near 1, and ln m is 2 * atanh((m - 1) / (m + 1)). */
static inline float logarithm(float x) {
    if (x == 0.0F) return -from_bits(FLOAT_INFINITY);
    if (!(x > 0.0F) || bits_of(x) == FLOAT_INFINITY) return x < 0.0F ? from_bits(FLOAT_NAN) : x;
    const int32_t is_tiny = x < 0x1p-100F, bits = bits_of(is_tiny ? x * 0x1p64F : x);
    const int32_t n = (bits - bits_of(0.70710678F)) >> 23;
    const float m = from_bits(bits - n * (1 << 23)), s = (m - 1.0F) / (m + 1.0F), z = s * s;
    const float series = 2.0F + z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7 + z * (2.0F / 9))));
    return (float)(n - 64 * is_tiny) * 0.693147181F + s * series;
}
