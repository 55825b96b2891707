#include "direction.h"

#include <string.h>

#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP)
/* Two products an instruction. Nearly all of the learner's time is spent here. */
static inline int32_t dot(const int8_t *a, const int8_t *b, int size) {
    int32_t sum = 0;
#pragma GCC unroll 32
    for (int i = 0; i < size; i += 4) {
        uint32_t a_bytes, b_bytes, a_even, b_even;
        memcpy(&a_bytes, a + i, sizeof a_bytes);
        memcpy(&b_bytes, b + i, sizeof b_bytes);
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
static inline int32_t dot(const int8_t *a, const int8_t *b, int size) {
    int32_t sum = 0;
    for (int i = 0; i < size; i++) sum += a[i] * b[i];
    return sum;
}
#endif

static int32_t dot_embeddings(const int8_t *a, const int8_t *b) { return dot(a, b, EARMARK_PADDED_SIZE); }

static int32_t dot_tones(const earmark_direction *a, const earmark_direction *b) {
    return dot(a->values + EARMARK_PADDED_SIZE, b->values + EARMARK_PADDED_SIZE, EARMARK_TONES_SIZE);
}

/* Newton's method, from a power of two that is within a factor of two of the answer. */
static float inverse_root(int32_t square) {
    if (!square) return 0;
    float root = 1;
    for (int32_t rest = square; rest > 1; rest >>= 2) root *= 0.5f;
    for (int i = 0; i < 5; i++) root *= 1.5f - 0.5f * (float)square * root * root;
    return root;
}

static void quantise(const float *values, int8_t *rounded, int size) {
    float largest = 1e-20f;
    for (int i = 0; i < size; i++) {
        const float magnitude = values[i] < 0 ? -values[i] : values[i];
        if (magnitude > largest) largest = magnitude;
    }
    const float gain = INT8_MAX / largest;
    /* The offset makes every value positive, so that truncating it rounds it. */
    for (int i = 0; i < size; i++) {
        const float raised = values[i] * gain + 128.5f;
        rounded[i] = (int8_t)(raised > 0 ? (int32_t)raised - 128 : 0);
    }
}

void earmark_quantise(const float values[EARMARK_DIRECTION_SIZE], earmark_quantised *vector) {
    quantise(values, vector->direction.values, EARMARK_PADDED_SIZE);
    quantise(values + EARMARK_PADDED_SIZE, vector->direction.values + EARMARK_PADDED_SIZE,
             EARMARK_TONES_SIZE);
    vector->scale = earmark_normalise(&vector->direction).scale;
}

earmark_unit_vector earmark_normalise(const earmark_direction *direction) {
    return (earmark_unit_vector){direction,
                                 inverse_root(dot_embeddings(direction->values, direction->values))};
}

float earmark_cosine(earmark_unit_vector a, earmark_unit_vector b) {
    return (float)dot_embeddings(a.direction->values, b.direction->values) * a.scale * b.scale;
}

float earmark_reference_cosine(earmark_unit_vector a, const earmark_reference *b) {
    return (float)dot_embeddings(a.direction->values, b->values) * a.scale * b->scale;
}

float earmark_tones_cosine(const earmark_direction *a, const earmark_direction *b) {
    if (!EARMARK_TONES_SIZE) return 1;
    return (float)dot_tones(a, b) * inverse_root(dot_tones(a, a)) * inverse_root(dot_tones(b, b));
}

void earmark_accumulate(float sum[EARMARK_DIRECTION_SIZE], earmark_unit_vector vector, float weight) {
    const int8_t *values = vector.direction->values;
    const float gain = weight * vector.scale,
                tones_gain = weight * inverse_root(dot_tones(vector.direction, vector.direction));
    for (int i = 0; i < EARMARK_PADDED_SIZE; i++) sum[i] += gain * (float)values[i];
    for (int i = EARMARK_PADDED_SIZE; i < EARMARK_DIRECTION_SIZE; i++)
        sum[i] += tones_gain * (float)values[i];
}
