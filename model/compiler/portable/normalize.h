/* Divides each row by its length. */
#include "floats.h"
#include "integers.h"

typedef struct {
    int32_t rows, channels, zero;
} normalize_s8_layer;

typedef normalize_s8_layer normalize_f32_layer;

/* For a value under 2^29: five Newton steps in Q3.28, on the value raised by pairs of bits. */
static inline multiplier inverse_square_root(int32_t value) {
    if (value <= 1) return (multiplier){INT32_MAX, 0};
    const int32_t pairs = (29 - bit_length(value)) / 2, half = shift_right(value << 2 * pairs >> 1, 1);
    int32_t x = 1 << 28;
    for (int32_t step = 0; step < 5; step++) {
        const int32_t cube = 64 * high_product(high_product(x, x), x);
        x = 8 * (high_product(3 << 27, x) - high_product(half, cube));
    }
    const int32_t mantissa = high_product(x, 1518500250); /* the root of a half */
    return pairs > 11 ? (multiplier){mantissa << (pairs - 11), 0} : (multiplier){mantissa, pairs - 11};
}

static inline void normalize_s8(const normalize_s8_layer *layer, const int8_t *input, int8_t *output) {
    const int32_t channels = layer->channels, zero = layer->zero;
    for (int32_t row = 0; row < layer->rows; row++, input += channels) {
        int32_t sum = 0;
        for (int32_t i = 0; i < channels; i++) sum += (input[i] - zero) * (input[i] - zero);
        multiplier factor = inverse_square_root(sum);
        factor.exponent += 7; /* the output counts 128ths */
        for (int32_t i = 0; i < channels; i++)
            *output++ = (int8_t)saturate(scale_rounding_twice(input[i] - zero, factor), 1);
    }
}

static inline void normalize_f32(const normalize_f32_layer *layer, const float *input, float *output) {
    for (int32_t row = 0; row < layer->rows; row++, input += layer->channels) {
        float sum = 0.0F;
        for (int32_t i = 0; i < layer->channels; i++) sum += input[i] * input[i];
        const float length = sum < 1e-12F ? 1e-6F : square_root(sum);
        for (int32_t i = 0; i < layer->channels; i++) *output++ = input[i] / length;
    }
}
