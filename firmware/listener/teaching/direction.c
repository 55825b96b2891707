#include "direction.h"

#include <string.h>

#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP)
/* Two products an instruction. Nearly all of the learner's time is spent here. */
static int32_t dot(const earmark_direction *a, const earmark_direction *b) {
    int32_t sum = 0;
#pragma GCC unroll 32
    for (int i = 0; i < EARMARK_DIRECTION_SIZE; i += 4) {
        uint32_t a_bytes, b_bytes, a_even, b_even;
        memcpy(&a_bytes, a->values + i, sizeof a_bytes);
        memcpy(&b_bytes, b->values + i, sizeof b_bytes);
        __asm__("sxtb16 %[a_even], %[a]\n"
                "sxtb16 %[b_even], %[b]\n"
                "sxtb16 %[a], %[a], ror #8\n"
                "sxtb16 %[b], %[b], ror #8\n"
                "smlad %[sum], %[a_even], %[b_even], %[sum]\n"
                "smlad %[sum], %[a], %[b], %[sum]"
                : [sum] "+r"(sum), [a] "+r"(a_bytes), [b] "+r"(b_bytes), [a_even] "=&r"(a_even),
                  [b_even] "=&r"(b_even));
    }
    return sum;
}
#else
static int32_t dot(const earmark_direction *a, const earmark_direction *b) {
    int32_t sum = 0;
    for (int i = 0; i < EARMARK_DIRECTION_SIZE; i++) sum += a->values[i] * b->values[i];
    return sum;
}
#endif

/* Newton's method, from a power of two that is within a factor of two of the answer. */
static float inverse_root(int32_t square) {
    float root = 1;
    for (int32_t rest = square; rest > 1; rest >>= 2) root *= 0.5f;
    for (int i = 0; i < 5; i++) root *= 1.5f - 0.5f * (float)square * root * root;
    return root;
}

void earmark_quantise(const float values[EARMARK_DIRECTION_SIZE], earmark_quantised *vector) {
    float largest = 1e-20f;
    for (int i = 0; i < EARMARK_DIRECTION_SIZE; i++) {
        const float size = values[i] < 0 ? -values[i] : values[i];
        if (size > largest) largest = size;
    }
    const float gain = INT8_MAX / largest;
    /* The offset makes every value positive, so that truncating it rounds it. */
    for (int i = 0; i < EARMARK_DIRECTION_SIZE; i++) {
        const float raised = values[i] * gain + 128.5f;
        vector->direction.values[i] = (int8_t)(raised > 0 ? (int32_t)raised - 128 : 0);
    }
    vector->scale = earmark_normalise(&vector->direction).scale;
}

earmark_unit_vector earmark_normalise(const earmark_direction *direction) {
    const int32_t square = dot(direction, direction);
    return (earmark_unit_vector){direction, square ? inverse_root(square) : 0};
}

float earmark_cosine(earmark_unit_vector a, earmark_unit_vector b) {
    return (float)dot(a.direction, b.direction) * a.scale * b.scale;
}

void earmark_accumulate(float sum[EARMARK_DIRECTION_SIZE], earmark_unit_vector vector, float weight) {
    const float gain = weight * vector.scale;
    for (int i = 0; i < EARMARK_DIRECTION_SIZE; i++) sum[i] += gain * (float)vector.direction->values[i];
}
