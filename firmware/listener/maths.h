/* The little that the listener needs of libm, which a product may not have. */
#ifndef EARMARK_MATHS_H
#define EARMARK_MATHS_H

#include <stdint.h>
#include <string.h>

static inline float earmark_max(float a, float b) { return a > b ? a : b; }
static inline float earmark_min(float a, float b) { return a < b ? a : b; }

static inline float earmark_clamp(float value, float low, float high) {
    return earmark_min(earmark_max(value, low), high);
}

/* 10 log10 of a positive, normal number, within 0.0001: its exponent, and a minimax polynomial for
 * its mantissa, taken between the square roots of a half and of two. */
static inline float earmark_decibels(float power) {
    enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, ONE = 0x3F800000, ROOT_OF_A_HALF = 0x3F3504F3 };
    uint32_t bits;
    memcpy(&bits, &power, sizeof bits);
    const uint32_t exponent = ((bits + (ONE - ROOT_OF_A_HALF)) >> MANTISSA_BITS) - EXPONENT_BIAS;
    bits -= exponent << MANTISSA_BITS;
    float x;
    memcpy(&x, &bits, sizeof x);
    x -= 1.0f;
    const float mantissa_db =
        x * (4.3425924f + x * (-2.168143f + x * (1.4650729f + x * (-1.1878049f + x * 0.760594f))));
    return 3.0103f * (float)(int32_t)exponent + mantissa_db;
}

/* The power that a level stands for, within 0.1%, from -300 to 300 dB: a power of two, and a polynomial for
 * the rest. */
static inline float earmark_power_of(float level_db) {
    enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };
    const float exponent = earmark_clamp(level_db, -300, 300) / 3.0103f + EXPONENT_BIAS;
    const uint32_t whole = (uint32_t)exponent, bits = whole << MANTISSA_BITS;
    const float x = exponent - (float)whole;
    float power;
    memcpy(&power, &bits, sizeof power);
    return power * (1 + x * (0.6951786f + x * (0.2261697f + x * 0.0785517f)));
}

#endif
